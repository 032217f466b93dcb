"""Matrices and grids as files state them, checked, and the fields that lie on such grids."""

from collections.abc import Sequence

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.transforms.links import Deformation, Linear, Nodes

_LARGEST = 1e30
_LONGEST_AXIS = 1 << 31
# FreeSurfer's last entry may be 0.9999999.
_LAST_ROW_NOISE = 1e-5


def checked_matrices(matrices: Matrix, what: str = "its matrix") -> Matrix:
    """One or several 4x4 matrices, if each is an affine map that can be undone."""
    if not (np.abs(matrices) < _LARGEST).all():
        raise ResampleError(
            f"{what} is not finite, or far too large; the registration may have failed, so run it "
            "again."
        )
    if np.abs(matrices[..., 3, :] - (0, 0, 0, 1)).max() > _LAST_ROW_NOISE:
        raise ResampleError(
            f"the last row of {what} is not 0 0 0 1; if the shift stands there, transpose it."
        )
    scales = np.linalg.svd(matrices[..., :3, :3], compute_uv=False)
    if (scales[..., 2] <= np.maximum(1e-12 * scales[..., 0], 1 / _LARGEST)).any():
        raise ResampleError(
            f"{what} is singular, as it flattens space; the registration may have failed, so run "
            "it again."
        )
    matrices = np.array(matrices, np.float64)
    matrices[..., 3, :] = (0, 0, 0, 1)
    return matrices


def inverse(matrices: Matrix) -> Matrix:
    return np.asarray(np.linalg.inv(matrices), np.float64)


def linear(matrices: Matrix) -> Linear:
    return Linear(checked_matrices(matrices).reshape(-1, 4, 4))


def affine_from(part: Matrix, shift: Matrix) -> Matrix:
    """The 4x4 matrix of a map in two or three dimensions."""
    rank, affine = len(shift), np.eye(4)
    affine[:rank, :rank], affine[:rank, 3] = part, shift
    return affine


def grid_size(values: Matrix, what: str) -> tuple[int, int, int]:
    if not ((values >= 1) & (values < _LONGEST_AXIS) & (values % 1 == 0)).all():
        listed = " x ".join(f"{value:g}" for value in values)
        raise ResampleError(f"{what}, {listed}, is no size, so it is damaged; write it again.")
    x, y, z = (*map(int, values), 1)[:3]
    return x, y, z


def stated_grid(size: Sequence[int], affine: Matrix, rank: int = 3) -> Image:
    """An image that has only a grid, in RAS mm."""
    affine = checked_matrices(affine, "the matrix of its grid")
    sizes = [tidy(length) for length in np.linalg.norm(affine[:3, :rank], axis=0)]
    return Image(
        axes="ZYXS",
        shape=(*size[::-1], 1),
        dtype=np.dtype(np.float32),
        spatial_rank=rank,
        spacing=(*sizes, None)[:3],
        unit="mm",
        affine=affine + 0.0,  # Adding zero turns minus zero into zero.
        is_anatomical=True,
    )


def flattened(affine: Matrix) -> Matrix:
    """A plane as ITK takes it in 2-D: seen from above, but with its voxel size kept."""
    seen = affine[:2, :2]
    lengths = np.linalg.norm(affine[:3, :2], axis=0)
    if abs(np.linalg.det(seen / lengths)) < 1e-6:
        raise ResampleError(
            "a 2-D transform moves points along the world's X and Y, but a plane here stands "
            "upright; give its header the axes that it was registered with."
        )
    return affine_from(seen / np.linalg.norm(seen, axis=0) * lengths, affine[:2, 3])


def field_on(
    nodes: Nodes,
    affine: Matrix,
    to_points: Matrix,
    rank: int,
    *,
    holds_positions: bool = False,
    degree: int = 1,
    margin: float = -0.5,
) -> Deformation:
    """`affine` places the nodes, and `to_points` turns their values into the points' own axes.

    The field holds up to `margin` nodes inside the outer ones. By default, that is half a node
    outside them.
    """
    size = nodes.size_xyz
    low = [margin if axis < rank else -np.inf for axis in range(3)]
    high = [size[axis] - 1 - margin if axis < rank else np.inf for axis in range(3)]
    return Deformation(
        nodes=nodes,
        to_grid=inverse(flattened(affine) if rank == 2 else affine),
        base=np.diag([float(axis >= rank or not holds_positions) for axis in range(4)]),
        mix=to_points[:3, :3],
        degree=degree,
        low=(low[0], low[1], low[2]),
        high=(high[0], high[1], high[2]),
        fills_outside=holds_positions,
    )
