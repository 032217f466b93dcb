"""Reads a plainly coded array from local files, on the job's own threads and memory.

The zarr library reads everything else, but copies more, and keeps to neither budget.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import OrderedQueue, Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.ome_zarr import shards
from resample_cli.formats.ome_zarr.codecs import DECODERS, Json


@record
class LocalArray:
    """An array whose files we read and decode ourselves."""

    folder: Path
    key_of: Callable[[tuple[int, ...]], str]  # of a file, from its place in the grid of files
    chunk: tuple[int, ...]
    shard: tuple[int, ...] | None
    dtype: np.dtype[Any]  # in the stored byte order
    compressor: str | None
    fill: Any

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        # A chunk in flight is held twice: compressed and decoded.
        capacity = resources.room_for_tasks(2 * math.prod(self.chunk) * self.dtype.itemsize)
        with OrderedQueue[None](resources.pool, capacity) as queue:
            for task in self._tasks(box, out):
                queue.submit(task)

    def _tasks(self, box: Box, out: NDArray[Any]) -> Iterator[Callable[[], None]]:
        grid = tuple(s // c for s, c in zip(self.shard or self.chunk, self.chunk, strict=True))
        for place, file_box in cells(box, self.shard or self.chunk):
            key = self.key_of(place)
            with self._damage_explained(key):
                index = shards.read_index(self.folder / key, grid) if self.shard else None
            for inner_place, chunk_box in cells(boxes.overlap(box, file_box), self.chunk):
                entry = tuple(i % n for i, n in zip(inner_place, grid, strict=True))
                offset, length = (0, -1) if index is None else index[entry].tolist()
                wanted = boxes.overlap(box, chunk_box)
                target = out[boxes.slices(wanted, box)]
                yield partial(
                    self._fill, target, key, offset, length, boxes.slices(wanted, chunk_box)
                )

    def _fill(
        self, target: NDArray[Any], key: str, offset: int, length: int, part: tuple[slice, ...]
    ) -> None:
        with self._damage_explained(key):
            data = self._stored_bytes(key, offset, length)
            if data is None:
                target[...] = self.fill
            else:
                chunk = np.frombuffer(DECODERS[self.compressor](data), self.dtype)
                target[...] = chunk.reshape(self.chunk)[part]

    def _stored_bytes(self, key: str, offset: int, length: int) -> bytes | None:
        """None for a chunk that was left out because it holds only the fill value."""
        if offset == shards.ABSENT:
            return None
        try:
            with (self.folder / key).open("rb") as file:
                file.seek(offset)
                return file.read(length)
        except FileNotFoundError:
            return None

    @contextmanager
    def _damage_explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except (OSError, MemoryError):
            raise
        # Each codec raises errors of its own type.
        except Exception as error:
            raise ResampleError(
                f"its file {self.folder.name}/{key} is damaged ({error}); copy the store again."
            ) from None


def cells(box: Box, cell: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Box]]:
    """The place and the full extent of each cell of a regular grid that the box touches."""
    for place in itertools.product(*boxes.blocks_touched(box, cell)):
        yield place, tuple(range(i * n, (i + 1) * n) for i, n in zip(place, cell, strict=True))


def plain_coding(metadata: Json, dtype: np.dtype[Any]) -> tuple[np.dtype[Any], str | None] | None:
    """The stored type and the compressor, if `LocalArray` can decode such an array."""
    if metadata["zarr_format"] == 2:
        name = (metadata["compressor"] or {}).get("id")
        is_plain = metadata["order"] == "C" and not metadata["filters"] and name in DECODERS
        return (dtype, name) if is_plain else None
    codecs = metadata["codecs"]
    if len(codecs) == 1 and codecs[0]["name"] == "sharding_indexed":
        sharding = codecs[0]["configuration"]
        if sharding["index_location"] != "end" or sharding["index_codecs"] != shards.INDEX_CODECS:
            return None
        codecs = sharding["codecs"]
    name = codecs[1]["name"] if len(codecs) == 2 else None
    if codecs[0]["name"] != "bytes" or len(codecs) > 2 or name not in DECODERS:
        return None
    is_big = codecs[0].get("configuration", {}).get("endian") == "big"
    return dtype.newbyteorder(">" if is_big else "<"), name
