"""Relating two images through the world that their headers place them in."""

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix


def placed(image: Image) -> Image:
    """The image with an affine, if its header says enough for one."""
    return image


def index_matrix(image: Image, reference: Image, warn: Warn) -> Matrix:
    """From the reference's indices to positions in the image, through world coordinates."""
    theirs = reference.affine_in(image.unit)
    if image.affine is None or theirs is None:
        raise ResampleError(
            "it has no position or voxel size, which --like needs; "
            "give a TIFF's with --input-spacing, or use --size."
        )
    units = {image.unit, reference.unit} - {None}
    if len(units) > 1 and not units <= set(METRES):
        raise ResampleError(
            f"it is measured in {image.unit} and the reference in {reference.unit}, "
            "which cannot be converted; use a reference in the same unit."
        )
    if np.linalg.matrix_rank(image.affine[:3, :3]) < 3 or np.linalg.matrix_rank(theirs[:3, :3]) < 3:
        raise ResampleError("its affine, or the reference's, is singular; repair the header.")
    matrix = np.linalg.solve(image.affine, theirs)
    if reference.spatial_rank == 2 and reference.is_anatomical and image.length("Z") > 1:
        # A reference of one plane has a place but no thickness, so it is taken as one voxel thick.
        matrix[:3, 2] /= np.linalg.norm(matrix[:3, 2])
    elif image.spacing[2] is None or reference.spacing[2] is None:
        if image.length("Z") != reference.length("Z"):
            cause = (
                "it has no slice spacing; give it with --input-spacing, or use --size."
                if image.spacing[2] is None
                else "the reference has no slice spacing; use --size or --spacing."
            )
            raise ResampleError(f"it and the reference differ in their slices, and {cause}")
        matrix[2], matrix[:2, 2] = (0, 0, 1, 0), 0
    return np.asarray(matrix, np.float64)
