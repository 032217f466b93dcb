"""Boxes of a C-ordered array that lies uncompressed in a file."""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError

# Skipping fewer bytes than this costs more than reading them.
SEEK_BYTES = 8 << 10
# Bytes that cannot go straight into place pass through a buffer of this size, which stays cached.
BOUNCE_BYTES = 1 << 20


class Readable(Protocol):
    """A file, or the decoded content of one."""

    def seek(self, offset: int, /) -> int: ...

    def readinto(self, buffer: memoryview, /) -> int | None: ...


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
    if axis == 0 or line_bytes - run_bytes >= SEEK_BYTES or line_bytes > BOUNCE_BYTES:
        _read_runs(file, offset, shape, box, axis, out)
        return
    # The gaps are short, so whole lines are read, and the box is cut out of them.
    block = (*boxes.contiguous_block(out.shape[:axis], BOUNCE_BYTES // line_bytes), *shape[axis:])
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


def read_forward(
    stream: Readable, offset: int, shape: Sequence[int], box: Box, out: NDArray[Any]
) -> None:
    """As `read_box`, but touches no byte before the box's first or after its last."""
    is_one_run = len(boxes.flat_span(box, shape)) == out.size
    block = shape if is_one_run else boxes.contiguous_block(shape, BOUNCE_BYTES // out.itemsize)
    strides = [math.prod(shape[axis + 1 :]) * out.itemsize for axis in range(len(shape))]
    for part in boxes.cut(box, block):
        span = boxes.flat_span(part, shape)
        target = out[boxes.slices(part, box)]
        run = target if len(span) == target.size else np.empty(len(span), out.dtype)
        stream.seek(offset + span.start * out.itemsize)
        read_exactly(stream, byte_view(run))
        if run is not target:
            target[...] = np.lib.stride_tricks.as_strided(run, target.shape, strides)


def read_up_to(stream: Readable, count: int) -> bytes:
    """Fewer bytes only at the end. Memory is taken for those that come, not for `count`."""
    data, piece = bytearray(), memoryview(bytearray(min(count, 64 << 10)))
    while len(data) < count and (length := stream.readinto(piece[: count - len(data)])):
        data += piece[:length]
    return bytes(data)


def replace_start(path: Path, old_bytes: int, start: bytes) -> None:
    """Put a header in place of one that is no longer. What follows is moved if it must be."""
    with path.open("r+b") as file:
        if growth := len(start) - old_bytes:
            for at in reversed(range(old_bytes, file.seek(0, io.SEEK_END), BOUNCE_BYTES)):
                file.seek(at)
                piece = file.read(BOUNCE_BYTES)
                file.seek(at + growth)
                file.write(piece)
        file.seek(0)
        file.write(start)


def write_exactly(file: io.RawIOBase, array: NDArray[Any]) -> None:
    view = byte_view(array)
    while view:
        view = view[file.write(view) :]


def read_exactly(file: Readable, view: memoryview) -> None:
    while view:
        count = file.readinto(view)
        if not count:
            raise ResampleError("the file is cut short; copy or download it again.")
        view = view[count:]
