"""Voxel sizes: the geometry that one implies, its limits, and its replacing."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import Length, is_convertible, unit_ratio
from resample_cli.formats.image import Image, Matrix, tidy

MOST_LENGTH = 1e100
_MOST_SECONDS = 1e30


def centre_affine(spacing: tuple[float | None, ...]) -> Matrix:
    """A grid with its first centre at 0. An axis that is not calibrated has steps of 1."""
    return np.diag([*(size or 1.0 for size in spacing), 1.0])


def corner_affine(spacing: tuple[float | None, ...]) -> Matrix | None:
    """The same with its outer corner at 0, if X and Y are calibrated."""
    if None in spacing[:2]:
        return None
    affine = centre_affine(spacing)
    affine[:3, 3] = affine.diagonal()[:3] / 2
    return affine


def placed(image: Image) -> Image:
    """The image with an affine, if it has a voxel size. With no position, voxel 0 lies at 0."""
    if image.affine is not None or None in image.spacing[:2]:
        return image
    return replace(image, affine=centre_affine(image.spacing))


def converted(size: float | None, unit: str | None, target: str | None) -> float | None:
    """A length in another unit. It is unknown there unless both units are understood."""
    if size is None or not is_convertible(unit, target):
        return None
    return size if unit == target else tidy(size * float(unit_ratio(unit, target)))


def checked(image: Image) -> Image:
    """Refuse a geometry that arithmetic would overflow on, and forget such a frame interval."""
    if any(size is not None and not 1 / MOST_LENGTH < size < MOST_LENGTH for size in image.spacing):
        sizes = " x ".join(f"{size:g}" for size in image.spacing if size is not None)
        raise ResampleError(
            f"its voxel size, {sizes}, cannot be right; give the true one with --input-spacing."
        )
    if image.affine is not None and not (np.abs(image.affine) < MOST_LENGTH).all():
        raise ResampleError(f"its position lies beyond {MOST_LENGTH:g}, so its header is damaged.")
    is_timed = (image.frame_seconds or 0) < _MOST_SECONDS
    return image if is_timed else replace(image, frame_seconds=None)


def _is_at_corner(image: Image) -> bool:
    corner = corner_affine(image.spacing)
    return corner is not None and bool((corner == image.affine).all())


def with_spacing(image: Image, lengths: tuple[Length, ...] | None) -> Image:
    """The image with the voxel size that the user gave. Its outer corner stays where it is."""
    if lengths is None:
        return image
    if len(lengths) > image.spatial_rank:
        raise ResampleError(
            f"--input-spacing has {len(lengths)} values, but the image has only X and Y; "
            "give two, or name its Z axis with --axes."
        )
    if len(lengths) == 1:
        lengths *= image.spatial_rank
    named = next((length.unit for length in lengths if length.unit), None)
    unit = named or image.unit
    given = [float(value * unit_ratio(own or image.unit, unit)) for value, own in lengths]
    spacing = (*given, *(converted(size, image.unit, unit) for size in image.spacing[len(given) :]))
    respaced = replace(
        image,
        spacing=spacing,
        unit=unit,
        spacing_doubt=None,
        is_unit_assumed=image.is_unit_assumed and not named,
    )
    old = image.affine_in(unit)
    if old is None or _is_at_corner(image):
        origin = "corner" if old is None else image.assumed_origin
        return replace(respaced, affine=corner_affine(spacing), assumed_origin=origin)
    stretch = np.eye(4)
    for axis, size in enumerate(given):
        stretch[axis, axis] = size / math.hypot(*old[:3, axis])
    if image.unit is not None and not is_convertible(image.unit, unit):
        # A position in a unit that is not understood can only be kept as a number of voxels.
        affine = old @ stretch
        affine[:3, 3] = affine[:3, :3] @ np.linalg.pinv(old[:3, :3]) @ old[:3, 3]
        return replace(respaced, affine=affine, map_system=None)
    stretch[:3, 3] = (np.diag(stretch)[:3] - 1) / 2
    return replace(respaced, affine=old @ stretch)
