"""Every kernel compiles with NVRTC, which needs no GPU, and each job takes its intended path."""

from importlib import import_module
from pathlib import Path

import cuda_jobs
import numpy as np
import pytest

from resample_cli.backends.cuda.plan import plan_stages
from resample_cli.backends.cuda.program import OPTIONS
from resample_cli.backends.cuda.runs import RUN_PROGRAMS
from resample_cli.backends.cuda.stage import TileLayout, Voxel, divisor
from resample_cli.core.errors import ResampleError
from resample_cli.core.operations import Filter2D

JOBS = cuda_jobs.JOBS | cuda_jobs.POINT_JOBS
OLDEST_TARGET = "-arch=sm_75"


def programs(job):
    voxel = Voxel(np.dtype(job.source), np.dtype(job.target or job.source), job.samples)
    arrays = (
        np.empty((2, *job.operation.source_shape, job.samples), voxel.source),
        np.empty((2, *job.operation.shape, job.samples), voxel.target),
    )
    views = [TileLayout.of(array.shape, array.strides, (0, 0, 0), 0) for array in arrays]
    return [stage.launch(*views).program for stage in plan_stages(job.operation, voxel)]


@pytest.mark.parametrize("name", JOBS)
def test_plan(name):
    planned = programs(JOBS[name])
    assert [program.name for program in planned] == JOBS[name].kernels.split()
    settings = dict(planned[0].settings)
    assert {key: settings[key] for key in JOBS[name].settings} == JOBS[name].settings


def test_jobs_cover_every_kernel():
    files = (Path(__file__).parents[2] / "kernels" / "cuda").glob("*.cu")
    assert {name for job in JOBS.values() for name in job.kernels.split()} == {
        f.stem for f in files
    } - set(RUN_PROGRAMS)


@pytest.mark.parametrize("name", JOBS | RUN_PROGRAMS)
def test_compiles(name):
    pytest.importorskip("cupy")
    nvrtc = import_module("cupy_backends.cuda.libs.nvrtc")
    for program in programs(JOBS[name]) if name in JOBS else [RUN_PROGRAMS[name]]:
        handle = nvrtc.createProgram(program.text(), f"{program.name}.cu", [], [])
        try:
            nvrtc.compileProgram(handle, [*OPTIONS, OLDEST_TARGET])
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(handle))
        assert nvrtc.getProgramLog(handle).strip("\0\n ") == ""
        assert program.name.encode() in nvrtc.getCUBIN(handle)
        nvrtc.destroyProgram(handle)


@pytest.mark.parametrize("value", [1, 2, 3, 7, 641, 2**20 + 1, 2**31 - 1])
def test_division_by_multiplying(value):
    _, multiplier, shift = np.frombuffer(divisor(value), np.uint32).tolist()
    last_multiple = (2**31 - 1) // value * value
    for n in (0, value - 1, value, last_multiple - 1, last_multiple, 2**31 - 1):
        assert ((n * multiplier >> 32) + n) % 2**32 >> shift == n // value


def test_an_axis_past_the_limit_is_refused():
    shape = (1, 1, 2**31)
    operation = Filter2D(shape, shape, np.ones((1, 3)), (1, 1), (1, 1), (0, 1))
    with pytest.raises(ResampleError, match="2,147,483,648 x 1 x 1 is past the GPU's limits"):
        plan_stages(operation, Voxel(np.dtype("u1"), np.dtype("u1"), 1))
