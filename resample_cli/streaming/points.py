"""The points to which a chain's fields take the voxels of an output. Triples are Z Y X."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.backends.base import Array, Backend, Place
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.curves import Floats
from resample_cli.core.points import Displace
from resample_cli.streaming.fields import NodeStore
from resample_cli.streaming.reach import Reach

_POINT = np.dtype(np.float64)
POINT_BYTES = 3 * _POINT.itemsize
# The usual step is taken from a few places along each axis.
_PROBED_SHARES = (0.25, 0.5, 0.75)


class PointMaker:
    """Moves points through one field after another, on the back end's device."""

    def __init__(
        self,
        moves: Sequence[Displace],
        stores: Sequence[NodeStore],
        matrices: Floats,
        backend: Backend,
        threads: int,
    ) -> None:
        """`matrices` act on the points afterwards."""
        self._stores, self._backend, self._threads = stores, backend, threads
        self.shape = moves[0].shape
        self.reach = Reach(moves, [store.extremes for store in stores], matrices)
        self._has_items = [len(move.base) > 1 for move in moves]
        # All items have the same points until a field comes after matrices of their own.
        self.shared_moves = (*self._has_items, True).index(True)
        self.is_shared = self.shared_moves == len(moves)
        self._kernels = [
            backend.prepare(move, store.dtype, _POINT, 3)
            for move, store in zip(
                [_with_rim(moves[0]), *map(_widened, moves[1:])], stores, strict=True
            )
        ]

    def shared(self, box: Box) -> Array | None:
        """As far as all items go together. A box may reach one voxel past the output."""
        return self._moved(box, None, range(self.shared_moves), 0)

    def own(self, box: Box, shared: Array | None, item: int) -> Array:
        """The rest of the way. The result's axes are [axis, z, y, x]."""
        return self._moved(box, shared, range(self.shared_moves, len(self._kernels)), item)

    def _moved(self, box: Box, points: Array | None, moves: range, item: int) -> Array:
        nodes, _ = self.reach.of_box(box) if moves else ([], None)
        z, y, x = (span.start + 1 for span in box)
        for number in moves:
            tile = self._backend.upload(self._stores[number].read(nodes[number], self._threads))
            moved = self._backend.empty((1, *boxes.shape_of(box), 3), _POINT)
            own = item * self._has_items[number]
            place = Place(boxes.corner(nodes[number]), (z, y, x), range(own, own + 1), points)
            self._kernels[number](tile, moved, place)
            points = moved[0].transpose(3, 0, 1, 2)
        return points

    def scratch_bytes(self, shape: Sequence[int]) -> int:
        """For a box of this shape: the points on both sides of a field, and its nodes."""
        shapes, _ = self.reach.of_shape(shape)
        nodes = max(
            3 * math.prod(own) * store.dtype.itemsize * (1 if store.memory_bytes else 2)
            for own, store in zip(shapes, self._stores, strict=True)
        )
        return nodes + min(len(self._stores), 3) * math.prod(shape) * POINT_BYTES

    def usual_steps(self) -> Floats:
        """The median way from one point to the next, with a column for each axis."""
        found = []
        for shares in itertools.product(_PROBED_SHARES, repeat=3):
            box = boxes.box_at((np.array(shares) * self.shape).astype(int).tolist(), (2, 2, 2))
            points = np.array(self.own(box, self.shared(box), 0).tolist())
            found.append(points[:, *np.eye(3, dtype=int)] - points[:, :1, 0, 0])
        steps = [each for each in found if np.isfinite(each).all()]
        return np.median(steps, axis=0) if steps else np.eye(3)


def _widened(move: Displace) -> Displace:
    return replace(move, shape=tuple(length + 2 for length in move.shape))


def _with_rim(move: Displace) -> Displace:
    """A kernel counts from 0, so the voxel before the output's first is given that index."""
    shift = np.eye(4)
    shift[:3, 3] = -1
    return replace(_widened(move), to_grid=move.to_grid @ shift, base=move.base @ shift)


def with_neighbours(box: Box, shape: Sequence[int]) -> Box:
    """What `volume_ratios` needs. Only an axis of one voxel must look past the output's edges."""
    return tuple(
        range(-1, 2) if length == 1 else range(max(span.start - 1, 0), min(span.stop + 1, length))
        for span, length in zip(box, shape, strict=True)
    )


def volume_ratios(points: Array) -> Array:
    """The absolute determinant of each point's Jacobian, by differences with its neighbours."""
    (a, b, c), (d, e, f), (g, h, i) = (_slopes(points, axis) for axis in (1, 2, 3))
    return np.abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))


def _slopes(points: Array, axis: int) -> Array:
    """They are central, but one-sided at an edge or beside a point that has no place."""
    steps = np.diff(points, axis=axis).astype(np.float32).swapaxes(0, axis)
    before, after = np.concatenate([steps[:1], steps]), np.concatenate([steps, steps[-1:]])
    if np.isnan(steps).any():
        np.copyto(before, after, where=np.isnan(before))
        np.copyto(after, before, where=np.isnan(after))
    before += after
    before /= 2
    return before.swapaxes(0, axis)
