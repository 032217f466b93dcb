"""The steps of a plan, with their kernels ready. Boxes follow the output's order of axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.backends.base import Array, Backend, Place
from resample_cli.backends.holes import STRANDS
from resample_cli.backends.voxels import Voxels
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.operations import sum_dtype
from resample_cli.core.values import SampleType
from resample_cli.formats.base import Reader
from resample_cli.formats.image import Image
from resample_cli.planning.plan import Plan, ValuePolicy
from resample_cli.planning.samplings import AtPoints, Sampling, TabledSampling
from resample_cli.streaming.losses import Losses, saturating_ends
from resample_cli.streaming.point_samplers import FieldSampler, LoadedFields, MatrixSampler
from resample_cli.streaming.samplers import Duties, Sampler, table_sampler
from resample_cli.streaming.source_view import SourceView


def prepare_steps(
    plan: Plan, reader: Reader, target: Image, backend: Backend, fields: LoadedFields
) -> list[Step]:
    """A step for each sampling. Values stay unrounded from the first step to the last."""
    view = SourceView(
        reader.image,
        target.axes,
        reader.chunk,
        reader.is_sequential,
        plan.part,
        plan.arrangement,
        reader.array,
    )
    source, values = view.image, plan.values
    target = replace(target, straight_alpha=source.straight_alpha)
    has_holes = source.dtype.kind in "fc" or sample_type(source).hole is not None
    blends = not any({"sum", "max"} & set(sampling.methods) for sampling in plan.samplings)
    duties = Duties(has_holes, has_holes and values.ignores_nan, blends, is_last=False)
    steps = []
    for sampling in plan.samplings[:-1]:
        between = _intermediate(source, target, sampling, values, duties)
        early = ValuePolicy(keeps_constants=values.keeps_constants)
        steps.append(Step(sampling, view, between, None, early, duties, backend, fields))
        view, duties = (
            SourceView(between, target.axes, is_sequential=True),
            replace(duties, is_first=False),
        )

    ends = (False, False)
    if not values.are_labels and values.rescale is None and not values.is_rescaled:
        overshoots = any(sampling.overshoots for sampling in plan.samplings)
        ends = saturating_ends(
            sample_type(source), sample_type(target), overshoots, values.keeps_range
        )
    duties = replace(duties, is_last=True, saturating_ends=ends)
    return [
        *steps,
        Step(plan.samplings[-1], view, target, plan.covered, values, duties, backend, fields),
    ]


def _intermediate(
    source: Image, target: Image, sampling: Sampling, values: ValuePolicy, duties: Duties
) -> Image:
    """What one step hands to the next: floats, with alpha multiplied in and NaN for holes."""
    lengths = dict(zip("XYZ", sampling.size, strict=True))
    lengths["S"] = target.length("S") * (STRANDS if duties.skips_holes else 1)
    return replace(
        source,
        axes=target.axes,
        shape=tuple(lengths.get(axis, target.length(axis)) for axis in target.axes),
        dtype=sum_dtype(source.dtype, target.dtype),
        # Weights that do not add up to 1 act on the intercept too, so the first step adds it.
        intercept=source.intercept if values.keeps_constants else 0.0,
        straight_alpha=None,
        nodata=None if source.nodata is None else np.nan,
    )


def _sampler(
    sampling: Sampling, stored: Voxels, duties: Duties, backend: Backend, fields: LoadedFields
) -> Sampler:
    if isinstance(sampling, TabledSampling):
        return table_sampler(sampling, stored, duties, backend)
    assert isinstance(sampling, AtPoints)
    if sampling.fields:
        return FieldSampler(sampling, stored, duties, backend, fields)
    return MatrixSampler(sampling, stored, duties, backend)


def sample_type(image: Image) -> SampleType:
    return SampleType(image.dtype, image.slope, image.intercept, image.nodata, image.straight_alpha)


class Step:
    """One sampling, laid over all the axes of an image."""

    def __init__(
        self,
        sampling: Sampling,
        view: SourceView,
        target: Image,
        covered_xyz: Sequence[range] | None,
        values: ValuePolicy,
        duties: Duties,
        backend: Backend,
        fields: LoadedFields,
    ) -> None:
        self.view, self.source, self.target = view, view.image, target
        self.voxels = Voxels(
            sample_type(self.source),
            sample_type(target),
            samples=min(self.source.length("S"), target.length("S")),
            are_labels=values.are_labels,
            keeps_constants=values.keeps_constants,
            fill=values.fill,
            weighs_by_alpha=duties.weighs_by_alpha,
            clip=(0, 1) if values.is_rescaled and target.dtype.kind == "f" else values.clip,
        )
        fields = fields._replace(spare_bytes=fields.spare_bytes // len(values.rescale or [None]))
        # There is one for all channels, unless each is rescaled from bounds of its own.
        self._samplers = [
            _sampler(sampling, replace(self.voxels, rescale=bounds), duties, backend, fields)
            for bounds in values.rescale or [None]
        ]
        self._zyx = [target.axes.index(axis) for axis in "ZYX"]
        self._size_zyx = sampling.size[::-1]
        self._channel = target.axes.index("C") if len(self._samplers) > 1 else None
        axis = sampling.mapping.volume_axis if isinstance(sampling, AtPoints) else None
        self._volumes = target.axes.index(axis) if axis else None
        self._others = [a for a in range(len(target.axes) - 1) if a not in self._zyx]
        self.covered = boxes.whole(target.shape)
        if covered_xyz is not None:
            self.covered = self._with_zyx(self.covered, covered_xyz[::-1])

    def source_box(self, box: Box) -> Box:
        return self._in_source(box, self._samplers[0].source_box(self._sampled_box(box)))

    def source_region(self, region: Box) -> Box:
        """What a region of the output draws on. If it is all fill, one voxel's input stands in."""
        inside = boxes.overlap(region, self.covered)
        sampled = self._sampled_box(inside) if all(inside) else boxes.whole((1, 1, 1))
        return self._in_source(region, self._samplers[0].source_box(sampled))

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        """An upper bound on the shape of `source_box`, for boxes of this shape."""
        extent = self._samplers[0].source_extent(self._sampled_shape(shape))
        return boxes.shape_of(self._in_source(boxes.whole(shape), boxes.whole(extent)))

    def read_cost(self, shape: Sequence[int]) -> int:
        """About what it takes to get ready for a box of this shape, counted in bytes read."""
        setup = self._samplers[0].setup_cost(self._sampled_shape(shape))
        return self.view.read_cost(self.source_extent(shape)) + setup

    def scratch_bytes(self, shape: Sequence[int]) -> int:
        batch = max((shape[axis] for axis in self._others), default=1)
        source, target = (
            (batch, *(lengths[axis] for axis in self._zyx), lengths[-1])
            for lengths in (self.source_extent(shape), shape)
        )
        return self._samplers[0].scratch_bytes(source, target)

    def apply(
        self, source: Array, source_box: Box, target: Array, box: Box, losses: Losses
    ) -> None:
        """A sampler takes one batch axis: the longest that can be. Any others are looped over."""
        free = (axis for axis in self._others if axis != self._channel)
        batch = sorted(free, key=lambda axis: len(box[axis]))[-1:]
        looped = [axis for axis in self._others if axis not in batch]
        order = (*looped, *batch, *self._zyx, len(box) - 1)
        source, target = source.transpose(order), target.transpose(order)
        held = boxes.corner(tuple(source_box[axis] for axis in self._zyx))
        corner = boxes.corner(self._sampled_box(box))
        for index in np.ndindex(target.shape[: len(looped)]):
            spans = dict(enumerate(box)) | {
                a: box[a][i : i + 1] for a, i in zip(looped, index, strict=True)
            }
            sampler = self._samplers[0 if self._channel is None else spans[self._channel].start]
            items = range(1) if self._volumes is None else spans[self._volumes]
            tile = index if batch else (*index, None)
            sampler(source[tile], target[tile], Place(held, corner, items), losses)

    def _sampled_box(self, box: Box) -> Box:
        """The sampling starts where the covered part does."""
        relative = boxes.relative(box, self.covered)
        return tuple(relative[axis] for axis in self._zyx)

    def _sampled_shape(self, shape: Sequence[int]) -> list[int]:
        return [min(shape[a], n) for a, n in zip(self._zyx, self._size_zyx, strict=True)]

    def _in_source(self, box: Box, spans: Sequence[range]) -> Box:
        return (*self._with_zyx(box, spans)[:-1], range(self.source.length("S")))

    def _with_zyx(self, box: Box, spans: Sequence[range]) -> Box:
        spatial = dict(zip(self._zyx, spans, strict=True))
        return tuple(spatial.get(axis, span) for axis, span in enumerate(box))
