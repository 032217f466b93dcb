"""Channels' names and colours, which ImageJ keeps as slice labels and LUTs."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from resample_cli.formats.image import Image
from resample_cli.formats.tiff.metadata import TiffMetadata
from resample_cli.formats.tiff.tags import SHORT, Field, Tag, numeric

Lut = NDArray[np.uint8]  # It has 256 reds, then greens, then blues.

_LEVELS = 256
_GREY = "FFFFFF"


def names_from_labels(metadata: TiffMetadata) -> tuple[str, ...]:
    """The slice labels, if they tell the channels apart and nothing else."""
    axes = metadata.axes
    if axes is None:
        return ()
    letters = axes.letters[: axes.letters.index("Y")]
    labels = np.array(metadata.imagej_extras.get("Labels", ()), object, ndmin=1)
    if "C" not in letters or labels.size != math.prod(axes.shape[: len(letters)]):
        return ()
    by_channel = np.moveaxis(labels.reshape(axes.shape[: len(letters)]), letters.index("C"), -1)
    rows = {tuple(row) for row in by_channel.reshape(-1, axes.length("C"))}
    names: tuple[str, ...] = rows.pop()
    are_names = not rows and len(set(names)) > 1 and not any("\n" in name for name in names)
    return names if are_names else ()


def labels_from_names(image: Image) -> list[str]:
    """A label for each plane."""
    if not image.channel_names:
        return []
    shape = [-1 if axis == "C" else 1 for axis in image.axes[:-3]]
    along_c = np.array(image.channel_names, object).reshape(shape)
    return list(np.broadcast_to(along_c, image.shape[:-3]).flat)


def _luts(metadata: TiffMetadata) -> list[Lut]:
    luts = metadata.imagej_extras.get("LUTs")
    if luts is not None:
        return luts if isinstance(luts, list) else [luts]
    # A lone channel's LUT is the file's palette.
    colormap = metadata.fields.get(Tag.COLORMAP)
    if colormap is None or len(colormap.numbers) != 3 * _LEVELS:
        return []
    return [(np.reshape(colormap.numbers, (3, -1)) // _LEVELS).astype(np.uint8)]


def _colour_of(lut: Lut) -> str | None:
    """The colour that a LUT rises to from black, if that is all that it does."""
    if lut.shape != (3, _LEVELS):
        return None
    colour = lut[:, -1].tobytes().hex().upper()
    return colour if np.abs(lut.astype(int) - lut_for(colour)).max() <= 1 else None


def colours_from_luts(metadata: TiffMetadata) -> tuple[str, ...]:
    """A LUT of many colours, such as Fire, counts as grey."""
    luts = _luts(metadata)
    if metadata.axes is None or len(luts) != metadata.axes.length("C"):
        return ()
    return tuple(_colour_of(lut) or _GREY for lut in luts)


def are_luts_only_colours(metadata: TiffMetadata) -> bool:
    return bool(colours_from_luts(metadata)) and all(map(_colour_of, _luts(metadata)))


def lut_for(colour: str) -> Lut:
    ramps = np.outer(list(bytes.fromhex(colour)), np.arange(_LEVELS) / (_LEVELS - 1))
    return np.rint(ramps).astype(np.uint8)


def colormap_of(lut: Lut) -> Field:
    """ImageJ looks for a lone channel's LUT only here. Each byte is repeated to fill 16 bits."""
    return numeric(Tag.COLORMAP, SHORT, lut.astype(int) * 257)


def has_colours(image: Image) -> bool:
    return bool(set(image.channel_colours) - {_GREY}) and image.length("S") == 1
