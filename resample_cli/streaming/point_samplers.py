"""The samplers for a chain of transforms. Boxes are Z Y X."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from resample_cli.backends.base import Array, Backend, Place
from resample_cli.backends.voxels import Voxels
from resample_cli.core import affine, boxes
from resample_cli.core.boxes import Box
from resample_cli.core.points import fixed_point
from resample_cli.planning.samplings import AtPoints
from resample_cli.streaming.fields import NodeStore
from resample_cli.streaming.losses import Losses
from resample_cli.streaming.points import POINT_BYTES, PointMaker, volume_ratios, with_neighbours
from resample_cli.streaming.samplers import Duties, WholeSampler

# The slopes of a point, and the products of its determinant, take this much while they are found.
_RATIO_BYTES = 5 * POINT_BYTES


class LoadedFields(NamedTuple):
    """A plan's fields, and what its sampler may use besides."""

    stores: Sequence[NodeStore] = ()
    spare_bytes: int = 0
    threads: int = 1


class MatrixSampler(WholeSampler):
    """For a chain of matrices alone."""

    def __init__(
        self, sampling: AtPoints, stored: Voxels, duties: Duties, backend: Backend
    ) -> None:
        super().__init__(
            sampling, replace(stored, has_gains=bool(sampling.mapping.gain)), duties, backend
        )
        self._gains = None
        if sampling.mapping.gain:
            gains = sampling.mapping.gain * np.abs(np.linalg.det(sampling.matrices))
            self._gains = backend.upload(gains.reshape(-1, 1, 1, 1, 1))

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None:
        if self._gains is not None:
            own = self._gains[place.items.start : place.items.stop]
            place = place._replace(gains=own if place.gains is None else own * place.gains)
        super().__call__(source, target, place, losses)


class _Tile(NamedTuple):
    """The points of a box, and the gain of each."""

    points: Array | None
    gains: Array | None = None


class FieldSampler:
    """Works out a tile of points, and samples at them. Later volumes use the same points again."""

    def __init__(
        self,
        sampling: AtPoints,
        stored: Voxels,
        duties: Duties,
        backend: Backend,
        fields: LoadedFields,
    ) -> None:
        self._backend, self._spare_bytes = backend, fields.spare_bytes
        last = affine.in_zyx(sampling.matrices)
        self._maker = PointMaker(sampling.moves(), fields.stores, last, backend, fields.threads)
        steps = self._maker.usual_steps()[::-1, ::-1] if sampling.antialias else np.eye(3)
        self._sampler = MatrixSampler(replace(sampling, point_steps=steps), stored, duties, backend)
        self._warp = replace(sampling, point_steps=steps).operation()
        self._has_gains = bool(sampling.mapping.gain)
        self._kept: dict[Box, _Tile] = {}

    def source_box(self, box: Box) -> Box:
        _, ends = self._maker.reach.of_box(box)
        return self._warp.inputs_around(*fixed_point(ends))

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        _, width = self._maker.reach.of_shape(shape)
        return self._warp.extent_around(fixed_point(width))

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        shape = [length + 2 * self._has_gains for length in target_shape[1:4]]
        ratios = math.prod(shape) * _RATIO_BYTES * self._has_gains
        return (
            self._maker.scratch_bytes(shape)
            + ratios
            + self._sampler.scratch_bytes(source_shape, target_shape)
        )

    def setup_cost(self, shape: Sequence[int]) -> int:
        return 0

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None:
        box = boxes.box_at(place.target, target.shape[1:4])
        shared, maker = self._shared(box), self._maker
        if maker.is_shared:
            self._sampler(source, target, place._replace(**shared._asdict()), losses)
            return
        for number in range(len(target)):
            item = place.items[number % len(place.items)]
            tile = self._finished(box, maker.own(self._needed(box), shared.points, item))
            last = item * (len(self._warp.matrices) > 1)
            own = Place(place.source, place.target, range(last, last + 1), *tile)
            self._sampler(source[number, None], target[number, None], own, losses)

    def _shared(self, box: Box) -> _Tile:
        """Volumes go through their boxes in turn, so it is the first that are worth keeping."""
        if box in self._kept:
            return self._kept[box]
        points = self._maker.shared(self._needed(box))
        tile = self._finished(box, points) if self._maker.is_shared else _Tile(points)
        nbytes = boxes.size_of(self._needed(box)) * (POINT_BYTES + 4 * self._has_gains)
        if nbytes <= self._spare_bytes:
            self._backend.finish()
            self._kept[box], self._spare_bytes = tile, self._spare_bytes - nbytes
        return tile

    def _needed(self, box: Box) -> Box:
        return with_neighbours(box, self._maker.shape) if self._has_gains else box

    def _finished(self, box: Box, points: Array) -> _Tile:
        inside = boxes.slices(box, self._needed(box))
        gains = volume_ratios(points)[inside][..., None] if self._has_gains else None
        return _Tile(points[:, *inside], gains)
