"""The ways to sample, each as the few numbers that an operation is built from.

Tap tables can be large, so they are built only once an output is known to be possible. Triples
are in X Y Z order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

from resample_cli.core import affine
from resample_cli.core.curves import Floats
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Operation, Separable
from resample_cli.core.records import record
from resample_cli.core.resize import resize_operation, spline_coefficients_table, tap_count
from resample_cli.core.up3d import up3d_operation
from resample_cli.core.upfirdn import FilterAxis, upfirdn_operation

# What one sub-sample of the point sampler costs, in the multiply-adds of a tap table.
_POINT_WORK = {
    "nearest": 25,
    "linear": 180,
    "cubic": 380,
    "b-spline": 380,
    "lanczos": 900,
    "label": 280,
}
_PREFILTER_WORK = 70


class Sampling(Protocol):
    """One step of a plan."""

    @property
    def work(self) -> float:
        """About how many multiply-adds each output sample takes."""

    def operation(self) -> Operation: ...


@record
class AlongAxes:
    """A method of `resize` along each axis, by tap tables."""

    grids: tuple[AxisGrid, ...]
    methods: tuple[str, ...]
    antialias: bool

    @property
    def work(self) -> float:
        pairs = zip(self.grids, self.methods, strict=True)
        return _separable_work(self.grids, [tap_count(*pair, self.antialias) for pair in pairs])

    def operation(self) -> Operation:
        return resize_operation(self.grids[::-1], self.methods[::-1], self.antialias)


@record
class AtPoints:
    """The point sampler, at the positions that a matrix gives."""

    matrix: Floats
    source_size: tuple[int, ...]
    size: tuple[int, ...]
    method: str
    antialias: bool
    margin: tuple[int, ...] = (0, 0, 0)

    @property
    def work(self) -> float:
        counts = affine.subsample_counts(self.matrix, self.method, self.antialias)
        return float(_POINT_WORK[self.method] * math.prod(counts.tolist()))

    def operation(self) -> Operation:
        return affine.warp_operation(
            self.matrix, self.source_size, self.size, self.method, self.antialias, self.margin
        )


@record
class SplinePrefilter:
    """The step that makes a B-spline's coefficients, for the point sampler to take next."""

    source_size: tuple[int, ...]
    work = _PREFILTER_WORK

    def operation(self) -> Operation:
        return Separable(tuple(map(spline_coefficients_table, self.source_size[::-1])))


@record
class Repeating:
    """The rule of `up3d`."""

    grids: tuple[AxisGrid, ...]
    work = 0

    def operation(self) -> Operation:
        return up3d_operation(self.grids[::-1])


@record
class Filtering:
    """The four steps of `upfirdn`."""

    axes: tuple[FilterAxis, ...]
    filters: tuple[Floats, ...]  # There is one 2-D filter, or a 1-D one for each of Z, Y and X.
    flip: bool
    gain: float

    @property
    def work(self) -> float:
        taps = [axis.taps / axis.up for axis in self.axes]
        if len(self.filters) == 1:
            # A 2-D filter's sums stay in registers, and take a third as long as a table's.
            return taps[0] * taps[1] / 3
        return _separable_work([axis.grid for axis in self.axes], taps)

    def operation(self) -> Operation:
        return upfirdn_operation(self.axes[::-1], self.filters, self.flip, self.gain)


def _separable_work(grids: Sequence[AxisGrid], taps: Sequence[float]) -> float:
    """One pass for each axis that sums, those that shrink most going first."""
    work, size = 0.0, 1.0
    for grid, count in sorted(zip(grids, taps, strict=True), key=lambda pair: abs(pair[0].step)):
        work += size * count if count > 1 else 0
        size *= grid.source_length / grid.length
    return work
