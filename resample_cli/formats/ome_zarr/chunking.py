"""The shapes of chunks and shards. They never depend on a memory budget."""

import itertools
import math
from collections.abc import Iterator, Sequence

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image

Zyx = tuple[int, int, int]

# Shallow, because a source that is read plane by plane must be held one shard deep.
_MOST_DEPTH = 64
_USUAL_CHUNK_VOXELS = 64 * 128 * 128
_MOST_SHARD_BYTES = 16 << 20
# A reader fetches a shard's whole index, which takes 16 bytes for each chunk.
_MOST_SHARD_CHUNKS = 4096
_MOST_CHUNK_BYTES = 1 << 30
# A chunk below this size costs far more to handle than its voxels do, so few are allowed.
_TINY_CHUNK_VOXELS, _MOST_TINY_CHUNKS = 1024, 100_000


def chunk_zyx(image: Image, asked: Sequence[int] | None) -> Zyx:
    """`asked` is one length for all axes, or X Y for single slices, or X Y Z."""
    if asked is None:
        depth = min(image.length("Z"), _MOST_DEPTH)
        side = next(side for side in (512, 256, 128) if depth * side * side <= _USUAL_CHUNK_VOXELS)
        asked = side, side, depth
    sides = [*asked] * 3 if len(asked) == 1 else [*asked, 1][:3]
    width, height, depth = map(min, sides, image.size_xyz)
    return depth, height, width


def check_chunks(image: Image, chunk: Zyx) -> None:
    voxels, shape = math.prod(chunk), "x".join(map(str, chunk[::-1][: image.spatial_rank]))
    if (nbytes := voxels * image.dtype.itemsize) > _MOST_CHUNK_BYTES:
        raise ResampleError(
            f"a chunk of {shape} takes {nbytes:,} bytes, which is past the limit of 1 GiB; "
            "lower --chunks."
        )
    volumes = math.prod(image.shape) // math.prod(image.size_xyz)
    count = volumes * math.prod(_counts(image, chunk))
    is_whole = chunk[::-1] == image.size_xyz
    if voxels < _TINY_CHUNK_VOXELS and count > _MOST_TINY_CHUNKS and not is_whole:
        raise ResampleError(
            f"it would be cut into {count:,} chunks of only {shape} voxels; "
            "raise --chunks, as to 64."
        )


def shard_zyx(image: Image, chunk: Zyx) -> Zyx:
    """As square as whole chunks allow. It is deeper than one only where it spans whole planes."""
    chunk_bytes = math.prod(chunk) * image.length("S") * image.dtype.itemsize
    most = min(max(1, _MOST_SHARD_BYTES // chunk_bytes), _MOST_SHARD_CHUNKS)
    all_layers, all_rows, all_columns = _counts(image, chunk)
    rows = min(all_rows, 1 << (math.isqrt(most).bit_length() - 1))
    columns = min(all_columns, most // rows)
    rows = min(all_rows, most // columns)
    depth, height, width = chunk
    layers = max(1, min(all_layers, most // (all_rows * all_columns), _MOST_DEPTH // depth))
    return layers * depth, rows * height, columns * width


def _counts(image: Image, chunk: Zyx) -> tuple[int, ...]:
    return boxes.block_counts(image.size_xyz[::-1], chunk)


def cells(box: Box, cell: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Box]]:
    """The place and the full extent of each cell of a regular grid that the box touches."""
    for place in itertools.product(*boxes.blocks_touched(box, cell)):
        yield place, tuple(range(i * n, (i + 1) * n) for i, n in zip(place, cell, strict=True))
