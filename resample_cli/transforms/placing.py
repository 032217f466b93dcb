"""Where each tool takes an image to lie: the matrix from its indices to that tool's millimetres.

What is known of NIfTI is imported only for images of a body, as it brings nibabel with it.
"""

import math

import numpy as np

from resample_cli.core.affine import corners
from resample_cli.core.errors import ResampleError
from resample_cli.core.units import unit_ratio
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.spacing import placed
from resample_cli.transforms.transform import Space

# Two placements count as one if no voxel is further apart than this share of a voxel.
_SAME_PLACE = 0.1


def world_matrix(image: Image, space: Space, name: str, warn: Warn) -> Matrix:
    """To RAS mm. `name` is what messages call the image, which must have a voxel size."""
    ours = placed(image).affine
    if image.is_anatomical:
        from resample_cli.formats.nifti.marks import stored_sform

        ours = ours if (sform := stored_sform(image)) is None else sform
    assert ours is not None
    ours = _in_mm(ours, image)
    if np.linalg.matrix_rank(ours[:3, :3]) < 3:
        raise ResampleError(f"the affine of {name} is singular; repair its header.")
    if space == "itk":
        return _as_itk(image, ours, name, warn)
    if space == "ras" and image.is_anatomical and image.assumed_origin:
        warn(f"no position is stated for {name}, so its voxel 0 is taken to lie at the origin.")
    return ours


def _in_mm(affine: Matrix, image: Image) -> Matrix:
    factor = float(unit_ratio(image.unit, "mm"))
    return np.diag([factor, factor, factor, 1.0]) @ affine


def _as_itk(image: Image, ours: Matrix, name: str, warn: Warn) -> Matrix:
    if not image.is_anatomical:
        warn(
            f"{name} has no anatomical axes, so its X and Y are taken as right and forwards, where "
            "ITK reads such a file as left and back; unless the transform was made for a NIfTI "
            "copy that resample wrote, the result will be misplaced."
        )
        return ours
    from resample_cli.formats.nifti.as_itk import itk_placement

    placement = itk_placement(image)
    if placement is None:
        if unit_ratio(image.unit, "mm") != 1:
            warn(
                f"{name} is converted from {image.unit} to mm, which ITK does only for NIfTI; if "
                "ITK was given this very file, state mm in its header."
            )
        return ours
    theirs = _in_mm(placement.affine, image)
    if not is_same_place(ours, theirs, image):
        warn(
            f"{name} is placed as ITK places it, by {placement.basis}; other commands and viewers "
            "put it elsewhere."
        )
    return theirs


def is_same_place(one: Matrix, other: Matrix, image: Image) -> bool:
    ends = corners(image.size_xyz)
    return bool(np.abs(np.linalg.solve(one, other) @ ends - ends).max() < _SAME_PLACE)


def fsl_matrix(image: Image) -> Matrix:
    """FSL's mm are indices times the voxel size, with X reversed if the axes are right-handed."""
    to_mm = float(unit_ratio(image.unit, "mm"))
    sizes = [(size or 1) * to_mm for size in image.spacing]
    if image.is_anatomical:
        from resample_cli.formats.nifti.marks import marks_of

        # FSL heeds neither a header's unit nor the lengths in its sform.
        if marks := marks_of(image):
            sizes = [size if 0 < size < math.inf else 1 for size in marks.pixdim]
    matrix = np.diag([*sizes, 1.0])
    if image.affine is not None and np.linalg.det(image.affine) > 0:
        matrix[0] = (-sizes[0], 0, 0, (image.length("X") - 1) * sizes[0])
    return matrix
