"""Paths that the command line gives in ways of its own."""

import codecs
import os
import sys
from pathlib import Path

from resample_cli.core.errors import UsageError


def check_extension(path: Path | None, option: str, extension: str) -> None:
    if path is not None and path.suffix.lower() != extension:
        raise UsageError(f"{option} must end in {extension}, not '{path}'.")


def listed_paths(source: str) -> list[str]:
    try:
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read --files-from {source}: {error.strerror}.") from None
    if b"\0" in data:
        raise UsageError(
            f"--files-from {source} holds NUL bytes; it must be UTF-8 text with one path a line."
        )
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    return [os.fsdecode(path) for line in lines if (path := line.rstrip())]
