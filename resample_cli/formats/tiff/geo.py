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
from resample_cli.formats.tiff.metadata import TiffMetadata, metadata_of
from resample_cli.formats.tiff.rewrite import Rewrite, keeps_planes
from resample_cli.formats.tiff.tags import DOUBLE, Field, Fields, Tag, numeric

# For X and Y, where the RPC tag holds the pixel coordinate's offset, scale and polynomials.
_RPC_TERMS = ((3, 8, slice(52, 92)), (2, 7, slice(12, 52)))
_RPC_LENGTH = 92
_FLAT = np.diag([0, 0, 0, 1])  # It is the transformation of a map without heights, less X and Y.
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


def stays_on_map(rewrite: Rewrite) -> bool:
    """Whether the output gets a transform."""
    donor = rewrite.grid.reference or rewrite.source
    return has_transform(donor) and keeps_planes(rewrite.grid.matrix)


def geo_fields(rewrite: Rewrite) -> list[Field]:
    old = _georeferencing(rewrite.old)
    if rewrite.grid.reference is not None:
        return _of_reference(rewrite, old)
    if old and not keeps_planes(rewrite.grid.matrix):
        rewrite.lose(["its georeferencing"], "the new planes stand across the map")
        return []
    new = dict(old)
    if has_transform(rewrite.source):
        new = _with_moved_transform(rewrite, old)
    elif _transform(old) is not None:
        rewrite.lose(["its georeferencing"], f"its map is not in {rewrite.source.unit}")
        return []
    elif Tag.TIEPOINTS in old:
        points = np.reshape(old[Tag.TIEPOINTS].numbers, (-1, 6))
        points[:, :2] = [rewrite.moved((x, y, 0), first_centre(old))[:2] for x, y in points[:, :2]]
        new[Tag.TIEPOINTS] = numeric(Tag.TIEPOINTS, DOUBLE, points)
    elif Tag.PIXEL_SCALE in old:
        sizes = old[Tag.PIXEL_SCALE].numbers
        sizes[:2] = sizes[:2] @ np.abs(rewrite.in_full_size[:2, :2])
        new[Tag.PIXEL_SCALE] = numeric(Tag.PIXEL_SCALE, DOUBLE, sizes)
    if Tag.RPC in old and len(old[Tag.RPC].numbers) == _RPC_LENGTH:
        new.update(_moved_rpcs(rewrite, new.pop(Tag.RPC).numbers))
    return list(new.values())


def _georeferencing(metadata: TiffMetadata) -> dict[int, Field]:
    return {code: field for code, field in metadata.fields.items() if code in GEOREFERENCING}


def _with_moved_transform(rewrite: Rewrite, old: Fields) -> dict[int, Field]:
    affine = rewrite.image.affine_in(map_unit(old))
    assert affine is not None
    matrix = affine @ _shift(-first_centre(old))
    new = dict(old)
    has_scale = Tag.PIXEL_SCALE in old and Tag.TIEPOINTS in old
    # A pixel scale cannot transpose a map, and readers differ on whether it can flip one.
    if has_scale and np.array_equal(np.sign(rewrite.grid.matrix[:2, :2]), np.eye(2)):
        scale = [matrix[0, 0], -matrix[1, 1], *old[Tag.PIXEL_SCALE].numbers[2:]]
        _, _, level, *corner, height = old[Tag.TIEPOINTS].numbers[:6]
        # A corner that has not moved keeps its very bits.
        corner = [
            was if tidy(was) == tidy(now) else now
            for was, now in zip(corner, matrix[:2, 3], strict=True)
        ]
        new[Tag.PIXEL_SCALE] = numeric(Tag.PIXEL_SCALE, DOUBLE, scale)
        new[Tag.TIEPOINTS] = numeric(Tag.TIEPOINTS, DOUBLE, [0, 0, level, *corner, height])
    elif has_scale:
        del new[Tag.PIXEL_SCALE], new[Tag.TIEPOINTS]
        new.setdefault(Tag.TRANSFORMATION, numeric(Tag.TRANSFORMATION, DOUBLE, _FLAT))
    if Tag.TRANSFORMATION in new:
        stored = np.reshape(new[Tag.TRANSFORMATION].numbers, (4, 4))
        stored[:2, [0, 1, 3]] = matrix[:2, [0, 1, 3]]
        new[Tag.TRANSFORMATION] = numeric(Tag.TRANSFORMATION, DOUBLE, stored)
    return new


def _moved_rpcs(rewrite: Rewrite, old: list[float]) -> Fields:
    if (axes := rewrite.grid.donor_axes) is None:
        rewrite.lose(["its RPCs"], "the new axes lie between the old ones")
        return {}
    new = list(old)
    middle = rewrite.moved([*(old[offset] for offset, _, _ in _RPC_TERMS), 0], 0.0)
    for axis, (offset, scale, polynomials) in enumerate(_RPC_TERMS):
        _, old_scale, old_polynomials = _RPC_TERMS[axes[axis]]
        new[offset] = middle[axis]
        new[scale] = old[old_scale] / rewrite.in_full_size[axes[axis], axis]
        new[polynomials] = old[old_polynomials]
    return {Tag.RPC: numeric(Tag.RPC, DOUBLE, new)}


def _of_reference(rewrite: Rewrite, old: Fields) -> list[Field]:
    if not stays_on_map(rewrite):
        rewrite.lose(["its georeferencing"] if old else [], "the reference is not a GeoTIFF")
        return []
    rewrite.lose(["its RPCs"] if Tag.RPC in old else [], "the grid is the reference's")
    fields = _georeferencing(metadata_of(rewrite.grid.reference))
    fields.pop(Tag.RPC, None)
    if not np.array_equal(rewrite.grid.matrix, np.eye(4)):
        fields = _with_moved_transform(rewrite, fields)
    return list(fields.values())
