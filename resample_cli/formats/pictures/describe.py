"""An `Image` from what the header of a PNG, a JPEG or a BMP says."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.spacing import corner_affine
from resample_cli.formats.tiff import colour
from resample_cli.formats.tiff.axes import StoredAxes
from resample_cli.formats.tiff.metadata import Calibration, TiffMetadata
from resample_cli.formats.tiff.resolution import default_dpi_doubt
from resample_cli.formats.tiff.tags import SHORT, Field, Tag, numeric

PALETTE_LENGTH = 256
# These are the names of what only some outputs can hold.
PALETTE, PROFILE, ORIENTATION = "palette", "ICC profile", "orientation tag"
PALETTE_ALPHA, COLOUR_SPACE = "palette's transparency", "gamma and colour space"

_PLAIN_GREYS = bytes(grey for grey in range(PALETTE_LENGTH) for _ in "RGB")
_UNKNOWN_DPI = (1, 72, 96)
_SAME_DPI = 5e-4
_BYTES_TYPE = 7
_STRAIGHT_ALPHA = 2


@record
class PictureHeader:
    """What a picture's file says, whichever of the three kinds it is."""

    width: int
    height: int
    samples: int  # They are grey or an index, grey and alpha, RGB, or RGBA.
    dtype: np.dtype[Any]
    calibration: Calibration
    palette: bytes = b""  # It has the red, green and blue of each index.
    palette_alpha: bytes = b""
    profile: bytes = b""
    orientation: int = 1
    colour_space: bytes = b""  # These are PNG's chunks for it, whole.
    is_marked_as_labels: bool = False
    is_compressed: bool = True
    unkept: tuple[str, ...] = ()  # These name what may identify a person or a place.


@record
class PictureMetadata(TiffMetadata):
    """EXIF is made of TIFF's tags. Kept in that form, a picture's pass to and from a TIFF."""

    palette_alpha: bytes = b""
    colour_space: bytes = b""


def from_density(x: float, y: float, unit_mm: float | None) -> Calibration:
    """The pixel size, from pixels in a length. Without the length they give only its shape."""
    if not (x > 0 and y > 0):
        return Calibration()
    if unit_mm is None:
        return Calibration() if x == y else Calibration((1.0, tidy(x / y), None))
    for dpi in _UNKNOWN_DPI:
        if all(math.isclose(each * 25.4 / unit_mm, dpi, rel_tol=_SAME_DPI) for each in (x, y)):
            return Calibration()
    return Calibration((tidy(unit_mm / x), tidy(unit_mm / y), None), "mm")


def describe(header: PictureHeader) -> Image:
    metadata = _metadata(header)
    has_palette = colour.is_true_palette(metadata) or bool(header.palette_alpha)
    colours = np.frombuffer(header.palette, np.uint8).reshape(-1, 3)
    held = {
        PALETTE: metadata.photometric == colour.PALETTE,
        PROFILE: header.profile,
        ORIENTATION: header.orientation != 1,
    }
    return Image(
        axes="ZYXS",
        shape=(1, header.height, header.width, header.samples),
        dtype=header.dtype,
        spatial_rank=2,
        spacing=header.calibration.spacing,
        unit=header.calibration.unit,
        affine=corner_affine(header.calibration.spacing),
        spacing_doubt=default_dpi_doubt(header.calibration),
        assumed_origin="corner",
        is_labels=has_palette or header.dtype.kind == "b" or header.is_marked_as_labels,
        palette=colours / 255 if has_palette else None,
        is_rgb=header.samples >= 3,
        straight_alpha=None if header.samples % 2 else header.samples - 1,
        is_compressed=header.is_compressed,
        metadata=metadata,
        metadata_only=(*(name for name in held if held[name]), *metadata.unkept),
    )


def _metadata(header: PictureHeader) -> PictureMetadata:
    fields, photometric = [], colour.RGB if header.samples >= 3 else colour.GREY
    colours = np.frombuffer(header.palette, np.uint8).reshape(-1, 3)
    is_plain_grey = header.palette == _PLAIN_GREYS
    if header.palette and (header.palette_alpha or not is_plain_grey):
        photometric = colour.PALETTE
        padded = np.pad(colours, [(0, PALETTE_LENGTH - len(colours)), (0, 0)])
        # Each byte is repeated to fill TIFF's 16 bits.
        fields.append(numeric(Tag.COLORMAP, SHORT, padded.T.astype(int) * 257))
    if header.samples % 2 == 0:
        fields.append(numeric(Tag.EXTRA_SAMPLES, SHORT, _STRAIGHT_ALPHA))
    if header.profile:
        fields.append(Field(Tag.ICC_PROFILE, _BYTES_TYPE, header.profile))
    if header.orientation != 1:
        fields.append(numeric(Tag.ORIENTATION, SHORT, header.orientation))
    # A picture that states no colour space is taken to be in sRGB, so that one is not missed.
    has_colour_space = header.colour_space and b"sRGB" not in header.colour_space
    only_in_png = {PALETTE_ALPHA: header.palette_alpha, COLOUR_SPACE: has_colour_space}
    axes = "YXS" if header.samples > 1 else "YX"
    return PictureMetadata(
        kind="plain",
        axes=StoredAxes(axes, axes, (header.height, header.width, header.samples)[: len(axes)]),
        calibration=header.calibration,
        fields={field.code: field for field in fields},
        unkept=(*(name for name in only_in_png if only_in_png[name]), *header.unkept),
        photometric=photometric,
        palette_alpha=header.palette_alpha,
        colour_space=header.colour_space,
    )


def turned(header: PictureHeader) -> PictureHeader:
    """The header of the picture as it is shown. Orientations 5 to 8 exchange X and Y."""
    if header.orientation < 5:
        return replace(header, orientation=1)
    x, y, z = header.calibration.spacing
    calibration = header.calibration._replace(spacing=(y, x, z))
    return replace(
        header, orientation=1, width=header.height, height=header.width, calibration=calibration
    )
