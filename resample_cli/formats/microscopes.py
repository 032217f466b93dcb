"""What the formats of microscopes' makers have in common."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Layout, Warn
from resample_cli.formats.image import Image, image_axes, tidy
from resample_cli.formats.spacing import corner_affine

INSTALL_EXTRA = "pip install 'resample-cli[microscopy]'"
SETTINGS = "acquisition settings"
UNEVEN_TIMES = "frames' uneven times"
# A frame may stray by this share of the interval, as stages and shutters take varying time.
_EVEN_FRAMES = 0.25


def require_extra(format_name: str, library: str) -> None:
    if find_spec(library) is None:
        raise ResampleError(f"{format_name} needs an extra: {INSTALL_EXTRA}.")


def micrograph(
    lengths: Mapping[str, int], dtype: np.dtype[Any], micrometres: Iterable[float | None]
) -> Image:
    """An image with its corner at 0, from its axes in stored order and its voxel size."""
    if min(lengths.values()) < 1:
        raise ValueError(f"its header gives the lengths {dict(lengths)}")
    axes, has_z = image_axes(a for a, n in lengths.items() if n > 1), lengths.get("Z", 1) > 1
    x, y, z = (tidy(abs(size)) if size and math.isfinite(size) else None for size in micrometres)
    spacing = (x, y, z if has_z else None)
    return Image(
        axes=axes,
        shape=tuple(lengths.get(axis, 1) for axis in axes),
        dtype=dtype.newbyteorder("="),
        spatial_rank=3 if has_z else 2,
        spacing=spacing,
        unit="um" if any(spacing) else None,
        affine=corner_affine(spacing),
        assumed_origin="corner",
        is_rgb=lengths.get("S") == 3,
        metadata_only=(SETTINGS,),
    )


def with_channels(image: Image, names: Sequence[str], colours: Sequence[str | None]) -> Image:
    """A channel without a colour is white, and a colour camera's has none of its own."""
    count = image.length("C")
    has_colours = len(colours) == count and any(colours) and not image.is_rgb
    return replace(
        image,
        channel_names=tuple(names) if len(names) == count and any(names) else (),
        channel_colours=tuple(colour or "FFFFFF" for colour in colours) if has_colours else (),
    )


def with_frame_times(image: Image, seconds: Sequence[float]) -> Image:
    """The image with a frame interval, if these are the times of its frames and are even."""
    if not 1 < len(seconds) == image.length("T") or not seconds[-1] > seconds[0]:
        return image
    interval = (seconds[-1] - seconds[0]) / (len(seconds) - 1)
    if np.abs(np.diff(seconds) - interval).max() <= _EVEN_FRAMES * interval:
        return replace(image, frame_seconds=float(f"{interval:.9g}"))
    return replace(image, metadata_only=(*image.metadata_only, UNEVEN_TIMES))


def warn_of_early_stop(held: int, planned: int, what: str, warn: Warn) -> None:
    warn(f"it holds {held} whole {what} of the {planned} that were planned, and those are read.")


def layout_of(image: Image, chunk: Sequence[int] | None, series: list[list[int]]) -> Layout:
    sides = chunk and [chunk[image.axes.index(axis)] for axis in "XYZ"[: image.spatial_rank]]
    return Layout(chunks=list(sides) if sides else None, series=series if series[1:] else None)
