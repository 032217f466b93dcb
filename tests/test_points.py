"""The operations on points, on each back end, against SciPy."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from cuda_jobs import at_points, displace
from scipy import ndimage
from support import backend_for, random_array, to_device, to_host

from resample_cli.backends.base import Place

SHAPE, SIZE = (9, 11, 14), (5, 18, 21)


def run(device, operation, x, dtype, points=None, items=range(1)):
    backend, dtype = backend_for(device), np.dtype(dtype)
    out = backend.empty((len(x), *operation.shape, x.shape[-1]), dtype)
    place = Place(items=items, points=None if points is None else to_device(points, device))
    backend.prepare(operation, x.dtype, dtype, x.shape[-1])(to_device(x, device), out, place)
    return to_host(out)


def scattered(dtype, shape=SHAPE):
    """Some lie outside, some on whole or half voxels, and a few are no number."""
    points = np.random.default_rng(0).uniform(-1, shape, (*SIZE, 3)).astype(dtype)
    points[0] = np.rint(points[0] * 2) / 2
    points[1, 0, :4, 1] = np.nan, np.inf, -np.inf, 1e30
    return np.moveaxis(points, -1, 0)


def inside(points, shape=SHAPE):
    return ((points.T >= -0.5) & (np.subtract(shape, 0.5) > points.T)).all(axis=-1).T


@pytest.mark.parametrize(("method", "order"), [("nearest", 0), ("linear", 1), ("spline", 3)])
@pytest.mark.parametrize("point_type", ["f4", "f8"])
def test_sampling_is_scipys(device, method, order, point_type):
    x, points = random_array((2, *SHAPE, 2), "f4"), scattered(point_type)
    out = run(device, at_points(method, SHAPE, SIZE, point_type), x, "f4", points)
    within = inside(points)
    for item, sample in np.ndindex(2, 2):
        volume, result = x[item, ..., sample], out[item, ..., sample]
        exact = ndimage.map_coordinates(volume, points[:, within], float, order, "nearest")
        np.testing.assert_allclose(result[within], exact, atol=2e-5)
        assert (result[~within] == 3).all() and 0.5 < within.mean() < 0.9


@pytest.mark.parametrize("method", ["cubic", "lanczos"])
def test_other_curves_follow_the_definition(device, method):
    x, points = random_array((1, *SHAPE, 1), "f4"), scattered("f8")
    out = run(device, at_points(method, SHAPE, SIZE, "f8"), x, "f4", points)[0, ..., 0]
    within = inside(points)
    exact = [reference.sample(x[0, ..., 0], point, method) for point in points[:, within].T]
    np.testing.assert_allclose(out[within], exact, atol=2e-5)


def test_points_of_a_plane(device):
    x, points = random_array((1, 1, *SHAPE[1:], 1), "f8"), scattered("f4")[1:]
    out = run(device, at_points("linear", (1, *SHAPE[1:]), SIZE, "f4"), x, "f8", points)
    within = inside(points, SHAPE[1:])
    exact = ndimage.map_coordinates(x[0, 0, ..., 0], points[:, within], order=1, mode="nearest")
    np.testing.assert_allclose(out[0, ..., 0][within], exact, atol=1e-8)


@pytest.mark.parametrize("has_points", [False, True])
def test_each_item_has_its_own_matrix(device, has_points):
    matrices = np.tile(np.eye(4), (4, 1, 1))
    matrices[:, :3] += random_array((4, 3, 4), "f8") / 9
    x, points = random_array((2, *SHAPE, 1), "f4"), scattered("f8") if has_points else None
    operation = at_points("linear", SHAPE, SIZE, "f8" if has_points else None, matrices)
    out = run(device, operation, x, "f4", points, range(2, 4))
    starts = np.indices(SIZE) if points is None else points
    for volume, result, matrix in zip(x[..., 0], out[..., 0], matrices[2:], strict=True):
        with np.errstate(invalid="ignore"):
            positions = np.tensordot(matrix[:3], [*starts[::-1], np.ones(SIZE)], 1)[::-1]
        within = inside(positions)
        exact = ndimage.map_coordinates(volume, positions[:, within], order=1, mode="nearest")
        np.testing.assert_allclose(result[within], exact, atol=2e-5)
        assert (result[~within] == 3).all()


def test_holding_edges_leaves_a_nan_without_a_place(device):
    x, points = random_array((1, *SHAPE, 1), "i2"), scattered("f8")
    points[np.isinf(points)] = np.nan
    operation = replace(at_points("nearest", SHAPE, SIZE, "f8"), holds_edges=True)
    indices = np.floor(np.nan_to_num(points).T + 0.5).clip(0, np.subtract(SHAPE, 1)).astype(int).T
    expected = np.where(np.isnan(points).any(axis=0), 3, x[0, *indices, 0])
    np.testing.assert_array_equal(run(device, operation, x, "i2", points)[0, ..., 0], expected)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("fills", [False, True])
@pytest.mark.parametrize(("shape", "has_points"), [(SHAPE, True), ((1, 11, 14), False)])
def test_a_field_is_scipys_spline(device, degree, fills, shape, has_points):
    nodes, points = random_array((1, *shape, 3), "f4"), scattered("f8") if has_points else None
    move = displace(degree, fills, shape, SIZE, has_points)
    out = run(device, move, nodes, "f8", points, range(1, 2))[0]

    starts = np.array([*(np.indices(SIZE) if points is None else points), np.ones(SIZE)])
    with np.errstate(invalid="ignore"):
        in_grid, base = (np.tensordot(each[1], starts, 1) for each in (move.to_grid, move.base))
    within = ((move.low <= in_grid.T) & (move.high >= in_grid.T)).all(axis=-1).T
    long = np.array(shape) > 1
    rule = {"order": degree, "mode": "grid-constant" if degree > 1 else "nearest"}
    values = np.full((3, *SIZE), np.nan if fills else 0.0)
    for value, component in zip(values, np.moveaxis(nodes[0], -1, 0), strict=True):
        at = in_grid[long][:, within]
        value[within] = ndimage.map_coordinates(
            component.squeeze(), at, float, prefilter=False, **rule
        )
    assert 0.2 < within.mean() < 0.9
    expected = base + np.tensordot(move.mix, values, 1)
    np.testing.assert_allclose(np.moveaxis(out, -1, 0), expected, rtol=1e-12, atol=1e-12)


def test_a_tile_that_lacks_inputs_is_refused_on_the_cpu():
    x = random_array((1, *SHAPE, 3), "f4")[:, :4]
    with pytest.raises(RuntimeError, match="lacks inputs"):
        run("cpu", at_points("linear", SHAPE, SIZE, "f8"), x, "f4", scattered("f8"))
    with pytest.raises(RuntimeError, match="lacks inputs"):
        run("cpu", displace(1, False, SHAPE, SIZE, True), x, "f8", scattered("f8"))
