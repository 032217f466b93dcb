"""Tap tables as the separable kernels read them: windows of one length, padded with zeros."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.taps import TapTable


@dataclass(frozen=True)
class Windows:
    """A window of inputs for each strip of outputs. Starts never fall."""

    table: TapTable
    strip: int
    starts: NDArray[np.int32]
    length: int

    @classmethod
    def of(cls, table: TapTable, strip: int = 1) -> Windows:
        # An empty row takes the next one's start; after the last tap, that tap's.
        has_taps = table.count > 0
        first = np.where(has_taps, table.first, table.first.max(where=has_taps, initial=0))
        starts = np.minimum.accumulate(first[::-1])[::-1][::strip]
        ends = table.first + table.count - starts.repeat(strip)[: len(table)]
        return cls(table, strip, starts.astype(np.int32), int(ends.max(where=has_taps, initial=1)))

    def span(self, strips: int) -> int:
        """The most inputs that so many windows in a row cover."""
        apart = min(strips, len(self.starts)) - 1
        gaps = self.starts[apart:] - self.starts[: len(self.starts) - apart]
        return int(gaps.max()) + self.length

    def weights(self, dtype: np.dtype[Any], length: int | None = None) -> NDArray[Any]:
        """[strip, tap, output in the strip]."""
        outputs, taps = np.nonzero(self.table.weights)
        strips, places = np.divmod(outputs, self.strip)
        weights = np.zeros((len(self.starts), length or self.length, self.strip), dtype)
        shifted = self.table.first[outputs] + taps - self.starts[strips]
        weights[strips, shifted, places] = self.table.weights[outputs, taps]
        return weights
