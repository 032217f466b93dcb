"""What a header says about its image, with the user's corrections."""

import math
from dataclasses import replace

from nibabel.nifti1 import Nifti1Header
from nibabel.spatialimages import HeaderDataError

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import Length
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.nifti import geometry
from resample_cli.formats.nifti.header import (
    DIM_LETTERS,
    LABEL_INTENTS,
    SPACE_UNITS,
    Header,
    sample_type,
    set_space_unit,
    space_unit,
)
from resample_cli.formats.nifti.rounding import decimal
from resample_cli.formats.series import pick_series
from resample_cli.formats.splitting import split_run

_TIME_BITS = 0b111000  # of xyzt_units
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}


def describe(header: Header, options: ReadOptions, is_compressed: bool, warn: Warn) -> Image:
    """Mends and corrects `header` in place, so that an output inherits the result."""
    fields = header.fields
    pick_series(1, options.series, warn)
    dims = _dims(fields)
    dtype, samples = sample_type(fields)
    if options.axes:
        letters = (options.axes.removesuffix("S") if samples > 1 else options.axes)[::-1]
        stored, dims = dims, _split(letters, dict(options.lengths), dims)
        header = replace(header, letters=_relabelled(options.axes, letters, dims))
    lengths = {"X": 1, "Y": 1, "Z": 1, "S": samples} | dict(zip(header.letters, dims, strict=False))
    axes = "".join(axis for axis in header.letters[len(dims) - 1 :: -1] if axis not in "XYZ")
    axes += "ZYXS"
    rank = 3 if header.letters[: len(dims)].startswith("XYZ") else 2
    if options.axes and dims != stored:
        header = _with_split_axes(header, lengths, len(dims))
    geometry.drop_unusable_forms(fields, warn)
    if options.spacing:
        _name_the_unit(fields, options.spacing)
    stated_unit = space_unit(fields)
    unit = stated_unit or "mm"
    if options.spacing:
        geometry.set_voxel_size(fields, _given_sizes(options.spacing, rank, unit))
    spacing = geometry.settle_voxel_size(fields, rank, warn)
    slope, intercept = _scaling(fields, warn) if samples == 1 else (1.0, 0.0)
    is_labels = int(fields["intent_code"]) in LABEL_INTENTS
    affine = geometry.affine_of(fields)
    return Image(
        axes=axes,
        shape=tuple(lengths[axis] for axis in axes),
        dtype=dtype,
        spatial_rank=rank,
        spacing=spacing,
        unit=unit,
        affine=affine,
        is_anatomical=True,
        forms_agree=geometry.forms_agree(fields),
        is_unit_assumed=stated_unit is None,
        assumed_origin="centre" if affine is None else None,
        frame_seconds=_frame_seconds(fields) if header.letters[3 : len(dims)][:1] == "T" else None,
        slope=slope,
        intercept=intercept,
        is_labels=is_labels,
        is_rgb=samples > 1,
        straight_alpha=3 if samples == 4 and not is_labels else None,
        is_compressed=is_compressed,
        metadata=header,
        metadata_only=_metadata_only(header),
    )


def _metadata_only(header: Header) -> tuple[str, ...]:
    fields = header.fields
    parts = {
        "header extensions": header.extensions or header.loose_bytes,
        "description": fields["descrip"].item() or fields["aux_file"].item(),
        "intent": int(fields["intent_code"]) not in (0, *LABEL_INTENTS),
        "slice timing": fields["slice_code"] or fields["slice_duration"],
    }
    return tuple(name for name, is_present in parts.items() if is_present)


def _dims(fields: Nifti1Header) -> tuple[int, ...]:
    later = fields["dim"][4:]
    # NIfTI's own library also reads a length that was left blank as 1.
    later[later == 0] = 1
    try:
        dims = fields.get_data_shape() if 1 <= fields["dim"][0] <= 7 else ()
    except HeaderDataError:
        dims = ()
    if not dims or min(dims) < 1:
        raise ResampleError(f"its header is damaged: dim {fields['dim'].tolist()} is no shape.")
    return tuple(int(length) for length in dims)


def _split(letters: str, given: dict[str, int], dims: tuple[int, ...]) -> tuple[int, ...]:
    """The lengths from dim[1] on, once those that the user gives have split the further ones."""
    stored = dict(zip(letters, (*dims, *[1] * len(letters)), strict=False))
    is_as_stored = math.prod(stored.values()) == math.prod(dims) and all(
        stored.get(axis, length) == length for axis, length in given.items() if axis not in "XY"
    )
    if is_as_stored or not given.keys() & set(letters[2:]) or len(letters) > len(DIM_LETTERS):
        return dims
    # Z keeps its slices, unless the user says otherwise or they are all that there is to split.
    keeps_z = letters[2] == "Z" and math.prod(dims[3:]) > 1 and given.get("Z", dims[2]) == dims[2]
    kept, items = (3, "volumes") if keeps_z else (2, "slices")
    further = split_run(letters[kept:][::-1], given, math.prod(dims[kept:]), items)
    return *(*dims, 1)[:kept], *further[::-1]


def _with_split_axes(header: Header, lengths: dict[str, int], count: int) -> Header:
    """The header that an output inherits, which has time in dim[4], where programs look for it."""
    letters = header.letters
    if letters[2] == "Z" and "T" in letters[:count]:
        letters = "XYZT" + letters[3:].replace("T", "")
    header.fields["dim"] = [count, *(lengths.get(axis, 1) for axis in letters.ljust(7))]
    return replace(header, letters=letters)


def _relabelled(axes: str, letters: str, dims: tuple[int, ...]) -> str:
    """The letters of all dimensions, given those that the user names from dim[1] on."""
    if len(letters) > len(dims) or math.prod(dims[len(letters) :]) > 1:
        shape = " x ".join(map(str, reversed(dims)))
        raise ResampleError(
            f"--axes {axes} does not give one letter to each axis of {shape}; "
            "to split one, give lengths, as in TC2ZYX."
        )
    if letters[:2] != "XY" or "Z" in letters[3:] or "S" in letters:
        raise ResampleError(
            f"--axes {axes} does not suit NIfTI, whose fastest axes are X, Y and any Z; "
            "end it in ZYX or YX."
        )
    spare = "".join(letter for letter in "ZTCUVWAB" if letter not in letters)
    return (letters + (spare if len(letters) == 2 else spare.replace("Z", "")))[:7]


def _name_the_unit(fields: Nifti1Header, spacing: tuple[Length, ...]) -> None:
    """Give a header that has no unit the one that the user names.

    If the user repeats the header's own numbers, then all its coordinates are in that unit.
    Otherwise they stay in millimetres.
    """
    named = {length.unit for length in spacing} - {None}
    if not named or space_unit(fields):
        return
    pairs = zip(spacing, fields["pixdim"][1:], strict=False)
    is_repeated = all(math.isclose(length.value, own, rel_tol=1e-3) for length, own in pairs)
    unit = named.pop() if is_repeated and len(named) == 1 else None
    set_space_unit(fields, unit if unit in SPACE_UNITS.values() else "mm")


def _given_sizes(spacing: tuple[Length, ...], rank: int, unit: str) -> list[float]:
    if len(spacing) > rank:
        raise ResampleError(f"--input-spacing has {len(spacing)} values, but it has only X and Y.")
    sizes = [float(length.within(unit)) for length in spacing]
    if not all(1e-30 < size < 1e30 for size in sizes):
        raise ResampleError(f"--input-spacing must lie between 1e-30 and 1e30 {unit} for NIfTI.")
    return sizes * rank if len(sizes) == 1 else sizes


def _scaling(fields: Nifti1Header, warn: Warn) -> tuple[float, float]:
    slope, intercept = float(fields["scl_slope"]), float(fields["scl_inter"])
    if slope == 0 or not math.isfinite(slope):
        if intercept != 0 and math.isfinite(intercept):
            warn(f"its scl_slope is {slope:g}, so its scl_inter of {intercept:g} does not apply.")
        return 1.0, 0.0
    if not math.isfinite(intercept):
        warn(f"its scl_inter is {intercept:g}; taking 0.")
        return slope, 0.0
    return slope, intercept


def _frame_seconds(fields: Nifti1Header) -> float | None:
    seconds = _SECONDS.get(int(fields["xyzt_units"]) & _TIME_BITS)
    interval = decimal(fields["pixdim"][4])
    return tidy(interval * seconds) if seconds and 0 < interval < math.inf else None
