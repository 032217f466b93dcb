"""The grid of an output, which is all that a format is told of how it was made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.image import Image, Matrix, scaled_sizes


@record
class OutputGrid:
    """Where an output's voxels stand. Each matrix is 4x4, and takes an output's (x, y, z, 1).

    The geometry in the output's header comes from a *donor*: the reference if there is one, and
    else the input.
    """

    size_xyz: tuple[int, int, int]
    matrix: Matrix  # It gives positions in the donor.
    in_source: Matrix  # It gives positions in the input, which tell what metadata still holds.
    reference: Image | None = None
    # Voxels or volumes have each gone their own way, so `in_source` is only a rough guide.
    is_warped: bool = False
    is_level: bool = False  # It is the full size of a pyramid, even of one with no other level.

    @classmethod
    def of_source(cls, size_xyz: tuple[int, int, int], matrix: Matrix) -> OutputGrid:
        return cls(size_xyz, matrix, matrix)

    @property
    def donor_axes(self) -> tuple[int, ...] | None:
        """The donor's axis that each of X, Y and Z runs along. None if one runs between them."""
        runs_along = self.matrix[:3, :3] != 0
        return tuple(runs_along.argmax(axis=0).tolist()) if runs_along.sum() == 3 else None

    def then(self, size_xyz: Sequence[int], matrix: Matrix) -> OutputGrid:
        """A grid whose `matrix` gives positions in this one."""
        x, y, z = size_xyz
        return replace(
            self, size_xyz=(x, y, z), matrix=self.matrix @ matrix, in_source=self.in_source @ matrix
        )

    def in_whole(self, part_matrix: Matrix) -> OutputGrid:
        """A grid that was made for a part of the input, as one for all of it."""
        matrix = part_matrix @ self.matrix if self.reference is None else self.matrix
        return replace(self, matrix=matrix, in_source=part_matrix @ self.in_source)

    def applied_to(self, source: Image) -> Image:
        """The image on this grid. Its `metadata` is left for the output's format to rewrite."""
        donor = self.reference or source
        size = dict(zip("XYZ", self.size_xyz, strict=True))
        rank = max(donor.spatial_rank, source.spatial_rank)
        moves_z = self.matrix[2, :2].any() or self.size_xyz[2] > 1
        placed = replace(
            source,
            shape=tuple(size.get(axis, source.length(axis)) for axis in source.axes),
            spatial_rank=3 if moves_z else rank,
            spacing=donor.spacing,
            unit=donor.unit,
            affine=donor.affine,
        )
        if self.reference is not None and np.array_equal(self.matrix, np.eye(4)):
            return placed
        affine = None if donor.affine is None else donor.affine @ self.matrix
        if (axes := self.donor_axes) is not None:
            steps = np.abs(self.matrix[axes, range(3)])
            olds = (donor.spacing[axis] for axis in axes)
            return replace(placed, spacing=scaled_sizes(olds, steps), affine=affine)
        assert affine is not None, "only a placed image can be given tilted axes"
        affine = without_noise(affine)
        sizes = [float(f"{size:.12g}") for size in np.linalg.norm(affine[:3, :3], axis=0)]
        spacing_z = sizes[2] if placed.spatial_rank == 3 else None
        return replace(placed, spacing=(*sizes[:2], spacing_z), affine=affine)


def without_noise(affine: Matrix) -> Matrix:
    """A product of two tilted matrices leaves rounding errors where there should be zeros."""
    cleaned, columns = affine.copy(), affine[:3, :3]
    cleaned[:3, :3][np.abs(columns) < 1e-10 * np.linalg.norm(columns, axis=0)] = 0
    return cleaned
