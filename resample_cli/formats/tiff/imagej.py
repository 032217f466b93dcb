"""ImageJ's description, and the binary tag that holds its LUTs, ranges and labels."""

from __future__ import annotations

import math
import re
import sys
from typing import Any

import numpy as np

from resample_cli.core.units import METRES
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Matrix
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff import imagej_channels, shaped
from resample_cli.formats.tiff.metadata import (
    Calibration,
    Stated,
    TiffMetadata,
    metadata_of,
    positive,
)
from resample_cli.formats.tiff.resolution import (
    fits_tags,
    in_one_unit,
    in_seconds,
    length_unit,
    read_resolution,
    resolution_fields,
    resolution_unit,
)
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Tag, text

COUNTS = {"channels": "C", "slices": "Z", "frames": "T"}
_TYPES = ("uint8", "uint16", "int16", "float32")
_REWRITTEN = {"ImageJ", "SCIFIO", "images", "order", "unit", "yunit", "zunit", "spacing", *COUNTS}
_ORIGINS = ("xorigin", "yorigin", "zorigin")
_FUNCTION_KEYS = re.compile(r"cf|c\d")  # from stored to calibrated values
_STRAIGHT_LINE = "0"
_EXTRAS_NAMES = {"LUTs": "LUTs", "Ranges": "display ranges", "Labels": "slice labels"}
_KEPT_EXTRAS: tuple[str, ...] = ("Properties", "LUTs", "Ranges")
_DRAWINGS_NAMES = {"ROI": "selection", "Overlays": "overlays", "Plot": "plot"}
# With this spelling alone, ImageJ converts resolution tags that are in centimetres.
_CONVERTED_FROM_CM = "um"


def entries_of(description: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in description.split("\n"))
    return {key.strip(): value.strip() for key, equals, value in pairs if equals}


def _unescaped(value: str) -> str:
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), value)


def _unit(spelling: str) -> str | None:
    return length_unit(_unescaped(spelling))


def _escaped(line: str) -> str:
    return re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", line)


def read(metadata: TiffMetadata, warn: Warn) -> Stated:
    entries = entries_of(metadata.imagej_header)
    slope, intercept = 1.0, 0.0
    if entries.get("cf") == _STRAIGHT_LINE and float(entries.get("c1", 0)):
        slope, intercept = float(entries["c1"]), float(entries.get("c0", 0))
    interval, time_unit = positive(entries.get("finterval")), _unescaped(entries.get("tunit", "s"))
    seconds = in_seconds(interval, time_unit)
    others = extras_held(metadata)
    if interval and not seconds:
        others.append(f"frame interval in '{time_unit}'")
    if any(positive(entries.get(key, "").lstrip("-")) for key in _ORIGINS):
        others.append("origin")
    return Stated(
        read_calibration(metadata, warn),
        seconds,
        imagej_channels.names_from_labels(metadata),
        imagej_channels.colours_from_luts(metadata),
        _doubt(entries, metadata),
        slope,
        intercept,
        tuple(others),
    )


def read_calibration(metadata: TiffMetadata, warn: Warn) -> Calibration:
    entries = entries_of(metadata.imagej_header)
    unit = _unit(entries.get("unit", ""))
    z = positive(entries.get("spacing", "").lstrip("-"))
    if z is None and unit and (positive(entries.get("slices")) or 1) > 1:
        z = 1.0  # ImageJ leaves out a distance of 1
    by_tags = read_resolution(metadata.fields, unit, z)
    if not unit:
        return by_tags
    x, y, z = by_tags.spacing
    if entries["unit"] == _CONVERTED_FROM_CM and resolution_unit(metadata.fields) == "cm":
        x, y = converted(x, "cm", unit), converted(y, "cm", unit)
    units = [unit, *(_unit(entries.get(key) or entries["unit"]) for key in ("yunit", "zunit"))]
    return in_one_unit((x or 1.0, y or 1.0, z), units, warn)


def _doubt(entries: dict[str, str], metadata: TiffMetadata) -> str | None:
    spelling = entries.get("unit", "")
    is_agreed = _unit(spelling) in (None, "cm") or spelling == _CONVERTED_FROM_CM
    if is_agreed or resolution_unit(metadata.fields) != "cm":
        return None
    return (
        f"its resolution tags say cm, but are read in its header's {_unit(spelling)}, as ImageJ "
        "does; if that is wrong, give the voxel size with --input-spacing."
    )


def extras_held(metadata: TiffMetadata) -> list[str]:
    """Names for what only an ImageJ file can hold."""
    is_held_elsewhere = {
        "LUTs": imagej_channels.are_luts_only_colours(metadata),
        "Labels": bool(imagej_channels.names_from_labels(metadata)),
    }
    return [
        name
        for key, name in (_EXTRAS_NAMES | _DRAWINGS_NAMES).items()
        if key in metadata.imagej_extras and not is_held_elsewhere.get(key)
    ]


def may_be_slices(metadata: TiffMetadata) -> bool:
    """Whether its channels may be slices. tifffile files any stack so unless it is told the axes.

    A plane that was cut from a hyperstack keeps its slice distance too, but has colours.
    """
    entries, axes = entries_of(metadata.imagej_header), metadata.axes
    if axes is None or axes.is_relabelled or axes.length("C") == 1 or "Z" in axes.letters:
        return False
    has_colours = "LUTs" in metadata.imagej_extras or entries.get("mode") in ("composite", "color")
    return "spacing" in entries and not has_colours


def holds(rewrite: Rewrite, calibration: Calibration) -> bool:
    image, old = rewrite.image, rewrite.old
    if set(rewrite.leading_axes) - set("TZC") or old.is_planar or not fits_tags(calibration):
        return False
    if old.kind == "imagej":
        is_as_it_was = image.dtype == rewrite.source.dtype and not rewrite.source.pick_of("S")
        return _has_the_type(rewrite) or is_as_it_was
    # A palette in an ImageJ file is for display, so labels would no longer be known as such.
    is_special = old.packed_bits or Tag.COLORMAP in old.fields
    # Programs that read a TIFF's pages as an array expect the output's in the same order.
    keeps_order = old.kind == "foreign" or _is_in_order(rewrite)
    return (
        _has_the_type(rewrite)
        and keeps_order
        and not (is_special or _invents_z(rewrite, calibration))
    )


def _has_the_type(rewrite: Rewrite) -> bool:
    image = rewrite.image
    is_grey = image.length("S") == 1 and image.dtype.name in _TYPES
    return is_grey or (image.is_rgb and image.length("S") == 3 and image.dtype == np.uint8)


def _is_in_order(rewrite: Rewrite) -> bool:
    return re.fullmatch("T?Z?C?", rewrite.leading_axes) is not None


def stands_beside_ome(rewrite: Rewrite) -> bool:
    """Whether an OME-TIFF gets an ImageJ header too, as its input had one."""
    has_both = rewrite.old.kind == "ome" and bool(rewrite.old.imagej_header)
    return has_both and _has_the_type(rewrite) and _is_in_order(rewrite)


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
    unit, old = calibration.unit, entries_of(rewrite.old.imagej_header).get("unit", "")
    if unit is not None:
        unit = old if _unit(old) == unit else {"angstrom": "Å"}.get(unit, unit)
    return _header_fields(rewrite, unit, calibration.spacing[2]) + resolution_fields(calibration)


def fields_beside_ome(rewrite: Rewrite, calibration: Calibration) -> list[Field]:
    """An OME-TIFF's resolution tags are in centimetres."""
    if calibration.unit not in METRES:
        return _header_fields(rewrite, None, None)
    z = converted(calibration.spacing[2], calibration.unit, "um")
    return _header_fields(rewrite, _CONVERTED_FROM_CM, z)


def _header_fields(rewrite: Rewrite, unit: str | None, z: float | None) -> list[Field]:
    lines = (f"{key}={value}" for key, value in _new_entries(rewrite, unit, z).items())
    found = [text(Tag.DESCRIPTION, "".join(f"{_escaped(line)}\n" for line in lines))]
    if extras := _new_extras(rewrite):
        from tifffile import imagej_metadata_tag

        tags = imagej_metadata_tag(extras, "<" if sys.byteorder == "little" else ">")
        found += [Field(code, kind, data) for code, kind, _, data, _ in tags]
    return found


def _new_entries(rewrite: Rewrite, unit: str | None, z: float | None) -> dict[str, object]:
    image, old = rewrite.image, entries_of(rewrite.old.imagej_header)
    new: dict[str, object] = {"ImageJ": old.get("ImageJ") or "1.11a"}
    new["images"] = math.prod(image.shape[:-3])
    new |= {key: image.length(axis) for key, axis in COUNTS.items() if image.length(axis) > 1}
    if len(rewrite.leading_axes) > 1:
        new["hyperstack"] = "true"
    if image.length("C") > 1 and image.length("S") == 1:
        new["mode"] = "composite" if imagej_channels.has_colours(image) else "grayscale"
    if unit is not None:
        new["unit"] = unit
    if z is not None:
        new["spacing"] = z
    if image.frame_seconds is not None:
        new["finterval"] = image.frame_seconds
    for key, value in old.items():
        if key in _ORIGINS:
            new |= _new_origins(rewrite, old)
        elif key not in _REWRITTEN and not _is_stale(rewrite, key):
            new[key] = value
    if "tunit" in old and "finterval" not in old and image.frame_seconds is not None:
        del new["tunit"]
    return new


def _new_origins(rewrite: Rewrite, old: dict[str, str]) -> dict[str, float]:
    """The point that coordinates count from stays on its voxel. ImageJ leaves out a zero."""
    if rewrite.grid.reference is not None:
        return {}
    point = rewrite.moved([float(old.get(key, 0)) for key in _ORIGINS], 0.5)
    pairs = zip(_ORIGINS, point, strict=True)
    return {key: value for key, value in pairs if value or key in old}


def _is_stale(rewrite: Rewrite, key: str) -> bool:
    if key in ("min", "max"):
        return not rewrite.keeps_values
    if key == "vunit":
        return not (rewrite.keeps_value_calibration or rewrite.options.keeps_values)
    return not rewrite.keeps_value_calibration and bool(_FUNCTION_KEYS.fullmatch(key))


def _new_extras(rewrite: Rewrite) -> dict[str, Any]:
    old = rewrite.old.imagej_extras
    new = {key: old[key] for key in _KEPT_EXTRAS if key in old}
    if note := shaped.notes(rewrite):
        new["Info"] = note
    if not rewrite.keeps_values:
        new.pop("Ranges", None)
    channels = int(positive(entries_of(rewrite.old.imagej_header).get("channels")) or 1)
    if channels != rewrite.image.length("C"):
        lost = [_EXTRAS_NAMES[key] for key in ("LUTs", "Ranges") if new.pop(key, None) is not None]
        rewrite.lose(lost, "the channels have changed")
    colours = rewrite.image.channel_colours
    if "LUTs" not in new and len(colours) > 1 and imagej_channels.has_colours(rewrite.image):
        new["LUTs"] = [imagej_channels.lut_for(colour) for colour in colours]
    stale = [name for key, name in _DRAWINGS_NAMES.items() if key in old]
    labels = _new_labels(rewrite, old.get("Labels", []))
    are_names = imagej_channels.names_from_labels(metadata_of(rewrite.source))
    if not labels and "Labels" in old and not are_names:
        stale.append(_EXTRAS_NAMES["Labels"])
    if labels := labels or imagej_channels.labels_from_names(rewrite.image):
        new["Labels"] = labels
    rewrite.lose(stale, "some of ImageJ's annotations belong to the old grid")
    return new


def _new_labels(rewrite: Rewrite, old: str | list[str]) -> list[str]:
    """A label for each plane, if the planes are old ones or their labels do not vary with Z."""
    source = rewrite.source
    labels = np.array(old, object, ndmin=1)
    if labels.size != math.prod(source.shape[:-3]):
        return []
    z, positions = source.axes.index("Z"), rewrite.slice_positions
    labels = np.moveaxis(labels.reshape(source.shape[:-3]), z, 0)
    if (labels == labels[0]).all():
        labels = labels[[0] * rewrite.image.length("Z")]
    elif positions is not None and _are_whole_slices(rewrite, positions):
        # A slice of padding gets the blank that is put last.
        is_inside = (positions >= 0) & (positions < len(labels))
        labels = np.concatenate([labels, np.full_like(labels[:1], "")])
        labels = labels[np.where(is_inside, positions, -1).astype(int)]
    else:
        return []
    order = [source.axes.index(axis) for axis in rewrite.image.axes[:-3]]
    return list(np.moveaxis(labels, 0, z).transpose(order).flat)


def _are_whole_slices(rewrite: Rewrite, positions: Matrix) -> bool:
    return abs(rewrite.grid.in_source[2, 2]) == 1 and bool((positions % 1 == 0).all())
