"""Samplers: a sampling with its kernels, on tiles of [batch, z, y, x, sample]. Boxes are Z Y X."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Protocol

from resample_cli.backends import voxels
from resample_cli.backends.base import Array, Backend, Kernel, Place
from resample_cli.backends.holes import HoleRule
from resample_cli.backends.voxels import Voxels
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.core.resize import OVERSHOOTING
from resample_cli.core.taps import check_table_size
from resample_cli.planning.fingerprint import fingerprint
from resample_cli.planning.samplings import Sampling, TabledSampling
from resample_cli.streaming.losses import Losses, SaturationAudit, SpreadAudit

# A table of up to this many numbers is built whole. A longer axis is cut into *stretches*, each
# with a table of the smaller size, and only the last few of their kernels are kept.
_MOST_WHOLE_ENTRIES, _STRETCH_ENTRIES, _KEPT_STRETCHES = 1 << 19, 1 << 17, 6
# A row of a table holds this many numbers besides its weights.
_ROW_ENTRIES = 3
# Building a stretch's kernel takes about as long as reading this many bytes.
_STRETCH_COST_BYTES = 32 << 20


@record
class Duties:
    """What a step must do about values, besides what its `Voxels` say."""

    has_holes: bool = False  # The plan's input can hold NaN, or has a nodata value.
    skips_holes: bool = False
    weighs_by_alpha: bool = True
    is_first: bool = True
    is_last: bool = True
    saturating_ends: tuple[bool, bool] = (False, False)


class Sampler(Protocol):
    """Computes any box of one sampling's output."""

    def source_box(self, box: Box) -> Box: ...

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        """An upper bound on the shape of `source_box`, for boxes of this shape."""

    def scratch_bytes(
        self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]
    ) -> int: ...

    def setup_cost(self, shape: Sequence[int]) -> int:
        """What a box of this shape takes besides reading and summing, counted in bytes read."""

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None: ...


def table_sampler(
    sampling: TabledSampling, stored: Voxels, duties: Duties, backend: Backend
) -> Sampler:
    pairs = zip(sampling.size, sampling.tap_counts(), strict=True)
    is_long = any(length * (taps + _ROW_ENTRIES) > _MOST_WHOLE_ENTRIES for length, taps in pairs)
    return (_StretchSampler if is_long else WholeSampler)(sampling, stored, duties, backend)


class WholeSampler:
    """One kernel serves the whole image."""

    def __init__(
        self, sampling: Sampling, stored: Voxels, duties: Duties, backend: Backend
    ) -> None:
        operation = sampling.operation()
        self._operations = [operation]
        self._audits: list[SaturationAudit | SpreadAudit] = []
        holes, blends = None, not voxels.only_copies(operation)
        hands_on_strands = duties.skips_holes and not (duties.is_first and duties.is_last)
        if duties.has_holes and sampling.methods and (blends or hands_on_strands):
            nearest = sampling.with_methods(lambda method: "nearest").operation()
            self._operations.append(nearest)
            if duties.skips_holes:
                fallback = sampling.with_methods(lambda m: "linear" if m in OVERSHOOTING else m)
                self._operations.append(fallback.operation())
                # A sum of what is left is still a total, and scaling it up would invent counts.
                renormalises = "sum" not in sampling.methods
                holes = HoleRule(
                    self._operations[-1], nearest, renormalises, duties.is_first, duties.is_last
                )
            else:
                self._audits.append(SpreadAudit(backend, operation, nearest, stored.source))

        def prepare(each: Voxels) -> Kernel:
            return voxels.prepare(backend, operation, each, holes)

        self._kernel = prepare(stored)
        if any(duties.saturating_ends):
            self._audits.append(SaturationAudit(backend, prepare, stored, duties.saturating_ends))

    def source_box(self, box: Box) -> Box:
        return boxes.hull(*(operation.source_box(box) for operation in self._operations))

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        own, *others = self._operations
        extents = zip(own.source_extent(shape), own.source_shape, strict=True)
        # The voxel that `nearest` takes can lie one beside the operation's own taps.
        return tuple(min(extent + bool(others), length) for extent, length in extents)

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return max(
            each.scratch_bytes(source_shape, target_shape) for each in (self._kernel, *self._audits)
        )

    def setup_cost(self, shape: Sequence[int]) -> int:
        return 0

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None:
        self._kernel(source, target, place)
        for audit in self._audits:
            audit(source, target, place, losses)


class _StretchSampler:
    """Builds a kernel for each stretch of a long axis when needed. Equal stretches share one."""

    def __init__(
        self, sampling: TabledSampling, stored: Voxels, duties: Duties, backend: Backend
    ) -> None:
        self._sampling, self._others = sampling, (stored, duties, backend)
        self._shape = sampling.size[::-1]
        self._stretch = tuple(self._stretch_length(axis) for axis in (2, 1, 0))
        self._kept: OrderedDict[str, WholeSampler] = OrderedDict()
        self._first, _ = self._sampler_of(boxes.whole(self._stretch))

    def _stretch_length(self, axis: int) -> int:
        grid, taps = self._sampling.axis_grids()[axis], self._sampling.tap_counts()[axis]
        check_table_size(grid.length, math.ceil(taps))
        length = max(int(_STRETCH_ENTRIES / (taps + _ROW_ENTRIES)), 1)
        # Positions repeat with the step's denominator, and stretches of whole periods are equal.
        period = grid.step.denominator
        return min(length - length % period or length, grid.length)

    def source_box(self, box: Box) -> Box:
        return tuple(self._sampling.inputs_of(2 - axis, span) for axis, span in enumerate(box))

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        extents = []
        for axis, (grid, length) in enumerate(
            zip(self._sampling.axis_grids(), shape[::-1], strict=True)
        ):
            # An output that is held on an edge can lie a further step from its neighbour.
            span = (length - (grid.held is None)) * abs(grid.step) + 2 * self._sampling.reach(axis)
            extents.append(min(math.floor(span) + 1, grid.source_length))
        return tuple(extents[::-1])

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        part = tuple(map(min, target_shape[1:4], self._stretch))
        source = (source_shape[0], *self.source_extent(part), source_shape[-1])
        return self._first.scratch_bytes(source, (target_shape[0], *part, target_shape[-1]))

    def setup_cost(self, shape: Sequence[int]) -> int:
        """Tiles that span an image's planes, or its rows, come back to each stretch many times."""
        counts = boxes.block_counts(self._shape, self._stretch)
        if math.prod(counts[1:]) <= _KEPT_STRETCHES:
            return 0
        touched = math.prod(max(n / side, 1) for n, side in zip(shape, self._stretch, strict=True))
        return int(touched * _STRETCH_COST_BYTES)

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None:
        source_box = boxes.box_at(place.source, source.shape[1:4])
        box = boxes.box_at(place.target, target.shape[1:4])
        for stretch in self._stretches_in(box):
            sampler, inputs = self._sampler_of(stretch)
            part = boxes.overlap(box, stretch)
            held = boxes.overlap(source_box, inputs)
            within = boxes.relative(held, inputs), boxes.relative(part, stretch)
            own = Place(boxes.corner(within[0]), boxes.corner(within[1]))
            tiles = source[:, *boxes.slices(held, source_box)], target[:, *boxes.slices(part, box)]
            sampler(*tiles, own, losses)

    def _stretches_in(self, box: Box) -> Iterator[Box]:
        for index in itertools.product(*boxes.blocks_touched(box, self._stretch)):
            yield boxes.block_at(index, self._stretch, self._shape)

    def _sampler_of(self, stretch: Box) -> tuple[WholeSampler, Box]:
        """With the box that it takes for its whole input."""
        inputs = self.source_box(stretch)
        part = self._sampling.part(stretch[::-1], inputs[::-1])
        key = fingerprint(part)
        if key not in self._kept:
            if len(self._kept) == _KEPT_STRETCHES:
                self._kept.popitem(last=False)
            self._kept[key] = WholeSampler(part, *self._others)
        self._kept.move_to_end(key)
        return self._kept[key], inputs
