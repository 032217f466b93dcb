"""Planning a PNG: whether it can hold the image, and the chunks that come before the pixels."""

from __future__ import annotations

import struct
import zlib
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Level, Output, Warn, WriteOptions, Writer, warn_of_losses
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.pictures import describe, png_chunks
from resample_cli.formats.pictures.describe import PALETTE_LENGTH, PictureMetadata
from resample_cli.formats.pictures.png_chunks import LONGEST_SIDE, framed
from resample_cli.formats.pictures.png_writer import png_encoder
from resample_cli.formats.spacing import converted, corner_affine
from resample_cli.formats.tiff.metadata import Calibration, metadata_of
from resample_cli.formats.tiff.tags import SHORT, Tag

_CURES = {
    "Z": "slices; pick one with --crop : : N:N+1",
    "T": "frames; pick one with --time",
    "C": "channels; pick one with --channel",
}
_PROFILE_MODEL = slice(16, 20)
_LARGEST_NUMBER = 2**31 - 1
# After a shift of up to half an input pixel, each pixel is still nearest to its own place.
_HARMLESS_SHIFT = 0.501

Chunks = dict[str, bytes]  # The key names what they hold, as `Image.metadata_only` does.


class PngOutput(Output):
    """A PNG whose chunks before the pixels are settled."""

    def __init__(self, image: Image, start: bytes) -> None:
        self.levels, self._start = [Level(image)], start

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return png_encoder(path, self._start, self.levels[level].image, resources)


def plan_png(source: Image, grid: OutputGrid, options: WriteOptions, warn: Warn) -> Output:
    image = grid.applied_to(source)
    _check_shape(image)
    image = _with_stored_type(image, options)
    if options.compress not in (None, "deflate"):
        warn("--compress does not apply to PNG, which always has deflate.")
    chunks = _colour_chunks(source, image, options) | _orientation_chunks(source)
    is_indexed = describe.PALETTE in chunks
    calibration, size_chunks = _size_chunks(image)
    warn_of_losses(image, "PNG", warn, kept=chunks)
    if image.length("S") == 3 and not image.is_rgb:
        warn("PNG takes its three samples for red, green and blue.")
    _warn_of_geometry(grid.reference or source, image, grid, calibration, warn)
    samples = image.length("S")
    bits = 1 if image.dtype.kind == "b" else 8 * image.dtype.itemsize
    kind = png_chunks.INDEXED if is_indexed else png_chunks.COLOUR_TYPES[samples]
    header = png_chunks.HEADER.pack(*image.size_xyz[:2], bits, kind, 0, 0, 0)
    start = [png_chunks.SIGNATURE, framed(b"IHDR", header), *chunks.values(), size_chunks]
    if image.is_labels and not is_indexed and bits > 1:
        start.append(framed(b"tEXt", png_chunks.LABELS_TEXT))
    written = replace(
        image.in_order(""),
        spatial_rank=2,
        spacing=calibration.spacing,
        unit=calibration.unit,
        affine=corner_affine(calibration.spacing),
        is_anatomical=False,
        assumed_origin="corner",
        is_compressed=True,
    )
    return PngOutput(written, b"".join(start))


def _check_shape(image: Image) -> None:
    if long := [axis for axis in image.axes if axis not in "YXS" and image.length(axis) > 1]:
        cures = (f"{image.length(a)} {_CURES.get(a, f'planes along {a}')}" for a in long)
        raise ResampleError(
            f"a PNG holds one plane, and it has {', and '.join(cures)}, or write another format."
        )
    samples = image.length("S")
    if samples not in (1, 3) and not (samples in (2, 4) and image.straight_alpha == samples - 1):
        raise ResampleError(
            f"its {samples} samples are not grey or RGB with a straight alpha, as PNG needs; "
            "pick one or three with --channel, or write another format."
        )
    if max(image.size_xyz) > LONGEST_SIDE:
        raise ResampleError(
            f"programs read no PNG with a side over {LONGEST_SIDE:,} pixels; write another format."
        )


def _with_stored_type(image: Image, options: WriteOptions) -> Image:
    is_scaled = options.dtype is None and (image.slope, image.intercept) != (1, 0)
    dtype = image.dtype if options.dtype is None else options.dtype
    is_mask = dtype.kind == "b" and image.length("S") == 1
    if is_scaled or not (is_mask or dtype in (np.uint8, np.uint16)):
        raise ResampleError(
            f"a PNG cannot hold {'scaled ' * is_scaled}{dtype}; give --dtype uint8 or uint16, "
            "and --rescale LOW HIGH to map other values onto that range."
        )
    return replace(image, dtype=dtype, slope=1.0, intercept=0.0)


def _colour_chunks(source: Image, image: Image, options: WriteOptions) -> Chunks:
    """These come in the order that PNG asks for."""
    old, chunks = metadata_of(source), {}
    has_indices = image.dtype == np.uint8 and image.length("S") == 1 and options.keeps_values
    palette = _palette(source) if has_indices else b""
    # A profile is for grey or for colour, and a palette counts as colour.
    other_model = b"GRAY" if palette or image.length("S") >= 3 else b"RGB "
    profile = old.fields.get(Tag.ICC_PROFILE)
    if profile and profile.data[_PROFILE_MODEL] not in (other_model, b"CMYK", b"Lab "):
        chunks[describe.PROFILE] = framed(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile.data))
    if isinstance(old, PictureMetadata):
        chunks[describe.COLOUR_SPACE] = old.colour_space
    if palette:
        # The palette is filled up, because an index past its end is an error.
        chunks[describe.PALETTE] = framed(b"PLTE", palette.ljust(3 * PALETTE_LENGTH, b"\0"))
        if isinstance(old, PictureMetadata) and old.palette_alpha:
            chunks[describe.PALETTE_ALPHA] = framed(b"tRNS", old.palette_alpha)
    return chunks


def _palette(source: Image) -> bytes:
    """A picture's own is kept even if it is only a ramp of greys."""
    old = metadata_of(source)
    if source.palette is None and not isinstance(old, PictureMetadata):
        return b""
    if (colormap := old.fields.get(Tag.COLORMAP)) is not None:
        table = np.reshape(colormap.numbers, (3, -1)).T
        # Some writers of TIFF fill only 8 of the 16 bits.
        colours = table >> 8 if table.max() > 255 else table
    elif source.palette is not None:
        colours = np.rint(source.palette[:, :3] * 255)
    else:
        return b""
    return bytes(colours[:PALETTE_LENGTH].astype(np.uint8).tobytes())


def _orientation_chunks(source: Image) -> Chunks:
    """The EXIF is a TIFF directory of one entry."""
    field = metadata_of(source).fields.get(Tag.ORIENTATION)
    if field is None or field.numbers[0] not in range(2, 9):
        return {}
    entry = struct.pack(">HHIH2x", Tag.ORIENTATION, SHORT, 1, int(field.numbers[0]))
    exif = b"MM\0*" + struct.pack(">IH", 8, 1) + entry + bytes(4)
    return {describe.ORIENTATION: framed(b"eXIf", exif)}


def _size_chunks(image: Image) -> tuple[Calibration, bytes]:
    """The pixel size as it will be read back, and the chunks that state it."""
    x, y, _ = image.spacing
    if x is None or y is None:
        return Calibration(), b""
    x_mm, y_mm = (converted(size, image.unit, "mm") for size in (x, y))
    if x_mm is None or y_mm is None:
        across, down = Fraction(y / x).limit_denominator(1 << 15).as_integer_ratio()
        if across == down or not 0 < across <= _LARGEST_NUMBER:
            return Calibration(), b""
        shape = framed(b"pHYs", struct.pack(">IIB", across, down, 0))
        return describe.from_density(across, down, None), shape
    exact, chunks = Calibration((x_mm, y_mm, None), "mm"), b""
    across, down = round(1000 / x_mm), round(1000 / y_mm)
    if all(0 < count <= _LARGEST_NUMBER for count in (across, down)):
        chunks = framed(b"pHYs", struct.pack(">IIB", across, down, 1))
    if not chunks or describe.from_density(across, down, 1000) != exact:
        chunks += framed(b"sCAL", f"\x01{x_mm / 1000!r}\0{y_mm / 1000!r}".encode())
    return exact, chunks


def _warn_of_geometry(
    donor: Image, image: Image, grid: OutputGrid, calibration: Calibration, warn: Warn
) -> None:
    lost = []
    if (
        not calibration.unit
        and (image.spacing[:2], image.unit) != (calibration.spacing[:2], None)
        and any(image.spacing[:2])
    ):
        lost.append(
            f"pixel size in {image.unit}" if image.unit else "pixel size, which has no unit"
        )
    if image.spacing[2]:
        lost.append("slice spacing")
    if image.affine is not None:
        corner = corner_affine(image.spacing)
        if donor.assumed_origin == "corner":
            shift = np.abs(grid.matrix[:2] @ (-0.5, -0.5, -0.5, 1) + 0.5).max()
            is_kept = shift <= _HARMLESS_SHIFT
        else:
            is_kept = corner is not None and np.allclose(image.affine, corner, atol=0)
        lost += ["position"] * (not is_kept) + ["orientation"] * image.is_anatomical
    if lost:
        warn(
            "PNG holds only a pixel's width and height in metres, so the output goes without "
            f"its {', '.join(lost)}."
        )
