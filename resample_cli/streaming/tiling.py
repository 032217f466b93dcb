"""Cut a job to fit a memory budget.

The output is written in slabs: runs of the file, or whole shards. A slab is computed in one or
more pieces, and each piece reads the input that it draws on.

Where slabs in the writer's order would read the input many times over, as when X and Z change
places, they take any shape that suits the input. They are then *reordered* on their way out.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.formats.disk import free_disk_bytes
from resample_cli.streaming.budget import BUFFERS, MIB, Budget
from resample_cli.streaming.step import Step

Shape = tuple[int, ...]

# A kernel keeps a few rows for each thread. Up to this much of that is counted as the program's
# own memory, like the interpreter's, and not against the budget.
_FREE_SCRATCH_BYTES = 16 * MIB
_TOLERATED_REREADING = 1.25
# In bytes read: what reordering costs for each byte, for each run of bytes that it copies, and for
# each part of a slab that it fetches back.
_REORDER_COST, _RUN_COST, _PART_COST = 3, 32, 128 << 10


class Reordering(NamedTuple):
    """Slabs are kept until they make up a *layer*, which is then cut anew for the writer."""

    layer: Shape
    written: Shape


@record
class Tiling:
    """The slabs and pieces in which one step computes a region of its output."""

    region: Box
    covered: Box
    block: Shape | None  # The writer takes only whole ones, if this is set.
    slab: Shape
    piece: Shape
    slab_bytes: int
    source_bytes: int  # This is the input of one piece.
    peak_bytes: int
    reordering: Reordering | None = None

    @property
    def count(self) -> int:
        return _count(boxes.shape_of(self.region), self.slab) * _count(self.slab, self.piece)

    def slabs(self) -> Iterator[Box]:
        return boxes.cut(self.region, self.slab)

    def pieces(self, slab: Box) -> Iterator[Box]:
        return boxes.cut(boxes.overlap(slab, self.covered), self.piece)

    def all_pieces(self) -> Iterator[Box]:
        return (piece for slab in self.slabs() for piece in self.pieces(slab))


def plan_tiles(
    step: Step, region: Box, block: Shape | None, budget: Budget, folder: Path
) -> Tiling:
    """Reordering needs room for a layer on the disk of `folder`."""
    search = _ShapeSearch(step, boxes.shape_of(region), block, budget)
    slab, piece = search.in_order()
    reordering = None
    if not search.rereads_little(piece):
        free = search.in_any_order()
        tried = search.reordering(free)
        is_cheaper = search.reordered_cost(free) * _TOLERATED_REREADING < search.read_cost(piece)
        if is_cheaper and search.bytes_of(tried.layer) < free_disk_bytes(folder) // 2:
            slab, piece, reordering = free, free, tried
    slab_bytes = search.bytes_of(slab)
    written_bytes = search.bytes_of(reordering.written) if reordering else 0
    peak = BUFFERS * (slab_bytes + written_bytes) + search.piece_bytes(piece)
    source_bytes = search.source_bytes(piece)
    return Tiling(
        region, step.covered, block, slab, piece, slab_bytes, source_bytes, peak, reordering
    )


class _ShapeSearch:
    """Weighs the shapes in which a step could compute a region."""

    def __init__(self, step: Step, shape: Shape, block: Shape | None, budget: Budget) -> None:
        self._step, self._shape, self._budget = step, shape, budget
        self._block = block or boxes.one_voxel(shape)
        self._itemsize = step.target.dtype.itemsize
        self._most_samples = budget.quarter // BUFFERS // self._itemsize
        self.source_bytes = partial(_source_bytes, step)
        self.piece_bytes = cache(partial(_piece_bytes, step))

    def bytes_of(self, slab: Shape) -> int:
        return math.prod(slab) * self._itemsize

    def read_cost(self, piece: Shape) -> float:
        return math.prod(self._shape) / math.prod(piece) * self._step.read_cost(piece)

    def rereads_little(self, piece: Shape) -> bool:
        whole = self._shape
        return piece == whole or self.read_cost(piece) <= _TOLERATED_REREADING * self.read_cost(
            whole
        )

    def in_order(self) -> tuple[Shape, Shape]:
        """The smallest slab that is worth a call and rereads little, or else the largest."""
        shape, budget, most = self._shape, self._budget, self._most_samples
        # In a batch of small files, the search would take a twentieth of the time.
        is_small = math.prod(shape) <= min(most, budget.preferred_tile * 3 // 2 // self._itemsize)
        if is_small and self.piece_bytes(shape) <= min(budget.quarter, budget.preferred_tile):
            return shape, shape
        slabs = _slabs(shape, self._block, most)
        if self._step.view.is_sequential:
            # What a slab reads should stay in memory.
            slabs = slabs[: bisect_right(slabs, budget.quarter, key=self.source_bytes)] or slabs
        first = min(bisect_left(slabs, True, key=self._is_worth_a_call), len(slabs) - 1)
        if slabs[first + 1 :] == [shape]:
            first += 1  # Two tiles would overlap too little to pay for their threads.
        for slab in slabs[first:]:
            piece = self._fitted(slab, self.read_cost)
            if self.rereads_little(piece):
                break
        return slab, piece

    def in_any_order(self) -> Shape:
        """A slab of one piece. It shares its part of the budget with those that are written."""
        slab = self._shape
        while math.prod(slab) > self._most_samples // 2 and (halves := list(_halves(slab))):
            slab = min(halves, key=self.reordered_cost)
        slab = self._fitted(slab, self.reordered_cost)
        affordable = _TOLERATED_REREADING**0.5 * self.reordered_cost(slab)
        while halves := [half for half in _halves(slab) if self._is_worth_a_call(half)]:
            if self.reordered_cost(half := min(halves, key=self.reordered_cost)) > affordable:
                break
            slab = half
        return slab

    def reordering(self, slab: Shape) -> Reordering:
        shape, block = self._shape, self._block
        axis = next((a for a in range(len(shape)) if max(slab[a], block[a]) > 1), 0)
        depth = min(math.lcm(slab[axis], block[axis]), shape[axis])
        layer = (*slab[:axis], depth, *shape[axis + 1 :])
        most = min(self._most_samples // 2, 4 * self._budget.preferred_tile // self._itemsize)
        return Reordering(layer, boxes.aligned_block(layer, block, most))

    def reordered_cost(self, slab: Shape) -> float:
        part = tuple(map(min, slab, self.reordering(slab).written))
        last_cut = max((a for a, n in enumerate(part) if n < self._shape[a]), default=0)
        samples = math.prod(self._shape)
        parts, runs = samples / math.prod(part), samples / math.prod(part[last_cut:])
        moving = _REORDER_COST * self.bytes_of(self._shape) + _RUN_COST * runs + _PART_COST * parts
        return self.read_cost(slab) + moving

    def _fitted(self, piece: Shape, cost: Callable[[Shape], float]) -> Shape:
        while (needs := self.piece_bytes(piece)) > self._budget.quarter:
            halves = [half for half in _halves(piece) if self.piece_bytes(half) < 0.98 * needs]
            if not halves:
                break
            piece = min(halves, key=cost)
        return piece

    def _is_worth_a_call(self, slab: Shape) -> bool:
        return self.bytes_of(slab) + self.source_bytes(slab) >= self._budget.preferred_tile


def _source_bytes(step: Step, piece: Shape) -> int:
    return math.prod(step.source_extent(piece)) * step.source.dtype.itemsize


def _piece_bytes(step: Step, piece: Shape) -> int:
    scratch = max(step.scratch_bytes(piece) - _FREE_SCRATCH_BYTES, 0)
    return _source_bytes(step, piece) * (BUFFERS + step.view.copies) + scratch


def _slabs(shape: Shape, block: Shape, most: int) -> list[Shape]:
    """Shapes that the writer takes, doubling in size up to `most` samples."""
    sizes = (most >> shift for shift in range(10, -1, -1))
    return list(dict.fromkeys(boxes.aligned_block(shape, block, size) for size in sizes))


def _halves(shape: Shape) -> Iterator[Shape]:
    for axis, length in enumerate(shape[:-1]):
        if length > 1:
            yield (*shape[:axis], -(-length // 2), *shape[axis + 1 :])


def _count(shape: Sequence[int], block: Sequence[int]) -> int:
    return math.prod(boxes.block_counts(shape, block))
