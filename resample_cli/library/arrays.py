"""Callers' arrays: whose they are, where they live, and how kernels see them."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array

_DLPACK_CUDA = (2, 13)  # plain and managed memory


def adopt(array: Any, name: str) -> tuple[Array, int | None]:
    """A NumPy or CuPy array on the same memory, and its GPU's index if it is on one."""
    if isinstance(array, np.ndarray):
        # The first test spares all other arrays the import of numpy.ma.
        if hasattr(array, "mask") and np.ma.is_masked(array):
            raise TypeError(f"{name} has a mask, which would be lost; pass its filled() values.")
        return np.asarray(array), None
    # A caller who holds a CuPy array has imported CuPy already.
    cupy_array: Any = getattr(sys.modules.get("cupy"), "ndarray", ())
    if isinstance(array, cupy_array):
        return array, array.data.device_id
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(
            f"{name} must be a NumPy, CuPy or DLPack array, not {type(array).__name__}."
        )
    try:
        kind, index = array.__dlpack_device__()
        if kind not in _DLPACK_CUDA:
            return np.from_dlpack(array), None
        cupy = import_cupy()
        with cupy.cuda.Device(index):
            array = cupy.from_dlpack(array)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from error
    return array, array.data.device_id


def device_of(array: Array, gpu: int | None) -> AbstractContextManager[object]:
    """CuPy computes on the current GPU, whichever one holds the array."""
    return nullcontext() if gpu is None else array.device


def import_cupy() -> Any:
    try:
        import cupy
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "an array on a GPU needs CuPy; run pip install 'resample-cli[cuda12]', "
            "or [cuda13] for CUDA 13.",
            name=error.name,
        ) from error
    return cupy


def to_host(values: Any, name: str) -> NDArray[Any]:
    if not hasattr(values, "__dlpack_device__"):
        return np.asarray(values)
    array, gpu = adopt(values, name)
    host: NDArray[Any] = array if gpu is None else array.get()
    return host


def kernel_view(array: Array, shape: tuple[int, ...]) -> Array | None:
    """The array as [batch, z, y, x, 1] if that needs no copy and its rows are contiguous."""
    flags = array.flags
    if not isinstance(array, np.ndarray):
        return array.reshape(shape) if flags.c_contiguous else None
    # Kernels copy a record in whole words, whatever the alignment of its fields.
    if not flags.aligned or (array.dtype.kind in "SUVc" and array.ctypes.data % 8):
        return None
    if flags.c_contiguous:
        return array.reshape(shape)
    if min(array.strides) < 0:
        return None
    try:
        view = array.reshape(shape, copy=False)
    except ValueError:
        return None
    is_regular = all(stride % view.itemsize == 0 for stride in view.strides)
    return view if is_regular and (shape[3] == 1 or view.strides[3] == view.itemsize) else None


def may_overlap(a: Array, b: Array) -> bool:
    if isinstance(a, np.ndarray):
        return bool(np.may_share_memory(a, b))
    if a.flags.c_contiguous and b.flags.c_contiguous:
        return bool(a.data.ptr < b.data.ptr + b.nbytes and b.data.ptr < a.data.ptr + a.nbytes)
    return True
