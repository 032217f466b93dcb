"""An `Image` from the attributes of an Imaris file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import h5py  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from resample_cli.core.units import unit_named
from resample_cli.formats import microscopes
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.spacing import corner_affine
from resample_cli.formats.volumes.text_header import decoded

Attributes = dict[str, str]

_NO_NAME = "(name not specified)"
_PLAIN_SECTIONS = ("Image", "Imaris", "TimeInfo", "Channel ", "Log")


def attributes_of(file: h5py.Group, name: str) -> Attributes:
    attributes = file[name].attrs if name in file else {}
    return {key: _text(value) for key, value in attributes.items()}


def _text(value: Any) -> str:
    """Imaris stores a text as an array of characters, which may end in NUL."""
    array = np.asarray(value)
    if array.dtype.kind != "S":
        return " ".join(map(str, array.flat))
    return decoded(array.tobytes().partition(b"\0")[0])


def describe(
    file: h5py.File, info: str, lengths: dict[str, int], dtype: np.dtype[Any], warn: Warn
) -> Image:
    """`info` names the group that describes the series."""
    image = microscopes.micrograph(lengths, dtype, (None, None, None))
    sections = list(file.get(info, ()))
    lost = {
        microscopes.SETTINGS: not all(name.startswith(_PLAIN_SECTIONS) for name in sections),
        "spots, surfaces and other objects": any(name.startswith("Scene") for name in file),
    }
    image = replace(image, metadata_only=tuple(name for name in lost if lost[name]))
    image = _placed(image, attributes_of(file, f"{info}/Image"))
    times = attributes_of(file, f"{info}/TimeInfo")
    if (planned := int(times.get("FileTimePoints") or 0)) > lengths["T"]:
        microscopes.warn_of_early_stop(lengths["T"], planned, "frames", warn)
    image = microscopes.with_frame_times(image, _frame_times(times, lengths["T"]))
    channels = [attributes_of(file, f"{info}/Channel {c}") for c in range(lengths["C"])]
    names = [channel.get("Name", "").replace(_NO_NAME, "") for channel in channels]
    return microscopes.with_channels(image, names, [_colour(channel) for channel in channels])


def _placed(image: Image, stated: Attributes) -> Image:
    """The extents are the outer edges, and every level spans them."""
    lows, highs = (
        [float(stated.get(f"Ext{end}{axis}") or 0) for axis in range(3)] for end in ("Min", "Max")
    )
    steps = np.subtract(highs, lows) / image.size_xyz
    spacing = tuple(tidy(abs(step)) or None for step in steps)
    if (affine := corner_affine(spacing)) is None:
        return image
    signs = np.where(steps < 0, -1, 1)
    affine[:3] *= signs[:, None]
    affine[:3, 3] += lows
    unit = stated.get("Unit")
    return replace(
        image,
        spatial_rank=3 if spacing[2] else image.spatial_rank,
        spacing=spacing,
        unit=unit_named(unit) or unit if unit else "um",
        is_unit_assumed=not unit,
        affine=affine + 0.0,
        assumed_origin=None,
    )


def _frame_times(stated: Attributes, count: int) -> Sequence[float]:
    try:
        times = [datetime.fromisoformat(stated[f"TimePoint{t + 1}"]) for t in range(count)]
    except (KeyError, ValueError):
        return ()
    return [(time - times[0]).total_seconds() for time in times]


def _colour(channel: Attributes) -> str | None:
    """It is red, green and blue from 0 to 1, unless a table of colours stands in for it."""
    shares = channel.get("Color", "").split()
    if len(shares) != 3 or channel.get("ColorMode") == "TableColor":
        return None
    return "".join(f"{round(255 * min(max(float(share), 0), 1)):02X}" for share in shares)
