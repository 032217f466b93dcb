"""An `Image` from a series' tags and description."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import TiffPage

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.formats.spacing import corner_affine
from resample_cli.formats.tiff import colour, geo, imagej, shaped
from resample_cli.formats.tiff.axes import StoredAxes
from resample_cli.formats.tiff.carried import CARRIED, GEOREFERENCING, NOT_MISSED
from resample_cli.formats.tiff.metadata import Stated, TiffMetadata
from resample_cli.formats.tiff.resolution import read_resolution
from resample_cli.formats.tiff.series import Series
from resample_cli.formats.tiff.tags import ASCII, NUMBER_TYPES, VALUE_BYTES, Field, Fields, Tag

_IMAGEJ_EXTRAS = 50839
_JPEG = (6, 7, 33007, 34892)


def describe(series: Series, axes: StoredAxes, warn: Warn) -> Image:
    page = series.keyframe
    assert page.dtype is not None
    metadata = _metadata(series, axes)
    stated = _stated(series, metadata)
    spacing, unit = stated.calibration
    if metadata.photometric == colour.CIELAB and page.dtype.kind == "u":
        warn("its CIELAB colours are filtered as unsigned numbers; use nearest, or save it as RGB.")
    if series.kind == "shaped" and shaped.may_be_slices(metadata):
        warn(
            f"its {axes.length('S')} planes are marked as colours, as tifffile marks any array of "
            f"3 or 4; if they are slices, give --axes {axes.labels.replace('S', 'Z')}."
        )
    names = stated.channel_names
    image = Image(
        axes=axes.image_axes,
        shape=tuple(axes.length(letter) for letter in axes.image_axes),
        dtype=page.dtype,
        spatial_rank=3 if "Z" in axes.letters else 2,
        spacing=spacing,
        unit=unit,
        affine=corner_affine(spacing),
        frame_seconds=stated.frame_seconds,
        channel_names=names if len(names) == axes.length("C") else (),
        slope=stated.slope,
        intercept=stated.intercept,
        is_labels=page.dtype.kind == "b" or colour.is_true_palette(metadata),
        palette=colour.palette(metadata),
        is_rgb=metadata.photometric == colour.RGB and axes.length("S") >= 3,
        straight_alpha=colour.straight_alpha(metadata, axes.length("S")),
        nodata=_nodata(page, page.dtype),
        is_compressed=page.compression != 1,
        metadata=replace(metadata, calibration=stated.calibration),
        metadata_only=_metadata_only(metadata, stated),
    )
    return geo.georeferenced(image, metadata.fields)


def _metadata_only(metadata: TiffMetadata, stated: Stated) -> tuple[str, ...]:
    fields = metadata.fields
    parts = {
        colour.MODEL_NAMES.get(metadata.photometric): True,
        "description": metadata.comment or metadata.imagej_extras.get("Info"),
        "ICC profile": Tag.ICC_PROFILE in fields,
        "orientation tag": Tag.ORIENTATION in fields and fields[Tag.ORIENTATION].numbers != [1],
        "georeferencing tags": GEOREFERENCING & fields.keys(),
        "artist and copyright": {Tag.ARTIST, Tag.COPYRIGHT} & fields.keys(),
    } | dict.fromkeys(stated.others, True)
    return tuple(name for name, is_present in parts.items() if name and is_present)


def _stated(series: Series, metadata: TiffMetadata) -> Stated:
    if series.kind == "imagej":
        return imagej.read(metadata)
    if series.kind == "shaped":
        return shaped.read(metadata)
    if series.kind == "ome":
        from resample_cli.formats.tiff import ome

        return ome.read(metadata)
    return Stated(read_resolution(metadata.fields))


def _metadata(series: Series, axes: StoredAxes) -> TiffMetadata:
    page = series.keyframe
    assert page.dtype is not None
    headers = {"ome": series.xml, "imagej": page.imagej_description}
    header = {**headers, "shaped": page.shaped_description}.get(series.kind)
    comments = [
        description
        for description in (page.description, page.description1)
        if description not in ("", page.imagej_description, page.shaped_description)
        and not description.endswith("OME>")
    ]
    extras = page.tags.valueof(_IMAGEJ_EXTRAS) if series.kind == "imagej" else None
    bits = page.bitspersample
    is_packed = isinstance(bits, int) and bits < 8 * page.dtype.itemsize and page.dtype.kind == "u"
    return TiffMetadata(
        kind=series.kind,
        axes=axes,
        header=header or "",
        comment="\n".join(comments),
        imagej_extras=extras if isinstance(extras, dict) else {},
        fields=_fields(page),
        unkept=tuple(tag.name for tag in page.tags if tag.code not in CARRIED | NOT_MISSED),
        compression=page.compression,
        photometric=_photometric(page, axes),
        packed_bits=bits if is_packed else None,
        is_planar="S" in axes.letters[: axes.letters.index("X")],
    )


def _photometric(page: TiffPage, axes: StoredAxes) -> int | None:
    slots = axes.slots(page.shaped)
    samples = slots[-5] or slots[-1]
    if samples != ("S" if axes.length("S") > 1 else None):
        # The page's samples are really slices or channels, or its pages are really colours.
        return colour.RGB if axes.length("S") == 3 and "S" in axes.labels else None
    if Tag.PHOTOMETRIC not in page.tags and page.compression not in _JPEG:
        return None
    is_converted = page.compression in _JPEG and page.planarconfig == 1 and not page.extrasamples
    if page.photometric == colour.YCBCR and is_converted:
        return colour.RGB if page.samplesperpixel == 3 else None
    return int(page.photometric)


def _fields(page: TiffPage) -> Fields:
    """The carried tags byte for byte, so that text in any encoding stays as it is."""
    file = page.parent.filehandle
    fields = {}
    for tag in page.tags:
        kind = int(tag.dtype)
        if tag.code in CARRIED and tag.count:
            file.seek(tag.valueoffset)
            stored = file.read(tag.count * VALUE_BYTES[kind])
            values = np.frombuffer(stored, page.parent.byteorder + NUMBER_TYPES[kind])
            data = values.astype(NUMBER_TYPES[kind]).tobytes()
            if kind == ASCII and not data.endswith(b"\0"):
                data += b"\0"
            fields[tag.code] = Field(tag.code, kind, data)
    return fields


def _nodata(page: TiffPage, dtype: np.dtype[Any]) -> float | None:
    with suppress(ValueError):
        spelling = str(page.tags.valueof(Tag.GDAL_NODATA, "")).replace(",", ".")
        return geo.nodata_as(float(spelling), dtype)
    return None
