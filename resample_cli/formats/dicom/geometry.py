"""Where an image's slices stand, if one even grid holds them."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.affine import LPS
from resample_cli.core.errors import ResampleError
from resample_cli.formats.dicom.frames import Frame
from resample_cli.formats.dicom.series import FrameSet
from resample_cli.formats.grid import without_noise
from resample_cli.formats.image import Matrix

# Scanners round directions to as few as four decimals, and positions to one or two.
_ROUNDED_DIRECTION = 5e-4
_ROUNDED_MM, _COARSELY_ROUNDED_MM = 0.02, 0.1
_MOST_EMPTY_SLICES = 10_000
_ANOTHER_WAY = "pick an even run of files with --include, or let dcm2niix interpolate them"


class SlicePlacement(NamedTuple):
    """An image's slices on their grid."""

    slices: list[list[Frame] | None]  # A segmentation leaves out those that are empty.
    step: float | None  # It is the length of the affine's third column, where that is known.
    affine: Matrix | None


def placement_of(image: FrameSet) -> SlicePlacement:
    first = image.first
    _check_repeats(image)
    if not first.position and first.depth is None:
        return SlicePlacement(list(image.slices), None, None)
    axes = _directions(first) if first.position else np.eye(3)
    places = [np.array([_place(frame) for frame in repeats]) for repeats in image.slices]
    origins = np.array([repeats[0] for repeats in places])
    numbers = _slice_numbers(first, origins @ axes[:, 2])
    pixel = min(first.pixel_size, default=1.0)
    if max(np.abs(repeats - repeats[0]).max() for repeats in places) > pixel / 4:
        raise ResampleError(
            "its frames lie side by side or move over time, so no one grid holds them; "
            "pick one set of files with --include."
        )
    column, step = axes[:, 2], None
    if len(origins) > 1:
        column = _slice_column(origins, numbers, axes[:, 2], pixel)
        step = float(f"{np.linalg.norm(column):.9g}")
    present = dict(zip(numbers.tolist(), image.slices, strict=True))
    slices = [present.get(number) for number in range(numbers[-1] + 1)]
    if not first.position:
        return SlicePlacement(slices, step, None)
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes[:, :2] * (first.pixel_size or 1.0), column, origins[0]])
    return SlicePlacement(slices, step, without_noise(LPS @ affine) + 0.0)


def _place(frame: Frame) -> tuple[float, ...]:
    return frame.position or (0.0, 0.0, frame.depth or 0.0)


def _check_repeats(image: FrameSet) -> None:
    counts = Counter(len(repeats) for repeats in image.slices)
    if len(counts) > 1:
        raise ResampleError(
            f"some of its {len(image.slices):,} slices have {max(counts):,} frames and others only "
            f"{min(counts):,}, so files are missing or two scans are mixed; copy the series again, "
            "or pick whole volumes with --include."
        )


def _directions(frame: Frame) -> Matrix:
    """Those of X, Y and the normal, as columns. What only rounding has skewed is put square."""
    plane = np.reshape(frame.orientation, (2, 3)).T
    skew = np.abs(plane.T @ plane - np.eye(2)).max()
    if skew > 0.1:
        raise ResampleError(
            "its ImageOrientationPatient is not two directions at a right angle; export it again."
        )
    if 0 < skew < _ROUNDED_DIRECTION:
        left, _, right = np.linalg.svd(plane, full_matrices=False)
        plane = left @ right
    axes = np.column_stack([plane, np.cross(*plane.T)])
    return np.asarray(axes / np.linalg.norm(axes, axis=0))


def _slice_numbers(first: Frame, depths: Matrix) -> NDArray[np.int64]:
    """They count up without a gap, except in a segmentation that states its step."""
    if first.kind.segment or first.is_labels:
        numbers = np.rint((depths - depths[0]) / abs(first.slice_step or np.inf))
        if (np.diff(numbers) > 0).all() and numbers[-1] < len(depths) + _MOST_EMPTY_SLICES:
            return np.asarray(numbers, np.int64)
    return np.arange(len(depths))


def _slice_column(
    origins: Matrix, numbers: NDArray[np.int64], normal: Matrix, pixel: float
) -> Matrix:
    """The step from one slice to the next. It leans from the normal where a gantry was tilted."""
    span = origins[-1] - origins[0]
    column: Matrix = span / numbers[-1]
    astray = origins - origins[0] - np.outer(numbers, column)
    along = astray @ normal
    steps = np.diff(origins @ normal) / np.diff(numbers)
    if np.abs(along).max() > _allowance(steps):
        raise ResampleError(_why_uneven(np.linalg.norm(np.diff(origins, axis=0), axis=1)))
    if np.abs(astray - np.outer(along, normal)).max() > pixel / 4:
        raise ResampleError(
            "its slices are shifted sideways by uneven amounts, so no one grid holds them; "
            "pick one run of files with --include."
        )
    # A lean that is only rounding would count as shear, which many programs refuse.
    lean = np.linalg.norm(span - (span @ normal) * normal)
    return (column @ normal) * normal if lean < min(_ROUNDED_MM, pixel / 20) else column


def _allowance(steps: Matrix) -> float:
    """How far a slice may stray from its even place, in mm."""
    step = float(steps.mean())
    # Positions with one decimal make the steps alternate between two lengths.
    lengths = Counter(np.round(steps / _COARSELY_ROUNDED_MM, 1).tolist())
    if max(lengths) - min(lengths) == 1 and len(lengths) == 2 and min(lengths.values()) > 1:
        return min(1.01 * _COARSELY_ROUNDED_MM, step / 4)
    return max(step / 100, min(2.5 * _ROUNDED_MM, step / 20))


def _why_uneven(steps: Matrix) -> str:
    multiples = steps / steps.min()
    wholes = np.rint(multiples)
    lengths = f"from {steps.min():.4g} to {steps.max():.4g} mm"
    if wholes.max() > 1 and np.abs(multiples - wholes).max() < 0.05:
        missing = int(wholes.sum()) - len(steps)
        return (
            f"its slices are unevenly spaced, {lengths}, as if {missing:,} "
            f"{'was' if missing == 1 else 'were'} missing after slice {(wholes > 1).argmax():,}; "
            f"copy the whole series again, {_ANOTHER_WAY}."
        )
    return f"its slices are unevenly spaced, {lengths}, so no one grid holds them; {_ANOTHER_WAY}."
