"""Relating two images through the world that their headers place them in."""

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.spacing import placed


def index_matrix(image: Image, reference: Image, warn: Warn) -> Matrix:
    """From the reference's indices to positions in the image, through world coordinates."""
    image, reference = placed(image), placed(reference)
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
    _warn_of_sizes(image, reference, warn)
    _warn_of_places(image, reference, warn)
    return np.asarray(matrix, np.float64)


def _warn_of_sizes(image: Image, reference: Image, warn: Warn) -> None:
    if image.spacing_doubt:
        warn(image.spacing_doubt)
    if reference.spacing_doubt:
        cause = reference.spacing_doubt.partition(";")[0]
        warn(f"as for the reference, {cause}; calibrate it, or use --size.")
    if image.unit == reference.unit:
        return
    for name, one, other, cure in (
        ("it", image, reference, "give its voxel size with a unit by --input-spacing"),
        ("the reference", reference, image, "state the unit in its header"),
    ):
        if (one.unit is None or one.is_unit_assumed) and other.unit and not other.is_unit_assumed:
            warn(
                f"{name} names no unit and is taken to be in {one.unit or other.unit}, while the "
                f"other image states {other.unit}; if that is wrong, {cure}."
            )


def _warn_of_places(image: Image, reference: Image, warn: Warn) -> None:
    origins = {image.assumed_origin, reference.assumed_origin}
    # An image of a body is expected to state its position, and a micrograph is not.
    unplaced = [
        name
        for name, one in (("it", image), ("the reference", reference))
        if one.is_anatomical and one.assumed_origin
    ]
    if unplaced:
        warn(
            f"no position is stated for {' or '.join(unplaced)}, so voxel 0 is taken to lie at the "
            "origin; if the two images are to span the same field, use --size."
        )
    elif origins == {"centre", "corner"}:
        warn(
            f"neither it nor the reference states a position, so its first voxel's "
            f"{image.assumed_origin} is put on the {reference.assumed_origin} of the reference's, "
            "half a voxel off; if the two are to span the same field, use --size."
        )
    ours, theirs = image.map_system, reference.map_system
    if ours and theirs and ours != theirs:
        warn(
            f"its coordinate system ({ours.name}) is not the reference's ({theirs.name}), and "
            "coordinates are not reprojected; do that first, as with gdalwarp."
        )
