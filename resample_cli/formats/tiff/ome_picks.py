"""OME-XML for the frames, channels and samples that are picked."""

from __future__ import annotations

import itertools
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from xml.etree.ElementTree import Element

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Pick, tidy
from resample_cli.formats.tiff.metadata import TiffMetadata, positive
from resample_cli.formats.tiff.ome_xml import (
    modulo_annotations,
    parse,
    pixels_of,
    remove,
    serialised,
)


def following(metadata: TiffMetadata, pick: Pick, warn: Warn) -> TiffMetadata:
    root = parse(metadata.header)
    pixels = pixels_of(root)
    channels, planes = pixels.findall("Channel"), pixels.findall("Plane")
    others = [child for child in pixels if child.tag not in ("Channel", "Plane")]
    if pick.axis == "S":
        for channel in channels:
            if channel.get("SamplesPerPixel") == str(pick.length):
                channel.set("SamplesPerPixel", str(len(pick.indices)))
    else:
        planes = _picked_planes(planes, pick)
    if pick.axis == "C":
        channels = _picked_channels(channels, pick)
    if pick.axis == "T" and (interval := positive(pixels.get("TimeIncrement"))):
        pixels.set("TimeIncrement", repr(tidy(interval * pick.step)))
    pixels[:] = [*channels, *planes, *others]
    if folded := modulo_annotations(root, pick.axis):
        warn(f"only some of its {pick.axis} axis is kept, so the output goes without: Modulo axes.")
        remove(root, folded)
    return replace(metadata, header=serialised(root))


def _picked_channels(old: list[Element], pick: Pick) -> list[Element]:
    """There are none if the XML lists other channels than those that were picked from."""
    if len(old) != pick.length:
        return []
    taken = {channel.get("ID") for channel in old}
    free = (name for n in itertools.count() if (name := f"Channel:0:{n}") not in taken)
    channels = [deepcopy(old[index]) for index in pick.indices]
    for place, index in enumerate(pick.indices):
        if index in pick.indices[:place]:
            channels[place].set("ID", next(free))
    return channels


def _picked_planes(old: list[Element], pick: Pick) -> list[Element]:
    key = f"The{pick.axis}"
    places = defaultdict(list)
    for place, index in enumerate(pick.indices):
        places[index].append(place)
    planes = []
    for plane in old:
        for place in places[int(plane.get(key, 0))]:
            planes.append(deepcopy(plane))
            planes[-1].set(key, str(place))
    return planes
