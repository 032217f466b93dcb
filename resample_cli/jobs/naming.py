"""How outputs are named after their inputs."""

from __future__ import annotations

import re
from pathlib import Path

from resample_cli.core.errors import UsageError
from resample_cli.core.records import record
from resample_cli.formats.table import (
    OUTPUT_EXTENSIONS,
    is_url,
    names_a_store,
    output_format,
    split_extension,
    written_as,
)
from resample_cli.requests.base import Request

_PLACEHOLDER = re.compile(r"\{(\w*)\}")


@record
class Naming:
    """A pattern over an input's {dir}, {stem} and {ext}."""

    pattern: str

    @classmethod
    def parse(cls, output: str | None, request: Request) -> Naming:
        """From what -o says."""
        naming = cls._parsed(output, request.name, request.default_extension)
        request.check_output(output_format(naming.pattern))
        return naming

    @classmethod
    def _parsed(cls, output: str | None, suffix: str, extension: str) -> Naming:
        if output is None:
            return cls(f"{{dir}}/{{stem}}_{suffix}{extension}")
        check_placeholders(output, "-o")
        bare = output.rstrip("/")
        if names_a_store(bare) or output.endswith("{ext}"):
            return cls(bare)
        if output.endswith("/") or (output and Path(output).is_dir()):
            return cls(f"{bare}/{{stem}}{extension}")
        if output_format(bare) is None:
            raise UsageError(
                f"-o '{output}' must end in / for a folder, or in one of "
                f"{', '.join(OUTPUT_EXTENSIONS)}."
            )
        return cls(output)

    @property
    def is_one_file(self) -> bool:
        return not _PLACEHOLDER.search(self.pattern)

    def output_for(self, location: str) -> Path:
        path = Path(location)
        stem, extension = split_extension(path.name)
        parts = {
            "dir": "." if is_url(location) else str(path.parent),
            "stem": stem,
            "ext": written_as(extension),
        }
        return Path(_PLACEHOLDER.sub(lambda match: parts[match[1]], self.pattern))


def check_placeholders(pattern: str, option: str) -> None:
    for name in _PLACEHOLDER.findall(pattern):
        if name not in ("dir", "stem", "ext"):
            raise UsageError(f"{option} knows {{dir}}, {{stem}} and {{ext}}, but not {{{name}}}.")
