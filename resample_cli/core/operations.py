"""The six things a back end can do, as plain data. Every triple is in Z Y X order.

An operation covers a whole image. `source_box` says what a box of its output draws on, and a
back end given that much computes the same bytes as it would from the whole image.
`source_extent` bounds the shape of that, for a box of a given shape wherever it lies.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.core.points import Displace, Warp
from resample_cli.core.records import record
from resample_cli.core.taps import MOST_FLOAT32_ROUNDINGS, Indices, TapTable

Triple = tuple[int, int, int]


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
        return sum(map(_roundings, widest)) > MOST_FLOAT32_ROUNDINGS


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
        return _roundings(self.weights) / (self.up[0] * self.up[1]) > MOST_FLOAT32_ROUNDINGS

    def adjoint(self) -> Filter2D:
        rows, columns = self.weights.shape
        pad = (rows - 1 - self.pad[0], columns - 1 - self.pad[1])
        flipped = np.flip(self.weights).copy()
        return Filter2D(self.shape, self.source_shape, flipped, self.down, self.up, pad)


Operation = Gather | Separable | Largest | Vote | Filter2D | Warp | Displace
