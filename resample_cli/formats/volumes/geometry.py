"""An image's place in the world, from a header's numbers and for an output's."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES, Length, unit_ratio
from resample_cli.formats.base import Warn
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.spacing import centre_affine, checked, with_spacing

_FLATTEST = 1e-6  # This is the least volume that three unit directions may span.


@np.errstate(all="ignore")  # What overflows here is refused by `corrected`.
def with_steps(image: Image, steps: Sequence[Matrix | None], origin: Matrix | None) -> Image:
    """Placed by the world's step along each of X, Y and Z, and by its first voxel's centre.

    A step that is None, zero or not finite leaves its axis uncalibrated.
    """
    lengths = [0.0 if step is None else math.hypot(*step) for step in steps]
    spacing = tuple(float(f"{size:.12g}") if 0 < size < math.inf else None for size in lengths)
    known = [axis for axis, size in enumerate(spacing) if size]
    if not known:
        return image
    affine = np.eye(4)
    for axis in known:
        affine[:3, axis] = steps[axis]
    directions = affine[:3, :3] / [size or 1.0 for size in spacing]
    if len(known) == 2:
        normal = normal_of(*directions[:, known].T)
        affine[:3, 3 - sum(known)] = directions[:, 3 - sum(known)] = normal
    if abs(np.linalg.det(directions)) < _FLATTEST:
        raise ResampleError("its header is damaged: the directions of its axes lie in one plane.")
    affine[:3, 3] = 0 if origin is None else origin
    affine += 0.0  # This turns minus zero into zero.
    return replace(
        image, spacing=spacing, affine=affine, assumed_origin="centre" if origin is None else None
    )


def normal_of(first: Matrix, second: Matrix) -> Matrix:
    """Of unit length, and pointing along its nearest world axis rather than against it."""
    normal = np.cross(first, second)
    return normal / (math.copysign(math.hypot(*normal), max(normal, key=abs)) or 1)


@np.errstate(all="ignore")  # What overflows here is refused by `checked`.
def corrected(image: Image, lengths: tuple[Length, ...] | None) -> Image:
    """The finished image, with any voxel size that the user gave. The first centre stays put."""
    respaced = with_spacing(image, lengths)
    if lengths is None or respaced.affine is None:
        return checked(respaced)
    affine, old = respaced.affine.copy(), image.affine_in(respaced.unit)
    affine[:3, 3] = 0 if old is None else old[:3, 3]
    assumed = "centre" if old is None else image.assumed_origin
    return checked(replace(respaced, affine=affine, assumed_origin=assumed))


def on_grid(source: Image, grid: OutputGrid) -> Image:
    """As `grid.applied_to`, with an affine wherever there is a voxel size.

    A donor that states no position has its first voxel at 0, as --like takes it.
    """
    donor = grid.reference or source
    if donor.affine is None and any(donor.spacing):
        donor = replace(donor, affine=centre_affine(donor.spacing), is_anatomical=False)
        source, grid = (source, replace(grid, reference=donor)) if grid.reference else (donor, grid)
    image = grid.applied_to(source)
    return replace(
        image,
        affine=image.affine if np.array_equal(grid.matrix, np.eye(4)) else _tidied(image.affine),
        is_anatomical=donor.is_anatomical or (source.is_anatomical and source.affine is not None),
        is_unit_assumed=donor.is_unit_assumed,
        assumed_origin=donor.assumed_origin,
    )


def in_unit(image: Image, unit: str, name: str, warn: Warn) -> Image:
    """For a format whose lengths are all in one unit."""
    if any(image.spacing) and image.unit not in METRES:
        lacking = (
            f"{name} has no unit '{image.unit}'" if image.unit else "its voxel size has no unit"
        )
        warn(f"{lacking}, so other programs will take it as {unit}.")
    ratio = float(unit_ratio(image.unit, unit))
    spacing = tuple(size and tidy(size * ratio) for size in image.spacing)
    affine = image.affine if ratio == 1 else _tidied(image.affine_in(unit))
    return replace(image, spacing=spacing, unit=unit, affine=affine)


def _tidied(affine: Matrix | None) -> Matrix | None:
    return None if affine is None else np.reshape([*map(tidy, affine.flat)], (4, 4))


def stated_affine(image: Image, name: str, warn: Warn) -> Matrix:
    """For a header in which the length of each step is the voxel size.

    Directions that were stored in float32 miss unit length a little, which is mended here.
    """
    image = with_all_sizes(image, name, warn)
    assert image.affine is not None
    affine = image.affine.copy()
    for axis, size in enumerate(image.spacing):
        ratio = (size or 0) / math.hypot(*affine[:3, axis])
        if 1e-11 < abs(ratio - 1) < 1e-6:
            affine[:3, axis] = [tidy(part * ratio) for part in affine[:3, axis]]
    return affine


def with_all_sizes(image: Image, name: str, warn: Warn) -> Image:
    """For a header that must state a voxel size along each axis. One that is unknown becomes 1."""
    unknown = [axis for axis, size in enumerate(image.spacing) if size is None]
    if named := [letter for axis in unknown if image.length(letter := "XYZ"[axis]) > 1]:
        warn(
            f"it has no voxel size in {' '.join(named)}, which {name} can only write as 1; "
            "give one with --input-spacing."
        )
    affine = np.eye(4) if image.affine is None else image.affine.copy()
    affine[:3, unknown] /= np.linalg.norm(affine[:3, unknown], axis=0)
    spacing = tuple(size or 1.0 for size in image.spacing[: image.spatial_rank])
    return replace(image, spacing=(*spacing, None)[:3], affine=affine)


def with_rank(image: Image, may_be_flat: bool = True) -> Image:
    """A plane stays 2-D only if two coordinates say where it lies, and else becomes one slice."""
    if image.spatial_rank == 3:
        return image
    affine = np.eye(4) if image.affine is None else image.affine
    is_raised = affine[2, 3] != 0 and image.assumed_origin != "corner"
    is_flat = may_be_flat and not is_raised and not affine[2, :2].any()
    return image if is_flat else replace(image, spatial_rank=3)


def keeps_grid(source: Image, grid: OutputGrid) -> bool:
    is_same_place = np.array_equal(grid.in_source, np.eye(4)) and not grid.is_warped
    return grid.reference is None and is_same_place and grid.size_xyz == source.size_xyz


def as_stated(image: Image, stated: Image) -> Image:
    """An output's image with what reading its header back gives."""
    return replace(
        image,
        spatial_rank=stated.spatial_rank,
        spacing=stated.spacing,
        unit=stated.unit,
        affine=stated.affine,
        is_anatomical=stated.is_anatomical,
        is_unit_assumed=stated.is_unit_assumed,
        assumed_origin=stated.assumed_origin,
        is_compressed=stated.is_compressed,
        metadata=stated.metadata,
    )
