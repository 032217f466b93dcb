"""The extremes and the percentiles of an input, found exactly and within the budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.formats.base import Reader
from resample_cli.formats.part import Part
from resample_cli.streaming.source_cache import reading_once
from resample_cli.streaming.source_view import SourceView
from resample_cli.streaming.step import sample_type
from resample_cli.streaming.workspace import Workspace

# A channel, and a sample of its voxels.
Band = tuple[int, int]
_DIGIT_BITS = 16
# Counting makes several copies of a tile, in the widest integers.
_BYTES_PER_SAMPLE = 64


class Measurer:
    """Reads the finite data of one part of an input, as many times as a question takes."""

    def __init__(
        self, reopen: Callable[[], Reader], part: Part, workspace: Workspace, folder: Path
    ) -> None:
        self._reopen, self._part, self._workspace, self._folder = reopen, part, workspace, folder
        with closing(reopen()) as reader:
            self._type = sample_type(part.of(reader.image))

    def extremes(self) -> tuple[float, float] | None:
        """Over all bands but an alpha, as real values. None if there is no finite one."""
        alpha = self._type.straight_alpha
        runs = (values for (_, sample), values in self._values() if sample != alpha)
        ends = [end.item() for values in runs for end in (values.min(), values.max())]
        if not ends:
            return None
        low, high = sorted(self._real(end) for end in (min(ends), max(ends)))
        return low, high

    def percentiles(self, percents: Sequence[float]) -> dict[Band, list[float]]:
        """NumPy's `lower`, as real values, for each band that has finite data.

        Values become keys that sort as they do. Each pass counts the next digit of the keys that
        begin as the wanted one does, and so finds that digit of it.
        """
        dtype = self._type.dtype
        bits = min(8 * dtype.itemsize, _DIGIT_BITS)
        # For each band and percentile: the digits so far, and the rank among keys that have them.
        sought: dict[Band, list[tuple[int, int]]] = {}
        for shift in range(8 * dtype.itemsize - bits, -1, -bits):
            counts: dict[tuple[Band, int], NDArray[np.int64]] = {}
            for band, values in self._values():
                keys = _keys(values)
                for start in {start for start, _ in sought.get(band, [(0, 0)])}:
                    own = keys[keys >> (shift + bits) == start] if sought else keys
                    digits = (own >> shift).astype(f"u{bits // 8}")
                    tally = counts.get((band, start), np.zeros(0, np.int64))
                    counts[band, start] = _added(tally, np.bincount(digits))
            sought = sought or {
                band: [(0, self._rank(percent, int(tally.sum()))) for percent in percents]
                for (band, _), tally in counts.items()
            }
            for band, targets in sought.items():
                for number, (start, rank) in enumerate(targets):
                    below = counts[band, start].cumsum()
                    digit = int(np.searchsorted(below, rank, side="right"))
                    targets[number] = (
                        start << bits | digit,
                        rank - int(below[digit - 1] if digit else 0),
                    )
        return {
            band: [self._real(_value(key, dtype)) for key, _ in targets]
            for band, targets in sought.items()
        }

    def _rank(self, percent: float, count: int) -> int:
        rank = math.floor((count - 1) * (percent / 100))
        return rank if self._type.slope > 0 else count - 1 - rank

    def _real(self, stored: float) -> float:
        slope, intercept = self._type.scaling
        return stored if (slope, intercept) == (1, 0) else stored * slope + intercept

    def _values(self) -> Iterator[tuple[Band, NDArray[Any]]]:
        """Runs of each band's stored values, none of them empty."""
        hole, workspace = self._type.hole, self._workspace
        with closing(self._reopen()) as reader:
            axes = self._part.of(reader.image).axes
            view = SourceView(reader.image, axes, reader.chunk, reader.is_sequential, self._part)
            shape, chunk = (
                view.image.shape,
                dict(zip(reader.image.axes, reader.chunk or (), strict=False)),
            )
            unit = [
                *(min(chunk.get(a, 1), n) for a, n in zip(axes[:-1], shape, strict=False)),
                shape[-1],
            ]
            most = min(
                workspace.budget.total // _BYTES_PER_SAMPLE, workspace.budget.preferred_tile // 4
            )
            block = boxes.aligned_block(shape, unit, most)
            reads = (
                each
                for box in boxes.cut(boxes.whole(shape), block)
                for each in view.stored_boxes(box)
            )
            with reading_once(
                reader, reads, workspace.budget, workspace.resources, self._folder
            ) as read:
                for box in boxes.cut(boxes.whole(shape), block):
                    workspace.stop_if_cancelled()
                    view.read(read, box, tile := np.empty(boxes.shape_of(box), view.image.dtype), 1)
                    for band, values in _bands(tile, axes, box):
                        if values.dtype.kind == "f":
                            values = values[np.isfinite(values)]
                        if hole is not None:
                            values = values[values != hole]
                        if values.size:
                            yield band, values


def _bands(tile: NDArray[Any], axes: str, box: boxes.Box) -> Iterator[tuple[Band, NDArray[Any]]]:
    has_channels = "C" in axes
    channels = box[axes.index("C")] if has_channels else range(1)
    by_channel = np.moveaxis(tile, axes.index("C"), 0) if has_channels else tile[None]
    for channel, voxels in zip(channels, by_channel, strict=True):
        for sample in range(tile.shape[-1]):
            yield (channel, sample), voxels[..., sample].ravel()


def _added(a: NDArray[np.int64], b: NDArray[np.int64]) -> NDArray[np.int64]:
    """Tallies end at their highest digit, so they may differ in length."""
    longer, shorter = (a, b) if len(a) >= len(b) else (b, a)
    longer[: len(shorter)] += shorter
    return longer


def _keys(values: NDArray[Any]) -> NDArray[Any]:
    """Unsigned integers in the order of the values."""
    bits = values.view(f"u{values.itemsize}")
    top = bits.dtype.type(1 << (8 * values.itemsize - 1))
    if values.dtype.kind == "f":
        return np.where(bits & top, ~bits, bits | top)
    return bits ^ top if values.dtype.kind == "i" else bits


def _value(key: int, dtype: np.dtype[Any]) -> float:
    top = 1 << (8 * dtype.itemsize - 1)
    if dtype.kind == "f" and key < top:
        key ^= 2 * top - 1
    elif dtype.kind in "if":
        key ^= top
    value: float = np.array(key, f"u{dtype.itemsize}").view(dtype).item()
    return value
