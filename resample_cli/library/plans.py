"""From a call's arguments to operations. Plans are cached, with the kernels made from them."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from resample_cli.backends.base import Backend, Kernel
from resample_cli.core.filters import checked_filter
from resample_cli.core.grid import MAX_AXIS_LENGTH, Align, AxisGrid
from resample_cli.core.operations import Filter2D, Gather, Largest, Separable, Vote, sum_dtype
from resample_cli.core.records import cached_property
from resample_cli.core.resize import (
    ARRAY_METHODS,
    check_methods,
    prefilter_operation,
    resize_operation,
)
from resample_cli.core.up3d import up3d_operation
from resample_cli.core.upfirdn import FilterAxis, pads_xy, upfirdn_operation
from resample_cli.library import plan_cache
from resample_cli.library.arguments import FilterBytes, Scale

Shape = tuple[int, ...]
StepKernels = list[tuple[Kernel, np.dtype[Any]]]

_MAX_ELEMENTS = 1 << 40


class CallStep(NamedTuple):
    """One operation, and the [batch, z, y, x, samples] shapes in which it sees the arrays."""

    operation: Gather | Separable | Vote | Filter2D
    source_shape: Shape
    target_shape: Shape

    @classmethod
    def over(
        cls, operation: Gather | Separable | Vote | Filter2D, batch: int, samples: int = 1
    ) -> CallStep:
        return cls(
            operation, (batch, *operation.source_shape, samples), (batch, *operation.shape, samples)
        )

    @property
    def table_bytes(self) -> int:
        operation = self.operation
        if isinstance(operation, Filter2D):
            return operation.weights.nbytes
        picks = operation.nearest if isinstance(operation, Vote) else ()
        rows = sum(t.first.nbytes + t.count.nbytes + t.weights.nbytes for t in operation.tables)
        return rows + sum(each.nbytes for each in picks)

    def kernel_bytes(self, dtype: np.dtype[Any]) -> int:
        """A bound, by measurement, on what a kernel keeps of the tables.

        It holds an index beside each weight, and may spell both out for each byte of a voxel.
        """
        sums = isinstance(self.operation, Separable)
        voxel_bytes = self.source_shape[-1] * sum_dtype(dtype, dtype).itemsize if sums else 0
        return self.table_bytes * (4 + 2 * voxel_bytes // 3)


@dataclass(eq=False)
class CallPlan:
    """The operations of one call, with the kernels that have been made of them."""

    source_shape: Shape
    shape: Shape
    steps: tuple[CallStep, ...]
    argument_bytes: int = 0  # The cache keeps a filter's contents as part of the plan's key.
    # For each back end and type: every step's kernel, and the type that it writes.
    kernels: dict[object, StepKernels] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._own_bytes = self.argument_bytes + sum(step.table_bytes for step in self.steps)

    @property
    def held_bytes(self) -> int:
        adjoint: CallPlan | None = vars(self).get("adjoint")
        return self._own_bytes + (adjoint.held_bytes if adjoint else 0)

    def keep_kernels(self, backend: Backend, dtype: np.dtype[Any], kernels: StepKernels) -> None:
        self.kernels[backend, dtype] = kernels
        self._own_bytes += sum(step.kernel_bytes(dtype) for step in self.steps)
        plan_cache.trim()

    @cached_property
    def sums(self) -> bool:
        return any(isinstance(step.operation, Separable | Filter2D) for step in self.steps)

    @cached_property
    def only_copies(self) -> bool:
        return all(isinstance(step.operation, Gather) for step in self.steps)

    @cached_property
    def adjoint(self) -> CallPlan:
        if any(max(step.operation.source_shape) > MAX_AXIS_LENGTH for step in self.steps):
            raise ValueError(
                f"the gradient's shape {self.source_shape} has an axis past the limit of "
                f"{MAX_AXIS_LENGTH:,}."
            )
        steps = tuple(
            CallStep(step.operation.adjoint(), step.target_shape, step.source_shape)
            for step in reversed(self.steps)
        )
        return CallPlan(self.shape, self.source_shape, steps)

    def adjoint_for(self, grad_shape: Shape) -> CallPlan:
        if grad_shape != self.shape:
            raise ValueError(
                f"grad has the shape {grad_shape}, but these arguments turn an input of "
                f"{self.source_shape} into {self.shape}."
            )
        return self.adjoint


@plan_cache.remembered
def nearest3d_plan(shape: Shape, size: Shape | None, scale: tuple[Scale, ...] | None) -> CallPlan:
    grids = _grids(shape, size, scale, "center")
    if len(grids) > 3:
        raise ValueError(f"size and scale name at most three axes, not {len(grids)}.")
    result = _result_shape(shape, grids)
    if 0 in result:
        return CallPlan(shape, result, ())
    operation = up3d_operation([AxisGrid.unchanged(1)] * (3 - len(grids)) + grids)
    return CallPlan(shape, result, (CallStep.over(operation, math.prod(shape[: -len(grids)])),))


@plan_cache.remembered
def resize_plan(
    shape: Shape,
    size: Shape | None,
    scale: tuple[Scale, ...] | None,
    methods: tuple[str, ...],
    align: Align,
    antialias: bool,
) -> CallPlan:
    check_methods(methods, ARRAY_METHODS)
    grids = _grids(shape, size, scale, align)
    if len(methods) not in (1, len(grids)):
        raise ValueError(f"method must name one method, or one for each of {len(grids)} axes.")
    result = _result_shape(shape, grids)
    if 0 in result:
        return CallPlan(shape, result, ())
    per_axis = methods * (len(grids) // len(methods))
    pending = {
        axis: (grid, method)
        for axis, grid, method in zip(range(-len(grids), 0), grids, per_axis, strict=True)
        if not grid.is_unchanged
    }
    current = list(shape)
    steps = [_resize_step(current, pending, antialias)]
    if pending and "label" in methods:
        raise ValueError("the method label changes only the last three axes of an array.")
    while pending:
        steps.append(_resize_step(current, pending, antialias))
    return CallPlan(shape, result, tuple(steps))


def _resize_step(
    shape: list[int], pending: dict[int, tuple[AxisGrid, str]], antialias: bool
) -> CallStep:
    """Resize up to three of the last pending axes, and strike them off."""
    last = max(pending, default=-1)
    method = pending[last][1] if pending else "nearest"
    tail = shape[len(shape) + last + 1 :]
    samples = math.prod(tail)
    # A few values after the last changed axis are a colour. More become unchanged axes.
    lengths = []
    if samples > 4 or (samples > 1 and method == "label"):
        splits = ((math.prod(tail[:k]), math.prod(tail[k:])) for k in range(len(tail)))
        lengths, samples = [n for n in min(splits, key=max) if n > 1], 1
    axes = [(AxisGrid.unchanged(length), method) for length in lengths]
    while len(axes) < 3 and pending:
        unchanged = (AxisGrid.unchanged(shape[last]), method) if last not in pending else None
        axes.insert(0, unchanged or pending.pop(last))
        shape[last] = axes[0][0].length
        last -= 1
    if not axes:
        axes = [(AxisGrid.unchanged(n), method) for n in shape[-3:]]
    axes[:0] = [(AxisGrid.unchanged(1), method)] * (3 - len(axes))
    operation = resize_operation([grid for grid, _ in axes], [name for _, name in axes], antialias)
    assert not isinstance(operation, Largest)
    return CallStep.over(
        operation, math.prod(shape) // math.prod(operation.shape) // samples, samples
    )


@plan_cache.remembered
def upfirdn_plan(
    shape: Shape, f: FilterBytes, up: Shape, down: Shape, padding: Shape, flip: bool, gain: float
) -> CallPlan:
    check_axes(shape, 2)
    check_filled(shape, shape[-2:])
    taps = checked_filter(np.frombuffer(f.data, f.dtype).reshape(f.shape))
    if not {len(up), len(down)} <= {1, 2}:
        raise ValueError("up and down each take one factor, or two in (x, y) order.")
    pad_x, pad_y = pads_xy(padding)
    axes = [
        FilterAxis(1),
        FilterAxis(shape[-2], taps.shape[0], up[-1], down[-1], *pad_y),
        FilterAxis(shape[-1], taps.shape[-1], up[0], down[0], *pad_x),
    ]
    result = _result_shape(shape, [axis.grid for axis in axes[1:]])
    filters = [taps] if taps.ndim == 2 else [np.ones(1), taps, taps]
    operation = upfirdn_operation(axes, filters, flip, gain)
    return CallPlan(shape, result, (CallStep.over(operation, math.prod(shape[:-2])),), len(f.data))


@plan_cache.remembered
def prefilter_plan(shape: Shape) -> CallPlan:
    """For one volume, though its kernels serve any batch."""
    operation = prefilter_operation(shape)
    return CallPlan(shape, operation.shape, (CallStep.over(operation, 1),))


def _grids(
    shape: Shape, size: Shape | None, scale: Sequence[Any] | None, align: Align
) -> list[AxisGrid]:
    named = size if size is not None else scale
    if not named:
        raise ValueError("give size or scale, with at least one value.")
    check_axes(shape, len(named))
    grids = []
    for length, value in zip(shape[-len(named) :], named, strict=True):
        # A caller who names every axis, as ONNX does, may name an empty batch.
        if length == 0 and value == (1 if size is None else 0):
            grids.append(AxisGrid.unchanged(0))
            continue
        check_filled(shape, (length,))
        if size is None:
            grids.append(_scaled_grid(length, value, align))
        elif value < 1:
            raise ValueError(f"every size must be at least 1, not {size}.")
        else:
            grids.append(AxisGrid.for_size(length, value, align))
    return grids


def _scaled_grid(length: int, scale: Scale, align: Align) -> AxisGrid:
    """The scale's own value decides the length; the fraction it stands for, the positions."""
    if not 0 < scale < math.inf:
        raise ValueError(f"scale must be finite and above 0, not {reprlib.repr(scale)}.")
    literal = AxisGrid.for_scale(length, Fraction(scale), align)
    if not isinstance(scale, float):
        return literal
    # Scales out of a model are float32, whatever type they arrive in.
    precision = np.float32 if float(np.float32(scale)) == scale else float
    guesses = (Fraction(scale).limit_denominator(10**digits) for digits in range(1, 8))
    simple = next((guess for guess in guesses if precision(float(guess)) == scale), Fraction(scale))
    grid = AxisGrid.for_scale(length, simple, align)
    return grid if grid.length == literal.length else literal


def _result_shape(shape: Shape, grids: Sequence[AxisGrid]) -> Shape:
    """Checked before any table is built, which for an absurd size would take seconds."""
    result = (*shape[: -len(grids)], *(grid.length for grid in grids))
    check_elements(result)
    return result


def check_axes(shape: Shape, count: int) -> None:
    if len(shape) < count:
        raise ValueError(f"{count} axes are to be resampled, but the shape is {shape}.")
    if min(shape) < 0:
        raise ValueError(f"a shape cannot hold a negative length, as {shape} does.")
    check_elements(shape)


def check_filled(shape: Shape, lengths: Shape) -> None:
    if 0 in lengths:
        raise ValueError(f"an axis that is resampled cannot be empty, as in the shape {shape}.")


def check_elements(shape: Shape) -> None:
    if math.prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise ValueError(f"the shape {shape} is past the limit of {_MAX_ELEMENTS:,} elements.")
