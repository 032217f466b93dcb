"""Run a call of `affine` or `sample`, at a cost in proportion to its result.

The point sampler reads only the voxels that it needs. Where the input first takes a pass, to copy,
convert or prefilter it, only the box that the result draws on takes that pass.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.polynomial  # The curves' fits need it, and no call may import anything.

from resample_cli.backends import voxels
from resample_cli.backends.base import START, Array, Backend, Kernel, Place
from resample_cli.backends.spline import PrefilteredWarp, on_coefficients
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.operations import sum_dtype
from resample_cli.core.points import POSITION_BITS, Warp
from resample_cli.core.records import record
from resample_cli.core.values import SampleType
from resample_cli.library.apply import backend_for, check_type, kernels_for, result_array
from resample_cli.library.arrays import device_of, kernel_view, may_overlap
from resample_cli.library.plans import prefilter_plan
from resample_cli.library.warps import WarpCall, fill_value

Decode = Callable[[Array], Array]


@record
class _FilledVoxels(voxels.Voxels):
    """Voxels whose fill is already of their type, and so need not be a real number."""

    @property
    def stored_fill(self) -> Any:
        return self.fill


def run_warp(
    call: WarpCall,
    source: Array,
    gpu: int | None,
    out: Any,
    threads: int | None = None,
    decode: Decode | None = None,
) -> Array:
    """For a type that NumPy lacks, `decode` turns a part of the source into `out`'s type."""
    with device_of(source, gpu):
        return _run(call, source, backend_for(gpu, threads), out, decode)


def _run(call: WarpCall, source: Array, backend: Backend, out: Any, decode: Decode | None) -> Array:
    warp, points = call.warp, call.points
    result = result_array(backend, call.shape, out.dtype if decode else source.dtype, out)
    dtype = result.dtype if result.dtype.isnative else result.dtype.newbyteorder("=")
    check_type(dtype, only_copies=warp.method == "nearest", sums=warp.sums)
    fill = fill_value(call.fill, dtype)
    if result.size == 0:
        return result

    shape = (math.prod(call.leading), *warp.shape, 1)
    overlaps = out is not None and any(
        may_overlap(each, result) for each in (source, points) if each is not None
    )
    direct = None if overlaps or dtype != result.dtype else kernel_view(result, shape)
    target = backend.empty(shape, dtype) if direct is None else direct
    volumes = source if source.ndim == len(call.leading) + 3 else source[..., None, :, :]
    if dtype.kind == "b":
        # As bytes they suit the back end's own kernels, which put in the fill as they go.
        as_bytes = volumes.view(np.uint8), target.view(np.uint8)
        _sample(backend, warp, points, np.uint8(fill), *as_bytes, None)
    else:
        _sample(backend, warp, points, fill, volumes, target, decode)
    if direct is None:
        result[...] = target.reshape(call.shape)
    return result


def _sample(
    backend: Backend,
    warp: Warp,
    points: Array | None,
    fill: Any,
    source: Array,
    target: Array,
    decode: Decode | None,
) -> None:
    """From `source` as [..., z, y, x], to `target` as a kernel sees it."""
    batch, dtype, items = len(target), target.dtype, len(warp.matrices)
    origin, view = START, None
    if source.dtype == dtype and _reads_as_it_is(warp.method, dtype):
        view = kernel_view(source, (batch, *warp.source_shape, 1))
    if view is None:
        box = _drawn_on(warp, points, batch)
        if items > 1 and _lie_apart(warp, box, batch // items):
            for item, part in enumerate(np.split(target, items)):
                own = _with_items(warp, [item])
                _sample(backend, own, points, fill, source[item], part, decode)
            return
        origin, view = boxes.corner(box), _cropped(source, box, dtype, decode)
    if 1 < items < batch:
        warp = _with_items(warp, np.arange(items).repeat(batch // items))
    place = Place(origin, items=range(len(warp.matrices)), points=points)
    _kernel(backend, warp, dtype, fill)(view, target, place)


def _reads_as_it_is(method: str, dtype: np.dtype[Any]) -> bool:
    """Whether the kernel needs no pass over its source, as a prefilter or labels' keys would be."""
    kinds = "iu" if method == "label" else "iuf"
    return method != "spline" and dtype.kind in kinds and dtype.itemsize <= 8


def _is_worth_sparing(voxels: int, needed: int) -> bool:
    """Whether a pass over that many costs enough to pay for further calls, or a GPU's wait."""
    return voxels > 4 * needed + (1 << 16)


def _drawn_on(warp: Warp, points: Array | None, batch: int) -> Box:
    if points is None:
        return warp.source_box(boxes.whole(warp.shape))
    if not _is_worth_sparing(batch * math.prod(warp.source_shape), math.prod(warp.shape)):
        return boxes.whole(warp.source_shape)
    ends = np.zeros((2, 3))
    for axis in range(-len(points), 0):
        ends[:, axis] = _span(points[axis])
    low, high = ends.clip(-1, warp.source_shape)
    whole_ends = np.array([np.floor(low), np.ceil(high)], np.int64)
    return warp.inputs_around(*(whole_ends << POSITION_BITS))


def _span(coordinates: Array) -> tuple[float, float]:
    """The least and the greatest that are numbers."""
    least = float(coordinates.min())
    if math.isnan(least):
        coordinates = coordinates[~np.isnan(coordinates)]
        least = float(coordinates.min()) if coordinates.size else 0
    return least, float(coordinates.max()) if coordinates.size else 0


def _lie_apart(warp: Warp, hull: Box, channels: int) -> bool:
    """Whether the items' boxes are so much smaller than their hull that each should go alone."""
    steps = np.abs(warp.matrices[:, :, :3]) @ np.subtract(warp.shape, 1)
    own = math.prod(warp.extent_around(steps.max(axis=0)))
    return _is_worth_sparing(channels * boxes.size_of(hull), channels * own)


def _with_items(warp: Warp, items: Any) -> Warp:
    return replace(warp, matrices=warp.matrices[items], half_steps=warp.half_steps[items])


def _cropped(source: Array, box: Box, dtype: np.dtype[Any], decode: Decode | None) -> Array:
    part = source[(..., *boxes.slices(box))]
    part = decode(part) if decode else part
    shape = (part.size // boxes.size_of(box), *boxes.shape_of(box), 1)
    view = kernel_view(part, shape) if part.dtype == dtype else None
    return part.astype(dtype, order="C").reshape(shape) if view is None else view


def _kernel(backend: Backend, warp: Warp, dtype: np.dtype[Any], fill: Any) -> Kernel:
    own = SampleType(dtype)
    if warp.method != "spline":
        return voxels.prepare(backend, warp, _FilledVoxels(own, own, fill=fill))
    # The prefilter has tables, but no matrix, so it is remembered as any plan is.
    ((prefilter, wide),) = kernels_for(
        prefilter_plan(warp.source_shape), backend, dtype, sum_dtype(dtype, dtype)
    )
    stored = _FilledVoxels(SampleType(wide), own, fill=fill)
    points = voxels.prepare(backend, on_coefficients(warp), stored)
    return PrefilteredWarp(backend, warp.source_shape, wide, prefilter, points)
