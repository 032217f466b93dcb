"""The input as an operation sees it: in the output's axis order, flipped, or with edges added."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.taps import Indices
from resample_cli.formats.image import Image
from resample_cli.planning.plan import Arrangement

Read = Callable[[Box, NDArray[Any]], None]

# Starting to read somewhere else costs about as much as reading this many bytes.
_SEEK_BYTES = 4096


class SourceView:
    """Turns boxes along the output's `axes` into reads of the image as it is stored."""

    def __init__(
        self, image: Image, chunk: tuple[int, ...] | None, arrangement: Arrangement, axes: str
    ) -> None:
        self.image = image
        self._chunk = chunk
        along = dict(zip("XYZ", arrangement.source_axes, strict=True))
        self._stored_axes = [self.image.axes.index(along.get(axis, axis)) for axis in axes]
        self._maps = {
            axes.index(axis): sources
            for axis, sources in zip("XYZ", arrangement.index_maps, strict=True)
            if sources is not None
        }
        long_axes = [axis for axis in self._stored_axes if self.image.shape[axis] > 1]
        self.is_direct = not self._maps and long_axes == sorted(long_axes)
        # How many more arrays of a box's size it takes to read one.
        self.copies = 0 if self.is_direct else 2

    def stored_boxes(self, box: Box) -> Iterator[Box]:
        """What must be read for a box: several parts where it wraps around an edge."""
        runs = [_runs(self._needed(axis, span)) for axis, span in enumerate(box)]
        return itertools.product(*self._in_stored_order(runs))

    def read_cost(self, shape: Sequence[int]) -> int:
        """About how many samples are fetched or decoded for a box of this shape."""
        image = self.image
        seek = _SEEK_BYTES // (image.dtype.itemsize * image.shape[-1]) + 1
        chunk = self._chunk or (*[1] * (len(shape) - 2), seek, 1)
        extents = zip(self._in_stored_order(shape), chunk, image.shape, strict=True)
        return math.prod(min(extent + block - 1, length) for extent, block, length in extents)

    def read(self, read: Read, box: Box, out: NDArray[Any]) -> None:
        if self.is_direct:
            stored = tuple(self._in_stored_order(box))
            read(stored, out.reshape(boxes.shape_of(stored)))
            return
        needed = [self._needed(axis, span) for axis, span in enumerate(box)]
        data = self._read_packed(read, box, self._in_stored_order(needed))
        for axis, sources in self._maps.items():
            picks = np.searchsorted(needed[axis], sources[box[axis].start : box[axis].stop])
            data = data.take(picks, self._stored_axes[axis])
        out[...] = data.transpose(self._stored_axes)

    def _read_packed(self, read: Read, box: Box, needed: list[Any]) -> NDArray[Any]:
        """Only the needed indices of each stored axis, side by side."""
        packed = np.empty([len(indices) for indices in needed], self.image.dtype)
        for stored in self.stored_boxes(box):
            if boxes.shape_of(stored) == packed.shape:
                read(stored, packed)
                break
            part = np.empty(boxes.shape_of(stored), packed.dtype)
            read(stored, part)
            starts = (np.searchsorted(n, s.start) for n, s in zip(needed, stored, strict=True))
            packed[*(slice(a, a + n) for a, n in zip(starts, part.shape, strict=True))] = part
        return packed

    def _needed(self, axis: int, span: range) -> range | Indices:
        if axis not in self._maps:
            return span
        return np.unique(self._maps[axis][span.start : span.stop])

    def _in_stored_order(self, values: Sequence[Any]) -> list[Any]:
        return [values[self._stored_axes.index(axis)] for axis in range(len(values))]


def _runs(indices: range | Indices) -> list[range]:
    if isinstance(indices, range):
        return [indices]
    parts = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    return [range(int(part[0]), int(part[-1]) + 1) for part in parts]
