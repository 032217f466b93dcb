"""The resolution tags, and the units that descriptions add to them."""

from __future__ import annotations

from fractions import Fraction

from resample_cli.core.units import unit_named, unit_ratio
from resample_cli.formats.image import tidy
from resample_cli.formats.tiff.metadata import Calibration
from resample_cli.formats.tiff.tags import RATIONAL, SHORT, Field, Fields, Tag, numeric

TAG_UNITS = {None: 1, "inch": 2, "cm": 3}
_READ_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}  # the last two are DNG's
_NO_UNIT = ("", "pixel", "pixels", "px", "reference frame")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec"), 1e-6),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    "ns": 1e-9,
    "d": 86400.0,
}
_LARGEST = 2**32 - 1


def length_unit(word: str) -> str | None:
    return None if word.strip().casefold() in _NO_UNIT else unit_named(word) or word


def in_seconds(value: float | None, unit: str) -> float | None:
    factor = _SECONDS.get(unit.casefold())
    return tidy(value * factor) if value and factor else None


def converted(value: float | None, unit: str | None, target: str | None) -> float | None:
    ratio = unit_ratio(unit, target)
    return value if value is None or ratio == 1 else tidy(value * float(ratio))


def read_resolution(fields: Fields, unit: str | None = None, z: float | None = None) -> Calibration:
    """The voxel size by the tags, with the unit and the slice distance of a description."""
    x, y = (_pixel_size(fields.get(code)) for code in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
    y = y or x
    if unit is None and x is not None:
        if Tag.RESOLUTION_UNIT in fields:
            unit = _READ_UNITS.get(int(fields[Tag.RESOLUTION_UNIT].numbers[0]))
        elif (x, y) != (1, 1):
            unit = "inch"
    if unit is None and z is None and (x, y) == (1, 1):
        # Writers put a resolution of 1 without a unit when they know none.
        return Calibration()
    return Calibration((x, y, z), unit) if x or z else Calibration()


def _pixel_size(resolution: Field | None) -> float | None:
    if resolution is None or not resolution.data:
        return None
    pixels, length = (*resolution.numbers, 1)[:2]
    return length / pixels if pixels > 0 and length > 0 else None


def fits_tags(calibration: Calibration) -> bool:
    """Whether two 32-bit numbers give each resolution to the precision of a float32."""
    return all(size is None or 1e-9 < size < 1e9 for size in calibration.spacing[:2])


def resolution_fields(calibration: Calibration) -> list[Field]:
    x, y, _ = calibration.spacing
    if x is None or y is None or not fits_tags(calibration):
        x, y, calibration = 1, 1, Calibration()
    return [
        numeric(Tag.X_RESOLUTION, RATIONAL, _inverse(x)),
        numeric(Tag.Y_RESOLUTION, RATIONAL, _inverse(y)),
        numeric(Tag.RESOLUTION_UNIT, SHORT, TAG_UNITS.get(calibration.unit, 1)),
    ]


def _inverse(size: float) -> tuple[int, int]:
    exact = Fraction(size)
    # The fraction that is under 1 is rounded, so that both of its terms fit.
    small = min(exact, 1 / exact)
    simple = small.limit_denominator(1 << 24)
    if abs(simple - small) > small * 1e-14:
        simple = small.limit_denominator(_LARGEST)
    return (1 / simple if exact < 1 else simple).as_integer_ratio()
