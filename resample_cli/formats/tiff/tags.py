"""Tag numbers, and tag values as they are written."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Tag(IntEnum):
    """The numbers of the tags that we read or write."""

    SUBFILE_TYPE = 254
    WIDTH = 256
    LENGTH = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    DESCRIPTION = 270
    STRIP_OFFSETS = 273
    ORIENTATION = 274
    SAMPLES = 277
    ROWS_PER_STRIP = 278
    STRIP_BYTES = 279
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    PLANAR = 284
    RESOLUTION_UNIT = 296
    TRANSFER_FUNCTION = 301
    SOFTWARE = 305
    ARTIST = 315
    PREDICTOR = 317
    COLORMAP = 320
    TILE_WIDTH = 322
    TILE_LENGTH = 323
    TILE_OFFSETS = 324
    TILE_BYTES = 325
    SUBIFDS = 330
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    SUBSAMPLING = 530
    XMP = 700
    COPYRIGHT = 33432
    PIXEL_SCALE = 33550
    TIEPOINTS = 33922
    TRANSFORMATION = 34264
    ICC_PROFILE = 34675
    GEO_KEYS = 34735
    GEO_DOUBLES = 34736
    GEO_TEXT = 34737
    GDAL_METADATA = 42112
    GDAL_NODATA = 42113
    IMAGEJ_COUNTS = 50838
    IMAGEJ_EXTRAS = 50839
    RPC = 50844


ASCII, SHORT, LONG, RATIONAL, DOUBLE, IFD, LONG8, IFD8 = 2, 3, 4, 5, 12, 13, 16, 18
# What each field type is made of. A rational is two of its numbers.
_KINDS = {"u1": (1, 2, 7), "u2": (3,), "u4": (4, 5, 13), "u8": (16, 18), "f4": (11,), "f8": (12,)}
_KINDS |= {"i1": (6,), "i2": (8,), "i4": (9, 10), "i8": (17,)}
NUMBER_TYPES = {kind: number for number, kinds in _KINDS.items() for kind in kinds}
VALUE_BYTES = {
    kind: int(number[1]) * (2 if kind in (5, 10) else 1) for kind, number in NUMBER_TYPES.items()
}


class Field(NamedTuple):
    """A tag with its value."""

    code: int
    kind: int
    data: bytes  # in this machine's byte order

    @property
    def numbers(self) -> list[float]:
        values: list[float] = np.frombuffer(self.data, NUMBER_TYPES[self.kind]).tolist()
        return values


Fields = Mapping[int, Field]


def numeric(code: int, kind: int, values: ArrayLike) -> Field:
    return Field(code, kind, np.asarray(values, NUMBER_TYPES[kind]).tobytes())


def text(code: int, value: str) -> Field:
    return Field(code, ASCII, value.encode(errors="replace") + b"\0")
