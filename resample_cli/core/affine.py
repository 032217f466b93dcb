"""Grids given by a matrix from output index to input position, in X Y Z order."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid, simple_ratio
from resample_cli.core.operations import POSITION_BITS, SNAP_VOXELS, Warp
from resample_cli.core.taps import Indices

# A tilt that moves no voxel further than this is the noise of float32 headers.
_TILT_VOXELS = 1e-3
# Scanners round directions to a few digits, which leaves right angles this far from square.
_SHEAR_COSINE = 1e-4
_FARTHEST_VOXELS = 1 << 29


def matrix_of(grids: Sequence[AxisGrid]) -> Floats:
    matrix = np.diag([*(float(grid.step) for grid in grids), 1.0])
    matrix[:3, 3] = [float(grid.offset) for grid in grids]
    return matrix


def corners(size: Sequence[int]) -> Floats:
    """The (x, y, z, 1) of an image's eight corner voxels, as columns."""
    return np.array([(*ends * (np.array(size) - 1), 1.0) for ends in np.ndindex(2, 2, 2)]).T


def is_sheared(affine: Floats) -> bool:
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(directions.T @ directions - np.eye(3)).max() > _SHEAR_COSINE)


def check_reach(matrix: Floats, size: Sequence[int]) -> None:
    """Refuse positions that the fixed-point numbers of a warp cannot hold."""
    if not (np.abs(matrix[:3]) @ (*size, 1) < _FARTHEST_VOXELS).all():
        raise ResampleError(
            f"the reference reaches over {_FARTHEST_VOXELS:,} voxels from the input; "
            "check the units of both."
        )


def aligned_grids(
    matrix: Floats, source_size: Sequence[int], size: Sequence[int]
) -> list[tuple[int, AxisGrid]] | None:
    """For each output axis, the input axis it runs along and its grid. None if one is tilted."""
    along = np.abs(matrix[:3, :3]).argmax(axis=0).tolist()
    tilt = matrix[:3, :3].copy()
    tilt[along, range(3)] = 0
    if len(set(along)) < 3 or (np.abs(tilt) @ size > _TILT_VOXELS).any():
        return None
    grids = []
    for axis, source_axis in enumerate(along):
        step = simple_ratio(Fraction(matrix[source_axis, axis]))
        offset = Fraction(matrix[source_axis, 3])
        grid = AxisGrid(source_size[source_axis], size[axis], step, offset, from_headers=True)
        grids.append((source_axis, grid))
    return grids


def subsample_counts(
    matrix: Floats, source_size: Sequence[int], method: str, antialias: bool
) -> Indices:
    """One for each input voxel that an output spans, and so never more than the input has."""
    if method == "nearest" or not antialias:
        return np.ones(3, np.int64)
    steps = np.linalg.norm(matrix[:3, :3], axis=0)
    across_input = np.ceil(source_size @ np.abs(matrix[:3, :3]) / np.maximum(steps, 1))
    return np.array(np.maximum(np.minimum(steps + 0.5 + SNAP_VOXELS, across_input), 1), np.int64)


def warp_operation(
    matrix: Floats,
    source_size: Sequence[int],
    size: Sequence[int],
    method: str,
    antialias: bool,
    margin: Sequence[int] = (0, 0, 0),
) -> Warp:
    """The input is stored with `margin` more voxels at both ends than `source_size` says."""
    subsamples = subsample_counts(matrix, source_size, method, antialias)[::-1]
    linear = matrix[2::-1, 2::-1]
    return Warp(
        source_shape=tuple(n + 2 * extra for n, extra in zip(source_size, margin, strict=True))[
            ::-1
        ],
        shape=tuple(size[::-1]),
        matrix=_fixed_point(linear),
        origin=_fixed_point(matrix[2::-1, 3] + margin[::-1]),
        method=method,
        subsamples=tuple(subsamples.tolist()),
        half_steps=_fixed_point(linear / (2 * subsamples)),
        fill=0,
        margin=tuple(margin[::-1]),
    )


def _fixed_point(voxels: Floats) -> Indices:
    return np.ascontiguousarray(np.rint(voxels * 2.0**POSITION_BITS), np.int64)
