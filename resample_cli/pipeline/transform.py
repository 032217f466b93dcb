"""A recipe's operation, laid over all the axes of a file. Boxes follow the output's axis order."""

from collections.abc import Sequence

import numpy as np

from resample_cli.backends import voxels
from resample_cli.backends.base import Array, Backend
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.values import Encoding
from resample_cli.formats.image import Image
from resample_cli.pipeline.recipe import Recipe


class Transform:
    def __init__(self, recipe: Recipe, source: Image, target: Image, backend: Backend) -> None:
        self.source = source
        self.target = target
        self.operation = recipe.build()
        self.voxels = voxels.Voxels(
            _encoding(source),
            _encoding(target),
            samples=source.length("S"),
            straight_alpha=source.straight_alpha,
            are_labels=recipe.are_labels,
            keeps_constants=recipe.keeps_constants,
            fill=recipe.fill,
        )
        self.kernel = voxels.prepare(backend, self.operation, self.voxels)
        self._zyx = [target.axes.index(axis) for axis in "ZYX"]
        self._others = [a for a in range(len(target.axes) - 1) if a not in self._zyx]
        everything = boxes.whole(target.shape)
        self.covered = everything
        if recipe.covered is not None:
            self.covered = self._with_zyx(everything, recipe.covered[::-1])

    def source_box(self, box: Box) -> Box:
        return self._with_zyx(box, self.operation.source_box(self._operation_box(box)))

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


def _encoding(image: Image) -> Encoding:
    return Encoding(image.dtype, image.slope, image.intercept, image.nodata)
