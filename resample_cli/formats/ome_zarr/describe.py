"""What OME's metadata says about an image, with the user's corrections."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.core.units import seconds_in, unit_named
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.ome_zarr.axes import Axis, stored_axes, transformations
from resample_cli.formats.ome_zarr.axis_layout import AxisLayout
from resample_cli.formats.ome_zarr.documents import Json, ome_attributes, version_of
from resample_cli.formats.spacing import checked, converted, with_spacing

if TYPE_CHECKING:
    import zarr

OME_KEYS = ("ome", "multiscales", "omero", "image-label", "bioformats2raw.layout")
_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")


@record
class GroupMetadata:
    """The `metadata` of an OME-Zarr image."""

    attributes: Json  # of its group
    name: str | None
    axes: dict[str, Axis]  # by letter


def group_of(image: Image) -> GroupMetadata:
    """It is empty for an image of another format."""
    own = image.metadata
    return own if isinstance(own, GroupMetadata) else GroupMetadata({}, None, {})


def describe(
    attributes: Json, entry: Json, array: zarr.Array[Any], options: ReadOptions, warn: Warn
) -> AxisLayout:
    """`array` is that of the entry's first dataset."""
    ome, version = ome_attributes(attributes), version_of(attributes, entry)
    if version[:3] not in _VERSIONS:
        raise ResampleError(f"it is OME-Zarr {version}, and only versions up to 0.5 are read.")
    dtype = np.dtype(array.dtype).newbyteorder("=")
    if dtype.kind not in "biufc" or 0 in array.shape:
        raise ResampleError(f"its array, {array.shape} of {dtype}, holds no numbers to resample.")
    axes = stored_axes(entry, array.ndim, options, warn)
    letters = "".join(axes)
    image_axes = "".join(letter for letter in letters if letter not in "ZYX") + "ZYXS"
    lengths = dict(zip(letters, array.shape, strict=True))
    is_placed = any(step["type"] == "translation" for step in transformations(entry))
    image = Image(
        axes=image_axes,
        shape=tuple(lengths.get(letter, 1) for letter in image_axes),
        dtype=dtype,
        spatial_rank=3 if "Z" in letters else 2,
        channel_names=_channel_texts(ome, "label", lengths.get("C", 1)),
        channel_colours=_channel_colours(ome, lengths.get("C", 1)),
        is_labels="image-label" in ome,
        is_compressed=bool(array.compressors),
        metadata=GroupMetadata(attributes, entry.get("name"), axes),
        metadata_only=_metadata_only(attributes, ome, axes.get("T")),
    )
    image = replace(calibrated(image, axes), assumed_origin=None if is_placed else "centre")
    image = checked(with_spacing(image, options.spacing))
    _warn_of_units(axes, image, warn)
    return AxisLayout(image, letters)


def calibrated(image: Image, axes: dict[str, Axis]) -> Image:
    """With the geometry that these axes state, and no other. An output is planned by this too."""
    return replace(
        image.with_geometry(*_geometry(axes)), frame_seconds=_frame_seconds(axes.get("T"))
    )


def _metadata_only(attributes: Json, ome: Json, time: Axis | None) -> tuple[str, ...]:
    parts = {
        "frame interval, whose unit is unknown": time and time.unit and not seconds_in(time.unit),
        "display settings": ome.get("omero"),
        "label colours and properties": {"colors", "properties"} & set(ome.get("image-label", ())),
        "other attributes": set(attributes) - set(OME_KEYS),
    }
    return tuple(name for name, is_present in parts.items() if is_present)


def _geometry(axes: dict[str, Axis]) -> tuple[tuple[float | None, ...], str | None, Matrix | None]:
    """Spacing, unit and affine. The unit is the first that X, Y or Z names.

    An axis has no known spacing unless its own unit converts to that one. Its steps stay in the
    affine, so that the levels of a pyramid still line up.
    """
    space = [axes[letter] for letter in "XYZ" if letter in axes]
    units = [_length_unit(axis) for axis in space]
    unit = next(filter(None, units), None)
    spacing: list[float | None] = [None] * 3
    affine = np.eye(4)
    for index, (axis, own_unit) in enumerate(zip(space, units, strict=True)):
        scale = converted(axis.scale, own_unit, unit)
        affine[index, index] = scale or axis.scale or 1
        affine[index, 3] = converted(axis.translation, own_unit, unit) or axis.translation
        # A scale must be stated, so a bare 1 means that none is known.
        if scale and (own_unit or scale != 1):
            spacing[index] = abs(scale)
    return tuple(spacing), unit, affine if any(spacing) or affine[:3, 3].any() else None


def _length_unit(axis: Axis) -> str | None:
    return axis.unit and (unit_named(axis.unit) or axis.unit)


def _warn_of_units(axes: dict[str, Axis], image: Image, warn: Warn) -> None:
    for letter, size in zip("XYZ", image.spacing, strict=True):
        if size is None and letter in axes and axes[letter].scale and (own := axes[letter].unit):
            warn(
                f"its {letter} axis is in '{own}', which cannot be converted to {image.unit}, so "
                "its spacing is unknown; give it with --input-spacing."
            )


def _frame_seconds(axis: Axis | None) -> float | None:
    if axis is None or axis.scale <= 0 or not (seconds := seconds_in(axis.unit or "")):
        return None
    return axis.scale if seconds == 1 else tidy(axis.scale * seconds)


def _channel_texts(ome: Json, key: str, count: int) -> tuple[str, ...]:
    channels = (ome.get("omero") or {}).get("channels") or ()
    texts = tuple(str(channel.get(key) or "") for channel in channels)
    return texts if len(texts) == count and any(texts) else ()


def _channel_colours(ome: Json, count: int) -> tuple[str, ...]:
    colours = tuple(text.removeprefix("#").upper() for text in _channel_texts(ome, "color", count))
    return colours if all(re.fullmatch("[0-9A-F]{6}", colour) for colour in colours) else ()
