"""PyTorch's `nearest` rule, which counts from the first voxel's corner."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from resample_cli.core import boxes
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Gather
from resample_cli.core.taps import Indices, TapTable

_SUMMED_AT_ONCE = 1 << 18


def up3d_operation(grids: Sequence[AxisGrid]) -> Gather:
    return Gather(
        tuple(TapTable.picking(g.source_length, sources(g, range(g.length))) for g in grids)
    )


def as_sampled(grid: AxisGrid) -> AxisGrid:
    """The grid moved to where the copied voxels stand on average, for the header."""
    # Where each voxel is repeated equally often, the grid is already centred.
    if grid.step.numerator == 1 and grid.length * grid.step == grid.source_length:
        return grid
    parts = boxes.cut((range(grid.length),), (_SUMMED_AT_ONCE,))
    mean_source = Fraction(sum(int(sources(grid, part).sum()) for (part,) in parts), grid.length)
    return replace(grid, offset=mean_source - grid.step * Fraction(grid.length - 1, 2))


def sources(grid: AxisGrid, outputs: range) -> Indices:
    """The input that each of these outputs copies."""
    indices = np.arange(outputs.start, outputs.stop)
    if grid.step.numerator == 1:
        picked = indices // grid.step.denominator
    else:
        picked = (indices.astype(np.float32) * np.float32(grid.step)).astype(np.int64)
    return np.minimum(picked, grid.source_length - 1)
