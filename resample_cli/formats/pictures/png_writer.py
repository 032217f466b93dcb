"""Streaming rows into a PNG. Bands are deflated in parallel, and join into one zlib stream."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli.codecs import deflating
from resample_cli.codecs.chunks import Bytes, Encoded, RunChunker
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.framing import StreamFramer
from resample_cli.codecs.parallel import Resources
from resample_cli.formats.image import Image
from resample_cli.formats.pictures.png_chunks import framed

_BAND_BYTES = 1 << 20
_LEFT, _ABOVE = 1, 2  # These number the filters that subtract those neighbours.


def png_encoder(path: Path, start: bytes, image: Image, resources: Resources) -> Encoder:
    """`start` is all that comes before the pixels."""
    chunker, file = _RowChunker(image), path.open("wb")
    file.write(start)
    return Encoder(chunker, _AdlerBlocks(chunker.rows), _PngFramer(file, "zlib"), resources)


class _RowChunker(RunChunker):
    """Cuts an image into bands of rows, and filters them."""

    takes_gpu_arrays = False

    def __init__(self, image: Image) -> None:
        self._image = image
        self._pixel_bytes = image.length("S") * image.dtype.itemsize
        self._row_bytes = image.length("X") * self._pixel_bytes
        self.rows = max(1, min(_BAND_BYTES // self._row_bytes, image.length("Y")))
        super().__init__([self.rows * self._row_bytes])

    def laid_out(self, voxels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        dtype, step = self._image.dtype, self._pixel_bytes
        stored = voxels.view(dtype).astype(dtype.newbyteorder(">"), copy=False)
        rows = stored.view(np.uint8).reshape(-1, self._row_bytes)
        if dtype.kind == "b":
            rows = np.packbits(rows, axis=-1)
        band = np.zeros((len(rows), 1 + rows.shape[1]), np.uint8)
        band[:, 1:] = rows
        # On a photograph, the row above packs as well as Paeth's costlier filter, and a third
        # better than none. A band's first row cannot use it, and labels need no filter.
        if not (self._image.is_labels or dtype.kind == "b"):
            band[0, 0], band[1:, 0] = _LEFT, _ABOVE
            band[0, 1 + step :] -= rows[0, :-step]
            band[1:, 1:] -= rows[:-1]
        return [band.reshape(-1)]


class _AdlerBlocks(NamedTuple):
    """The codec whose chunks end on a whole byte, with zlib's checksum in place of a CRC."""

    rows: int  # Each adds its filter's number to a band.
    packing: None = None

    def room_for(self, length: int) -> int:
        return deflating.room_for(length + self.rows)

    def compress(self, chunk: Bytes, room: Bytes) -> Encoded:
        return deflating.deflate_bytes(chunk, room)._replace(crc=isal_zlib.adler32(chunk.data))


class _PngFramer(StreamFramer):
    """Puts each piece of the zlib stream into a data chunk."""

    def write(self, data: bytes | memoryview) -> None:
        super().write(framed(b"IDAT", data))

    def end_stream(self) -> None:
        super().end_stream()
        super().write(framed(b"IEND", b""))
