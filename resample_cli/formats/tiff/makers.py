"""The voxel size in a maker's own tags, which beats resolution tags that are left at a default."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tifffile import TiffPage
from tifffile.tifffile import svs_description_metadata

from resample_cli.core.units import unit_named
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff.metadata import Calibration, positive

# These are the sizes along X, Y and Z as the maker has them, and the spelling of their unit.
_Sizes = tuple[Any, Any, Any, str]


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


# Each is listed under the flag by which tifffile knows the maker's pages.
_MAKERS: dict[str, Callable[[TiffPage], _Sizes]] = {
    "is_metaseries": _metamorph_series,
    "is_stk": _metamorph_stack,
    "is_svs": _aperio,
    "is_lsm": _zeiss_lsm,
    "is_sem": _zeiss_sem,
    "is_fei": _fei,
}


def makers_calibration(page: TiffPage) -> Calibration | None:
    # A later image, such as a slide's thumbnail, repeats the numbers of the first.
    if page.index != 0:
        return None
    for flag, read in _MAKERS.items():
        if getattr(page, flag):
            # These tags are optional and differ between versions, so one that is odd is no damage.
            with suppress(LookupError, TypeError, ValueError, SyntaxError, AttributeError):
                *sizes, spelling = read(page)
                spacing, unit = tuple(map(positive, sizes)), unit_named(spelling)
                if unit and spacing[0] and spacing[1]:
                    return Calibration(spacing, unit)
    return None
