"""Back ends by name. Each is imported only when asked for, as CuPy takes a second to start."""

from __future__ import annotations

import os
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from resample_cli.core.errors import ResampleError

if TYPE_CHECKING:
    from resample_cli.backends.base import Backend


class StartingBackend:
    """Stands for a back end that is still to be opened. Whoever uses it waits until it is."""

    def __init__(self) -> None:
        self.opened: Future[Backend] = Future()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.opened.result(), name)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_cupy() -> bool:
    return find_spec("cupy") is not None


def gpu_or_cpu(threads: int) -> Backend:
    if has_cupy():
        with suppress(ResampleError):
            return open_backend("cuda", threads)
    return open_backend("cpu", threads)


def open_backend(device: str, threads: int) -> Backend:
    """`device` is cpu, cuda or cuda:N, where a GPU that cannot be used is an error that says why.

    With auto, the CPU stands in for it.
    """
    if device == "auto":
        return gpu_or_cpu(threads)
    if device == "cpu":
        from resample_cli.backends.cpu import CpuBackend

        return CpuBackend(threads)
    from resample_cli.backends.cuda.probe import list_gpus

    index = int(device.partition(":")[2] or 0)
    if not list_gpus(only=index):
        raise ResampleError(f"there is no {device}; `resample devices` lists those here.")
    from resample_cli.backends.cuda import CudaBackend

    return CudaBackend(index)
