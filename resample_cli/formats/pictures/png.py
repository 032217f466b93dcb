"""Reading PNG: its header through Pillow, and its pixels in bands."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from resample_cli.codecs.streams import MOST_INFLATION
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property
from resample_cli.formats.base import Warn
from resample_cli.formats.image import tidy
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.pictures import png_chunks
from resample_cli.formats.pictures.base import Picture, read_exif, unpacked
from resample_cli.formats.pictures.describe import PALETTE_LENGTH, PictureHeader, from_density
from resample_cli.formats.pictures.png_chunks import INDEXED, LABELS_TEXT, LONGEST_SIDE
from resample_cli.formats.pictures.png_rows import InflatedRows, unfiltered
from resample_cli.formats.tiff.metadata import Calibration

_SAMPLES = {INDEXED: 1} | {kind: count for count, kind in png_chunks.COLOUR_TYPES.items()}
_COLOUR_SPACE = (b"cICP", b"sRGB", b"gAMA", b"cHRM")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_NOT_MISSED = (LABELS_TEXT, b"Software\0", b"date:")
_BAND_BYTES = 1 << 20
_BAND_ROWS = 1 << 16
# Each pass of an interlaced file has a first row and column, and steps along them.
_PASSES = (
    *((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)),
    *((2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)),
)


class Png(Picture):
    """A PNG, or the still picture of an animated one."""

    _bits: int  # They are those of one sample.

    def __init__(self, file: io.FileIO, warn: Warn) -> None:
        self._file = file
        opened = PngImageFile(file)
        # Pillow passes over what follows the pixels, and over chunks that it does not know.
        chunks = [c for c in png_chunks.chunks_of(file) if c.name not in (b"IDAT", b"fdAT")]
        found = [(chunk.name, chunk.data(file)) for chunk in chunks]
        data = dict(found)
        width, height, self._bits, kind, _, _, interlacing = png_chunks.HEADER.unpack(data[b"IHDR"])
        self._samples, self._is_indexed = _SAMPLES[kind], kind == INDEXED
        if width > LONGEST_SIDE:
            raise ResampleError(f"it is over {LONGEST_SIDE:,} pixels wide; save it as TIFF.")
        if height * self._row_bytes(width) > MOST_INFLATION * os.fstat(file.fileno()).st_size:
            raise damaged(f"its header claims {width}x{height} pixels")
        if opened.is_animated:
            warn("it is animated, and only its first picture is read.")
        self.is_decoded_whole, self.is_sequential = bool(interlacing), not interlacing
        # A colour that stands for transparency becomes an alpha, since filters mix colours.
        has_key = b"tRNS" in data and self._samples % 2 and not self._is_indexed
        self._key = np.frombuffer(data[b"tRNS"], ">u2", self._samples) if has_key else None
        is_mask = self._bits == 1 and not (self._is_indexed or has_key)
        orientation, has_more_exif = read_exif(data.get(b"eXIf") or opened.info.get("exif", b""))
        texts = [text for name, text in found if name in _TEXT]
        unkept = {"EXIF": has_more_exif, "text": not all(t.startswith(_NOT_MISSED) for t in texts)}
        self.header = PictureHeader(
            width,
            height,
            self._samples + bool(has_key),
            np.dtype(bool if is_mask else np.uint16 if self._bits == 16 else np.uint8),
            _calibration(data),
            palette=data[b"PLTE"][: 3 * PALETTE_LENGTH] if self._is_indexed else b"",
            palette_alpha=data.get(b"tRNS", b"").rstrip(b"\xff") if self._is_indexed else b"",
            profile=opened.info.get("icc_profile") or b"",
            orientation=orientation,
            colour_space=b"".join(
                png_chunks.framed(n, data[n]) for n in _COLOUR_SPACE if n in data
            ),
            is_marked_as_labels=LABELS_TEXT in texts,
            unkept=tuple(name for name in unkept if unkept[name]),
        )
        self._start_again()

    def _start_again(self) -> None:
        self._stream = InflatedRows(self._file)
        self._bands = self._bands_of(self.header.width, self.header.height)
        self._rows, self._band = range(0), np.empty((0, 0), np.uint8)

    def _row_bytes(self, width: int) -> int:
        return -(-width * self._samples * self._bits // 8)

    def _bands_of(self, width: int, height: int) -> Iterator[tuple[range, NDArray[np.uint8]]]:
        above = bytes(self._row_bytes(width))
        step = min(max(1, _BAND_BYTES // len(above)), _BAND_ROWS)
        for top in range(0, height, step):
            rows = range(height)[top : top + step]
            filtered = self._stream.take(len(rows) * (len(above) + 1))
            band = unfiltered(filtered, above, self._row_bytes(1))
            above = band[-1].tobytes()
            yield rows, band

    def _pixels(self, band: NDArray[np.uint8], width: int) -> NDArray[Any]:
        samples: NDArray[Any] = band.view(">u2") if self._bits == 16 else band
        if self._bits < 8:
            samples = unpacked(band, self._bits)[:, :width]
        stored = pixels = samples.reshape(len(band), width, -1)
        if self._bits < 8 and not self._is_indexed:
            pixels = stored * (255 // (2**self._bits - 1))
        if self._key is None:
            return pixels
        is_opaque = (stored != self._key).any(axis=-1, keepdims=True)
        opaque = self.header.dtype.type(np.iinfo(self.header.dtype).max)
        return np.concatenate([pixels, is_opaque * opaque], axis=-1)

    def read(self, rows: range, columns: range, out: NDArray[Any]) -> None:
        across = slice(columns.start, columns.stop)
        if self.is_decoded_whole:
            out[...] = self._interlaced[rows.start : rows.stop, across]
            return
        if rows.start < self._rows.start:
            self._start_again()
        while rows:
            while rows.start >= self._rows.stop:
                self._rows, self._band = next(self._bands)
            band = self._band[rows.start - self._rows.start :][: len(rows)]
            out[: len(band)] = self._pixels(band, self.header.width)[:, across]
            rows, out = rows[len(band) :], out[len(band) :]

    @cached_property
    def _interlaced(self) -> NDArray[Any]:
        header = self.header
        whole = np.empty((header.height, header.width, header.samples), header.dtype)
        for top, left, down, across in _PASSES:
            part = whole[top::down, left::across]
            height, width, _ = part.shape
            for rows, band in self._bands_of(width, height) if part.size else ():
                part[rows.start : rows.stop] = self._pixels(band, width)
        return whole

    def verify(self) -> None:
        self._stream.verify()


def _calibration(data: dict[bytes, bytes]) -> Calibration:
    """sCAL gives the size exactly, in metres, and pHYs as a whole number of pixels in one."""
    if data.get(b"sCAL", b"").startswith(b"\x01"):
        x_mm, y_mm = (tidy(float(text) * 1000) for text in data[b"sCAL"][1:].split(b"\0")[:2])
        if x_mm > 0 and y_mm > 0:
            return Calibration((x_mm, y_mm, None), "mm")
    density = data.get(b"pHYs", bytes(9))
    x, y = int.from_bytes(density[:4]), int.from_bytes(density[4:8])
    return from_density(x, y, 1000 if density[8] == 1 else None)
