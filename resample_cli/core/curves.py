"""Filter curves. Each is a function of the distance in voxels, and a radius."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_KAISER_BETA = 6.0
# The spline's prefilter is cut here, where the remaining taps weigh under a millionth together.
PREFILTER_RADIUS = 11


class Curve(NamedTuple):
    """A filter's weight as a function of distance. It is 0 beyond the radius."""

    shape: Callable[[Floats], Floats]  # It is given distances from 0 to the radius.
    radius: float
    interpolates: bool = True  # It is 0 at every whole distance but 0.
    is_method: bool = True  # `resize` and `warp` offer it. The radius is then whole.
    is_filter: bool = True  # `upfirdn` offers it.
    is_radial: bool = False  # In a plane, it takes the true distance and not each axis's in turn.

    @property
    def overshoots(self) -> bool:
        """Whether it has negative weights, and so can give values outside the input's range."""
        return bool(self.shape(np.arange(0, self.radius, 1 / 8)).min() < 0)

    def __call__(self, distance: Floats) -> Floats:
        distance = np.abs(distance)
        values = self.shape(np.minimum(distance, self.radius))
        values[distance > self.radius] = 0
        if self.interpolates:
            # sin(pi) is not quite 0, and any weight that is not would spread a NaN.
            wholes = np.rint(distance)
            values[(np.abs(distance - wholes) < 1e-10) & (wholes > 0)] = 0
        return values


def _box(x: Floats) -> Floats:
    return np.where(x < 0.5, 1.0, 0.5)


def _triangle(x: Floats) -> Floats:
    return 1 - x


def _keys(x: Floats) -> Floats:
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * (x - 2) ** 2)


def _lanczos(x: Floats) -> Floats:
    return np.sinc(x) * np.sinc(x / 3)


def _b_spline(x: Floats) -> Floats:
    return np.where(x < 1, 2 / 3 - x * x + x**3 / 2, (2 - x) ** 3 / 6)


def spline_prefilter(distance: Floats) -> Floats:
    """At whole distances, the filter that turns samples into a cubic B-spline's coefficients."""
    return np.asarray(np.sqrt(3) * (np.sqrt(3) - 2) ** np.abs(distance))


def _cardinal_spline(x: Floats) -> Floats:
    """The cubic B-spline convolved with its prefilter."""
    cell = np.floor(x)
    total = np.zeros_like(x)
    for knot in (cell - 1, cell, cell + 1, cell + 2):
        total += spline_prefilter(knot) * _b_spline(np.abs(x - knot))
    return total


def _kaiser_window(x: Floats) -> Floats:
    return np.i0(_KAISER_BETA * np.sqrt(1 - (x / 3) ** 2)) / np.i0(_KAISER_BETA)


def _kaiser(x: Floats) -> Floats:
    return np.sinc(x) * _kaiser_window(x)


def _jinc(x: Floats) -> Floats:
    """2 J1(pi x) / (pi x), by Poisson's integral, on which the midpoint rule converges fast."""
    angles = (np.arange(24) + 0.5) * np.pi / 24
    jinc = sum(np.cos(np.pi * x * np.cos(angle)) * np.sin(angle) ** 2 for angle in angles) / 12
    return np.where(x < 3, jinc * _kaiser_window(x), 0.0)


CURVES = {
    "box": Curve(_box, 0.5, is_method=False),
    "linear": Curve(_triangle, 1),
    "cubic": Curve(_keys, 2),
    "lanczos": Curve(_lanczos, 3),
    "spline": Curve(_cardinal_spline, 8, is_filter=False),
    "b-spline": Curve(_b_spline, 2, interpolates=False, is_method=False, is_filter=False),
    "kaiser": Curve(_kaiser, 3, is_method=False),
    "jinc": Curve(_jinc, 3, interpolates=False, is_method=False, is_radial=True),
}


def curve_methods() -> list[str]:
    return [name for name, curve in CURVES.items() if curve.is_method]
