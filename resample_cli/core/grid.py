"""Where output voxels stand along one axis, as exact rationals."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.core.operations import SNAP_VOXELS
from resample_cli.core.records import record
from resample_cli.core.taps import Indices

Align = Literal["center", "origin", "corners"]
ALIGNS: tuple[Align, ...] = get_args(Align)

MAX_AXIS_LENGTH = 1 << 24
HALF = Fraction(1, 2)


@record
class AxisGrid:
    """Output index o stands at input position offset + o * step. Whole numbers are centres."""

    source_length: int
    length: int
    step: Fraction  # negative on a flipped axis
    offset: Fraction
    align: Align = "center"
    # A grid that comes from headers carries their rounding, so its positions are snapped.
    from_headers: bool = False

    def __post_init__(self) -> None:
        if self.length > MAX_AXIS_LENGTH:
            raise ResampleError(
                f"an axis of {self.length:,} voxels is past the limit of {MAX_AXIS_LENGTH:,}; "
                "ask for a smaller output."
            )

    @classmethod
    def unchanged(cls, length: int) -> AxisGrid:
        return cls(length, length, Fraction(1), Fraction(0))

    @classmethod
    def for_size(cls, source_length: int, length: int, align: Align = "center") -> AxisGrid:
        return cls._aligned(source_length, length, Fraction(source_length, length), align)

    @classmethod
    def for_scale(cls, source_length: int, scale: Fraction, align: Align = "center") -> AxisGrid:
        product = source_length * scale
        # float32 forgives a scale such as 0.3333333 its missing digits.
        length = math.floor(product if product > MAX_AXIS_LENGTH else np.float32(product))
        if length < 1:
            raise ResampleError(
                f"a scale of {float(scale):g} leaves nothing of an axis of {source_length}; "
                f"use at least 1/{source_length}."
            )
        return cls._aligned(source_length, length, 1 / scale, align)

    @classmethod
    def for_spacing(cls, source_length: int, step: Fraction) -> AxisGrid:
        """The middles meet. The length may come out as 0, for the caller to explain."""
        length = math.floor(source_length / step + HALF + Fraction(SNAP_VOXELS))
        offset = (source_length - 1 - (length - 1) * step) / 2
        return cls(source_length, length, step, offset, from_headers=True)

    @classmethod
    def _aligned(cls, source_length: int, length: int, step: Fraction, align: Align) -> AxisGrid:
        if align == "origin":
            return cls(source_length, length, step, Fraction(0), align)
        if align == "corners" and min(source_length, length) > 1:
            step = Fraction(source_length - 1, length - 1)
            return cls(source_length, length, step, Fraction(0), align)
        return cls(source_length, length, step, (step - 1) / 2)

    @property
    def is_unchanged(self) -> bool:
        return self.length == self.source_length and self.step == 1 and self.offset == 0

    @property
    def denominator(self) -> int:
        """Every position, and every half voxel, is a whole multiple of 1 / this."""
        return math.lcm(self.step.denominator, self.offset.denominator, 2)

    @property
    def voxel_width(self) -> Fraction:
        """How many input voxels one output voxel spans."""
        return abs(simple_ratio(self.step) if self.from_headers else self.step)

    def positions(self, shift: Fraction = Fraction(0)) -> tuple[Indices, NDArray[np.float64]]:
        """Each position, plus a whole or half `shift`, as its exact floor and the rest."""
        unit = self.denominator
        start, stride = int((self.offset + shift) * unit), int(self.step * unit)
        fits = max(abs(start) + abs(stride) * self.length, unit) < 1 << 62
        numerators = start + stride * np.arange(self.length, dtype=np.int64 if fits else object)
        floors = (numerators // unit).astype(np.int64)
        rests = (numerators % unit / unit).astype(np.float64)
        if self.from_headers:
            halves = np.rint(rests * 2) / 2
            rests = np.where(np.abs(rests - halves) <= SNAP_VOXELS, halves, rests)
        carries = rests == 1
        return floors + carries, rests - carries

    def nearest(self) -> Indices:
        floors, _ = self.positions(Fraction(0) if self.align == "origin" else HALF)
        return np.clip(floors, 0, self.source_length - 1)

    def covered(self) -> range:
        """The outputs that stand within the input's outer edges."""
        floors, _ = self.positions(HALF)
        inside = np.flatnonzero((floors >= 0) & (floors < self.source_length))
        return range(int(inside[0]), int(inside[-1]) + 1) if len(inside) else range(0)


def simple_ratio(value: Fraction) -> Fraction:
    """The small fraction that a quotient of two float32 numbers stands for, if there is one."""
    simple = value.limit_denominator(1000)
    return simple if abs(simple - value) <= 2e-7 * abs(value) else value
