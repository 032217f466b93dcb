"""GeoTIFF's keys: a map's coordinate system, its unit, and where a pixel's centre lies."""

from __future__ import annotations

from resample_cli.formats.image import MapSystem
from resample_cli.formats.tiff.epsg_units import projected_unit
from resample_cli.formats.tiff.tags import Fields, Tag

_MODEL, _RASTER, _GEOGRAPHIC_SYSTEM, _PROJECTED_SYSTEM, _LINEAR_UNIT = 1024, 1025, 2048, 3072, 3076
_IS_GEOGRAPHIC = _IS_POINT = 2
_USER_DEFINED = 32767
_FIRST_VERTICAL_KEY = 4096
# A projection is given by its code or by its method, and a datum by its code or by its ellipsoid.
_PROJECTION_KEYS, _DATUM_KEYS = {3074, 3075}, {2050, 2056, 2057}
_UNITS = {9001: "m", 9002: "foot", 9003: "US survey foot", 9036: "km"}


def _entries(fields: Fields) -> list[tuple[int, int, int, int]]:
    """Each is a key, the tag that holds its value or 0, a count, and the value or its index."""
    directory = [int(n) for n in fields[Tag.GEO_KEYS].numbers] if Tag.GEO_KEYS in fields else []
    return list(zip(*(directory[first::4] for first in range(4, 8)), strict=False))


def _codes(fields: Fields) -> dict[int, int]:
    """The keys whose value is one whole number."""
    return {key: value for key, tag, _, value in _entries(fields) if tag == 0}


def first_centre(fields: Fields) -> float:
    """The raster coordinate of the first pixel's centre."""
    return 0.0 if _codes(fields).get(_RASTER) == _IS_POINT else 0.5


def map_unit(fields: Fields) -> str | None:
    codes = _codes(fields)
    if codes.get(_MODEL) == _IS_GEOGRAPHIC:
        return "degree"
    if _LINEAR_UNIT in codes:
        return _UNITS.get(codes[_LINEAR_UNIT])
    return projected_unit(codes.get(_PROJECTED_SYSTEM, 0))


def map_system(fields: Fields) -> MapSystem | None:
    codes = _codes(fields)
    is_projected = bool(codes.keys() & {_PROJECTED_SYSTEM, *_PROJECTION_KEYS})
    code = codes.get(_PROJECTED_SYSTEM if is_projected else _GEOGRAPHIC_SYSTEM, 0)
    if 0 < code < _USER_DEFINED:
        return MapSystem(f"EPSG {code}")
    entries = [
        entry for entry in sorted(_entries(fields)) if _RASTER < entry[0] < _FIRST_VERTICAL_KEY
    ]
    # Text is a mere name where numbers define the system. Otherwise it is the definition.
    has_numbers = any(
        key in (_PROJECTION_KEYS if is_projected else _DATUM_KEYS) for key, *_ in entries
    )
    values = [
        (key, _spelled(fields, tag, count, value))
        for key, tag, count, value in entries
        if not (has_numbers and tag == Tag.GEO_TEXT)
    ]
    return MapSystem("user-defined", repr(values)) if values else None


def _spelled(fields: Fields, tag: int, count: int, value: int) -> str:
    if tag not in fields:
        return str(value)
    return " ".join(f"{number:.10g}" for number in fields[tag].numbers[value : value + count])
