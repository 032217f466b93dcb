"""Apply a plan to an array, on the device that holds it."""

from functools import cache
from typing import Any

import numpy as np

from resample_cli.backends import voxels
from resample_cli.backends.base import Array, Backend
from resample_cli.backends.choice import usable_cores
from resample_cli.backends.cpu import CpuBackend
from resample_cli.core.operations import Gather, sum_dtype
from resample_cli.core.taps import TapTable
from resample_cli.core.values import SampleType
from resample_cli.library.arrays import adopt, kernel_view, may_overlap
from resample_cli.library.plans import CallPlan, StepKernels

# A child forked in the middle of an import waits for ever on that module's lock, so no call on the
# CPU may import anything. This loads both the usual build of the kernels and that for short rows.
CpuBackend(1).build_for(Gather((TapTable.identity(1),)), voxel_bytes=1)


def run(plan: CallPlan, source: Array, gpu: int | None, out: Any) -> Array:
    if gpu is None:
        return _run(plan, source, gpu, out)
    with source.device:
        return _run(plan, source, gpu, out)


def _run(plan: CallPlan, source: Array, gpu: int | None, out: Any) -> Array:
    backend = _backend(gpu)
    dtype = source.dtype
    if not dtype.isnative:
        source = source.astype(dtype.newbyteorder("="))
    kernels = plan.kernels.get((gpu, dtype))
    if kernels is None:
        kernels = _prepare(plan, backend, source.dtype)
        plan.keep_kernels(gpu, dtype, kernels)
    if out is None:
        result = backend.empty(plan.shape, dtype)
    else:
        result = _checked_out(out, plan.shape, dtype, gpu)
    if result.size == 0:
        return result

    for step, (kernel, step_dtype) in zip(plan.steps, kernels, strict=True):
        view = kernel_view(source, step.source_shape)
        if view is None:
            view = source.copy(order="C").reshape(step.source_shape)
        is_final = step is plan.steps[-1] and step_dtype == dtype
        if is_final and (out is None or not may_overlap(view, result)):
            target = kernel_view(result, step.target_shape)
            if target is not None:
                kernel(view, target)
                return result
        source = backend.empty(step.target_shape, step_dtype)
        kernel(view, source)
    result[...] = source.reshape(plan.shape)
    return result


def _prepare(plan: CallPlan, backend: Backend, dtype: np.dtype[Any]) -> StepKernels:
    """Each step's kernel and the type it writes. Sums stay wide until the last step."""
    _check_type(plan, dtype)
    between = sum_dtype(dtype, dtype) if plan.sums else dtype
    types = [dtype, *[between] * (len(plan.steps) - 1), dtype]
    kernels = []
    for step, source, target in zip(plan.steps, types, types[1:], strict=False):
        stored = voxels.Voxels(SampleType(source), SampleType(target), step.source_shape[-1])
        kernels.append((voxels.prepare(backend, step.operation, stored), target))
    return kernels


def _check_type(plan: CallPlan, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject or dtype.itemsize == 0:
        raise TypeError(f"an array of {dtype} holds no values to resample; convert it to numbers.")
    is_number = dtype.kind in "iufc" and dtype.char not in "gG"
    if not (is_number or plan.only_copies or (dtype.kind == "b" and not plan.sums)):
        raise TypeError(
            f"values of {dtype} cannot be weighed; convert them to float32 or float64, "
            "or use the method nearest."
        )


def _checked_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: int | None) -> Array:
    array, out_gpu = adopt(out, "out")
    if out_gpu != gpu:
        raise ValueError("out must be on the same device as the input.")
    if array.dtype != dtype:
        raise TypeError(f"out must have the input's type {dtype}, not {array.dtype}.")
    if array.shape != shape:
        raise ValueError(f"out must have the shape {shape}, not {array.shape}.")
    repeats = array.size and any(
        s == 0 and n > 1 for s, n in zip(array.strides, shape, strict=True)
    )
    if repeats or (gpu is None and not array.flags.writeable):
        raise ValueError("out must be writable, and not a broadcast view.")
    return array


@cache
def _backend(gpu: int | None) -> Backend:
    if gpu is None:
        return CpuBackend(usable_cores())
    from resample_cli.backends.cuda import CudaBackend

    return CudaBackend(gpu)
