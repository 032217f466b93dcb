"""FIR filters for `upfirdn`: checking a user's, and designing the named ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.curves import CURVES, Curve, Floats
from resample_cli.core.errors import ResampleError

FILTER_NAMES = tuple(name for name, curve in CURVES.items() if curve.is_filter)
RADIAL_NAMES = tuple(name for name, curve in CURVES.items() if curve.is_radial)

MAX_FILTER_TAPS = 1 << 20


def checked_filter(taps: NDArray[Any]) -> Floats:
    if taps.dtype.kind not in "biuf":
        raise ResampleError(f"a filter must hold real numbers, not {taps.dtype}.")
    if taps.ndim > 2:
        raise ResampleError(f"a filter must be 1-D or 2-D, not of shape {taps.shape}.")
    if taps.size == 0:
        raise ResampleError("the filter is empty; give it at least one tap.")
    check_filter_size(taps.size)
    if not np.isfinite(taps).all():
        raise ResampleError("the filter holds a NaN or an infinity; every tap must be finite.")
    return np.array(taps, np.float64, ndmin=1)


def check_filter_size(taps: int) -> None:
    if taps > MAX_FILTER_TAPS:
        raise ResampleError(
            f"a filter of {taps:,} taps is past the limit of {MAX_FILTER_TAPS:,}; "
            "use a smaller filter or smaller factors."
        )


def named_filter(name: str, up: Sequence[int], down: Sequence[int]) -> Floats:
    """A filter with one axis for each factor given, in array order. It sums to 1."""
    curve = CURVES[name]
    axes = [_tap_distances(curve, *factors) for factors in zip(up, down, strict=True)]
    check_filter_size(math.prod(map(len, axes)))
    mesh = np.meshgrid(*axes, indexing="ij")
    if curve.is_radial:
        taps = curve(np.hypot(*mesh))
    else:
        taps = np.prod([curve(distances) for distances in mesh], axis=0)
    # Unequal phases would print a pattern onto a flat image.
    for phase in np.ndindex(*up):
        part = taps[tuple(slice(start, None, n) for start, n in zip(phase, up, strict=True))]
        part /= part.sum() * math.prod(up)
    return taps


def brightness_gain(taps: Sequence[Floats], up: Sequence[int]) -> float:
    """The gain that keeps a flat image's level. A filter that sums to 0 has no level to keep."""
    sums = [float(part.sum()) for part in taps]
    if any(abs(total) <= 1e-6 * np.abs(part).sum() for total, part in zip(sums, taps, strict=True)):
        return math.prod(up)
    return math.prod(up) / math.prod(sums)


def _tap_distances(curve: Curve, up: int, down: int) -> Floats:
    stretch = max(up, down)
    count = round(2 * curve.radius * stretch)
    if (count + up - down) % 2 == 0:
        # The grid is centred only by the other parity. One more tap puts both ends on the
        # radius, which is worth it only for a curve that is not 0 there.
        count += 1 if curve(np.array([curve.radius], np.float64))[0] else -1
    return (np.arange(count) - (count - 1) / 2) / stretch
