"""Mappings, which say where each voxel of an output lies in the input. Triples are X Y Z."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core import affine, boxes
from resample_cli.core.boxes import Box
from resample_cli.core.grid import AxisGrid, Held
from resample_cli.core.records import record
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Matrix


@record
class AxisMapping:
    """Each of the output's axes runs along one of the input's, at exact positions."""

    grids: tuple[AxisGrid, ...]
    covered: Box  # These outputs are sampled, and the rest are filled.
    source_axes: tuple[int, ...] = (0, 1, 2)
    # Where this is set, the grid is one of the reversed axis, as if that had been flipped first.
    flips: tuple[bool, ...] = (False, False, False)

    @classmethod
    def everywhere(cls, grids: Sequence[AxisGrid]) -> AxisMapping:
        return cls(tuple(grids), boxes.whole([grid.length for grid in grids]))

    @property
    def misses_input(self) -> bool:
        return not all(self.covered)

    @property
    def uses_fill(self) -> bool:
        return boxes.shape_of(self.covered) != tuple(grid.length for grid in self.grids)

    def holding_edges(self, axes: Collection[int] = range(3)) -> AxisMapping:
        """Along these axes, the outputs that would be filled take the input's edge instead."""
        grids, covered = list(self.grids), list(self.covered)
        for axis in axes:
            if len(covered[axis]) < grids[axis].length:
                grids[axis] = grids[axis].holding_edges(covered[axis])
                covered[axis] = range(grids[axis].length)
        return replace(self, grids=tuple(grids), covered=tuple(covered))

    def within(self, window: Box, repeats_edges: bool) -> AxisMapping:
        """Cropped and padded to a window on the outputs."""
        grids = map(_repeating_ends, self.grids) if repeats_edges else self.grids
        covered = window if repeats_edges else boxes.overlap(self.covered, window)
        parts = tuple(map(AxisGrid.part, grids, window))
        return replace(self, grids=parts, covered=boxes.relative(covered, window))


def _repeating_ends(grid: AxisGrid) -> AxisGrid:
    (span,) = boxes.overlap(
        (range(grid.length),), (grid.held.span if grid.held else range(grid.length),)
    )
    return replace(grid, held=Held(span, grid.position(0), grid.position(grid.length - 1)))


@record
class MatrixMapping:
    """The output's axes are rotated or sheared against the input's."""

    matrix: Matrix
    source_size: tuple[int, ...]
    size: tuple[int, ...]
    covered: Box
    holds_edges: bool = False

    @property
    def misses_input(self) -> bool:
        low, high = self._reach()
        return not self.holds_edges and not ((high >= 0) & (low < self.source_size)).all()

    @property
    def uses_fill(self) -> bool:
        low, high = self._reach()
        is_inside = ((low >= 0) & (high < self.source_size)).all()
        return not self.holds_edges and not (
            is_inside and boxes.shape_of(self.covered) == self.size
        )

    def holding_edges(self) -> MatrixMapping:
        return replace(self, holds_edges=True)

    def within(self, window: Box, repeats_edges: bool) -> MatrixMapping:
        covered = window if repeats_edges else boxes.overlap(self.covered, window)
        return replace(
            self,
            matrix=self.matrix @ shift_to(window),
            size=boxes.shape_of(window),
            covered=boxes.relative(covered, window),
        )

    def _reach(self) -> tuple[Matrix, Matrix]:
        """The least and the greatest position along each input axis, from its outer edge."""
        positions = self.matrix[:3] @ affine.corners(self.size)
        return positions.min(axis=1) + 0.5, positions.max(axis=1) + 0.5


Mapping = AxisMapping | MatrixMapping


def mapping_of(matrix: Matrix, source_size: Sequence[int], size: Sequence[int]) -> Mapping:
    """For a matrix that comes from headers, and so carries their rounding."""
    affine.check_reach(matrix, size)
    aligned = affine.aligned_grids(matrix, source_size, size)
    if aligned is None:
        return MatrixMapping(matrix, tuple(source_size), tuple(size), boxes.whole(size))
    source_axes, grids = zip(*aligned, strict=True)
    return AxisMapping(grids, tuple(grid.covered() for grid in grids), source_axes)


def shift_to(window: Box) -> Matrix:
    """From an index in the window to that in what it is a window on."""
    matrix = np.eye(4)
    matrix[:3, 3] = boxes.corner(window)
    return matrix


def grid_of(grids: Sequence[AxisGrid]) -> OutputGrid:
    """The grid that has these positions along the input's own X, Y and Z."""
    x, y, z = (grid.length for grid in grids)
    return OutputGrid.of_source((x, y, z), affine.matrix_of(grids))
