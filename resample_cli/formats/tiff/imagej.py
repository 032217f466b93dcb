"""ImageJ's description, and the binary tag that holds its LUTs, ranges and labels."""

from __future__ import annotations

import math
import re
import sys
from typing import Any

import numpy as np

from resample_cli.formats.tiff import shaped
from resample_cli.formats.tiff.metadata import Calibration, Rewrite, Stated, TiffMetadata, positive
from resample_cli.formats.tiff.resolution import (
    converted,
    fits_tags,
    in_seconds,
    length_unit,
    read_resolution,
    resolution_fields,
)
from resample_cli.formats.tiff.tags import Field, Tag, text

_TYPES = ("uint8", "uint16", "int16", "float32")
_COUNTS = {"channels": "C", "slices": "Z", "frames": "T"}
_REWRITTEN = {"ImageJ", "SCIFIO", "images", "order", "unit", "yunit", "zunit", "spacing", *_COUNTS}
_FUNCTION_KEYS = re.compile(r"cf|c\d")  # from stored to calibrated values
_STRAIGHT_LINE = "0"
_EXTRAS_NAMES = {"LUTs": "LUTs", "Ranges": "display ranges", "Labels": "slice labels"}
_DRAWINGS_NAMES = {"ROI": "selection", "Overlays": "overlays", "Plot": "plot"}


def _entries(description: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in description.split("\n"))
    return {key.strip(): value.strip() for key, equals, value in pairs if equals}


def _unit(spelling: str) -> str | None:
    return length_unit(re.sub(r"\\u([0-9A-Fa-f]{4})", lambda m: chr(int(m[1], 16)), spelling))


def _escaped(line: str) -> str:
    return re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", line)


def read(metadata: TiffMetadata) -> Stated:
    entries = _entries(metadata.header)
    unit = _unit(entries.get("unit", ""))
    z = positive(entries.get("spacing", "").lstrip("-"))
    if z is None and unit and (positive(entries.get("slices")) or 1) > 1:
        z = 1.0  # ImageJ leaves out a distance of 1
    (x, y, z), tag_unit = read_resolution(metadata.fields, unit, z)
    if unit:
        x, y = x or 1.0, y or 1.0
        y = converted(y, _unit(entries.get("yunit", "")), unit)
        z = converted(z, _unit(entries.get("zunit", "")), unit)
    slope, intercept = 1.0, 0.0
    if entries.get("cf") == _STRAIGHT_LINE and float(entries.get("c1", 0)):
        slope, intercept = float(entries["c1"]), float(entries.get("c0", 0))
    return Stated(
        Calibration((x, y, z), unit or tag_unit),
        in_seconds(positive(entries.get("finterval")), entries.get("tunit", "s")),
        slope=slope,
        intercept=intercept,
        others=tuple(extras_held(metadata)),
    )


def extras_held(metadata: TiffMetadata) -> list[str]:
    """Names for what only an ImageJ file can hold."""
    names = _EXTRAS_NAMES | _DRAWINGS_NAMES
    return [name for key, name in names.items() if key in metadata.imagej_extras]


def holds(rewrite: Rewrite, calibration: Calibration) -> bool:
    image, old = rewrite.image, rewrite.old
    if set(rewrite.leading_axes) - set("TZC") or old.is_planar or not fits_tags(calibration):
        return False
    is_grey = image.length("S") == 1 and image.dtype.name in _TYPES
    is_colour = image.is_rgb and image.length("S") == 3 and image.dtype == np.uint8
    if old.kind == "imagej":
        return is_grey or is_colour or image.dtype == rewrite.source.dtype
    # A palette in an ImageJ file is for display, so labels would no longer be known as such.
    is_special = old.packed_bits or image.channel_names or Tag.COLORMAP in old.fields
    in_order = re.fullmatch("T?Z?C?", rewrite.leading_axes)
    return bool((is_grey or is_colour) and in_order and not is_special) and not _invents_z(
        rewrite, calibration
    )


def _invents_z(rewrite: Rewrite, calibration: Calibration) -> bool:
    """ImageJ has no way to say that only the slice distance is unknown."""
    x, _, z = calibration.spacing
    return x is not None and z is None and rewrite.image.length("Z") > 1


def fields(rewrite: Rewrite, calibration: Calibration) -> list[Field]:
    if calibration.unit and _invents_z(rewrite, calibration):
        rewrite.warn(
            f"its slice distance is unknown, and ImageJ will show it as 1 {calibration.unit}; "
            "give it with --input-spacing X Y Z."
        )
    lines = (f"{key}={value}" for key, value in _new_entries(rewrite, calibration).items())
    description = text(Tag.DESCRIPTION, "".join(f"{_escaped(line)}\n" for line in lines))
    found = [description, *resolution_fields(calibration)]
    if extras := _new_extras(rewrite):
        from tifffile import imagej_metadata_tag

        tags = imagej_metadata_tag(extras, "<" if sys.byteorder == "little" else ">")
        found += [Field(code, kind, data) for code, kind, _, data, _ in tags]
    return found


def _new_entries(rewrite: Rewrite, calibration: Calibration) -> dict[str, object]:
    image = rewrite.image
    old = _entries(rewrite.old.header) if rewrite.old.kind == "imagej" else {}
    new: dict[str, object] = {"ImageJ": old.get("ImageJ") or "1.11a"}
    new["images"] = math.prod(image.shape[:-3])
    new |= {key: image.length(axis) for key, axis in _COUNTS.items() if image.length(axis) > 1}
    if len(rewrite.leading_axes) > 1:
        new["hyperstack"] = "true"
    if image.length("C") > 1 and image.length("S") == 1:
        new["mode"] = "grayscale"
    if (unit := calibration.unit) is not None:
        is_same = _unit(old.get("unit", "")) == unit
        new["unit"] = old["unit"] if is_same else {"angstrom": "Å"}.get(unit, unit)
    if calibration.spacing[2] is not None:
        new["spacing"] = calibration.spacing[2]
    if image.frame_seconds is not None:
        new["finterval"] = image.frame_seconds
    for key, value in old.items():
        if key in ("xorigin", "yorigin", "zorigin"):
            if rewrite.grid.reference is None:
                new[key] = rewrite.moved(float(value), "xyz".index(key[0]), 0.5)
        elif key not in _REWRITTEN and not _is_stale(rewrite, key):
            new[key] = value
    return new


def _is_stale(rewrite: Rewrite, key: str) -> bool:
    if key in ("min", "max"):
        return not rewrite.keeps_values
    is_unscaled = rewrite.source.slope != rewrite.image.slope
    is_unscaled |= rewrite.source.intercept != rewrite.image.intercept
    return is_unscaled and bool(_FUNCTION_KEYS.fullmatch(key))


def _new_extras(rewrite: Rewrite) -> dict[str, Any]:
    old = rewrite.old.imagej_extras
    kept: tuple[str, ...] = ("Properties", "LUTs", "Ranges")
    new = {key: old[key] for key in kept if key in old}
    if note := shaped.notes(rewrite):
        new["Info"] = note
    if not rewrite.keeps_values:
        new.pop("Ranges", None)
    channels = int(positive(_entries(rewrite.old.header).get("channels")) or 1)
    if channels != rewrite.image.length("C"):
        lost = [_EXTRAS_NAMES[key] for key in ("LUTs", "Ranges") if new.pop(key, None) is not None]
        rewrite.lose(lost, "the channels have changed")
    stale = [name for key, name in _DRAWINGS_NAMES.items() if key in old]
    if "Labels" in old:
        if labels := _new_labels(rewrite, old["Labels"]):
            new["Labels"] = labels
        else:
            stale.append(_EXTRAS_NAMES["Labels"])
    rewrite.lose(stale, "some of ImageJ's annotations belong to the old grid")
    return new


def _new_labels(rewrite: Rewrite, old: str | list[str]) -> list[str]:
    """A label for each plane, if the planes are the same or their labels do not vary with Z."""
    source = rewrite.source
    labels = np.array(old, object, ndmin=1)
    if labels.size != math.prod(source.shape[:-3]):
        return []
    labels = labels.reshape(source.shape[:-3])
    if not rewrite.keeps_slices:
        z = source.axes.index("Z")
        if (labels != labels.take([0], z)).any():
            return []
        labels = labels.take([0] * rewrite.image.length("Z"), z)
    order = [source.axes.index(axis) for axis in rewrite.image.axes[:-3]]
    return list(labels.transpose(order).flat)
