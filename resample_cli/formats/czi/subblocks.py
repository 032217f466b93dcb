"""Where a scene's subblocks lie, and whether they fill it."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import microscopes
from resample_cli.formats.base import Warn
from resample_cli.formats.library_errors import damaged

Entry = Any  # czifile's CziDirectoryEntryDV

# ZEN does not store planes in the order of their axes, so they are given OME's usual one.
_INNER_AXES = "TZCYX"


class Subblocks:
    """The subblocks of one scene at full size. A later one covers an earlier one."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        named = {axis for dims in {entry.dims for entry in entries} for axis in dims}
        self.axes = "".join(sorted(named - set(_INNER_AXES + "S"))) + _INNER_AXES
        starts = np.array([self._along_axes(entry, entry.start, 0) for entry in entries])
        sizes = np.array([self._along_axes(entry, entry.shape, 1) for entry in entries])
        if sizes.min() < 1:
            raise damaged("a subblock has no size")
        self.origin = dict(zip(self.axes, starts.min(axis=0).tolist(), strict=True))
        self._starts = starts - starts.min(axis=0)
        self._stops = self._starts + sizes
        self.lengths = dict(zip(self.axes, self._stops.max(axis=0).tolist(), strict=True))
        self.largest = dict(zip(self.axes, sizes.max(axis=0).tolist(), strict=True))

    def _along_axes(self, entry: Entry, values: Sequence[int], lacking: int) -> list[int]:
        by_axis = dict(zip(entry.dims, values, strict=True))
        return [by_axis.get(axis, lacking) for axis in self.axes]

    def extent(self, number: int) -> Box:
        return tuple(map(range, self._starts[number].tolist(), self._stops[number].tolist()))

    def touching(self, box: Box) -> list[int]:
        firsts, ends = [span.start for span in box], [span.stop for span in box]
        touches = ((self._starts < ends) & (self._stops > firsts)).all(axis=1)
        return np.flatnonzero(touches).tolist()

    def survey(self, warn: Warn) -> None:
        """Leave out a last frame that was cut off, and refuse or name what else is amiss."""
        tiles: dict[Box, list[int]] = defaultdict(list)
        for number in range(len(self.entries)):
            tiles[self.extent(number)[:-2]].append(number)
        self._filled = {plane for planes in tiles for plane in itertools.product(*planes)}
        self._drop_unfinished_frame(warn)
        patterns = set()
        for numbers in tiles.values():
            places = {(self.extent(n)[-2:], self.entries[n].mosaic_index) for n in numbers}
            pattern = frozenset(place for place, _ in places)
            if len(pattern) < len(places):
                raise ResampleError(
                    "it is a mosaic whose tiles all state one place; stitch it in ZEN first."
                )
            patterns.add(pattern)
        height, width = self.lengths["Y"], self.lengths["X"]
        if not all(_covers(pattern, height, width) for pattern in patterns):
            warn("its tiles leave gaps, which are read as 0.")

    def _drop_unfinished_frame(self, warn: Warn) -> None:
        frames, time = self.lengths["T"], self.axes.index("T")
        in_frame = math.prod(self.lengths[axis] for axis in self.axes if axis not in "TYX")
        in_last = sum(plane[time] == frames - 1 for plane in self._filled)
        is_rest_whole = len(self._filled) - in_last == (frames - 1) * in_frame
        if frames > 1 and in_last < in_frame and is_rest_whole:
            microscopes.warn_of_early_stop(frames - 1, frames, "frames", warn)
            self.lengths["T"] -= 1

    def check_filled(self, box: Box) -> None:
        for plane in itertools.product(*box[:-2]):
            if plane not in self._filled:
                pairs = zip(self.axes, plane, strict=False)
                name = " ".join(f"{axis}={i}" for axis, i in pairs if self.lengths[axis] > 1)
                raise ResampleError(
                    f"its plane {name} is missing; copy it again, or select what was recorded "
                    "with --channel, --time or --crop."
                )


def _covers(tiles: frozenset[Box], height: int, width: int) -> bool:
    """Whether tiles leave no gap. If they do, one starts at the top or just below a tile."""
    edges: NDArray[np.int64] = np.array(
        sorted((x.start, x.stop, y.start, y.stop) for y, x in tiles)
    )
    lefts, rights, tops, bottoms = edges.T
    for row in {0, *bottoms.tolist()} - {height}:
        crosses = (tops <= row) & (row < bottoms)
        reached = np.maximum.accumulate(np.append(0, rights[crosses]))
        if (np.append(lefts[crosses], width) > reached).any():
            return False
    return True
