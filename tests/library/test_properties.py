"""What holds for any arguments."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from support import random_array

LINEAR_METHODS = st.sampled_from(["nearest", "linear", "cubic", "lanczos", "spline", "area"])
LENGTHS = st.integers(1, 9)
LEADING = st.lists(st.integers(1, 3), max_size=2)


@pytest.fixture
def for_all(device):
    """Run the decorated check at once. On a GPU most examples compile a kernel, so try fewer."""
    examples = settings(max_examples=100 if device == "cpu" else 10)
    return lambda strategy: lambda check: examples(given(strategy)(check))()


@st.composite
def grids(draw, most_axes):
    """An input shape, and `size` or `scale` as keywords."""
    lengths = draw(st.lists(LENGTHS, min_size=1, max_size=most_axes))
    if draw(st.booleans()):
        goal = {"size": [draw(st.just(n) | LENGTHS) for n in lengths]}
    else:
        goal = {"scale": [draw(st.floats(1 / n, 2.5)) for n in lengths]}
    return (*draw(LEADING), *lengths), goal


@st.composite
def resizes(draw):
    shape, goal = draw(grids(4))
    (count,) = map(len, goal.values())
    options = {
        "method": draw(LINEAR_METHODS | st.tuples(*[LINEAR_METHODS] * count)),
        "align": draw(st.sampled_from(["center", "origin", "corners"])),
        "antialias": draw(st.booleans()),
    }
    return shape, goal, options


@st.composite
def upfirdns(draw):
    lengths, factors = (draw(LENGTHS), draw(LENGTHS)), st.tuples(*[st.integers(1, 4)] * 2)
    f = random_array(draw(st.lists(st.integers(1, 6), min_size=1, max_size=2)), float, 2)
    up, down, padding = draw(factors), draw(factors), []
    for length, factor, taps in zip(lengths, up, (f.shape[-1], f.shape[0]), strict=True):
        before = draw(st.integers(-5, 8))
        padding += [before, max(draw(st.integers(-5, 8)), taps - length * factor - before)]
    options = (up, down, padding, draw(st.booleans()), draw(st.sampled_from([1.0, -2.5])))
    return (*draw(LEADING), *lengths[::-1]), f, options


def assert_adjoint(shape, forward, backward):
    x = random_array(shape, float)
    ax = forward(x)
    y = random_array(ax.shape, float, 1)
    aty = backward(y)
    assert aty.shape == x.shape
    assert np.vdot(ax, y) == pytest.approx(np.vdot(x, aty), abs=1e-12 * (1 + np.abs(ax * y).sum()))


def test_nearest3d_backward_is_the_adjoint(lib, for_all):
    @for_all(grids(3))
    def check(case):
        shape, goal = case
        assert_adjoint(
            shape,
            lambda x: lib.upsample_nearest3d(x, **goal),
            lambda y: lib.upsample_nearest3d_backward(y, shape, goal.get("scale")),
        )


def test_resize_backward_is_the_adjoint(lib, for_all):
    @for_all(resizes())
    def check(case):
        shape, goal, options = case
        assert_adjoint(
            shape,
            lambda x: lib.resize(x, **goal, **options),
            lambda y: lib.resize_backward(y, shape, goal.get("scale"), **options),
        )


def test_upfirdn2d_backward_is_the_adjoint(lib, for_all):
    @for_all(upfirdns())
    def check(case):
        shape, f, options = case
        assert_adjoint(
            shape,
            lambda x: lib.upfirdn2d(x, f, *options),
            lambda y: lib.upfirdn2d_backward(y, f, shape, *options),
        )


def test_upfirdn2d_is_as_defined(lib, for_all):
    @for_all(upfirdns())
    def check(case):
        shape, f, options = case
        x = random_array(shape, float)
        exact = reference.upfirdn(x, f, *options)
        reference.assert_rounds_to(lib.upfirdn2d(x, f, *options), exact, scale=100)


def test_resize_is_as_defined(lib, for_all):
    @for_all(resizes().filter(lambda case: "size" in case[1]))
    def check(case):
        shape, goal, options = case
        x = random_array(shape, float)
        exact = reference.resize(x, **goal, **options)
        reference.assert_rounds_to(lib.resize(x, **goal, **options), exact, scale=10)


def test_constants_stay_constant(lib, for_all):
    levels = [np.uint8(255), np.int16(-32768), np.uint16(65534), np.uint32(2**32 - 2)]

    @for_all(st.tuples(resizes(), st.sampled_from([*levels, np.float16(0.1)])))
    def check(case):
        (shape, goal, options), level = case
        assert (lib.resize(np.full(shape, level), **goal, **options) == level).all()


def test_an_unchanged_axis_is_exact(lib, for_all):
    @for_all(
        st.tuples(LINEAR_METHODS, st.permutations([(4, 4), (5, 8), (7, 3)]), st.integers(0, 3))
    )
    def check(case):
        method, axes, plane = case
        shape, size = zip(*axes, strict=True)
        axis = shape.index(4)
        x = random_array(shape, "float32")
        others = (*[slice(None)] * axis, np.arange(4) != plane)
        spoiled = x.copy()
        spoiled[others] = np.nan
        clean, kept = (lib.resize(a, size, method=method).take(plane, axis) for a in (x, spoiled))
        assert kept.tobytes() == clean.tobytes()
        exact = reference.resize(x.take(plane, axis), clean.shape, method)
        reference.assert_rounds_to(clean, exact)


@pytest.mark.parametrize("align", ["center", "origin", "corners"])
@pytest.mark.parametrize("method", ["linear", "cubic", "lanczos", "spline", "area", "label"])
def test_an_unchanged_array_keeps_every_bit(lib, method, align):
    x = random_array((3, 1, 200), "uint64")
    for array in (x, x.view(np.float32)):
        result = lib.resize(array, array.shape, method=method, align=align)
        assert result.tobytes() == array.tobytes()
        assert not np.shares_memory(result, array)


def test_label_gives_only_labels_that_were_there(lib, for_all):
    @for_all(grids(3))
    def check(case):
        shape, goal = case
        x = random_array(5, "int64")[random_array(shape, "uint8") % 5]
        assert np.isin(lib.resize(x, **goal, method="label"), x).all()
