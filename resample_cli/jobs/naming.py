"""How outputs are named after their inputs."""

from __future__ import annotations

import os
import re
from pathlib import Path

from resample_cli.core.errors import UsageError
from resample_cli.core.records import record
from resample_cli.formats.disk import is_folder
from resample_cli.formats.table import (
    OUTPUT_EXTENSIONS,
    beside_its_store,
    extension_of,
    is_url,
    names_a_store,
    output_format,
    split_extension,
    split_query,
    written_as,
)
from resample_cli.requests.base import Request

_PLACEHOLDER = re.compile(r"\{(\w*)\}")


@record
class Naming:
    """A pattern over an input's {dir}, {stem} and {ext}."""

    pattern: str
    # Each output lies as deep in the pattern's folder as its input in its own.
    mirrors: bool = False
    is_default: bool = False  # Nobody chose the place, so it must not be inside a store.

    @classmethod
    def parse(cls, output: str | None, request: Request) -> Naming:
        """From what -o says."""
        naming = cls._parsed(output, request.name, request.default_extension)
        request.check_output(extension_of(naming.pattern))
        return naming

    @classmethod
    def _parsed(cls, output: str | None, suffix: str, extension: str) -> Naming:
        if output is None:
            return cls(f"{{dir}}/{{stem}}_{suffix}{extension}", is_default=True)
        check_placeholders(output, "-o")
        bare = output.rstrip("/")
        if names_a_store(bare) or output.endswith("{ext}"):
            return cls(bare)
        if names_a_store(labels := f"{bare}/{{stem}}"):
            return cls(labels)
        if output.endswith("/") or is_folder(output):
            return cls(f"{bare}/{{stem}}{extension}", mirrors="{dir}" not in bare)
        if output_format(bare) is None:
            raise UsageError(
                f"-o '{output}' must end in / for a folder, or in one of "
                f"{', '.join(OUTPUT_EXTENSIONS)}."
            )
        return cls(output)

    @property
    def is_one_file(self) -> bool:
        return not has_placeholders(self.pattern)

    @property
    def folder(self) -> Path | None:
        """The folder that a batch's outputs all lie in, if the pattern names one."""
        fixed, slash, _ = _PLACEHOLDER.split(self.pattern)[0].rpartition("/")
        return Path(fixed + slash) if slash and not self.is_one_file else None

    def output_for(self, location: str, subfolder: str = "") -> Path:
        """`subfolder` is where the input lies within the folder that the user named."""
        location = beside_its_store(location) if self.is_default else location
        output = Path(filled_in(self.pattern, location, written_as(location)))
        return output.parent / subfolder / output.name if self.mirrors else output


def has_placeholders(text: str) -> bool:
    return _PLACEHOLDER.search(text) is not None


def with_own_name(location: str) -> Path:
    """A path such as . or .. does not say what its folder is called."""
    path = Path(location)
    return path.resolve() if path.name in ("", "..") else path


def filled_in(pattern: str, location: str, extension: str | None = None) -> str:
    """{ext} is the input's own extension, unless another is given."""
    path = with_own_name(split_query(location)[0])
    stem, own = split_extension(path.name)
    folder = "." if is_url(location) else str(path.parent)
    parts = {"dir": folder, "stem": stem, "ext": own if extension is None else extension}

    def value(match: re.Match[str]) -> str:
        return _confined(folder) if match[1] == "dir" and match.start() else parts[match[1]]

    return _PLACEHOLDER.sub(value, pattern)


def _confined(folder: str) -> str:
    """Without its root and leading .., so that it stays inside whatever it is appended to."""
    names = os.path.normpath(folder).split("/")
    return "/".join(name for name in names if name not in ("", "..")) or "."


def check_placeholders(pattern: str, option: str) -> None:
    for name in _PLACEHOLDER.findall(pattern):
        if name not in ("dir", "stem", "ext"):
            raise UsageError(f"{option} knows {{dir}}, {{stem}} and {{ext}}, but not {{{name}}}.")
