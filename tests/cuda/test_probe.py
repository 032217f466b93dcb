"""Each missing piece is named, with its cure."""

import builtins
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest

from resample_cli.backends import choice
from resample_cli.backends.cuda import probe
from resample_cli.core.errors import ResampleError


class CudaError(RuntimeError):
    def __init__(self, status):
        self.status = status


def fake_cupy(count_error=None, nvrtc_error=None, cuda=13, cards=1):
    cupy = mock.Mock()
    cupy.cuda.runtime.CUDARuntimeError = CudaError
    cupy.cuda.runtime.getDeviceCount = mock.Mock(return_value=cards, side_effect=count_error)
    cupy.cuda.runtime.getDeviceProperties.return_value = {"name": b"A card"}
    cupy.cuda.Device.return_value = SimpleNamespace(mem_info=(3, 5))
    cupy.cuda.driver.get_build_version.return_value = 1000 * cuda
    cupy.cuda.nvrtc.getVersion.side_effect = nvrtc_error
    cupy.cuda.nvrtc.getVersion.return_value = cuda, 0
    return cupy


def fake_driver(architectures):
    """The driver's calls return 0, and answer through their first argument."""

    def answering(value_of):
        return lambda pointer, *arguments: setattr(pointer._obj, "value", value_of(*arguments)) or 0

    def attribute(number, device):
        return dict(zip((75, 76), divmod(architectures[device.value], 10), strict=True))[number]

    return SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=answering(lambda: len(architectures)),
        cuDeviceGet=answering(lambda number: number),
        cuDeviceGetAttribute=answering(attribute),
        cuDevicePrimaryCtxRetain=lambda context, device: 0,
    )


@contextmanager
def machine(monkeypatch, driver, cupy, architectures):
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
        patch.setattr(probe.ctypes, "CDLL", lambda name: fake_driver(architectures))
        yield


def list_gpus(monkeypatch, driver, cupy, only=None, architectures=(75,)):
    with machine(monkeypatch, driver, cupy, architectures):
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


@pytest.mark.parametrize(
    "cupy", [ModuleNotFoundError(name="cupy"), fake_cupy(nvrtc_error=OSError()), fake_cupy()]
)
@pytest.mark.parametrize("architecture", [52, 61, 70, 72])
def test_a_card_before_sm_75_needs_cuda_12_whatever_the_driver(monkeypatch, cupy, architecture):
    with pytest.raises(ResampleError, match=r"\[cuda12\]"):
        list_gpus(monkeypatch, 13, cupy, architectures=[architecture])


@pytest.mark.parametrize(("cuda", "usable"), [(12, [0, 1]), (13, [1])])
def test_an_old_card_beside_a_new_one(monkeypatch, cuda, usable):
    gpus = list_gpus(monkeypatch, 13, fake_cupy(cuda=cuda, cards=2), architectures=[70, 90])
    assert [gpu.index for gpu in gpus] == usable


def test_auto_takes_the_cpu_where_nothing_compiles_for_the_card(monkeypatch):
    monkeypatch.setattr(choice, "has_cupy", lambda: True)
    with machine(monkeypatch, 13, fake_cupy(), [70]):
        assert choice.gpu_or_cpu(1).name == "cpu"
        with pytest.raises(ResampleError, match=r"cannot compile for the A card \(sm_70\)"):
            choice.open_backend("cuda", 1)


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
