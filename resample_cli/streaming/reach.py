"""Where a chain may take a box of the output, known without moving a single point.

The points of a box lie within some *slack* of where one matrix would put them. A link's matrix
acts on that matrix and on the slack, and its field adds to the slack as much as its nodes differ
around there. Triples are Z Y X.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.curves import Floats
from resample_cli.core.points import Displace
from resample_cli.streaming.fields import Extremes

# This covers the rounding of positions, in voxels or in nodes.
_ROUNDING = 1e-3
_FARTHEST = 2.0**29


class _Cloud(NamedTuple):
    """The points at middle + edges @ s + e, where |s| is at most 1 and |e| at most the slack."""

    middle: Floats
    edges: Floats
    slack: Floats

    @classmethod
    def of(cls, box: Box) -> _Cloud:
        radius = (np.array(boxes.shape_of(box)) - 1) / 2
        return cls(radius + boxes.corner(box), np.diag(radius), np.zeros(3))

    @property
    def radius(self) -> Floats:
        return np.asarray(np.abs(self.edges).sum(axis=1) + self.slack + _ROUNDING)

    @property
    def ends(self) -> Floats:
        return (self.middle + np.outer((-1, 1), self.radius)).clip(-_FARTHEST, _FARTHEST)


class _Matrices:
    """The 3x4 matrices of all items, as their mean and the most that one strays from it."""

    def __init__(self, matrices: Floats, everywhere: _Cloud) -> None:
        self._mean = matrices.mean(axis=0)
        strays = matrices - self._mean
        at_middle = np.abs(strays @ (*everywhere.middle, 1))
        self._stray = (at_middle + np.abs(strays[..., :3]) @ everywhere.radius).max(axis=0)

    def __call__(self, cloud: _Cloud) -> _Cloud:
        linear = self._mean[:, :3]
        slack = np.abs(linear) @ cloud.slack + self._stray
        return _Cloud(self._mean @ (*cloud.middle, 1), linear @ cloud.edges, slack)


class _Passage:
    """What one field does to clouds that lie within `everywhere`."""

    def __init__(self, move: Displace, extremes: Extremes, everywhere: _Cloud) -> None:
        self._move, self._extremes = move, extremes
        self._to_grid, self._base = (_Matrices(m, everywhere) for m in (move.to_grid, move.base))
        in_grid = self._to_grid(everywhere)
        self._overall = np.nan_to_num(extremes.within(self._nodes(in_grid)))
        self._least_width = np.abs(self._overall).max(axis=0) * self._meets_zero(in_grid)

    def of_box(self, cloud: _Cloud) -> tuple[Box, _Cloud]:
        """The nodes that it draws on, and where it goes."""
        in_grid = self._to_grid(cloud)
        ends = self._extremes.within(nodes := self._nodes(in_grid))
        low, high = np.where(np.isnan(ends), self._overall[0], ends)
        if self._meets_zero(in_grid):
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        return nodes, self._moved(cloud, (low + high) / 2, (high - low) / 2)

    def of_shape(self, cloud: _Cloud) -> tuple[tuple[int, ...], _Cloud]:
        """Upper bounds on both, for a cloud of this size that lies anywhere."""
        width = np.minimum(2 * self._to_grid(cloud).radius, _FARTHEST).astype(np.int64)
        shape = tuple(
            np.minimum(width + 2 * self._move.degree + 1, self._move.source_shape).tolist()
        )
        widest = np.maximum(self._extremes.widest(shape), self._least_width)
        return shape, self._moved(cloud, np.zeros(3), widest / 2)

    def _nodes(self, in_grid: _Cloud) -> Box:
        spare = self._move.degree - 1
        ends = np.floor(in_grid.ends).astype(np.int64) + np.array([[-spare], [1 + spare]])
        first, last = ends.clip(0, np.subtract(self._move.source_shape, 1)).tolist()
        return tuple(range(a, b + 1) for a, b in zip(first, last, strict=True))

    def _meets_zero(self, in_grid: _Cloud) -> bool:
        """Whether a point may lie where the field moves nothing, or has taps that count as zero."""
        move, (low, high) = self._move, in_grid.ends
        leaves = (low < move.low) | (high > move.high)
        lengths, inset = np.array(move.source_shape), (move.degree - 1) / 2
        first, last = np.maximum(low, move.low), np.minimum(high, move.high)
        lacks_taps = (lengths > 1) & ((first < inset) | (last > lengths - 1 - inset))
        return bool((leaves.any() and not move.fills_outside) or (inset and lacks_taps.any()))

    def _moved(self, cloud: _Cloud, middle: Floats, radius: Floats) -> _Cloud:
        base, mix = self._base(cloud), self._move.mix
        return _Cloud(base.middle + mix @ middle, base.edges, base.slack + np.abs(mix) @ radius)


class Reach:
    """For a chain of fields that ends in these matrices."""

    def __init__(
        self, moves: Sequence[Displace], extremes: Sequence[Extremes], matrices: Floats
    ) -> None:
        # Differences between points are taken one voxel past the output's edges.
        cloud = _Cloud.of(tuple(range(-1, length + 1) for length in moves[0].shape))
        self._passages = []
        for move, each in zip(moves, extremes, strict=True):
            self._passages.append(passage := _Passage(move, each, cloud))
            _, cloud = passage.of_box(cloud)
        self._matrices = _Matrices(matrices, cloud)

    def of_box(self, box: Box) -> tuple[list[Box], Floats]:
        """The nodes of each field, and the least and the greatest position in the input."""
        cloud, nodes = _Cloud.of(box), []
        for passage in self._passages:
            own, cloud = passage.of_box(cloud)
            nodes.append(own)
        return nodes, self._matrices(cloud).ends

    def of_shape(self, shape: Sequence[int]) -> tuple[list[tuple[int, ...]], Floats]:
        """For any box of this shape: bounds on the nodes' shapes, and on the positions' spread."""
        cloud, shapes = _Cloud.of(boxes.whole(shape)), []
        for passage in self._passages:
            own, cloud = passage.of_shape(cloud)
            shapes.append(own)
        return shapes, np.minimum(2 * self._matrices(cloud).radius + _ROUNDING, 2 * _FARTHEST)
