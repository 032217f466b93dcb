"""The operations on points: sampling an image at them, and moving them by a field.

Triples are in Z Y X order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.curves import CURVES, PREFILTER_RADIUS, Floats, curve_methods
from resample_cli.core.records import cached_property, record
from resample_cli.core.taps import MOST_FLOAT32_ROUNDINGS, Indices

# Warp positions are integers in units of 2**-32 voxel, so tiles and back ends agree on them.
POSITION_BITS = 32
WARP_LABEL_BITS = 12
POINT_METHODS = ("nearest", *curve_methods(), "label")


@record
class Warp:
    """The point sampler: sample the input at any positions.

    An output's centre is matrix @ (p, 1), where p is its own index or, with a `point_type`, the
    point that the call gives it. Any position within `snap` of a whole or half voxel moves onto
    it, coordinate by coordinate. A centre under -0.5 or from n - 0.5 up gives `fill` or, with
    `holds_edges`, has that coordinate moved onto the edge voxel. A NaN always gives `fill`. Then:

    nearest  copies the bits at floor(centre + 0.5).
    a curve  averages the sub-samples at centre + half_steps @ (2 * j + 1 - subsamples), for
        all j < subsamples, each snapped and then clamped to [-0.5, n - 0.5]. Taps outside the
        input are dropped and the rest renormalised; a weight of zero is no tap.
    spline  is the curve b-spline, on the input's coefficients and those just past its edges.
    label  votes as `Vote` does over the linear taps of all sub-samples, each clamped to
        [0, n - 1]. Along an axis the upper tap weighs the fraction rounded half up to
        WARP_LABEL_BITS bits, and the lower one the rest of 2**WARP_LABEL_BITS.

    The first and last `margin` voxels of an axis lie past the edges that are meant above, and
    serve only as taps.
    """

    source_shape: tuple[int, ...]
    shape: tuple[int, ...]
    matrices: Indices  # Its axes are [item, source axis, 4], and a call says which items it takes.
    method: str  # It is nearest, label, or a key of CURVES.
    subsamples: tuple[int, ...]
    half_steps: Indices  # It is half the way between sub-samples: [item, source axis, output axis].
    snap: int
    fill: int | float = 0  # It is a value of the output's type.
    margin: tuple[int, ...] = (0, 0, 0)
    holds_edges: bool = False
    point_type: np.dtype[Any] | None = None

    def source_box(self, box: Box) -> Box:
        """For all items. With points, only their maker knows, and asks `inputs_around`."""
        if self.point_type is not None:
            return boxes.whole(self.source_shape)
        return self.inputs_around(*_ends(self.matrices, box))

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        if self.point_type is not None:
            return self.source_shape
        return self.extent_around(
            np.abs(self.matrices[0, :, :3]) @ np.subtract(shape, 1) + self._drift
        )

    def inputs_around(self, low: Indices, high: Indices) -> Box:
        """All that is drawn on by the centres from `low` to `high`."""
        if self.holds_edges:
            first, last = np.array(self.margin), np.subtract(self.source_shape, self.margin) - 1
            low = np.minimum(low, last << POSITION_BITS)
            high = np.maximum(high, first << POSITION_BITS)
        low, high = (low - self._spread) >> POSITION_BITS, (high + self._spread) >> POSITION_BITS
        radius = self._radius
        # Positions beyond an edge are clamped to it, and so still draw on the voxels there.
        return tuple(
            range(max(min(a + 1, n - margin) - radius, 0), min(max(b, margin) + radius + 1, n))
            for a, b, n, margin in zip(
                low.tolist(), high.tolist(), self.source_shape, self.margin, strict=True
            )
        )

    def extent_around(self, width: Indices) -> tuple[int, ...]:
        """An upper bound on the shape of `inputs_around`, for centres this far apart."""
        reach = (width + 2 * self._spread) >> POSITION_BITS
        return tuple(np.minimum(reach + 2 * self._radius + 1, self.source_shape).tolist())

    @property
    def sums(self) -> bool:
        return self.method in CURVES

    @property
    def has_long_sums(self) -> bool:
        return math.prod(self.subsamples) > MOST_FLOAT32_ROUNDINGS

    @property
    def label_bits(self) -> int:
        """0 unless it votes."""
        return WARP_LABEL_BITS if self.method == "label" else 0

    @property
    def _radius(self) -> int:
        if self.method == "spline":
            return PREFILTER_RADIUS + int(CURVES["b-spline"].radius)
        return int(CURVES[self.method].radius) if self.sums else 1

    @cached_property
    def _spread(self) -> Indices:
        """How far the outermost sub-samples lie from their centre."""
        return np.asarray((np.abs(self.half_steps) @ np.subtract(self.subsamples, 1)).max(axis=0))

    @cached_property
    def _drift(self) -> Indices:
        """How far apart the items may put one output."""
        low, high = _ends(self.matrices - self.matrices[0], boxes.whole(self.shape))
        return high - low


def _ends(matrices: Indices, box: Box) -> tuple[Indices, Indices]:
    """The least and the greatest position that any of the matrices gives an index of the box."""
    terms = matrices[..., None] * np.array([*((span[0], span[-1]) for span in box), (1, 1)])
    return terms.min(axis=3).sum(axis=2).min(axis=0), terms.max(axis=3).sum(axis=2).max(axis=0)


def fixed_point(voxels: Floats) -> Indices:
    return np.ascontiguousarray(np.rint(voxels * 2.0**POSITION_BITS), np.int64)


@record
class Displace:
    """Move points by a field, as `transforms.links.Deformation` defines, all in float64.

    The source holds the field's nodes, and the target the moved points, each as three samples. A
    point starts as its own index or, with a `point_type`, as the one that the call gives it. One
    that gets no place becomes NaN.
    """

    source_shape: tuple[int, ...]
    shape: tuple[int, ...]
    to_grid: Floats  # Its axes are [item, 3, 4], and so are those of `base`.
    base: Floats
    mix: Floats
    degree: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    fills_outside: bool
    point_type: np.dtype[Any] | None = None
    has_long_sums = False

    def source_box(self, box: Box) -> Box:
        """Only the maker of the points knows better."""
        return boxes.whole(self.source_shape)

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        return self.source_shape

    def as_table(self) -> Floats:
        """A row for each item, laid out as the kernels' `Move`."""
        shared = np.concatenate([self.mix.ravel(), self.low, self.high])
        own = [each.reshape(len(each), -1) for each in (self.to_grid, self.base)]
        return np.hstack([*own, np.tile(shared, (len(self.base), 1))])
