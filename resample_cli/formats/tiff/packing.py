"""The bytes of an output's header and directories. A long value is stored once, for all pages."""

from __future__ import annotations

import struct
import sys
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from resample_cli.formats.tiff.tags import IFD, IFD8, LONG, LONG8, VALUE_BYTES, Field, Tag

Entry = tuple[int, bytes]  # It is a tag's code, and its bytes in a directory.


class Packer:
    """Makes entries, and gathers the values that are too long for them behind the header."""

    def __init__(self, is_big: bool) -> None:
        self.is_big = is_big
        self.word = struct.Struct("=Q" if is_big else "=I")
        self._values = bytearray(2 * self.word.size)  # It begins with room for the header.

    @property
    def head_bytes(self) -> int:
        """The first directory follows the values."""
        return len(self._values)

    def head(self) -> bytes:
        header = b"II" if sys.byteorder == "little" else b"MM"
        header += struct.pack("=HHH", 43, 8, 0) if self.is_big else struct.pack("=H", 42)
        header += self.word.pack(self.head_bytes)
        return header + self._values[len(header) :]

    def entries(self, fields: Sequence[Field]) -> list[Entry]:
        return [(field.code, self._entry(field)) for field in fields]

    def packed(self, code: int, kind: int, count: int, value: bytes) -> bytes:
        start = struct.pack("=HH", code, kind) + self.word.pack(count)
        return start + value.ljust(self.word.size, b"\0")

    def _entry(self, field: Field) -> bytes:
        value = field.data
        if len(value) > self.word.size:
            value = self.word.pack(len(self._values))
            self._values += field.data + bytes(-len(field.data) % 8)
        return self.packed(
            field.code, field.kind, len(field.data) // VALUE_BYTES[field.kind], value
        )


class DirectoryForm:
    """Directories that differ only in their tables of offsets and sizes, which follow each."""

    def __init__(self, packer: Packer, entries: Sequence[Entry], tables: Mapping[int, int]) -> None:
        """`tables` has the length of each, by its tag."""
        self._packer, word = packer, packer.word.size
        self._tables = sorted(tables.items())
        # These are the bytes before, between and after the entries of the tables.
        tally = struct.pack("=Q" if packer.is_big else "=H", len(entries) + len(tables))
        self._fixed = [tally, *[b""] * len(tables)]
        for code, entry in sorted(entries, key=lambda pair: pair[0]):
            self._fixed[sum(code > table for table in tables)] += entry
        self._entries_bytes = sum(map(len, self._fixed)) + len(tables) * (4 + 2 * word) + word
        self.size = self._entries_bytes + word * sum(n for n in tables.values() if n > 1)

    def filled(self, start: int, tables: Mapping[int, ArrayLike], following: int) -> bytes:
        """The directory that lies at `start`, and leads to the one at `following`."""
        packer = self._packer
        parts, behind = [self._fixed[0]], b""
        for (code, length), fixed in zip(self._tables, self._fixed[1:], strict=True):
            value = np.asarray(tables[code]).astype(packer.word.format).tobytes()
            if length > 1:
                value, behind = (
                    packer.word.pack(start + self._entries_bytes + len(behind)),
                    behind + value,
                )
            kinds = (IFD, IFD8) if code == Tag.SUBIFDS else (LONG, LONG8)
            parts += [packer.packed(code, kinds[packer.is_big], length, value), fixed]
        return b"".join([*parts, packer.word.pack(following), behind])
