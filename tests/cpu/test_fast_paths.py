"""Each fast path runs where it is meant to, and the general one gives the same result."""

import numpy as np
import pytest
import reference
from cpu_jobs import Job, by_sample, grids, poisoned, prepare, resize_job, upfirdn_job
from support import random_array

from resample_cli import native
from resample_cli.backends import cpu
from resample_cli.core.affine import warp_operation
from resample_cli.core.points import Displace
from resample_cli.core.resize import resize_operation
from resample_cli.core.up3d import up3d_operation


def voxels(shape, dtype):
    return random_array((1, *shape, 1), dtype)


def repeated(shape, size):
    x = voxels(shape, "i2")
    return Job(up3d_operation(grids(shape, size)), x, by_sample(reference.up3d, x, size), x.dtype)


def filtered(taps, up, down):
    f = random_array((taps, taps), float) / taps**2
    return upfirdn_job(voxels((1, 9, 400), "f4"), f, (up, up), (down, down), (2, 1, 2, 1))


def voted():
    x, size = voxels((3, 3, 15), "u1").repeat(6, axis=3) // 100, (2, 4, 70)
    operation = resize_operation(grids(x.shape[1:4], size), ["label"] * 3, True)
    return Job(operation, x, by_sample(reference.resize, x, size, "label"), x.dtype)


def sheared(method, dtype="f4"):
    x, size = voxels((5, 8, 9), dtype), (3, 6, 7)
    matrix = np.eye(4) + np.eye(4, k=1) * 3 / 16
    in_xyz = matrix[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    operation = warp_operation(in_xyz, x.shape[3:0:-1], size[::-1], method, False)
    exact = reference.warp(x[0, ..., 0], matrix, size, method)
    return Job(operation, x, exact[None, ..., None], x.dtype, scale=8)


def displaced():
    """Each point stands on a node, and so moves by just that node's offsets."""
    x, same = random_array((1, 3, 4, 5, 3), "f8"), np.eye(3, 4)[None]
    shape, bounds = x.shape[1:4], ((-1, -1, -1), (9, 9, 9))
    operation = Displace(shape, shape, same, same, np.eye(3), 1, *bounds, fills_outside=False)
    return Job(operation, x, x + np.moveaxis(np.indices(shape), 0, -1), x.dtype)


JOBS = {
    "shuffled_copies": lambda: repeated((1, 2, 80), (1, 2, 160)),
    "whole_row_copies": lambda: repeated((2, 2, 80), (4, 2, 80)),
    "repeated_rows": lambda: repeated((1, 2, 80), (1, 4, 160)),
    "streamed_copies": lambda: repeated((1, 2, 600), (1, 4, 1200)),
    "halving": lambda: resize_job(voxels((4, 6, 130), "u2"), (2, 3, 65), "area"),
    "shuffled_sums": lambda: resize_job(voxels((1, 6, 130), "i2"), (1, 6, 91), "cubic"),
    "shared_windows": lambda: resize_job(voxels((1, 3, 130), "u1"), (1, 3, 260), "cubic"),
    "x_in_place": lambda: resize_job(voxels((1, 3, 130), "f4"), (1, 3, 60), "linear"),
    "paired_rows": lambda: resize_job(voxels((1, 20, 1100), "u2"), (1, 9, 1100), "lanczos"),
    "skipped_rows": lambda: resize_job(voxels((1, 60, 40), "f4"), (1, 7, 9), "linear", False),
    "rows_in_rounds": lambda: resize_job(voxels((1, 60, 40), "f4"), (1, 4, 40), "cubic"),
    "streamed_sums": lambda: resize_job(voxels((1, 4, 512), "f4"), (1, 9, 512), "linear"),
    "paired_taps": lambda: filtered(4, 1, 2),
    "filter_in_place": lambda: filtered(3, 1, 1),
    "grey_piles": lambda: filtered(4, 2, 1),
    "uncontested_labels": voted,
    "majority_labels": voted,
    "linear_points": lambda: sheared("linear"),
    "grey_points": lambda: sheared("lanczos"),
    "points_on_nodes": displaced,
    "majority_points": lambda: sheared("label", "u1"),
}


@pytest.mark.parametrize("path", native.FAST_PATHS)
def test_with_and_without(monkeypatch, instruction_set, path):
    if path == "shared_windows" and instruction_set != "avx2":
        pytest.skip("only AVX2 has two windows in a vector")
    monkeypatch.setattr(cpu, "UNCACHED_BYTES", 0)
    job = JOBS[path]()
    for without in ([], [path]):
        kernel = prepare(cpu.CpuBackend(2, instruction_set, without), job)
        kernel(job.x, out := poisoned(job.exact.shape, job.dtype))
        assert (path in kernel.paths_taken) == (not without)
        job.check(out)
