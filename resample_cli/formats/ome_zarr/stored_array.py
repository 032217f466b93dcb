"""Reads boxes of one array, wherever its files lie and however they are coded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import zarr
from numpy.typing import NDArray
from zarr.storage import MemoryStore, StorePath

from resample_cli.codecs.parallel import Inline, OrderedQueue, Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.ome_zarr import shards
from resample_cli.formats.ome_zarr.chunk_files import ChunkFiles, Place
from resample_cli.formats.ome_zarr.chunking import cells
from resample_cli.formats.ome_zarr.decoding import ShardCoding, coding_of
from resample_cli.formats.ome_zarr.nodes import Node
from resample_cli.formats.ome_zarr.store_files import REQUESTS_AT_ONCE, WHOLE

_MOST_CHUNK_BYTES = 2 << 30
# Chunks that follow each other in a remote shard are fetched together, up to this size.
_MOST_RUN_BYTES = 8 << 20


class _Wanted(NamedTuple):
    """A part of a chunk, and where it is to go."""

    target: NDArray[Any]
    part: tuple[slice, ...]
    span: slice = WHOLE  # These are the chunk's bytes in its file.


class StoredArray:
    """One level's voxels, along the axes in which they are stored."""

    def __init__(self, node: Node) -> None:
        self.parsed = parsed = _parse(node)
        self.chunk: tuple[int, ...] = parsed.chunks
        self.fill = 0 if parsed.fill_value is None else parsed.fill_value
        self._chunk_bytes = math.prod(self.chunk) * parsed.dtype.itemsize
        if 0 in (*self.chunk, *(parsed.shards or ())):
            raise ResampleError("its chunks have a length of 0; mend its metadata.")
        if self._chunk_bytes > _MOST_CHUNK_BYTES:
            raise ResampleError(
                f"its chunks of {self.chunk} pass the limit of 2 GiB; store it in smaller ones."
            )
        self._sharding, self._decode = coding_of(parsed)
        self.files = ChunkFiles(node, parsed.metadata.encode_chunk_key, parsed.ndim)

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        """Fill `out`, which may have any strides."""
        run_bytes = 0
        if pool := self.files.store.pool:
            resources = replace(resources, pool=pool, threads=REQUESTS_AT_ONCE)
            run_bytes = min(_MOST_RUN_BYTES, resources.scratch_bytes // REQUESTS_AT_ONCE)
        # A chunk in flight is held twice: compressed and decoded.
        capacity = resources.room_for_tasks(2 * self._chunk_bytes + run_bytes)
        with OrderedQueue[None](resources.pool, capacity) as queue:
            if self._sharding is None:
                for place, extent in cells(box, self.chunk):
                    queue.submit(self._read_chunk, place, _wanted(extent, box, out))
            else:
                self._read_shards(self._sharding, box, out, queue, run_bytes)
        self.files.confirm_absences()

    def _read_chunk(self, place: Place, wanted: _Wanted) -> None:
        data = self.files.read(place)
        with self._damage_explained(place):
            wanted.target[...] = self.fill if data is None else self._decode(data)[wanted.part]

    def _read_shards(
        self,
        sharding: ShardCoding,
        box: Box,
        out: NDArray[Any],
        queue: OrderedQueue[None],
        run_bytes: int,
    ) -> None:
        def with_index(place: Place, extent: Box) -> tuple[Place, Box, NDArray[Any] | None]:
            data = self.files.read(place, sharding.index_span)
            with self._damage_explained(place):
                return place, extent, None if data is None else sharding.decode_index(data)

        def read_shard(shard: tuple[Place, Box, NDArray[Any] | None]) -> None:
            place, extent, index = shard
            stored = []
            for inner_place, chunk in cells(boxes.overlap(box, extent), self.chunk):
                entry = tuple(i % n for i, n in zip(inner_place, sharding.grid, strict=True))
                wanted = _wanted(chunk, box, out)
                if index is None or (span := shards.span_of(index[entry])) is None:
                    wanted.target[...] = self.fill
                else:
                    stored.append(wanted._replace(span=span))
            for run in _runs(stored, run_bytes):
                queue.submit(self._read_run, place, run)

        # A remote store's indexes are fetched ahead, since each takes a round trip.
        pool = self.files.store.pool
        with OrderedQueue(pool or Inline(), REQUESTS_AT_ONCE if pool else 1, read_shard) as indexes:
            for place, extent in cells(box, sharding.shape):
                indexes.submit(with_index, place, extent)

    def _read_run(self, place: Place, run: list[_Wanted]) -> None:
        start = run[0].span.start
        data = self.files.read(place, slice(start, run[-1].span.stop)) or b""
        with self._damage_explained(place):
            for target, part, span in run:
                target[...] = self._decode(shards.exactly(data, span, start))[part]

    @contextmanager
    def _damage_explained(self, place: Place) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        # Each codec raises errors of its own type.
        except Exception as error:
            raise ResampleError(
                f"its file {self.files.key_of(place)} is damaged ({error}); copy the store again."
            ) from None


def _parse(node: Node) -> zarr.Array[Any]:
    """The zarr library checks the document and interprets it. It is given no files."""
    document = dict(node.document)
    if node.zarr_format == 2:
        codecs = [document.get("compressor"), *(document.get("filters") or ())]
        if any(codec and codec["id"] == "pickle" for codec in codecs):
            raise ResampleError("its chunks are pickled, and reading them could run any code.")
        document["dimension_separator"] = document.get("dimension_separator") or "."
    return zarr.Array.from_dict(StorePath(MemoryStore()), document)


def _wanted(chunk: Box, box: Box, out: NDArray[Any]) -> _Wanted:
    shared = boxes.overlap(box, chunk)
    return _Wanted(out[boxes.slices(shared, box)], boxes.slices(shared, chunk))


def _runs(chunks: list[_Wanted], most_bytes: int) -> list[list[_Wanted]]:
    """The chunks of a shard, in groups whose bytes follow each other."""
    runs: list[list[_Wanted]] = []
    for chunk in sorted(chunks, key=lambda each: each.span.start):
        follows = runs and runs[-1][-1].span.stop == chunk.span.start
        if follows and chunk.span.stop - runs[-1][0].span.start <= most_bytes:
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    return runs
