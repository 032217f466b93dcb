"""The six functions against the definitions, and against values worked out by hand."""

import math
from fractions import Fraction

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from support import FLOATS, INTEGERS, random_array

SUMMING = ["linear", "cubic", "lanczos", "spline", "area"]
ALIGNS = ["center", "origin", "corners"]
COMPLEX = ["complex64", "complex128"]
FILTER_1D = np.array([0.1, 0.4, 0.3, 0.2])
FILTER_2D = np.array([[0.1, 0.2, -0.05], [0.3, 0.0, 0.25]])


def values(shape, dtype):
    if dtype in COMPLEX:
        return (random_array(shape, float) + 1j * random_array(shape, float, 1)).astype(dtype)
    return random_array(shape, dtype)


def random_bits(shape, dtype):
    """Among floats, these include NaNs with payloads and denormals."""
    return random_array((*shape[:-1], shape[-1] * np.dtype(dtype).itemsize), "uint8").view(dtype)


def adjoint_of(function, shape, grad):
    """The transpose of a reference function, from its answer to every unit input."""
    columns = function(np.eye(math.prod(shape)).reshape(-1, *shape))
    return np.tensordot(columns, grad.astype(np.result_type(grad, float)), grad.ndim).reshape(shape)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS + COMPLEX)
def test_nearest_copies_bits(lib, dtype):
    x, size = random_bits((2, 3, 5, 70), dtype), (5, 4, 99)
    assert lib.upsample_nearest3d(x, size).tobytes() == reference.up3d(x, size).tobytes()
    expected = reference.resize(x, size, "nearest")
    assert lib.resize(x, size, method="nearest").tobytes() == expected.tobytes()


@pytest.mark.parametrize("scale", ["2 2 2", "1 3/2 7/3", "1/2 29/100 11/10", "3 41", "5/4"])
def test_nearest3d_by_scale(lib, scale):
    x, exact = random_array((2, 4, 10, 9), "int16"), [Fraction(s) for s in scale.split()]
    actual = lib.upsample_nearest3d(x, scale=[float(s) for s in exact])
    assert_array_equal(actual, reference.up3d(x, scale=exact))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS + COMPLEX)
def test_sums_in_every_type(lib, dtype):
    x = values((2, 4, 6, 7), dtype)
    exact = reference.resize(x, (5, 4, 11), "cubic")
    reference.assert_rounds_to(lib.resize(x, (5, 4, 11), method="cubic"), exact)
    exact = reference.upfirdn(x, FILTER_2D, (2, 2), pad=(1, 1, 1, 1))
    reference.assert_rounds_to(lib.upfirdn2d(x, FILTER_2D, 2, padding=1), exact)


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("align", ALIGNS)
@pytest.mark.parametrize("method", ["nearest", *SUMMING, "label"])
def test_resize(lib, method, align, antialias):
    x, size = random_array((2, 1, 11, 6), "float32"), (2, 4, 13)
    if method == "label":
        x = np.floor(x)
    actual = lib.resize(x, size, method=method, align=align, antialias=antialias)
    reference.assert_rounds_to(actual, reference.resize(x, size, method, align, antialias))


@pytest.mark.parametrize("align", ALIGNS)
def test_a_scale_sets_the_step(lib, align):
    x, steps = random_array((10, 7), "float32"), [Fraction(100, 35), Fraction(10, 11)]
    exact = reference.resize(x, (3, 7), align=align, steps=steps)
    reference.assert_rounds_to(lib.resize(x, scale=(0.35, 1.1), align=align), exact)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((7,), (12,)),
        ((2, 3, 2, 1, 5, 4), (3, 9)),
        ((5, 6, 3), (8, 4, 3)),
        ((4, 5, 6, 2), (3, 8, 4, 2)),
        ((4, 5, 6, 7), (3, 8, 4, 7)),
        ((3, 2, 3, 4), (5, 2, 3, 4)),
        ((3, 2, 3, 4), (5, 2, 3, 6)),
        ((2, 3, 2, 3, 4, 5), (4, 3, 2, 3, 7)),
        ((2, 3, 2, 3, 2, 3, 2), (3, 2, 3, 2, 3, 2, 3)),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_any_axes_round_once(lib, shape, size, dtype):
    x = random_array(shape, dtype)
    reference.assert_rounds_to(lib.resize(x, size), reference.resize(x, size))
    assert_array_equal(lib.resize(x, size, method="nearest"), reference.resize(x, size, "nearest"))


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
@pytest.mark.parametrize(
    "method",
    [
        ("nearest", "spline", "spline"),
        ("area", "nearest", "nearest", "nearest"),
        ("nearest", "lanczos", "area", "linear"),
    ],
)
def test_a_method_for_each_axis(lib, method, dtype):
    x, size = random_array((3, 4, 5, 6), dtype), (2, 7, 8, 4)[-len(method) :]
    exact = reference.resize(x, size, method)
    reference.assert_rounds_to(lib.resize(x, size, method=method), exact)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
@pytest.mark.parametrize("size", [(7, 4, 5), (9, 3, 3), (9, 6, 3)])
def test_label(lib, size, dtype):
    x = (random_array((2, 4, 6, 3), "uint8") % 3).astype(dtype)
    assert_array_equal(lib.resize(x, size, method="label"), reference.resize(x, size, "label"))


UPFIRDN_CASES = [
    ((1, 1), (1, 1), (0, 0, 0, 0), False, 1.0),
    ((2, 3), (1, 1), (2, 1, 0, 3), False, 6.0),
    ((1, 1), (3, 2), (1, 2, 2, 1), True, -0.5),
    ((3, 2), (2, 3), (-2, 9, 7, -1), True, 2.0),
]


@pytest.mark.parametrize("f", [FILTER_1D, FILTER_2D], ids=["1-D", "2-D"])
@pytest.mark.parametrize("case", UPFIRDN_CASES)
def test_upfirdn2d_and_its_backward(lib, f, case):
    x = random_array((2, 6, 7), "float32")
    exact = reference.upfirdn(x, f, *case)
    reference.assert_rounds_to(lib.upfirdn2d(x, f, *case), exact)
    grad = random_array(exact.shape, "float32", 1)
    exact = adjoint_of(lambda x: reference.upfirdn(x, f, *case), x.shape, grad)
    reference.assert_rounds_to(lib.upfirdn2d_backward(grad, f, x.shape, *case), exact)


@pytest.mark.parametrize("dtype", [*FLOATS, "int16", "complex64"])
def test_backward_types(lib, dtype):
    shape, grad = (2, 3, 7, 4), values((2, 5, 3, 9), dtype)
    exact = adjoint_of(lambda x: reference.up3d(x, (5, 3, 9)), shape, grad)
    reference.assert_rounds_to(lib.upsample_nearest3d_backward(grad, shape), exact)
    exact = adjoint_of(lambda x: reference.resize(x, (5, 3, 9)), shape, grad)
    reference.assert_rounds_to(lib.resize_backward(grad, shape), exact)


def test_half_precision_is_summed_wide(lib):
    # A float16 sum of ones stalls at 2048.
    ones = np.ones((16, 16, 16), np.float16)
    assert lib.upsample_nearest3d_backward(ones, (1, 1, 1)).item() == 4096
    assert lib.resize_backward(ones, (1, 1, 1)).item() == 4096
    plane = ones.reshape(64, 64)
    assert lib.upfirdn2d(plane, np.ones((64, 64))).item() == 4096
    assert lib.upfirdn2d_backward(plane, np.ones((64, 64)), (1, 1), padding=63).item() == 4096
    # Either pass alone would overflow float16.
    assert lib.upfirdn2d(np.array([[6e4, 6e4], [-6e4, -6e4]], np.float16), [1, 1]).item() == 0
    assert lib.upfirdn2d(np.array([[6e4, -6e4], [6e4, -6e4]], np.float16), [1, 1]).item() == 0


def test_nearest_is_centred(lib):
    assert lib.resize(np.array([0, 1, 2]), (4,), method="nearest").tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize("number", [float, np.float32, lambda s: float(np.float32(s))])
@pytest.mark.parametrize(("scale", "length"), [(0.29, 29), (1.1, 110), (1.15, 115), (0.999, 99)])
def test_rounding_loses_no_voxel(lib, number, scale, length):
    x = np.zeros(100, np.float32)
    assert lib.resize(x, scale=[number(scale)]).shape == (length,)
    assert lib.upsample_nearest3d(x, scale=[number(scale)]).shape == (length,)


def test_a_whole_factor_gives_even_blocks(lib):
    x = np.arange(2, dtype=np.float32)
    assert_array_equal(lib.upsample_nearest3d(x, (82,)), x.repeat(41))
    assert_array_equal(lib.upsample_nearest3d(x, scale=(41,)), x.repeat(41))


@pytest.mark.parametrize("method", ["nearest", "label"])
def test_large_labels_survive(lib, method):
    x = np.array([16777217, 614454277], np.uint32)
    assert_array_equal(lib.resize(x, (6,), method=method), x.repeat(3))


def test_cubic_does_not_wrap_around(lib):
    x = np.array([0, 65535], np.uint16).repeat(4)
    edge = lib.resize(x, scale=(2,), method="cubic")[5:11]
    assert edge.tolist() == [0, 0, 13312, 52223, 65535, 65535]


def test_a_nan_reaches_only_its_taps(lib):
    x = np.ones(8, np.float32)
    x[3] = np.nan
    assert np.flatnonzero(np.isnan(lib.resize(x, scale=(3,)))).tolist() == [8, 9, 10, 11, 12]


def test_a_zero_in_the_filter_spreads_no_nan(lib):
    x = np.array([[1, np.nan, 2]], np.float32)
    assert lib.upfirdn2d(x, [[1, 0, 1]]).tolist() == [[3]]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_lanczos_keeps_the_last_row(lib, dtype):
    result = lib.resize(np.full((72, 110), 1000, dtype), (40, 51), method="lanczos")
    reference.assert_rounds_to(result, np.full((40, 51), 1000.0))
