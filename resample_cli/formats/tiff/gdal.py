"""GDAL's own tags: the nodata value, and the scale and offset of each band."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.values import integer_range
from resample_cli.formats.image import Image, Pick
from resample_cli.formats.tiff.metadata import TiffMetadata
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Fields, Tag, text

# These mark holes by custom, and writers often round them in the tag, as to -3.40282e+38. They
# are the largest float32, the largest float64, and netCDF's fill value.
_USUAL_MARKERS = (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max), 1.875 * 2**122)
_ROUNDING = 1e-4
_STATISTICS = re.compile(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')
_SCALING = re.compile(rb'\s*<Item\b([^>]*\brole="(scale|offset)"[^>]*)>([^<]*)</Item>')
_UNIT = re.compile(rb'\s*<Item\b[^>]*\brole="unittype"[^>]*>[^<]*</Item>')
_OF_A_BAND = re.compile(rb'(\s*<Item\b[^>]*\bsample=")(\d{1,9})("[^>]*(?:(?<=/)>|>[^<]*</Item>))')
_ALPHA = re.compile(rb'\s*<Item\b[^>]*\brole="colorinterp"[^>]*>Alpha</Item>')


def nodata_as(value: float, dtype: np.dtype[Any]) -> float | None:
    """The value as a sample of this type holds it, if one can. An integer's is an exact int."""
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            stored = float(dtype.type(value).real)
        return None if math.isinf(stored) and not math.isinf(value) else stored
    low, high = integer_range(dtype)
    if isinstance(value, float) and value == float(high):
        # As a float, the largest integer of 64 bits rounds to one past it.
        return high
    return int(value) if low <= value <= high and value == int(value) else None


def hole_markers(tag: str, dtype: np.dtype[Any]) -> tuple[float, ...]:
    """The values that the nodata tag stands for. The first is the image's nodata.

    A rounded tag stands both for the marker that was meant and for what it says, as the holes
    hold the one or the other, depending on the writer.
    """
    try:
        said = float(tag.replace(",", "."))
    except ValueError:
        return ()
    if dtype.kind in "iu" and re.fullmatch(r"\s*[+-]?\d{1,20}\s*", tag):
        said = int(tag)
    meant = [
        math.copysign(marker, said)
        for marker in _USUAL_MARKERS
        if math.isclose(abs(said), marker, rel_tol=_ROUNDING)
    ]
    stored = (nodata_as(value, dtype) for value in (*meant, said))
    return tuple(dict.fromkeys(value for value in stored if value is not None))


def unify_holes(samples: NDArray[Any], markers: tuple[float, ...]) -> None:
    for other in markers[1:]:
        samples[samples == other] = markers[0]


def band_scalings(fields: Fields, bands: int) -> set[tuple[float, float]]:
    """Each distinct slope and intercept that a band has."""
    stated = {}
    items = fields[Tag.GDAL_METADATA].data if Tag.GDAL_METADATA in fields else b""
    for attributes, role, value in _SCALING.findall(items):
        if band := re.search(rb'\bsample="(\d{1,9})"', attributes):
            stated[int(band[1]), role] = _finite(value)
    return {
        (stated.get((band, b"scale")) or 1.0, stated.get((band, b"offset")) or 0.0)
        for band in range(bands if stated else 1)
    }


def _finite(spelling: bytes) -> float | None:
    try:
        value = float(spelling)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def following(metadata: TiffMetadata, pick: Pick) -> TiffMetadata:
    """Each band's items take its new number. The TIFF's own tags say which band is an alpha."""
    old = metadata.fields.get(Tag.GDAL_METADATA)
    if old is None:
        return metadata

    def renumbered(item: re.Match[bytes]) -> bytes:
        places = (place for place, band in enumerate(pick.indices) if band == int(item[2]))
        return b"".join(b"%b%d%b" % (item[1], place, item[3]) for place in places)

    items = old._replace(data=_OF_A_BAND.sub(renumbered, _ALPHA.sub(b"", old.data)))
    return replace(metadata, fields={**metadata.fields, old.code: items})


def states_scaling(rewrite: Rewrite) -> bool:
    """Whether the source's slope and intercept come from GDAL's tag, which any TIFF can carry."""
    source = rewrite.source
    return band_scalings(rewrite.old.fields, 1) == {(source.slope, source.intercept)}


def gdal_fields(rewrite: Rewrite) -> list[Field]:
    fields = _nodata_fields(rewrite.image)
    if old := rewrite.old.fields.get(Tag.GDAL_METADATA):
        items = _STATISTICS.sub(b"", old.data)
        if not rewrite.keeps_value_calibration:
            items = _SCALING.sub(b"", items)
            items = items if rewrite.options.keeps_values else _UNIT.sub(b"", items)
        fields.append(old._replace(data=items))
    return fields


def _nodata_fields(image: Image) -> list[Field]:
    if image.nodata is None:
        return []
    return [text(Tag.GDAL_NODATA, repr(image.nodata).removesuffix(".0"))]
