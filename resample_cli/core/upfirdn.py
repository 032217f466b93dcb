"""Upsample by inserting zeros, pad, filter, and keep every down-th sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import MAX_AXIS_LENGTH, AxisGrid
from resample_cli.core.operations import Filter2D, Gather, Separable, tabled_operation
from resample_cli.core.records import record
from resample_cli.core.taps import Indices, TapTable, check_table_size

MAX_FACTOR = 4096

# SciPy's names for the ways to extend an input, and NumPy's.
EDGES = {"zero": None, "nearest": "edge", "reflect": "symmetric", "wrap": "wrap"}


@record
class FilterAxis:
    """The four steps along one axis."""

    source_length: int
    taps: int = 1
    up: int = 1
    down: int = 1
    pad_before: int = 0
    pad_after: int = 0

    def __post_init__(self) -> None:
        check_factors((self.up, self.down))
        check_pads((self.pad_before, self.pad_after))
        if self.padded_length < self.taps:
            raise ResampleError(
                f"an axis of {self.source_length} is {self.padded_length} long once upsampled and "
                f"padded, less than the filter's {self.taps} taps; pad more or downsample less."
            )

    @classmethod
    def padded_same(cls, source_length: int, taps: int, up: int, down: int) -> FilterAxis:
        before = (taps + up - down) // 2
        return cls(source_length, taps, up, down, before, taps - down - before)

    @property
    def padded_length(self) -> int:
        return self.source_length * self.up + self.pad_before + self.pad_after

    @property
    def grid(self) -> AxisGrid:
        length = (self.padded_length - self.taps) // self.down + 1
        offset = (Fraction(self.taps - 1, 2) - self.pad_before) / self.up
        return AxisGrid(self.source_length, length, Fraction(self.down, self.up), offset)

    def part(self, outputs: range, inputs: range) -> FilterAxis:
        """These outputs, for an input that has been cut down to those voxels."""
        before = self.pad_before + inputs.start * self.up - outputs.start * self.down
        padded = (len(outputs) - 1) * self.down + self.taps
        after = padded - before - len(inputs) * self.up
        return replace(self, source_length=len(inputs), pad_before=before, pad_after=after)

    def extended(self, edge: str) -> tuple[FilterAxis, Indices | None]:
        """The same axis on an input grown to fill the padding, and each new index's source."""
        before, after = (-(-max(pad, 0) // self.up) for pad in (self.pad_before, self.pad_after))
        if EDGES[edge] is None or before == after == 0:
            return self, None
        sources = np.pad(np.arange(self.source_length), (before, after), EDGES[edge])  # type: ignore[call-overload]
        axis = replace(
            self,
            source_length=len(sources),
            pad_before=self.pad_before - before * self.up,
            pad_after=self.pad_after - after * self.up,
        )
        return axis, sources

    def table(self, weights: Floats) -> TapTable:
        """Correlate with `weights`, skipping the inserted zeros."""
        length, width = self.grid.length, -(-self.taps // self.up)
        check_table_size(length, width)
        starts = np.arange(length) * self.down - self.pad_before
        first = -(-starts // self.up)
        phases = np.pad(weights, (0, width * self.up - self.taps)).reshape(width, self.up).T
        return TapTable.trimmed(self.source_length, first, phases[first * self.up - starts])


def check_factors(factors: Sequence[int]) -> None:
    for factor in factors:
        if not 1 <= factor <= MAX_FACTOR:
            raise ResampleError(f"a factor must be from 1 to {MAX_FACTOR}, not {factor}.")


def check_pads(pads: Sequence[int]) -> None:
    for pad in pads:
        if abs(pad) > MAX_AXIS_LENGTH:
            raise ResampleError(f"a pad of {pad:,} is past the limit of {MAX_AXIS_LENGTH:,}.")


def pads_xy(pads: Sequence[int]) -> tuple[tuple[int, int], tuple[int, int]]:
    """Before and after, for X and for Y, from one number, from X Y, or from X0 X1 Y0 Y1."""
    if len(pads) not in (1, 2, 4):
        raise ResampleError(f"padding is one number, X Y, or X0 X1 Y0 Y1, not {len(pads)} numbers.")
    x0, x1, y0, y1 = (pad for pad in pads for _ in range(4 // len(pads)))
    return (x0, x1), (y0, y1)


def upfirdn_operation(
    axes: Sequence[FilterAxis], filters: Sequence[Floats], flip: bool, gain: float
) -> Gather | Separable | Filter2D:
    """Stages are in Z Y X order, with a 1-D filter each, or with one 2-D filter for Y and X."""
    weights = [taps if flip else np.flip(taps) for taps in filters]
    with np.errstate(over="ignore"):
        weights[-1] = weights[-1] * gain
    if not np.isfinite(weights[-1]).all():
        raise ResampleError(f"a gain of {gain:g} makes the filter infinite; use a smaller one.")
    if weights[-1].ndim == 1:
        pairs = zip(axes, weights, strict=True)
        return tabled_operation([axis.table(taps) for axis, taps in pairs])
    _, y, x = axes
    return Filter2D(
        source_shape=tuple(axis.source_length for axis in axes),
        shape=tuple(axis.grid.length for axis in axes),
        weights=np.ascontiguousarray(weights[-1]),
        up=(y.up, x.up),
        down=(y.down, x.down),
        pad=(y.pad_before, x.pad_before),
    )
