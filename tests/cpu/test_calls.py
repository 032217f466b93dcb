"""How the core may be called: from threads, after a fork, on huge arrays, and by mistake."""

import mmap
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cpu_jobs import KINDS, assert_same_bytes, poisoned, prepare, resize_job, run_whole
from support import random_array

from resample_cli.backends.base import Place
from resample_cli.backends.cpu import CpuBackend
from resample_cli.core.operations import Filter2D
from resample_cli.native import instruction_sets

TASKS = Path("/proc/self/task")


@pytest.fixture(scope="module")
def job():
    return resize_job(random_array((1, 20, 60, 70, 1), "i2"), (50, 130, 160), "cubic")


def test_the_default_is_the_fastest_build():
    assert CpuBackend(1).build.__name__.endswith(instruction_sets()[0])


def test_threads_may_share_a_kernel(backend, job):
    kernel, expected = prepare(backend, job), run_whole(backend, job, threads=1)
    assert kernel._threads_for(expected.shape) > 1

    def call(_):
        out = poisoned(expected.shape, job.dtype)
        kernel(job.x, out)
        return np.array_equal(out, expected)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(call, range(36)))


@pytest.mark.skipif(not TASKS.is_dir(), reason="no /proc to count threads in")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_threads_of_its_own(backend, job):
    expected = run_whole(backend, job, threads=4)

    def in_child():
        before = len(list(TASKS.iterdir()))
        assert_same_bytes(run_whole(backend, job, threads=4), expected)
        assert len(list(TASKS.iterdir())) == before + 3

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def spread_out(array, axis):
    """A copy at an odd address, that spans over 2**32 bytes but touches only a few pages."""
    strides = list(array.strides)
    if array.shape[axis] > 1:
        gap = 2**32 // (array.shape[axis] - 1)
        strides[axis] = (gap // array.itemsize + array.size) * array.itemsize
    size = 1 + int(np.dot(np.array(array.shape) - 1, strides)) + array.itemsize
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    spread = np.ndarray(array.shape, array.dtype, memory, 1, strides)
    spread[...] = array
    return spread


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_offsets_past_32_bits(backend, kind, axis):
    for seed in range(6):
        job = KINDS[kind](np.random.default_rng(seed))
        out = spread_out(poisoned(job.exact.shape, job.dtype), axis)
        prepare(backend, job)(spread_out(job.x, axis), out)
        job.check(out.copy())


def test_indices_past_32_bits(backend):
    x, far = random_array((1, 1, 9, 40, 1), "f4"), 2**32
    near = Filter2D((1, 9, 40), (1, 18, 80), random_array((4, 4), float), (2, 2), (1, 1), (2, 2))
    huge = replace(near, source_shape=(1, far + 9, far + 40), shape=(1, 2 * far + 18, 2 * far + 80))
    whole, corner = np.empty((1, 1, 18, 80, 1), "f4"), np.empty((1, 1, 16, 78, 1), "f4")
    backend.prepare(near, x.dtype, x.dtype, 1)(x, whole)
    origins = (0, far, far), (0, 2 * far + 2, 2 * far + 2)
    backend.prepare(huge, x.dtype, x.dtype, 1)(x, corner, Place(*origins))
    assert_same_bytes(corner, whole[:, :, 2:, 2:])


def test_a_source_may_repeat_its_rows(backend):
    x = np.broadcast_to(random_array((1, 1, 1, 50, 1), "u2"), (2, 4, 9, 50, 1))
    job = resize_job(x, (6, 5, 77), "cubic")
    job.check(run_whole(backend, job))


def test_slips_are_refused_before_they_reach_the_core(backend, job):
    kernel, out = prepare(backend, job), poisoned(job.exact.shape, job.dtype)
    with pytest.raises(ValueError, match="does not suit"):
        kernel(job.x.astype("u1"), out)
    with pytest.raises(ValueError, match="does not suit"):
        kernel(job.x[:, :, :, ::-1], out)
    with pytest.raises(ValueError, match="lacks inputs"):
        kernel(job.x[:, 1:], out, Place((1, 0, 0)))
    with pytest.raises(ValueError, match="inside their images"):
        kernel(job.x, out, Place((0, 0, 0), (0, 1, 0)))
