"""The tap table: for every output index along one axis, the inputs it sums and their weights."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property, record

Indices = NDArray[np.int64]

MAX_TABLE_ENTRIES = 1 << 27
# A float32 sum of 16-bit values errs by up to 1/512 with each term, so about this many roundings
# in one direction stay well under half a unit, even over a few steps in a row.
MOST_FLOAT32_ROUNDINGS = 100


@record
class TapTable:
    """out[o] = the sum over k < count[o] of weights[o, k] * in[first[o] + k].

    Every counted tap lies inside the input, and weights past the count are zero. A row starts
    and ends on a weight that is not zero, but may hold zeros between, and those are not taps:
    they must spread no NaN. A row may be empty; its `first` is still a valid index. `first`
    rises on the whole, but not strictly: a row that lands on a voxel starts later than the next.
    """

    source_length: int
    first: Indices
    count: Indices
    weights: NDArray[Any]  # [output, tap]: float64, or int64 in a vote

    @classmethod
    def trimmed(cls, source_length: int, first: Indices, weights: NDArray[Any]) -> TapTable:
        """The table of these rows, less taps outside the input and zeros at either end."""
        columns = np.arange(weights.shape[1])
        sources = first[:, None] + columns
        is_tap = (weights != 0) & (sources >= 0) & (sources < source_length)
        lead = is_tap.argmax(axis=1)
        stop = len(columns) - is_tap[:, ::-1].argmax(axis=1)
        count = np.where(is_tap.any(axis=1), stop - lead, 0)
        kept = columns[: max(1, int(count.max()))]
        moved = np.take_along_axis(weights, np.minimum(lead[:, None] + kept, columns[-1]), axis=1)
        moved[kept >= count[:, None]] = 0
        return cls(source_length, np.clip(first + lead, 0, source_length - 1), count, moved)

    @classmethod
    def picking(cls, source_length: int, indices: Indices) -> TapTable:
        return cls(source_length, indices, np.ones_like(indices), np.ones((len(indices), 1)))

    @classmethod
    def identity(cls, length: int) -> TapTable:
        return cls.picking(length, np.arange(length))

    def __len__(self) -> int:
        return len(self.first)

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    @cached_property
    def only_picks(self) -> bool:
        return self.width == 1 and bool((self.weights == 1).all())

    @cached_property
    def is_identity(self) -> bool:
        return self.only_picks and np.array_equal(self.first, np.arange(self.source_length))

    def source_span(self, outputs: range) -> range:
        """The inputs that these outputs draw on. Never empty."""
        rows = slice(outputs.start, outputs.stop)
        first = self.first[rows]
        return range(int(first.min()), int((first + np.maximum(self.count[rows], 1)).max()))

    def longest_span(self, outputs: int) -> int:
        """An upper bound on the `source_span` of that many outputs in a row."""
        starts, stops = self._envelope
        return int((stops[outputs - 1 :] - starts[: len(self) - outputs + 1]).max())

    @cached_property
    def _envelope(self) -> tuple[Indices, Indices]:
        starts = np.minimum.accumulate(self.first[::-1])[::-1]
        return starts, np.maximum.accumulate(self.first + np.maximum(self.count, 1))

    def mirrored(self) -> TapTable:
        """The same sums, over an input whose order is reversed."""
        first = self.source_length - self.first - self.width
        return TapTable.trimmed(self.source_length, first, self.weights[:, ::-1])

    def transposed(self) -> TapTable:
        """The adjoint: for every input, the outputs that drew on it."""
        outputs, taps = np.nonzero(self.weights)
        sources = self.first[outputs] + taps
        first = np.full(self.source_length, len(self) - 1)
        np.minimum.at(first, sources, outputs)
        # An input that nothing drew on takes the next one's start, so spans stay tight.
        is_unused = np.bincount(sources, minlength=self.source_length) == 0
        first[is_unused] = np.minimum.accumulate(first[::-1])[::-1][is_unused]
        columns = outputs - first[sources]
        width = int(columns.max(initial=0)) + 1
        check_table_size(self.source_length, width)
        weights = np.zeros((self.source_length, width))
        weights[sources, columns] = self.weights[outputs, taps]
        return TapTable.trimmed(len(self), first, weights)


def check_table_size(rows: int, width: int) -> None:
    if rows * width > MAX_TABLE_ENTRIES:
        raise ResampleError(
            f"{rows:,} voxels of {width:,} taps each along one axis are past the limit of "
            f"{MAX_TABLE_ENTRIES:,} weights; use a shorter filter or a smaller size."
        )
