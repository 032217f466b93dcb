"""Header fields for an image, or a reference grid, that comes from another format."""

from dataclasses import replace

import numpy as np
from nibabel.nifti1 import Nifti1Header

from resample_cli.core.units import METRES, unit_ratio
from resample_cli.formats.base import Warn, warn_of_losses
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.nifti import geometry
from resample_cli.formats.nifti.header import SPACE_UNITS, Header, set_space_unit

_SECONDS_CODE = 8


def new_header(image: Image, warn: Warn) -> Header:
    """With the order of the axes and the frame interval. The output states the rest."""
    others = [axis for axis in reversed(image.axes) if axis not in "XYZTCS"]
    others = [axis for axis in others if image.length(axis) > 1]
    # An axis without a meaning goes where viewers look for a series, if time leaves that free.
    fourth = others.pop(0) if others and image.length("T") == 1 else "T"
    letters = f"XYZ{fourth}C{''.join(others)}"
    fields = Nifti1Header()
    fields["dim"][0] = image.spatial_rank
    if image.frame_seconds is not None and fourth == "T":
        fields["pixdim"][4] = image.frame_seconds
        fields["xyzt_units"] = _SECONDS_CODE
    warn_of_losses(image, "NIfTI", warn)
    return Header(fields, letters=letters)


def state_geometry(fields: Nifti1Header, image: Image, is_anatomical: bool, warn: Warn) -> Image:
    """Write the image's geometry in a unit that NIfTI has, and return the image in that unit."""
    unit = _nearest_unit(image.unit)
    ratio = float(unit_ratio(image.unit, unit))
    spacing = tuple(None if size is None else tidy(size * ratio) for size in image.spacing)
    unknown = [
        axis
        for axis, size in zip("XYZ", spacing, strict=True)
        if size is None and image.length(axis) > 1
    ]
    if unknown:
        warn(
            f"it has no voxel size in {' '.join(unknown)}, so NIfTI has to take it as 1; "
            "give one with --input-spacing."
        )
    elif unit is None:
        lacking = (
            f"NIfTI has no unit '{image.unit}'" if image.unit else "its voxel size has no unit"
        )
        warn(f"{lacking}, so other programs will take it as mm.")
    affine, steps = image.affine_in(unit), [1.0] * 3
    if affine is not None:
        # Along an axis of unknown size, the affine counts the input's voxels, in any unit.
        uncalibrated = [axis for axis, size in enumerate(spacing) if size is None]
        affine[np.abs(affine[:3, uncalibrated]).argmax(axis=0)] /= ratio
        steps = np.linalg.norm(affine[:3, :3], axis=0).tolist()
    sizes = [size or step for size, step in zip(spacing, steps, strict=True)]
    geometry.set_geometry(fields, sizes, affine, is_anatomical)
    set_space_unit(fields, unit)
    return replace(image, spacing=spacing, unit=unit, affine=affine)


def _nearest_unit(unit: str | None) -> str | None:
    """The largest of NIfTI's units that is no larger than this one, or else its smallest."""
    if unit not in METRES:
        return None
    return next((name for name in SPACE_UNITS.values() if METRES[name] <= METRES[unit]), "um")
