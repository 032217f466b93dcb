"""Writing a tiled pyramid one level after another, and reading a level back to make the next."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.chunks import Chunk, Chunker, Encoded
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Level, Output, Reader, Writer
from resample_cli.formats.image import Image
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.levels import in_subifds
from resample_cli.formats.tiff.pyramid_layout import PyramidLayout, tile_counts, tile_shape
from resample_cli.formats.tiff.reader import TiffReader
from resample_cli.formats.tiff.series import stack_of
from resample_cli.formats.tiff.storage import Storage
from resample_cli.formats.tiff.writer import COMPRESSORS, prepared_planes


class PyramidOutput(Output):
    """An OME-TIFF of tiles, whose every tag is settled."""

    def __init__(self, images: Sequence[Image], layout: PyramidLayout) -> None:
        self._layout = layout
        self.levels = [
            Level(image, _block(image, storage))
            for image, storage in zip(images, layout.storages, strict=True)
        ]
        if layout.storages[0].codec == "none":
            self.file_bytes = layout.most_bytes

    def begin(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(self._layout.head())
            file.truncate(self._layout.data_start)

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        storage = self._layout.storages[level]
        chunker = _TileChunker(self.levels[level].image, storage)
        framer = _TileFramer(path, self._layout, level)
        return Encoder(chunker, COMPRESSORS[storage.codec], framer, resources)

    def reader(self, path: Path, level: int) -> Reader:
        return _WrittenLevel(path, level, self.levels[level].image, self._layout.storages[level])


def _block(image: Image, storage: Storage) -> tuple[int, ...]:
    tile = (*[1] * (len(image.shape) - 3), *tile_shape(storage), storage.samples)
    return tuple(map(min, tile, image.shape))


class _TileChunker(Chunker):
    """Cuts slabs of whole tiles. A chunk's place is its page, its row of tiles and its column."""

    def __init__(self, image: Image, storage: Storage) -> None:
        self._shape, self._block, self._storage = image.shape, _block(image, storage), storage
        self._tile = (*tile_shape(storage), storage.samples)
        self.takes_gpu_arrays = not storage.is_prepared_on_the_host
        super().__init__(math.prod(self._tile) * storage.dtype.itemsize)

    def cut(self, box: Box, slab: NDArray[Any]) -> Iterator[Chunk]:
        for tile in boxes.cut(box, self._block):
            page = boxes.flat_span(tile[:-3], self._shape[:-3]).start
            row, column = tile[-3].start // self._tile[0], tile[-2].start // self._tile[1]
            voxels = slab[boxes.slices(tile, box)]
            yield Chunk(voxels[(0,) * (len(tile) - 3)], (page, row, column))

    def laid_out(self, voxels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        if voxels.shape != self._tile:
            voxels = np.pad(
                voxels, [(0, a - b) for a, b in zip(self._tile, voxels.shape, strict=True)]
            )
        return prepared_planes(voxels, self._storage)


class _TileFramer:
    """Appends tiles to the file, and writes a page's directory once it has all of them."""

    def __init__(self, path: Path, layout: PyramidLayout, level: int) -> None:
        self._layout, self._level = layout, level
        storage = layout.storages[level]
        self._table_shape = (storage.planes, *tile_counts(storage))
        # For each page that is begun, these have its tiles' places, and how many it lacks.
        self._tables: dict[int, NDArray[np.int64]] = {}
        self._lacking: dict[int, int] = {}
        self._file = path.open("r+b")
        self._end = self._file.seek(0, os.SEEK_END)

    def append(self, place: tuple[int, int, int], parts: Iterable[Encoded]) -> None:
        page, row, column = place
        if page not in self._tables:
            self._tables[page] = np.zeros((2, *self._table_shape), np.int64)
            self._lacking[page] = math.prod(self._table_shape[1:])
        for plane, part in enumerate(parts):
            self._tables[page][:, plane, row, column] = self._end, len(part.data)
            self._end += self._file.write(part.data)
        self._lacking[page] -= 1
        if not self._lacking[page]:
            del self._lacking[page]
            start, directory = self._layout.directory(self._level, page, *self._tables.pop(page))
            self._file.seek(start)
            self._file.write(directory)
            self._file.seek(self._end)

    def finish(self) -> None:
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class _WrittenLevel(Reader):
    """A level as it was planned. The file is opened at the first read, as a dry run has none."""

    def __init__(self, path: Path, level: int, image: Image, storage: Storage) -> None:
        self.image = image
        self.chunk = None if storage.codec == "none" else _block(image, storage)
        self._path, self._level, self._is_planar = path, level, storage.is_planar
        self._reader: Reader | None = None

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        self._reader = self._reader or self._opened()
        self._reader.read(box, out, resources)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def _opened(self) -> Reader:
        in_page = ("S", None, "Y", "X", None) if self._is_planar else (None, None, "Y", "X", "S")
        with parsing(), ExitStack() as open_file:
            file = open_file.enter_context(closing(Directories(self._path)))
            series = stack_of(file, range(len(file)))
            if self._level:
                series = in_subifds(file, series, self._level - 1)
            return TiffReader.of(
                self.image, [*self.image.axes[:-3], *in_page], series, (), open_file
            )
