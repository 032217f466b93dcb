"""Each missing piece is named, with its cure."""

import builtins
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from resample_cli.backends.cuda import probe
from resample_cli.core.errors import ResampleError


class CudaError(RuntimeError):
    def __init__(self, status):
        self.status = status


def fake_cupy(count_error=None, nvrtc_error=None):
    cupy = mock.Mock()
    cupy.cuda.runtime.CUDARuntimeError = CudaError
    cupy.cuda.runtime.getDeviceCount = mock.Mock(return_value=1, side_effect=count_error)
    cupy.cuda.runtime.getDeviceProperties.return_value = {"name": b"A card"}
    cupy.cuda.Device.return_value = SimpleNamespace(mem_info=(3, 5))
    cupy.cuda.driver.get_build_version.return_value = 13000
    cupy.cuda.nvrtc.getVersion.side_effect = nvrtc_error
    return cupy


def list_gpus(monkeypatch, driver, cupy, only=None):
    """`cupy` is the module, or the error that importing it raises."""
    real_import = builtins.__import__

    def fake_import(name, *arguments):
        if name != "cupy":
            return real_import(name, *arguments)
        if isinstance(cupy, Exception):
            raise cupy
        return cupy

    with monkeypatch.context() as patch:
        patch.setattr(probe, "driver_version", lambda: driver)
        patch.setattr(builtins, "__import__", fake_import)
        return probe.list_gpus(only)


@pytest.mark.parametrize(
    ("driver", "cupy", "message"),
    [
        (None, fake_cupy(), "no NVIDIA driver"),
        (11, fake_cupy(), "only CUDA 11"),
        (12, ModuleNotFoundError(name="cupy"), r"CuPy is not installed.*\[cuda12\]"),
        (14, ModuleNotFoundError(name="cupy"), r"CuPy is not installed.*\[cuda13\]"),
        (13, ImportError("a library"), "does not load"),
        (13, PermissionError("/home"), "CUPY_CACHE_DIR"),
        (13, fake_cupy(CudaError(100)), "sees no card"),
        (12, fake_cupy(CudaError(35)), r"for CUDA 13 and the driver for CUDA 12.*\[cuda12\]"),
        (13, fake_cupy(CudaError(2)), "too full"),
        (13, fake_cupy(CudaError(999)), "does not start"),
        (13, fake_cupy(nvrtc_error=RuntimeError()), r"no NVRTC.*\[cuda13\]"),
    ],
)
def test_what_is_missing(monkeypatch, driver, cupy, message):
    with pytest.raises(ResampleError, match=message):
        list_gpus(monkeypatch, driver, cupy)


def test_a_card(monkeypatch):
    (gpu,) = list_gpus(monkeypatch, 13, fake_cupy())
    assert (gpu.name, gpu.index, gpu.total_bytes, gpu.free_bytes) == ("A card", 0, 5, 3)


def test_importing_it_loads_no_cupy():
    code = "import sys, resample_cli.backends.cuda.probe; sys.exit('cupy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_the_named_card_is_started(monkeypatch):
    cupy = fake_cupy()
    cupy.cuda.runtime.getDeviceCount.return_value = 4
    assert [gpu.index for gpu in list_gpus(monkeypatch, 13, cupy, only=2)] == [2]
    cupy.cuda.Device.assert_called_once_with(2)
