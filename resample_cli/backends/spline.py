"""A warp by `spline`, which every back end runs as a prefilter and then four B-spline taps."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.backends.base import WHOLE, Array, Backend, Kernel, Place
from resample_cli.core import boxes
from resample_cli.core.curves import PREFILTER_RADIUS
from resample_cli.core.operations import sum_dtype
from resample_cli.core.points import POSITION_BITS, Warp
from resample_cli.core.resize import prefilter_operation, spline_margin


def on_coefficients(warp: Warp) -> Warp:
    """The B-spline's taps on what `prefilter_operation` makes of the warp's input."""
    margin = tuple(map(spline_margin, warp.source_shape))
    matrices = warp.matrices.copy()
    matrices[..., 3] += np.array(margin) << POSITION_BITS
    shape = tuple(n + 2 * m for n, m in zip(warp.source_shape, margin, strict=True))
    return replace(warp, source_shape=shape, matrices=matrices, method="b-spline", margin=margin)


class PrefilteredWarp:
    """The two kernels in a row. Coefficients are computed for each tile, and stay on the device."""

    def __init__(
        self,
        backend: Backend,
        source_shape: tuple[int, ...],
        wide: np.dtype[Any],
        prefilter: Kernel,
        points: Kernel,
    ) -> None:
        self._backend, self._lengths, self._wide = backend, source_shape, wide
        self._margin = tuple(map(spline_margin, source_shape))
        self._prefilter, self._points = prefilter, points

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        held = boxes.box_at(place.source, source.shape[1:4])
        known = tuple(map(_known_coefficients, held, self._lengths, self._margin))
        shape = (len(source), *boxes.shape_of(known), source.shape[-1])
        coefficients = self._backend.empty(shape, self._wide)
        self._prefilter(source, coefficients, Place(place.source, boxes.corner(known)))
        self._points(coefficients, target, place._replace(source=boxes.corner(known)))

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        batch, *lengths, samples = source_shape
        shape = (batch, *(n + 2 * m for n, m in zip(lengths, self._margin, strict=True)), samples)
        return math.prod(shape) * self._wide.itemsize + max(
            self._prefilter.scratch_bytes(source_shape, shape),
            self._points.scratch_bytes(shape, target_shape),
        )


class SplineWarp(PrefilteredWarp):
    """One that builds both of its kernels."""

    def __init__(
        self,
        backend: Backend,
        warp: Warp,
        source: np.dtype[Any],
        target: np.dtype[Any],
        samples: int,
    ) -> None:
        wide = sum_dtype(source, target, warp.has_long_sums)
        prefilter = backend.prepare(prefilter_operation(warp.source_shape), source, wide, samples)
        points = backend.prepare(on_coefficients(warp), wide, target, samples)
        super().__init__(backend, warp.source_shape, wide, prefilter, points)


def _known_coefficients(held: range, length: int, margin: int) -> range:
    """Those that need no other voxels, counted from the start of the margin."""
    return range(
        held.start + margin + PREFILTER_RADIUS if held.start else 0,
        held.stop + margin + (-PREFILTER_RADIUS if held.stop < length else margin),
    )
