"""An `Image` from a scene's subblocks and the file's XML."""

from __future__ import annotations

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
from czifile import CziFile  # type: ignore[import-not-found, unused-ignore]

from resample_cli.formats import microscopes
from resample_cli.formats.czi.subblocks import Subblocks
from resample_cli.formats.image import Image

_DIMENSIONS = "Metadata/Information/Image/Dimensions"


def describe(file: CziFile, subblocks: Subblocks) -> Image:
    root = Element("") if file.xml_element is None else file.xml_element
    types = {entry.pixel_type for entry in subblocks.entries}
    # ZEN does not use the fourth sample of BGRA.
    samples = min(3, max(kind.samples for kind in types))
    dtype = np.result_type(*(kind.dtype for kind in types))
    metres = (_number(root, f"Metadata/Scaling/Items/Distance[@Id='{a}']/Value") for a in "XYZ")
    lengths = subblocks.lengths | {"S": samples}
    image = microscopes.micrograph(lengths, dtype, (size * 1e6 for size in metres))
    if image.length("T") > 1:
        image = microscopes.with_frame_times(image, _frame_times(file, root, subblocks))
    has_place = root.find(f"{_DIMENSIONS}/S/Scenes/Scene") is not None
    return replace(
        _with_channels(image, root, subblocks.origin["C"]),
        is_compressed=any(entry.compression for entry in subblocks.entries),
        metadata_only=image.metadata_only + ("stage position",) * has_place,
    )


def _number(root: Element, path: str) -> float:
    return float(root.findtext(path) or 0)


def _frame_times(file: CziFile, root: Element, subblocks: Subblocks) -> list[float]:
    first, count = subblocks.origin["T"], subblocks.lengths["T"]
    stamps = [] if file.timestamps is None else file.timestamps[first : first + count].tolist()
    interval = _number(root, f"{_DIMENSIONS}/T/Positions/Interval/Increment")
    return stamps if len(stamps) == count else [interval * frame for frame in range(count)]


def _with_channels(image: Image, root: Element, first: int) -> Image:
    """czifile's own account of the channels would merge those that share a name."""
    own = slice(first, first + image.length("C"))
    recorded = root.findall(f"{_DIMENSIONS}/Channels/Channel")[own]
    shown = root.findall("Metadata/DisplaySetting/Channels/Channel")[own]
    names = [[channel.get("Name", "") for channel in each] for each in (recorded, shown)]
    colours = [[_colour(channel) for channel in each] for each in (shown, recorded)]
    return microscopes.with_channels(
        image, next(filter(any, names), []), next(filter(any, colours), [])
    )


def _colour(channel: Element) -> str | None:
    """It is #RRGGBB, or has an alpha in front."""
    match = re.fullmatch(r"#(?:..)?([0-9A-F]{6})", channel.findtext("Color", "").upper())
    return match[1] if match else None
