"""Paths that the command line gives in ways of its own."""

import codecs
import os
import sys
from contextlib import suppress
from select import select
from typing import BinaryIO

from resample_cli.core.errors import UsageError
from resample_cli.formats.disk import special_kind

_WRITER_SECONDS = 5
_MOST_READ = 1 << 16


def listed_paths(source: str) -> list[str]:
    try:
        data = _list_from_stdin() if source == "-" else _list_from_file(source)
    except OSError as error:
        reason = "it is a socket" if special_kind(source) == "socket" else error.strerror
        raise UsageError(f"cannot read --files-from {source}: {reason}.") from None
    if b"\0" in data:
        raise UsageError(
            f"--files-from {source} holds NUL bytes; it must be UTF-8 text with one path a line."
        )
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    return [os.fsdecode(path) for line in lines if (path := line.rstrip())]


def _list_from_stdin() -> bytes:
    # Python sets a stream to None when the shell has closed it.
    if sys.stdin is None:
        raise UsageError("--files-from - reads stdin, which is closed; pipe the list in.")
    return _read_text(sys.stdin.buffer)


def _list_from_file(path: str) -> bytes:
    """It may be a pipe, as from the shell's <(find ...), which is opened without waiting."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        start = b""
        if special_kind(path) == "pipe" and not select([file], [], [], _WRITER_SECONDS)[0]:
            # An empty pipe makes its reader wait only if it has a writer.
            with suppress(BlockingIOError):
                if not (start := os.read(file.fileno(), 1)):
                    raise UsageError(
                        f"--files-from {path} is a pipe that nothing writes to; "
                        "start its writer first."
                    )
        os.set_blocking(file.fileno(), True)
        return start + _read_text(file)


def _read_text(file: BinaryIO) -> bytes:
    """A NUL ends the reading, since a device such as /dev/zero would not."""
    lines = []
    while line := file.readline(_MOST_READ):
        lines.append(line)
        if b"\0" in line:
            break
    return b"".join(lines)
