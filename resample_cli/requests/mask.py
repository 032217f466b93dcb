"""The mask of `--crop-to`, and the part of an image that holds it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from resample_cli.codecs.parallel import Inline, Resources
from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError, explain
from resample_cli.core.units import Length
from resample_cli.core.values import SampleType, holes_in
from resample_cli.formats.base import HeldImage, Warn, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.spacing import placed
from resample_cli.planning.world import index_matrix
from resample_cli.requests.partner_files import absolute_location, open_partner_image
from resample_cli.requests.sizing import for_each_axis, in_voxels

_TILE_SAMPLES = 1 << 22
# A voxel's face may stick out of the part by this much of a voxel, which is rounding.
_SLIVER = 1e-3


class Mask:
    """An image whose voxels count where they are neither zero nor missing."""

    def __init__(self, path: str | HeldImage, warn: Warn) -> None:
        self._name = str(path)
        self._location = absolute_location(path) if isinstance(path, str) else path
        with closing(open_partner_image(path, warn)) as reader:
            self._image, self.files = reader.image, reader.files
        # The same mask often serves many inputs on one grid.
        self._reaches: dict[bytes, tuple[Matrix, Matrix]] = {}

    def spans_in(self, image: Image, margin: Sequence[Length], warn: Warn) -> tuple[range, ...]:
        """The smallest box that holds the voxels whole, grown by the margin as far as it can be."""
        matrix = self._matrix(image, warn)
        if matrix.tobytes() not in self._reaches:
            try:
                self._reaches[matrix.tobytes()] = self._reach(matrix)
            except (OSError, ResampleError) as error:
                cause = explain(error, str(self._location))
                raise ResampleError(f"--crop-to {self._name}: {cause}") from None
        lows, highs = self._reaches[matrix.tobytes()]
        margins = for_each_axis(margin, image, "--margin") if margin else [None] * 3
        spans = []
        for axis, (low, high, grown) in enumerate(zip(lows, highs, margins, strict=True)):
            first, stop = math.floor(low + 0.5 + _SLIVER), math.ceil(high + 0.5 - _SLIVER)
            if stop <= 0 or first >= image.size_xyz[axis]:
                raise ResampleError(f"the mask {self._name} lies wholly outside it.")
            extra = (
                math.ceil(in_voxels(grown, image, axis, "--margin", warn) - 1e-4)
                if grown and grown.value
                else 0
            )
            spans.append(range(max(first - extra, 0), min(stop + extra, image.size_xyz[axis])))
        return tuple(spans)

    def _matrix(self, image: Image, warn: Warn) -> Matrix:
        """From the mask's indices to the image's. One that has no place must have its shape."""
        if placed(image).affine is not None and placed(self._image).affine is not None:
            return index_matrix(image, self._image, warn)
        if image.size_xyz != self._image.size_xyz:
            raise ResampleError(
                f"it and the mask {self._name} differ in shape, and one has no position or voxel "
                "size to relate them by; use --crop."
            )
        return np.eye(4)

    def _reach(self, matrix: Matrix) -> tuple[Matrix, Matrix]:
        """The least and the greatest position that any voxel's corner is given by the matrix."""
        low, high = np.full(3, np.inf), np.full(3, -np.inf)
        for voxels in self._ends_of_rows():
            positions = matrix[:3] @ voxels
            low, high = (
                np.minimum(low, positions.min(axis=1)),
                np.maximum(high, positions.max(axis=1)),
            )
        if np.isinf(low).any():
            raise ResampleError("it holds only zeros, so there is nothing to crop to.")
        half_voxel = np.abs(matrix[:3, :3]).sum(axis=1) / 2
        return low - half_voxel, high + half_voxel

    def _ends_of_rows(self) -> Iterator[Matrix]:
        """The (x, y, z, 1) of each row's first and last voxel that counts. The rest lie between."""
        with closing(open_partner_image(self._location, ignore)) as reader:
            image = reader.image
            sample_type = SampleType(image.dtype, nodata=image.nodata)
            unit = reader.chunk or boxes.one_voxel(image.shape)
            z_axis, resources = image.axes.index("Z"), Resources(Inline(), 1, 4 * _TILE_SAMPLES)
            block = boxes.aligned_block(image.shape, unit, _TILE_SAMPLES)
            for box in boxes.cut(boxes.whole(image.shape), block):
                reader.read(box, tile := np.empty(boxes.shape_of(box), image.dtype), resources)
                real = tile * image.slope + image.intercept if image.intercept else tile
                counts = ((real != 0) & ~holes_in(tile, sample_type)).any(axis=-1)
                rows = np.nonzero(counts.any(axis=-1))
                if len(rows[0]):
                    ends = (
                        counts.argmax(axis=-1),
                        len(box[-2]) - 1 - counts[..., ::-1].argmax(axis=-1),
                    )
                    y, z = rows[-1] + box[-3].start, rows[z_axis] + box[z_axis].start
                    yield np.hstack(
                        [[x[rows] + box[-2].start, y, z, np.ones(len(y))] for x in ends]
                    )
            reader.verify()
