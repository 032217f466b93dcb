"""The ways to sample, each as the few numbers that an operation is built from.

Tap tables can be large, so they are built only once an output is known to be possible. Triples
are in X Y Z order.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Self

from resample_cli.core import affine, up3d
from resample_cli.core.curves import Floats
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Gather, Operation
from resample_cli.core.points import Displace, Warp
from resample_cli.core.records import record
from resample_cli.core.resize import OVERSHOOTING, resize_operation, tap_count
from resample_cli.core.taps import TapTable
from resample_cli.core.upfirdn import FilterAxis, upfirdn_operation
from resample_cli.planning import chains
from resample_cli.planning.mappings import PointMapping
from resample_cli.transforms.links import Deformation, Linear

Spans = Sequence[range]

# What one sub-sample of the point sampler costs, in the multiply-adds of a tap table. A curve that
# has not been measured counts as the dearest.
_POINT_WORK = {
    "nearest": 25,
    "linear": 180,
    "cubic": 380,
    "spline": 430,
    "lanczos": 900,
    "label": 280,
}
# Snapping moves a position by less than this.
_SNAP_REACH = Fraction(1, 1000)


class Sampling(ABC):
    """One step of a plan."""

    methods: tuple[str, ...]  # It has none unless it is one of the ways of `resize`.

    @property
    @abstractmethod
    def size(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def work(self) -> float:
        """About how many multiply-adds each output sample takes."""

    @property
    def overshoots(self) -> bool:
        """Whether it has negative weights."""
        return bool(set(self.methods) & set(OVERSHOOTING))

    @abstractmethod
    def operation(self) -> Operation: ...

    def with_methods(self, instead_of: Callable[[str], str]) -> Self:
        return replace(self, methods=tuple(map(instead_of, self.methods)))  # type: ignore[type-var]


class TabledSampling(Sampling):
    """A sampling by tap tables. A part of it is a sampling too, with shorter tables."""

    @abstractmethod
    def axis_grids(self) -> Sequence[AxisGrid]: ...

    @abstractmethod
    def tap_counts(self) -> Sequence[float]:
        """About how wide each table is."""

    @abstractmethod
    def part(self, outputs: Spans, inputs: Spans) -> Self:
        """For these outputs, from an input that is cut down to at least their `inputs_of`."""

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(grid.length for grid in self.axis_grids())

    @property
    def work(self) -> float:
        return _separable_work(self.axis_grids(), self.tap_counts())

    def reach(self, axis: int) -> Fraction:
        """No tap lies further than this from its output's position."""
        if self.axis_grids()[axis].is_unchanged and self.tap_counts()[axis] == 1:
            return Fraction(0)
        return Fraction(self.tap_counts()[axis] + 1) / 2 + _SNAP_REACH

    def inputs_of(self, axis: int, outputs: range) -> range:
        """All that these outputs draw on, and perhaps a little more, without building a table."""
        grid, reach = self.axis_grids()[axis], self.reach(axis)
        ends = [grid.position(output) for output in (outputs[0], outputs[-1])]
        last = grid.source_length - 1
        # Where the step is negative, the input comes reversed.
        low, high = ends if grid.step > 0 else (last - end for end in ends)
        first = min(max(math.ceil(low - reach), 0), last)
        return range(first, min(max(math.floor(high + reach), first), last) + 1)


@record
class AlongAxes(TabledSampling):
    """A method of `resize` along each axis."""

    grids: tuple[AxisGrid, ...]
    methods: tuple[str, ...]
    antialias: bool = True

    def axis_grids(self) -> Sequence[AxisGrid]:
        return self.grids

    def tap_counts(self) -> Sequence[float]:
        pairs = zip(self.grids, self.methods, strict=True)
        return [tap_count(grid, method, self.antialias) for grid, method in pairs]

    def operation(self) -> Operation:
        return resize_operation(self.grids[::-1], self.methods[::-1], self.antialias)

    def part(self, outputs: Spans, inputs: Spans) -> Self:
        grids = []
        for grid, wanted, span in zip(self.grids, outputs, inputs, strict=True):
            unreversed = range(grid.source_length - span.stop, grid.source_length - span.start)
            grids.append(grid.part(wanted).on_inputs(span if grid.step > 0 else unreversed))
        return replace(self, grids=tuple(grids))


@record
class Repeating(TabledSampling):
    """The rule of `up3d`. It rounds by an output's own index, so a part keeps the whole grids."""

    grids: tuple[AxisGrid, ...]
    outputs_and_inputs: tuple[tuple[range, range], ...] | None = None
    methods = ()

    def axis_grids(self) -> Sequence[AxisGrid]:
        return self.grids

    def tap_counts(self) -> Sequence[float]:
        return 1, 1, 1

    def reach(self, axis: int) -> Fraction:
        grid = self.grids[axis]
        # The rule counts from a corner, and multiplies in float32.
        slack = grid.step / 2 + 1 + Fraction(grid.source_length, 1 << 22)
        return Fraction(0) if grid.is_unchanged else slack

    def operation(self) -> Operation:
        if self.outputs_and_inputs is None:
            return up3d.up3d_operation(self.grids[::-1])
        tables = [
            TapTable.picking(len(inputs), up3d.sources(grid, outputs) - inputs.start)
            for grid, (outputs, inputs) in zip(self.grids, self.outputs_and_inputs, strict=True)
        ]
        return Gather(tuple(tables[::-1]))

    def part(self, outputs: Spans, inputs: Spans) -> Self:
        return replace(self, outputs_and_inputs=tuple(zip(outputs, inputs, strict=True)))


@record
class Filtering(TabledSampling):
    """The four steps of `upfirdn`."""

    axes: tuple[FilterAxis, ...]
    filters: tuple[Floats, ...]  # There is one 2-D filter, or a 1-D one for each of Z, Y and X.
    flip: bool
    gain: float
    methods = ()

    def axis_grids(self) -> Sequence[AxisGrid]:
        return [axis.grid for axis in self.axes]

    def tap_counts(self) -> Sequence[float]:
        return [axis.taps / axis.up for axis in self.axes]

    @property
    def work(self) -> float:
        taps = self.tap_counts()
        # A 2-D filter's sums stay in registers, and take a third as long as a table's.
        return taps[0] * taps[1] / 3 if len(self.filters) == 1 else super().work

    @property
    def overshoots(self) -> bool:
        return any((taps < 0).any() for taps in self.filters)

    def operation(self) -> Operation:
        return upfirdn_operation(self.axes[::-1], self.filters, self.flip, self.gain)

    def part(self, outputs: Spans, inputs: Spans) -> Self:
        return replace(self, axes=tuple(map(FilterAxis.part, self.axes, outputs, inputs)))


@record
class AtPoints(Sampling):
    """The point sampler, at the positions that a mapping gives. It has a single method."""

    mapping: PointMapping
    methods: tuple[str, ...]
    antialias: bool
    # Under a field, the operation takes points. These are the usual steps between them.
    point_steps: Floats | None = None

    @property
    def size(self) -> tuple[int, ...]:
        return self.mapping.size

    @property
    def fields(self) -> list[Deformation]:
        return [link for link in self.mapping.links if isinstance(link, Deformation)]

    @property
    def matrices(self) -> Floats:
        """They act last, after any fields."""
        last = self.mapping.links[-1]
        assert isinstance(last, Linear)
        return last.matrices

    @property
    def work(self) -> float:
        """Fields are left out, as a series shares their work."""
        (method,), steps = self.methods, self.matrices[0, :3, :3]
        counts = affine.subsample_counts(steps, self.mapping.source_size, method, self.antialias)
        each = _POINT_WORK.get(method, max(_POINT_WORK.values()))
        return float(each * math.prod(counts.tolist()))

    def moves(self) -> list[Displace]:
        return chains.moves_of(self.mapping.links, self.size, self.mapping.holds_edges)

    def operation(self) -> Warp:
        (method,), mapping = self.methods, self.mapping
        sizes = mapping.source_size, self.size
        warp = affine.warp_operation(
            self.matrices, *sizes, method, self.antialias, mapping.snap_voxels, self.point_steps
        )
        return replace(warp, holds_edges=mapping.holds_edges)


def _separable_work(grids: Sequence[AxisGrid], taps: Sequence[float]) -> float:
    """One pass for each axis that sums, those that shrink most going first."""
    work, size = 0.0, 1.0
    for grid, count in sorted(zip(grids, taps, strict=True), key=lambda pair: abs(pair[0].step)):
        work += size * count if count > 1 else 0
        size *= grid.source_length / grid.length
    return work
