"""The input as an operation sees it: a part, in the output's axis order, flipped or extended."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.backends.base import Array
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.taps import Indices
from resample_cli.formats.image import Image
from resample_cli.formats.part import Part
from resample_cli.formats.raw import SEEK_BYTES
from resample_cli.planning.plan import Arrangement

Read = Callable[[Box, NDArray[Any]], None]
# The stored index for each of a view's. A range has a step of 1 or -1.
IndexMap = range | Indices

# Fetching part of a plane from the cache of a sequential input takes as long as copying this much.
_CACHED_PLANE_BYTES = 64 << 10


class SourceView:
    """Turns boxes along `axes` into reads of the image as it is stored."""

    def __init__(
        self,
        stored: Image,
        axes: str,
        chunk: tuple[int, ...] | None = None,
        is_sequential: bool = False,
        part: Part | None = None,
        arrangement: Arrangement | None = None,
        array: Array = None,
    ) -> None:
        """`array` is `Reader.array`."""
        part, arrangement = part or Part(), arrangement or Arrangement()
        self.image, self.is_sequential = part.of(stored), is_sequential
        self._stored, self._chunk = stored, chunk
        along = dict(zip("XYZ", arrangement.source_axes, strict=True))
        self._stored_axes = [stored.axes.index(along.get(axis, axis)) for axis in axes]
        arranged = dict(zip(arrangement.source_axes, arrangement.index_maps, strict=True))
        # These are in the stored order. An axis that the view lacks has one index.
        self._maps = [
            _composed(part.indices(axis, stored), arranged.get(axis)) for axis in stored.axes
        ]
        long_axes = [axis for axis in self._stored_axes if len(self._maps[axis]) > 1]
        self._are_ranges = all(isinstance(each, range) for each in self._maps)
        self.is_direct = (
            all(isinstance(each, range) and each.step == 1 for each in self._maps)
            and len(self._maps[-1]) == stored.shape[-1]
            and long_axes == sorted(long_axes)
        )
        # It takes this many more arrays of a box's size to read one.
        widening = -(-stored.shape[-1] // len(self._maps[-1]))
        self.copies = 0 if self.is_direct else widening if self._are_ranges else 2 * widening
        self._is_in_memory = array is not None
        # Where a view of the array will do, this is the whole of it.
        self._array = None
        if array is not None and self._are_ranges:
            self._array, self.copies = self._turned(array[*map(_as_slice, self._maps)]), 0

    def in_place(self, box: Box) -> Array | None:
        """The box where it lies, if a back end can take it from there."""
        if self._array is None:
            return None
        tile = self._array[boxes.slices(box)]
        if not isinstance(tile, np.ndarray):
            return tile
        rows = tile[(0,) * (tile.ndim - 2)]
        suits = tile.flags.aligned and rows.flags.c_contiguous and min(tile.strides) >= 0
        return tile if suits else None

    def stored_boxes(self, box: Box) -> Iterator[Box]:
        """What must be read for a box: several parts where its indices have gaps."""
        return itertools.product(*map(_runs, self._needed(self._wanted(box))))

    def read_cost(self, shape: Sequence[int]) -> int:
        """About how many bytes it takes to fetch or decode a box of this shape."""
        stored = self._stored
        extents = [*self._in_stored_order(shape, 1)[:-1], stored.shape[-1]]
        if self._is_in_memory:
            return stored.dtype.itemsize * math.prod(extents)
        if self._chunk is not None:
            decoded = zip(extents, self._chunk, stored.shape, strict=True)
            return stored.dtype.itemsize * math.prod(min(n + c - 1, most) for n, c, most in decoded)
        axis = max((a for a, n in enumerate(extents) if n < stored.shape[a]), default=0)
        run, line = (stored.dtype.itemsize * math.prod(s[axis:]) for s in (extents, stored.shape))
        cost = math.prod(extents[:axis]) * min(run + SEEK_BYTES, line)
        if self.is_sequential and axis >= len(extents) - 3:
            plane_bytes = stored.dtype.itemsize * math.prod(stored.shape[-3:])
            cost += math.prod(extents[:-3]) * min(plane_bytes, _CACHED_PLANE_BYTES)
        return cost

    def read(self, read: Read, box: Box, out: NDArray[Any], threads: int) -> None:
        if isinstance(self._array, np.ndarray):
            native.load().rearrange(self._array[boxes.slices(box)], out, threads)
            return
        wanted = self._wanted(box)
        needed = self._needed(wanted)
        if self.is_direct:
            read(tuple(needed), out.reshape([len(span) for span in needed]))
            return
        data = self._read_packed(read, needed)
        for axis, (indices, present) in enumerate(zip(wanted, needed, strict=True)):
            if isinstance(indices, range):
                data = data[
                    *[slice(None)] * axis, slice(indices[0] - present[0], None, indices.step)
                ]
                data = data[*[slice(None)] * axis, slice(len(indices))]
            elif not np.array_equal(indices, present):
                data = data.take(np.searchsorted(present, indices), axis)
        native.load().rearrange(self._turned(data), out, threads)

    def _turned(self, data: Array) -> Array:
        lacking = [axis for axis in range(data.ndim) if axis not in self._stored_axes]
        return data.transpose(lacking + self._stored_axes)[(0,) * len(lacking)]

    def _read_packed(self, read: Read, needed: list[Any]) -> NDArray[Any]:
        """Only the needed indices of each stored axis, side by side."""
        packed = np.empty([len(indices) for indices in needed], self._stored.dtype)
        for stored in itertools.product(*map(_runs, needed)):
            starts = (bisect_left(n, span.start) for n, span in zip(needed, stored, strict=True))
            place = packed[boxes.slices(boxes.box_at(list(starts), boxes.shape_of(stored)))]
            data = place if place.flags.c_contiguous else np.empty(place.shape, place.dtype)
            read(stored, data)
            if data is not place:
                place[...] = data
        return packed

    def _wanted(self, box: Box) -> list[IndexMap]:
        spans = self._in_stored_order(box, range(1))
        return [each[span.start : span.stop] for each, span in zip(self._maps, spans, strict=True)]

    def _needed(self, wanted: Sequence[IndexMap]) -> list[Any]:
        """The same indices in rising order, each once. A reader serves only whole voxels."""
        rising = [
            indices[:: indices.step] if isinstance(indices, range) else np.unique(indices)
            for indices in wanted[:-1]
        ]
        return [*rising, range(self._stored.shape[-1])]

    def _in_stored_order(self, values: Sequence[Any], lacking: Any) -> list[Any]:
        by_axis = dict(zip(self._stored_axes, values, strict=True))
        return [by_axis.get(axis, lacking) for axis in range(len(self._maps))]


def _composed(selected: Sequence[int], arranged: IndexMap | None) -> IndexMap:
    """Only a spatial axis is arranged, and its selection is a plain range."""
    if arranged is None:
        first, last = selected[0], selected[-1]
        is_run = isinstance(selected, range) or list(selected) == list(range(first, last + 1))
        return (
            range(first, last + 1)
            if is_run and last - first == len(selected) - 1
            else np.array(selected)
        )
    if isinstance(arranged, range):
        return range(arranged.start + selected[0], arranged.stop + selected[0], arranged.step)
    return arranged + selected[0] if selected[0] else arranged


def _as_slice(indices: Any) -> slice:
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)


def _runs(indices: IndexMap) -> list[range]:
    if isinstance(indices, range):
        return [indices]
    parts = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    return [range(int(part[0]), int(part[-1]) + 1) for part in parts]
