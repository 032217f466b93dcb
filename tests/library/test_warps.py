"""`affine` and `sample`, against SciPy and the definitions, and what a call costs."""

import math
import tracemalloc

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import FLOATS, INTEGERS, random_array, to_device, to_host

import resample_cli as rs
from resample_cli.backends.cpu import CpuKernel
from resample_cli.library import plan_cache

METHODS = ["nearest", "linear", "cubic", "lanczos", "spline", "label"]
ORDERS = {"nearest": 0, "linear": 1, "spline": 3}
SHAPE, SIZE = (9, 11, 14), (6, 13, 10)
each_rank = pytest.mark.parametrize("axes", [2, 3])


def tilt(axes=3, seed=0, shift=0):
    matrix = np.eye(axes + 1)
    matrix[:axes] += random_array((axes, axes + 1), float, seed) / 7
    matrix[:axes, -1] += shift
    return matrix


def positions(matrix, size):
    return np.tensordot(matrix[:-1], [*np.indices(size), np.ones(size)], 1)


def inside(points, shape):
    return ((points.T >= -0.5) & (np.subtract(shape, 0.5) > points.T)).all(axis=-1).T


def by_scipy(x, points, method, fill=0):
    """SciPy has no mode that both holds the edge for half a voxel and fills beyond it."""
    values = ndimage.map_coordinates(x, points, order=ORDERS[method], mode="nearest")
    return np.where(inside(points, x.shape), values, fill)


@each_rank
@pytest.mark.parametrize("method", ORDERS)
def test_affine_is_scipys(lib, axes, method):
    shape, size, matrix = SHAPE[-axes:], SIZE[-axes:], tilt(axes)
    x, within = random_array((2, *shape), "f4"), inside(positions(matrix, size), shape)
    assert 0.3 < within.mean() < 0.95
    rule = {"output_shape": size, "order": ORDERS[method], "mode": "nearest"}
    expected = [np.where(within, ndimage.affine_transform(v, matrix, **rule), -3) for v in x]
    assert_allclose(lib.affine(x, matrix, size, method=method, fill=-3), expected, atol=2e-5)


@each_rank
@pytest.mark.parametrize("method", ORDERS)
@pytest.mark.parametrize("size", [(1,), (50,), (4, 1, 9), (2, 3, 2, 3, 4)])
def test_sample_is_scipys(lib, device, axes, method, size):
    x = random_array((2, *SHAPE[-axes:]), "f4")
    points = np.random.default_rng(0).uniform(-1, SHAPE[-axes:], (*size, axes))
    points = np.moveaxis(points, -1, 0)
    result = lib.sample(x, to_device(points, device), method=method, fill=7)
    assert_allclose(result, [by_scipy(v, points, method, 7) for v in x], atol=2e-5)


@pytest.mark.parametrize("method", METHODS)
def test_both_follow_the_definition(lib, method):
    x, matrix, size = random_array((5, 6, 7), "u1") % 4, tilt(), (3, 5, 6)
    x = x if method == "label" else x.astype(float)
    expected = reference.warp(x, matrix, size, method, fill=9)
    # The definition's spline is that of `resize`, which is cut off sooner.
    atol = 1e-3 if method == "spline" else 1e-7
    assert_allclose(lib.affine(x, matrix, size, method=method, fill=9), expected, atol=atol)
    assert_allclose(
        lib.sample(x, positions(matrix, size), method=method, fill=9), expected, atol=atol
    )


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "complex64", "complex128"])
@pytest.mark.parametrize("method", ["linear", "spline"])
def test_every_type_is_summed(lib, dtype, method):
    values = random_array((2, *SHAPE), "u1") % 64 + 32.0
    is_complex = np.dtype(dtype).kind == "c"
    x, fill = (values[0] + 1j * values[1], 2 - 3j) if is_complex else (values[0], 2)
    exact = by_scipy(x, positions(tilt(), SIZE), method, fill)
    result = lib.affine(x.astype(dtype), tilt(), SIZE, method=method, fill=fill)
    atol = 0.501 if dtype in INTEGERS else 0.04 if dtype == "float16" else 1e-3
    assert_allclose(result, exact, rtol=0, atol=atol)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", *FLOATS, "complex64", "complex128"])
@pytest.mark.parametrize("method", ["nearest", "label"])
def test_every_type_is_picked(lib, dtype, method):
    x, size = random_array((5, 6, 7), "u1") % 2, (3, 5, 6)
    expected = reference.warp(x, tilt(), size, method, fill=1).astype(dtype)
    assert_array_equal(lib.affine(x.astype(dtype), tilt(), size, method=method, fill=1), expected)


@pytest.mark.parametrize(
    ("dtype", "fill"), [("U2", "no"), ("M8[s]", "NaT"), ("u1,u1,u1", (1, 2, 3))]
)
def test_nearest_copies_what_is_no_number(dtype, fill):
    x = np.arange(1, 7).reshape(2, 3).astype(dtype)
    for options, outside in (({}, np.zeros((), dtype)), ({"fill": fill}, np.array(fill, dtype))):
        result = rs.sample(x, [[1, 5], [2, 0]], method="nearest", **options)
        assert result.tobytes() == x[1, 2:].tobytes() + outside.tobytes()


@pytest.mark.parametrize(
    ("dtype", "fill", "stored"),
    [
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("int64", -(2**62) - 1, -(2**62) - 1),
        ("int16", np.float32(2.5), 2),
        ("float32", math.nan, math.nan),
        ("float16", -math.inf, -math.inf),
        ("bool", True, True),
    ],
)
def test_the_fill(lib, dtype, fill, stored):
    outside = [[-0.51, 1.5, math.nan, math.inf, -1e30], [0] * 5]
    result = lib.sample(np.zeros((2, 2), dtype), outside, method="label", fill=fill)
    assert_array_equal(result, np.full(5, stored, dtype))


def test_affine_snaps_only_noise_and_sample_nothing(lib):
    x, turn = random_array((8, 8), float), math.pi / 2
    x[3, 3] = math.nan
    matrix = [
        [math.cos(turn), math.sin(turn), 1e-7],
        [-math.sin(turn), math.cos(turn), 7],
        [0, 0, 1],
    ]
    assert_array_equal(lib.affine(x, matrix), np.rot90(x))
    ramp = np.arange(4.0)[None]
    assert_allclose(
        lib.affine(ramp, np.eye(3) + 1e-5 * np.eye(3, k=1) * [0, 0, 1])[0, 0], 1e-5, 1e-3
    )
    assert_allclose(lib.sample(ramp, [0, 1e-7]), 1e-7, 1e-2)


@each_rank
@pytest.mark.parametrize("channels", [(), (3,), (2, 2)])
@pytest.mark.parametrize(
    ("method", "dtype"), [("linear", "f4"), ("spline", "c8"), ("nearest", "c16")]
)
def test_each_item_has_its_own_matrix(lib, axes, channels, method, dtype):
    x, size = random_array((4, *channels, *SHAPE[-axes:]), dtype), SIZE[-axes:]
    matrices = np.array([tilt(axes, seed) for seed in range(4)])
    result = lib.affine(x, matrices, size, method=method, fill=5)
    for index in np.ndindex(4, *channels):
        expected = by_scipy(x[index], positions(matrices[index[0]], size), method, 5)
        assert_allclose(result[index], expected, atol=2e-5)


def test_an_empty_stack_and_no_points(lib):
    assert lib.affine(np.ones((0, 2, 4, 4)), np.ones((0, 3, 3))).shape == (0, 2, 4, 4)
    assert lib.sample(np.ones((2, 4, 4)), np.ones((2, 0, 5)), method="spline").shape == (2, 0, 5)


def test_matrices_and_coordinates_in_any_form(lib, device):
    x = random_array((2, 5, 5), "f4")
    swap = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]])
    there = to_device(swap.astype("f2"), device)
    for matrix in (swap, swap.tolist(), there, [there, there], swap.astype(">f8").T):
        assert_array_equal(lib.affine(x, matrix), x.swapaxes(1, 2))
    grid = np.indices((5, 5))[::-1]
    forms = [to_device(grid.astype(dtype), device) for dtype in ("u1", "i8", "f2", "f4")]
    for coordinates in (*forms, tuple(forms[0]), grid.tolist(), grid.astype(">f4")):
        assert_array_equal(lib.sample(x, coordinates), x.swapaxes(1, 2))
    assert lib.sample(x[0], [3, 4]).tolist() == x[0, 3, 4]


def test_coordinates_of_any_strides(device):
    x = to_device(random_array(SHAPE, "f4"), device)
    memory = to_device(np.random.default_rng(0).uniform(0, 8, (3, 3, 4, 3, 6)), device)
    views = [memory.T[:3], memory.swapaxes(0, 1), memory[::-1, :, ::-1], memory[..., ::2]]
    for view in (*views, np.broadcast_to(memory[:, :1], memory.shape)):
        expected = by_scipy(to_host(x), to_host(view), "linear")
        assert_allclose(to_host(rs.sample(x, view)), expected, atol=1e-5)


def test_out_may_be_the_coordinates(device):
    x, points = random_array((2, 9, 9), float), np.random.default_rng(0).uniform(0, 8, (2, 40, 40))
    memory = to_device(points.copy(), device)
    rs.sample(to_device(x, device), memory, out=memory)
    assert_allclose(to_host(memory), [by_scipy(v, points, "linear") for v in x], atol=1e-8)


LARGE, PATCH = (70, 120, 130), (5, 6, 7)
CORNERS = [(30, 50, 60), (-3, -2, -4), (67, 116, 125), (-90, 50, 60), (30, 50, 900)]


@pytest.fixture(scope="module")
def large():
    return random_array(LARGE, "f4")


@pytest.mark.parametrize(("method", "order"), [("spline", "C"), ("linear", "F"), ("nearest", "F")])
def test_patches_of_a_large_volume(device, large, method, order):
    x = to_device(np.array(large, order=order), device)
    matrices = np.array([tilt(shift=corner) for corner in CORNERS])
    points = np.stack([positions(matrix, PATCH) for matrix in matrices], axis=1)
    expected = by_scipy(large, points, method, 4)
    options = {"method": method, "fill": 4}
    for matrix, own, exact in zip(matrices, points.swapaxes(0, 1), expected, strict=True):
        assert_allclose(to_host(rs.affine(x, matrix, PATCH, **options)), exact, atol=2e-5)
        own[1, 0, 0, 0] = math.nan
        result = to_host(rs.sample(x, own, **options)).ravel()
        assert_allclose(result, [4, *exact.ravel()[1:]], atol=2e-5)
    assert (to_host(rs.sample(x, np.full((3, 2), math.nan), **options)) == 4).all()
    batch = np.broadcast_to(x, (len(matrices), 2, *LARGE))
    result = to_host(rs.affine(batch, matrices, PATCH, **options))
    assert_allclose(result, np.stack([expected] * 2, axis=1), atol=2e-5)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["nearest", "linear", "spline", "label"])
@pytest.mark.parametrize("dtype", ["i2", "f4", ">f4", "c8"])
@pytest.mark.parametrize("order", "CF")
def test_a_patch_takes_no_pass_over_the_volume(method, dtype, order):
    x = np.zeros((2, 200, 200, 200), dtype, order)
    matrices = np.array([tilt(shift=20), tilt(shift=170)])
    points = positions(matrices[0], PATCH)
    assert peak_bytes(lambda: rs.affine(x, matrices, PATCH, method=method)) < 2 << 20
    assert peak_bytes(lambda: rs.sample(x, points, method=method)) < 2 << 20


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_coordinates_are_not_copied(dtype):
    x, grids = np.ones(SHAPE, "u1"), np.ones((4, 3, 60, 50, 40), dtype)
    for points in (grids.swapaxes(0, 1), grids[0].T[:3], np.moveaxis(grids[..., :3], -1, 0)):
        assert peak_bytes(lambda points=points: rs.sample(x, points)) < points.nbytes / 4


def test_a_batch_is_one_launch(monkeypatch, large):
    launches, launch = [], CpuKernel.__call__
    monkeypatch.setattr(CpuKernel, "__call__", lambda *a: launches.append(1) or launch(*a))
    matrices = [tilt(shift=corner) for corner in CORNERS]
    rs.affine(np.zeros((len(matrices), 2, *LARGE), "f4"), matrices, PATCH)
    assert len(launches) == 1


def test_new_matrices_build_no_tables_and_evict_no_plans(monkeypatch, large):
    rs.affine(large, tilt(), PATCH, method="spline")
    plans, built, build = set(plan_cache._plans), [], CpuKernel.__init__
    monkeypatch.setattr(
        CpuKernel, "__init__", lambda *a: built.append(type(a[2]).__name__) or build(*a)
    )
    for seed in range(5):
        rs.affine(large, tilt(seed=seed, shift=9 * seed), PATCH, method="spline")
        rs.sample(large, np.ones((3, seed + 1)), method="spline")
    assert set(built) == {"Warp"} and set(plan_cache._plans) == plans


X, EYE, AT = np.ones((2, 4, 5, 6), "u1"), np.eye(4), np.ones((3, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "3x3 for 2-D", lambda: rs.affine(X, EYE[:3])),
        (ValueError, "3x3 for 2-D", lambda: rs.affine(X, EYE[None, None])),
        (ValueError, "one shape", lambda: rs.affine(X, [[1, 0], [1]])),
        (TypeError, "real", lambda: rs.affine(X, EYE * 1j)),
        (ValueError, "last row", lambda: rs.affine(X, np.eye(3)[::-1])),
        (ValueError, "stack of 3", lambda: rs.affine(X, [EYE] * 3)),
        (ValueError, "stack of 4", lambda: rs.affine(X[0], [EYE] * 4)),
        (ValueError, "finite", lambda: rs.affine(X, EYE * math.nan)),
        (ValueError, "too far", lambda: rs.affine(X, np.diag([1, 1, 1e9, 1]))),
        (ValueError, "too far", lambda: rs.affine(X, np.diag([1, 1, 1e308, 1]))),
        (ValueError, "3 axes", lambda: rs.affine(X[0, 0], EYE)),
        (ValueError, "empty", lambda: rs.affine(X[..., :0], EYE, (1, 1, 1))),
        (ValueError, "3 values", lambda: rs.affine(X, EYE, (4, 4))),
        (ValueError, "from 1", lambda: rs.affine(X, EYE, (4, 0, 4))),
        (ValueError, "limit", lambda: rs.affine(X, EYE, (2**20,) * 3)),
        (ValueError, "one of nearest", lambda: rs.affine(X, EYE, method="area")),
        (TypeError, "weighed", lambda: rs.affine(X > 0, EYE)),
        (ValueError, "cannot hold", lambda: rs.affine(X, EYE, fill=-1)),
        (ValueError, "cannot hold", lambda: rs.affine(X, EYE, fill=math.nan)),
        (TypeError, "one number", lambda: rs.affine(X, EYE, fill="edge")),
        (TypeError, "real", lambda: rs.affine(X * 1.0, EYE, fill=1j)),
        (ValueError, "2 or 3 entries", lambda: rs.sample(X, np.ones((5, 3)))),
        (ValueError, "one shape", lambda: rs.sample(X, [AT, AT[0]])),
        (TypeError, "real", lambda: rs.sample(X, AT > 0)),
        (TypeError, "mask", lambda: rs.sample(X, np.ma.masked_equal(AT, 1))),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()
