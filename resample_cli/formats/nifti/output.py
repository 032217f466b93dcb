"""Plans a NIfTI file: its layout, type and header."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Output, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.nifti import convert, geometry, stale
from resample_cli.formats.nifti.header import (
    COLOUR_TYPES,
    DIM_LETTERS,
    LABEL_INTENTS,
    Header,
    space_unit,
)
from resample_cli.formats.raw_volume import VolumeOutput

_NIFTI1_MOST_LENGTH = 32767
_WIDENED = {"bool": "uint8", "float16": "float32"}
_VECTOR_INTENT = 1007


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    (grid,) = grids
    if options.compress is not None:
        warn("--compress does not apply to NIfTI; choose between .nii and .nii.gz with -o.")
    image = _with_stored_type(grid.applied_to(source), options.dtype, warn)
    if isinstance(source.metadata, Header):
        header = stale.without_afni(source.metadata.copy(), warn)
        stale.follow_picks(header, source)
        stale.follow_meaning(header.fields, image.is_labels, options.keeps_values, warn)
        stale.follow_acquisition_axes(header.fields, source, grid, warn)
    else:
        header = convert.new_header(image, warn)
    is_planar = _stores_samples_apart(image, warn)
    dims = _dims(header, image, is_planar)
    header = _in_fitting_version(header, dims, grid, warn)
    header.fields["dim"] = [len(dims), *dims, *[1] * (len(DIM_LETTERS) - len(dims))]
    _state_values(header, image, is_planar)
    with np.errstate(over="ignore"):
        image = _state_geometry(header, source, image, grid, warn)
    is_gzip = options.extension.endswith(".gz")
    image = replace(image.in_order(header.letters[::-1]), is_compressed=is_gzip, metadata=header)
    return VolumeOutput(image, header.to_bytes(), is_planar)


def _with_stored_type(image: Image, asked: np.dtype[Any] | None, warn: Warn) -> Image:
    if asked is not None:
        image = replace(image, dtype=asked, slope=1.0, intercept=0.0)
    if wider := _WIDENED.get(image.dtype.name):
        warn(f"NIfTI has no {image.dtype.name}; writing {wider}.")
        image = replace(image, dtype=np.dtype(wider))
    return image


def _stores_samples_apart(image: Image, warn: Warn) -> bool:
    samples = image.length("S")
    if image.is_rgb and image.dtype == np.uint8 and samples in COLOUR_TYPES:
        if samples == 4 and image.straight_alpha is None and not image.is_labels:
            warn("its fourth sample is not a straight alpha, which NIfTI's RGBA32 cannot say.")
        return False
    if samples > 1:
        warn(
            f"NIfTI's only colours are 8-bit RGB and RGBA, so its {samples} {image.dtype.name} "
            "samples become an axis of their own."
        )
    return samples > 1


def _dims(header: Header, image: Image, is_planar: bool) -> list[int]:
    """dim[1] onwards. The header's own count of axes is kept unless more are needed."""
    if "Z" not in header.letters and image.length("Z") > 1:
        raise ResampleError("--axes leaves it no Z axis for the new slices to stand on.")
    dims = [image.length(letter) for letter in header.letters]
    while len(dims) > header.fields["dim"][0] and dims[-1] == 1:
        dims.pop()
    if is_planar:
        dims += [*[1] * (4 - len(dims)), image.length("S")]
    if len(dims) > len(DIM_LETTERS):
        raise ResampleError(f"NIfTI has no room for the axes {image.axes}; write a TIFF.")
    return dims


def _in_fitting_version(header: Header, dims: list[int], grid: OutputGrid, warn: Warn) -> Header:
    reference = grid.reference and grid.reference.metadata
    if header.is_nifti2:
        return header
    if max(dims) > _NIFTI1_MOST_LENGTH:
        reason = f"an axis of {max(dims)} is too long for NIfTI-1"
    elif isinstance(reference, Header) and not geometry.fits_float32(reference.fields):
        reason = "the reference's geometry is too precise for NIfTI-1"
    else:
        return header
    warn(f"{reason}, so the output is NIfTI-2, which some programs cannot open.")
    return header.as_nifti2()


def _state_values(header: Header, image: Image, is_planar: bool) -> None:
    fields = header.fields
    samples = 1 if is_planar else image.length("S")
    if samples > 1:
        fields["datatype"], fields["bitpix"] = COLOUR_TYPES[samples], 8 * samples
    else:
        fields.set_data_dtype(image.dtype)
    if image.is_labels and int(fields["intent_code"]) not in LABEL_INTENTS:
        fields["intent_code"] = LABEL_INTENTS[0]
    if is_planar and fields["dim"][0] == 5 and not fields["intent_code"]:
        fields["intent_code"] = _VECTOR_INTENT
    fields["scl_slope"], fields["scl_inter"] = image.slope, image.intercept


def _state_geometry(
    header: Header, source: Image, image: Image, grid: OutputGrid, warn: Warn
) -> Image:
    donor = grid.reference or source
    if not isinstance(donor.metadata, Header):
        image = convert.state_geometry(header.fields, image, donor.is_anatomical, warn)
    else:
        geometry.copy_geometry(donor.metadata.fields, header.fields)
        if grid.reference is None or not np.array_equal(grid.matrix, np.eye(4)):
            geometry.move(header.fields, grid)
        if donor.affine is None and grid.matrix[:3, 3].any():
            warn(
                "it has neither a qform nor an sform, so the new voxel size is stored but not "
                "the shift of the first voxel; viewers may not overlay it exactly."
            )
    sizes = header.fields["pixdim"][1 : image.spatial_rank + 1]
    if image.spatial_rank > source.spatial_rank:
        sizes[sizes == 0] = 1  # A plane may leave its thickness blank, and that is now an axis.
    if np.isinf(sizes).any() or not sizes.all():
        raise ResampleError("NIfTI's numbers cannot hold its voxel size; give --input-spacing.")
    stated_unit = space_unit(header.fields)
    return replace(
        image,
        is_anatomical=True,
        unit=(stated_unit or "mm") if any(image.spacing) else None,
        is_unit_assumed=stated_unit is None,
        assumed_origin="centre" if image.affine is None else None,
        map_system=None,
    )
