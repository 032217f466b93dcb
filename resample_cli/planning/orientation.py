"""Turning an image's axes: flips and permutations, and the grid that undoes a tilt."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from resample_cli.core import affine
from resample_cli.core.errors import ResampleError
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix

# For each of the world's axes, the sides of the body at its low end and at its high end.
BODY_SIDES = ("LR", "PA", "IS")
# A grid may fall short of covering an image by this much of a voxel, which is rounding.
_SLIVER = 1e-3


class Turn(NamedTuple):
    """For each of the new X, Y and Z: the old axis that it runs along, and whether backwards."""

    axes: tuple[int, ...] = (0, 1, 2)
    flips: tuple[bool, ...] = (False, False, False)

    def of(self, grid: OutputGrid) -> OutputGrid:
        matrix = np.diag([0, 0, 0, 1.0])
        for new, (old, flips) in enumerate(zip(self.axes, self.flips, strict=True)):
            matrix[old, [new, 3]] = (-1, grid.size_xyz[old] - 1) if flips else (1, 0)
        return grid.then([grid.size_xyz[axis] for axis in self.axes], matrix)


def nearest_directions(placement: Matrix) -> Turn:
    """For each of an image's axes, the world's axis that it runs nearest to, as nibabel says."""
    from nibabel.orientations import io_orientation

    found = io_orientation(placement)
    if np.isnan(found).any():
        raise ResampleError("its affine is singular; repair the header.")
    return Turn(tuple(found[:, 0].astype(int).tolist()), tuple((found[:, 1] < 0).tolist()))


def body_letters(image: Image) -> str | None:
    """The side of the body that each axis points to most, such as RAS."""
    if image.affine is None or not image.is_anatomical:
        return None
    axes, flips = nearest_directions(image.affine)
    return "".join(BODY_SIDES[axis][not flip] for axis, flip in zip(axes, flips, strict=True))


def turn_towards(letters: str, image: Image) -> Turn:
    own = body_letters(image)
    if own is None:
        raise ResampleError(
            f"it does not say how it lies in a body, which --orient {letters} needs; "
            "name its own axes instead, as in --orient X,Z,Y."
        )
    pairs = [next(pair for pair in BODY_SIDES if letter in pair) for letter in letters]
    axes = tuple(next(axis for axis in range(3) if own[axis] in pair) for pair in pairs)
    return Turn(
        axes, tuple(own[axis] != letter for axis, letter in zip(axes, letters, strict=True))
    )


def upright_grid(image: Image) -> OutputGrid | None:
    """The smallest grid along the world's axes that covers the image. None if its own is that."""
    if image.affine is None:
        raise ResampleError("it has no position, so --deoblique has no tilt to undo; leave it out.")
    axes, flips = nearest_directions(image.affine)
    steps = np.linalg.norm(image.affine[:3, :3], axis=0)
    steps = np.array([given or step for given, step in zip(image.spacing, steps, strict=True)])
    upright = np.diag([0, 0, 0, 1.0])
    upright[axes, range(3)] = np.where(flips, -steps, steps)

    extents = np.abs(image.affine[:3, :3]) @ image.size_xyz
    x, y, z = size = (
        np.maximum(np.ceil(extents[list(axes)] / steps - _SLIVER), 1).astype(int).tolist()
    )
    middle = image.affine[:3] @ (*(np.array(image.size_xyz) - 1) / 2, 1)
    upright[:3, 3] = middle - upright[:3, :3] @ ((np.array(size) - 1) / 2)
    matrix = np.linalg.solve(image.affine, upright).astype(np.float64)
    if affine.aligned_grids(matrix, image.size_xyz, size) is not None:
        return None
    return OutputGrid.of_source((x, y, z), matrix)


def oblique_degrees(placement: Matrix) -> float:
    """The largest angle between one of an image's axes and the world's axis that is nearest."""
    others, nearest = np.split(np.sort(np.abs(placement[:3, :3]), axis=0), [2])
    return float(np.degrees(np.arctan2(np.linalg.norm(others, axis=0), nearest)).max())
