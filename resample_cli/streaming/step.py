"""The steps of a plan, with their kernels ready. Boxes follow the output's order of axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.backends import voxels
from resample_cli.backends.base import Array, Backend
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.operations import Operation, sum_dtype
from resample_cli.core.values import SampleType
from resample_cli.formats.base import Reader
from resample_cli.formats.image import Image
from resample_cli.planning.plan import Arrangement, Plan, ValuePolicy
from resample_cli.streaming.source_view import SourceView


def prepare_steps(plan: Plan, reader: Reader, target: Image, backend: Backend) -> list[Step]:
    """A step for each sampling. Values stay unrounded from the first step to the last."""
    source = reader.image
    view = SourceView(source, reader.chunk, plan.arrangement, target.axes)
    steps, is_sequential = [], reader.is_sequential
    for sampling in plan.samplings[:-1]:
        operation = sampling.operation()
        between = _intermediate(source, target, operation)
        steps.append(Step(operation, view, is_sequential, between, None, plan.values, backend))
        view, is_sequential = SourceView(between, None, Arrangement(), target.axes), True
    operation = plan.samplings[-1].operation()
    target = replace(target, straight_alpha=source.straight_alpha)
    return [
        *steps,
        Step(operation, view, is_sequential, target, plan.covered, plan.values, backend),
    ]


def _intermediate(source: Image, target: Image, operation: Operation) -> Image:
    """What one step hands to the next: floats, with alpha multiplied in and NaN for holes."""
    lengths = dict(zip("ZYX", operation.shape, strict=True))
    return replace(
        source,
        axes=target.axes,
        shape=tuple(lengths.get(axis, target.length(axis)) for axis in target.axes),
        dtype=sum_dtype(source.dtype, target.dtype),
        straight_alpha=None,
        nodata=None if source.nodata is None else np.nan,
    )


class Step:
    """One operation, laid over all the axes of an image."""

    def __init__(
        self,
        operation: Operation,
        view: SourceView,
        is_sequential: bool,
        target: Image,
        covered_xyz: Sequence[range] | None,
        values: ValuePolicy,
        backend: Backend,
    ) -> None:
        """`is_sequential` says that its input can only be read forwards."""
        self.operation, self.view, self.is_sequential = operation, view, is_sequential
        self.source, self.target = view.image, target
        self.voxels = voxels.Voxels(
            _sample_type(self.source),
            _sample_type(target),
            samples=self.source.length("S"),
            are_labels=values.are_labels,
            keeps_constants=values.keeps_constants,
            fill=values.fill,
        )
        self.kernel = voxels.prepare(backend, operation, self.voxels)
        self._zyx = [target.axes.index(axis) for axis in "ZYX"]
        self._others = [a for a in range(len(target.axes) - 1) if a not in self._zyx]
        everything = boxes.whole(target.shape)
        self.covered = everything
        if covered_xyz is not None:
            self.covered = self._with_zyx(everything, covered_xyz[::-1])

    def source_box(self, box: Box) -> Box:
        return self._with_zyx(box, self.operation.source_box(self._operation_box(box)))

    def source_region(self, region: Box) -> Box:
        """What a region of the output draws on. If it is all fill, one voxel's input stands in."""
        inside = boxes.overlap(region, self.covered)
        return self.source_box(inside if all(inside) else self._first_voxel(region))

    def _first_voxel(self, region: Box) -> Box:
        return self._with_zyx(region, [self.covered[axis][:1] or range(1) for axis in self._zyx])

    def source_extent(self, shape: Sequence[int]) -> tuple[int, ...]:
        """An upper bound on the shape of `source_box`, for boxes of this shape."""
        within = [min(shape[a], n) for a, n in zip(self._zyx, self.operation.shape, strict=True)]
        extent = self.operation.source_extent(within)
        return boxes.shape_of(self._with_zyx(boxes.whole(shape), boxes.whole(extent)))

    def scratch_bytes(self, shape: Sequence[int]) -> int:
        batch = max((shape[axis] for axis in self._others), default=1)
        source, target = (
            (batch, *(lengths[axis] for axis in self._zyx), shape[-1])
            for lengths in (self.source_extent(shape), shape)
        )
        return self.kernel.scratch_bytes(source, target)

    def apply(self, source: Array, source_box: Box, target: Array, box: Box) -> None:
        """Kernels take one batch axis: the longest. Any others are looped over."""
        others = sorted(self._others, key=lambda axis: len(box[axis]))
        order = (*others, *self._zyx, len(box) - 1)
        source, target = source.transpose(order), target.transpose(order)
        if not others:
            source, target = source[None], target[None]
        sz, sy, sx = (source_box[axis].start for axis in self._zyx)
        z, y, x = (span.start for span in self._operation_box(box))
        for index in np.ndindex(target.shape[:-5]):
            self.kernel(source[index], target[index], (sz, sy, sx), (z, y, x))

    def _operation_box(self, box: Box) -> Box:
        """The operation starts where the covered part does."""
        return tuple(
            range(box[a].start - self.covered[a].start, box[a].stop - self.covered[a].start)
            for a in self._zyx
        )

    def _with_zyx(self, box: Box, spans: Sequence[range]) -> Box:
        spatial = dict(zip(self._zyx, spans, strict=True))
        return tuple(spatial.get(axis, span) for axis, span in enumerate(box))


def _sample_type(image: Image) -> SampleType:
    return SampleType(image.dtype, image.slope, image.intercept, image.nodata, image.straight_alpha)
