"""Boxes of a C-ordered array that lies uncompressed in a file."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError

# Skipping fewer bytes than this costs more than reading them.
_SKIP_WORTH_BYTES = 16 << 10
_BOUNCE_BYTES = 1 << 20


def byte_view(array: NDArray[Any]) -> memoryview:
    """The bytes of a C-contiguous array, whatever its type."""
    return array.reshape(-1, copy=False).view(np.uint8).data


def read_box(
    file: io.RawIOBase, offset: int, shape: Sequence[int], box: Box, out: NDArray[Any]
) -> None:
    """Fill `out` with a box of the array that starts at `offset`. Bytes are not swapped."""
    partial = [axis for axis, span in enumerate(box) if len(span) < shape[axis]]
    axis = partial[-1] if partial else 0
    line_bytes = math.prod(shape[axis:]) * out.itemsize
    skipped_bytes = line_bytes - boxes.size_of(box[axis:]) * out.itemsize
    block = [1] * axis + list(out.shape[axis:])
    bounces = axis > 0 and skipped_bytes < _SKIP_WORTH_BYTES and line_bytes <= _BOUNCE_BYTES
    if bounces:
        block[axis - 1] = _BOUNCE_BYTES // line_bytes
    for part in boxes.cut(box, block):
        target = out[boxes.slices(part, box)]
        run = boxes.replaced(part, axis, range(shape[axis])) if bounces else part
        data = np.empty(boxes.shape_of(run), out.dtype) if bounces else target
        file.seek(offset + boxes.flat_span(run, shape).start * out.itemsize)
        read_exactly(file, byte_view(data))
        if bounces:
            target[...] = data[boxes.slices(part, run)]


def read_exactly(file: io.RawIOBase | io.BufferedIOBase, view: memoryview) -> None:
    while view:
        count = file.readinto(view)
        if not count:
            raise ResampleError("the file is cut short; copy or download it again.")
        view = view[count:]
