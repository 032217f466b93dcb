"""tifffile's JSON description, which holds any shape and type."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from resample_cli.core.units import unit_named
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Pick
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff import carried
from resample_cli.formats.tiff.colour import RGB
from resample_cli.formats.tiff.imagej_channels import has_colours
from resample_cli.formats.tiff.metadata import Calibration, Stated, TiffMetadata, positive
from resample_cli.formats.tiff.resolution import (
    TAG_UNITS,
    fits_tags,
    length_unit,
    read_resolution,
    resolution_fields,
)
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Tag, text

_REWRITTEN = ("shape", "axes", "truncated")
_UNDERSTOOD = ("spacing", "unit", "finterval", "channel_names")
# People put anything in this description; a key like these is likely to be about the grid.
_OF_THE_GRID = re.compile(r"spacing|resolution|(voxel|pixel|physical).?size|size[xyz]$", re.I)


def _entries(metadata: TiffMetadata) -> dict[str, Any]:
    is_json = metadata.kind == "shaped" and metadata.header.startswith("{")
    return dict(json.loads(metadata.header)) if is_json else {}


def _unit(metadata: TiffMetadata) -> str | None:
    """The key `unit`, where it goes with a size; it may as well be the unit of the values."""
    entries = _entries(metadata)
    word = entries.get("unit")
    if not isinstance(word, str):
        return None
    if positive(entries.get("spacing")):
        return length_unit(word)
    return unit_named(word) if read_resolution(metadata.fields) != Calibration() else None


def read_calibration(metadata: TiffMetadata, warn: Warn) -> Calibration:
    (x, y, z), unit = read_resolution(
        metadata.fields, _unit(metadata), positive(_entries(metadata).get("spacing"))
    )
    # Inches are only tifffile's default, but centimetres were asked for.
    if read_resolution(metadata.fields).unit == "cm":
        x, y = converted(x, "cm", unit), converted(y, "cm", unit)
    return Calibration((x, y, z), unit)


def read(metadata: TiffMetadata, warn: Warn) -> Stated:
    """The keys `spacing`, `unit` and `finterval` are taken in ImageJ's sense."""
    entries = _entries(metadata)
    names = entries.get("channel_names")
    return Stated(
        read_calibration(metadata, warn),
        positive(entries.get("finterval")),
        tuple(map(str, names)) if isinstance(names, list) else (),
        others=("description",) if set(entries) - {*_REWRITTEN, *_UNDERSTOOD} else (),
    )


def following(metadata: TiffMetadata, pick: Pick, warn: Warn) -> TiffMetadata:
    """A list that is as long as the picked axis may or may not have an item for each entry."""
    entries = _entries(metadata)
    stale = [
        key
        for key, value in entries.items()
        if isinstance(value, list) and len(value) == pick.length > 1
        if key not in (*_REWRITTEN, *_UNDERSTOOD)
    ]
    if not stale:
        return metadata
    warn(
        f"some entries of its description may be about all of its {pick.axis} axis, so the output "
        f"goes without: {', '.join(stale)}."
    )
    kept = {key: value for key, value in entries.items() if key not in stale}
    return replace(metadata, header=json.dumps(kept))


def may_be_slices(metadata: TiffMetadata) -> bool:
    """Whether planes of colour may be a short stack, saved with no word on its axes."""
    return metadata.is_planar and metadata.photometric == RGB and not _names_axes(metadata)


def may_be_channels(metadata: TiffMetadata, samples: int) -> bool:
    """Whether RGBA may be any four channels, saved with no word on their axis."""
    is_rgba = metadata.photometric == RGB and samples == 4 and not metadata.is_planar
    return is_rgba and not _names_axes(metadata)


def _names_axes(metadata: TiffMetadata) -> bool:
    return "axes" in _entries(metadata) or bool(metadata.axes and metadata.axes.is_relabelled)


def tags_suffice(rewrite: Rewrite, calibration: Calibration) -> bool:
    """Whether the resolution tags alone can give the voxel size."""
    needs_z = calibration.spacing[2] is not None and rewrite.image.spatial_rank == 3
    return calibration.unit in TAG_UNITS and fits_tags(calibration) and not needs_z


def holds(rewrite: Rewrite, calibration: Calibration) -> bool:
    """Few programs read a voxel size from here, so one is put here only if one was."""
    was_here = _unit(rewrite.old) or positive(_entries(rewrite.old).get("spacing"))
    return bool(was_here and fits_tags(calibration)) or tags_suffice(rewrite, calibration)


def fields(rewrite: Rewrite, calibration: Calibration) -> list[Field]:
    image = rewrite.image
    if not fits_tags(calibration):
        rewrite.lose(["the voxel size"], "TIFF's resolution tags cannot hold its pixel size")
        calibration = Calibration()
    labels, shape = _stored_shape(rewrite)
    entries: dict[str, Any] = {"shape": shape}
    # Axes that were only guessed are not passed on as known.
    if "axes" in _entries(rewrite.old) or not rewrite.keeps_axes or rewrite.old.kind != "shaped":
        entries["axes"] = labels
    names_unit = _unit(rewrite.old) or calibration.unit not in TAG_UNITS
    known = {
        "spacing": calibration.spacing[2],
        "unit": calibration.unit if names_unit else None,
        "finterval": image.frame_seconds,
        "channel_names": image.channel_names,
    }
    entries |= _own_entries(rewrite) | {key: value for key, value in known.items() if value}
    if has_colours(image):
        rewrite.lose(["the channels' colours"], "it fits neither ImageJ nor OME-TIFF")
    comment = "\n".join(_free_texts(rewrite))
    descriptions = [*([comment] if comment else []), json.dumps(entries)]
    return [*(text(Tag.DESCRIPTION, d) for d in descriptions), *resolution_fields(calibration)]


def _stored_shape(rewrite: Rewrite) -> tuple[str, list[int]]:
    """The source's own axes, those of length 1 too, if the pages are written in their order."""
    image, old = rewrite.image, rewrite.old
    written = image.axes[:-3] + ("SYX" if old.is_planar else "YXS")
    long = [axis for axis in written if image.length(axis) > 1]
    if old.axes and long == [axis for axis in old.axes.letters if image.length(axis) > 1]:
        pairs = zip(old.axes.labels, old.axes.letters, strict=True)
        labels = "".join("Z" if letter == "Z" else label for label, letter in pairs)
        return labels, [image.length(axis) for axis in old.axes.letters]
    always = "ZYX" if image.spatial_rank == 3 else "YX"
    axes = [axis for axis in written if axis in long or axis in always]
    labels = "".join(axis if axis in "TZCYXS" else "Q" for axis in axes)
    return labels, [image.length(axis) for axis in axes]


def _own_entries(rewrite: Rewrite) -> dict[str, Any]:
    """What the file's writer added, less what may describe the old grid."""
    own = {key: value for key, value in _entries(rewrite.old).items() if key not in _REWRITTEN}
    understood = {
        "spacing": positive(own.get("spacing")),
        "unit": _unit(rewrite.old),
        "finterval": rewrite.source.frame_seconds,
        "channel_names": rewrite.source.channel_names,
    }
    own = {key: value for key, value in own.items() if not understood.get(key)}
    stale = [key for key in own if _OF_THE_GRID.search(key)]
    rewrite.lose(stale, "some entries of its description may be about the old grid")
    return {key: value for key, value in own.items() if key not in stale}


def notes(rewrite: Rewrite) -> str:
    """All of the source's free text, for a description that has one place for it."""
    own = _own_entries(rewrite)
    return "\n".join(_free_texts(rewrite) + ([json.dumps(own, ensure_ascii=False)] if own else []))


def _free_texts(rewrite: Rewrite) -> list[str]:
    parts = rewrite.old.imagej_extras.get("Info"), carried.comment(rewrite)
    return [str(part) for part in parts if part]
