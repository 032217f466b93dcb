"""An image as a preview shows it, and its sections, gathered within the memory budget."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Reader
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.part import Part
from resample_cli.planning.orientation import Turn, body_letters, turn_towards

# These are voxels along X, Y and Z, as ranges with a stride.
Picks = tuple[range, ...]
# The two axes run across and down the picture, and are indices into X Y Z.
Cut = tuple[tuple[int, int], Picks]


class Section(NamedTuple):
    """A plane through an image, thinned out to a size that can be drawn."""

    axes: tuple[int, int]
    picks: Picks
    values: NDArray[Any]  # These are real values, by row, column and sample.


class Drawn:
    """The selected part of a file. A body is turned to RAS, so it looks the same however stored."""

    def __init__(self, reopen: Callable[[], Reader], part: Part, resources: Resources) -> None:
        self._reopen, self._part, self._resources = reopen, part, resources
        with closing(reopen()) as reader:
            self._stored = replace(reader.image, metadata=None)
        selected = part.of(self._stored)
        self._turn = turn_towards("RAS", selected) if body_letters(selected) else Turn()
        grid = self._turn.of(OutputGrid.of_source(selected.size_xyz, np.eye(4)))
        self.image = grid.applied_to(selected)
        self.matrix = grid.matrix  # It gives the part's index for one of `image`.

    def sections(self, cuts: Sequence[Cut]) -> list[Section]:
        selections = [self._selection(picks) for _, picks in cuts]
        found = [np.zeros(boxes.shape_of(each), self._stored.dtype) for each in selections]
        pairs = list(zip(selections, found, strict=True))
        with closing(self._reopen()) as reader:
            for group in [pairs] if reader.is_sequential else [[pair] for pair in pairs]:
                _read_selections(reader, group, self._resources)
        return [self._section(cut, data) for cut, data in zip(cuts, found, strict=True)]

    def _selection(self, picks: Picks) -> Box:
        """In the file's own indices, all of them rising."""
        stored, spans = self._stored, {"S": range(self._stored.length("S"))}
        for pick, axis, flips in zip(picks, *self._turn, strict=True):
            indices = self._part.indices("XYZ"[axis], stored)[:: -1 if flips else 1]
            first, last = sorted((indices[pick[0]], indices[pick[-1]]))
            spans["XYZ"[axis]] = range(first, last + 1, pick.step)
        firsts = {axis: self._part.indices(axis, stored)[0] for axis in stored.axes}
        return tuple(spans.get(axis, range(first, first + 1)) for axis, first in firsts.items())

    def _section(self, cut: Cut, data: NDArray[Any]) -> Section:
        ((across, down), picks), stored = cut, self._stored
        spatial = [stored.axes.index("XYZ"[axis]) for axis in self._turn.axes]
        flipped = np.flip(data, tuple(compress(spatial, self._turn.flips)))
        turned = np.moveaxis(flipped, (spatial[down], spatial[across]), (0, 1))
        values = turned.reshape(len(picks[down]), len(picks[across]), -1)
        values = values[..., self._part.indices("S", stored)]
        if (stored.slope, stored.intercept) != (1, 0):
            values = values * stored.slope + stored.intercept
        return Section(*cut, np.abs(values) if data.dtype.kind == "c" else values)


def _read_selections(
    reader: Reader, group: Sequence[tuple[Box, NDArray[Any]]], resources: Resources
) -> None:
    """One forward pass over the box that holds them all."""
    dtype = reader.image.dtype
    hull = boxes.hull(*(selection for selection, _ in group))
    unit = reader.chunk or boxes.one_voxel(boxes.shape_of(hull))
    most = resources.scratch_bytes // dtype.itemsize
    for box in boxes.cut(hull, boxes.aligned_block(boxes.shape_of(hull), unit, most)):
        data = None
        for selection, found in group:
            places = [
                slice(bisect.bisect_left(picks, span.start), bisect.bisect_left(picks, span.stop))
                for picks, span in zip(selection, box, strict=True)
            ]
            inside = [picks[place] for picks, place in zip(selection, places, strict=True)]
            if not all(inside):
                continue
            if data is None:
                data = np.empty(boxes.shape_of(box), dtype)
                reader.read(box, data, resources)
            steps = zip(inside, box, strict=True)
            found[*places] = data[*(slice(p[0] - s[0], p[-1] - s[0] + 1, p.step) for p, s in steps)]
