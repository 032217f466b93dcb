"""Sums that skip the taps which are NaN, as `--nan ignore` asks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from resample_cli.backends.base import WHOLE, Array, Backend, Place
from resample_cli.core.operations import Largest, Operation
from resample_cli.core.records import record

# Between two steps of a plan, each sample travels as this many: see `HoleSkipping`.
STRANDS = 4


@record
class HoleRule:
    """The further operations that skipping takes, and where the step stands in its plan."""

    fallback: Operation  # It has no negative weights, and serves the outputs that meet a hole.
    nearest: Operation  # An output is a hole where this picks one.
    renormalises: bool = True
    is_first: bool = True
    is_last: bool = True


class HoleSkipping:
    """A kernel on floats, which runs four *strands* and then picks among them.

    They are the values by the operation itself, in which NaN spreads; by the fallback, the values
    with zeros in the holes, and the weight of what is no hole; and by `nearest`, the holes.
    """

    def __init__(
        self,
        backend: Backend,
        operation: Operation,
        rule: HoleRule,
        dtype: np.dtype[Any],
        samples: int,
    ) -> None:
        self._backend, self._rule, self._samples = backend, rule, samples
        self._blank = -np.inf if isinstance(operation, Largest) else 0
        self._own, fallback, nearest = (
            backend.prepare(each, dtype, dtype, samples)
            for each in (operation, rule.fallback, rule.nearest)
        )
        self._kernels = (self._own, fallback, fallback, nearest)
        self._itemsize = dtype.itemsize

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        rule = self._rule
        if rule.is_first and rule.is_last and np.isfinite(source).all():
            self._own(source, target, place)
            return
        strands = []
        for kernel, strand in zip(self._kernels, self._strands_of(source), strict=True):
            strands.append(self._backend.empty((*target.shape[:-1], self._samples), target.dtype))
            kernel(strand, strands[-1], place)
        target[...] = self._picked(*strands) if rule.is_last else np.concatenate(strands, axis=-1)

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        own = STRANDS * self._itemsize * (math.prod(source_shape) + math.prod(target_shape))
        return own // 2 + self._own.scratch_bytes(source_shape, target_shape)

    def _strands_of(self, source: Array) -> list[Array]:
        if not self._rule.is_first:
            return [strand.copy(order="C") for strand in np.split(source, STRANDS, axis=-1)]
        holes = np.isnan(source)
        blanked = source.copy(order="C")
        np.copyto(blanked, self._blank, where=holes)
        return [source, blanked, (~holes).astype(source.dtype), holes.astype(source.dtype)]

    def _picked(self, own: Array, blanked: Array, weight: Array, holes: Array) -> Array:
        if self._rule.renormalises:
            # Only a hole can have no weight at all, and it is marked below.
            blanked /= np.where(weight > 0, weight, np.nan).astype(weight.dtype, copy=False)
        np.copyto(own, blanked, where=np.isnan(own))
        np.copyto(own, np.nan, where=holes > 0)
        return own
