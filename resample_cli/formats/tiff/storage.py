"""How an output's samples are stored: their type, their planes and their codec."""

from __future__ import annotations

from typing import Any

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.tiff.tags import LONG, SHORT, Field, Tag, numeric

_STRIP_BYTES = 256 << 10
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
