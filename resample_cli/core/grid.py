"""Where output voxels stand along one axis, as exact rationals."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.core.taps import Indices

Align = Literal["center", "origin", "corners"]
ALIGNS: tuple[Align, ...] = get_args(Align)

MAX_AXIS_LENGTH = 1 << 24
HALF = Fraction(1, 2)
# Headers hold float32, so a position from them that is this near a whole or half voxel is on it.
SNAP_VOXELS = 1e-4


class Held(NamedTuple):
    """The outputs that stand where their grid says, and the positions that the others take."""

    span: range
    before: Fraction
    after: Fraction


@dataclass(frozen=True)
class AxisGrid:
    """Output index o stands at input position offset + o * step. Whole numbers are centres."""

    source_length: int
    length: int
    step: Fraction  # negative on a flipped axis
    offset: Fraction
    align: Align = "center"
    # A grid that comes from headers carries their rounding, so its positions are snapped.
    from_headers: bool = False
    held: Held | None = None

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
    def from_first_centre(cls, source_length: int, step: Fraction) -> AxisGrid:
        """The first centres meet, and the last are as near to each other as they can be."""
        length = rounded_length((source_length - 1) / step + 1)
        return cls(source_length, length, step, Fraction(0), from_headers=True)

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
        fits = max(abs(start) + abs(stride) * self.length, unit * self.source_length) < 1 << 62
        numerators = start + stride * np.arange(self.length, dtype=np.int64 if fits else object)
        if self.held is not None:
            span, before, after = self.held
            numerators[: max(span.start, 0)] = int((before + shift) * unit)
            numerators[max(span.stop, 0) :] = int((after + shift) * unit)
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

    def position(self, output: int) -> Fraction:
        if self.held is not None and output not in self.held.span:
            return self.held.before if output < self.held.span.start else self.held.after
        return self.offset + output * self.step

    def covered(self) -> range:
        """The outputs that stand within the input's outer edges."""
        snap = Fraction(SNAP_VOXELS) if self.from_headers else 0
        return self._between(-HALF - snap, self.source_length - HALF - snap)

    def overlapping(self) -> range:
        """The outputs that share more than a sliver with the input."""
        sliver = 3 * Fraction(SNAP_VOXELS) * min(self.voxel_width, Fraction(1))
        reach = HALF + self.voxel_width / 2 - sliver
        return self._between(-reach, self.source_length - 1 + reach)

    def _between(self, low: Fraction, high: Fraction) -> range:
        """The outputs from `low` up to but not including `high`."""

        def first_past(limit: Fraction) -> int:
            def is_past(output: int) -> bool:
                return (self.position(output) >= limit) == (self.step > 0)

            return bisect_left(range(self.length), True, key=is_past)

        first, stop = map(first_past, (low, high) if self.step > 0 else (high, low))
        return range(first, max(first, stop))

    def part(self, outputs: range) -> AxisGrid:
        """These outputs, counted from 0. They may reach past either end."""
        held, start = self.held, outputs.start
        if held is not None:
            held = held._replace(span=range(held.span.start - start, held.span.stop - start))
        return replace(self, length=len(outputs), offset=self.offset + start * self.step, held=held)

    def on_inputs(self, inputs: range) -> AxisGrid:
        """The same outputs, for an input that has been cut down to these voxels."""
        held, start = self.held, inputs.start
        if held is not None:
            held = Held(held.span, held.before - start, held.after - start)
        return replace(self, source_length=len(inputs), offset=self.offset - start, held=held)

    def holding_edges(self, inside: range) -> AxisGrid:
        """The grid whose outputs outside `inside` stand on the input's nearer edge voxel."""
        edges = Fraction(0), Fraction(self.source_length - 1)
        return replace(self, held=Held(inside, *(edges if self.step > 0 else edges[::-1])))


def rounded_length(exact: Fraction) -> int:
    """Half to even. A header's float32 can hide a half in its last digits."""
    half = math.floor(exact) + HALF
    return round(half if abs(exact - half) <= 2e-7 * exact else exact)


def simple_ratio(value: Fraction) -> Fraction:
    """The small fraction that a quotient of two float32 numbers stands for, if there is one."""
    simple = value.limit_denominator(1000)
    return simple if abs(simple - value) <= 2e-7 * abs(value) else value
