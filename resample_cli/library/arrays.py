"""Callers' arrays: whose they are, where they live, and how kernels see them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array

_DLPACK_CUDA = (2, 13)  # plain and managed memory


def adopt(array: Any, name: str) -> tuple[Array, int | None]:
    """A NumPy or CuPy array on the same memory, and its GPU's index if it is on one."""
    if isinstance(array, np.ndarray):
        return np.asarray(array), None
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(
            f"{name} must be a NumPy, CuPy or DLPack array, not {type(array).__name__}."
        )
    try:
        if array.__dlpack_device__()[0] not in _DLPACK_CUDA:
            return np.from_dlpack(array), None
        import cupy

        if not isinstance(array, cupy.ndarray):
            with cupy.cuda.Device(array.__dlpack_device__()[1]):
                array = cupy.from_dlpack(array)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from error
    return array, array.device.id


def to_host(values: Any) -> NDArray[Any]:
    if not hasattr(values, "__dlpack_device__"):
        return np.asarray(values)
    array, gpu = adopt(values, "the filter")
    host: NDArray[Any] = array if gpu is None else array.get()
    return host


def kernel_view(array: Array, shape: tuple[int, ...]) -> Array | None:
    """The array as [batch, z, y, x, 1] if that needs no copy and its rows are contiguous."""
    if array.flags.c_contiguous:
        return array.reshape(shape) if getattr(array.flags, "aligned", True) else None
    if not isinstance(array, np.ndarray) or not array.flags.aligned or min(array.strides) < 0:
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
