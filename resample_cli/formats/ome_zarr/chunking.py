"""The shapes of chunks and shards. They depend on the image alone, never on a memory budget."""

import itertools
import math
from collections.abc import Iterator, Sequence

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.image import Image

# Shallow, because a source that is read plane by plane must be held one shard deep.
_MOST_DEPTH = 64
_MOST_CHUNK_VOXELS = 64 * 128 * 128
_MOST_SHARD_BYTES = 16 << 20


def chunk_zyx(image: Image) -> tuple[int, int, int]:
    width, height, slices = image.size_xyz
    depth = min(slices, _MOST_DEPTH)
    side = next(side for side in (512, 256, 128) if depth * side * side <= _MOST_CHUNK_VOXELS)
    return depth, min(height, side), min(width, side)


def shard_zyx(image: Image) -> tuple[int, int, int]:
    """One chunk deep, and as square as whole chunks allow."""
    depth, height, width = chunk_zyx(image)
    chunk_bytes = depth * height * width * image.length("S") * image.dtype.itemsize
    most = max(1, _MOST_SHARD_BYTES // chunk_bytes)
    all_rows, all_columns = -(-image.length("Y") // height), -(-image.length("X") // width)
    rows = min(all_rows, 1 << (math.isqrt(most).bit_length() - 1))
    columns = min(all_columns, most // rows)
    rows = min(all_rows, most // columns)
    return depth, rows * height, columns * width


def block_shape(image: Image) -> tuple[int, ...]:
    """The shard that `image` would be stored in, along its own axes and cut to its size."""
    lengths = dict(zip("ZYXS", (*shard_zyx(image), image.length("S")), strict=True))
    return tuple(min(lengths.get(axis, 1), image.length(axis)) for axis in image.axes)


def cells(box: Box, cell: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Box]]:
    """The place and the full extent of each cell of a regular grid that the box touches."""
    for place in itertools.product(*boxes.blocks_touched(box, cell)):
        yield place, tuple(range(i * n, (i + 1) * n) for i, n in zip(place, cell, strict=True))
