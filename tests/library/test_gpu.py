"""What only a GPU can show: DLPack, streams, and that a repeated call never waits."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import random_array

import resample_cli as rs

pytestmark = pytest.mark.gpu

X = random_array((2, 6, 20, 33), "float32")
SIZE = (9, 31, 50)
F = np.array([1, 3, 3, 1]) / 8
CALLS = {
    "nearest3d": lambda api, x: api.upsample_nearest3d(x, SIZE),
    "upfirdn2d": lambda api, x: api.upfirdn2d(x, np.outer(F, F), 2),
    "resize": lambda api, x: api.resize(x, SIZE),
    "several passes": lambda api, x: api.resize(x.swapaxes(2, 3), (3, 9, 2, 2), method="lanczos"),
}
TILT = np.array([[0.8, 0.1, 0, 0.2], [0.1, 0.7, -0.2, 0.4], [0, 0.2, 1.1, -1], [0, 0, 0, 1]])
WARPS = {
    "affine": lambda api, x: api.affine(x, TILT, SIZE),
    "spline": lambda api, x: api.affine(x, TILT, SIZE, method="spline"),
    # The input serves as its own coordinates, so that those too are written behind a stall.
    "sample": lambda api, x: api.sample(x, x[0, :3] * x[0, :3]),
}
each_linear_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
each_call = pytest.mark.parametrize("call", (CALLS | WARPS).values(), ids=CALLS | WARPS)

STALL_CYCLES = 400_000_000  # thousands of times as long as a call takes the host
STALL = """extern "C" __global__ void stall(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture(scope="module")
def rt(torch):
    return pytest.importorskip("resample_cli.torch")


@pytest.fixture(scope="module")
def stall(cupy):
    """Keep the stream at that address busy."""
    kernel = cupy.RawKernel(STALL, "stall")

    class Handle(int):
        def __cuda_stream__(self):
            return 0, int(self)

    def stall(pointer, cycles):
        gc.collect()  # freeing an earlier test's memory during the stall would wait for it
        with cupy.cuda.Stream.from_external(Handle(pointer)) if pointer else cupy.cuda.Stream.null:
            kernel((1,), (1,), (np.int64(cycles),))

    return stall


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-5)


# In the tests of streams, a first round compiles and allocates, both of which may wait. In the
# second the input is written behind a stall, so a kernel on any other stream would read zeros.
ROUNDS = ((0.0, 0), (1.0, STALL_CYCLES))


@each_call
def test_cupy_on_a_side_stream(cupy, stall, call):
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        values, x = cupy.asarray(X), cupy.zeros(X.shape, X.dtype)
        for factor, cycles in ROUNDS:
            result = None
            stream.synchronize()
            stall(stream.ptr, cycles)
            cupy.multiply(values, np.float32(factor), out=x)
            result = call(rs, x)
        assert not stream.done
        assert_close(result.get(), call(rs, X))


@each_call
def test_a_cuda_tensor_by_dlpack(cupy, torch, call):
    result = call(rs, torch.from_numpy(X).cuda())
    assert isinstance(result, cupy.ndarray)
    assert_close(torch.from_dlpack(result).cpu(), call(rs, X))


def test_a_cuda_tensor_as_out_and_as_filter(torch):
    x, expected = torch.from_numpy(X).cuda(), rs.upfirdn2d(X, F)
    for out in (x.new_zeros(expected.shape), x.new_zeros(expected.T.shape).permute(3, 2, 1, 0)):
        result = rs.upfirdn2d(x, torch.from_numpy(F).cuda(), out=out)
        assert result.data.ptr == out.data_ptr()
        assert_close(out.cpu(), expected)


def test_dlpack_follows_the_tensors_stream(cupy, torch, stall):
    values, x = torch.from_numpy(X).cuda(), torch.zeros(X.shape, device="cuda")
    theirs, ours = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(theirs), ours:
        for factor, cycles in ROUNDS:
            result = None
            torch.cuda.synchronize()
            stall(theirs.cuda_stream, cycles)
            torch.mul(values, factor, out=x)
            result = rs.resize(x, SIZE)
        assert not theirs.query()
        assert_close(result.get(), rs.resize(X, SIZE))


@each_linear_call
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_autograd_on_pytorchs_stream(torch, rt, stall, call, on_side_stream):
    def step(x):
        result = call(rt, x.requires_grad_())
        return result.detach(), *torch.autograd.grad(result, x, result.detach())

    stream = torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()
    values = torch.from_numpy(X).cuda()
    with torch.cuda.stream(stream):
        for factor, cycles in ROUNDS:
            results = None
            torch.cuda.synchronize()
            stall(stream.cuda_stream, cycles)
            results = step(values * factor)
        assert not stream.query()
        for actual, expected in zip(results, step(torch.tensor(X)), strict=True):
            assert_allclose(actual.cpu(), expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("call", WARPS.values(), ids=WARPS)
def test_warps_on_pytorchs_stream(torch, rt, stall, call):
    stream, values = torch.cuda.Stream(), torch.from_numpy(X).cuda()
    with torch.cuda.stream(stream):
        for factor, cycles in ROUNDS:
            result = None
            torch.cuda.synchronize()
            stall(stream.cuda_stream, cycles)
            result = call(rt, values * factor)
        assert not stream.query()
        assert_close(result.cpu(), call(rs, X))


def test_cuda_graphs_do_not_freeze_a_matrix(torch, rt):
    def model(x, matrix):
        return rt.resize(rt.affine(x + 1, matrix), SIZE) - 1

    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for shift in range(4):
        matrix = torch.from_numpy(TILT + shift * np.eye(4, k=3))
        expected = model(torch.from_numpy(X), matrix)
        assert_close(compiled(torch.from_numpy(X).cuda(), matrix.cuda()).cpu(), expected)


def test_coordinates_on_a_gpu_need_the_input_there(cupy):
    with pytest.raises(ValueError, match="same device"):
        rs.sample(X, cupy.zeros((3, 4)))


def test_a_filter_tensor_is_fetched_once(torch, rt, stall):
    x, f = torch.from_numpy(X).cuda(), torch.from_numpy(F).cuda()
    stream = torch.cuda.current_stream()
    for _, cycles in ROUNDS:
        result = None
        stall(stream.cuda_stream, cycles)
        result = rt.upfirdn2d(x, f)
    assert not stream.query()
    assert_close(result.cpu(), rs.upfirdn2d(X, F))


def test_out_on_another_device_is_refused(cupy):
    out = np.empty((2, *SIZE), np.float32)
    for x, elsewhere in ((X, cupy.asarray(out)), (cupy.asarray(X), out)):
        with pytest.raises(ValueError, match="same device"):
            rs.resize(x, SIZE, out=elsewhere)


def test_backward_is_deterministic(cupy):
    grad = cupy.asarray(random_array((4, 40, 100, 100), "float32"))
    first, *others = (rs.resize_backward(grad, (4, 7, 30, 31)).get() for _ in range(4))
    assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize(
    "double",
    [
        lambda x: rs.upsample_nearest3d(x, scale=(2, 2)),
        lambda x: rs.upfirdn2d(x, np.ones((2, 2)), 2, padding=(1, 0, 1, 0)),
        lambda x: rs.resize(x, scale=(2, 2), method="label"),
    ],
    ids=["nearest3d", "upfirdn2d", "label"],
)
def test_more_than_2_to_the_31_elements(cupy, double):
    if cupy.cuda.Device().mem_info[0] < 8 << 30:
        pytest.skip("needs 8 GiB free on the GPU")
    plane = random_array((1024, 1024), "uint8")
    x = cupy.zeros((520, *plane.shape), np.uint8)
    x[-1] = cupy.asarray(plane)
    doubled = double(x)
    assert doubled.size > 2**31
    assert_array_equal(doubled[-1].get(), double(plane))
    halved = rs.resize(doubled, plane.shape, method="area")
    assert_array_equal(halved[-1].get(), rs.resize(double(plane), plane.shape, method="area"))
    assert not halved[:-1].any()
    del x, doubled, halved
    cupy.get_default_memory_pool().free_all_blocks()
