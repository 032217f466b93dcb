"""pixdim, the qform and the sform: reading them, and moving them to another grid."""

import math

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.quaternions import quat2mat

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Matrix
from resample_cli.formats.nifti.header import SPACE_BITS
from resample_cli.formats.nifti.rounding import decimal, scaled, shifted

_SROWS = ("srow_x", "srow_y", "srow_z")
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_QOFFSETS = ("qoffset_x", "qoffset_y", "qoffset_z")
_FORM_FIELDS = (*_SROWS, *_QUATERNION, *_QOFFSETS, "qform_code", "sform_code")
_ALIGNED_CODE = 2
# Sizes count as equal within this share, since scanners round directions to a few digits.
_SAME_SIZE = 1e-3


def has_sform(fields: Nifti1Header) -> bool:
    return int(fields["sform_code"]) > 0


def has_qform(fields: Nifti1Header) -> bool:
    return int(fields["qform_code"]) > 0


def affine_of(fields: Nifti1Header) -> Matrix | None:
    if has_sform(fields):
        return _sform(fields)
    return _qform(fields) if has_qform(fields) else None


def _sform(fields: Nifti1Header) -> Matrix:
    sform = np.array([*([decimal(value) for value in fields[row]] for row in _SROWS), [0, 0, 0, 1]])
    # A single plane may leave its third column at zero, so its normal is put there.
    if fields["dim"][3] <= 1 and not sform[:3, 2].any():
        sform[:3, 2] = np.cross(sform[:3, 0], sform[:3, 1])
    return sform


def _qform(fields: Nifti1Header) -> Matrix:
    try:
        quaternion = fields.get_qform_quaternion()
    # Rounding can make the vector longer than 1. NIfTI's own library then takes a half turn.
    except ValueError:
        quaternion = np.array([0, *(fields[name] for name in _QUATERNION)], float)
    sizes = [decimal(size) if 0 < size < math.inf else 1.0 for size in fields["pixdim"][1:4]]
    sizes[2] *= -1 if fields["pixdim"][0] < 0 else 1
    qform = np.eye(4)
    qform[:3, :3] = quat2mat(quaternion) * sizes
    qform[:3, 3] = [decimal(fields[name]) for name in _QOFFSETS]
    return qform


def drop_unusable_forms(fields: Nifti1Header, warn: Warn) -> None:
    if has_sform(fields) and not (
        _are_finite(fields, _SROWS) and np.linalg.det(_sform(fields)) != 0
    ):
        warn("its sform is flat or not finite, and is dropped.")
        fields["sform_code"] = 0
    if has_qform(fields) and not _are_finite(fields, _QUATERNION + _QOFFSETS):
        warn("its qform is not finite, and is dropped.")
        fields["qform_code"] = 0


def _are_finite(fields: Nifti1Header, names: tuple[str, ...]) -> bool:
    return bool(np.isfinite([fields[name] for name in names]).all())


def settle_voxel_size(fields: Nifti1Header, rank: int, warn: Warn) -> tuple[float | None, ...]:
    """The voxel size in X, Y and Z. A pixdim that cannot be one is mended in place."""
    pixdim = fields["pixdim"][1 : rank + 1]
    stated = _listed(pixdim)
    is_usable = np.isfinite(pixdim) & (pixdim != 0)
    lengths = np.linalg.norm(_sform(fields)[:3, :rank], axis=0) if has_sform(fields) else None
    is_sound = bool((is_usable & (pixdim > 0)).all())
    pixdim[:] = np.where(is_usable, np.abs(pixdim), 1 if lengths is None else lengths)
    if not is_sound:
        warn(f"its pixdim, {stated}, is no voxel size; taking {_listed(pixdim)}.")
    sizes: list[float | None] = [decimal(size) for size in pixdim]
    if lengths is None:
        sizes = [size if usable else None for size, usable in zip(sizes, is_usable, strict=True)]
    elif (differs := np.abs(lengths - pixdim) > _SAME_SIZE * lengths).any():
        warn(
            f"its voxels are {_listed(pixdim)} by pixdim but {_listed(lengths)} by the sform; "
            "going by the sform, unless --input-spacing says otherwise."
        )
        for axis in np.flatnonzero(differs):
            sizes[axis] = decimal(pixdim.dtype.type(lengths[axis]))
    return (*sizes, *[None] * (3 - rank))


def _listed(sizes: Matrix) -> str:
    return " x ".join(f"{size:g}" for size in sizes)


def set_voxel_size(fields: Nifti1Header, sizes: list[float]) -> None:
    """Resize the first axes' voxels in pixdim and both forms. The first voxel stays put."""
    fields["pixdim"][1 : len(sizes) + 1] = sizes
    if has_sform(fields):
        columns = _sform(fields)[:3, : len(sizes)]
        columns = columns / np.linalg.norm(columns, axis=0) * sizes
        for name, row in zip(_SROWS, columns, strict=True):
            fields[name][: len(sizes)] = row


def rescale(old: Nifti1Header, new: Nifti1Header, matrix: Matrix) -> None:
    """Give `new` the geometry of `old` under a diagonal matrix. Directions keep their bits."""
    steps, offsets = np.diag(matrix)[:3], matrix[:3, 3]
    copy_geometry(old, new)
    for axis in np.flatnonzero(steps != 1):
        size = old["pixdim"][axis + 1]
        new["pixdim"][axis + 1] = scaled(size, steps[axis]) if size > 0 else steps[axis]
        if has_sform(old):
            for name in _SROWS:
                new[name][axis] = scaled(old[name][axis], steps[axis])
    if has_sform(old):
        for name, shift in zip(_SROWS, _sform(old)[:3, :3] @ offsets, strict=True):
            new[name][3] = shifted(old[name][3], shift)
    if has_qform(old):
        for name, shift in zip(_QOFFSETS, _qform(old)[:3, :3] @ offsets, strict=True):
            new[name] = shifted(old[name][()], shift)


def copy_geometry(source: Nifti1Header, target: Nifti1Header) -> None:
    for name in _FORM_FIELDS:
        target[name] = source[name]
    target["pixdim"][:4] = source["pixdim"][:4]
    set_space_unit(target, int(source["xyzt_units"]) & SPACE_BITS)
    if target.sizeof_hdr > source.sizeof_hdr and has_qform(source):
        # A half turn has unit length only to float32's precision, which NIfTI-2 does not forgive.
        vector = np.array([source[name] for name in _QUATERNION], float)
        if vector @ vector > 1 - abs(source.quaternion_threshold):
            for name, value in zip(_QUATERNION, vector / np.linalg.norm(vector), strict=True):
                target[name] = value


def fits_float32(fields: Nifti1Header) -> bool:
    values = np.hstack([fields["pixdim"][:4], *(fields[name] for name in _FORM_FIELDS)])
    return np.array_equal(values, values.astype(np.float32), equal_nan=True)


def set_space_unit(fields: Nifti1Header, code: int) -> None:
    fields["xyzt_units"] = int(fields["xyzt_units"]) & ~SPACE_BITS | code


def set_geometry(fields: Nifti1Header, sizes: list[float], affine: Matrix | None) -> None:
    """State a geometry that comes from another format, in both forms where the qform can."""
    fields["qform_code"] = fields["sform_code"] = 0
    if affine is not None:
        fields.set_sform(affine, _ALIGNED_CODE)
        directions = affine[:3, :3] / sizes
        if np.allclose(directions.T @ directions, np.eye(3), atol=1e-6):
            fields.set_qform(affine, _ALIGNED_CODE)
    fields["pixdim"][1:4] = sizes
