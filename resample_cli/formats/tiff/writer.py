"""Streaming an image into strips. The file does not depend on how the stream was cut."""

from __future__ import annotations

from abc import abstractmethod
from array import array
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.formats.base import Resources, Writer
from resample_cli.formats.raw import byte_view
from resample_cli.formats.tiff.layout import DIFFERENCES, FLOAT_DIFFERENCES, Layout, Storage

_PIECE_BYTES = 1 << 20
Table = NDArray[np.int64]


class _TiffWriter(Writer):
    def __init__(self, path: Path, layout: Layout) -> None:
        self._layout = layout
        self._storage = layout.storage
        self._file = path.open("wb")
        self._file.seek(layout.data_start)

    @abstractmethod
    def _last_strips(self) -> tuple[Table, Table]:
        """Write what is pending, and give each page's strip offsets and byte counts."""

    def finish(self) -> None:
        offsets, counts = self._last_strips()
        data_end = self._layout.data_start + int(counts.sum())
        self._file.seek(data_end)
        self._file.writelines(self._layout.tail(offsets, counts, data_end))
        self._file.seek(0)
        self._file.write(self._layout.head(offsets, counts, data_end))
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class RawWriter(_TiffWriter):
    """Whole bytes, uncompressed: every sample's place is known ahead."""

    def __init__(self, path: Path, layout: Layout) -> None:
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
            piece = pixels[: min(area - start, _PIECE_BYTES // data.itemsize)]
            for sample in range(storage.samples):
                first = (page * storage.samples + sample) * area + start
                self._file.seek(self._layout.data_start + first * data.itemsize)
                self._file.write(byte_view(np.ascontiguousarray(piece[:, sample])))
            self._pixels_done += len(piece)
            pixels = pixels[len(piece) :]

    def _last_strips(self) -> tuple[Table, Table]:
        storage = self._storage
        tops = np.arange(0, storage.rows, storage.strip_rows, dtype=np.int64)
        of_plane = np.minimum(storage.strip_rows, storage.rows - tops) * storage.row_bytes
        counts = np.tile(of_plane, (storage.pages, storage.planes))
        return _starts(counts, self._layout.data_start), counts


class EncodingWriter(_TiffWriter):
    """Gathers the rows of each strip, encodes strips in parallel, and writes them in order."""

    _strip: NDArray[Any]
    _unfilled: NDArray[Any]  # the flat rest of `_strip`

    def __init__(self, path: Path, layout: Layout, resources: Resources) -> None:
        super().__init__(path, layout)
        storage = self._storage
        self._pool = resources.pool
        strip_bytes = (
            storage.strip_rows * storage.columns * storage.samples * storage.dtype.itemsize
        )
        # A strip is held as it came, as predicted and as encoded.
        fitting = resources.scratch_bytes // (3 * strip_bytes)
        self._most_pending = max(1, min(4 * resources.threads, fitting))
        self._pending: deque[Future[list[bytes]]] = deque()
        self._counts = array("q")
        self._top = 0  # the first row of the strip that is being gathered
        self._begin_strip()

    def write(self, box: Box, data: NDArray[Any]) -> None:
        values = data.reshape(-1)
        while len(values):
            count = min(len(values), len(self._unfilled))
            self._unfilled[:count] = values[:count]
            values, self._unfilled = values[count:], self._unfilled[count:]
            if not len(self._unfilled):
                self._drain(self._most_pending - 1)
                self._pending.append(self._pool.submit(_encoded, self._strip, self._storage))
                self._top = (self._top + len(self._strip)) % self._storage.rows
                self._begin_strip()

    def close(self) -> None:
        for task in self._pending:
            task.cancel()
        super().close()

    def _begin_strip(self) -> None:
        storage = self._storage
        rows = min(storage.strip_rows, storage.rows - self._top)
        self._strip = np.empty((rows, storage.columns, storage.samples), storage.dtype)
        self._unfilled = self._strip.reshape(-1)

    def _drain(self, left: int) -> None:
        while len(self._pending) > left:
            for encoded in self._pending.popleft().result():
                self._file.write(encoded)
                self._counts.append(len(encoded))

    def _last_strips(self) -> tuple[Table, Table]:
        self._drain(0)
        storage = self._storage
        # The file alternates between the planes; a directory lists one plane after another.
        counts = np.array(self._counts, np.int64).reshape(storage.pages, -1, storage.planes)
        offsets = _starts(counts, self._layout.data_start)
        return (
            offsets.transpose(0, 2, 1).reshape(storage.pages, -1),
            counts.transpose(0, 2, 1).reshape(storage.pages, -1),
        )


def _starts(counts: Table, first: int) -> Table:
    ends: Table = first + counts.cumsum().reshape(counts.shape)
    return ends - counts


def _encoded(strip: NDArray[Any], storage: Storage) -> list[bytes]:
    """The rows of a strip, [row, column, sample], as one encoded strip for each plane."""
    planes = np.split(strip, storage.planes, axis=-1) if storage.is_planar else [strip]
    return [
        _compressed(byte_view(_prepared(np.ascontiguousarray(plane), storage)), storage.codec)
        for plane in planes
    ]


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


def _compressed(data: memoryview, codec: str) -> bytes:
    if codec == "none":
        return data.tobytes()
    if codec == "deflate":
        from isal import isal_zlib

        return isal_zlib.compress(data, 2)
    import imagecodecs

    strip = data.tobytes()
    if codec == "zstd":
        return bytes(imagecodecs.zstd_encode(strip, level=1))
    return bytes(imagecodecs.lzw_encode(strip))
