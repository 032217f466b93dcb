"""JPEG, which Pillow decodes whole."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from resample_cli.core.records import cached_property
from resample_cli.formats.base import Warn
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.pictures.base import Picture, copy_pixels, read_exif
from resample_cli.formats.pictures.describe import PictureHeader, from_density

_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_UNITS_MM = {1: 25.4, 2: 10.0}
# A whole number of dots in a centimetre comes only near to 72 and 96 dpi.
_UNKNOWN_DOTS_PER_CM = ((28, 28), (37, 37), (38, 38))
# The decoder fetches up to 8 bytes more than it uses.
_READ_AHEAD = bytes(8)


class Jpeg(Picture):
    """The first picture of a JPEG file."""

    is_decoded_whole = True

    def __init__(self, file: io.FileIO, warn: Warn) -> None:
        self._file = file
        self._opened = opened = JpegImageFile(file)
        self._scan_start, info = file.tell(), opened.info
        is_inks = opened.mode == "CMYK"
        if is_inks:
            warn("its CMYK colours are converted to RGB, without regard to a colour profile.")
        density, unit = info.get("jfif_density", (0, 0)), info.get("jfif_unit", 0)
        if unit == 2 and density in _UNKNOWN_DOTS_PER_CM:
            density = (0, 0)
        orientation, has_more_exif = read_exif(info.get("exif", b""))
        unkept = {
            "EXIF": has_more_exif,
            "text": {"comment", "xmp", "photoshop"} & info.keys(),
        }
        self.header = PictureHeader(
            *opened.size,
            samples=1 if opened.mode == "L" else 3,
            dtype=np.dtype(np.uint8),
            calibration=from_density(density[0], density[1], _UNITS_MM.get(unit)),
            profile=b"" if is_inks else info.get("icc_profile") or b"",
            orientation=orientation,
            unkept=tuple(name for name in unkept if unkept[name]),
        )

    def read(self, rows: range, columns: range, out: NDArray[Any]) -> None:
        copy_pixels(self._decoded, rows, columns, out)

    @cached_property
    def _decoded(self) -> PIL.Image.Image:
        """Unlike `load`, this does not heed Pillow's global leave to pass over a cut."""
        self._file.seek(0)
        data, opened = self._file.readall(), self._opened
        if (end := data.find(_END, self._scan_start)) < 0:
            raise damaged("it ends within its pixels")
        if not opened.info.get("progressive") and data.find(_SCAN, self._scan_start, end) < 0:
            # At an end mark that comes too early, the decoder would fill the rest with grey. A
            # lone scan needs no such mark, and without it a lack of data is an error.
            data = data[:end] + _READ_AHEAD
        return PIL.Image.frombytes(opened.mode, opened.size, data, "jpeg", opened.tile[0][3])
