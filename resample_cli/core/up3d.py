"""PyTorch's `nearest` rule, which counts from the first voxel's corner."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Gather
from resample_cli.core.taps import Indices, TapTable


def up3d_operation(grids: Sequence[AxisGrid]) -> Gather:
    return Gather(tuple(TapTable.picking(grid.source_length, _sources(grid)) for grid in grids))


def as_sampled(grid: AxisGrid) -> AxisGrid:
    """The grid moved to where the copied voxels stand on average, for the header."""
    if grid.step.numerator == 1 and grid.length * grid.step == grid.source_length:
        # Where each voxel is repeated equally often, the grid is already centred.
        return grid
    mean_source = Fraction(int(_sources(grid).sum()), grid.length)
    return replace(grid, offset=mean_source - grid.step * Fraction(grid.length - 1, 2))


def _sources(grid: AxisGrid) -> Indices:
    outputs = np.arange(grid.length)
    if grid.step.numerator == 1:
        sources = outputs // grid.step.denominator
    else:
        sources = (outputs.astype(np.float32) * np.float32(grid.step)).astype(np.int64)
    return np.minimum(sources, grid.source_length - 1)
