"""Where ITK, and so ANTs and elastix, take a NIfTI image to lie."""

import math
from typing import NamedTuple

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.quaternions import quat2mat

from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.nifti.geometry import SCANNER_CODE, has_qform
from resample_cli.formats.nifti.header import Header
from resample_cli.formats.nifti.marks import stored_sform

# ITK takes directions as square, and two forms as one, if they are this close.
_CLOSE = 1e-4
# NIfTI's own library takes a half turn where the quaternion leaves less than this of its length.
_HALF_TURN = 1e-7


class ItkPlacement(NamedTuple):
    """ITK's reading of a header."""

    affine: Matrix  # It gives RAS, in the header's unit.
    basis: str  # These words say what ITK goes by.


def itk_placement(image: Image) -> ItkPlacement | None:
    """None for another format, and for a lone sform with shear, which ITK cannot open."""
    if not isinstance(image.metadata, Header):
        return None
    fields = image.metadata.fields
    sizes = [float(abs(size)) if 0 < abs(size) < math.inf else 1 for size in fields["pixdim"][1:4]]
    if image.affine is None:
        affine = np.diag([-sizes[0], -sizes[1], sizes[2], 1.0])
        return ItkPlacement(affine, "axes that run left, back and up, for want of a form")
    qform = _qform(fields, sizes) if has_qform(fields) else None
    if (sform := stored_sform(image)) is not None:
        directions = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
        is_square = np.abs(directions @ directions.T - np.eye(3)).max() <= _CLOSE
        if is_square and (
            qform is None
            or fields["sform_code"] == SCANNER_CODE
            or np.abs(sform - qform).max() <= _CLOSE
        ):
            sform[:3, :3] = directions * sizes
            return ItkPlacement(sform, "the voxel size in pixdim, and not the sform's")
    return None if qform is None else ItkPlacement(qform, "its qform, and not its sform")


def _qform(fields: Nifti1Header, sizes: list[float]) -> Matrix:
    vector = np.array([fields[f"quatern_{part}"] for part in "bcd"], np.float64)
    rest = 1 - vector @ vector
    qform = np.eye(4)
    qform[:3, :3] = quat2mat([math.sqrt(rest) if rest >= _HALF_TURN else 0, *vector]) * sizes
    qform[:3, 2] *= -1 if fields["pixdim"][0] < 0 else 1
    qform[:3, 3] = [float(fields[f"qoffset_{axis}"]) for axis in "xyz"]
    return qform
