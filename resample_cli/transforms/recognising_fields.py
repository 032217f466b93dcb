"""Tells from its header whose field an image is, and hands it to that tool's reader."""

from dataclasses import replace
from pathlib import Path

from resample_cli.core.affine import LPS
from resample_cli.core.errors import ResampleError
from resample_cli.core.units import unit_ratio
from resample_cli.formats.nifti.marks import HeaderMarks
from resample_cli.transforms import fnirt
from resample_cli.transforms.fields import FieldImage, open_field
from resample_cli.transforms.niftyreg import read_niftyreg
from resample_cli.transforms.prefixes import FSL, POSITIONS, RAS, check_convention
from resample_cli.transforms.transform import Transform

_RAS_OFFSETS, _VECTORS = 1006, 1007


def read_field(path: Path, convention: str) -> Transform:
    field = open_field(path)
    if field.marks:
        transform = _read_nifti(field, field.marks, convention)
    elif not convention and _is_vector_image(field):
        # ITK and Slicer store LPS offsets so, in formats that have no place to mark them.
        transform = field.as_dense("ITK", "itk", LPS * float(unit_ratio(field.image.unit, "mm")))
    else:
        transform = _read_bare(field, convention)
    return replace(transform, files=field.files)


def _is_vector_image(field: FieldImage) -> bool:
    image = field.image
    return image.is_anatomical and image.dtype.kind == "f" and field.nodes.component_axis in "CS"


def _read_nifti(field: FieldImage, marks: HeaderMarks, convention: str) -> Transform:
    if marks.intent in fnirt.INTENTS:
        check_convention(convention, "FNIRT's", FSL)
        return fnirt.read_fnirt(field, marks)
    if marks.intent_name == "NREG_TRANS":
        return read_niftyreg(field, marks.parameters[0], convention)
    if marks.intent_name == "Mapping":
        check_convention(convention, "SPM's field of positions", POSITIONS)
        return field.as_dense("SPM", holds_positions=True)
    # FSL's tools keep the extensions of the images that they were given.
    if marks.is_from_afni and convention != FSL:
        raise ResampleError("it is AFNI's warp, which is not read; apply it with 3dNwarpApply.")
    has_five_axes = field.nodes.component_axis == "C"
    if has_five_axes and marks.intent == _RAS_OFFSETS:
        check_convention(convention, "a field of RAS offsets")
        return field.as_dense("ITK (RAS)", "itk")
    # This intent says only that they are vectors, so a user may know them to be positions.
    if has_five_axes and marks.intent == _VECTORS and convention != POSITIONS:
        check_convention(convention, "ITK's field of offsets")
        return field.as_dense("ITK", "itk", LPS)
    return _read_bare(field, convention)


def _read_bare(field: FieldImage, convention: str) -> Transform:
    if convention == POSITIONS:
        return field.as_dense("RAS", holds_positions=True)
    if convention == FSL:
        return fnirt.read_fnirt(field, None)
    cause = f"it is a field, and {RAS} marks a matrix" if convention else "it is a bare field"
    raise ResampleError(
        f"{cause}, whose header does not tell its convention; write {FSL} before the path if FSL "
        f"made it, or {POSITIONS} if it holds positions in RAS mm, as MRtrix's and SPM's do "
        "(ITK's offsets need five axes and the intent 1007)."
    )
