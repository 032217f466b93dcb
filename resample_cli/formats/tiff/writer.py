"""Streaming an image into strips. The file does not depend on how the stream was cut."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs import compressors
from resample_cli.codecs.chunks import Encoded, RunChunker
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Writer
from resample_cli.formats.raw import BOUNCE_BYTES, byte_view
from resample_cli.formats.tiff.storage import DIFFERENCES, FLOAT_DIFFERENCES, Storage
from resample_cli.formats.tiff.strip_layout import StripLayout

COMPRESSORS = {
    "none": compressors.PLAIN,
    "deflate": compressors.ZLIB,
    "zstd": compressors.ZSTD,
    "lzw": compressors.LZW,
}

Table = NDArray[np.int64]


def open_writer(path: Path, layout: StripLayout, resources: Resources) -> Writer:
    storage = layout.storage
    if storage.codec == "none" and not storage.is_packed:
        return _RawWriter(path, layout)
    chunker, framer = _StripChunker(storage), _StripFramer(path, layout)
    return Encoder(chunker, COMPRESSORS[storage.codec], framer, resources)


class _StripFile(ABC):
    """A file that gets its strips first, and then the directories around them."""

    def __init__(self, path: Path, layout: StripLayout) -> None:
        self._layout = layout
        self._storage = layout.storage
        self._file = path.open("wb")
        self._file.seek(layout.data_start)

    @abstractmethod
    def _strips(self) -> tuple[Table, Table]:
        """Each page's strip offsets and byte counts."""

    def finish(self) -> None:
        offsets, counts = self._strips()
        data_end = self._layout.data_start + int(counts.sum())
        self._file.seek(data_end)
        self._file.writelines(self._layout.tail(offsets, counts, data_end))
        self._file.seek(0)
        self._file.write(self._layout.head(offsets, counts, data_end))
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class _RawWriter(_StripFile):
    """Writes uncompressed samples of whole bytes, whose places are all known ahead."""

    def __init__(self, path: Path, layout: StripLayout) -> None:
        super().__init__(path, layout)
        self._pixels_done = 0

    def write(self, box: Box, data: NDArray[Any]) -> None:
        if not self._storage.is_planar:
            self._file.write(byte_view(data))
            return
        storage = self._storage
        pixels = data.reshape(-1, storage.samples)
        area = storage.rows * storage.columns
        while len(pixels):
            page, start = divmod(self._pixels_done, area)
            piece = pixels[: min(area - start, BOUNCE_BYTES // data.itemsize)]
            for sample in range(storage.samples):
                first = (page * storage.samples + sample) * area + start
                self._file.seek(self._layout.data_start + first * data.itemsize)
                self._file.write(byte_view(np.ascontiguousarray(piece[:, sample])))
            self._pixels_done += len(piece)
            pixels = pixels[len(piece) :]

    def _strips(self) -> tuple[Table, Table]:
        storage = self._storage
        counts = np.tile(
            _strip_heights(storage) * storage.row_bytes, (storage.pages, storage.planes)
        )
        return _starts(counts, self._layout.data_start), counts


class _StripFramer(_StripFile):
    """Appends compressed strips, and notes their sizes for the directories."""

    def __init__(self, path: Path, layout: StripLayout) -> None:
        super().__init__(path, layout)
        self._counts = array("q")

    def append(self, place: None, parts: Iterable[Encoded]) -> None:
        for part in parts:
            self._file.write(part.data)
            self._counts.append(len(part.data))

    def _strips(self) -> tuple[Table, Table]:
        storage = self._storage
        # The file alternates between the planes, but a directory lists one plane after another.
        counts = np.array(self._counts, np.int64).reshape(storage.pages, -1, storage.planes)
        offsets = _starts(counts, self._layout.data_start)
        return (
            offsets.transpose(0, 2, 1).reshape(storage.pages, -1),
            counts.transpose(0, 2, 1).reshape(storage.pages, -1),
        )


class _StripChunker(RunChunker):
    """Cuts pages into bands of rows. A band is a strip, or one for each plane of samples."""

    def __init__(self, storage: Storage) -> None:
        row_bytes = storage.columns * storage.samples * storage.dtype.itemsize
        super().__init__((_strip_heights(storage) * row_bytes).tolist())
        self._storage, self.takes_gpu_arrays = storage, not storage.is_prepared_on_the_host

    def laid_out(self, voxels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        storage = self._storage
        band = voxels.view(storage.dtype).reshape(-1, storage.columns, storage.samples)
        return prepared_planes(band, storage)


def prepared_planes(pixels: NDArray[Any], storage: Storage) -> list[NDArray[Any]]:
    """Rows of pixels as the codec takes them: in one array, or in one for each sample."""
    planes = np.split(pixels, storage.planes, axis=-1) if storage.is_planar else [pixels]
    return [_prepared(np.ascontiguousarray(plane, like=plane), storage) for plane in planes]


def _strip_heights(storage: Storage) -> Table:
    tops = np.arange(0, storage.rows, storage.strip_rows, dtype=np.int64)
    return np.minimum(storage.strip_rows, storage.rows - tops)


def _starts(counts: Table, first: int) -> Table:
    ends: Table = first + counts.cumsum().reshape(counts.shape)
    return ends - counts


def _prepared(plane: NDArray[Any], storage: Storage) -> NDArray[Any]:
    if storage.is_packed:
        return _packed(plane.reshape(len(plane), -1), storage.bits)
    if storage.predictor == DIFFERENCES:
        differences = np.empty_like(plane)
        differences[:, 0] = plane[:, 0]
        np.subtract(plane[:, 1:], plane[:, :-1], out=differences[:, 1:])
        return differences
    if storage.predictor == FLOAT_DIFFERENCES:
        import imagecodecs

        return np.asarray(imagecodecs.floatpred_encode(plane, axis=-2))
    return plane


def _packed(rows: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    """Rows of samples of `bits` bits each, the highest bit first. Overshoot saturates."""
    if bits == 1:
        return np.packbits(rows, axis=-1)
    rows = np.minimum(rows, 2**bits - 1)
    spread = np.empty((*rows.shape, bits), np.uint8)
    for place in range(bits):
        spread[..., place] = (rows >> (bits - 1 - place)) & 1
    return np.packbits(spread.reshape(len(rows), -1), axis=-1)
