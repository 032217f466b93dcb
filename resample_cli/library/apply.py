"""Apply a plan to an array, on the device that holds it."""

from functools import cache
from typing import Any

import numpy as np

from resample_cli.backends import voxels
from resample_cli.backends.base import Array, Backend
from resample_cli.backends.cpu import CpuBackend
from resample_cli.core.operations import Gather, sum_dtype
from resample_cli.core.taps import TapTable
from resample_cli.core.values import SampleType
from resample_cli.library.arrays import adopt, device_of, kernel_view, may_overlap
from resample_cli.library.plans import CallPlan, Shape, StepKernels
from resample_cli.library.threads import thread_count

# A child forked in the middle of an import waits for ever on that module's lock, so no call on the
# CPU may import anything. This loads both the usual build of the kernels and that for short rows.
CpuBackend(1).build_for(Gather((TapTable.identity(1),)), voxel_bytes=1)


def run(
    plan: CallPlan, source: Array, gpu: int | None, out: Any, threads: int | None = None
) -> Array:
    with device_of(source, gpu):
        return _run(plan, source, backend_for(gpu, threads), out)


def _run(plan: CallPlan, source: Array, backend: Backend, out: Any) -> Array:
    dtype = source.dtype
    if not dtype.isnative:
        source = source.astype(dtype.newbyteorder("="))
    kernels = kernels_for(plan, backend, source.dtype, source.dtype)
    result = result_array(backend, plan.shape, dtype, out)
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


def kernels_for(
    plan: CallPlan, backend: Backend, dtype: np.dtype[Any], final: np.dtype[Any]
) -> StepKernels:
    """Each step's kernel and the type it writes. Sums stay wide until the last writes `final`."""
    if (kernels := plan.kernels.get((backend, dtype))) is not None:
        return kernels
    check_type(dtype, plan.only_copies, plan.sums)
    between = sum_dtype(dtype, dtype) if plan.sums else dtype
    types = [dtype, *[between] * (len(plan.steps) - 1), final]
    kernels = []
    for step, source, target in zip(plan.steps, types, types[1:], strict=False):
        stored = voxels.Voxels(SampleType(source), SampleType(target), step.source_shape[-1])
        kernels.append((voxels.prepare(backend, step.operation, stored), target))
    plan.keep_kernels(backend, dtype, kernels)
    return kernels


def check_type(dtype: np.dtype[Any], only_copies: bool, sums: bool) -> None:
    if dtype.hasobject or dtype.itemsize == 0:
        raise TypeError(f"an array of {dtype} holds no values to resample; convert it to numbers.")
    is_number = dtype.kind in "iufc" and dtype.char not in "gG"
    if not (is_number or only_copies or (dtype.kind == "b" and not sums)):
        raise TypeError(
            f"values of {dtype} cannot be weighed; convert them to float32 or float64, "
            "or use the method nearest."
        )


def result_array(backend: Backend, shape: Shape, dtype: np.dtype[Any], out: Any) -> Array:
    """The caller's `out`, once it is checked, or else a new array."""
    if out is None:
        return backend.empty(shape, dtype)
    array, gpu = adopt(out, "out")
    if backend.name != ("cpu" if gpu is None else f"cuda:{gpu}"):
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


def backend_for(gpu: int | None, threads: int | None) -> Backend:
    return _cpu_backend(threads or thread_count()) if gpu is None else _gpu_backend(gpu)


@cache
def _cpu_backend(threads: int) -> Backend:
    """A kernel keeps its back end's number of threads, so each number has kernels of its own."""
    return CpuBackend(threads)


@cache
def _gpu_backend(index: int) -> Backend:
    from resample_cli.backends.cuda import CudaBackend

    return CudaBackend(index)
