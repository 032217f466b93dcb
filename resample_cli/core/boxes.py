"""A box is a range of indices along each axis of an array, slowest axis first."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

Box = tuple[range, ...]


def whole(shape: Sequence[int]) -> Box:
    return tuple(range(length) for length in shape)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(len(span) for span in box)


def size_of(box: Box) -> int:
    return math.prod(shape_of(box))


def overlap(a: Box, b: Box) -> Box:
    return tuple(
        range(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True)
    )


def hull(*several: Box) -> Box:
    """The smallest box that holds them all."""
    return tuple(
        range(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*several, strict=True)
    )


def corner(box: Box) -> tuple[Any, ...]:
    return tuple(span.start for span in box)


def box_at(origin: Sequence[int], shape: Sequence[int]) -> Box:
    return tuple(range(start, start + n) for start, n in zip(origin, shape, strict=True))


def replaced(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def slices(box: Box, within: Box | None = None) -> tuple[slice, ...]:
    """Index `box` in an array that holds `within` (by default, the whole image)."""
    starts = [0] * len(box) if within is None else [span.start for span in within]
    return tuple(
        slice(span.start - start, span.stop - start)
        for span, start in zip(box, starts, strict=True)
    )


def relative(box: Box, within: Box) -> Box:
    return tuple(range(part.start, part.stop) for part in slices(box, within))


def flat_span(box: Box, shape: Sequence[int]) -> range:
    """From the box's first element to its last, counted through a C-ordered array."""
    first = last = 0
    for span, length in zip(box, shape, strict=True):
        first = first * length + span.start
        last = last * length + span.stop - 1
    return range(first, last + 1)


def cut(box: Box, block: Sequence[int]) -> Iterator[Box]:
    """The box in blocks of the given shape, in C order. Lazy, as there may be billions."""
    if not box:
        yield ()
        return
    span = box[0]
    for start in range(span.start, span.stop, block[0]):
        head = range(start, min(start + block[0], span.stop))
        for rest in cut(box[1:], block[1:]):
            yield (head, *rest)


def contiguous_block(shape: Sequence[int], most: int) -> tuple[int, ...]:
    """The largest block of at most `most` elements that is one run of a C-ordered array."""
    block = []
    for length in reversed(shape):
        block.append(max(1, min(length, most)))
        most //= length
    return tuple(reversed(block))


def one_voxel(shape: Sequence[int]) -> tuple[int, ...]:
    """The shape of a voxel, with all its samples."""
    return (*[1] * (len(shape) - 1), shape[-1])


def block_counts(shape: Sequence[int], block: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-length // side) for length, side in zip(shape, block, strict=True))


def aligned_block(shape: Sequence[int], unit: Sequence[int], most: int) -> tuple[int, ...]:
    """`contiguous_block` for an array that is stored in whole units. At least one of them."""
    counts = contiguous_block(block_counts(shape, unit), most // math.prod(unit))
    return tuple(min(n * side, length) for n, side, length in zip(counts, unit, shape, strict=True))


def blocks_touched(box: Box, block: Sequence[int]) -> Box:
    """The box in the grid of blocks that holds this one."""
    return tuple(
        range(span.start // side, -(-span.stop // side))
        for span, side in zip(box, block, strict=True)
    )


def block_at(index: Sequence[int], block: Sequence[int], shape: Sequence[int]) -> Box:
    return tuple(
        range(i * side, min((i + 1) * side, length))
        for i, side, length in zip(index, block, shape, strict=True)
    )
