"""Writes whole shards. Any number of processes may write different shards of one array."""

import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.chunks import Chunk, Chunker, Encoded, Framer
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Writer
from resample_cli.formats.ome_zarr import codecs, shards
from resample_cli.formats.ome_zarr.array_plan import ArrayPlan
from resample_cli.formats.ome_zarr.chunking import cells

# Files are begun in this folder of the store. A rename then suffices to put each in its place,
# and those that a killed process left are easy to find.
UNFINISHED_FOLDER = ".unfinished"


class _ChunkPlace(NamedTuple):
    """Where a chunk lies."""

    shard: tuple[int, ...]  # This is its shard's place in the array.
    within: tuple[int, ...]  # This is its own place in the shard.


def open_writer(folder: Path, array: ArrayPlan, resources: Resources) -> Writer:
    chunker = _ShardChunker(array)
    framer: Framer = (_ShardFramer if array.has_shards else _ChunkFramer)(folder, array)
    return Encoder(chunker, codecs.codec_of(array.compressor), framer, resources)


class _ShardChunker(Chunker):
    """Cuts slabs of whole shards, and gives the chunks of one shard after another."""

    def __init__(self, array: ArrayPlan) -> None:
        self._layout = array.layout
        self._shard, self._chunk = array.stored_shard, array.stored_chunk
        self._dtype = array.image.dtype.newbyteorder("<")
        inner = cells(boxes.whole(self._shard), self._chunk)
        self._chunk_slices = {within: boxes.slices(chunk) for within, chunk in inner}
        super().__init__(math.prod(self._chunk) * self._dtype.itemsize)

    def cut(self, box: Box, slab: NDArray[Any]) -> Iterator[Chunk]:
        for stored, view in self._layout.parts(box, slab):
            for shard, extent in cells(stored, self._shard):
                voxels = view[boxes.slices(boxes.overlap(extent, stored), stored)]
                for within, part in self._chunk_slices.items():
                    if voxels[part].size:
                        yield Chunk(voxels[part], _ChunkPlace(shard, within))

    def laid_out(self, voxels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        """A chunk is padded to its full size, and left out if it holds only zeros."""
        if voxels.shape == self._chunk:
            chunk = np.ascontiguousarray(voxels, self._dtype, like=voxels)
        else:
            chunk = np.zeros(self._chunk, self._dtype, like=voxels)
            chunk[boxes.slices(boxes.whole(voxels.shape))] = voxels
        # The bytes are tested, since -0.0 equals the fill value but would not come back.
        return [chunk] if chunk.reshape(-1).view(np.uint8).max() else []


class _ShardFramer:
    """Appends chunks to their shard's file, which it completes when the next shard begins."""

    def __init__(self, folder: Path, array: ArrayPlan) -> None:
        self._folder, self._array = folder, array
        self._index = shards.empty_index(array.chunks_per_shard)
        self._shard: WholeFile | None = None

    def append(self, place: _ChunkPlace, parts: Iterable[Encoded]) -> None:
        path = self._folder / self._array.file_key(place.shard)
        for part in parts:
            if self._shard is None or self._shard.path != path:
                self.finish()
                self._shard = WholeFile(path, self._folder.parent)
            self._index[place.within] = self._shard.file.tell(), len(part.data)
            self._shard.file.write(part.data)

    def finish(self) -> None:
        if self._shard is not None:
            self._shard.finish(shards.encode_index(self._index))
            self._index[:] = shards.ABSENT
            self._shard = None

    def close(self) -> None:
        if self._shard is not None:
            self._shard.discard()


class _ChunkFramer:
    """Gives each chunk a file. Those of what would be a shard appear together, as its would."""

    def __init__(self, folder: Path, array: ArrayPlan) -> None:
        self._folder, self._array = folder, array
        self._counts = array.chunks_per_shard
        self._shard: tuple[int, ...] = ()
        self._waiting: list[WholeFile] = []

    def append(self, place: _ChunkPlace, parts: Iterable[Encoded]) -> None:
        if place.shard != self._shard:
            self.finish()
            self._shard = place.shard
        in_array = tuple(a * n + b for a, b, n in zip(*place, self._counts, strict=True))
        for part in parts:
            chunk = WholeFile(self._folder / self._array.file_key(in_array), self._folder.parent)
            self._waiting.append(chunk)
            with chunk.file:
                chunk.file.write(part.data)

    def finish(self) -> None:
        while self._waiting:
            self._waiting.pop().put_in_place()

    def close(self) -> None:
        for chunk in self._waiting:
            chunk.discard()


class WholeFile:
    """A file of a store, which appears at its path only once it is whole."""

    def __init__(self, path: Path, store: Path) -> None:
        self.path = path
        self._temporary = store / UNFINISHED_FOLDER / uuid.uuid4().hex
        self.file = self._temporary.open("xb")

    def finish(self, last_bytes: bytes) -> None:
        with self.file:
            self.file.write(last_bytes)
        self.put_in_place()

    def put_in_place(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._temporary.replace(self.path)

    def discard(self) -> None:
        with suppress(OSError):
            self._temporary.unlink()
        with suppress(OSError):
            self.file.close()
