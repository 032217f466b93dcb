"""OME's record of each plane, with its time and its position, on the new grid."""

from __future__ import annotations

import math
from copy import deepcopy
from xml.etree.ElementTree import Element

from resample_cli.formats.image import tidy
from resample_cli.formats.spacing import converted
from resample_cli.formats.tiff.resolution import length_unit
from resample_cli.formats.tiff.rewrite import Rewrite


def new_planes(rewrite: Rewrite, old: list[Element]) -> list[Element]:
    """Each new plane takes the record of the nearest old one, at its own position."""
    positions = rewrite.slice_positions
    if positions is None or not rewrite.keeps_axes or rewrite.grid.reference is not None:
        rewrite.lose(["each plane's time and position"] if old else [], "the planes have changed")
        return []
    planes = old if rewrite.keeps_slices else _resliced(rewrite, old, positions.tolist())
    if not rewrite.keeps_corner:
        _move_corners(rewrite, planes)
    return planes


def _resliced(rewrite: Rewrite, old: list[Element], positions: list[float]) -> list[Element]:
    stacks: dict[tuple[str | None, str | None], dict[int, Element]] = {}
    for plane in old:
        stack = stacks.setdefault((plane.get("TheT"), plane.get("TheC")), {})
        stack[int(plane.get("TheZ", 0))] = plane
    last = rewrite.source.length("Z") - 1
    planes = []
    for stack in stacks.values():
        for z, position in enumerate(positions):
            nearest = min(max(math.floor(position + 0.5), 0), last)
            if nearest in stack:
                planes.append(_moved_along_z(stack, nearest, position))
                planes[-1].set("TheZ", str(z))
    return planes


def _moved_along_z(stack: dict[int, Element], nearest: int, position: float) -> Element:
    plane = deepcopy(stack[nearest])
    towards = 1 if position > nearest else -1
    other = nearest + towards if nearest + towards in stack else nearest - towards
    here = plane.get("PositionZ")
    there = stack[other].get("PositionZ") if other in stack else None
    if here and there:
        slope = (float(there) - float(here)) / (other - nearest)
        plane.set("PositionZ", repr(tidy(float(here) + slope * (position - nearest))))
    return plane


def _move_corners(rewrite: Rewrite, planes: list[Element]) -> None:
    """A position is taken as that of the plane's first corner, as stitching programs take it."""
    shifts, source = rewrite.corner_shift, rewrite.source
    lost = set()
    for axis, key in enumerate(("PositionX", "PositionY")):
        if shifts is not None and abs(shifts[axis]) < 1e-9:
            continue
        for plane in (plane for plane in planes if key in plane.attrib):
            unit = length_unit(plane.get(f"{key}Unit", ""))
            size = converted(source.spacing[axis], source.unit, unit) if unit else None
            if shifts is not None and size is not None:
                plane.set(key, repr(tidy(float(plane.attrib[key]) + shifts[axis] * size)))
            else:
                lost.add(f"each plane's {key}")
                del plane.attrib[key]
                plane.attrib.pop(f"{key}Unit", None)
    cause = "the axes turn" if shifts is None else "its corner moves by no length that is known"
    rewrite.lose(sorted(lost), cause)
