"""Notice data that the rules lose: values that saturate, and holes that spread or vanish."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from resample_cli.backends import voxels
from resample_cli.backends.base import Array, Backend, Kernel, Place
from resample_cli.backends.voxels import Voxels
from resample_cli.core.operations import Operation, sum_dtype
from resample_cli.core.values import SampleType, holes_in, integer_range
from resample_cli.formats.base import Warn
from resample_cli.streaming.watch import Watch

_FLOAT = np.dtype(np.float32)


class Losses(Watch):
    """What the audits of one stream have found."""

    def __init__(self, source: SampleType, target: SampleType) -> None:
        self._source, self._target = source, target
        self.samples = self.saturated = 0
        self.has_spread = self.has_lost_nan = False

    def see_input(self, tile: Any) -> None:
        is_lost = tile.dtype.kind == "f" and self._target.dtype.kind in "biu"
        if is_lost and self._target.hole is None and not self.has_lost_nan:
            self.has_lost_nan = bool(np.isnan(tile.min()))

    def see_output(self, tile: Any) -> None:
        self.samples += tile.size

    def merge(self, other: Self) -> None:
        self.samples += other.samples
        self.saturated += other.saturated
        self.has_spread |= other.has_spread
        self.has_lost_nan |= other.has_lost_nan

    def report(self, warn: Warn) -> None:
        if self.saturated:
            percent = np.format_float_positional(
                100 * self.saturated / self.samples, 3, False, False, "-"
            )
            scaled = "" if self._target.scaling == (1, 0) else "scaled "
            wider = "float64" if self._target.dtype == _FLOAT else "float32"
            warn(
                f"{percent}% of its values lie outside what the {scaled}{self._target.dtype} "
                f"holds, and saturate; --dtype {wider} keeps them, and --rescale fits them to "
                "a type."
            )
        if self.has_lost_nan:
            warn(f"NaN is lost, as {self._target.dtype} has none; --dtype float32 keeps it.")
        if self.has_spread:
            holes = "NaN" if self._source.hole is None else "its nodata"
            warn(f"{holes} has spread into the data around it; --nan ignore keeps that data.")


def saturating_ends(
    source: SampleType, target: SampleType, overshoots: bool, keeps_range: bool
) -> tuple[bool, bool]:
    """Whether results may be lost below the target's range, and above it.

    An unscaled type that cuts off a filter's ringing at the ends of the input's own range loses
    nothing that the input had, so that does not count.
    """
    if target.dtype.kind not in "iuf" or source.dtype.kind not in "biuf":
        return False, False
    is_kept_scale = source.scaling == target.scaling != (1, 0)
    if target.dtype.kind != "f" and (not keeps_range or (overshoots and is_kept_scale)):
        return True, True
    if is_kept_scale:
        return False, False
    low, high = sorted(end * source.slope + source.intercept for end in _extremes(source.dtype))
    least, most = _extremes(target.dtype)
    return low < least, high > most


def _extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return integer_range(dtype)


class SaturationAudit:
    """Where a tile reaches an end of its type, computes it again in floats to count what passed."""

    def __init__(
        self, backend: Backend, prepare: Any, voxels: Voxels, ends: tuple[bool, bool]
    ) -> None:
        """`prepare` makes the audited kernel for other `Voxels`."""
        self._backend, self._prepare, self._ends = backend, prepare, ends
        self._dtype = voxels.target.dtype
        source, nodata = voxels.source, None if voxels.target.nodata is None else np.nan
        # Scaling is done in float64, and its result may be too large for float32.
        wide = sum_dtype(source.dtype, self._dtype, source.scaling != voxels.target.scaling)
        self._voxels = replace(
            voxels, target=replace(voxels.target, dtype=wide, nodata=nodata), fill=np.nan
        )
        self._kernel: Kernel | None = None

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None:
        (low, high), (checks_low, checks_high) = _extremes(self._dtype), self._ends
        # The comparisons are written so that a NaN, which hides the extremes, leads to a count.
        if (not checks_low or target.min() > low) and (not checks_high or target.max() < high):
            return
        self._kernel = self._kernel or self._prepare(self._voxels)
        exact = self._backend.empty(target.shape, self._voxels.target.dtype)
        self._kernel(source, exact, place)
        if self._dtype.kind == "f":
            losses.saturated += int(np.count_nonzero(np.isinf(target) & np.isfinite(exact)))
            return
        losses.saturated += int(np.count_nonzero(exact < low - 0.5)) if checks_low else 0
        losses.saturated += int(np.count_nonzero(exact > high + 0.5)) if checks_high else 0

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return 10 * math.prod(target_shape)


class SpreadAudit:
    """Where a tile has holes, finds whether they reach an output that `nearest` leaves whole."""

    def __init__(
        self, backend: Backend, own: Operation, nearest: Operation, source: SampleType
    ) -> None:
        self._backend, self._operations, self._source = backend, (own, nearest), source
        self._kernels: list[Kernel] = []

    def __call__(self, source: Array, target: Array, place: Place, losses: Losses) -> None:
        # A NaN that has spread shows in both tiles, so the smaller one is searched first.
        shows = target if target.dtype.kind == "f" and target.size < source.size else source
        if losses.has_spread or (self._source.hole is None and not np.isnan(shows.min())):
            return
        holes = holes_in(source, self._source).any(axis=-1, keepdims=True)
        if not holes.any():
            return
        plain = Voxels(SampleType(_FLOAT), SampleType(_FLOAT))
        self._kernels = self._kernels or [
            voxels.prepare(self._backend, each, plain) for each in self._operations
        ]
        marks = np.zeros_like(holes, _FLOAT, order="C")
        np.copyto(marks, np.nan, where=holes)
        own, nearest = (self._backend.empty((*target.shape[:-1], 1), _FLOAT) for _ in range(2))
        for kernel, result in zip(self._kernels, (own, nearest), strict=True):
            kernel(marks, result, place)
        losses.has_spread = bool((np.isnan(own) & ~np.isnan(nearest)).any())

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return 6 * math.prod(source_shape[:-1]) + 10 * math.prod(target_shape[:-1])
