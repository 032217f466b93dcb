"""The grid of an output, which is all that a format is told of how it was made."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.image import Image, Matrix, tidy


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

    @classmethod
    def of_source(cls, size_xyz: tuple[int, int, int], matrix: Matrix) -> OutputGrid:
        return cls(size_xyz, matrix, matrix)

    def applied_to(self, source: Image) -> Image:
        """The image on this grid. Its `metadata` is left for the output's format to rewrite."""
        donor = self.reference or source
        size = dict(zip("XYZ", self.size_xyz, strict=True))
        placed = replace(
            source,
            shape=tuple(size.get(axis, source.length(axis)) for axis in source.axes),
            spatial_rank=max(donor.spatial_rank, source.spatial_rank),
            spacing=donor.spacing,
            unit=donor.unit,
            affine=donor.affine,
        )
        if self.reference is not None:
            return placed
        steps = np.diag(self.matrix)[:3]
        return replace(
            placed,
            spacing=tuple(
                None if old is None else tidy(old * step)
                for old, step in zip(donor.spacing, steps, strict=True)
            ),
            affine=None if donor.affine is None else donor.affine @ self.matrix,
        )
