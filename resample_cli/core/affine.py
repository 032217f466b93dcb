"""Grids given by a matrix from output index to input position, in X Y Z order."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import SNAP_VOXELS, AxisGrid, simple_ratio
from resample_cli.core.points import POSITION_BITS, Warp, fixed_point
from resample_cli.core.taps import Indices

# Coordinates are multiplied by these on their way between LPS and RAS, in either direction.
LPS_SIGNS = np.array([-1.0, -1.0, 1.0])
LPS: Floats = np.diag([*LPS_SIGNS, 1.0])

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


def nearest_rotation(linear: Floats) -> Floats:
    """Of a 3x3 matrix, or of each in a stack. It mirrors if the matrix does."""
    left, _, right = np.linalg.svd(linear)
    return np.asarray(left @ right)


def directions(affine: Floats) -> Floats:
    """The axes as unit vectors. Sheared ones give way to the nearest that are at right angles."""
    return nearest_rotation(affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))


def is_sheared(affine: Floats) -> bool:
    units = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(units.T @ units - np.eye(3)).max() > _SHEAR_COSINE)


def check_reach(matrix: Floats, size: Sequence[int]) -> None:
    """Refuse positions that the fixed-point numbers of a warp cannot hold."""
    if not (np.abs(matrix[..., :3, :]) @ (*size, 1) < _FARTHEST_VOXELS).all():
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
    steps: Floats, source_size: Sequence[int], method: str, antialias: bool
) -> Indices:
    """One for each input voxel that an output spans, and so never more than the input has.

    The columns of `steps` are the way through the input from one output to the next.
    """
    if method == "nearest" or not antialias:
        return np.ones(3, np.int64)
    lengths = np.linalg.norm(steps, axis=0)
    across_input = np.ceil(source_size @ np.abs(steps) / np.maximum(lengths, 1))
    return np.array(np.maximum(np.minimum(lengths + 0.5 + SNAP_VOXELS, across_input), 1), np.int64)


def in_zyx(matrices: Floats) -> Floats:
    """The first three rows of 4x4 matrices, for points in Z Y X order."""
    return np.ascontiguousarray(matrices[..., 2::-1, :][..., [2, 1, 0, 3]])


def warp_operation(
    matrices: Floats,
    source_size: Sequence[int],
    size: Sequence[int],
    method: str,
    antialias: bool,
    snap_voxels: float = SNAP_VOXELS,
    point_steps: Floats | None = None,
) -> Warp:
    """For one matrix, or a stack of them.

    With `point_steps`, the matrices act on given points, which lie about that far apart.
    """
    matrices = matrices.reshape(-1, 4, 4)
    steps = matrices[:, :3, :3] @ (np.eye(3) if point_steps is None else point_steps)
    subsamples = subsample_counts(steps[0], source_size, method, antialias)
    return Warp(
        source_shape=tuple(source_size[::-1]),
        shape=tuple(size[::-1]),
        matrices=fixed_point(in_zyx(matrices)),
        method=method,
        subsamples=tuple(subsamples[::-1].tolist()),
        half_steps=fixed_point((steps / (2 * subsamples))[:, ::-1, ::-1]),
        snap=int(snap_voxels * 2**POSITION_BITS),
        point_type=None if point_steps is None else np.dtype(np.float64),
    )
