"""Run an operation on voxels as files store them: scaled, complex, coloured, or with holes.

A back end's kernels know only plain integers and floats. The steps around them are array
expressions, which run on whichever device holds the tile.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.backends.base import WHOLE, Array, Backend, Kernel, Place
from resample_cli.backends.holes import HoleRule, HoleSkipping
from resample_cli.backends.label_keys import LabelKeys
from resample_cli.backends.ranges import Clipping, Modulating, Rescaling
from resample_cli.core.operations import Gather, Largest, Operation, Vote, sum_dtype
from resample_cli.core.points import Warp
from resample_cli.core.records import record
from resample_cli.core.values import (
    Bounds,
    SampleType,
    cast,
    cast_labels,
    holes_in,
    mark_holes,
    rescaled,
)

_UINT8 = np.dtype(np.uint8)


@record
class Voxels:
    """What the voxels on both sides of an operation hold, and what is done to their values."""

    source: SampleType
    target: SampleType
    samples: int = 1
    are_labels: bool = False
    keeps_constants: bool = True  # Every output's weights add up to 1.
    fill: float | None = 0  # This real value lies outside the input. None stands for no data.
    clip: Bounds | None = None
    rescale: tuple[Bounds, ...] | None = None  # There is one for all samples, or one for each.
    weighs_by_alpha: bool = True  # A total or a maximum is of each sample by itself.
    has_gains: bool = False  # Each call gives factors for the real values of its results.

    @property
    def stored_fill(self) -> Any:
        if self.fill is None and self.target.hole is not None:
            return self.target.hole
        return self.target.stored(self.fill or 0)


def prepare(
    backend: Backend, operation: Operation, voxels: Voxels, holes: HoleRule | None = None
) -> Kernel:
    """A kernel from arrays of the source's type to arrays of the target's.

    With `holes`, taps that are NaN or no data are skipped. Otherwise they spread.
    """
    if holes is None and _is_plain(operation, voxels):
        if isinstance(operation, Warp):
            operation = replace(operation, fill=voxels.stored_fill.item())
        return backend.prepare(operation, voxels.source.dtype, voxels.target.dtype, voxels.samples)
    kernel = _unfilled(backend, operation, voxels, holes)
    if isinstance(operation, Warp) and not (operation.holds_edges and operation.point_type is None):
        return _Filling(backend, operation, voxels, kernel)
    return kernel


def only_copies(operation: Operation) -> bool:
    """Whether each output is some input voxel, so that there is nothing to blend or overshoot."""
    return isinstance(operation, Gather | Vote) or (
        isinstance(operation, Warp) and not operation.sums
    )


def _unfilled(
    backend: Backend, operation: Operation, voxels: Voxels, holes: HoleRule | None
) -> Kernel:
    source, target = voxels.source, voxels.target
    if voxels.rescale is not None:
        nodata = None if source.hole is None else np.nan
        wide = sum_dtype(source.dtype, source.dtype)
        between = replace(source, dtype=wide, nodata=nodata, straight_alpha=target.straight_alpha)
        inner = replace(voxels, target=between, clip=None, rescale=None)
        kernel = _unfilled(backend, operation, inner, holes)
        return Rescaling(backend, kernel, between, target, voxels.clip, voxels.rescale)
    if voxels.clip is not None:
        kernel = _unfilled(backend, operation, replace(voxels, clip=None), holes)
        return Clipping(kernel, target, voxels.clip)
    if voxels.has_gains:
        nodata = None if source.hole is None else np.nan
        wide = sum_dtype(source.dtype, target.dtype)
        between = SampleType(wide, nodata=nodata, straight_alpha=target.straight_alpha)
        inner = replace(voxels, target=between, has_gains=False)
        return Modulating(backend, _unfilled(backend, operation, inner, holes), between, target)
    if holes is None and _is_plain(operation, voxels):
        return backend.prepare(operation, source.dtype, target.dtype, voxels.samples)
    moves_alpha = source.straight_alpha != target.straight_alpha
    if holes is not None or moves_alpha or not only_copies(operation):
        return _Summing(backend, operation, voxels, holes)
    return (_Voting if _votes(operation) else _Copying)(backend, operation, voxels)


def _votes(operation: Operation) -> bool:
    return isinstance(operation, Vote) or (isinstance(operation, Warp) and operation.label_bits > 0)


def _is_plain(operation: Operation, voxels: Voxels) -> bool:
    """Whether a back end's own kernel does all that is needed."""
    source, target = voxels.source, voxels.target
    if source.scaling != target.scaling or not {source.dtype.kind, target.dtype.kind} <= set("iuf"):
        return False
    if voxels.clip is not None or voxels.rescale is not None or voxels.has_gains:
        return False
    if isinstance(operation, Largest):
        compares = source.dtype == target.dtype != np.float16 and source.slope > 0
        return compares and source.nodata is None
    if not only_copies(operation):
        has_offset = source.intercept != 0 and not voxels.keeps_constants
        marks = (source.straight_alpha, target.straight_alpha, source.nodata)
        return not has_offset and marks == (None, None, None)
    if _votes(operation) and (voxels.samples > 1 or source.dtype.kind == "f"):
        return False
    return source.stores_like(target) and source.dtype.itemsize <= 8


class _Wrapped:
    """A back end's kernel with array expressions around it."""

    kernel: Kernel
    scratch_per_sample = 0

    def __init__(self, backend: Backend, voxels: Voxels) -> None:
        self.backend = backend
        self.voxels = voxels

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        own = self.scratch_per_sample * (math.prod(source_shape) + math.prod(target_shape))
        return own + 2 * self.kernel.scratch_bytes(source_shape, target_shape)

    def converted(self, source: Array) -> Array:
        """The voxels as the target stores them."""
        old, new = self.voxels.source, self.voxels.target
        if old.stores_like(new):
            return source
        values = (cast_labels if self.voxels.are_labels else cast)(
            rescaled(source, old, new), new.dtype
        )
        if old.hole is not None:
            values = values.copy(order="C") if values is source else values
            mark_holes(values, holes_in(source, old), new)
        return values if values.flags.c_contiguous else values.copy(order="C")


class _Copying(_Wrapped):
    """Converts the voxels to the target's type, and then copies their bits."""

    def __init__(self, backend: Backend, operation: Operation, voxels: Voxels) -> None:
        super().__init__(backend, voxels)
        itemsize = voxels.target.dtype.itemsize
        self.bits = np.dtype(f"u{math.gcd(itemsize, 8)}")
        words = voxels.samples * itemsize // self.bits.itemsize
        self.kernel = backend.prepare(operation, self.bits, self.bits, words)
        self.scratch_per_sample = 4 * max(itemsize, 8)

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        bits = self.converted(source).view(self.bits)
        self.kernel(bits, target.view(self.bits), place)


class _Voting(_Wrapped):
    """Gives each label an integer key, and votes on the keys."""

    def __init__(self, backend: Backend, operation: Operation, voxels: Voxels) -> None:
        super().__init__(backend, voxels)
        self.keys = LabelKeys(voxels.target.dtype, voxels.samples)
        self.kernel = backend.prepare(operation, self.keys.dtype, self.keys.dtype, 1)
        self.scratch_per_sample = 4 * max(voxels.target.dtype.itemsize, 8)

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        keys, decode = self.keys.encode(self.converted(source))
        winners = self.backend.empty((*target.shape[:-1], 1), keys.dtype)
        self.kernel(keys, winners, place)
        target[...] = decode(winners)


class _Summing(_Wrapped):
    """Sums in floats, and deals with scaling, alpha and holes before and after."""

    def __init__(
        self, backend: Backend, operation: Operation, voxels: Voxels, holes: HoleRule | None
    ) -> None:
        is_largest = isinstance(operation, Largest)
        if not voxels.weighs_by_alpha:
            plain = (replace(each, straight_alpha=None) for each in (voxels.source, voxels.target))
            voxels = replace(voxels, source=next(plain), target=next(plain))
        super().__init__(backend, voxels)
        source = voxels.source
        self.wide = sum_dtype(source.dtype, voxels.target.dtype)
        # A kernel takes a complex number as two real samples.
        self.part = np.finfo(self.wide).dtype
        # Weights that do not sum to 1 act on the intercept too, so it goes in before them.
        self.bias = 0.0 if voxels.keeps_constants else source.intercept / source.slope
        # Under a negative slope, the largest real value is the smallest stored one.
        self.sign = -1 if is_largest and source.slope < 0 else 1
        intercept = source.intercept if self.bias == 0 else 0.0
        self.summed = replace(source, slope=self.sign * source.slope, intercept=intercept)
        self.reads_as_stored = (
            source.dtype.kind in "iuf"
            and self.wide == self.part
            and not is_largest
            and (self.bias, source.straight_alpha, source.nodata, holes) == (0, None, None, None)
        )
        read = source.dtype if self.reads_as_stored else self.part
        parts = voxels.samples * self.wide.itemsize // self.part.itemsize
        if holes is None:
            self.kernel = backend.prepare(operation, read, self.part, parts)
        else:
            self.kernel = HoleSkipping(backend, operation, holes, self.part, parts)
        self.scratch_per_sample = 4 * max(self.wide.itemsize, 8)

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        values = source if self.reads_as_stored else self._linear(source).view(self.part)
        sums = self.backend.empty(target.shape, self.wide)
        self.kernel(values, sums.view(self.part), place)
        target[...] = self._stored(sums)

    def _linear(self, source: Array) -> Array:
        """Values that can be summed: colours times their alpha, and holes as NaN."""
        values = source.astype(self.wide, order="C")
        if self.bias:
            values.view(self.part)[...] += self.bias
        if self.sign < 0:
            values *= -1
        if (alpha := self.voxels.source.straight_alpha) is not None:
            values[..., :alpha] *= values[..., alpha, None]
        if (hole := self.voxels.source.hole) is not None:
            np.copyto(values, np.nan, where=source == hole)
        return values

    def _stored(self, sums: Array) -> Array:
        target = self.voxels.target
        holes = None if self.voxels.source.hole is None else np.isnan(sums)
        if (alpha := target.straight_alpha) is not None:
            cover = sums[..., alpha, None]
            sums[..., :alpha] /= np.where(cover > 0, cover, np.inf)
        stored = cast(rescaled(sums, self.summed, target), target.dtype)
        if holes is not None:
            mark_holes(stored, holes, target)
        return stored


class _Filling:
    """Put a warp's fill value in last, where the steps around its kernel cannot change it."""

    def __init__(self, backend: Backend, warp: Warp, voxels: Voxels, kernel: Kernel) -> None:
        self.backend = backend
        self.kernel = kernel
        self.fill = voxels.stored_fill
        centres = replace(warp, method="nearest", subsamples=(1, 1, 1), fill=1)
        self.mark_outside = backend.prepare(centres, _UINT8, _UINT8, 1)

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        self.kernel(source, target, place)
        batch = len(place.items)
        zeros = np.zeros_like(source, _UINT8, order="C", shape=(batch, *source.shape[1:-1], 1))
        outside = self.backend.empty((batch, *target.shape[1:-1], 1), _UINT8)
        self.mark_outside(zeros, outside, place)
        np.copyto(target, self.fill, where=outside.view(np.bool_))

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return self.kernel.scratch_bytes(source_shape, target_shape)
