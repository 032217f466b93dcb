"""Decode a compressed input once, though tiles overlap or come back to it."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Inline, Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import writing
from resample_cli.formats import raw
from resample_cli.formats.base import Reader
from resample_cli.formats.disk import free_disk_bytes
from resample_cli.streaming.budget import Budget
from resample_cli.streaming.source_view import Read
from resample_cli.streaming.spill_file import open_spill_file

# How many times over an input must be decoded before a copy in memory, or on disk, is cheaper.
_WORTH_MEMORY = 1.1
_WORTH_DISK = 4

Index = tuple[int, ...]  # A block's place along each axis. These sort in the order of the file.


@contextmanager
def reading_once(
    reader: Reader, reads: Iterable[Box] | None, budget: Budget, resources: Resources, folder: Path
) -> Iterator[Read]:
    """A way to make these reads, in this order, that suits the reader.

    If `reads` is None, nothing is cached.
    """

    def direct(box: Box, out: NDArray[Any]) -> None:
        reader.read(box, out, resources)

    if reads is None or not (reader.is_sequential or reader.chunk):
        yield direct
        return
    ring = _BlockRing(reader, direct, min(budget.quarter // 16, budget.preferred_tile // 4))
    goes_back, decoded = ring.rehearse(reads)
    passes = decoded / max(ring.needed_samples, 1)
    if not (goes_back if reader.is_sequential else passes > _WORTH_MEMORY):
        yield direct
    elif ring.nbytes <= budget.quarter:
        is_worth_a_thread = reader.is_sequential and resources.own_threads > 2
        with ring.reading_ahead(budget.quarter if is_worth_a_thread else 0):
            yield ring.read
    elif reader.is_sequential or (
        passes > _WORTH_DISK and ring.nbytes < free_disk_bytes(folder) // 2
    ):
        with open_spill_file(folder) as ring.file:
            yield ring.read
    else:
        yield direct


class _BlockRing:
    """The last few blocks of the input, in a ring that is just long enough for all the reads."""

    def __init__(self, reader: Reader, read: Read, block_bytes: int) -> None:
        self.image = image = reader.image
        self.chunk = reader.chunk or boxes.one_voxel(image.shape)
        self.read_source = read
        self.block = boxes.aligned_block(
            image.shape, self.chunk, block_bytes // image.dtype.itemsize
        )
        self.block_bytes = math.prod(self.block) * image.dtype.itemsize
        self.capacity = 1
        self.turns: dict[Index, int] = {}  # It tells when each needed block is decoded.
        self.waiting: deque[Index] = deque()
        self.longest_advance = 0  # the most blocks that one read adds
        self.ahead = 0  # blocks that are decoded before a read asks for them
        self.decoder: Executor = Inline()
        self.loading: deque[tuple[Index, Future[None]]] = deque()
        self.file: Any = None  # holds the ring, where memory cannot
        self.buffers: dict[int, NDArray[Any]] = {}

    @property
    def nbytes(self) -> int:
        return self.capacity * self.block_bytes

    @property
    def needed_samples(self) -> int:
        return min(len(self.turns) * math.prod(self.block), math.prod(self.image.shape))

    def rehearse(self, reads: Iterable[Box]) -> tuple[bool, int]:
        """Size the ring for these reads.

        The result says how they would fare without it: whether one would go back in the file, and
        how many samples would be decoded.
        """
        goes_back, decoded, position = False, 0, 0
        needed: set[Index] = set()
        ends = []
        for box in reads:
            span = boxes.flat_span(box, self.image.shape)
            goes_back, position = goes_back or span.start < position, span.stop
            chunks = boxes.blocks_touched(box, self.chunk)
            decoded += boxes.size_of(chunks) * math.prod(self.chunk)
            indices = list(self._indices(box))
            needed.update(indices)
            ends.append((indices[0], indices[-1]))
        self.waiting = deque(sorted(needed))
        self.turns = {index: turn for turn, index in enumerate(self.waiting)}
        newest = 0
        for first, last in ends:
            self.longest_advance = max(self.longest_advance, self.turns[last] - newest)
            newest = max(newest, self.turns[last])
            self.capacity = max(self.capacity, newest - self.turns[first] + 1)
        return goes_back, decoded

    @contextmanager
    def reading_ahead(self, most_bytes: int) -> Iterator[None]:
        """Inflating is often the slowest stage, so it gets a thread that does nothing else."""
        spare = (most_bytes - self.nbytes) // self.block_bytes
        self.ahead = max(0, min(self.longest_advance, spare))
        self.capacity += self.ahead
        if self.ahead:
            self.decoder = ThreadPoolExecutor(1, "inflate")
        try:
            yield
        finally:
            self.decoder.shutdown(cancel_futures=True)
            self.loading.clear()  # The errors of later blocks would form a cycle with this ring.

    def read(self, box: Box, out: NDArray[Any]) -> None:
        for index in self._indices(box):
            while self.waiting and self.turns[self.waiting[0]] <= self.turns[index] + self.ahead:
                due = self.waiting.popleft()
                self.loading.append((due, self.decoder.submit(self._load, due)))
            while self.loading and self.loading[0][0] <= index:
                self.loading.popleft()[1].result()
            block = boxes.block_at(index, self.block, self.image.shape)
            part = boxes.overlap(box, block)
            out[boxes.slices(part, box)] = self._recall(index, block, part)

    def _indices(self, box: Box) -> Iterator[Index]:
        return itertools.product(*boxes.blocks_touched(box, self.block))

    def _load(self, index: Index) -> None:
        block = boxes.block_at(index, self.block, self.image.shape)
        slot = self.turns[index] % self.capacity
        data = self._buffer(0 if self.file else slot, block)
        self.read_source(block, data)
        if self.file:
            with writing("a temporary copy of the input beside the output"):
                self.file.seek(slot * self.block_bytes)
                raw.write_exactly(self.file, data)

    def _recall(self, index: Index, block: Box, part: Box) -> NDArray[Any]:
        slot, inside = self.turns[index] % self.capacity, boxes.slices(part, block)
        if not self.file:
            return self._buffer(slot, block)[inside]
        data = self._buffer(0, part)
        within = boxes.relative(part, block)
        raw.read_box(self.file, slot * self.block_bytes, boxes.shape_of(block), within, data)
        return data

    def _buffer(self, slot: int, box: Box) -> NDArray[Any]:
        if slot not in self.buffers:
            self.buffers[slot] = np.empty(math.prod(self.block), self.image.dtype)
        return self.buffers[slot][: boxes.size_of(box)].reshape(boxes.shape_of(box))
