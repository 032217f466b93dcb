"""Writes whole shards. Any number of processes may write different shards of one array."""

import math
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.chunks import Chunk, Chunker, Encoded
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Writer
from resample_cli.formats.ome_zarr import codecs, shards
from resample_cli.formats.ome_zarr.chunking import cells
from resample_cli.formats.ome_zarr.level import ArrayPlan, shard_key

# Files are begun in this folder of the store. A rename then suffices to put each in its place,
# and those that a killed process left are easy to find.
UNFINISHED_FOLDER = ".unfinished"


def open_writer(folder: Path, array: ArrayPlan, resources: Resources) -> Writer:
    chunker = _ShardChunker(array)
    framer = _ShardFramer(folder, len(chunker.chunk_slices))
    return Encoder(chunker, codecs.codec_of(array.compressor), framer, resources)


class _ShardChunker(Chunker):
    """Cuts slabs of whole shards. A chunk's place is its shard's key, and its number in there."""

    def __init__(self, array: ArrayPlan) -> None:
        self._layout = array.layout
        self._shard, self._chunk = array.stored_shard, array.stored_chunk
        self._dtype = array.image.dtype.newbyteorder("<")
        inner = cells(boxes.whole(self._shard), self._chunk)
        self.chunk_slices = [boxes.slices(chunk) for _, chunk in inner]
        super().__init__(math.prod(self._chunk) * self._dtype.itemsize)

    def cut(self, box: Box, slab: NDArray[Any]) -> Iterator[Chunk]:
        for stored, view in self._layout.parts(box, slab):
            for shard, extent in cells(stored, self._shard):
                voxels = view[boxes.slices(boxes.overlap(extent, stored), stored)]
                for number, part in enumerate(self.chunk_slices):
                    if voxels[part].size:
                        yield Chunk(voxels[part], (shard_key(shard), number))

    def laid_out(self, voxels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        """A chunk is padded to its full size, and left out if it holds only zeros."""
        if voxels.shape == self._chunk:
            chunk = np.ascontiguousarray(voxels, self._dtype)
        else:
            chunk = np.zeros(self._chunk, self._dtype)
            chunk[boxes.slices(boxes.whole(voxels.shape))] = voxels
        # The bytes are tested, since -0.0 equals the fill value but would not come back.
        return [chunk] if chunk.reshape(-1).view(np.uint8).max() else []


class _ShardFramer:
    """Appends chunks to their shard's file, which it completes when the next shard begins."""

    def __init__(self, folder: Path, chunks_per_shard: int) -> None:
        self._folder = folder
        self._index = shards.empty_index(chunks_per_shard)
        self._shard: WholeFile | None = None

    def append(self, place: tuple[str, int], parts: Sequence[Encoded]) -> None:
        path, number = self._folder / place[0], place[1]
        for part in parts:
            if self._shard is None or self._shard.path != path:
                self.finish()
                self._shard = WholeFile(path, self._folder.parent)
            self._index[number] = self._shard.file.tell(), len(part.data)
            self._shard.file.write(part.data)

    def finish(self) -> None:
        if self._shard is not None:
            self._shard.finish(shards.encode_index(self._index))
            self._index[:] = shards.ABSENT
            self._shard = None

    def close(self) -> None:
        if self._shard is not None:
            self._shard.discard()


class WholeFile:
    """A file of a store, which appears at its path only once it is whole."""

    def __init__(self, path: Path, store: Path) -> None:
        self.path = path
        self._temporary = store / UNFINISHED_FOLDER / uuid.uuid4().hex
        self.file = self._temporary.open("xb")

    def finish(self, last_bytes: bytes) -> None:
        with self.file:
            self.file.write(last_bytes)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._temporary.replace(self.path)

    def discard(self) -> None:
        with suppress(OSError):
            self._temporary.unlink()
        with suppress(OSError):
            self.file.close()
