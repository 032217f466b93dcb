"""The six things a back end can do, as plain data. Every triple is in Z Y X order.

An operation covers a whole image. `source_box` says what a box of its output draws on, and a
back end given that much computes the same bytes as it would from the whole image.
`source_extent` bounds the shape of that, for a box of a given shape wherever it lies.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.core.curves import CURVES
from resample_cli.core.records import record
from resample_cli.core.taps import Indices, TapTable

Triple = tuple[int, int, int]


# A float32 sum of 16-bit values errs by up to 1/512 with each term, so about this many roundings
# in one direction stay well under half a unit, even over a few steps in a row.
_MOST_FLOAT32_ROUNDINGS = 100


def sum_dtype(source: np.dtype[Any], target: np.dtype[Any], is_long: bool = False) -> np.dtype[Any]:
    """float32 where it holds every value of both types and the sum is short, else float64."""
    return np.result_type(source, target, np.float64 if is_long else np.float32)


def _roundings(weights: NDArray[Any]) -> float:
    """How many of a sum's roundings may add up.

    On a flat image, equal weights round the same way each time. The others mostly cancel.
    """
    terms = weights[weights != 0]
    return np.count_nonzero(terms[1:] == terms[:-1]) + len(terms) / 16


@record
class _Tabled:
    """An operation that has a tap table for each axis."""

    tables: tuple[TapTable, ...]

    @property
    def source_shape(self) -> tuple[int, ...]:
        return tuple(table.source_length for table in self.tables)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(table) for table in self.tables)

    def source_box(self, box: Box) -> Box:
        return tuple(table.source_span(span) for table, span in zip(self.tables, box, strict=True))

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(table.longest_span(n) for table, n in zip(self.tables, shape, strict=True))

    @property
    def has_long_sums(self) -> bool:
        return False

    def adjoint(self) -> Separable:
        return Separable(tuple(table.transposed() for table in self.tables))


class Gather(_Tabled):
    """Copy the bits of the voxel that each table's `first` names. `first` never falls."""


class Separable(_Tabled):
    """Apply each table along its axis, in any fixed order, and round once at the end."""

    @property
    def has_long_sums(self) -> bool:
        widest = (table.weights[table.count.argmax()] for table in self.tables)
        return sum(map(_roundings, widest)) > _MOST_FLOAT32_ROUNDINGS


class Largest(_Tabled):
    """Take the greatest of each output's taps, of which it has at least one. NaN is greatest.

    Both sides have one type, which is not float16.
    """


def tabled_operation(tables: Sequence[TapTable]) -> Gather | Separable:
    """Tables that only pick voxels need no arithmetic, and so keep every bit."""
    kind = Gather if all(table.only_picks for table in tables) else Separable
    return kind(tuple(tables))


@record
class Vote(_Tabled):
    """Pick the label whose taps have the largest sum of weight products. Integers only, S = 1.

    Weights are positive integers, and the three largest row sums multiply to under 2**63. A tie
    goes to the label at `nearest`, which is one of the taps, if that is tied; else the smallest.
    """

    nearest: tuple[Indices, ...]


@record
class Filter2D:
    """On every plane, out[o] = the sum over k of weights[k] * spread[o * down + k - pad].

    `spread[i * up]` is input i, and everything else is no tap. Nor is a weight of zero. Flip and
    gain are already in the weights. Pairs are in Y X order.
    """

    source_shape: tuple[int, ...]
    shape: tuple[int, ...]
    weights: NDArray[np.float64]
    up: tuple[int, int]
    down: tuple[int, int]
    pad: tuple[int, int]  # before the first sample; negative crops

    def source_box(self, box: Box) -> Box:
        spans = [box[0]]
        for axis, span in enumerate(box[1:]):
            up, down, pad = self.up[axis], self.down[axis], self.pad[axis]
            last_input = self.source_shape[axis + 1] - 1
            first = min(max(-((pad - span[0] * down) // up), 0), last_input)
            last = (span[-1] * down + self.weights.shape[axis] - 1 - pad) // up
            spans.append(range(first, min(max(last, first), last_input) + 1))
        return tuple(spans)

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        reach = (np.array(shape[1:]) - 1) * self.down + self.weights.shape
        return (shape[0], *np.minimum(-(-reach // self.up), self.source_shape[1:]).tolist())

    @property
    def has_long_sums(self) -> bool:
        return _roundings(self.weights) / (self.up[0] * self.up[1]) > _MOST_FLOAT32_ROUNDINGS

    def adjoint(self) -> Filter2D:
        rows, columns = self.weights.shape
        pad = (rows - 1 - self.pad[0], columns - 1 - self.pad[1])
        flipped = np.flip(self.weights).copy()
        return Filter2D(self.shape, self.source_shape, flipped, self.down, self.up, pad)


# Warp positions are integers in units of 2**-32 voxel, so tiles and back ends agree on them.
POSITION_BITS = 32
SNAP_VOXELS = 1e-4
SNAP_UNITS = int(SNAP_VOXELS * 2**POSITION_BITS)
WARP_LABEL_BITS = 12


@record
class Warp:
    """The point sampler: sample the input on a rotated or sheared grid.

    Output o has its centre at origin + matrix @ o. Any position within SNAP_VOXELS of a whole or
    half voxel moves onto it, coordinate by coordinate. A centre under -0.5 or from n - 0.5 up
    gives `fill` or, with `holds_edges`, has that coordinate moved onto the edge voxel. Then:

    nearest  copies the bits at floor(centre + 0.5).
    a curve  averages the sub-samples at centre + half_steps @ (2 * j + 1 - subsamples), for
        all j < subsamples, each snapped and then clamped to [-0.5, n - 0.5]. Taps outside the
        input are dropped and the rest renormalised; a weight of zero is no tap.
    label  votes as `Vote` does over the linear taps of all sub-samples, each clamped to
        [0, n - 1]. Along an axis the upper tap weighs the fraction rounded half up to
        WARP_LABEL_BITS bits, and the lower one the rest of 2**WARP_LABEL_BITS.

    The first and last `margin` voxels of an axis lie past the edges that are meant above, and
    serve only as taps.
    """

    source_shape: tuple[int, ...]
    shape: tuple[int, ...]
    matrix: Indices  # [source axis, output axis]
    origin: Indices
    method: str  # It is nearest, label, or a key of CURVES.
    subsamples: tuple[int, ...]
    half_steps: Indices  # [source axis, output axis]: half the distance between sub-samples
    fill: int | float  # It is a value of the output's type.
    margin: tuple[int, ...] = (0, 0, 0)
    holds_edges: bool = False

    def source_box(self, box: Box) -> Box:
        ends = self.matrix[:, :, None] * np.array([(span[0], span[-1]) for span in box])
        centres = self.origin + np.array([ends.min(axis=2), ends.max(axis=2)]).sum(axis=2)
        if self.holds_edges:
            first, last = np.array(self.margin), np.subtract(self.source_shape, self.margin) - 1
            centres[0] = np.minimum(centres[0], last << POSITION_BITS)
            centres[1] = np.maximum(centres[1], first << POSITION_BITS)
        low, high = (centres + np.outer((-1, 1), self._spread)) >> POSITION_BITS
        radius = self._radius
        # Positions beyond an edge are clamped to it, and so still draw on the voxels there.
        return tuple(
            range(max(min(a + 1, n - margin) - radius, 0), min(max(b, margin) + radius + 1, n))
            for a, b, n, margin in zip(
                low.tolist(), high.tolist(), self.source_shape, self.margin, strict=True
            )
        )

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        reach = (np.abs(self.matrix) @ (np.array(shape) - 1) + 2 * self._spread) >> POSITION_BITS
        return tuple(np.minimum(reach + 2 * self._radius + 1, self.source_shape).tolist())

    @property
    def sums(self) -> bool:
        return self.method in CURVES

    @property
    def has_long_sums(self) -> bool:
        return math.prod(self.subsamples) > _MOST_FLOAT32_ROUNDINGS

    @property
    def label_bits(self) -> int:
        """0 unless it votes."""
        return WARP_LABEL_BITS if self.method == "label" else 0

    @property
    def _radius(self) -> int:
        return int(CURVES[self.method].radius) if self.sums else 1

    @property
    def _spread(self) -> Indices:
        """How far the outermost sub-samples lie from their centre."""
        return np.asarray(np.abs(self.half_steps) @ (np.array(self.subsamples) - 1))


Operation = Gather | Separable | Largest | Vote | Filter2D | Warp
