"""Every way to spell an argument, and what is refused."""

import inspect
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import random_array

import resample_cli as rs

X = random_array((2, 4, 5, 6), "float32")
DOUBLED = X.repeat(2, 1).repeat(2, 2).repeat(2, 3)


@pytest.mark.parametrize(
    "scale",
    [2, 2.0, np.float32(2), np.uint8(2), Fraction(2), np.array(2.0), [2, 2.0, 2], np.full(3, 2.0)],
    ids=repr,
)
def test_forms_of_scale(scale):
    assert_array_equal(rs.upsample_nearest3d(X, scale=scale), DOUBLED)
    assert_array_equal(rs.upsample_nearest3d_backward(DOUBLED, X.shape, scale), 8 * X)


@pytest.mark.parametrize(
    "size", [(8, 10, 12), [8, 10, 12], range(8, 14, 2), np.array([8, 10, 12], np.uint8)], ids=repr
)
def test_forms_of_size(size):
    assert_array_equal(rs.upsample_nearest3d(X, size), DOUBLED)
    assert_array_equal(rs.resize(X, size, method=["nearest"]), DOUBLED)
    assert rs.resize_backward(X[0], size).shape == (8, 10, 12)


def test_a_lone_size_covers_three_axes():
    assert rs.upsample_nearest3d(X, 7).shape == (2, 7, 7, 7)


@pytest.mark.parametrize("function", [rs.resize, rs.upsample_nearest3d])
def test_size_wins_over_scale(function):
    assert_array_equal(function(X, (7, 9), (3, 3)), function(X, (7, 9)))


@pytest.mark.parametrize("tenth", [0.1, np.float32(0.1), Fraction(1, 10)], ids=repr)
def test_a_float_stands_for_its_simple_fraction(tenth):
    # Both outputs stand on a tie, which the floats' own values would put just below.
    assert rs.resize(np.arange(20), scale=[tenth], method="nearest").tolist() == [5, 15]


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ({"up": 2}, {"up": (2, 2)}),
        ({"down": np.int8(2)}, {"down": np.array([2, 2])}),
        ({"padding": 1}, {"padding": (1, 1, 1, 1)}),
        ({"padding": [2, -1]}, {"padding": (2, 2, -1, -1)}),
        ({"gain": 2, "flip_filter": 1}, {"gain": np.float32(2), "flip_filter": np.True_}),
    ],
)
def test_forms_of_upfirdn_options(short, full):
    assert_array_equal(rs.upfirdn2d(X, [1, 2], **short), rs.upfirdn2d(X, [1, 2], **full))


@pytest.mark.parametrize(
    "f",
    [(1, 2), np.array([1, 2], ">i2"), np.array([2, 1], "f2")[::-1], np.array([[1, 2], [2, 4]]).T],
    ids=repr,
)
def test_forms_of_filter(f):
    assert rs.upfirdn2d(np.array([[1, 10], [100, 1000]]), f).item() == 4 + 20 + 200 + 1000


def test_no_filter_only_spreads():
    assert rs.upfirdn2d(np.array([[1, 2]]), None, (2, 1)).tolist() == [[1, 0, 2, 0]]


HUGE_FILTER = np.broadcast_to(1.0, (10**6, 10**6))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "array, not list", lambda: rs.resize([1.0, 2.0], (4,))),
        (TypeError, "mask", lambda: rs.resize(np.ma.masked_less(X, 0), (4,))),
        (TypeError, "object", lambda: rs.upsample_nearest3d(X.astype(object), 2)),
        (TypeError, "no values", lambda: rs.upsample_nearest3d(np.zeros(3, "V0"), (2,))),
        (TypeError, "bool", lambda: rs.resize(X > 0, (4,))),
        (TypeError, "S3", lambda: rs.resize(X.astype("S3"), (9,), method="label")),
        (ValueError, "size or scale", lambda: rs.resize(X)),
        (ValueError, "size or scale", lambda: rs.upsample_nearest3d(X)),
        (ValueError, "size or scale", lambda: rs.resize(X, ())),
        (TypeError, "sequences", lambda: rs.resize(X, 4)),
        (TypeError, "sequences", lambda: rs.resize(X, scale=2)),
        (TypeError, "sequences", lambda: rs.resize(X, {3, 4})),
        (TypeError, "sequences", lambda: rs.resize(X, b"ab")),
        (TypeError, "whole", lambda: rs.resize(X, (4.0, 4))),
        (ValueError, "at least 1", lambda: rs.resize(X, (0, 4))),
        (ValueError, "5 axes", lambda: rs.resize(X, (2,) * 5)),
        (ValueError, "three axes", lambda: rs.upsample_nearest3d(X, (2,) * 4)),
        (ValueError, "3 axes", lambda: rs.upsample_nearest3d(X[0, 0], scale=2)),
        (ValueError, "more values", lambda: rs.resize(X, range(10**30))),
        (ValueError, "empty", lambda: rs.resize(X[..., :0], (4,))),
        (ValueError, "empty", lambda: rs.upfirdn2d(X[..., :0], [1], padding=1)),
        (ValueError, "above 0", lambda: rs.resize(X, scale=(-1,))),
        (ValueError, "finite", lambda: rs.resize(X, scale=(math.nan,))),
        (ValueError, "finite", lambda: rs.resize(X, scale=(math.inf,))),
        (TypeError, "real numbers", lambda: rs.resize(X, scale=("2",))),
        (ValueError, "leaves nothing", lambda: rs.resize(X, scale=(0.1,))),
        (ValueError, "limit", lambda: rs.resize(X, scale=(1e300,))),
        (ValueError, "limit", lambda: rs.resize(X, (2**24,) * 3)),
        (ValueError, "limit", lambda: rs.resize(X, (2**24,), method="spline")),
        (ValueError, "limit", lambda: rs.upsample_nearest3d(X, 10**5)),
        (ValueError, "no method", lambda: rs.resize(X, (4,), method="bilinear")),
        (TypeError, "name", lambda: rs.resize(X, (4,), method=None)),
        (ValueError, "each of 3", lambda: rs.resize(X, (4, 4, 4), method=("area", "area"))),
        (ValueError, "alone", lambda: rs.resize(X, (4, 4), method=("label", "area"))),
        (ValueError, "last three", lambda: rs.resize(X, (3,) * 4, method="label")),
        (ValueError, "align", lambda: rs.resize(X, (4,), align=True)),
        (TypeError, "antialias", lambda: rs.resize(X, (4,), antialias="no")),
        (ValueError, "no backward", lambda: rs.resize_backward(X, X.shape, method="label")),
        (ValueError, "whole shape", lambda: rs.resize_backward(X, (5, 6))),
        (ValueError, "negative", lambda: rs.resize_backward(X, (2, 4, -1, 6))),
        (ValueError, "limit", lambda: rs.resize_backward(X, (2, 4, 5, 10**30))),
        (ValueError, "limit", lambda: rs.upsample_nearest3d_backward(X, (2, 4, 5, 10**8))),
        (ValueError, "grad has", lambda: rs.resize_backward(X, (2, 4, 5, 4), (2,))),
        (ValueError, "grad has", lambda: rs.upsample_nearest3d_backward(X, (3, 4, 5, 6))),
        (ValueError, "grad has", lambda: rs.upfirdn2d_backward(X, [1, 1], X.shape)),
        (ValueError, "2 axes", lambda: rs.upfirdn2d(X[0, 0, 0], [1])),
        (ValueError, "factor", lambda: rs.upfirdn2d(X, [1], up=0)),
        (ValueError, "factor", lambda: rs.upfirdn2d(X, [1], down=10**9)),
        (ValueError, "x, y", lambda: rs.upfirdn2d(X, [1], up=(1, 1, 1))),
        (TypeError, "whole", lambda: rs.upfirdn2d(X, [1], up=1.5)),
        (ValueError, "not 3 numbers", lambda: rs.upfirdn2d(X, [1], padding=(1, 1, 1))),
        (ValueError, "limit", lambda: rs.upfirdn2d(X, [1], padding=10**20)),
        (ValueError, "limit", lambda: rs.upfirdn2d(X, [1], padding=2**22)),
        (ValueError, "7 taps", lambda: rs.upfirdn2d(X, [1] * 7)),
        (ValueError, "empty", lambda: rs.upfirdn2d(X, [])),
        (ValueError, "finite", lambda: rs.upfirdn2d(X, [1, math.inf])),
        (TypeError, "real", lambda: rs.upfirdn2d(X, [1j])),
        (TypeError, "real", lambda: rs.upfirdn2d(X, "box")),
        (ValueError, "2-D", lambda: rs.upfirdn2d(X, np.ones((1, 1, 1)))),
        (ValueError, "limit", lambda: rs.upfirdn2d(X, HUGE_FILTER)),
        (ValueError, "limit", lambda: rs.upfirdn2d(X, range(10**30))),
        (ValueError, "gain", lambda: rs.upfirdn2d(X, [1], gain=10**400)),
        (ValueError, "gain", lambda: rs.upfirdn2d(X, [1e200], gain=1e200)),
        (TypeError, "gain", lambda: rs.upfirdn2d(X, [1], gain="auto")),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()


ODD_VALUES = st.sampled_from(
    [
        *(None, True, -1, 0, 1, 2, 3, 2**31, 2**63, -(10**400), 10**400),
        *(0.5, 1e-320, 1e308, math.nan, -math.inf, 1j, Fraction(1, 10**400)),
        *("", "area", "label", "origin", b"\2", {}, {2}, object(), len),
        *(np.uint8(2), np.float16(6e4), np.array(2), np.ones((2, 2)), np.array([]), X.copy()),
    ]
)
VALID = {"x": X, "grad": X, "input_shape": X.shape, "f": [1], "scale": (1, 1)}
VALID |= {"matrix": np.eye(3), "coordinates": [[1], [2]]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function_name", sorted(set(rs.__all__) - {"set_threads"}))
@settings(max_examples=200)
@given(data=st.data())
def test_nonsense_is_a_value_or_type_error(function_name, data):
    function = getattr(rs, function_name)
    names = list(inspect.signature(function).parameters)
    valid = {name: VALID[name] for name in names if name in VALID}
    name = data.draw(st.sampled_from(names))
    value = data.draw(ODD_VALUES | st.lists(ODD_VALUES, max_size=4))
    try:
        result = function(**valid | {name: value})
    except (ValueError, TypeError):
        return
    assert isinstance(result, np.ndarray)
