"""A small job for each path through the CUDA kernels, with its answer from the definition."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import reference
from support import random_array

from resample_cli.core.affine import warp_operation
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Operation
from resample_cli.core.points import Displace
from resample_cli.core.resize import resize_operation
from resample_cli.core.upfirdn import FilterAxis, upfirdn_operation


class Job(NamedTuple):
    operation: Operation
    expected: Callable  # from one sample of one image, [z, y, x]
    kernels: str  # the path that it must take
    settings: dict  # and what the first of those kernels must be compiled with
    source: str
    target: str | None = None
    samples: int = 1


def resize(kernels, method, shape, size, *voxel, antialias=True, **settings):
    grids = [AxisGrid.for_size(n, m, "center") for n, m in zip(shape, size, strict=True)]
    operation = resize_operation(grids, [method] * 3, antialias)
    expected = partial(reference.resize, size=size, method=method, antialias=antialias)
    if method == "max":
        expected = partial(reference.largest, size=size)
    return Job(operation, expected, kernels, settings, *voxel)


def upfirdn(kernels, taps, up, down, shape, *voxel, **settings):
    f = random_array(taps, "float64") / np.sqrt(np.prod(taps))
    if settings.get("HAS_ZEROS"):
        f.flat[1::5] = 0
    pad = (taps[-1] // 2, taps[-1] // 2, taps[0] // 2, taps[0] // 2)
    stages = [
        FilterAxis(shape[0]),
        FilterAxis(shape[1], taps[0], up, down, *pad[2:]),
        FilterAxis(shape[2], taps[-1], up, down, *pad[:2]),
    ]
    expected = partial(reference.upfirdn, f=f, up=(up, up), down=(down, down), pad=pad)
    filters = [f] if f.ndim == 2 else [np.ones(1), f, f]
    return Job(upfirdn_operation(stages, filters, False, 1.0), expected, kernels, settings, *voxel)


def warp(method, step, *voxel):
    shape, size = (8, 12, 22), (9 // step, 12 - 3 * step, 19 // step)
    matrix = np.eye(4)
    matrix[:3, :3] = np.array([[15, 2, -1], [-2, 14, 5], [4, -5, 13]]) / 16 * step
    in_xyz = matrix[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    operation = replace(warp_operation(in_xyz, shape[::-1], size[::-1], method, True), fill=3)
    options = {
        "matrix": matrix,
        "shape": size,
        "method": method,
        "subsamples": (step,) * 3,
        "fill": 3,
    }
    return Job(operation, partial(reference.warp, **options), "warp", {}, *voxel)


def at_points(method, shape, size, point_type, matrices=None):
    matrices = np.eye(4) if matrices is None else matrices
    warp = warp_operation(matrices, shape[::-1], size[::-1], method, False, snap_voxels=0)
    return replace(warp, fill=3, point_type=point_type and np.dtype(point_type))


def displace(degree, fills, shape, size, has_points):
    to_grid, base = np.eye(3, 4) + random_array((2, 2, 3, 4), "f8") / 9
    low, high = np.transpose([(-0.5, n - 0.5) if n > 1 else (-np.inf, np.inf) for n in shape])
    limits = tuple(low), tuple(high), fills, np.dtype("f8") if has_points else None
    return Displace(shape, size, to_grid, base, random_array((3, 3), "f8"), degree, *limits)


def heavier(job, factors, **settings):
    """Scaling all the weights of an axis changes no vote."""
    pairs = zip(job.operation.tables, factors, strict=True)
    tables = tuple(replace(table, weights=table.weights * factor) for table, factor in pairs)
    return job._replace(operation=replace(job.operation, tables=tables), settings=settings)


VOTE = resize("vote", "label", (12, 12, 16), (3, 3, 4), "i1")

JOBS = {
    "gather, aligned": resize("gather", "nearest", (3, 9, 296), (6, 18, 592), "u1", SHIFTED=False),
    "gather, odd bytes": resize("gather", "nearest", (3, 9, 299), (4, 50, 601), "u1", SHIFTED=True),
    "gather, odd words": resize("gather", "nearest", (5, 9, 99), (2, 7, 151), "f4", SHIFTED=True),
    "gather, short rows": resize("gather", "nearest", (3, 9, 5), (4, 20, 11), "u1", SHIFTED=True),
    "gather, 6 bytes": resize(
        "gather", "nearest", (2, 5, 70), (3, 9, 91), "u2", None, 3, VOXEL_UNITS=3
    ),
    "gather, 16 bytes": resize(
        "gather", "nearest", (2, 5, 20), (3, 9, 41), "u8", None, 2, SHIFTED=False
    ),
    "fused, enlarging": resize("separable", "linear", (4, 11, 125), (8, 22, 250), "f4", COLUMNS=4),
    "fused, shrinking": resize("separable", "cubic", (9, 41, 261), (4, 10, 65), "i2", COLUMNS=1),
    "fused, spline": resize("separable", "spline", (9, 9, 40), (25, 13, 47), "f2"),
    "z last": resize("separable one_axis", "spline", (19, 30, 140), (45, 23, 121), "i2"),
    "z last, floats": resize("separable one_axis", "spline", (19, 9, 40), (25, 13, 57), "f4"),
    "wide y": resize("one_axis", "lanczos", (2, 90, 250), (2, 9, 250), "f4", COLUMNS=4),
    "fused, colour": resize("separable", "linear", (1, 9, 70), (1, 14, 85), "u1", "f8", 3),
    "wide z": resize("one_axis separable", "linear", (90, 5, 33), (3, 9, 40), "u2", AXIS=0),
    "z first": resize("one_axis separable", "cubic", (20, 5, 9), (7, 20, 40), "f4", AXIS=0),
    "wide y, x": resize("one_axis one_axis", "area", (2, 70, 90), (2, 5, 4), "f8", "f2", 2, AXIS=1),
    "wide x": resize("one_axis", "lanczos", (1, 3, 900), (1, 3, 9), "f4", LANES=32, STRIP=4),
    "sparse x": resize(
        "one_axis", "linear", (1, 3, 900), (1, 3, 9), "f4", antialias=False, LANES=1, STRIP=1
    ),
    "many samples": resize("one_axis one_axis", "linear", (1, 3, 4), (1, 5, 7), "f4", None, 150),
    "filter, up 2": upfirdn("filter2d", (4, 4), 2, 1, (2, 37, 125), "f4", HAS_ZEROS=False),
    "filter, down 2": upfirdn("filter2d", (12, 12), 1, 2, (1, 41, 251), "i2", DECKS=2),
    "filter, 3/2, colour": upfirdn(
        "filter2d", (7, 5), 3, 2, (1, 19, 50), "f2", "f8", 3, HAS_ZEROS=1
    ),
    "1-D filter, up 2": upfirdn("filter2d", (12,), 2, 1, (2, 57, 125), "u2", SEPARABLE=True),
    "1-D filter, 3/2, colour": upfirdn(
        "filter2d", (9,), 3, 2, (1, 71, 50), "f4", None, 3, SEPARABLE=True, HAS_ZEROS=True
    ),
    "filter, down 40": upfirdn("filter2d_plain", (50, 45), 1, 40, (2, 90, 1300), "f4"),
    "vote, 8 taps": resize("vote", "label", (5, 6, 20), (11, 9, 31), "u1", COUNTS_ALONE=True),
    "vote, 64 taps": resize("vote", "label", (8, 10, 24), (4, 5, 12), "i8", COUNTS_ALONE=False),
    "vote, 512 taps": VOTE,
    "vote, 64-bit sums": heavier(VOTE, (4099, 4099, 4099), Weight="u4", Total="u8"),
    "vote, 64-bit weights": heavier(VOTE, (1, 1, 2**33 - 1), Weight="u8"),
    "vote, a full table": resize("vote", "label", (15, 15, 20), (3, 3, 4), "i2", SLOTS=512),
    "wide vote, a warp": resize("vote_wide", "label", (1, 3, 300), (1, 3, 4), "u8", GROUP=32),
    "wide vote, a block": resize("vote_wide", "label", (30, 40, 60), (1, 2, 2), "u2", GROUP=512),
    "largest": resize("largest", "max", (7, 9, 300), (3, 11, 140), "i2", None, 2),
    "largest, floats": resize("largest", "max", (4, 6, 40), (2, 3, 20), "f4"),
    "warp, nearest": warp("nearest", 1, "f2"),
    "warp, linear": warp("linear", 1, "f4"),
    "warp, cubic": warp("cubic", 2, "i2", "f8", 2),
    "warp, lanczos": warp("lanczos", 1, "f4"),
    "warp, label": warp("label", 2, "i4"),
}

# These are given points or items by each call, so test_points.py runs them.
SHAPES, SHEARS = ((8, 9, 10), (3, 4, 5)), np.eye(4) + np.arange(2)[:, None, None] * np.eye(4, k=1)
POINT_JOBS = {
    "warp, positions": Job(at_points("linear", *SHAPES, "f4"), None, "warp", {}, "f4"),
    "warp, points, items": Job(
        at_points("b-spline", *SHAPES, "f8", SHEARS), None, "warp", {}, "f4"
    ),
    "warp, items": Job(at_points("label", *SHAPES, None, SHEARS), None, "warp", {}, "u1"),
    "offsets": Job(displace(1, False, *SHAPES, False), None, "displace", {}, "f4", "f8", 3),
    "spline grid": Job(displace(3, True, *SHAPES, True), None, "displace", {}, "f8", "f8", 3),
}
