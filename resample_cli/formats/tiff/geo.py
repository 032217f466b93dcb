"""GeoTIFF: the transform from pixels to map coordinates, control points, and nodata."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.core.values import integer_range
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.tiff.carried import GEOREFERENCING
from resample_cli.formats.tiff.metadata import Rewrite, metadata_of
from resample_cli.formats.tiff.resolution import converted
from resample_cli.formats.tiff.tags import DOUBLE, Field, Fields, Tag, numeric

_MODEL, _RASTER, _GEOGRAPHIC_SYSTEM, _PROJECTED_SYSTEM, _LINEAR_UNIT = 1024, 1025, 2048, 3072, 3076
_IS_GEOGRAPHIC = _IS_POINT = 2
_UNITS = {9001: "m", 9002: "foot", 9003: "US survey foot", 9036: "km"}
# For X and Y, where the RPC tag holds the offset and the scale of the pixel coordinate.
_RPC_TERMS = ((3, 8), (2, 7))
_RPC_LENGTH = 92


def nodata_as(value: float, dtype: np.dtype[Any]) -> float | None:
    """The value as a sample of this type holds it, if one can."""
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            stored = float(dtype.type(value).real)
        return None if math.isinf(stored) and not math.isinf(value) else stored
    low, high = integer_range(dtype)
    return value if value.is_integer() and low <= value <= high else None


def _keys(fields: Fields) -> dict[int, int]:
    """The keys whose value is one number."""
    directory = [int(n) for n in fields[Tag.GEO_KEYS].numbers] if Tag.GEO_KEYS in fields else []
    entries = zip(directory[4::4], directory[5::4], directory[7::4], strict=False)
    return {key: value for key, location, value in entries if location == 0}


def _first_centre(fields: Fields) -> float:
    """The raster coordinate of the first pixel's centre."""
    return 0.0 if _keys(fields).get(_RASTER) == _IS_POINT else 0.5


def _shift(by: float) -> Matrix:
    matrix = np.eye(4)
    matrix[:2, 3] = by
    return matrix


def _transform(fields: Fields) -> Matrix | None:
    """From raster coordinates to the map's."""
    matrix = np.eye(4)
    if Tag.PIXEL_SCALE in fields and Tag.TIEPOINTS in fields:
        width, height = fields[Tag.PIXEL_SCALE].numbers[:2]
        column, row, _, x, y = fields[Tag.TIEPOINTS].numbers[:5]
        matrix[:2] = [[width, 0, 0, x - column * width], [0, -height, 0, y + row * height]]
    elif Tag.TRANSFORMATION in fields:
        matrix[:2] = np.reshape(fields[Tag.TRANSFORMATION].numbers, (4, 4))[:2]
        matrix[:2, 2] = 0
    else:
        return None
    return matrix if np.isfinite(matrix).all() and matrix[:2, :2].any(axis=0).all() else None


def has_transform(image: Image | None) -> bool:
    return _transform(metadata_of(image).fields) is not None


def georeferenced(image: Image, fields: Fields) -> Image:
    """The image with the geometry of its map, if it has one."""
    transform = _transform(fields)
    if transform is None:
        return image
    keys = _keys(fields)
    is_geographic = keys.get(_MODEL) == _IS_GEOGRAPHIC
    unit = "degree" if is_geographic else _UNITS.get(keys.get(_LINEAR_UNIT, 0))
    affine = transform @ _shift(_first_centre(fields))
    if z := converted(image.spacing[2], image.unit, unit):
        affine[2, 2:] = z, z / 2
    spacing = (math.hypot(*transform[:2, 0]), math.hypot(*transform[:2, 1]), z)
    return replace(image, spacing=spacing, unit=unit, affine=affine)


def geo_fields(rewrite: Rewrite) -> list[Field]:
    old = {code: field for code, field in rewrite.old.fields.items() if code in GEOREFERENCING}
    if rewrite.grid.reference is not None:
        return _of_reference(rewrite, old)
    new = dict(old)
    if has_transform(rewrite.source):
        new.update((field.code, field) for field in _moved_transform(rewrite, old))
    elif Tag.TIEPOINTS in old:
        points = np.reshape(old[Tag.TIEPOINTS].numbers, (-1, 6))
        for axis in (0, 1):
            points[:, axis] = [rewrite.moved(p, axis, _first_centre(old)) for p in points[:, axis]]
        new[Tag.TIEPOINTS] = numeric(Tag.TIEPOINTS, DOUBLE, points)
    elif Tag.PIXEL_SCALE in old:
        sizes = old[Tag.PIXEL_SCALE].numbers
        sizes[:2] = np.diag(rewrite.grid.matrix)[:2] * sizes[:2]
        new[Tag.PIXEL_SCALE] = numeric(Tag.PIXEL_SCALE, DOUBLE, sizes)
    if Tag.RPC in old and len(terms := old[Tag.RPC].numbers) == _RPC_LENGTH:
        for axis, (offset, scale) in enumerate(_RPC_TERMS):
            terms[offset] = rewrite.moved(terms[offset], axis, 0.0)
            terms[scale] /= rewrite.grid.matrix[axis, axis]
        new[Tag.RPC] = numeric(Tag.RPC, DOUBLE, terms)
    return list(new.values())


def _moved_transform(rewrite: Rewrite, old: Fields) -> list[Field]:
    affine = rewrite.image.affine_in(georeferenced(rewrite.source, old).unit)
    assert affine is not None
    matrix = affine @ _shift(-_first_centre(old))
    fields = []
    if Tag.TRANSFORMATION in old:
        stored = np.reshape(old[Tag.TRANSFORMATION].numbers, (4, 4))
        stored[:2, [0, 1, 3]] = matrix[:2, [0, 1, 3]]
        fields.append(numeric(Tag.TRANSFORMATION, DOUBLE, stored))
    if Tag.PIXEL_SCALE in old and Tag.TIEPOINTS in old:
        scale = [matrix[0, 0], -matrix[1, 1], *old[Tag.PIXEL_SCALE].numbers[2:]]
        _, _, level, *corner, height = old[Tag.TIEPOINTS].numbers[:6]
        # A corner that has not moved keeps its very bits.
        corner = [
            was if tidy(was) == tidy(now) else now
            for was, now in zip(corner, matrix[:2, 3], strict=True)
        ]
        fields.append(numeric(Tag.PIXEL_SCALE, DOUBLE, scale))
        fields.append(numeric(Tag.TIEPOINTS, DOUBLE, [0, 0, level, *corner, height]))
    return fields


def _of_reference(rewrite: Rewrite, old: Fields) -> list[Field]:
    like = rewrite.grid.reference
    if not has_transform(like):
        rewrite.lose(["its georeferencing"] if old else [], "the reference is not a GeoTIFF")
        return []
    fields = metadata_of(like).fields
    ours, theirs = (
        keys.get(_PROJECTED_SYSTEM) or keys.get(_GEOGRAPHIC_SYSTEM)
        for keys in (_keys(old), _keys(fields))
    )
    if ours and theirs and ours != theirs:
        rewrite.warn(
            f"its coordinate system (EPSG {ours}) is not the reference's (EPSG {theirs}), "
            "and coordinates are not reprojected."
        )
    rewrite.lose(["its RPCs"] if Tag.RPC in old else [], "the grid is the reference's")
    return [field for code, field in fields.items() if code in GEOREFERENCING - {Tag.RPC}]
