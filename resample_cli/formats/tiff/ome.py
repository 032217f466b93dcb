"""OME-XML: what it says of an image, and its rewriting for the new grid."""

from __future__ import annotations

import math
import re
import sys
from xml.etree.ElementTree import Element, SubElement

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES, UNIT_SYMBOLS
from resample_cli.formats.base import Warn
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff import imagej, imagej_channels, shaped
from resample_cli.formats.tiff.metadata import Calibration, Stated, TiffMetadata, positive
from resample_cli.formats.tiff.ome_planes import new_planes
from resample_cli.formats.tiff.ome_xml import (
    SCHEMA,
    modulo_annotations,
    parse,
    pixels_of,
    remove,
    serialised,
)
from resample_cli.formats.tiff.resolution import (
    in_one_unit,
    in_seconds,
    length_unit,
    read_resolution,
    resolution_fields,
)
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Tag, text

_TYPES = {
    **{name: name for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32")},
    "bool": "bit",
    "float32": "float",
    "float64": "double",
    "complex64": "complex",
    "complex128": "double-complex",
}
_MICROMETRE = UNIT_SYMBOLS["um"]
_SYMBOLS: dict[str | None, str] = {
    **{unit: UNIT_SYMBOLS.get(unit, unit) for unit in METRES if unit != "US survey foot"},
    None: "pixel",
}
_SKELETON = {"OME", "Image", "Pixels", "Channel", "LightPath"}
_CHANNEL_KEYS = {"ID", "SamplesPerPixel", "Name", "Color"}


def read(metadata: TiffMetadata, warn: Warn) -> Stated:
    root = parse(metadata.header)
    pixels = pixels_of(root)
    channels = pixels.findall("Channel")
    names = tuple(channel.get("Name", "") for channel in channels)
    interval = positive(pixels.get("TimeIncrement"))
    time_unit = pixels.get("TimeIncrementUnit", "s")
    seconds = in_seconds(interval, time_unit)
    others = _others(root) + imagej.extras_held(metadata)
    if interval and not seconds:
        others.append(f"frame interval in '{time_unit}'")
    return Stated(
        _calibration_of(pixels, metadata, warn),
        seconds,
        names if any(names) else (),
        _read_colours(channels) or imagej_channels.colours_from_luts(metadata),
        others=tuple(others),
    )


def read_calibration(metadata: TiffMetadata, warn: Warn) -> Calibration:
    return _calibration_of(pixels_of(parse(metadata.header)), metadata, warn)


def _calibration_of(pixels: Element, metadata: TiffMetadata, warn: Warn) -> Calibration:
    sizes = [positive(pixels.get(f"PhysicalSize{axis}")) for axis in "XYZ"]
    units = [length_unit(pixels.get(f"PhysicalSize{axis}Unit", _MICROMETRE)) for axis in "XYZ"]
    if any(sizes):
        return in_one_unit(sizes, units, warn)
    if metadata.imagej_header:
        return imagej.read_calibration(metadata, warn)
    return read_resolution(metadata.fields)


def _read_colours(channels: list[Element]) -> tuple[str, ...]:
    """A colour is RGBA in a signed 32-bit number, and white where it is left out."""
    stated = [re.fullmatch(r"\s*-?\d{1,10}\s*", channel.get("Color", "")) for channel in channels]
    numbers = [int(match[0]) if match else -1 for match in stated]
    return tuple(f"{number % 2**32:08X}"[:6] for number in numbers) if any(stated) else ()


def _others(root: Element) -> list[str]:
    planes, channels = root.findall(".//Plane"), root.findall(".//Channel")
    parts = {
        "plane positions": root.findall(".//StageLabel")
        or any(f"Position{axis}" in plane.attrib for plane in planes for axis in "XYZ"),
        "other OME metadata": {element.tag for element in root.iter()} - _SKELETON
        or any(set(channel.attrib) - _CHANNEL_KEYS for channel in channels),
    }
    return [name for name, is_present in parts.items() if is_present]


def holds(rewrite: Rewrite, calibration: Calibration) -> bool:
    is_own = rewrite.old.kind == "ome"
    return (
        rewrite.image.dtype.name in _TYPES
        and set(rewrite.leading_axes) <= set("TZC")
        and (is_own or (calibration.unit in (None, *METRES) and not rewrite.old.packed_bits))
    )


def fields(rewrite: Rewrite, calibration: Calibration) -> list[Field]:
    root = parse(rewrite.old.header) if rewrite.old.kind == "ome" else _blank(rewrite)
    # The UUID names the input's file, which the output is not.
    root.attrib.pop("UUID", None)
    pixels = pixels_of(root)
    _drop_stale(rewrite, root)
    planes = new_planes(rewrite, pixels.findall("Plane"))
    channels = _channels(rewrite, pixels)
    _set_dimensions(rewrite, pixels)
    _set_calibration(rewrite, pixels, calibration)
    count = math.prod(rewrite.image.shape[:-3])
    others = [child for child in pixels if child.tag not in ("Channel", "Plane")]
    pixels[:] = [*channels, Element("TiffData", IFD="0", PlaneCount=str(count)), *planes, *others]
    in_cm = _expressed_in(calibration, "cm") if calibration.unit in METRES else Calibration()
    found = [text(Tag.DESCRIPTION, serialised(root)), *resolution_fields(in_cm)]
    if imagej.stands_beside_ome(rewrite):
        found += imagej.fields_beside_ome(rewrite, calibration)
    return found


def _expressed_in(calibration: Calibration, unit: str) -> Calibration:
    sizes = (converted(size, calibration.unit, unit) for size in calibration.spacing)
    return Calibration(tuple(sizes), unit)


def _blank(rewrite: Rewrite) -> Element:
    root = Element("OME", xmlns=SCHEMA, Creator="resample")
    image = SubElement(root, "Image", ID="Image:0")
    if notes := shaped.notes(rewrite):
        SubElement(image, "Description").text = notes
    SubElement(image, "Pixels", ID="Pixels:0")
    return root


def _drop_stale(rewrite: Rewrite, root: Element) -> None:
    regions = root.findall("{*}ROI")
    annotations = root.findall("{*}StructuredAnnotations/*")
    levels = [a for a in annotations if a.get("Namespace", "").endswith("PyramidResolution")]
    if rewrite.keeps_axes:
        folded = [] if rewrite.keeps_slices else modulo_annotations(root, "Z")
    else:
        folded = modulo_annotations(root, "ZCT")
    lost = [name for name, found in (("ROIs", regions), ("Modulo axes", folded)) if found]
    rewrite.lose(lost, "some of its OME annotations belong to the old grid")
    remove(root, [*regions, *levels, *folded, *root.findall(".//Plane/HashSHA1")])


def _set_dimensions(rewrite: Rewrite, pixels: Element) -> None:
    image = rewrite.image
    if image.dtype.name not in _TYPES:
        raise ResampleError(
            f"OME-TIFF cannot hold {image.dtype}; pick another --dtype, or write a plain .tif."
        )
    sizes = _sizes(rewrite)
    order = "XY" + "".join(reversed(sizes))
    stated = pixels.get("DimensionOrder", "XYCZT")
    if "".join(axis for axis in stated if axis in order) == order:
        order = stated
    pixels.set("DimensionOrder", order + "".join(axis for axis in "CZT" if axis not in order))
    sizes |= {"X": image.length("X"), "Y": image.length("Y")}
    sizes["C"] = sizes.get("C", 1) * image.length("S")
    pixels.attrib |= {f"Size{axis}": str(sizes.get(axis, 1)) for axis in "XYZCT"}
    if pixels.get("Type") != _TYPES[image.dtype.name] or not rewrite.keeps_values:
        pixels.attrib.pop("SignificantBits", None)
    pixels.set("Type", _TYPES[image.dtype.name])
    pixels.set("BigEndian", str(sys.byteorder == "big").lower())
    if image.length("S") > 1 or "Interleaved" in pixels.attrib:
        is_interleaved = image.length("S") > 1 and not rewrite.old.is_planar
        pixels.set("Interleaved", str(is_interleaved).lower())
    if renamed := [axis for axis in rewrite.leading_axes if axis not in "TZC"]:
        rewrite.warn(
            f"OME-TIFF has no axis {', '.join(renamed)}, so the planes are counted along "
            f"{''.join(_sizes(rewrite))}; name the axes with --axes."
        )


def _sizes(rewrite: Rewrite) -> dict[str, int]:
    """The axes that count pages, slowest first. One that OME lacks takes a free letter."""
    leading = rewrite.leading_axes
    free = [axis for axis in "TC" if axis not in leading]
    if sum(axis not in "TZC" for axis in leading) > len(free):
        raise ResampleError(
            f"OME-TIFF counts planes along T, Z and C only, not {leading}; write a plain .tif."
        )
    return {
        (axis if axis in "TZC" else free.pop(0)): rewrite.image.length(axis) for axis in leading
    }


def _set_calibration(rewrite: Rewrite, pixels: Element, calibration: Calibration) -> None:
    if calibration.unit in METRES and calibration.unit not in _SYMBOLS:
        calibration = _expressed_in(calibration, "m")
    symbol = _SYMBOLS.get(calibration.unit)
    if symbol is None and calibration.unit == rewrite.old.calibration.unit:
        symbol = pixels.get("PhysicalSizeXUnit")
    if symbol is None:
        rewrite.lose([f"the unit '{calibration.unit}'"], "OME knows only certain units")
    for axis, size in zip("XYZ", calibration.spacing, strict=True):
        key = f"PhysicalSize{axis}"
        if size is None:
            pixels.attrib.pop(key, None)
            pixels.attrib.pop(f"{key}Unit", None)
            continue
        # Old schemas have no units, so none is added where the default is right.
        if key not in pixels.attrib or pixels.get(f"{key}Unit", _MICROMETRE) != symbol:
            pixels.set(f"{key}Unit", symbol or "reference frame")
        pixels.set(key, repr(float(size)))
    if rewrite.image.frame_seconds and "TimeIncrement" not in pixels.attrib:
        pixels.set("TimeIncrement", repr(float(rewrite.image.frame_seconds)))
        pixels.set("TimeIncrementUnit", "s")


def _channels(rewrite: Rewrite, pixels: Element) -> list[Element]:
    count, samples = _sizes(rewrite).get("C", 1), str(rewrite.image.length("S"))
    old = pixels.findall("Channel")
    if len(old) == count and all(channel.get("SamplesPerPixel", "1") == samples for channel in old):
        return old
    image = rewrite.image
    known = {"Name": image.channel_names, "Color": image.channel_colours}
    rewritten = _CHANNEL_KEYS - {key for key, values in known.items() if not values}
    if any(set(channel.attrib) - rewritten for channel in old):
        rewrite.lose(["their names and settings"], "the channels have changed")
    new = [Element("Channel", ID=f"Channel:0:{i}", SamplesPerPixel=samples) for i in range(count)]
    for channel, name in zip(new, image.channel_names, strict=False):
        channel.set("Name", name)
    for channel, colour in zip(new, image.channel_colours, strict=False):
        channel.set("Color", str(int.from_bytes(bytes.fromhex(f"{colour}FF"), signed=True)))
    return new
