"""The paths that only certain sizes, factors or values take."""

from fractions import Fraction

import numpy as np
import pytest
import reference
from cpu_jobs import (
    Job,
    assert_same_bytes,
    by_sample,
    grids,
    poisoned,
    prepare,
    resize_job,
    run_tiled,
    run_whole,
    upfirdn_job,
)
from support import INTEGERS, random_array

from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Separable
from resample_cli.core.resize import resize_operation
from resample_cli.core.taps import TapTable
from resample_cli.core.up3d import up3d_operation


def run_and_check(backend, job, path=None):
    kernel = prepare(backend, job)
    kernel(job.x, out := poisoned(job.exact.shape, job.dtype))
    assert path is None or path in kernel.paths_taken
    job.check(out)
    block = [n // 3 + 1 for n in job.operation.shape]
    assert_same_bytes(run_tiled(backend, job, block), out)
    assert_same_bytes(run_whole(backend, job, threads=5), out)
    return out


@pytest.mark.parametrize(
    "shape", [(1, 6, 130), (4, 5, 259), (3, 1, 2), (1, 2, 33_001), (1, 13, 8202), (3, 5, 8202)]
)
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f4"])
def test_halving_is_the_mean_of_each_block(backend, shape, samples, dtype):
    x = random_array((1, *shape, samples), dtype)
    halves = [AxisGrid(n, -(-n // 2), Fraction(2), Fraction(1, 2)) for n in shape]
    mean = np.pad(x.astype(float), [(0, 0), *((0, n % 2) for n in shape), (0, 0)], "edge")
    mean = mean.reshape(1, halves[0].length, 2, halves[1].length, 2, -1, 2, samples).mean((2, 4, 6))
    job = Job(resize_operation(halves, ["area"] * 3, True), x, mean, x.dtype, scale=4)
    fits_a_shuffle = samples * x.itemsize <= 8
    out = run_and_check(backend, job, "halving" if fits_a_shuffle else None)
    if x.dtype.kind != "f":
        np.testing.assert_array_equal(out, np.rint(mean))


@pytest.mark.parametrize(("up", "down"), [(1, 1), (3, 1), (1, 2)])
@pytest.mark.parametrize("taps", [(7,), (26,), (5, 4)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "i4"])
def test_long_rows_summed_in_pairs(backend, dtype, taps, up, down):
    x = random_array((1, 1, 30, 281, 5), dtype)
    f = random_array(taps, float, seed=1)
    f.flat[2::4] = 0
    if x.dtype.kind == "f":
        x[0, 0, 14, 100] = np.nan
    job = upfirdn_job(x, f / np.abs(f).sum(), (1, up), (1, down), (13, 13, 2, 3))
    run_and_check(backend, job)


@pytest.mark.parametrize(("up", "down"), [(1, 1), (1, 2), (2, 1), (3, 2), (1, 3), (4, 1), (1, 4)])
@pytest.mark.parametrize(("dtype", "samples"), [("f4", 1), ("f4", 3), ("f8", 1), ("u2", 1)])
def test_a_2d_filter_on_rows_of_many_vectors(backend, dtype, samples, up, down):
    rng = np.random.default_rng([up, down, samples])
    for taps in (1, 3, 4, 5, 8, 9):
        x = random_array((1, 1, 11, int(rng.integers(150, 500)), samples), dtype)
        f = random_array((5, taps), float, seed=taps)
        f[rng.integers(5), ::2] = 0
        if x.dtype.kind == "f":
            x.flat[rng.integers(x.size, size=4)] = np.nan
        pad = (*rng.choice([-3, 0, 1, 2, 40], 2).tolist(), 2, 3)
        run_and_check(backend, upfirdn_job(x, f / np.abs(f).sum(), (up, up), (down, down), pad))


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((1, 3, 2000), (1, 2, 3)),
        ((1, 900, 9), (1, 2, 13)),
        ((700, 2, 9), (3, 3, 5)),
        ((2, 2, 3), (2, 300, 400)),
    ],
)
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_extreme_factors(backend, shape, size, dtype):
    run_and_check(backend, resize_job(random_array((1, *shape, 1), dtype), size, "linear"))


@pytest.mark.parametrize(("depth", "width"), [(3, 150), (3, 56), (1, 56), (7, 56), (7, 300)])
@pytest.mark.parametrize(("method", "height"), [("linear", 74), ("linear", 9), ("cubic", 43)])
@pytest.mark.parametrize(("dtype", "samples"), [("u1", 3), ("f2", 1), ("f4", 1), ("u2", 17)])
def test_rows_that_no_output_reaches(backend, dtype, samples, method, height, depth, width):
    x = random_array((1, 3, 200, 150, samples), dtype)
    run_and_check(
        backend, resize_job(x, (depth, height, width), method, antialias=False), "skipped_rows"
    )


@pytest.mark.parametrize(("dtype", "width"), [("u1", 40_011), ("f4", 30_011), ("f8", 70_001)])
def test_rows_of_several_strips(backend, dtype, width):
    x = random_array((1, 1, 2, width, 1), dtype)
    doubled = grids(x.shape[1:4], (1, 2, 2 * width))
    repeated = x.repeat(2, axis=3)
    run_and_check(backend, Job(up3d_operation(doubled), x, repeated, x.dtype))
    padded = np.pad(repeated.astype(float), [(0, 0)] * 3 + [(1, 1), (0, 0)], "edge")
    linear = (padded[..., :-2, :] + 2.0 * repeated + padded[..., 2:, :]) / 4
    operation = resize_operation(doubled, ["linear"] * 3, True)
    run_and_check(backend, Job(operation, x, linear, x.dtype, scale=4))


def test_votes_in_several_strips(backend):
    x = random_array((1, 1, 2, 4500, 1), "u1") // 100
    operation = resize_operation(grids(x.shape[1:4], (1, 1, 2250)), ["label"] * 3, True)
    exact = by_sample(reference.resize, x, (1, 1, 2250), "label")
    run_and_check(backend, Job(operation, x, exact, x.dtype))


def test_a_vote_among_more_labels_than_the_tally_holds(backend):
    x = np.arange(48**3, dtype=np.uint32).reshape(1, 48, 48, 48, 1)
    x[0, 20, 20, 20:30] = 123_457
    operation = resize_operation(grids((48,) * 3, (1,) * 3), ["label"] * 3, True)
    run_and_check(backend, Job(operation, x, np.full((1,) * 5, 123_457), x.dtype))


def converted(backend, values, dtype):
    x = values.reshape(1, 1, 1, -1, 1)
    unchanged = Separable(tuple(map(TapTable.identity, x.shape[1:4])))
    return run_whole(backend, Job(unchanged, x, x, np.dtype(dtype))).ravel()


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_every_loop_rounds_half_to_even_and_saturates(backend, source, target):
    edges = [2.0**bits + d for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64) for d in (-1.5, -0.5, 0.5)]
    values = np.array([*edges, 1e30, np.inf, np.nan], source)
    values = np.concatenate([values, -values, values])
    expected = reference.stored(values.astype(float), target)
    np.testing.assert_array_equal(converted(backend, values, target), expected)
    singly = [converted(backend, value, target)[0] for value in values[:60, None]]
    np.testing.assert_array_equal(singly, expected[:60])


@pytest.mark.parametrize("wide", ["f4", "f8"])
def test_float16_converts_as_numpy_does(backend, wide):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        widened = every.astype(wide)
        ties = (widened[1:] + widened[:-1]) / 2
        values = np.concatenate([ties, *(np.nextafter(ties, end) for end in (0, np.inf))])
        narrowed = values.astype(np.float16)
    assert_same_bytes(converted(backend, every, wide), widened)
    assert_same_bytes(converted(backend, values, np.float16), narrowed)
