"""The CPU back end: hands operations to the C++ module that is built from kernels/cpu."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.backends.base import WHOLE, Kernel, Place, Wait
from resample_cli.backends.spline import SplineWarp
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.operations import (
    Filter2D,
    Gather,
    Largest,
    Operation,
    Separable,
    Vote,
    sum_dtype,
)
from resample_cli.core.points import Displace, Warp
from resample_cli.core.records import cached_property
from resample_cli.core.tap_polynomials import tap_polynomials
from resample_cli.core.taps import Indices, TapTable

if TYPE_CHECKING:
    from resample_cli.native._cpu_baseline import Format, Handle, Picks, Table

# Waking a thread takes about as long as this much work.
CYCLES_WORTH_A_THREAD = 150_000
# A call that moves this much pushes its own output out of the cache.
UNCACHED_BYTES = 40 << 20
_WIDEST_VECTOR_BYTES = 64


class CpuBackend:
    """Runs kernels on this machine's cores, straight between the caller's arrays."""

    name = "cpu"

    def __init__(
        self, threads: int, instruction_set: str | None = None, without: Collection[str] = ()
    ) -> None:
        """Tests and benchmarks may pick the build, and name fast paths to do without."""
        self.threads = threads
        self.build = native.load(instruction_set)
        self.forbidden_paths = sum(1 << native.FAST_PATHS.index(name) for name in without)
        self._may_choose = instruction_set is None

    def prepare(
        self, operation: Operation, source: np.dtype[Any], target: np.dtype[Any], samples: int
    ) -> Kernel:
        if isinstance(operation, Warp) and operation.method == "spline":
            return SplineWarp(self, operation, source, target, samples)
        return CpuKernel(self, operation, source, target, samples)

    def build_for(self, operation: Operation, voxel_bytes: int) -> ModuleType:
        """AVX2 is quicker than AVX-512 at warps and at short rows, and gives the same bytes."""
        row_bytes = voxel_bytes * min(operation.source_shape[-1], operation.shape[-1])
        is_narrow = isinstance(operation, Warp | Displace) or row_bytes < _WIDEST_VECTOR_BYTES
        if is_narrow and self._may_choose and "avx512" in native.instruction_sets():
            return native.load("avx2")
        return self.build

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.empty(shape, dtype)

    def host_buffer(self, nbytes: int) -> NDArray[np.uint8]:
        return np.empty(nbytes, np.uint8)

    def free_bytes(self) -> None:
        return None

    def streaming(self) -> AbstractContextManager[object]:
        return nullcontext()

    def upload(self, host: NDArray[Any]) -> NDArray[Any]:
        return host

    def target_for(self, host: NDArray[Any]) -> NDArray[Any]:
        return host

    def download(self, target: NDArray[Any], host: NDArray[Any]) -> Wait:
        return lambda: None  # The kernel has written straight to `host`.

    def finish(self) -> None:
        pass


class CpuKernel:
    """One operation, built for one pair of types."""

    def __init__(
        self,
        backend: CpuBackend,
        operation: Operation,
        source: np.dtype[Any],
        target: np.dtype[Any],
        samples: int,
    ) -> None:
        self._build = backend.build_for(operation, source.itemsize * samples)
        self._most_threads = backend.threads
        self._operation = operation
        self._dtypes = (source, target)
        self._samples = samples
        forbidden = backend.forbidden_paths
        self._handle = _handle(self._build, operation, source, target, samples, forbidden)
        self._paths_taken = 0
        self._cycles_per_voxel, self._bytes_per_thread = self._build.costs(self._handle)

    def __call__(self, source: NDArray[Any], target: NDArray[Any], place: Place = WHOLE) -> None:
        self._check_layouts(source, target)
        self._check_boxes(source.shape[1:4], target.shape[1:4], place)
        if isinstance(self._operation, Warp | Displace):
            _check_points(self._operation, target.shape, place)
        items = place.items.start, place.items.step * (len(place.items) > 1)
        where = tuple(place.source), tuple(place.target), items, place.points
        is_uncached = source.nbytes + target.nbytes >= UNCACHED_BYTES
        self._paths_taken |= self._build.run(
            self._handle, source, target, where, self._threads_for(target.shape), is_uncached
        )

    @property
    def paths_taken(self) -> set[str]:
        """The fast paths that its calls have taken so far."""
        return {name for bit, name in enumerate(native.FAST_PATHS) if self._paths_taken >> bit & 1}

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return int(self._threads_for(target_shape) * self._bytes_per_thread)

    def _threads_for(self, target_shape: tuple[int, ...]) -> int:
        voxels = math.prod(target_shape[:4])
        worth = int(voxels * self._cycles_per_voxel / CYCLES_WORTH_A_THREAD)
        return max(1, min(worth, voxels, self._most_threads))

    # The C++ code trusts its arguments, so a caller's slip must stop here and not corrupt memory.

    def _check_layouts(self, source: NDArray[Any], target: NDArray[Any]) -> None:
        for array, dtype in zip((source, target), self._dtypes, strict=True):
            fits = (
                array.dtype == dtype
                and array.size > 0
                and array.shape[4:] == (self._samples,)
                and len(array) == len(source)
                and array[0, 0, 0].flags.c_contiguous
            )
            if not fits:
                raise ValueError(
                    f"A tile of {array.dtype} with shape {array.shape} and strides "
                    f"{array.strides} does not suit a kernel for contiguous rows of "
                    f"{self._samples} x {dtype}."
                )

    def _check_boxes(self, source: Sequence[int], target: Sequence[int], place: Place) -> None:
        held, wanted = boxes.box_at(place.source, source), boxes.box_at(place.target, target)
        whole_source, whole_target = self._whole_boxes
        if not (_holds(whole_target, wanted) and _holds(whole_source, held)):
            raise ValueError(f"The tiles {held} and {wanted} do not lie inside their images.")
        # A kernel that follows points or a field checks each of its reads itself.
        is_checked = place.points is not None or isinstance(self._operation, Displace)
        if (
            held != whole_source
            and not is_checked
            and not _holds(held, self._operation.source_box(wanted))
        ):
            raise ValueError(f"The tile {held} lacks inputs that {wanted} draws on.")

    @cached_property
    def _whole_boxes(self) -> tuple[Box, Box]:
        operation = self._operation
        return boxes.box_at((0, 0, 0), operation.source_shape), boxes.box_at(
            (0, 0, 0), operation.shape
        )


def _check_points(operation: Warp | Displace, target: tuple[int, ...], place: Place) -> None:
    items, points = place.items, place.points
    count = len(operation.matrices if isinstance(operation, Warp) else operation.base)
    if len(items) not in (1, target[0]) or not 0 <= items[0] <= items[-1] < count:
        raise ValueError(f"The items {items} do not suit a batch of {target[0]} out of {count}.")
    if operation.point_type is None:
        fits = points is None
    else:
        shapes = [(axes, *target[1:4]) for axes in (2, 3)]
        fits = (
            points is not None and points.dtype == operation.point_type and points.shape in shapes
        )
    if not fits:
        raise ValueError(f"The points do not suit a tile of shape {target}.")


def _holds(outer: Box, inner: Box) -> bool:
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner, strict=True))


def _handle(
    module: ModuleType,
    operation: Operation,
    source: np.dtype[Any],
    target: np.dtype[Any],
    samples: int,
    forbidden: int,
) -> Handle:
    if TYPE_CHECKING:
        from resample_cli.native import _cpu_baseline as build
    else:
        build = module
    sums = sum_dtype(source, target, operation.has_long_sums)
    types = [(dtype.kind, dtype.itemsize) for dtype in (source, sums, target)]
    layout: Format = (types[0], types[1], types[2], samples)
    match operation:
        case Gather(tables):
            return build.gather(
                layout, _picks(tables, [table.first for table in tables]), forbidden
            )
        case Separable(tables):
            return build.separable(layout, _tables(tables, np.float64), forbidden)
        case Largest(tables):
            return build.largest(layout, _tables(tables, np.float64), forbidden)
        case Vote(tables, nearest):
            return build.vote(
                layout, (_tables(tables, np.int64), _picks(tables, nearest)), forbidden
            )
        case Filter2D(_, shape, weights, up, down, pad):
            triples = [(1, *pair) for pair in (weights.shape, up, down, pad)]
            return build.filter2d(
                layout, (shape, np.ascontiguousarray(weights, float), *triples), forbidden
            )
        case Warp():
            fields = (
                operation.source_shape,
                operation.margin,
                operation.shape,
                np.concatenate([operation.matrices, operation.half_steps], axis=2),
                operation.subsamples,
                operation.snap,
                np.array(operation.fill, target).tobytes().ljust(8, b"\0"),
                operation.holds_edges,
                operation.point_type is not None,
                operation.label_bits,
                tap_polynomials(operation.method, sums).as_table() if operation.sums else None,
            )
            return build.warp(layout, fields, forbidden)
        case Displace():
            field = operation.as_table(), operation.degree, operation.fills_outside
            return build.displace(layout, (operation.source_shape, *field), forbidden)


def _picks(tables: Sequence[TapTable], indices: Sequence[Indices]) -> tuple[Picks, ...]:
    return tuple(
        (table.source_length, np.ascontiguousarray(picked, np.int64))
        for table, picked in zip(tables, indices, strict=True)
    )


def _tables(tables: Sequence[TapTable], weight_type: type[np.number[Any]]) -> tuple[Table, ...]:
    return tuple(
        (
            table.source_length,
            table.weights.shape,
            np.ascontiguousarray(table.first, np.int64),
            np.ascontiguousarray(table.count, np.int64),
            np.ascontiguousarray(table.weights, weight_type),
        )
        for table in tables
    )
