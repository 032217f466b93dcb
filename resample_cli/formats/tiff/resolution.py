"""The resolution tags, and the units that descriptions add to them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from resample_cli.core.units import METRES, seconds_in, unit_named
from resample_cli.formats.base import Warn
from resample_cli.formats.image import tidy
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff.metadata import Calibration
from resample_cli.formats.tiff.tags import RATIONAL, SHORT, Field, Fields, Tag, numeric

TAG_UNITS = {None: 1, "inch": 2, "cm": 3}
_READ_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}  # the last two are DNG's
_NO_UNIT = ("", "pixel", "pixels", "px", "reference frame")
_DEFAULT_DPI = (72, 96, 300)
# Writers round when they store a resolution, as in 28.35 pixels a centimetre for 72 dpi.
_SAME_DPI = 5e-4
_LARGEST = 2**32 - 1


def length_unit(word: str) -> str | None:
    return None if word.strip().casefold() in _NO_UNIT else unit_named(word) or word


def in_seconds(value: float | None, unit: str) -> float | None:
    factor = seconds_in(unit)
    return tidy(value * factor) if value and factor else None


def in_one_unit(
    sizes: Sequence[float | None], units: Sequence[str | None], warn: Warn
) -> Calibration:
    """Sizes along X, Y and Z that each have a unit. One that cannot be converted is unknown."""
    stated = [unit for size, unit in zip(sizes, units, strict=True) if size]
    common = next((unit for unit in stated if unit in METRES), stated[0] if stated else None)
    spacing = tuple(converted(size, unit, common) for size, unit in zip(sizes, units, strict=True))
    for axis, size, unit, kept in zip("XYZ", sizes, units, spacing, strict=True):
        if size and kept is None:
            warn(
                f"its voxel size along {axis} is in '{unit or 'pixel'}', which cannot be turned "
                f"into {common or 'pixels'}, so it is unknown; give it with --input-spacing."
            )
    return Calibration(spacing, common)


def default_dpi_doubt(calibration: Calibration) -> str | None:
    """A sentence, if the pixel size is one that programs write when they know none."""
    inches = [converted(size, calibration.unit, "inch") or 0 for size in calibration.spacing[:2]]
    for dpi in _DEFAULT_DPI:
        if all(math.isclose(size * dpi, 1, rel_tol=_SAME_DPI) for size in inches):
            return (
                f"its pixel size is that of {dpi} dpi, which programs write when they know none; "
                "if it is not the true one, give that with --input-spacing."
            )
    return None


def read_resolution(fields: Fields, unit: str | None = None, z: float | None = None) -> Calibration:
    """The voxel size by the tags, with the unit and the slice distance of a description."""
    x, y = (_pixel_size(fields.get(code)) for code in (Tag.X_RESOLUTION, Tag.Y_RESOLUTION))
    y = y or x
    if unit is None and x is not None:
        if Tag.RESOLUTION_UNIT in fields:
            unit = resolution_unit(fields)
        elif (x, y) != (1, 1):
            unit = "inch"
    if unit is None and z is None and (x, y) == (1, 1):
        # Writers put a resolution of 1 without a unit when they know none.
        return Calibration()
    return Calibration((x, y, z), unit) if x or z else Calibration()


def resolution_unit(fields: Fields) -> str | None:
    field = fields.get(Tag.RESOLUTION_UNIT)
    return _READ_UNITS.get(int(field.numbers[0])) if field else None


def _pixel_size(resolution: Field | None) -> float | None:
    if resolution is None or not resolution.data:
        return None
    pixels, length = (*resolution.numbers, 1)[:2]
    return length / pixels if pixels > 0 and length > 0 else None


def fits_tags(calibration: Calibration) -> bool:
    """The tags give both sizes or neither, each as two 32-bit numbers, as precise as a float32."""
    sizes = calibration.spacing[:2]
    return sizes == (None, None) or all(size and 1e-9 < size < 1e9 for size in sizes)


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
