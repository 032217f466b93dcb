"""Each back end against the definitions, and its tiles against its whole."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import reference
from scipy import ndimage
from support import FLOATS, INTEGERS, backend_for, random_array, to_device, to_host

from resample_cli.backends.base import Place
from resample_cli.core import boxes
from resample_cli.core.affine import warp_operation
from resample_cli.core.grid import AxisGrid
from resample_cli.core.resize import resize_operation
from resample_cli.core.up3d import up3d_operation
from resample_cli.core.upfirdn import FilterAxis, upfirdn_operation

POISON = 0x5A


@pytest.fixture(scope="module")
def compute(device):
    backend = backend_for(device)

    def poisoned(shape, dtype):
        return np.full((*shape[:-1], shape[-1] * dtype.itemsize), POISON, np.uint8).view(dtype)

    def compute(operation, x, dtype=None):
        """Run whole, then in tiles that are views of one array, which must give the same bytes."""
        dtype = np.dtype(dtype or x.dtype)
        kernel = backend.prepare(operation, x.dtype, dtype, x.shape[-1])
        shape = (len(x), *operation.shape, x.shape[-1])
        whole = to_device(poisoned(shape, dtype), device)
        kernel(to_device(x, device), whole)

        tiled = to_device(poisoned(shape, dtype), device)
        block = [-(-n // parts) for n, parts in zip(operation.shape, (3, 2, 3), strict=True)]
        # Backwards, so that a write past a tile's end lands on finished work.
        for box in reversed(list(boxes.cut(boxes.whole(operation.shape), block))):
            needed = operation.source_box(box)
            assert np.all(np.array(boxes.shape_of(needed)) <= operation.source_extent(block))
            source = to_device(x[:, *boxes.slices(needed)].copy(), device)
            origins = (tuple(span.start for span in b) for b in (needed, box))
            kernel(source, tiled[:, *boxes.slices(box)], Place(*origins))
        whole, tiled = to_host(whole), to_host(tiled)
        np.testing.assert_array_equal(tiled, whole)
        numbers = whole == whole
        assert tiled[numbers].tobytes() == whole[numbers].tobytes()
        return whole

    return compute


def by_sample(function, x, *arguments, **options):
    """The reference works on the last axes, and kernels keep samples there."""
    return np.moveaxis(function(np.moveaxis(x, -1, 0), *arguments, **options), 0, -1)


def grids(shape, size, align="center"):
    return [AxisGrid.for_size(n, m, align) for n, m in zip(shape, size, strict=True)]


SIZES = [
    ((5, 9, 37), (10, 18, 74)),
    ((4, 16, 64), (8, 32, 128)),
    ((6, 21, 70), (15, 15, 49)),
    ((12, 40, 132), (3, 10, 33)),
    ((3, 7, 19), (3, 21, 57)),
    ((7, 8, 33), (16, 8, 33)),
    ((1, 1, 300), (1, 1, 7)),
    ((2, 130, 1), (5, 3, 2)),
    ((1, 1, 1), (3, 4, 5)),
]


@pytest.mark.parametrize(("shape", "size"), SIZES)
@pytest.mark.parametrize(
    ("dtype", "samples"),
    [("u1", 1), ("i2", 1), ("f4", 1), ("u8", 1), ("u1", 3), ("u2", 3), ("u8", 2)],
)
def test_gather(compute, shape, size, dtype, samples):
    x = random_array((2, *shape, samples), dtype)
    out = compute(up3d_operation(grids(shape, size)), x)
    np.testing.assert_array_equal(out, by_sample(reference.up3d, x, size))


@pytest.mark.parametrize(("shape", "size"), SIZES)
@pytest.mark.parametrize("method", ["linear", "cubic", "lanczos", "spline", "area"])
def test_separable(compute, shape, size, method):
    x = random_array((2, *shape, 1), "float32")
    out = compute(resize_operation(grids(shape, size), [method] * 3, True), x)
    reference.assert_rounds_to(out, by_sample(reference.resize, x, size, method), scale=4)


@pytest.mark.parametrize(
    ("source", "target", "samples"),
    [(dtype, dtype, 1) for dtype in INTEGERS + FLOATS]
    + [("i2", "f4", 1), ("u2", "u1", 1), ("f8", "i8", 1), ("u1", "f8", 2)]
    + [("u1", "u1", 3), ("u2", "u2", 4), ("f4", "f4", 2), ("f4", "f4", 7)],
)
def test_separable_types(compute, source, target, samples):
    shape, size = (5, 11, 23), (8, 7, 46)
    x = random_array((1, *shape, samples), source)
    out = compute(resize_operation(grids(shape, size), ["cubic"] * 3, True), x, target)
    exact = by_sample(reference.resize, x, size, "cubic")
    reference.assert_rounds_to(out, exact)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_round_half_to_even_and_saturate(compute, dtype):
    values = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
    x = (values / 2).reshape(1, 1, 1, -1, 1)
    stages = [FilterAxis(1), FilterAxis(1), FilterAxis(len(values))]
    out = compute(upfirdn_operation(stages, [np.ones(1)] * 3, False, 2.0), x, dtype)
    np.testing.assert_array_equal(out.ravel(), reference.stored(values, dtype))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("method", "size"), [("linear", (27, 36, 63)), ("lanczos", (3, 4, 7)), ("cubic", (9, 24, 7))]
)
def test_zero_weights_spread_nothing(compute, method, size, bad):
    shape = (9, 12, 21)
    x = random_array((1, *shape, 1), "float32")
    x[0, 4, 4, 10] = bad
    out = compute(resize_operation(grids(shape, size), [method] * 3, True), x)
    reference.assert_rounds_to(out, by_sample(reference.resize, x, size, method))


@pytest.mark.parametrize(("shape", "size"), SIZES[:6])
@pytest.mark.parametrize(("method", "antialias"), [("nearest", True), ("cubic", False)])
def test_transposed_tables(compute, shape, size, method, antialias):
    y = random_array((1, *size, 1), "float32")
    out = compute(resize_operation(grids(shape, size), [method] * 3, antialias).adjoint(), y)
    for axis, (n, m) in enumerate(zip(shape, size, strict=True), 1):
        matrix = reference.resize_matrix(n, *reference.grid(n, m), method, antialias)
        y = reference.apply_matrix(y, matrix.T, axis)
    reference.assert_rounds_to(out, y)


FILTERS = [
    ((4, 4), (2, 2), (1, 1), (2, 1, 2, 1)),
    ((12, 12), (2, 2), (1, 1), (6, 5, 6, 5)),
    ((12, 12), (1, 1), (2, 2), (5, 5, 5, 5)),
    ((3, 5), (3, 2), (2, 3), (4, -2, -1, 7)),
    ((1, 1), (4, 3), (1, 1), (9, 9, 0, 0)),
    ((2, 31), (1, 1), (7, 1), (40, 3, 0, 0)),
    ((12,), (2, 2), (1, 1), (6, 5, 6, 5)),
    ((12,), (1, 1), (2, 2), (5, 5, 5, 5)),
    ((7,), (3, 1), (2, 4), (-3, 20, 11, -2)),
    ((2,), (5, 3), (1, 1), (0, 0, 0, 0)),
]


@pytest.mark.parametrize(("taps", "up", "down", "pad"), FILTERS)
@pytest.mark.parametrize(("dtype", "samples"), [("f4", 1), ("u2", 1), ("f8", 1), ("u1", 3)])
def test_upfirdn(compute, taps, up, down, pad, dtype, samples):
    x = random_array((2, 2, 27, 45, samples), dtype)
    f = random_array(taps, "float64", seed=1) / 3
    if x.dtype.kind == "f":
        x[0, 0, 13, 20] = np.nan
        f.flat[1::5] = 0
    stages = [
        FilterAxis(2),
        FilterAxis(27, taps[0], up[1], down[1], *pad[2:]),
        FilterAxis(45, taps[-1], up[0], down[0], *pad[:2]),
    ]
    filters = [f] if f.ndim == 2 else [np.ones(1), f, f]
    out = compute(upfirdn_operation(stages, filters, False, 1.5), x)
    exact = by_sample(reference.upfirdn, x, f, up, down, pad, gain=1.5)
    reference.assert_rounds_to(out, exact)


def patchy_labels(shape, count, dtype, patch=3):
    labels = random_array(count, dtype)
    picks = np.random.default_rng(2).integers(count, size=[-(-n // patch) for n in shape])
    return labels[picks[np.ix_(*(np.arange(n) // patch for n in shape))]]


@pytest.mark.parametrize(
    ("shape", "size", "align"),
    [
        ((4, 7, 20), (8, 14, 40), "center"),
        ((6, 12, 32), (15, 9, 22), "center"),
        ((8, 12, 40), (4, 6, 20), "center"),
        ((16, 18, 30), (2, 3, 4), "center"),
        ((1, 9, 11), (1, 27, 15), "origin"),
        ((5, 5, 9), (9, 3, 17), "corners"),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "count", "patch"), [("u1", 3, 5), ("i2", 4, 1), ("u4", 2000, 1), ("i8", 30, 2)]
)
def test_vote(compute, shape, size, align, dtype, count, patch):
    x = patchy_labels(shape, count, dtype, patch)
    operation = resize_operation(grids(shape, size, align), ["label"] * 3, True)
    out = compute(operation, x[None, ..., None])
    np.testing.assert_array_equal(out[0, ..., 0], reference.resize(x, size, "label", align))


def tilted(step):
    """Z Y X, in numbers that fixed point holds exactly, so that the reference meets its ties."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.array([[15, 2, -3], [-2, 14, 5], [4, -5, 13]]) / 16 * step
    matrix[:3, 3] = (0.75, -1.5, 1.25)
    return matrix


@pytest.mark.parametrize(("step", "subsamples"), [(Fraction(3, 4), 1), (2, 2)])
@pytest.mark.parametrize(
    ("method", "dtype", "samples"),
    [
        ("nearest", "u8", 1),
        ("nearest", "u1", 3),
        ("linear", "f4", 1),
        ("linear", "u1", 3),
        ("cubic", "i2", 1),
        ("cubic", "f8", 1),
        ("lanczos", "f4", 1),
        ("lanczos", "u2", 2),
        ("lanczos", "f8", 1),
        ("label", "i2", 1),
    ],
)
def test_warp(compute, step, subsamples, method, dtype, samples):
    shape, size = (9, 11, 14), tuple(int(n / step) for n in (7, 8, 13))
    x = random_array((1, *shape, samples), dtype)
    if method == "label":
        x[0, ..., 0] = patchy_labels(shape, 5, dtype, patch=2)
    elif x.dtype.kind == "f":
        x[0, 4, 5, 6] = np.nan
    matrix = tilted(float(step))
    in_xyz = matrix[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    operation = replace(warp_operation(in_xyz, shape[::-1], size[::-1], method, True), fill=7)
    out = compute(operation, x)
    for sample in range(samples):
        exact = reference.warp(x[0, ..., sample], matrix, size, method, (subsamples,) * 3, fill=7)
        if method in ("nearest", "label"):
            np.testing.assert_array_equal(out[0, ..., sample], exact)
        else:
            reference.assert_rounds_to(out[0, ..., sample], exact)


@pytest.mark.parametrize("shape", [(9, 11, 14), (1, 11, 14), (2, 3, 14)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_prefilter_and_a_b_spline_are_scipys_spline(compute, shape, dtype):
    x = random_array((1, *shape, 1), dtype)
    matrix, size = tilted(0.75), (9, 10, 17)
    if shape[0] == 1:
        matrix[0] = 0
    in_xyz = matrix[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    points = warp_operation(in_xyz, shape[::-1], size[::-1], "spline", False)
    out = compute(replace(points, fill=7), x)[0, ..., 0]

    positions = np.tensordot(matrix[:3], [*np.indices(size), np.ones(size)], 1)
    inside = ((positions >= -0.5) & (np.array(shape) - 0.5 > positions.T).T).all(axis=0)
    exact = ndimage.map_coordinates(x[0, ..., 0].astype(float), positions, order=3, mode="nearest")
    assert 0 < inside.sum() < inside.size
    np.testing.assert_allclose(out, np.where(inside, exact, 7), atol=2e-5)
