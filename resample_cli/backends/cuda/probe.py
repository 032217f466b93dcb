"""Which GPUs there are, or what is missing. This module needs no CuPy."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from resample_cli.core.errors import ResampleError

_DRIVER_LIBRARY = "libcuda.so.1"
OUT_OF_MEMORY, _NO_DEVICE = 2, 100  # CUDA's error codes
_OLDEST_DRIVER = 12
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUDA's numbers for these attributes of a card
# NVRTC 13 compiles for no card before this one, though the driver that comes with it runs them.
_OLDEST_SM_OF_CUDA_13 = 75


class Gpu(NamedTuple):
    """A card that CUDA can use."""

    name: str
    index: int  # type: ignore[assignment]
    total_bytes: int
    free_bytes: int


def list_gpus(only: int | None = None) -> list[Gpu]:
    """Every card, or the one named, if kernels can be compiled and run. This starts CUDA on it."""
    driver = driver_version()
    if driver is None:
        raise ResampleError(
            "no NVIDIA driver was found; on a machine with an NVIDIA card, install its driver."
        )
    if driver < _OLDEST_DRIVER:
        raise ResampleError(
            f"the NVIDIA driver supports only CUDA {driver}; update it to release 525 or later."
        )
    with ThreadPoolExecutor(1) as meanwhile:
        starting = meanwhile.submit(_start_cuda, only)
        cupy = _import_cupy()
        old = {index: sm for index, sm in starting.result().items() if sm < _OLDEST_SM_OF_CUDA_13}
    install = f"pip install 'resample-cli[cuda{12 if old else min(driver, 13)}]'"
    if isinstance(cupy, ImportError):
        state = "is not installed" if cupy.name == "cupy" else "is installed but does not load"
        raise ResampleError(f"CuPy {state}; run {install}.") from cupy
    try:
        indices = range(cupy.cuda.runtime.getDeviceCount())
        gpus = [_describe(cupy, index) for index in indices if only in (None, index)]
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise ResampleError(_explain(error, cupy, driver, install)) from error
    try:
        nvrtc = cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise ResampleError(
            f"CuPy finds no NVRTC to compile kernels with; run {install}."
        ) from error
    usable = [gpu for gpu in gpus if gpu.index not in old or nvrtc[0] < 13]
    if gpus and not usable:
        raise ResampleError(
            f"CUDA {nvrtc[0]} cannot compile for the {gpus[0].name} (sm_{old[gpus[0].index]}); "
            f"uninstall CuPy and run {install}."
        )
    return usable


def driver_version() -> int | None:
    """The newest major version of CUDA that the driver runs. This does not start CUDA."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL(_DRIVER_LIBRARY).cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


def _start_cuda(index: int | None) -> dict[int, int]:
    """Each card's architecture, such as 75 for sm_75.

    This takes as long as importing CuPy, and needs no GIL. CuPy reports any failure.
    """
    count, context = ctypes.c_int(), ctypes.c_void_p()
    try:
        driver = ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return {}
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return {}
    architectures = {}
    for number in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        if not (
            driver.cuDeviceGet(ctypes.byref(device), number)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        ):
            architectures[number] = 10 * major.value + minor.value
            if number == index:
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return architectures


def _import_cupy() -> Any:
    """The module, or else the ImportError, whose cure depends on the cards."""
    try:
        import cupy
    except ImportError as error:
        return error
    except OSError as error:
        raise ResampleError(
            f"CuPy cannot use its cache folder ({error}); set CUPY_CACHE_DIR to a writable one."
        ) from error
    return cupy


def _describe(cupy: Any, index: int) -> Gpu:
    name = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
    free, total = cupy.cuda.Device(index).mem_info
    return Gpu(name, index, total, free)


def _explain(error: Any, cupy: Any, driver: int, install: str) -> str:
    if error.status == _NO_DEVICE:
        return "the NVIDIA driver sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES."
    if error.status == OUT_OF_MEMORY:
        return "a GPU is too full to start CUDA on; free it, or hide it by CUDA_VISIBLE_DEVICES."
    built_for = cupy.cuda.driver.get_build_version() // 1000
    if built_for > driver:
        return (
            f"this CuPy is for CUDA {built_for} and the driver for CUDA {driver}; "
            f"uninstall CuPy and run {install}."
        )
    return f"CUDA does not start ({error}); check nvidia-smi."
