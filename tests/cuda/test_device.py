"""What only a card can show: huge arrays, streams, transfers and running out of memory."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import reference
from cuda_jobs import JOBS
from support import backend_for, random_array

import resample_cli
from resample_cli.backends.cuda.probe import list_gpus
from resample_cli.core.affine import warp_operation

pytestmark = pytest.mark.gpu

UINT8 = np.dtype(np.uint8)
SIDE = 2048
PLANES = 1032  # of SIDE x SIDE: past 2**32 elements


@pytest.fixture
def cupy():
    import cupy

    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


def huge_planes(cupy, side):
    """The same plane throughout, but for the last, so that a wrapped offset shows."""
    if backend_for("cuda").free_bytes() < 20 << 30:
        pytest.skip("needs 20 GiB on the card")
    x = cupy.empty((PLANES, side, side), UINT8)
    x[:] = cupy.asarray(random_array((side, side), UINT8))
    x[-1] = 255 - x[0]
    return x


HUGE = {
    "gather": (SIDE // 2, lambda x: resample_cli.upsample_nearest3d(x, scale=(1, 2, 2))),
    "separable": (SIDE, lambda x: resample_cli.resize(x, (SIDE + 1, SIDE - 1))),
    "one_axis": (SIDE, lambda x: resample_cli.resize(x, (20, 20))),
    "filter2d": (SIDE, lambda x: resample_cli.upfirdn2d(x, np.full((3, 3), 0.11), padding=1)),
    "filter2d_plain": (SIDE, lambda x: resample_cli.upfirdn2d(x, np.full((3, 3), 0.11), down=99)),
    "vote": (SIDE, lambda x: resample_cli.resize(x, (SIDE + 1, SIDE + 1), method="label")),
    "vote_wide": (SIDE, lambda x: resample_cli.resize(x, (32, 32), method="label")),
}


@pytest.mark.parametrize("name", HUGE)
def test_past_2_to_the_32_elements(cupy, name):
    side, function = HUGE[name]
    x = huge_planes(cupy, side)
    out = function(x)
    assert max(x.size, out.size) > 2**32
    for plane in (0, PLANES // 2 + 1, -2, -1):
        assert cupy.array_equal(out[plane], function(x[plane][None])[0])


def test_warp_past_2_to_the_32_elements(cupy):
    x = huge_planes(cupy, SIDE)
    swap_x_and_y = np.eye(4)[[1, 0, 2, 3]]
    operation = warp_operation(swap_x_and_y, x.shape[::-1], x.shape[::-1], "linear", True)
    out = cupy.empty_like(x)
    backend_for("cuda").prepare(operation, UINT8, UINT8, 1)(
        x[None, ..., None], out[None, ..., None]
    )
    for plane in (0, -2, -1):
        assert cupy.array_equal(out[plane], x[plane].T)


def test_threads_share_a_kernel(cupy):
    job, backend = JOBS["wide z"], backend_for("cuda")
    dtype = np.dtype(job.source)
    kernel = backend.prepare(job.operation, dtype, dtype, 1)

    def work(seed):
        x = random_array((1, *job.operation.source_shape, 1), dtype, seed)
        shape = (1, *job.operation.shape, 1)
        out = backend.host_buffer(int(np.prod(shape)) * dtype.itemsize).view(dtype).reshape(shape)
        with backend.streaming():
            assert cupy.cuda.get_current_stream().is_non_blocking
            target = backend.target_for(out)
            kernel(backend.upload(np.asfortranarray(x)), target)
            backend.download(target, out)()
        reference.assert_rounds_to(out[0, ..., 0], job.expected(x[0, ..., 0]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))


def test_a_repeated_call_waits_for_nothing(cupy):
    """Capturing a graph fails on any synchronisation, and records only the current stream."""
    x = cupy.asarray(random_array((6, 7, 8), "float32"))
    expected = resample_cli.resize(x, (9, 9, 9))
    out = cupy.zeros_like(expected)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        resample_cli.resize(x, (9, 9, 9), out=out)
        graph = stream.end_capture()
        assert not out.any()
        graph.launch()
        assert cupy.array_equal(out, expected)


def test_denormals_are_kept(cupy):
    x = np.full((1, 4), 1e-40, np.float32)
    halves = resample_cli.upfirdn2d(cupy.asarray(x), [[0.5]]).get()
    np.testing.assert_array_equal(halves, x / 2)


def test_running_out_of_memory():
    backend = backend_for("cuda")
    with pytest.raises(MemoryError):
        backend.empty((list_gpus()[0].total_bytes + 1,), UINT8)


def test_running_out_of_memory_between_passes(cupy):
    job = JOBS["wide z"]
    dtype = np.dtype(job.source)
    kernel = backend_for("cuda").prepare(job.operation, dtype, dtype, 1)
    x = cupy.zeros((1, *job.operation.source_shape, 1), dtype)
    out = cupy.empty((1, *job.operation.shape, 1), dtype)
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(512)
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(MemoryError):
        kernel(x, out)


@pytest.mark.parametrize(("status", "is_memory"), [(2, True), (700, False)])
def test_the_driver_running_out_of_memory(cupy, monkeypatch, status, is_memory):
    """It needs some to load a kernel or to start a stream."""
    error = cupy.cuda.driver.CUDADriverError(status)
    expected = MemoryError if is_memory else type(error)
    backend = backend_for("cuda")
    kernel = backend.prepare(JOBS["warp, nearest"].operation, UINT8, UINT8, 1)
    monkeypatch.setattr(
        "resample_cli.backends.cuda.kernel.compiled", lambda _: mock.Mock(side_effect=error)
    )
    with pytest.raises(expected):
        kernel(*cupy.zeros((2, 1, 1, 1, 1, 1), UINT8))
    with pytest.raises(expected), backend.streaming():
        raise error


def test_list_gpus():
    gpu = list_gpus()[0]
    assert gpu.index == 0
    assert gpu.name
    assert 0 < gpu.free_bytes < gpu.total_bytes
