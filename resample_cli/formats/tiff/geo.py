"""GeoTIFF: the transform from pixels to map coordinates, and control points."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.core.units import is_convertible
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff.carried import GEOREFERENCING
from resample_cli.formats.tiff.geo_keys import first_centre, map_system, map_unit
from resample_cli.formats.tiff.metadata import Rewrite, metadata_of
from resample_cli.formats.tiff.tags import DOUBLE, Field, Fields, Tag, numeric

# For X and Y, where the RPC tag holds the offset and the scale of the pixel coordinate.
_RPC_TERMS = ((3, 8), (2, 7))
_RPC_LENGTH = 92
_WORLD_FILES = (".tfw", ".tifw", ".tiffw", ".wld", ".TFW", ".TIFW", ".TIFFW", ".WLD")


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
    """False too where --input-spacing has put the image in a unit that its map cannot take."""
    fields = metadata_of(image).fields
    if image is None or _transform(fields) is None:
        return False
    unit = map_unit(fields)
    return unit is None or is_convertible(image.unit, unit)


def georeferenced(image: Image, fields: Fields) -> Image:
    """The image with the geometry of its map, if it has one."""
    transform = _transform(fields)
    if transform is None:
        return image
    unit = map_unit(fields)
    affine = transform @ _shift(first_centre(fields))
    if z := converted(image.spacing[2], image.unit or unit, unit):
        affine[2, 2:] = z, z / 2
    return replace(
        image,
        spacing=(math.hypot(*transform[:2, 0]), math.hypot(*transform[:2, 1]), z),
        unit=unit,
        affine=affine,
        spacing_doubt=None,
        assumed_origin=None,
        map_system=map_system(fields),
    )


def warn_of_world_file(path: Path, fields: Fields, warn: Warn) -> None:
    """GDAL goes by such a file only where the TIFF has no transform of its own."""
    stem = path.with_suffix("")
    found = (ending for ending in _WORLD_FILES if os.path.exists(f"{stem}{ending}"))  # noqa: PTH110
    if _transform(fields) is None and (ending := next(found, None)):
        warn(
            f"the world file ({ending}) beside it is not read, so an output has no place on the "
            "map; make it a GeoTIFF first, as with gdal_translate."
        )


def geo_fields(rewrite: Rewrite) -> list[Field]:
    old = {code: field for code, field in rewrite.old.fields.items() if code in GEOREFERENCING}
    if rewrite.grid.reference is not None:
        return _of_reference(rewrite, old)
    new = dict(old)
    if has_transform(rewrite.source):
        new.update((field.code, field) for field in _moved_transform(rewrite, old))
    elif _transform(old) is not None:
        rewrite.lose(["its georeferencing"], f"its map is not in {rewrite.source.unit}")
        return []
    elif Tag.TIEPOINTS in old:
        points = np.reshape(old[Tag.TIEPOINTS].numbers, (-1, 6))
        for axis in (0, 1):
            points[:, axis] = [rewrite.moved(p, axis, first_centre(old)) for p in points[:, axis]]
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
    affine = rewrite.image.affine_in(map_unit(old))
    assert affine is not None
    matrix = affine @ _shift(-first_centre(old))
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
    rewrite.lose(["its RPCs"] if Tag.RPC in old else [], "the grid is the reference's")
    return [field for code, field in fields.items() if code in GEOREFERENCING - {Tag.RPC}]
