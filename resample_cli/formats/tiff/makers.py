"""What a maker's own tags say. Their voxel size beats resolution tags, which may be defaults."""

from __future__ import annotations

import html
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import TiffPage
from tifffile.tifffile import svs_description_metadata

from resample_cli.core.units import unit_named
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff.metadata import Calibration, Stated, positive
from resample_cli.formats.tiff.series import ACCESSORY, Series
from resample_cli.formats.tiff.tags import Tag

# These are the sizes along X, Y and Z as the maker has them, and the spelling of their unit.
_Sizes = tuple[Any, Any, Any, str]
# These tags are optional and differ between versions, so one that is odd is no damage.
_ODDITIES = (LookupError, TypeError, ValueError, SyntaxError, AttributeError, ArithmeticError)
_CENTIMETRE = 3


def _metamorph_stack(page: TiffPage) -> _Sizes:
    tags: Any = page.parent.stk_metadata
    unit = tags["CalibrationUnits"] if tags.get("SpatialCalibration", True) else ""
    # The distance between planes is in micrometres, whatever the unit of a pixel.
    step = positive(abs(float(tags["ZDistance"][0]))) if tags["NumberPlanes"] > 1 else None
    z = converted(step, "um", unit_named(unit))
    return tags["XCalibration"], tags["YCalibration"], z, unit


def _metamorph_series(page: TiffPage) -> _Sizes:
    tags: Any = page.parent.metaseries_metadata
    plane = tags["PlaneInfo"]
    is_calibrated = plane.get("spatial-calibration-state", True)
    unit = plane["spatial-calibration-units"] if is_calibrated else ""
    return plane["spatial-calibration-x"], plane["spatial-calibration-y"], None, unit


def _aperio(page: TiffPage) -> _Sizes:
    size = svs_description_metadata(page.description)["MPP"]
    return size, size, None, "um"


def _zeiss_lsm(page: TiffPage) -> _Sizes:
    tags: Any = page.parent.lsm_metadata
    x, y, z = (converted(float(tags[f"VoxelSize{axis}"]), "m", "um") for axis in "XYZ")
    return x, y, z, "um"


def _zeiss_sem(page: TiffPage) -> _Sizes:
    tags: Any = page.parent.sem_metadata
    _, size, unit = tags["ap_image_pixel_size"]
    return size, size, None, unit


def _fei(page: TiffPage) -> _Sizes:
    tags: Any = page.parent.fei_metadata
    x, y = (converted(tags["Scan"][key], "m", "nm") for key in ("PixelWidth", "PixelHeight"))
    return x, y, None, "nm"


def _by_resolution(page: TiffPage) -> _Sizes:
    """Scanners state pixels per centimetre, and their users think in micrometres."""
    per_centimetre = page.resolution if page.resolutionunit == _CENTIMETRE else (0, 0)
    x, y = (converted(1 / pixels, "cm", "um") for pixels in per_centimetre)
    return x, y, None, "um"


def _ventana(page: TiffPage) -> _Sizes:
    xmp = page.parent.pages.first.tags[Tag.XMP].value
    size = re.findall(rb'ScanRes="([^"]*)"', bytes(xmp))[0].decode()
    return size, size, None, "um"


def _philips(page: TiffPage) -> _Sizes:
    levels = page.description.partition('ObjectType="PixelDataRepresentation"')[2]
    stated = re.findall(r'Name="DICOM_PIXEL_SPACING"[^>]*>([^<]*)', levels)[0]
    y, x = (
        converted(float(n), "mm", "um") for n in html.unescape(stated).replace('"', " ").split()
    )
    return x, y, None, "um"


def _lsm_channels(page: TiffPage, stated: Stated) -> Stated:
    tags: Any = page.parent.lsm_metadata
    channels = tags["ChannelColors"]
    colours = tuple(bytes(rgba[:3]).hex().upper() for rgba in channels["Colors"])
    return replace(stated, channel_names=tuple(channels["ColorNames"]), channel_colours=colours)


def _lsm_interval(page: TiffPage, stated: Stated) -> Stated:
    tags: Any = page.parent.lsm_metadata
    seconds = positive(float(tags["TimeIntervall"])) or _usual_step(tags["TimeStamps"])
    return replace(stated, frame_seconds=seconds if tags["DimensionTime"] > 1 else None)


def _metamorph_interval(page: TiffPage, stated: Stated) -> Stated:
    tags: Any = page.parent.stk_metadata
    is_timed = not tags["ZDistance"].any()
    return replace(
        stated, frame_seconds=_usual_step(tags["TimeCreated"] / 1000) if is_timed else None
    )


def _usual_step(seconds: Any) -> float | None:
    return positive(round(float(np.median(np.diff(seconds))), 6)) if len(seconds) > 1 else None


def _qpi_channels(page: TiffPage, stated: Stated) -> Stated:
    """Each page describes its own channel. A cyclic stain uses one filter for many markers."""
    from xml.etree import ElementTree

    pages = (each.aspage() for each in page.parent.pages)
    roots = [ElementTree.fromstring(each.description) for each in pages if each.hash == page.hash]
    names, markers, colours = (
        tuple(root.findtext(key, "").strip() for root in roots)
        for key in ("Name", "Biomarker", "Color")
    )
    if len(set(names)) < len(names):
        names = tuple(marker or name for marker, name in zip(markers, names, strict=True))
    are_colours = all(re.fullmatch(r"\d+(, ?\d+){2}", colour) for colour in colours)
    in_hex = (bytes(map(int, colour.split(","))).hex().upper() for colour in colours)
    return replace(
        stated,
        channel_names=names if any(names) else (),
        channel_colours=tuple(in_hex) if are_colours else (),
    )


# Each is listed under the name by which tifffile knows the maker's pages.
_SIZES: dict[str, Callable[[TiffPage], _Sizes]] = {
    "metaseries": _metamorph_series,
    "stk": _metamorph_stack,
    "svs": _aperio,
    "lsm": _zeiss_lsm,
    "sem": _zeiss_sem,
    "fei": _fei,
    "bif": _ventana,
    "philips": _philips,
    **dict.fromkeys(("qpi", "ndpi", "scn"), _by_resolution),
}
_DETAILS: dict[str, tuple[Callable[[TiffPage, Stated], Stated], ...]] = {
    "lsm": (_lsm_channels, _lsm_interval),
    "stk": (_metamorph_interval,),
    "qpi": (_qpi_channels,),
}


def with_makers_tags(stated: Stated, series: Series) -> Stated:
    for add in _DETAILS.get(series.kind, ()):
        with suppress(*_ODDITIES):
            stated = add(series.keyframe, stated)
    return replace(stated, calibration=_calibration(series) or stated.calibration)


def _calibration(series: Series) -> Calibration | None:
    page = series.keyframe
    # Another image, such as a slide's thumbnail, repeats the numbers of the main one.
    is_main = page.index == 0 and series.kind != ACCESSORY
    for name, read in _SIZES.items():
        if name == series.kind or (is_main and getattr(page, f"is_{name}")):
            with suppress(*_ODDITIES):
                *sizes, spelling = read(page)
                spacing, unit = tuple(map(positive, sizes)), unit_named(spelling)
                if unit and spacing[0] and spacing[1]:
                    return Calibration(spacing, unit)
    return None
