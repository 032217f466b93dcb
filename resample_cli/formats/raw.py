"""Boxes of a C-ordered array that lies uncompressed in a file."""

import io
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError

# Skipping fewer bytes than this costs more than reading them.
SEEK_BYTES = 8 << 10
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
    run_bytes = boxes.size_of(box[axis:]) * out.itemsize
    if axis == 0 or line_bytes - run_bytes >= SEEK_BYTES or line_bytes > _BOUNCE_BYTES:
        _read_runs(file, offset, shape, box, axis, out)
        return
    # The gaps are short, so whole lines are read, and the box is cut out of them.
    block = (*boxes.contiguous_block(out.shape[:axis], _BOUNCE_BYTES // line_bytes), *shape[axis:])
    for part in boxes.cut(box, block):
        lines = boxes.replaced(part, axis, range(shape[axis]))
        data = np.empty(boxes.shape_of(lines), out.dtype)
        read_box(file, offset, shape, lines, data)
        out[boxes.slices(part, box)] = data[boxes.slices(part, lines)]


def _read_runs(
    file: io.RawIOBase, offset: int, shape: Sequence[int], box: Box, axis: int, out: NDArray[Any]
) -> None:
    """From `axis` on, the box is one run of the file."""
    starts = np.zeros((), np.int64)
    for span, length in zip(box[:axis], shape, strict=False):
        starts = np.add.outer(starts * length, np.arange(span.start, span.stop))
    starts = starts * math.prod(shape[axis:]) + boxes.flat_span(box[axis:], shape[axis:]).start
    view, descriptor = byte_view(out), file.fileno()
    size = len(view) // starts.size
    for at, start in zip(range(0, len(view), size), starts.flat, strict=True):
        run, position = view[at : at + size], offset + int(start) * out.itemsize
        if (count := os.preadv(descriptor, [run], position)) < size:
            file.seek(position + count)
            read_exactly(file, run[count:])


def write_exactly(file: io.RawIOBase, array: NDArray[Any]) -> None:
    view = byte_view(array)
    while view:
        view = view[file.write(view) :]


def read_exactly(file: io.RawIOBase | io.BufferedIOBase, view: memoryview) -> None:
    while view:
        count = file.readinto(view)
        if not count:
            raise ResampleError("the file is cut short; copy or download it again.")
        view = view[count:]
