"""Where everything lies in an output file.

The header, the tags' values and the first directory come first. The strips of all pages follow
with no gap, as ImageJ needs, and then the other directories, which share the first one's values.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.records import record
from resample_cli.formats.tiff.tags import LONG, LONG8, SHORT, VALUE_BYTES, Field, Tag, numeric

_STRIP_BYTES = 256 << 10
_DATA_ALIGNMENT = 64
_SAMPLE_FORMATS = {"b": 1, "u": 1, "i": 2, "f": 3, "c": 6}
CODECS = {"none": 1, "lzw": 5, "deflate": 8, "zstd": 50000}
NO_PREDICTOR, DIFFERENCES, FLOAT_DIFFERENCES = 1, 2, 3


@record
class Storage:
    """How an image is cut into strips, and how those are encoded."""

    pages: int
    rows: int
    columns: int
    samples: int
    dtype: np.dtype[Any]
    bits: int
    is_planar: bool
    codec: str
    predictor: int

    @property
    def planes(self) -> int:
        return self.samples if self.is_planar else 1

    @property
    def is_packed(self) -> bool:
        return self.bits != 8 * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return -(-self.columns * (self.samples // self.planes) * self.bits // 8)

    @property
    def strip_rows(self) -> int:
        return max(1, min(self.rows, _STRIP_BYTES // self.row_bytes))

    @property
    def strips_per_plane(self) -> int:
        return -(-self.rows // self.strip_rows)

    @property
    def raw_bytes(self) -> int:
        return self.pages * self.planes * self.rows * self.row_bytes

    @property
    def most_bytes(self) -> int:
        """What the strips take if they do not compress at all."""
        if self.codec == "none":
            return self.raw_bytes
        # LZW spends up to 12 bits on a byte.
        growth = self.raw_bytes // (2 if self.codec == "lzw" else 16)
        return self.raw_bytes + growth + 512 * self.pages * self.planes * self.strips_per_plane

    def fields(self) -> list[Field]:
        fields = [
            numeric(Tag.WIDTH, LONG, self.columns),
            numeric(Tag.LENGTH, LONG, self.rows),
            numeric(Tag.BITS, SHORT, [self.bits] * self.samples),
            numeric(Tag.COMPRESSION, SHORT, CODECS[self.codec]),
            numeric(Tag.SAMPLES, SHORT, self.samples),
            numeric(Tag.ROWS_PER_STRIP, LONG, self.strip_rows),
            numeric(Tag.PLANAR, SHORT, 2 if self.is_planar else 1),
        ]
        if (sample_format := _SAMPLE_FORMATS[self.dtype.kind]) != 1:
            fields.append(numeric(Tag.SAMPLE_FORMAT, SHORT, [sample_format] * self.samples))
        if self.predictor != NO_PREDICTOR:
            fields.append(numeric(Tag.PREDICTOR, SHORT, self.predictor))
        return fields


class FileLayout:
    """Gives the bytes that stand before and after an output's strips."""

    def __init__(
        self,
        storage: Storage,
        common: Sequence[Field],
        first: Sequence[Field],
        is_big: bool,
        is_one_directory: bool = False,
    ) -> None:
        """`common` are the tags of every page, and `first` those of the first alone.

        With `is_one_directory`, only the first page has one, which is how ImageJ passes 4 GiB.
        """
        self._directories = 1 if is_one_directory else storage.pages
        self.storage = storage
        self._is_big = is_big
        self._word, self._word_kind, self._tally = ("Q", LONG8, "Q") if is_big else ("I", LONG, "H")
        self._word_bytes = VALUE_BYTES[self._word_kind]
        self._values = bytearray(2 * self._word_bytes)  # begins with room for the header
        self._strips = storage.planes * storage.strips_per_plane
        shared = [(field.code, self._entry(field)) for field in (*storage.fields(), *common)]
        own = [(field.code, self._entry(field)) for field in first]
        self._later_entries = self._around_strips(shared)
        self._first_entries = self._around_strips(shared + own)
        head_bytes = len(self._values) + self._directory_bytes(self._first_entries)
        self.data_start = head_bytes + -head_bytes % _DATA_ALIGNMENT

    def file_bytes(self, data_bytes: int) -> int:
        later = (self._directories - 1) * self._directory_bytes(self._later_entries)
        return self.data_start + data_bytes + data_bytes % 2 + later

    def head(self, offsets: NDArray[np.int64], counts: NDArray[np.int64], data_end: int) -> bytes:
        """The start of the file. `offsets` and `counts` are indexed by page and strip."""
        start = len(self._values)
        header = b"II" if sys.byteorder == "little" else b"MM"
        if self._is_big:
            header += struct.pack("=HHHQ", 43, 8, 0, start)
        else:
            header += struct.pack("=HI", 42, start)
        following = data_end + data_end % 2 if self._directories > 1 else 0
        directory = self._directory(self._first_entries, start, offsets[0], counts[0], following)
        return header + self._values[len(header) :] + directory

    def tail(
        self, offsets: NDArray[np.int64], counts: NDArray[np.int64], data_end: int
    ) -> Iterator[bytes]:
        """What follows the last strip."""
        yield bytes(data_end % 2)
        start, size = data_end + data_end % 2, self._directory_bytes(self._later_entries)
        for page in range(1, self._directories):
            following = start + size if page + 1 < self._directories else 0
            yield self._directory(
                self._later_entries, start, offsets[page], counts[page], following
            )
            start += size

    def _entry(self, field: Field) -> bytes:
        """A field's entry in a directory. A value too long for it joins the shared values."""
        value = field.data
        if len(value) > self._word_bytes:
            value = struct.pack("=" + self._word, len(self._values))
            self._values += field.data + bytes(-len(field.data) % 8)
        return self._packed(
            field.code, field.kind, len(field.data) // VALUE_BYTES[field.kind], value
        )

    def _packed(self, code: int, kind: int, count: int, value: bytes) -> bytes:
        return struct.pack(f"=HH{self._word}{self._word_bytes}s", code, kind, count, value)

    def _around_strips(self, entries: list[tuple[int, bytes]]) -> list[bytes]:
        """A directory's fixed bytes: before, between and after the two entries for strips."""
        parts = [struct.pack("=" + self._tally, len(entries) + 2), b"", b""]
        for code, entry in sorted(entries, key=lambda pair: pair[0]):
            parts[(code > Tag.STRIP_OFFSETS) + (code > Tag.STRIP_BYTES)] += entry
        return parts

    def _directory_bytes(self, fixed: list[bytes], with_tables: bool = True) -> int:
        tables = 2 * self._strips * self._word_bytes if with_tables and self._strips > 1 else 0
        return sum(map(len, fixed)) + 2 * (4 + 2 * self._word_bytes) + self._word_bytes + tables

    def _directory(
        self,
        fixed: list[bytes],
        start: int,
        offsets: NDArray[np.int64],
        counts: NDArray[np.int64],
        following: int,
    ) -> bytes:
        word = "=" + self._word
        values = [column.astype(word).tobytes() for column in (offsets, counts)]
        tables = b""
        if self._strips > 1:
            tables = b"".join(values)
            first = start + self._directory_bytes(fixed, with_tables=False)
            values = [struct.pack(word, first), struct.pack(word, first + len(values[0]))]
        where = self._packed(Tag.STRIP_OFFSETS, self._word_kind, self._strips, values[0])
        sizes = self._packed(Tag.STRIP_BYTES, self._word_kind, self._strips, values[1])
        link = struct.pack(word, following)
        return b"".join((fixed[0], where, fixed[1], sizes, fixed[2], link, tables))
