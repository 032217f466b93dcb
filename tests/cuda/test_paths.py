"""Each path through the kernels against the definition, in arrays of awkward layouts."""

from unittest import mock

import numpy as np
import pytest
import reference
from cuda_jobs import JOBS
from support import backend_for, random_array, to_device

from resample_cli.backends.base import Place
from resample_cli.core import boxes

pytestmark = pytest.mark.gpu

POISON = 0x5A


@pytest.fixture(autouse=True)
def exact_allocations():
    """CuPy's pool would hide a stray access from compute-sanitizer."""
    from cupy import cuda

    with cuda.using_allocator(lambda size: cuda.MemoryPointer(cuda.Memory(size), 0)):
        yield


def prepared(job):
    source, target = np.dtype(job.source), np.dtype(job.target or job.source)
    x = random_array((2, *job.operation.source_shape, job.samples), source)
    kernel = backend_for("cuda").prepare(job.operation, source, target, job.samples)
    whole = poisoned((2, *job.operation.shape, job.samples), target)
    kernel(to_device(x, "cuda"), whole)
    return kernel, x, whole.get()


def poisoned(shape, dtype):
    raw = np.full((*shape[:-1], shape[-1] * dtype.itemsize), POISON, np.uint8)
    return to_device(raw.view(dtype), "cuda")


@pytest.mark.parametrize("name", JOBS)
def test_matches_the_definition(name):
    job = JOBS[name]
    _, x, out = prepared(job)
    for image, sample in {(0, 0), (1, job.samples - 1)}:
        expected = job.expected(x[image, ..., sample])
        if expected.dtype == out.dtype and out.dtype != np.float64:
            np.testing.assert_array_equal(out[image, ..., sample], expected)
        else:
            reference.assert_rounds_to(out[image, ..., sample], expected)


@pytest.mark.parametrize("margin", [1, 2])
@pytest.mark.parametrize("name", JOBS)
def test_views_with_margins(name, margin):
    """Odd addresses and strides give the same bytes, and nothing around the target changes."""
    kernel, x, whole = prepared(JOBS[name])
    inner = (slice(None), *[slice(margin, -1)] * 3)
    margins = [(0, 0), *[(margin, 1)] * 3, (0, 0)]
    around = np.pad(x, margins, constant_values=np.nan if x.dtype.kind == "f" else 99)
    target = poisoned(np.pad(whole, margins).shape, whole.dtype)
    expected = target.get()
    expected[inner] = whole
    kernel(to_device(around, "cuda")[inner], target[inner])
    assert target.get().tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", JOBS)
def test_tiles(name):
    operation = JOBS[name].operation
    kernel, x, whole = prepared(JOBS[name])
    for box in boxes.cut(boxes.whole(operation.shape), (3, 7, 37)):
        needed = operation.source_box(box)
        expected = whole[:, *boxes.slices(box)]
        target = poisoned(expected.shape, whole.dtype)
        origins = (tuple(span.start for span in b) for b in (needed, box))
        kernel(to_device(x[:, *boxes.slices(needed)].copy(), "cuda"), target, Place(*origins))
        assert target.get().tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["gather, odd bytes", "wide y, x", "vote, 8 taps", "warp, linear"])
def test_a_grid_past_the_limit_is_split(name, monkeypatch):
    from resample_cli.backends.cuda import kernel

    whole = prepared(JOBS[name])[2]
    monkeypatch.setattr(kernel, "MOST_BLOCKS", 256)
    halves = kernel._Launcher._launch_halves
    with mock.patch.object(
        kernel._Launcher, halves.__name__, side_effect=halves, autospec=True
    ) as spy:
        assert prepared(JOBS[name])[2].tobytes() == whole.tobytes()
    assert spy.called


@pytest.mark.parametrize("name", ["z last, floats", "wide y", "wide x", "z first"])
def test_a_nan_reaches_only_the_outputs_that_weigh_it(name):
    kernel, x, whole = prepared(JOBS[name])
    spot = tuple(n // 2 for n in x.shape)
    x[spot], target = np.nan, poisoned(whole.shape, whole.dtype)
    kernel(to_device(x, "cuda"), target)
    z, y, along_x = (
        np.array([dict(enumerate(row, first)).get(at, 0) != 0 for first, row in rows])
        for at, rows in zip(
            spot[1:4],
            (zip(t.first, t.weights, strict=True) for t in JOBS[name].operation.tables),
            strict=True,
        )
    )
    whole[1, z[:, None, None] & y[:, None] & along_x] = np.nan
    np.testing.assert_array_equal(target.get(), whole)
