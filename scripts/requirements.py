"""Print what pyproject.toml requires, one a line: `python scripts/requirements.py [EXTRA ...]`."""

import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
PROJECT = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]


def required_by(extras: Iterable[str]) -> Iterator[str]:
    for extra in extras:
        for requirement in PROJECT["optional-dependencies"][extra]:
            name, _, other_extras = requirement.removesuffix("]").partition("[")
            if name == PROJECT["name"]:
                yield from required_by(other_extras.split(","))
            else:
                yield requirement


if __name__ == "__main__":
    print(*PROJECT["dependencies"], *required_by(sys.argv[1:]), sep="\n")
