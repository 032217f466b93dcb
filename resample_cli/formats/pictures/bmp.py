"""BMP, whose rows are read in place unless they are run-length coded."""

from __future__ import annotations

import io
import os
import struct
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.BmpImagePlugin import BmpImageFile

from resample_cli.core.records import cached_property
from resample_cli.formats.base import Warn
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.pictures.base import Picture, copy_pixels, unpacked
from resample_cli.formats.pictures.describe import PALETTE_LENGTH, PictureHeader, from_density
from resample_cli.formats.strided import StridedArray

_OLDEST_HEADER_BYTES = 12
_INCHES_PER_METRE = 39.3701  # Pillow divides by this, and so it is undone exactly.
_BYTE = np.dtype(np.uint8)


class Bmp(Picture):
    """A Windows bitmap."""

    def __init__(self, file: io.FileIO, warn: Warn) -> None:
        self._opened = opened = BmpImageFile(file)
        decoder, _, offset, arguments = opened.tile[0]
        assert isinstance(arguments, tuple)
        self._raw_mode, row_bytes, direction = arguments
        start = os.pread(file.fileno(), 30, 0)
        is_oldest = start[14] == _OLDEST_HEADER_BYTES
        (self._bits,) = struct.unpack_from("<H", start, 24 if is_oldest else 28)
        self.is_decoded_whole = decoder != "raw"
        if not self.is_decoded_whole:
            if offset + row_bytes * opened.height > os.fstat(file.fileno()).st_size:
                raise damaged("it ends within its pixels")
            top = offset if direction > 0 else offset + row_bytes * (opened.height - 1)
            self._rows = StridedArray(file, top, (direction * row_bytes, 1), _BYTE)
        x, y = (round(dpi * _INCHES_PER_METRE) for dpi in opened.info.get("dpi", (0, 0)))
        self.header = PictureHeader(
            *opened.size,
            samples=len(opened.getbands()),
            dtype=np.dtype(bool) if opened.mode == "1" else _BYTE,
            calibration=from_density(x, y, 1000),
            palette=_palette(opened),
            is_compressed=self.is_decoded_whole,
        )

    def read(self, rows: range, columns: range, out: NDArray[Any]) -> None:
        if self.is_decoded_whole:
            copy_pixels(self._decoded, rows, columns, out)
            return
        first, skipped_bits = divmod(columns.start * self._bits, 8)
        spanned = range(first, -(-columns.stop * self._bits // 8))
        stored = np.empty((len(rows), len(spanned)), np.uint8)
        self._rows.read((rows, spanned), stored)
        if self._bits <= 8:
            skipped = skipped_bits // self._bits
            out[..., 0] = unpacked(stored, self._bits)[:, skipped : skipped + len(columns)]
        else:
            size = (len(columns), len(rows))
            part = PIL.Image.frombytes(self._opened.mode, size, stored.data, "raw", self._raw_mode)
            copy_pixels(part, range(len(rows)), range(len(columns)), out)

    @cached_property
    def _decoded(self) -> PIL.Image.Image:
        self._opened.load()
        return self._opened


def _palette(opened: BmpImageFile) -> bytes:
    """Pillow has none for black and white, nor for greys that equal their indices."""
    if opened.palette is None:
        return b""
    entry_bytes = len(opened.palette.rawmode or "")
    entries = np.frombuffer(bytes(opened.palette.palette), np.uint8).reshape(-1, entry_bytes)
    return entries[:PALETTE_LENGTH, 2::-1].tobytes()
