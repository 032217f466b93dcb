"""Kernels that multiply results, hold them within a range, or map one range onto another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from resample_cli.backends.base import WHOLE, Array, Backend, Kernel, Place
from resample_cli.core.errors import ResampleError
from resample_cli.core.values import Bounds, SampleType, cast, integer_range, mark_holes, rescaled

# A bound that comes from the input's own values may be this far off a whole stored value.
_ROUNDING = 1e-6


def rescaled_range(dtype: np.dtype[Any]) -> Bounds:
    return integer_range(dtype) if dtype.kind in "biu" else (0, 1)


class Modulating:
    """Multiplies a kernel's results, which are real values in floats, by the call's gains."""

    def __init__(
        self, backend: Backend, kernel: Kernel, between: SampleType, target: SampleType
    ) -> None:
        self._backend, self._kernel, self._between, self._target = backend, kernel, between, target

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        results = self._backend.empty(target.shape, self._between.dtype)
        self._kernel(source, results, place)
        for part in self._between.intensities(results):
            part *= place.gains
        stored = cast(rescaled(results, self._between, self._target), self._target.dtype)
        if self._between.hole is not None:
            mark_holes(stored, np.isnan(results), self._target)
        target[...] = stored

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return 24 * math.prod(target_shape) + self._kernel.scratch_bytes(source_shape, target_shape)


class Clipping:
    """Clips a kernel's results where they are stored. NaN and no data stay what they are."""

    def __init__(self, kernel: Kernel, target: SampleType, bounds: Bounds) -> None:
        self._kernel, self._target = kernel, target
        low, high = sorted(
            bound if target.scaling == (1, 0) else (bound - target.intercept) / target.slope
            for bound in bounds
        )
        if target.dtype.kind != "f":
            low, high = _whole(low, math.ceil), _whole(high, math.floor)
            if low > high:
                raise ResampleError(
                    f"its {target.dtype} holds no value within --clip; give --dtype float32."
                )
        self._low, self._high = (cast(np.array([bound]), target.dtype)[0] for bound in (low, high))

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        self._kernel(source, target, place)
        holes = None if self._target.hole is None else target == self._target.hole
        for part in self._target.intensities(target):
            np.maximum(part, self._low, out=part)
            np.minimum(part, self._high, out=part)
        if holes is not None:
            mark_holes(target, holes, self._target)

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return 2 * math.prod(target_shape) + self._kernel.scratch_bytes(source_shape, target_shape)


def _whole(bound: float, inwards: Callable[[float], int]) -> float:
    if isinstance(bound, int) or abs(bound) >= 2**53:
        return bound
    return round(bound) if abs(bound - round(bound)) < _ROUNDING else inwards(bound)


class Rescaling:
    """Maps a kernel's float results from each sample's bounds onto the target's whole range."""

    def __init__(
        self,
        backend: Backend,
        kernel: Kernel,
        between: SampleType,
        target: SampleType,
        clip: Bounds | None,
        bounds: Sequence[Bounds],
    ) -> None:
        """`between` is what the kernel writes."""
        self._backend, self._kernel = backend, kernel
        self._between, self._target, self._clip, self._bounds = between, target, clip, bounds

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        between = self._between
        results = self._backend.empty(target.shape, between.dtype)
        self._kernel(source, results, place)
        values = results.astype(np.float64, copy=False)
        if between.scaling != (1, 0):
            values *= between.slope
            values += between.intercept
        if self._clip is not None:
            for part in between.intensities(values):
                part.clip(*map(float, self._clip), out=part)
        for sample, (low, high) in enumerate(self._bounds):
            part = values if len(self._bounds) == 1 else values[..., sample]
            part -= float(low)
            # Where the bounds meet, as percentiles of a sparse image may, all above them is full.
            part /= float(high - low) or np.finfo(np.float32).tiny
        values.clip(0, 1, out=values)
        least, most = rescaled_range(self._target.dtype)
        values *= float(most - least)
        values += float(least)
        stored = cast(values, self._target.dtype)
        if between.hole is not None:
            mark_holes(stored, np.isnan(results), self._target)
        target[...] = stored

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return 32 * math.prod(target_shape) + self._kernel.scratch_bytes(source_shape, target_shape)
