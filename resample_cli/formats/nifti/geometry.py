"""pixdim, the qform and the sform: reading them, and moving them to another grid."""

import math
from collections.abc import Sequence

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.quaternions import mat2quat, quat2mat

from resample_cli.core.affine import corners, is_sheared
from resample_cli.formats.base import Warn
from resample_cli.formats.grid import OutputGrid, without_noise
from resample_cli.formats.image import Matrix
from resample_cli.formats.nifti.header import set_space_unit, space_unit
from resample_cli.formats.nifti.rounding import decimal, scaled, shifted

_SROWS = ("srow_x", "srow_y", "srow_z")
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_QOFFSETS = ("qoffset_x", "qoffset_y", "qoffset_z")
_FORM_FIELDS = (*_SROWS, *_QUATERNION, *_QOFFSETS, "qform_code", "sform_code")
SCANNER_CODE, _ALIGNED_CODE = 1, 2
# A quaternion in float32 can be off by this much of a voxel at the far corner.
_SAME_PLACE = 0.1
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


def forms_agree(fields: Nifti1Header) -> bool | None:
    """Whether both forms put every voxel in about the same place. None unless there are two."""
    if not (has_sform(fields) and has_qform(fields)):
        return None
    size = [fields["dim"][axis] if axis <= fields["dim"][0] else 1 for axis in (1, 2, 3)]
    apart = np.linalg.solve(_sform(fields), _qform(fields)) @ corners(size) - corners(size)
    return bool(np.abs(apart).max() < _SAME_PLACE)


def _sform(fields: Nifti1Header) -> Matrix:
    sform = np.array([*([decimal(value) for value in fields[row]] for row in _SROWS), [0, 0, 0, 1]])
    if _lacks_normal(fields):
        normal = np.cross(sform[:3, 0], sform[:3, 1])
        thickness = decimal(size) if 0 < (size := abs(fields["pixdim"][3])) < math.inf else 1
        sense = -1 if has_qform(fields) and fields["pixdim"][0] < 0 else 1
        sform[:3, 2] = normal / (np.linalg.norm(normal) or 1) * thickness * sense + 0.0
    return sform


def _lacks_normal(fields: Nifti1Header) -> bool:
    """A single plane may leave the sform's third column at zero."""
    return fields["dim"][3] <= 1 and not any(fields[name][2] for name in _SROWS)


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


def move(fields: Nifti1Header, grid: OutputGrid) -> None:
    """Change a donor's geometry into the grid's. Each form is moved by itself."""
    if (axes := grid.donor_axes) is None:
        _tilt(fields, grid.matrix)
        return
    turn = np.eye(4)
    turn[:3, :3] = np.sign(grid.matrix[:3, :3])
    if not np.array_equal(turn, np.eye(4)):
        _turn(fields, axes, turn)
    _rescale(fields, turn.T @ grid.matrix)


def _turn(fields: Nifti1Header, axes: Sequence[int], turn: Matrix) -> None:
    """Flip and permute the axes about the first voxel. The sform keeps its bits, but for signs."""
    if has_qform(fields):
        _set_rotation(fields, _qform(fields) @ turn)
    if has_sform(fields):
        columns = _sform(fields)[:3, axes] * turn[axes, range(3)]
        for name, row in zip(_SROWS, columns, strict=True):
            fields[name][:3] = row
    fields["pixdim"][1:4] = fields["pixdim"][1:4][list(axes)]


def _tilt(fields: Nifti1Header, matrix: Matrix) -> None:
    affine = affine_of(fields)
    assert affine is not None
    affine = without_noise(affine @ matrix)
    if has_qform(fields):
        # A qform cannot hold shear. One that would need it stood in for a sheared sform.
        own = _qform(fields) @ matrix
        own = affine if is_sheared(own) else own
        _set_rotation(fields, own)
        for name, value in zip(_QOFFSETS, own[:3, 3], strict=True):
            fields[name] = value
    if has_sform(fields):
        for name, row in zip(_SROWS, affine, strict=False):
            fields[name] = row
    fields["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)


def _set_rotation(fields: Nifti1Header, qform: Matrix) -> None:
    rotation = qform[:3, :3] / np.linalg.norm(qform[:3, :3], axis=0)
    fields["pixdim"][0] = handedness = np.sign(np.linalg.det(rotation))
    first, *vector = mat2quat(rotation * [1, 1, handedness]).round(12)
    # A half turn can be written with either sign. This takes the one that most writers do.
    sign = 1 if first > 0 else np.sign(next(value for value in vector if value))
    for name, value in zip(_QUATERNION, vector, strict=True):
        fields[name] = sign * value + 0.0


def _rescale(new: Nifti1Header, matrix: Matrix) -> None:
    """Apply a diagonal matrix. Directions keep their bits."""
    steps, offsets, old = np.diag(matrix)[:3], matrix[:3, 3], new.copy()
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
    """`target` has its shape already."""
    for name in _FORM_FIELDS:
        target[name] = source[name]
    target["pixdim"][:4] = source["pixdim"][:4]
    set_space_unit(target, space_unit(source))
    if has_sform(source) and _lacks_normal(source) and target["dim"][3] > 1:
        for name, value in zip(_SROWS, _sform(source)[:3, 2], strict=True):
            target[name][2] = value
    if target.sizeof_hdr > source.sizeof_hdr and has_qform(source):
        # A half turn has unit length only to float32's precision, which NIfTI-2 does not forgive.
        vector = np.array([source[name] for name in _QUATERNION], float)
        if vector @ vector > 1 - abs(source.quaternion_threshold):
            for name, value in zip(_QUATERNION, vector / np.linalg.norm(vector), strict=True):
                target[name] = value


def fits_float32(fields: Nifti1Header) -> bool:
    values = np.hstack([fields["pixdim"][:4], *(fields[name] for name in _FORM_FIELDS)])
    return np.array_equal(values, values.astype(np.float32), equal_nan=True)


def set_geometry(
    fields: Nifti1Header, sizes: list[float], affine: Matrix | None, is_anatomical: bool
) -> None:
    """State a geometry that comes from another format, in both forms where the qform can."""
    fields["qform_code"] = fields["sform_code"] = 0
    if affine is not None:
        code = SCANNER_CODE if is_anatomical else _ALIGNED_CODE
        fields.set_sform(affine, code)
        directions = affine[:3, :3] / sizes
        if np.allclose(directions.T @ directions, np.eye(3), atol=1e-6):
            fields.set_qform(affine, code)
    fields["pixdim"][1:4] = sizes
