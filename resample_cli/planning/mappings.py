"""Mappings, which say where each voxel of an output lies in the input. Triples are X Y Z."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core import affine, boxes
from resample_cli.core.boxes import Box
from resample_cli.core.grid import SNAP_VOXELS, AxisGrid, Held
from resample_cli.core.records import record
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Matrix
from resample_cli.planning import chains
from resample_cli.transforms.links import Linear, Link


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
    """The grid on which padding repeats the first and the last output."""
    own = grid.held.span if grid.held else range(grid.length)
    span = range(max(own.start, 0), min(own.stop, grid.length))
    return replace(grid, held=Held(span, grid.position(0), grid.position(grid.length - 1)))


@record
class PointMapping:
    """Each output has a position of its own: the axes are tilted, or a field moves it."""

    links: tuple[Link, ...]  # They are as `chains.joined` gives them.
    source_size: tuple[int, ...]
    size: tuple[int, ...]
    covered: Box
    holds_edges: bool = False
    snap_voxels: float = SNAP_VOXELS
    gain: float | None = None  # Results are multiplied by this, and by the links' Jacobian.
    volume_axis: str | None = None  # A link with several matrices has one for each entry of it.

    def __post_init__(self) -> None:
        if (matrices := self._matrices) is not None:
            affine.check_reach(matrices, self.size)

    @property
    def misses_input(self) -> bool:
        if self.holds_edges or (reach := self._reach()) is None:
            return False
        return not ((reach[1] >= 0) & (reach[0] < self.source_size)).all()

    @property
    def uses_fill(self) -> bool:
        reach = self._reach()
        is_inside = reach is not None and ((reach[0] >= 0) & (reach[1] < self.source_size)).all()
        return not (self.holds_edges or (is_inside and boxes.shape_of(self.covered) == self.size))

    def holding_edges(self) -> PointMapping:
        return replace(self, holds_edges=True)

    def within(self, window: Box, repeats_edges: bool) -> PointMapping:
        covered = window if repeats_edges else boxes.overlap(self.covered, window)
        return replace(
            self,
            links=chains.joined([chains.single(shift_to(window)), *self.links]),
            size=boxes.shape_of(window),
            covered=boxes.relative(covered, window),
        )

    @property
    def _matrices(self) -> Matrix | None:
        """None if there is a field."""
        first = self.links[0]
        return first.matrices if isinstance(first, Linear) and not self.links[1:] else None

    def _reach(self) -> tuple[Matrix, Matrix] | None:
        """The least and the greatest position along each input axis, from its outer edge."""
        if self._matrices is None:
            return None
        positions = self._matrices[:, :3] @ affine.corners(self.size) + 0.5
        return positions.min(axis=(0, 2)), positions.max(axis=(0, 2))


Mapping = AxisMapping | PointMapping


def mapping_of(matrix: Matrix, source_size: Sequence[int], size: Sequence[int]) -> Mapping:
    """For a matrix that comes from headers, and so carries their rounding."""
    affine.check_reach(matrix, size)
    aligned = affine.aligned_grids(matrix, source_size, size)
    if aligned is None:
        return PointMapping(
            (chains.single(matrix),), tuple(source_size), tuple(size), boxes.whole(size)
        )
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
