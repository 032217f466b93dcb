"""MRC's geometry: a unit cell, the number of steps across it, and the stored order of its axes."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.mrc.header import STANDARD_ORIGIN, MrcHeader
from resample_cli.formats.volumes.geometry import normal_of

_ORDER = ("mapc", "mapr", "maps")
_STARTS = ("nxstart", "nystart", "nzstart")
_SAME_DIRECTION = 1e-5


def stored_steps(header: MrcHeader, warn: Warn) -> tuple[Matrix, Matrix | None]:
    """The world's step along columns, rows and sections, a row each, and the first voxel's place.

    A step is zero where the cell has no length.
    """
    order = [abs(number) - 1 for number in header.numbers(*_ORDER)]
    if sorted(order) != [0, 1, 2]:
        if order != [-1] * 3:
            warn(f"its order of axes, {header.numbers(*_ORDER)}, is none; taking X, Y, Z.")
        order = [0, 1, 2]
    lengths, counts = header.fields["cella"].item(), header.numbers("mx", "my", "mz")
    stored_counts = header.numbers("nx", "ny", "nz")
    sizes = [
        _step(lengths[axis], counts[axis] if counts[axis] > 0 else count)
        for axis, count in zip(order, stored_counts, strict=True)
    ]
    steps = _directions(header.fields["cellb"].item(), warn)[order] * np.array(sizes)[:, None]
    stated = np.array([_step(abs(x), 1) * np.sign(x) for x in header.fields["origin"].item()])
    if header.is_modern and np.isfinite(stated).all() and stated.any():
        is_opposite = header.is_from_imod and not header.has_flag(STANDARD_ORIGIN)
        return steps, -stated if is_opposite else stated
    starts = header.numbers(*_STARTS)
    return steps, starts @ steps if any(starts) else None


def _step(length: float, count: int) -> float:
    """The plain number that gives this float32 length if there is one: 1.06, not 1.05999997."""
    if not 0 < length < math.inf:
        return 0.0
    plain = float(f"{length / count:.6g}")
    is_plain = abs(plain * count - length) <= np.finfo(np.float32).eps.item() * length
    return plain if is_plain else length / count


def _directions(degrees: tuple[float, ...], warn: Warn) -> Matrix:
    """The cell's edges as rows of unit length: a along X, and b in the plane of X and Y."""
    if all(angle in (0, 90) for angle in degrees):
        return np.eye(3)
    if all(0 < angle < 180 for angle in degrees):
        bc, ac, ab = (round(math.cos(math.radians(angle)), 15) for angle in degrees)
        cosines = np.array([[1, ab, ac], [ab, 1, bc], [ac, bc, 1]])
        if np.linalg.det(cosines) > 1e-9:
            return np.asarray(np.linalg.cholesky(cosines), np.float64)
    warn(f"its angles, {', '.join(f'{x:g}' for x in degrees)}, form no cell; taking right angles.")
    return np.eye(3)


def state_geometry(fields: NDArray[Any], image: Image, warn: Warn) -> None:
    """Make the image's box the cell, once `ispg` says what the sections are."""
    has_slices = fields["ispg"] != 0
    affine = np.eye(4) if image.affine is None else image.affine.copy()
    if not has_slices:
        affine[:3, 2] = normal_of(affine[:3, 0], affine[:3, 1])
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    directions = (affine[:3, :3] / lengths).T
    # An order gives, for each of the cell's edges, the stored axis that runs along it.
    orders = [list(each) for each in itertools.permutations(range(3))]
    # In a stack, mz counts stored sections, so those must run along the third edge.
    allowed = (each for each in orders if fields["ispg"] == 1 or each[2] == 2)
    edges = next((each for each in allowed if _is_cell(directions[each])), None)
    if edges is None:
        warn(
            "its axes are flipped or rotated, which MRC cannot say; only the voxel size and the "
            "first voxel's position are kept."
        )
        edges = [0, 1, 2]
    sizes = np.where([size is not None for size in image.spacing], lengths, 0)
    counts = np.array(image.size_xyz)
    if not has_slices:
        # Programs expect an image's pixels to be as thick as they are wide.
        sizes[2], counts[2] = sizes[0], 1
    a, b, c = directions[edges]
    with np.errstate(over="ignore"):
        fields["cella"] = tuple((sizes * counts)[edges])
        fields["origin"] = tuple(affine[:3, 3].round(12) + 0.0)
    fields["cellb"] = tuple(np.degrees(np.arccos(np.clip([b @ c, a @ c, a @ b], -1, 1))).round(4))
    fields["mx"], fields["my"], fields["mz"] = counts[edges]
    for axis in range(3):
        fields[_ORDER[axis]], fields[_STARTS[axis]] = edges.index(axis) + 1, 0
    if not np.isfinite([fields["cella"].item(), fields["origin"].item()]).all():
        raise ResampleError("MRC's numbers cannot hold its voxel size; give --input-spacing.")


def _is_cell(edges: Matrix) -> bool:
    """Whether these rows lie as `_directions` lays a cell's edges."""
    return bool(np.abs(np.triu(edges, 1)).max() < _SAME_DIRECTION and (np.diag(edges) > 0).all())
