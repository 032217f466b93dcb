"""What samples mean: grey, colour, palette and alpha."""

from dataclasses import replace

import numpy as np

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix, Pick
from resample_cli.formats.tiff.carried import COLORIMETRY
from resample_cli.formats.tiff.imagej_channels import (
    are_luts_only_colours,
    colormap_of,
    has_colours,
    lut_for,
)
from resample_cli.formats.tiff.metadata import TiffMetadata, metadata_of
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import SHORT, Field, Tag, numeric

WHITE_IS_ZERO, GREY, RGB, PALETTE, MASK, INKS, YCBCR, CIELAB = 0, 1, 2, 3, 4, 5, 6, 8
MODEL_NAMES: dict[int | None, str] = {
    WHITE_IS_ZERO: "mark that zero is white",
    PALETTE: "palette",
    INKS: "CMYK colour model",
    YCBCR: "YCbCr colour model",
    CIELAB: "CIELAB colour model",
}
_UNSPECIFIED, _STRAIGHT_ALPHA = 0, 2
_FEWEST_GREYS = 16
_YCBCR_ONLY = (529, 532)
_COLOUR_SAMPLES = {RGB: 3, INKS: 4, YCBCR: 3, CIELAB: 3, 9: 3, 10: 3}  # 9 and 10 are Lab too


def is_true_palette(metadata: TiffMetadata) -> bool:
    """Whether values name colours. Microscopes and grey ramps use a palette only for display."""
    colormap = metadata.fields.get(Tag.COLORMAP)
    if metadata.photometric != PALETTE or colormap is None or metadata.kind in ("imagej", "ome"):
        return False
    return not _is_grey_ramp(np.reshape(colormap.numbers, (3, -1)))


def _is_grey_ramp(table: Matrix) -> bool:
    """Whether grey only rises or only falls, but for unused entries of one colour at the end."""
    is_padding = np.logical_and.accumulate((table == table[:, -1:]).all(axis=0)[::-1])
    padding = int(is_padding.sum())
    used = table[:, : -padding if padding > 1 else None]
    steps = np.diff(used[0])
    # A mask's few greys name classes, even if they happen to rise.
    has_levels = np.count_nonzero(steps) + 1 >= min(_FEWEST_GREYS, table.shape[1])
    return bool(
        (used == used[0]).all() and has_levels and ((steps >= 0).all() or (steps <= 0).all())
    )


def palette(metadata: TiffMetadata) -> Matrix | None:
    if not is_true_palette(metadata):
        return None
    table = np.reshape(metadata.fields[Tag.COLORMAP].numbers, (3, -1)).T
    # Some writers fill only 8 of the 16 bits, so the brightest entry sets the scale.
    return np.asarray(table / max(table.max(), 1))


def colour_key(image: Image) -> tuple[int | None, Field | None]:
    """Equal for images in which a value stands for the same colour. Display tables may differ."""
    metadata = metadata_of(image)
    if is_true_palette(metadata):
        return PALETTE, metadata.fields[Tag.COLORMAP]
    return None if metadata.photometric in (GREY, PALETTE) else metadata.photometric, None


def _extra_samples(metadata: TiffMetadata, samples: int) -> list[float]:
    field = metadata.fields.get(Tag.EXTRA_SAMPLES)
    if field is None or metadata.photometric is None or len(field.numbers) >= samples:
        return []
    return field.numbers


def _has_untagged_alpha(metadata: TiffMetadata, samples: int) -> bool:
    """OpenCV writes RGBA so. Readers differ on it, so an output leaves the tag out as well."""
    return metadata.photometric == RGB and samples == 4 and Tag.EXTRA_SAMPLES not in metadata.fields


def has_alpha(metadata: TiffMetadata, samples: int) -> bool:
    return _has_untagged_alpha(metadata, samples) or any(_extra_samples(metadata, samples))


def straight_alpha(metadata: TiffMetadata, samples: int) -> int | None:
    if _has_untagged_alpha(metadata, samples):
        return 3
    extras = _extra_samples(metadata, samples)
    if _STRAIGHT_ALPHA not in extras:
        return None
    return samples - len(extras) + extras.index(_STRAIGHT_ALPHA)


def following(metadata: TiffMetadata, pick: Pick, warn: Warn) -> TiffMetadata:
    """A colour model holds while its samples stay in place, and an alpha while all before it do."""
    extras = _extra_samples(metadata, pick.length)
    colours = _COLOUR_SAMPLES.get(metadata.photometric or GREY, 1)
    if metadata.photometric == INKS:
        colours = pick.length - len(extras)
    in_place = next((i for i, index in enumerate(pick.indices) if index != i), len(pick.indices))
    photometric = metadata.photometric
    if in_place < colours and photometric not in (None, WHITE_IS_ZERO, GREY):
        lost = MODEL_NAMES.get(photometric) or (
            Tag.ICC_PROFILE in metadata.fields and "ICC profile"
        )
        if lost:
            warn(f"only some of its samples stay in place, so the output goes without: its {lost}.")
        photometric, colours = None, 1
    meanings = [_UNSPECIFIED] * (pick.length - len(extras)) + extras
    is_in_place = in_place == len(pick.indices)
    picked = [meanings[i] if is_in_place else _UNSPECIFIED for i in pick.indices[colours:]]
    fields = {**metadata.fields, Tag.EXTRA_SAMPLES: numeric(Tag.EXTRA_SAMPLES, SHORT, picked)}
    is_planar = metadata.is_planar and len(pick.indices) > 1
    return replace(metadata, photometric=photometric, fields=fields, is_planar=is_planar)


def colour_fields(rewrite: Rewrite, bits: int, is_imagej: bool) -> list[Field]:
    """The tags that say what the output's samples mean."""
    old, image = rewrite.old, rewrite.image
    photometric = old.photometric
    if photometric is None or photometric == MASK:
        photometric = RGB if image.is_rgb else GREY
    colormap = _colormap(rewrite, bits, is_imagej)
    if photometric == PALETTE and (not colormap or (is_imagej and bits != 8)):
        photometric = GREY
    fields = [numeric(Tag.PHOTOMETRIC, SHORT, photometric), *colormap]
    if extras := _output_extras(rewrite, photometric):
        fields.append(numeric(Tag.EXTRA_SAMPLES, SHORT, extras))
    if photometric == YCBCR:
        fields.append(numeric(Tag.SUBSAMPLING, SHORT, (1, 1)))
    codes = set(COLORIMETRY) if photometric == old.photometric else set()
    if photometric != YCBCR:
        codes -= set(_YCBCR_ONLY)
    curve = old.fields.get(Tag.TRANSFER_FUNCTION)
    if codes and curve and rewrite.keeps_values and len(curve.numbers) in (2**bits, 3 * 2**bits):
        codes.add(curve.code)
    return fields + [field for code, field in old.fields.items() if code in codes]


def _output_extras(rewrite: Rewrite, photometric: int) -> list[float]:
    samples = rewrite.image.length("S")
    stated = _extra_samples(rewrite.old, samples)
    # There may be any number of inks.
    if photometric == INKS or _has_untagged_alpha(rewrite.old, samples):
        return stated
    extras = range(_COLOUR_SAMPLES.get(photometric, 1), samples)
    if len(stated) == len(extras):
        return stated
    return [_STRAIGHT_ALPHA if i == rewrite.image.straight_alpha else _UNSPECIFIED for i in extras]


def _colormap(rewrite: Rewrite, bits: int, is_imagej: bool) -> list[Field]:
    old, image = rewrite.old, rewrite.image
    colormap = old.fields.get(Tag.COLORMAP)
    if is_imagej and colormap is None and image.length("C") == 1 and has_colours(image):
        return [colormap_of(lut_for(image.channel_colours[0]))]
    if colormap is None or old.photometric is None:
        return []
    if is_imagej and old.kind == "imagej":
        # ImageJ keeps a display table of 256 colours here, whatever the type.
        return [colormap]
    if old.photometric != PALETTE or image.dtype.kind not in "ub" or bits > 16:
        if not (old.imagej_header and are_luts_only_colours(old)):
            rewrite.warn(f"its palette does not apply to this {image.dtype} output.")
        return []
    if is_true_palette(old) and not rewrite.keeps_values:
        rewrite.lose(["its palette"], "the values have changed")
        return []
    stored = np.reshape(colormap.numbers, (3, -1))[:, : 2**bits]
    return [numeric(Tag.COLORMAP, SHORT, np.pad(stored, [(0, 0), (0, 2**bits - stored.shape[1])]))]
