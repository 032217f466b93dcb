"""Writes whole shards, with their chunks compressed on the job's threads."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Resources, Writer
from resample_cli.formats.ome_zarr import codecs, shards
from resample_cli.formats.ome_zarr.level import Level, shard_key
from resample_cli.formats.ome_zarr.local_array import cells
from resample_cli.formats.parallel import in_order

# In the store, so that a rename suffices; in one folder, so that a killed process's are found.
UNFINISHED_FOLDER = ".unfinished"


class ShardWriter(Writer):
    """Any number of these, in any processes, may write different shards of one level."""

    def __init__(
        self,
        folder: Path,
        level: Level,
        resources: Resources,
        on_finish: Callable[[], None] | None = None,
    ) -> None:
        self._folder = folder
        self._level = level
        self._resources = resources
        self._on_finish = on_finish
        self._shard, self._chunk = level.stored_shard, level.stored_chunk
        self._dtype = level.image.dtype.newbyteorder("<")

    def write(self, box: Box, data: NDArray[Any]) -> None:
        parts = [
            (shard_key(place), view[boxes.slices(boxes.overlap(extent, stored), stored)])
            for stored, view in self._level.layout.parts(box, data)
            for place, extent in cells(stored, self._shard)
        ]
        places = [boxes.slices(chunk) for _, chunk in cells(boxes.whole(self._shard), self._chunk)]
        tasks = (partial(self._encode, voxels[place]) for _, voxels in parts for place in places)
        chunk_bytes = math.prod(self._chunk) * self._dtype.itemsize
        with closing(in_order(tasks, chunk_bytes, self._resources)) as encoded:
            for key, _ in parts:
                self._write_shard(key, islice(encoded, len(places)), len(places))

    def _encode(self, voxels: NDArray[Any]) -> bytes | None:
        """None for a chunk of zeros or past the image's edge, which is not stored."""
        if not voxels.size:
            return None
        if voxels.shape == self._chunk:
            chunk = np.ascontiguousarray(voxels, self._dtype)
        else:
            chunk = np.zeros(self._chunk, self._dtype)
            chunk[boxes.slices(boxes.whole(voxels.shape))] = voxels
        # By its bytes, since -0.0 is not the fill value.
        if not chunk.reshape(-1).view(np.uint8).max():
            return None
        return codecs.encode(chunk, self._level.compressor)

    def _write_shard(self, key: str, chunks: Iterable[bytes | None], count: int) -> None:
        present = ((number, chunk) for number, chunk in enumerate(chunks) if chunk is not None)
        if (first := next(present, None)) is None:
            return
        index = shards.empty_index(count)
        with appearing_whole(self._folder / key, self._folder.parent) as file:
            for number, chunk in chain([first], present):
                index[number] = file.tell(), len(chunk)
                file.write(chunk)
            file.write(shards.encode_index(index))

    def finish(self) -> None:
        if self._on_finish:
            self._on_finish()

    def close(self) -> None:
        """Nothing outlives a write."""


@contextmanager
def appearing_whole(path: Path, store: Path) -> Iterator[BinaryIO]:
    temporary = store / UNFINISHED_FOLDER / uuid.uuid4().hex
    try:
        with temporary.open("xb") as file:
            yield file
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
