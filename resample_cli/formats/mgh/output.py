"""Plans an MGH file: its type, its frames, its header and its footer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, data_type_codes, header_dtype, hf_dtype
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import (
    Output,
    ReadOptions,
    Warn,
    WriteOptions,
    ignore,
    warn_of_losses,
)
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.mgh import tags
from resample_cli.formats.mgh.reader import MghHeader, describe
from resample_cli.formats.raw_volume import VolumeOutput
from resample_cli.formats.volumes import axes, fitting, geometry

_TYPES = ("uint8", "int16", "uint16", "int32", "float32", "complex64")


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    (grid,) = grids
    is_gzip = options.extension == ".mgz"
    if options.compress not in (None, "deflate" if is_gzip else "none"):
        raise ResampleError(
            f"--compress {options.compress} does not suit {options.extension}: a .mgz is always "
            "deflated and a .mgh never, so choose between them with -o."
        )
    image = geometry.in_unit(geometry.on_grid(source, grid), "mm", "MGH", warn)
    image = geometry.with_all_sizes(replace(image, spatial_rank=3), "MGH", warn)
    image = fitting.with_type(image, options.dtype, _TYPES, "MGH", warn)
    image = axes.with_order(image, axes.other_axes(image))
    if isinstance(source.metadata, MghHeader):
        header = _inherited(source.metadata, source, grid, warn)
    else:
        header = _new_header(image, warn)
    if image.is_labels and not header.marks_labels:
        fitting.warn_of_unmarked_labels("MGH without a colour table", warn)
    elif header.marks_labels and not image.is_labels:
        warn("the values are no longer labels, so no colour table or mark of labels is kept.")
        header = header.unmarked()

    is_complex = image.dtype.kind == "c"
    planes = image.length("S") * (2 if is_complex else 1)
    fields = header.fields
    dims = [*image.size_xyz, _frames(image, planes, warn)]
    axes.check_lengths(dims, "MGH")
    fields["dims"] = dims
    fields["type"] = data_type_codes.code[np.dtype(np.float32) if is_complex else image.dtype]
    if "T" in image.axes and image.frame_seconds:
        fields["tr"] = image.frame_seconds * 1000
    _state_geometry(fields, image, grid.reference or source)

    stated, _ = describe(header, ReadOptions(), is_gzip, ignore)
    stored = fields.tobytes()
    return VolumeOutput(
        geometry.as_stated(image, stated),
        stored[: header_dtype.itemsize].ljust(DATA_OFFSET, b"\0"),
        is_planar=planes > 1,
        end=stored[header_dtype.itemsize :] + b"".join(tag.stored for tag in header.tags),
        byte_order=">",
        splits_complex=is_complex,
    )


def _new_header(image: Image, warn: Warn) -> MghHeader:
    fields = np.zeros((), hf_dtype)
    fields["version"] = 1
    table = tags.colour_table_of(image)
    warn_of_losses(image, "MGH", warn, kept=[fitting.LABEL_TABLE] if table else [])
    return MghHeader(fields, (table,) if table else ())


def _inherited(old: MghHeader, source: Image, grid: OutputGrid, warn: Warn) -> MghHeader:
    """The source's header, without the tags that no longer hold."""
    stale: dict[int, str] = {}
    if source.picks:
        stale[tags.FRAME_RECORDS] = "records of each frame"
    if np.abs(grid.in_source[:3, :3]).argmax(axis=0).tolist() != [0, 1, 2]:
        stale[tags.PHASE_DIRECTION] = "phase-encoding direction"
    if not geometry.keeps_grid(source, grid):
        stale |= dict.fromkeys(tags.WARP_TAGS, "description of a warp")
    # FreeSurfer writes some tags even where it has nothing to put in them.
    filled = (tag for tag in old.tags if tag.content.strip(b"\0") not in (b"", b"UNKNOWN"))
    if lost := sorted({stale[tag.code] for tag in filled if tag.code in stale}):
        warn(f"its footer's {' and '.join(lost)} would no longer hold, and will be left out.")
    if not old.has_all_tags:
        warn(f"tag {len(old.tags) + 1} of its footer is not understood, so the rest is left out.")
    return MghHeader(old.fields.copy(), tuple(tag for tag in old.tags if tag.code not in stale))


def _frames(image: Image, planes: int, warn: Warn) -> int:
    others = axes.other_axes(image)
    parts = ["samples"] * (image.length("S") > 1) + ["complex parts"] * (image.dtype.kind == "c")
    if parts or others not in ("", "T"):
        named = ", then ".join([*parts, *(f"axis {axis}" for axis in others)])
        warn(f"MGH has only frames beyond X, Y and Z, so they run through its {named}.")
    return planes * math.prod(image.length(axis) for axis in others)


def _state_geometry(fields: NDArray[Any], image: Image, donor: Image) -> None:
    assert image.affine is not None
    steps = image.affine[:3, :3]
    is_own = isinstance(donor.metadata, MghHeader)
    sizes = np.array(image.spacing) if is_own else np.linalg.norm(steps, axis=0)
    with np.errstate(over="ignore"):
        fields["goodRASFlag"] = 1
        fields["delta"] = sizes
        fields["Mdc"] = (steps / sizes).T
        fields["Pxyz_c"] = (image.affine @ [*np.divide(image.size_xyz, 2), 1])[:3].round(12)
        fields["fov"] = (sizes * image.size_xyz).max()
    if not (np.isfinite([*fields["Pxyz_c"], fields["fov"]]).all() and fields["delta"].all()):
        raise ResampleError("MGH's numbers cannot hold its voxel size; give --input-spacing.")
