"""Where everything lies in an output of strips.

The header, the tags' values and the first directory come first. The strips of all pages follow
with no gap, as ImageJ needs, and then the other directories, which share the first one's values.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.records import record
from resample_cli.formats.tiff.packing import DirectoryForm, Packer
from resample_cli.formats.tiff.tags import LONG, SHORT, Field, Tag, numeric

_STRIP_BYTES = 256 << 10
_DATA_ALIGNMENT = 64
_TABLES: tuple[int, int] = (Tag.STRIP_OFFSETS, Tag.STRIP_BYTES)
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
    def is_prepared_on_the_host(self) -> bool:
        return self.is_packed or self.predictor == FLOAT_DIFFERENCES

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
        self._packer = packer = Packer(is_big)
        shared = packer.entries([*storage.fields(), *common])
        tables = dict.fromkeys(_TABLES, storage.planes * storage.strips_per_plane)
        self._first = DirectoryForm(packer, shared + packer.entries(first), tables)
        self._later = DirectoryForm(packer, shared, tables)
        head_bytes = packer.head_bytes + self._first.size
        self.data_start = head_bytes + -head_bytes % _DATA_ALIGNMENT

    def file_bytes(self, data_bytes: int) -> int:
        later = (self._directories - 1) * self._later.size
        return self.data_start + data_bytes + data_bytes % 2 + later

    def head(self, offsets: NDArray[np.int64], counts: NDArray[np.int64], data_end: int) -> bytes:
        """The start of the file. `offsets` and `counts` are indexed by page and strip."""
        following = data_end + data_end % 2 if self._directories > 1 else 0
        tables = dict(zip(_TABLES, (offsets[0], counts[0]), strict=True))
        return self._packer.head() + self._first.filled(self._packer.head_bytes, tables, following)

    def tail(
        self, offsets: NDArray[np.int64], counts: NDArray[np.int64], data_end: int
    ) -> Iterator[bytes]:
        """What follows the last strip."""
        yield bytes(data_end % 2)
        start, size = data_end + data_end % 2, self._later.size
        for page in range(1, self._directories):
            following = start + size if page + 1 < self._directories else 0
            tables = dict(zip(_TABLES, (offsets[page], counts[page]), strict=True))
            yield self._later.filled(start, tables, following)
            start += size
