"""Cut a job to fit a memory budget.

The output is written in slabs: runs of the file, or whole shards. A slab is computed in one or
more pieces, and each piece reads the input that it draws on.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.streaming.budget import BUFFERS, MIB, Budget
from resample_cli.streaming.step import Step

Shape = tuple[int, ...]

# A kernel keeps a few rows for each thread. Up to this much of that is counted as the program's
# own memory, like the interpreter's, and not against the budget.
_FREE_SCRATCH_BYTES = 16 * MIB
_TOLERATED_REREADING = 1.25


@record
class Tiling:
    """The slabs and pieces in which one step computes a region of its output."""

    region: Box
    covered: Box
    block: Shape | None  # The writer takes only whole ones, if this is set.
    slab: Shape
    piece: Shape
    slab_bytes: int
    source_bytes: int  # of one piece
    peak_bytes: int

    @property
    def count(self) -> int:
        return _count(boxes.shape_of(self.region), self.slab) * _count(self.slab, self.piece)

    def slabs(self) -> Iterator[Box]:
        return boxes.cut(self.region, self.slab)

    def pieces(self, slab: Box) -> Iterator[Box]:
        return boxes.cut(boxes.overlap(slab, self.covered), self.piece)

    def all_pieces(self) -> Iterator[Box]:
        return (piece for slab in self.slabs() for piece in self.pieces(slab))


def plan_tiles(step: Step, region: Box, block: Shape | None, budget: Budget) -> Tiling:
    """The smallest slab that is worth a call and rereads little, or else the largest that fits."""
    shape = boxes.shape_of(region)
    extent = cache(step.source_extent)

    def source_bytes(piece: Shape) -> int:
        return math.prod(extent(piece)) * step.source.dtype.itemsize

    @cache
    def piece_bytes(piece: Shape) -> int:
        scratch = max(step.scratch_bytes(piece) - _FREE_SCRATCH_BYTES, 0)
        return source_bytes(piece) * (BUFFERS + step.view.copies) + scratch

    def read_cost(piece: Shape) -> float:
        return math.prod(shape) / math.prod(piece) * step.view.read_cost(extent(piece))

    def fitted(piece: Shape) -> Shape:
        while (needs := piece_bytes(piece)) > budget.quarter:
            halves = [half for half in _halves(piece) if piece_bytes(half) < 0.98 * needs]
            if not halves:
                break
            piece = min(halves, key=read_cost)
        return piece

    def is_worth_a_call(slab: Shape) -> bool:
        return math.prod(slab) * itemsize + source_bytes(slab) >= budget.preferred_tile

    itemsize = step.target.dtype.itemsize
    most = budget.quarter // BUFFERS // itemsize
    is_small = math.prod(shape) <= min(most, budget.preferred_tile * 3 // 2 // itemsize)
    # In a batch of small files, the search would take a twentieth of the time.
    is_small = is_small and piece_bytes(shape) <= min(budget.quarter, budget.preferred_tile)
    slabs = [shape] if is_small else _slabs(shape, block, most)
    if step.is_sequential:
        # What a slab reads should stay in memory.
        slabs = slabs[: bisect_right(slabs, budget.quarter, key=source_bytes)] or slabs
    first = min(bisect_left(slabs, True, key=is_worth_a_call), len(slabs) - 1)
    if slabs[first + 1 :] == [shape]:
        first += 1  # Two tiles would overlap too little to pay for their threads.
    for slab in slabs[first:]:
        piece = fitted(slab)
        if read_cost(piece) <= _TOLERATED_REREADING * read_cost(shape):
            break
    slab_bytes = math.prod(slab) * itemsize
    peak = BUFFERS * slab_bytes + piece_bytes(piece)
    return Tiling(region, step.covered, block, slab, piece, slab_bytes, source_bytes(piece), peak)


def _slabs(shape: Shape, block: Shape | None, most: int) -> list[Shape]:
    """Shapes that the writer takes, doubling in size up to `most` samples."""
    block = block or (*[1] * (len(shape) - 1), shape[-1])
    sizes = (most >> shift for shift in range(10, -1, -1))
    return list(dict.fromkeys(boxes.aligned_block(shape, block, size) for size in sizes))


def _halves(shape: Shape) -> Iterator[Shape]:
    for axis, length in enumerate(shape[:-1]):
        if length > 1:
            yield (*shape[:axis], -(-length // 2), *shape[axis + 1 :])


def _count(shape: Sequence[int], block: Sequence[int]) -> int:
    return math.prod(boxes.block_counts(shape, block))
