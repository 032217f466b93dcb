"""An `Image` from a series' tags and description."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from tifffile import TiffPage

from resample_cli.formats.base import ReadOptions, Warn, ignore
from resample_cli.formats.image import Image
from resample_cli.formats.spacing import corner_affine
from resample_cli.formats.tiff import colour, gdal, geo, imagej, imagej_channels, shaped
from resample_cli.formats.tiff.axes import StoredAxes
from resample_cli.formats.tiff.carried import CARRIED, GEOREFERENCING, NOT_MISSED
from resample_cli.formats.tiff.descriptions import split_descriptions
from resample_cli.formats.tiff.makers import with_makers_tags
from resample_cli.formats.tiff.metadata import Stated, TiffMetadata
from resample_cli.formats.tiff.resolution import default_dpi_doubt, read_resolution
from resample_cli.formats.tiff.series import Series
from resample_cli.formats.tiff.tags import ASCII, NUMBER_TYPES, VALUE_BYTES, Field, Fields, Tag

_JPEG = (6, 7, 33007, 34892)
# In these makers' files, a palette is only how their program showed the intensities.
_SHOWN_THROUGH_PALETTES = ("lsm", "stk")
_NOT_MISSED = CARRIED | NOT_MISSED


def describe(series: Series, axes: StoredAxes, options: ReadOptions, warn: Warn) -> Image:
    page = series.keyframe
    assert page.dtype is not None
    metadata = _metadata(series, axes)
    stated = _stated(series, metadata, ignore if options.spacing else warn)
    stated = _with_band_scaling(stated, metadata, page)
    spacing, unit = stated.calibration
    _warn_of_meanings(metadata, axes, page.dtype.name, warn)
    # A channel of several samples has colours of its own, and is not shown in another.
    names, colours = stated.channel_names, stated.channel_colours if axes.length("S") == 1 else ()
    image = Image(
        axes=axes.image_axes,
        shape=tuple(axes.length(letter) for letter in axes.image_axes),
        dtype=page.dtype,
        spatial_rank=3 if "Z" in axes.letters else 2,
        spacing=spacing,
        unit=unit,
        affine=corner_affine(spacing),
        spacing_doubt=stated.spacing_doubt or default_dpi_doubt(stated.calibration),
        assumed_origin="corner",
        frame_seconds=stated.frame_seconds,
        channel_names=names if len(names) == axes.length("C") else (),
        channel_colours=colours if len(colours) == axes.length("C") else (),
        slope=stated.slope,
        intercept=stated.intercept,
        is_labels=page.dtype.kind == "b" or colour.is_true_palette(metadata),
        palette=colour.palette(metadata),
        is_rgb=metadata.photometric == colour.RGB and axes.length("S") >= 3,
        straight_alpha=colour.straight_alpha(metadata, axes.length("S")),
        nodata=next(iter(hole_markers(page)), None),
        is_compressed=page.compression != 1,
        metadata=replace(metadata, calibration=stated.calibration),
        metadata_only=_metadata_only(metadata, stated),
    )
    return geo.georeferenced(image, metadata.fields)


def hole_markers(page: TiffPage) -> tuple[float, ...]:
    assert page.dtype is not None
    return gdal.hole_markers(str(page.tags.valueof(Tag.GDAL_NODATA, "")), page.dtype)


def _warn_of_meanings(metadata: TiffMetadata, axes: StoredAxes, dtype: str, warn: Warn) -> None:
    if metadata.photometric == colour.CIELAB and dtype.startswith("uint"):
        warn("its CIELAB colours are filtered as unsigned numbers; use nearest, or save it as RGB.")
    if metadata.kind == "shaped" and shaped.may_be_slices(metadata):
        warn(
            f"its {axes.length('S')} planes are marked as colours, as tifffile marks any array of "
            f"3 or 4; if they are slices, give --axes {axes.labels.replace('S', 'Z')}."
        )
    # Four 8-bit samples are nearly always a picture.
    may_be_channels = dtype != "uint8" and shaped.may_be_channels(metadata, axes.length("S"))
    if metadata.kind == "shaped" and may_be_channels:
        warn(
            "its fourth sample is marked as alpha, as tifffile marks any last axis of 4; if it is "
            f"a channel like the others, give --axes {axes.labels.replace('S', 'C')}."
        )
    if metadata.kind == "imagej" and imagej.may_be_slices(metadata):
        warn(
            f"its {axes.length('C')} planes are filed as channels, yet it has a slice distance; "
            f"if they are slices, give --axes {axes.labels.replace('C', 'Z')}."
        )


def _metadata_only(metadata: TiffMetadata, stated: Stated) -> tuple[str, ...]:
    fields = metadata.fields
    is_palette_a_colour = stated.channel_colours and imagej_channels.are_luts_only_colours(metadata)
    parts = {
        colour.MODEL_NAMES.get(metadata.photometric): not (
            metadata.photometric == colour.PALETTE and is_palette_a_colour
        ),
        "description": metadata.comment or metadata.imagej_extras.get("Info"),
        "ICC profile": Tag.ICC_PROFILE in fields,
        "orientation tag": Tag.ORIENTATION in fields and fields[Tag.ORIENTATION].numbers != [1],
        "georeferencing tags": GEOREFERENCING & fields.keys(),
        "artist and copyright": {Tag.ARTIST, Tag.COPYRIGHT} & fields.keys(),
    } | dict.fromkeys(stated.others, True)
    return tuple(name for name, is_present in parts.items() if name and is_present)


def _stated(series: Series, metadata: TiffMetadata, warn: Warn) -> Stated:
    """`warn` is for the voxel size."""
    if series.kind == "imagej":
        return imagej.read(metadata, warn)
    if series.kind == "ome":
        from resample_cli.formats.tiff import ome

        return ome.read(metadata, warn)
    is_shaped = series.kind == "shaped"
    stated = shaped.read(metadata, warn) if is_shaped else Stated(read_resolution(metadata.fields))
    return with_makers_tags(stated, series)


def _with_band_scaling(stated: Stated, metadata: TiffMetadata, page: TiffPage) -> Stated:
    scalings = gdal.band_scalings(metadata.fields, page.samplesperpixel)
    if scalings == {(1, 0)}:
        return stated
    # An image has one slope for all its bands, and 8-bit colours have none.
    if len(scalings) > 1 or (metadata.photometric == colour.RGB and page.dtype == np.uint8):
        return replace(stated, others=(*stated.others, "bands' scales and offsets"))
    ((slope, intercept),) = scalings
    return replace(stated, slope=slope, intercept=intercept)


def _metadata(series: Series, axes: StoredAxes) -> TiffMetadata:
    page = series.keyframe
    assert page.dtype is not None
    found = split_descriptions(page.description, page.description1, page.shaped_description)
    imagej_header = found.imagej if series.kind in ("imagej", "ome") else ""
    extras = page.tags.valueof(Tag.IMAGEJ_EXTRAS) if imagej_header else None
    bits = page.bitspersample
    is_packed = isinstance(bits, int) and bits < 8 * page.dtype.itemsize and page.dtype.kind == "u"
    metadata = TiffMetadata(
        kind=series.kind,
        axes=axes,
        header=(page.shaped_description or "") if series.kind == "shaped" else series.xml,
        imagej_header=imagej_header,
        comment=found.comment,
        imagej_extras=extras if isinstance(extras, dict) else {},
        fields=_fields(page),
        unkept=tuple(tag.name for tag in page.tags if tag.code not in _NOT_MISSED),
        compression=page.compression,
        predictor=page.predictor,
        is_one_directory=series.shape != page.shape and not page.parent.pages.is_multipage,
        photometric=_photometric(page, axes),
        packed_bits=bits if is_packed else None,
        is_planar="S" in axes.letters[: axes.letters.index("X")],
    )
    if series.kind in _SHOWN_THROUGH_PALETTES and metadata.photometric == colour.PALETTE:
        fields = {code: field for code, field in metadata.fields.items() if code != Tag.COLORMAP}
        unkept = (*metadata.unkept, "ColorMap")
        metadata = replace(metadata, photometric=colour.GREY, fields=fields, unkept=unkept)
    # Samples that are named as channels are all alike, even if the tags make one an alpha.
    is_overruled = "S" not in axes.labels and colour.has_alpha(metadata, axes.length("S"))
    return replace(metadata, photometric=None) if is_overruled else metadata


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
