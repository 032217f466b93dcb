"""Opening a picture by its content, since files are often renamed, and serving boxes of it."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.codecs.streams import MOST_INFLATION
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.library_errors import damage_reported, damaged
from resample_cli.formats.overruled import overruled
from resample_cli.formats.pictures import png_chunks
from resample_cli.formats.pictures.base import Picture
from resample_cli.formats.pictures.bmp import Bmp
from resample_cli.formats.pictures.describe import describe, turned
from resample_cli.formats.pictures.jpeg import Jpeg
from resample_cli.formats.pictures.png import Png
from resample_cli.formats.series import pick_series

# Each of these uses its plugin of Pillow directly, which has no guard against large pictures.
_KINDS: dict[bytes, Callable[[io.FileIO, Warn], Picture]] = {
    png_chunks.SIGNATURE: Png,
    b"\xff\xd8\xff": Jpeg,
    b"BM": Bmp,
}
# For each EXIF orientation, the stored axes that run backwards: 0 is Y, and 1 is X.
_REVERSED = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (0,), 7: (0, 1), 8: (1,)}


def open_picture(path: Path, options: ReadOptions, warn: Warn) -> Reader:
    pick_series(1, options.series, warn)
    with ExitStack() as opened, damage_reported("PIL"):
        file = opened.enter_context(io.FileIO(path))
        start = os.pread(file.fileno(), len(png_chunks.SIGNATURE), 0)
        kind = next((_KINDS[mark] for mark in _KINDS if start.startswith(mark)), None)
        if kind is None:
            raise ResampleError("its content is not PNG, JPEG or BMP; save it as one of those.")
        picture = kind(file, warn)
        header = picture.header
        # A pixel takes one bit at least, before it is compressed.
        if header.width * header.height > 8 * MOST_INFLATION * os.fstat(file.fileno()).st_size:
            raise damaged(f"its header claims {header.width}x{header.height} pixels")
        if options.upright and header.orientation != 1:
            warn("the output cannot hold its EXIF orientation, so it is turned upright first.")
            picture = _Upright(picture)
        reader = overruled(PictureReader(path, file, picture), options)
        opened.pop_all()
    return reader


class _Upright(Picture):
    """A picture as viewers show it."""

    is_decoded_whole = True

    def __init__(self, stored: Picture) -> None:
        self.header, self._stored = turned(stored.header), stored
        self._pixels: NDArray[Any] | None = None

    def read(self, rows: range, columns: range, out: NDArray[Any]) -> None:
        if self._pixels is None:
            old = self._stored.header
            pixels = np.empty((old.height, old.width, old.samples), old.dtype)
            self._stored.read(range(old.height), range(old.width), pixels)
            pixels = np.flip(pixels, _REVERSED[old.orientation])
            self._pixels = pixels if old.orientation < 5 else pixels.swapaxes(0, 1)
        out[...] = self._pixels[rows.start : rows.stop, columns.start : columns.stop]

    def verify(self) -> None:
        self._stored.verify()


class PictureReader(Reader):
    """Reads a picture of any kind, and closes its file."""

    def __init__(self, path: Path, file: io.FileIO, picture: Picture) -> None:
        self.image, self.files = describe(picture.header), (path,)
        self._file, self._picture = file, picture
        self.is_sequential = picture.is_sequential
        self.chunk = self.image.shape if picture.is_decoded_whole else None

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        with damage_reported("PIL"):
            self._picture.read(box[1], box[2], out[0])

    def verify(self) -> None:
        with damage_reported("PIL"):
            self._picture.verify()

    def close(self) -> None:
        self._file.close()
