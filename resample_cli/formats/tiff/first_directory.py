"""A quick look at a file's first directory, for when thousands of files must be told apart.

It takes a few small reads, which is a twentieth of what opening the file with tifffile costs.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Container
from typing import BinaryIO, NamedTuple

import numpy as np

from resample_cli.formats.tiff.tags import NUMBER_TYPES, VALUE_BYTES

# For each signature: the byte order, and the codes for a count of tags and for an offset.
SIGNATURES = {
    b"II*\0": ("<", "H", "I"),
    b"MM\0*": (">", "H", "I"),
    b"II+\0": ("<", "Q", "Q"),
    b"MM\0+": (">", "Q", "Q"),
}


class FirstDirectory(NamedTuple):
    """The tags of a file's first page as they are stored."""

    byte_order: str
    tags: list[tuple[int, int, bytes]]  # Each is a code, a field type and a value.
    is_last: bool
    file_bytes: int

    def numbers(self, *codes: int) -> list[int]:
        """The value of the first tag that has one of these codes."""
        kind, value = next(((k, v) for code, k, v in self.tags if code in codes), (1, b""))
        values: list[int] = np.frombuffer(value, self.byte_order + NUMBER_TYPES[kind]).tolist()
        return values


def first_directory(path: str, codes: Container[int] = range(1 << 16)) -> FirstDirectory | None:
    """With the tags of these codes. None for any fault, which opening the file will explain."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return _read(file, codes)
    except (OSError, EOFError, KeyError):
        return None


def _read(file: BinaryIO, codes: Container[int]) -> FirstDirectory:
    file_bytes = os.fstat(file.fileno()).st_size

    def part(start: int, size: int) -> bytes:
        if start + size > file_bytes:
            raise EOFError
        file.seek(start)
        return file.read(size)

    order, tally_code, word_code = SIGNATURES[part(0, 4)]
    tally, word = struct.Struct(order + tally_code), struct.Struct(order + word_code)
    entry = struct.Struct(f"{order}HH{word_code}{word.size}s")
    (start,) = word.unpack(part(word.size, word.size))
    (count,) = tally.unpack(part(start, tally.size))
    body = part(start + tally.size, min(count, 1 << 16) * entry.size + word.size)
    tags = []
    for code, kind, length, value in entry.iter_unpack(body[: -word.size]):
        if code in codes:
            size = length * VALUE_BYTES[kind]
            stored = part(word.unpack(value)[0], size) if size > word.size else value[:size]
            tags.append((code, kind, stored))
    return FirstDirectory(order, tags, not any(body[-word.size :]), file_bytes)
