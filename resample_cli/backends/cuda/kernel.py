"""Run stages with CuPy: upload their tables once, compile on first use, and launch."""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from resample_cli.backends.base import WHOLE, Array, Place
from resample_cli.backends.cuda.probe import OUT_OF_MEMORY
from resample_cli.backends.cuda.program import OPTIONS, Program
from resample_cli.backends.cuda.stage import Stage, TileLayout, divisor

MOST_BLOCKS = (1 << 31) - 1
_REMEMBERED_CALLS = 64
_JOB = struct.Struct("=3q6i3q6i12s12s12s4x")  # as in common.cuh
_GIVEN = struct.Struct("=Q4q3i4x")  # as in points.cuh
_POOL_ROUNDING = 512
# The driver takes about a millisecond to give or take back memory, as long as a small file takes.
_TABLE_BLOCK_BYTES = 2 << 20

CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


def raise_if_out_of_memory(error: Any) -> None:
    """CuPy raises MemoryError for arrays, but code, streams and pinned buffers take memory too."""
    if error.status == OUT_OF_MEMORY:
        # The pool gives its spare memory back, so that another try finds room.
        cupy.get_default_memory_pool().free_all_blocks()
        raise MemoryError(f"CUDA ran out of memory ({error}).") from error


def made_current(device: int) -> AbstractContextManager[object]:
    """Switching takes microseconds, even to the same device."""
    return nullcontext() if cupy.cuda.runtime.getDevice() == device else cupy.cuda.Device(device)


class CudaKernel:
    """One operation on one GPU, as its stages in a row."""

    def __init__(self, stages: Sequence[Stage], device: int) -> None:
        """`device` is the current one."""
        self.stages = stages
        self._device = device
        *self._passes, self._last = map(_Launcher, stages)

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        with made_current(self._device):
            for launch in self._passes:
                axes = launch.stage.axes
                shape = _shape_after(axes, source.shape, target.shape)
                origin: Any = _mixed(axes, place.source, place.target)
                between = cupy.empty(shape, launch.stage.voxel.target)
                launch(source, between, Place(place.source, origin))
                source, place = between, Place(origin, place.target)
            self._last(source, target, place)

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        total, shape = 0, source_shape
        for stage in self.stages[:-1]:
            shape = _shape_after(stage.axes, shape, target_shape)
            total += math.prod(shape) * stage.voxel.target.itemsize + _POOL_ROUNDING
        return total


def _mixed(axes: Sequence[int], old: Sequence[int], new: Sequence[int]) -> tuple[int, ...]:
    return tuple(new[axis] if axis in axes else old[axis] for axis in range(3))


def _shape_after(axes: Sequence[int], old: Sequence[int], new: Sequence[int]) -> tuple[int, ...]:
    return (old[0], *_mixed(axes, old[1:], new[1:]), old[4])


def _replaced(values: tuple[int, ...], index: int, value: int) -> Any:
    return (*values[:index], value, *values[index + 1 :])


class _Call(NamedTuple):
    """A launch that is worked out in full, but for its two arrays."""

    function: Any
    grid: tuple[int]
    block: tuple[int]
    arguments: tuple[Any, ...]


class _Launcher:
    """Launches one stage, and remembers how for tiles that are laid out alike."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._memory, self._tables = _upload(stage.tables)
        self._calls: dict[object, _Call] = {}

    def __call__(self, source: Array, target: Array, place: Place) -> None:
        layouts: tuple[Any, ...] = (
            (source.shape, source.strides, tuple(place.source), source.data.ptr % 16),
            (target.shape, target.strides, tuple(place.target), target.data.ptr % 16),
        )
        call = self._calls.get(layouts)
        if call is None:
            call = self._plan(*(TileLayout.of(*layout) for layout in layouts))
            if call is None:
                self._launch_halves(source, target, place)
                return
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls = {}
            self._calls[layouts] = call
        given = (_by_value(_given(place)),) if self.stage.takes_points else ()
        try:
            call.function(call.grid, call.block, (source, target, *call.arguments, *given))
        except CUDA_ERRORS as error:
            raise_if_out_of_memory(error)
            raise

    def _plan(self, source: TileLayout, target: TileLayout) -> _Call | None:
        """None where the blocks, or the threads along x, are too many to count in 31 bits."""
        program, blocks, arguments = self.stage.launch(source, target)
        total = target.batch * math.prod(blocks)
        if max(total, blocks[2] * program.threads) > MOST_BLOCKS:
            return None
        boxes = (n for view in (source, target) for n in view.strides + view.origin + view.shape)
        job = np.void(_JOB.pack(*boxes, *map(divisor, blocks)))
        values = tuple(map(_by_value, (job, *self._tables, *arguments)))
        return _Call(compiled(program), (total,), (program.threads,), values)

    def _launch_halves(self, source: Array, target: Array, place: Place) -> None:
        axis = int(np.argmax(target.shape[:4]))
        half = target.shape[axis] // 2
        for start, stop in ((0, half), (half, None)):
            part = (*[slice(None)] * axis, slice(start, stop))
            if axis == 0:
                items = place.items[part[0]] if len(place.items) > 1 else place.items
                self(source[part], target[part], place._replace(items=items))
            else:
                origin = _replaced(place.target, axis - 1, place.target[axis - 1] + start)
                points = None if place.points is None else place.points[part]
                self(source, target[part], place._replace(target=origin, points=points))


def _given(place: Place) -> np.void:
    points, items = place.points, place.items
    layout = (0,) * 6 if points is None else (points.data.ptr, *points.strides, len(points))
    return np.void(_GIVEN.pack(*layout, items.start, items.step * (len(items) > 1)))


def _by_value(value: np.generic) -> Any:
    """CuPy takes a struct as an array of one item. Numbers pass more quickly as they are."""
    return np.array([value]) if isinstance(value, np.void) else value


@cache
def compiled(program: Program) -> Any:
    return cupy.RawKernel(program.text(), program.name, OPTIONS)


class _TableMemory(threading.local):
    """Hands out parts of blocks, and no part twice.

    The shared pool would hand a table's memory out again as soon as its kernel is dropped, while a
    launch on another stream may still be reading it. A block goes back to the driver, which waits.
    """

    def __init__(self) -> None:
        # For each device, these are a stream, the start of what is left, and its length.
        self._left: dict[int, tuple[Any, Any, int]] = {}

    def upload(self, host: np.ndarray[Any, Any]) -> Any:
        device = cupy.cuda.runtime.getDevice()
        if device not in self._left:
            self._left[device] = cupy.cuda.Stream(non_blocking=True), None, 0
        stream, memory, room = self._left[device]
        if room < host.nbytes:
            room = max(host.nbytes, _TABLE_BLOCK_BYTES)
            try:
                memory = cupy.cuda.MemoryPool().malloc(room)
            except MemoryError:
                cupy.get_default_memory_pool().free_all_blocks()
                memory = cupy.cuda.MemoryPool().malloc(room)
        if room == host.nbytes:
            self._left[device] = stream, None, 0
        else:
            self._left[device] = stream, memory + host.nbytes, room - host.nbytes
        memory.copy_from_host_async(host.ctypes.data, host.nbytes, stream)
        stream.synchronize()
        return memory


_table_memory = _TableMemory()


def _upload(tables: Sequence[np.ndarray[Any, Any]]) -> tuple[Any, list[np.uint64]]:
    """The tables in one piece of memory, ready for any stream, and the address of each."""
    if not tables:
        return None, []
    parts = [table.tobytes() + bytes(-table.nbytes % 256) for table in tables]
    memory = _table_memory.upload(np.frombuffer(b"".join(parts), np.uint8))
    starts = np.cumsum([0, *map(len, parts[:-1])]).tolist()
    return memory, [np.uint64(memory.ptr + start) for start in starts]
