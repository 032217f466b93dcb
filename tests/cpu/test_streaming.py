"""Large outputs are written past the cache, in whole lines, wherever their rows start and end."""

import numpy as np
import pytest
import reference
from cpu_jobs import (
    POISON,
    Job,
    assert_same_bytes,
    by_sample,
    grids,
    prepare,
    resize_job,
    run_whole,
    upfirdn_job,
)
from support import random_array

from resample_cli.backends import cpu
from resample_cli.core.resize import resize_operation
from resample_cli.core.up3d import up3d_operation

FILTER = np.random.default_rng(0).standard_normal((5, 4)) / 9


def nearest(x, size):
    operation = up3d_operation(grids(x.shape[1:4], size))
    return Job(operation, x, by_sample(reference.up3d, x, size), x.dtype)


def halved(x):
    _, depth, height, width, _ = x.shape
    mean = x.astype(float).reshape(1, depth, height // 2, 2, width // 2, 2, 1).mean((3, 5))
    operation = resize_operation(grids(x.shape[1:4], mean.shape[1:4]), ["area"] * 3, True)
    return Job(operation, x, mean, x.dtype, scale=4)


JOBS = {
    "nearest": lambda x: nearest(x, (3, 45, 1100)),
    "x last": lambda x: resize_job(x, (2, 30, 416), "linear"),
    "y last": lambda x: resize_job(x, (2, 61, 1104), "lanczos"),
    "y alone": lambda x: resize_job(x, (2, 41, 1100), "lanczos"),
    "y in several rounds": lambda x: resize_job(x, (2, 3, 1100), "cubic"),
    "z last": lambda x: resize_job(x, (7, 11, 331), "cubic"),
    "halved": halved,
    "long rows halved": lambda x: halved(
        np.concatenate([x[:, :, n:][:, :, :10] for n in range(8)], 3)
    ),
    "up": lambda x: upfirdn_job(x, FILTER, (2, 2), (1, 1), (2, 1, 2, 2)),
    "down": lambda x: upfirdn_job(x, FILTER, (1, 1), (2, 2), (1, 1, 2, 2)),
}


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("name", JOBS)
def test_streaming_gives_the_same_bytes_and_touches_no_others(backend, monkeypatch, name, dtype):
    job = JOBS[name](random_array((1, 2, 30, 1100, 1), dtype))
    cached = run_whole(backend, job)
    job.check(cached)
    monkeypatch.setattr(cpu, "UNCACHED_BYTES", 0)
    kernel, row_bytes = prepare(backend, job), cached[0, 0, 0].nbytes
    for start, gap in [(0, 0), (0, -row_bytes % 64), (1, 64), (16, -row_bytes % 64), (56, 8)]:
        frame = np.full(cached[..., 0, 0].size * (row_bytes + gap) + 256, POISON, np.uint8)
        offset = -frame.ctypes.data % 64 + 64 + start
        strides = (0, cached.shape[2] * (row_bytes + gap), row_bytes + gap, *cached.strides[3:])
        target = np.ndarray(cached.shape, cached.dtype, frame, offset, strides)
        kernel(job.x, target)
        assert_same_bytes(target, cached)
        target.view(np.uint8)[...] = POISON
        assert (frame == POISON).all()
