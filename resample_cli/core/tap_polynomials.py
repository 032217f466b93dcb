"""A curve's weights as polynomials of the position, which is how the point sampler takes them.

Let a position lie `t` past a voxel and `u = 1 - t` before the next. A curve of radius r gives it
2r taps, from the voxel r - 1 before that one onwards. Each has the weight

    at_start * u + at_end * t + t * u * bend(v)

which is exact on the voxels themselves. `bend` is a polynomial, and `v` is either `t` or `u`.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.curves import CURVES, Curve, Floats

_MOST_DEGREE = 23
_NODES = 64
# The fit's own rounding in float64 is about this large.
_FINEST_FIT = 1e-14


class TapPolynomials(NamedTuple):
    """The terms of the formula above. The last axis of each counts the taps."""

    at_start: Floats
    at_end: Floats
    bends_by_t: NDArray[np.bool_]
    bends: Floats  # The first axis counts the coefficients, from the highest power down.

    @property
    def taps(self) -> int:
        return len(self.at_start)

    def as_table(self) -> Floats:
        return np.ascontiguousarray(np.vstack(self))


@cache
def tap_polynomials(curve_name: str, sum_type: np.dtype[Any]) -> TapPolynomials:
    """Of the lowest degree that is right to about the precision of the sums. They add up to 1."""
    curve = CURVES[curve_name]
    radius = int(curve.radius)
    # The two inner taps count `v` from the curve's middle, and the others from its ends. A weight
    # that fades out towards an end is then a product of small numbers, and cannot round to zero.
    before = np.arange(radius) == radius - 1
    bends_by_t = np.concatenate([before, ~before[::-1]])

    t = (1 - np.cos(np.pi * (np.arange(_NODES) + 0.5) / _NODES)) / 2
    at_start, at_end = _weights(curve, np.array([0.0, 1.0]))
    straight = np.outer(1 - t, at_start) + np.outer(t, at_end)
    scale = t * (1 - t)
    wanted = (_weights(curve, t) - straight) / scale[:, None]
    columns = list(zip(np.where(bends_by_t, t[:, None], 1 - t[:, None]).T, wanted.T, strict=True))
    tolerance = max(float(np.finfo(sum_type).eps), _FINEST_FIT)
    for degree in range(_MOST_DEGREE + 1):
        fits = [np.polynomial.Polynomial.fit(v, y, degree, w=scale) for v, y in columns]
        errors = [(fit(v) - y) * scale for fit, (v, y) in zip(fits, columns, strict=True)]
        if np.abs(errors).max() < tolerance:
            break
    bends = np.array([_powers(fit, degree) for fit in fits]).T
    return TapPolynomials(at_start, at_end, bends_by_t, bends)


def _weights(curve: Curve, t: Floats) -> Floats:
    radius = int(curve.radius)
    weights = curve(np.arange(1 - radius, radius + 1) - t[:, None])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _powers(fit: np.polynomial.Polynomial, degree: int) -> Floats:
    """A curve that is itself a polynomial gets its exact coefficients back, which are sixths."""
    found = fit.convert().coef
    coefficients = np.pad(found, (0, degree + 1 - len(found)))[::-1].astype(np.float64)
    sixths = np.rint(coefficients * 6) / 6
    return np.asarray(sixths if np.abs(sixths - coefficients).max() < 1e-10 else coefficients)
