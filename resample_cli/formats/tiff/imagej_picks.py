"""ImageJ's header, LUTs, ranges and labels for the frames and channels that are picked."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.formats.image import Pick, tidy
from resample_cli.formats.tiff import imagej_channels
from resample_cli.formats.tiff.imagej import entries_of
from resample_cli.formats.tiff.metadata import TiffMetadata, positive
from resample_cli.formats.tiff.tags import Field, Tag


def following(metadata: TiffMetadata, pick: Pick) -> TiffMetadata:
    entries = entries_of(metadata.imagej_header)
    extras, fields = dict(metadata.imagej_extras), dict(metadata.fields)
    if "Labels" in extras and pick.axis != "S":
        extras["Labels"] = _picked_labels(metadata, pick)
    if pick.axis == "T" and (interval := positive(entries.get("finterval"))):
        entries["finterval"] = repr(tidy(interval * pick.step))
    if pick.axis == "C":
        if (positive(entries.get("channels")) or 1) == pick.length:
            _follow_channels(entries, extras, fields, pick)
        else:
            # The range and the palette are those of a channel that may not be picked.
            entries = {key: value for key, value in entries.items() if key not in ("min", "max")}
            fields.pop(Tag.COLORMAP, None)
        if len(pick.indices) == 1:
            entries.pop("mode", None)
            extras = {key: value for key, value in extras.items() if key not in ("LUTs", "Ranges")}
    header = "".join(f"{key}={value}\n" for key, value in entries.items())
    return replace(metadata, imagej_header=header, imagej_extras=extras, fields=fields)


def _follow_channels(
    entries: dict[str, str], extras: dict[str, Any], fields: dict[int, Field], pick: Pick
) -> None:
    """The palette, and the range in the header, are those of the first channel."""
    entries["channels"] = str(len(pick.indices))
    luts, ranges = extras.pop("LUTs", ()), extras.pop("Ranges", ())
    if isinstance(luts, list) and len(luts) >= pick.length:
        extras["LUTs"] = [luts[channel] for channel in pick.indices]
        if Tag.COLORMAP in fields or len(pick.indices) == 1:
            fields[Tag.COLORMAP] = imagej_channels.colormap_of(extras["LUTs"][0])
    if len(ranges) >= 2 * pick.length:
        extras["Ranges"] = [ranges[2 * channel + end] for channel in pick.indices for end in (0, 1)]
        entries["min"], entries["max"] = (repr(float(end)) for end in extras["Ranges"][:2])


def _picked_labels(metadata: TiffMetadata, pick: Pick) -> list[str]:
    assert metadata.axes is not None
    letters = metadata.axes.image_axes[:-3]
    shape = [metadata.axes.length(letter) for letter in letters]
    labels = np.array(metadata.imagej_extras["Labels"], object, ndmin=1)
    if labels.size != math.prod(shape) or metadata.axes.length(pick.axis) != pick.length:
        return []
    if pick.axis not in letters:
        return list(labels)
    return list(labels.reshape(shape).take(list(pick.indices), letters.index(pick.axis)).flat)
