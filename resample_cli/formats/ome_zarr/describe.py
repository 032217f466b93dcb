"""What OME's metadata says about an image, with the user's corrections."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.core.units import unit_named, unit_ratio
from resample_cli.formats.base import ReadOptions
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.layout import AxisLayout
from resample_cli.formats.spacing import checked, with_spacing

if TYPE_CHECKING:
    import zarr

OME_KEYS = ("ome", "multiscales", "omero", "image-label", "bioformats2raw.layout")
_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_SECONDS = {
    "hour": 3600.0,
    "minute": 60.0,
    "second": 1.0,
    "millisecond": 1e-3,
    "microsecond": 1e-6,
    "nanosecond": 1e-9,
}


class Axis(NamedTuple):
    """One axis of an array, as OME's metadata describes it."""

    entry: Json  # name, type and unit
    scale: float = 1.0
    translation: float = 0.0


@record
class GroupMetadata:
    """The `metadata` of an OME-Zarr image."""

    attributes: Json  # of its group
    name: str | None
    axes: dict[str, Axis]  # by letter


def ome_attributes(attributes: Json) -> Json:
    """From version 0.5 on they stand under a key of their own."""
    return dict(attributes.get("ome", attributes))


def describe(
    attributes: Json, entry: Json, array: zarr.Array[Any], options: ReadOptions
) -> AxisLayout:
    ome = ome_attributes(attributes)
    version = str(ome.get("version", entry.get("version", "0.4")))
    if version[:3] not in _VERSIONS:
        raise ResampleError(f"it is OME-Zarr {version}, and only versions up to 0.5 are read.")
    dtype = np.dtype(array.dtype).newbyteorder("=")
    if dtype.kind not in "biufc" or 0 in array.shape:
        raise ResampleError(f"its array, {array.shape} of {dtype}, holds no numbers to resample.")
    axes = _stored_axes(entry, array.ndim)
    if options.axes:
        axes = _relabelled(axes, options.axes)
    letters = "".join(axes)
    image_axes = "".join(letter for letter in letters if letter not in "ZYX") + "ZYXS"
    lengths = dict(zip(letters, array.shape, strict=True))
    spacing, unit, affine = _geometry(axes)
    image = Image(
        axes=image_axes,
        shape=tuple(lengths.get(letter, 1) for letter in image_axes),
        dtype=dtype,
        spatial_rank=3 if "Z" in letters else 2,
        spacing=spacing,
        unit=unit,
        affine=affine,
        frame_seconds=_frame_seconds(axes.get("T")),
        channel_names=_channel_names(ome, lengths.get("C", 1)),
        is_labels="image-label" in ome,
        is_compressed=bool(array.compressors),
        metadata=GroupMetadata(attributes, entry.get("name"), axes),
        metadata_only=_metadata_only(attributes, ome),
    )
    return AxisLayout(checked(with_spacing(image, options.spacing)), letters)


def _metadata_only(attributes: Json, ome: Json) -> tuple[str, ...]:
    parts = {
        "display settings": ome.get("omero"),
        "label colours and properties": {"colors", "properties"} & set(ome.get("image-label", ())),
        "other attributes": set(attributes) - set(OME_KEYS),
    }
    return tuple(name for name, is_present in parts.items() if is_present)


def _stored_axes(entry: Json, rank: int) -> dict[str, Axis]:
    # Before version 0.4, axes are bare names or not given at all.
    entries = [{"name": a} if isinstance(a, str) else a for a in entry.get("axes", "tczyx"[-rank:])]
    if len(entries) != rank:
        raise ResampleError(f"its metadata names {len(entries)} axes, but its array has {rank}.")
    scale, translation = np.ones(rank), np.zeros(rank)
    for holder in (entry["datasets"][0], entry):
        for step in holder.get("coordinateTransformations") or ():
            if step["type"] == "scale":
                scale, translation = scale * step["scale"], translation * step["scale"]
            elif step["type"] == "translation":
                translation = translation + step["translation"]
            elif step["type"] != "identity":
                raise ResampleError(f"its '{step['type']}' transformation is not supported.")
    if not (np.isfinite(scale).all() and np.isfinite(translation).all()):
        raise ResampleError("its scale or translation is not finite; mend its metadata.")
    axes = map(Axis, entries, scale.tolist(), translation.tolist())
    return dict(zip(_letters(entries), axes, strict=True))


def _letters(entries: list[Json]) -> list[str]:
    names = [entry["name"].lower() for entry in entries]
    kinds = [entry.get("type") or _TYPES.get(entry["name"].lower()) for entry in entries]
    space = [name.upper() for name, kind in zip(names, kinds, strict=True) if kind == "space"]
    if len(space) not in (2, 3):
        raise ResampleError(f"it has {len(space)} axes of type 'space', and needs 2 or 3.")
    usual = list("ZYX"[-len(space) :])
    free: dict[Any, list[str]] = {
        "space": space if set(space) == set(usual) else usual,
        "time": ["T"],
        "channel": ["C"],
    }
    others = list("QUVWAB")
    return [(free.get(kind) or others).pop(0) for kind in kinds]


def _relabelled(axes: dict[str, Axis], letters: str) -> dict[str, Axis]:
    if len(letters) != len(axes) or "S" in letters or not {"X", "Y"} <= set(letters):
        raise ResampleError(
            f"--axes {letters} does not suit its {len(axes)} axes, now {''.join(axes)}; "
            "give a letter to each, with X and Y, and C for colours."
        )
    return {
        new: axis if new == old or {new, old} <= set("XYZ") else default_axis(new)
        for new, (old, axis) in zip(letters, axes.items(), strict=True)
    }


def default_axis(letter: str) -> Axis:
    name = letter.lower()
    return Axis({"name": name, "type": _TYPES[name]} if name in _TYPES else {"name": name})


def _geometry(axes: dict[str, Axis]) -> tuple[tuple[float | None, ...], str | None, Matrix | None]:
    """Spacing, unit and affine. A scale must be stated, so a bare 1 means that none is known."""
    space = [axes[letter] for letter in "XYZ" if letter in axes]
    units = [(word := axis.entry.get("unit")) and (unit_named(word) or word) for axis in space]
    unit = next(filter(None, units), None)
    spacing: list[float | None] = [None] * 3
    affine = np.eye(4)
    for index, (axis, own_unit) in enumerate(zip(space, units, strict=True)):
        ratio = float(unit_ratio(own_unit, unit))
        if axis.scale and (own_unit or axis.scale != 1):
            affine[index, index] = _converted(axis.scale, ratio)
            spacing[index] = abs(float(affine[index, index]))
        affine[index, 3] = _converted(axis.translation, ratio)
    return tuple(spacing), unit, affine if any(spacing) or affine[:3, 3].any() else None


def _converted(length: float, ratio: float) -> float:
    return length if ratio == 1 else tidy(length * ratio)


def _frame_seconds(axis: Axis | None) -> float | None:
    if axis is None or axis.entry.get("unit") not in _SECONDS or axis.scale <= 0:
        return None
    return _converted(axis.scale, _SECONDS[axis.entry["unit"]])


def _channel_names(ome: Json, count: int) -> tuple[str, ...]:
    channels = (ome.get("omero") or {}).get("channels") or ()
    names = tuple(str(channel.get("label") or "") for channel in channels)
    return names if len(names) == count and any(names) else ()
