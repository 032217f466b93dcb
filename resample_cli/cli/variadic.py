"""Options that take a value for each axis: `--scale 2 2 2` is `--scale 2,2,2`."""

import re
from collections.abc import Sequence
from typing import Any

from typer.core import TyperCommand

from resample_cli.core.resize import METHODS
from resample_cli.core.units import unit_named
from resample_cli.requests.parsing import split

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?(/\d+)?|nan|inf)", re.IGNORECASE)


class VariadicCommand(TyperCommand):
    """A command whose options may be followed by several words."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, folded(args))


def _is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def _is_length(word: str) -> bool:
    number = _NUMBER.match(word)
    return number is not None and (number[0] == word or bool(unit_named(word[number.end() :])))


def _is_bound(word: str) -> bool:
    return _is_number(word.removesuffix("%"))


def _is_slice(word: str) -> bool:
    return re.fullmatch(r"[-+\d]*(:[-+\d]*)+", word) is not None


_TAKES = {
    **dict.fromkeys(("--scale", "--size", "--crop-or-pad", "--clip"), _is_number),
    **dict.fromkeys(("--up", "--down", "--pad", "--filter", "--chunks"), _is_number),
    **dict.fromkeys(("--spacing", "--input-spacing", "--margin"), _is_length),
    "--rescale": _is_bound,
    "--crop": _is_slice,
    "--method": METHODS.__contains__,
}


def folded(arguments: Sequence[str]) -> list[str]:
    """Join the words that carry on an option's value, up to a `--`."""
    result = []
    rest = list(reversed(arguments))
    while rest and rest[-1] != "--":
        option, equals, value = (word := rest.pop()).partition("=")
        if option not in _TAKES or not (equals or rest):
            result.append(word)
            continue
        values = [value if equals else rest.pop()]
        while rest and all(map(_TAKES[option], split(rest[-1]))):
            values.append(rest.pop())
        result.append(f"{option}={' '.join(values)}")
    return result + rest[::-1]
