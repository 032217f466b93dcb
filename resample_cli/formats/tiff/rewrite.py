"""One image on its way into a TIFF, and the questions that decide what metadata still holds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.base import Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.tiff.metadata import TiffMetadata

# After a shift of up to half an input pixel, each pixel is still nearest to its own place.
HARMLESS_SHIFT = 0.501
# A matrix that was solved from two headers has errors up to this where it should have zeros.
_NOISE = 1e-9


@record
class Rewrite:
    """An output, with the source and the grid that it is made from."""

    source: Image
    old: TiffMetadata  # It is the source's, for the frames, channels and samples that were picked.
    image: Image  # the output
    grid: OutputGrid
    options: WriteOptions
    warn: Warn

    @property
    def leading_axes(self) -> str:
        """The output's axes that count its pages, less those of length 1."""
        return "".join(axis for axis in self.image.axes[:-3] if self.image.length(axis) > 1)

    @property
    def keeps_scaling(self) -> bool:
        return (self.source.slope, self.source.intercept) == (
            self.image.slope,
            self.image.intercept,
        )

    @property
    def keeps_values(self) -> bool:
        """Whether a stored number means what it did, so that display ranges still hold."""
        return self.options.keeps_values and self.keeps_scaling

    @property
    def keeps_value_calibration(self) -> bool:
        """A gain is applied through the slope, but not through a function that is only carried."""
        is_scaled = (self.image.slope, self.image.intercept) != (1, 0)
        return self.keeps_scaling and (self.options.keeps_values or is_scaled)

    @property
    def keeps_axes(self) -> bool:
        """Whether the source's planes are still counted as its header counts them."""
        axes = self.old.axes
        if axes is None or axes.is_relabelled:
            return False
        return all(axes.length(axis) == self.source.length(axis) for axis in self.source.axes[:-3])

    @property
    def slice_positions(self) -> Matrix | None:
        """Where each new slice lies among the old ones. None if it cuts across them."""
        if self.grid.is_warped or not keeps_planes(self.grid.in_source):
            return None
        step, offset = self.grid.in_source[2, 2:]
        return np.asarray(offset + step * np.arange(self.image.length("Z")))

    @property
    def keeps_slices(self) -> bool:
        positions = self.slice_positions
        return positions is not None and positions.tolist() == list(range(self.source.length("Z")))

    @property
    def corner_shift(self) -> Matrix | None:
        """How far the outer corner moves along X and Y, in input pixels. None if they turn."""
        linear = self.grid.in_source[:2, :3]
        if self.grid.is_warped or np.abs(linear - np.eye(2, 3) * np.abs(linear)).max() > _NOISE:
            return None
        return np.asarray(self.grid.in_source[:2] @ (-0.5, -0.5, -0.5, 1) + 0.5)

    @property
    def keeps_corner(self) -> bool:
        shift = self.corner_shift
        return shift is not None and bool(np.abs(shift).max() <= HARMLESS_SHIFT)

    @property
    def in_full_size(self) -> Matrix:
        """It takes the output's indices to the pixels that the source's tags count."""
        return self.old.level_matrix @ self.grid.in_source

    def moved(self, point: Sequence[float], origin: float) -> list[float]:
        """A point of the source's tags in the output, where the first centre is at `origin`."""
        linear, offsets = self.in_full_size[:3, :3], self.in_full_size[:3, 3]
        # Rounded, so that edges that meet do so exactly.
        start = np.round(offsets + origin * (1 - linear.sum(axis=1)), 12)
        return [tidy(value) + 0.0 for value in np.linalg.solve(linear, point - start)]

    def lose(self, names: list[str], reason: str) -> None:
        if names:
            self.warn(f"{reason}, so the output goes without: {', '.join(names)}.")


def keeps_planes(matrix: Matrix) -> bool:
    """Whether a grid's X and Y stay within a slice, and its Z runs across them."""
    return bool(np.abs([*matrix[2, :2], *matrix[:2, 2]]).max() < _NOISE)
