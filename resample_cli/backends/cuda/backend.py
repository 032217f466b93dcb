"""One GPU behind the back-end interface: its memory, its streams and its copies."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array, Kernel, Wait
from resample_cli.backends.cuda.kernel import (
    CUDA_ERRORS,
    CudaKernel,
    made_current,
    raise_if_out_of_memory,
)
from resample_cli.backends.cuda.plan import plan_stages
from resample_cli.backends.cuda.stage import Voxel
from resample_cli.backends.spline import SplineWarp
from resample_cli.core.operations import Operation
from resample_cli.core.points import Warp


class CudaBackend:
    """Works on the calling thread's current stream. Only `upload` and `finish` wait for it."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.name = f"cuda:{index}"
        # CuPy pools memory by stream, so a new stream for every slab would strand it.
        self._spare_streams: list[Any] = []
        self._lock = threading.Lock()

    def prepare(
        self, operation: Operation, source: np.dtype[Any], target: np.dtype[Any], samples: int
    ) -> Kernel:
        if isinstance(operation, Warp) and operation.method == "spline":
            return SplineWarp(self, operation, source, target, samples)
        voxel = Voxel(np.dtype(source), np.dtype(target), samples)
        with self._on_device():
            return CudaKernel(plan_stages(operation, voxel), self.index)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        with made_current(self.index):
            return cupy.ndarray(shape, dtype)

    def host_buffer(self, nbytes: int) -> NDArray[np.uint8]:
        # Not from CuPy's pinned pool, which rounds sizes up to a power of two and keeps them.
        with self._on_device():
            memory = cupy.cuda.PinnedMemory(max(nbytes, 1))
        return np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, nbytes)

    def free_bytes(self) -> int:
        with cupy.cuda.Device(self.index) as device:
            pool = cupy.get_default_memory_pool()
            free = device.mem_info[0] + pool.free_bytes()
            limit = pool.get_limit()
            return int(min(free, limit - pool.used_bytes()) if limit else free)

    @contextmanager
    def streaming(self) -> Iterator[None]:
        with self._on_device():
            stream = self._idle_stream()
            try:
                with stream:
                    yield
            finally:
                with self._lock:
                    self._spare_streams.append(stream)

    def upload(self, host: NDArray[Any]) -> Array:
        if isinstance(host, cupy.ndarray):
            return cupy.ascontiguousarray(host)
        host = np.ascontiguousarray(host)
        with cupy.cuda.Device(self.index):
            array, stream = cupy.empty(host.shape, host.dtype), cupy.cuda.get_current_stream()
            array.data.copy_from_host_async(host.ctypes.data, host.nbytes, stream)
            stream.synchronize()
        return array

    def target_for(self, host: NDArray[Any]) -> Array:
        return host if isinstance(host, cupy.ndarray) else self.empty(host.shape, host.dtype)

    def download(self, target: Array, host: NDArray[Any]) -> Wait:
        with cupy.cuda.Device(self.index):
            stream = cupy.cuda.get_current_stream()
            if isinstance(host, np.ndarray) and host.flags.c_contiguous:
                target.data.copy_to_host_async(host.ctypes.data, host.nbytes, stream)
            elif target is not host:
                host[...] = target.get()
            arrival = stream.record(cupy.cuda.Event(block=True, disable_timing=True))
        return arrival.synchronize  # type: ignore[no-any-return]

    def finish(self) -> None:
        with cupy.cuda.Device(self.index):
            cupy.cuda.get_current_stream().synchronize()

    def _idle_stream(self) -> Any:
        with self._lock:
            for stream in self._spare_streams:
                if stream.done:
                    self._spare_streams.remove(stream)
                    return stream
        return cupy.cuda.Stream(non_blocking=True)

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.index):
                yield
        except CUDA_ERRORS as error:
            raise_if_out_of_memory(error)
            raise
