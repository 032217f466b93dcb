"""What the three kinds of picture have in common."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from resample_cli.formats.pictures.describe import PictureHeader
from resample_cli.formats.tiff.tags import Tag

_BAND_PIXELS = 1 << 20
# Resolution, its unit and the siting of YCbCr say only how a picture was stored.
_NOT_MISSED = {Tag.ORIENTATION, Tag.X_RESOLUTION, Tag.Y_RESOLUTION, Tag.RESOLUTION_UNIT, 531}


class Picture(ABC):
    """An open picture, whose header has been read."""

    header: PictureHeader
    is_decoded_whole = False
    is_sequential = False

    @abstractmethod
    def read(self, rows: range, columns: range, out: NDArray[Any]) -> None:
        """Fill `out`, whose axes are Y, X and the samples."""

    def verify(self) -> None:  # noqa: B027
        """Raise for damage that only the rest of the file shows."""


def read_exif(data: bytes) -> tuple[int, bool]:
    """The orientation, and whether there is more. Viewers pass over EXIF that makes no sense."""
    exif = PIL.Image.Exif()
    try:
        exif.load(data)
        orientation = exif.get(Tag.ORIENTATION, 1)
    except (SyntaxError, ValueError, struct.error):
        return 1, True
    return int(orientation) if orientation in range(1, 9) else 1, bool(set(exif) - _NOT_MISSED)


def copy_pixels(picture: PIL.Image.Image, rows: range, columns: range, out: NDArray[Any]) -> None:
    """It goes in bands, because Pillow makes copies, and guards against a crop that is large."""
    step = max(1, _BAND_PIXELS // len(columns))
    for top in range(0, len(rows), step):
        band = rows[top : top + step]
        part = picture.crop((columns.start, band.start, columns.stop, band.stop))
        part = part.convert("RGB") if part.mode == "CMYK" else part
        out[top : top + step] = np.asarray(part).reshape(len(band), len(columns), -1)


def unpacked(rows: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """Rows of samples of up to 8 bits each, the first in the highest bits, as whole bytes."""
    shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    samples: NDArray[np.uint8] = (rows[..., None] >> shifts) & (2**bits - 1)
    return samples.reshape(len(rows), -1)
