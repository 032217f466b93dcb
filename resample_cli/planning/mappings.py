"""Mappings, which say where each voxel of an output lies in the input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from resample_cli.core import affine
from resample_cli.core.grid import AxisGrid
from resample_cli.core.records import record
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Matrix


@record
class AxisMapping:
    """Each of the output's X, Y and Z runs along one axis of the input, at exact positions."""

    grids: tuple[AxisGrid, ...]
    source_axes: tuple[int, ...] = (0, 1, 2)
    # The outputs that lie within the input. If this is not given, the edge voxels serve the rest.
    covered: tuple[range, ...] | None = None

    @property
    def misses_input(self) -> bool:
        return self.covered is not None and not all(self.covered)


@record
class MatrixMapping:
    """The output's axes are rotated or sheared against the input's."""

    matrix: Matrix
    source_size: tuple[int, ...]
    size: tuple[int, ...]

    @property
    def misses_input(self) -> bool:
        low, high = reach(self.matrix, self.size)
        return not ((high >= 0) & (low < self.source_size)).all()


Mapping = AxisMapping | MatrixMapping


def mapping_of(matrix: Matrix, source_size: Sequence[int], size: Sequence[int]) -> Mapping:
    """For a matrix that comes from headers, and so carries their rounding."""
    affine.check_reach(matrix, size)
    aligned = affine.aligned_grids(matrix, source_size, size)
    if aligned is None:
        return MatrixMapping(matrix, tuple(source_size), tuple(size))
    source_axes, grids = zip(*aligned, strict=True)
    return AxisMapping(grids, source_axes, tuple(grid.covered() for grid in grids))


def reach(matrix: Matrix, size: Sequence[int]) -> tuple[Matrix, Matrix]:
    """The least and the greatest position along each input axis, counted from its outer edge."""
    corners = np.array([(*corner * (np.array(size) - 1), 1) for corner in np.ndindex(2, 2, 2)])
    positions = matrix[:3] @ corners.T
    return positions.min(axis=1) + 0.5, positions.max(axis=1) + 0.5


def grid_of(grids: Sequence[AxisGrid]) -> OutputGrid:
    """The grid that has these positions along the input's own X, Y and Z."""
    x, y, z = (grid.length for grid in grids)
    return OutputGrid.of_source((x, y, z), affine.matrix_of(grids))
