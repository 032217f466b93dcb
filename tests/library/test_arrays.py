"""However an array lies in memory, the result is that of a plain copy of it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import random_array, to_device, to_host

import resample_cli as rs

SHAPE = (2, 4, 6, 8)
F = np.array([[1.0, 2, 3], [4, 5, 6]]) / 16
TILT = np.array([[0.8, 0.1, 0, 0.2], [0.1, 0.7, -0.2, 0.4], [0, 0.2, 1.1, -1], [0, 0, 0, 1]])
POINTS = np.tensordot(TILT[:3], [*np.indices((5, 9, 7)), np.ones((5, 9, 7))], 1)

# Each takes an array that ends in (4, 6, 8).
CALLS = {
    "nearest3d": lambda x, **out: rs.upsample_nearest3d(x, (5, 9, 7), **out),
    "nearest3d_backward": lambda x, **out: rs.upsample_nearest3d_backward(
        x, (*x.shape[:-3], 2, 7, 3), **out
    ),
    "upfirdn2d": lambda x, **out: rs.upfirdn2d(x, F, 2, **out),
    "upfirdn2d_backward": lambda x, **out: rs.upfirdn2d_backward(
        x, F, (*x.shape[:-2], 7, 10), **out
    ),
    "resize": lambda x, **out: rs.resize(x, (5, 9, 7), **out),
    "resize_backward": lambda x, **out: rs.resize_backward(x, (*x.shape[:-3], 2, 7, 3), **out),
    "label": lambda x, **out: rs.resize(x, (5, 9, 7), method="label", **out),
    "colour": lambda x, **out: rs.resize(x[..., :3], (5, 9, 3), **out),
    "affine": lambda x, **out: rs.affine(x, TILT, (5, 9, 7), fill=1, **out),
    "affine of planes": lambda x, **out: rs.affine(x, TILT[1:, 1:], method="label", **out),
    "sample": lambda x, **out: rs.sample(x, POINTS, method="spline", **out),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


def strided_views(shape, dtype, device):
    """Views of random values in that shape, by name."""

    def new(*shape):
        return to_device(random_array(shape, dtype), device)

    n, z, y, x = shape
    return {
        "reversed rows": new(*shape)[..., ::-1],
        "reversed planes": new(*shape)[:, ::-1],
        "transposed": new(x, y, z, n).T,
        "channels last": new(z, y, x, n).transpose(3, 0, 1, 2),
        "swapped planes": new(z, n, y, x).swapaxes(0, 1),
        "every other": new(n, z, y, 2 * x)[..., ::2],
        "cropped": new(n, z + 1, y + 2, x + 3)[:, 1:, 1:-1, 1:-2],
        "offset": new(n * z * y * x + 1)[1:].reshape(shape),
    }


def host_views(shape, dtype):
    x = random_array(shape, dtype)
    unaligned = np.empty(x.nbytes + 1, np.uint8)[1:].view(dtype).reshape(shape)
    field = np.empty(shape, [("flag", "u1"), ("value", dtype)])["value"]
    unaligned[...] = field[...] = x
    return {"unaligned": unaligned, "field": field, "swapped": x.astype(x.dtype.newbyteorder())}


def broadcast(x, shape):
    return np.broadcast_to(x, shape)  # CuPy arrays dispatch to CuPy's


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_input_strides(call, device, dtype):
    views = strided_views(SHAPE, dtype, device)
    x = views["offset"]
    views |= {
        f"broadcast {axis}": broadcast(x[(*[slice(None)] * axis, slice(1))], SHAPE)
        for axis in range(4)
    }
    for name, view in views.items():
        before = to_host(view).copy(order="C")
        assert_array_equal(to_host(call(view)), to_host(call(to_device(before, device))), name)
        assert_array_equal(to_host(view), before, name)


@pytest.mark.parametrize("dtype", ["int16", "float64", "complex64"])
def test_inputs_that_only_numpy_has(call, dtype):
    x = random_array(SHAPE, dtype)
    views = host_views(SHAPE, dtype) | {"read-only": np.frombuffer(x.data, dtype).reshape(SHAPE)}
    views["read-only"].flags.writeable = False
    for name, view in views.items():
        result = call(view)
        assert result.dtype == view.dtype
        assert_array_equal(result, call(x), name)


def test_a_memory_map(call, tmp_path):
    x = random_array(SHAPE, "float32")
    np.save(tmp_path / "x.npy", x)
    assert_array_equal(call(np.load(tmp_path / "x.npy", mmap_mode="r")), call(x))


@pytest.mark.parametrize("dtype", ["bool", "S3", "U2", "M8[s]", "u1,u1,u1", "u1,>i2,u1", "S8", "g"])
@pytest.mark.parametrize("offset", [0, 1])
def test_nearest_copies_any_type(dtype, offset):
    x = (random_array((3, 4, 5), "uint8") % 7).astype(dtype)
    moved = np.frombuffer(bytes(offset) + x.tobytes(), dtype, offset=offset).reshape(x.shape)
    assert_array_equal(
        rs.upsample_nearest3d(moved, scale=2), x.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    )


@pytest.mark.parametrize("leading", [(), (1,), (3, 1, 2)])
def test_leading_axes_are_a_batch(call, device, leading):
    x = to_device(random_array((*leading, *SHAPE[1:]), "float32"), device)
    result = to_host(call(x))
    for index in np.ndindex(leading):
        assert_array_equal(result[index], to_host(call(x[index])))


@pytest.mark.parametrize("leading", [(0,), (2, 0), (0, 3)])
def test_an_empty_batch(call, device, leading):
    x = to_device(np.empty((*leading, *SHAPE[1:]), np.float32), device)
    shape = (*leading, *call(np.zeros(SHAPE[1:], np.float32)).shape)
    result = call(x)
    assert (type(result), result.shape, result.dtype) == (type(x), shape, x.dtype)
    assert call(x, out=result) is result


def test_an_empty_batch_may_be_named(lib):
    x = np.empty((0, 3, 4), np.float32)
    for function in (lib.resize, lib.upsample_nearest3d):
        assert function(x, scale=(1, 2, 2)).shape == function(x, (0, 6, 8)).shape == (0, 6, 8)
    assert lib.resize_backward(x, (0, 1, 2), (1, 3, 2)).shape == (0, 1, 2)


def test_long_unchanged_axes_after_a_resized_one():
    x = np.arange(2, dtype=np.uint8).repeat(17 << 21).reshape(2, 17 << 10, 1 << 10, 2)
    result = rs.resize(x, (1, *x.shape[1:]), method="nearest")
    assert result.shape == (1, *x.shape[1:])
    assert result.all()


def test_out_of_any_strides(call, device):
    x = to_device(random_array(SHAPE, "float32"), device)
    expected = to_host(call(x))
    for name, out in strided_views(expected.shape, "float32", device).items():
        assert call(x, out=out) is out
        assert_array_equal(to_host(out), expected, name)


def test_outs_that_only_numpy_has(call):
    x = random_array(SHAPE, "float32")
    expected = call(x)
    for name, out in host_views(expected.shape, "float32").items():
        assert call(x.astype(out.dtype), out=out) is out
        assert_array_equal(out, expected, name)


def test_nothing_is_written_around_out(call, device):
    x = to_device(random_array(SHAPE, "uint8"), device)
    expected = to_host(call(x))
    framed = np.pad(expected, 1, constant_values=7)
    frame = to_device(np.full_like(framed, 7), device)
    call(x, out=frame[1:-1, 1:-1, 1:-1, 1:-1])
    assert_array_equal(to_host(frame), framed)


@pytest.mark.parametrize(("x_at", "out_at"), [(0, 0), (0, 50), (50, 0)])
@pytest.mark.parametrize("step", [1, -1, 2])
def test_out_may_overlap_the_input(call, device, x_at, out_at, step):
    memory = to_device(random_array(5000, "float32"), device)
    x = memory[x_at : x_at + np.prod(SHAPE)].reshape(SHAPE)
    expected = to_host(call(x))
    out = memory[out_at : out_at + expected.size * abs(step)][::step].reshape(expected.shape)
    assert_array_equal(to_host(call(x, out=out)), expected)


def test_out_is_checked(call, device):
    x = to_device(random_array(SHAPE, "float32"), device)
    good = call(x)
    before = to_host(good).copy()
    for error, message, out in [
        (ValueError, "shape", good[1:]),
        (ValueError, "shape", good[None]),
        (TypeError, "float32", good.view(np.int32)),
        (TypeError, "array", before.tolist()),
        (ValueError, "broadcast", broadcast(good[:1], good.shape)),
    ]:
        with pytest.raises(error, match=message):
            call(x + 1, out=out)
    assert_array_equal(to_host(good), before)


def test_a_read_only_out_is_refused(call):
    x = random_array(SHAPE, "float32")
    out = call(x)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        call(x, out=out)


class Foreign:
    """Another library's array: it speaks DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack(device):
    x = to_device(random_array(SHAPE, "float32"), device).swapaxes(2, 3)
    expected = to_host(rs.upfirdn2d(x, F, 2))
    result = rs.upfirdn2d(Foreign(x), Foreign(to_device(F, device)), 2)
    assert type(result) is type(x)
    assert_array_equal(to_host(result), expected)
    out = to_device(np.zeros_like(expected), device)
    rs.upfirdn2d(x, F, 2, out=Foreign(out))
    assert_array_equal(to_host(out), expected)


def test_a_filter_changed_in_place_is_not_stale(device):
    x, f = to_device(np.ones((2, 2), np.float32), device), to_device(np.ones((2, 2)), device)
    assert rs.upfirdn2d(x, f).item() == 4
    f *= 2
    assert rs.upfirdn2d(x, f).item() == 8


def test_threads_share_a_plan(device):
    inputs = [to_device(random_array((20, 30, 41), "float32", seed), device) for seed in range(16)]

    def enlarge(x):
        return to_host(rs.resize(x, (40, 60, 82)))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(enlarge, inputs))
    assert_array_equal(results, [enlarge(x) for x in inputs])
