"""The two ends of a chain: how the reference and the input meet the transforms' millimetres."""

from collections.abc import Sequence

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.spacing import placed
from resample_cli.transforms.geometry import flattened
from resample_cli.transforms.links import Linear
from resample_cli.transforms.transform import Transform

_NOISE = 1e-9


def check_sizes(source: Image, reference: Image, warn: Warn) -> None:
    """Both need a voxel size, in units that can be compared."""
    if placed(source).affine is None:
        raise ResampleError(
            "it has no position or voxel size, which a transform needs; give its voxel size with "
            "--input-spacing."
        )
    if placed(reference).affine is None:
        raise ResampleError(
            "the reference has no position or voxel size, which a transform needs; give it one "
            "with `resample convert --input-spacing`."
        )
    units = {source.unit, reference.unit} - {None}
    if len(units) > 1 and not units <= set(METRES):
        raise ResampleError(
            f"it is measured in {source.unit} and the reference in {reference.unit}, which cannot "
            "be converted; give its voxel size in that unit with --input-spacing."
        )
    if source.spacing_doubt:
        warn(source.spacing_doubt)
    if reference is not source and reference.spacing_doubt:
        warn(f"as for the reference, {reference.spacing_doubt.partition(';')[0]}; calibrate it.")
    for name, one, other in (("it", source, reference), ("the reference", reference, source)):
        if (one.unit is None or one.is_unit_assumed) and other.unit not in (None, one.unit or "mm"):
            warn(
                f"{name} names no unit and is taken to be in {one.unit or 'mm'}, while the other "
                f"image states {other.unit}; if that is wrong, state its unit."
            )


def fit_planes(
    ends: tuple[Matrix, Matrix], reference: Image, source: Image, transforms: Sequence[Transform]
) -> tuple[Matrix, Matrix]:
    """The reference's and the source's matrices, with a Z axis for images that have no real one."""
    ours, theirs = source.length("Z"), reference.length("Z")
    if flat := next((each for each in transforms if each.is_2d), None):
        _check_2d(flat, transforms, ours, theirs)
        return flattened(ends[0]), flattened(ends[1])
    if source.spacing[2] is not None and reference.spacing[2] is not None:
        return ends
    if source.spacing[2] is not None and reference.spatial_rank == 2 and reference.is_anatomical:
        # A reference of one plane has a place but no thickness, so it is taken as one voxel thick.
        thickness = np.linalg.norm(ends[1][:3, :3], axis=0).min()
        return ends[0] @ np.diag([1, 1, thickness / np.linalg.norm(ends[0][:3, 2]), 1]), ends[1]
    is_level = not any(end[2, :2].any() for end in ends)
    if ours == theirs and is_level and all(map(_leaves_z, transforms)):
        return flattened(ends[0]), flattened(ends[1])
    if ours == theirs == 1:
        return ends
    if source.spacing[2] is None:
        cure = "give it with --input-spacing" if source.spatial_rank == 3 else "use a 2-D reference"
        raise ResampleError(f"it has no slice spacing, which is needed to move in 3-D; {cure}.")
    raise ResampleError(
        "the reference has no slice spacing, which is needed to move in 3-D; give it one with "
        "`resample convert --input-spacing`."
    )


def _check_2d(flat: Transform, transforms: Sequence[Transform], ours: int, theirs: int) -> None:
    if ours > 1:
        raise ResampleError(
            f"it has {ours} slices, but --transform {flat.name} is 2-D; give a 3-D transform, or "
            "move each slice alike with --axes TYX."
        )
    if theirs > 1:
        raise ResampleError(
            f"the reference has {theirs} slices, but --transform {flat.name} is 2-D; use a "
            "reference of one plane."
        )
    if solid := next((each for each in transforms if not _leaves_z(each)), None):
        raise ResampleError(
            f"--transform {flat.name} is 2-D and {solid.name} is 3-D; give transforms of one kind."
        )


def _leaves_z(transform: Transform) -> bool:
    """Whether it neither changes a point's Z nor depends on it."""
    return transform.is_2d or all(
        isinstance(link, Linear)
        and np.abs(link.matrices[:, 2] - (0, 0, 1, 0)).max() < _NOISE
        and np.abs(link.matrices[:, :2, 2]).max() < _NOISE
        for link in transform.links
    )
