"""Run an operation on voxels as files store them: scaled, complex, coloured, or with holes.

A back end's kernels know only plain integers and floats. The steps around them are array
expressions, which run on whichever device holds the tile.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.backends.base import Array, Backend, Kernel
from resample_cli.backends.label_keys import LabelKeys
from resample_cli.core.operations import Gather, Operation, Triple, Vote, Warp, sum_dtype
from resample_cli.core.records import record
from resample_cli.core.values import SampleType, cast, cast_labels, integer_range, rescaled

_UINT8 = np.dtype(np.uint8)
_START = (0, 0, 0)


@record
class Voxels:
    """What the voxels on both sides of an operation hold."""

    source: SampleType
    target: SampleType
    samples: int = 1
    are_labels: bool = False
    keeps_constants: bool = True  # every output's weights sum to 1
    fill: float = 0  # the real value outside the input


def prepare(backend: Backend, operation: Operation, voxels: Voxels) -> Kernel:
    """A kernel from arrays of the source's type to arrays of the target's."""
    method = operation.method if isinstance(operation, Warp) else None
    votes = isinstance(operation, Vote) or method == "label"
    sums = not (votes or isinstance(operation, Gather) or method == "nearest")
    if _is_plain(voxels, sums, votes):
        if isinstance(operation, Warp):
            operation = replace(operation, fill=voxels.target.stored(voxels.fill).item())
        return backend.prepare(operation, voxels.source.dtype, voxels.target.dtype, voxels.samples)
    kernel = (_Summing if sums else _Voting if votes else _Copying)(backend, operation, voxels)
    return _Filling(backend, operation, voxels, kernel) if isinstance(operation, Warp) else kernel


def _is_plain(voxels: Voxels, sums: bool, votes: bool) -> bool:
    source, target = voxels.source, voxels.target
    if source.scaling != target.scaling or not {source.dtype.kind, target.dtype.kind} <= set("iuf"):
        return False
    if sums:
        has_offset = source.intercept != 0 and not voxels.keeps_constants
        marks = (source.straight_alpha, target.straight_alpha, source.nodata)
        return not has_offset and marks == (None, None, None)
    if votes and (voxels.samples > 1 or source.dtype.kind == "f"):
        return False
    return source.dtype == target.dtype and source.dtype.itemsize <= 8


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
        if (old.dtype, old.scaling) == (new.dtype, new.scaling):
            return source
        values = (cast_labels if self.voxels.are_labels else cast)(
            rescaled(source, old, new), new.dtype
        )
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

    def __call__(
        self,
        source: Array,
        target: Array,
        source_origin: Triple = _START,
        target_origin: Triple = _START,
    ) -> None:
        bits = self.converted(source).view(self.bits)
        self.kernel(bits, target.view(self.bits), source_origin, target_origin)


class _Voting(_Wrapped):
    """Gives each label an integer key, and votes on the keys."""

    def __init__(self, backend: Backend, operation: Operation, voxels: Voxels) -> None:
        super().__init__(backend, voxels)
        self.keys = LabelKeys(voxels.target.dtype, voxels.samples)
        self.kernel = backend.prepare(operation, self.keys.dtype, self.keys.dtype, 1)
        self.scratch_per_sample = 4 * max(voxels.target.dtype.itemsize, 8)

    def __call__(
        self,
        source: Array,
        target: Array,
        source_origin: Triple = _START,
        target_origin: Triple = _START,
    ) -> None:
        keys, decode = self.keys.encode(self.converted(source))
        winners = self.backend.empty((*target.shape[:-1], 1), keys.dtype)
        self.kernel(keys, winners, source_origin, target_origin)
        target[...] = decode(winners)


class _Summing(_Wrapped):
    """Sums in floats, and deals with scaling, alpha and holes before and after."""

    def __init__(self, backend: Backend, operation: Operation, voxels: Voxels) -> None:
        super().__init__(backend, voxels)
        source = voxels.source
        self.wide = sum_dtype(source.dtype, voxels.target.dtype)
        # A kernel takes a complex number as two real samples.
        self.part = np.finfo(self.wide).dtype
        # Weights that do not sum to 1 act on the intercept too, so it goes in before them.
        self.bias = 0.0 if voxels.keeps_constants else source.intercept / source.slope
        self.summed = replace(source, intercept=source.intercept if self.bias == 0 else 0.0)
        self.reads_as_stored = (
            source.dtype.kind in "iuf"
            and self.wide == self.part
            and (self.bias, source.straight_alpha, source.nodata) == (0, None, None)
        )
        read = source.dtype if self.reads_as_stored else self.part
        parts = voxels.samples * self.wide.itemsize // self.part.itemsize
        self.kernel = backend.prepare(operation, read, self.part, parts)
        self.scratch_per_sample = 4 * max(self.wide.itemsize, 8)

    def __call__(
        self,
        source: Array,
        target: Array,
        source_origin: Triple = _START,
        target_origin: Triple = _START,
    ) -> None:
        values = source if self.reads_as_stored else self._linear(source).view(self.part)
        sums = self.backend.empty(target.shape, self.wide)
        self.kernel(values, sums.view(self.part), source_origin, target_origin)
        target[...] = self._stored(sums)

    def _linear(self, source: Array) -> Array:
        """Values that can be summed: colours times their alpha, and holes as NaN."""
        values = source.astype(self.wide, order="C")
        if self.bias:
            values.view(self.part)[...] += self.bias
        if (alpha := self.voxels.source.straight_alpha) is not None:
            values[..., :alpha] *= values[..., alpha, None]
        if (hole := _hole(self.voxels.source)) is not None:
            np.copyto(values, np.nan, where=source == hole)
        return values

    def _stored(self, sums: Array) -> Array:
        target = self.voxels.target
        holes = None if _hole(self.voxels.source) is None else np.isnan(sums)
        if (alpha := target.straight_alpha) is not None:
            cover = sums[..., alpha, None]
            sums[..., :alpha] /= np.where(cover > 0, cover, np.inf)
        stored = cast(rescaled(sums, self.summed, target), target.dtype)
        if holes is not None and (hole := _hole(target)) is not None:
            if target.dtype.kind in "iu":
                # A real result that rounds to the marker must not turn into a hole.
                beside = hole - 1 if hole == integer_range(target.dtype)[1] else hole + 1
                np.copyto(stored, beside, where=stored == hole)
            np.copyto(stored, hole, where=holes)
        return stored


def _hole(encoding: SampleType) -> Any:
    """The stored marker of missing data, if the type can hold it."""
    if encoding.nodata is None:
        return None
    marker = cast(np.array([encoding.nodata]), encoding.dtype)[0]
    return marker if encoding.dtype.kind in "fc" or marker == encoding.nodata else None


class _Filling:
    """Put a warp's fill value in last, where the steps around its kernel cannot change it."""

    def __init__(self, backend: Backend, warp: Warp, voxels: Voxels, kernel: Kernel) -> None:
        self.backend = backend
        self.kernel = kernel
        self.fill = voxels.target.stored(voxels.fill)
        centres = replace(warp, method="nearest", subsamples=(1, 1, 1), fill=1)
        self.mark_outside = backend.prepare(centres, _UINT8, _UINT8, 1)

    def __call__(
        self,
        source: Array,
        target: Array,
        source_origin: Triple = _START,
        target_origin: Triple = _START,
    ) -> None:
        self.kernel(source, target, source_origin, target_origin)
        zeros = np.zeros_like(source, _UINT8, order="C", shape=(1, *source.shape[1:-1], 1))
        outside = self.backend.empty((1, *target.shape[1:-1], 1), _UINT8)
        self.mark_outside(zeros, outside, source_origin, target_origin)
        np.copyto(target, self.fill, where=outside.view(np.bool_))

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        return self.kernel.scratch_bytes(source_shape, target_shape)
