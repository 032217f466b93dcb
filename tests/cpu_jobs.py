"""Seeded jobs for the CPU core, each with its result by the definition, and ways to run them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import reference
from support import FLOATS, INTEGERS, random_array

from resample_cli.backends.base import Place
from resample_cli.core import boxes
from resample_cli.core.affine import warp_operation
from resample_cli.core.grid import AxisGrid
from resample_cli.core.resize import resize_operation
from resample_cli.core.up3d import up3d_operation
from resample_cli.core.upfirdn import FilterAxis, upfirdn_operation

POISON = 0x5A
# Around the sizes of a window, a vector and an unrolled loop.
WIDTHS = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 48, 63, 65, 97, 130]


class Job(NamedTuple):
    operation: Any
    x: np.ndarray
    exact: np.ndarray  # of x's type if the operation copies values, and else float64
    dtype: np.dtype
    scale: float | None = None  # of the terms of a sum; None if the operation copies values

    def check(self, out):
        if self.scale is None:
            np.testing.assert_array_equal(out, self.exact)
        else:
            reference.assert_rounds_to(out, self.exact, self.scale)


def by_sample(function, x, *arguments, **options):
    return np.moveaxis(function(np.moveaxis(x, -1, 0), *arguments, **options), 0, -1)


def grids(shape, size):
    return [AxisGrid.for_size(n, m, "center") for n, m in zip(shape, size, strict=True)]


def pick(rng, options):
    return options[rng.integers(len(options))]


def largest(x):
    return float(np.abs(x[np.isfinite(x)].astype(float)).max(initial=0))


def values(rng, shape, dtypes=(*INTEGERS, *FLOATS, "u1", "i2", "u2", "f4", "f4")):
    """[batch, *shape, samples], and a NaN among floats."""
    samples = pick(rng, [1, 1, 1, 1, 2, 3, 4, 5, 16, 19])
    x = random_array((rng.integers(1, 3), *shape, samples), pick(rng, dtypes), rng.integers(99))
    if x.dtype.kind == "f":
        x.flat[rng.integers(x.size)] = np.nan
    return x


def shapes(rng):
    shape = (pick(rng, [1, 2, 5, 12]), pick(rng, [1, 3, 10, 27]), pick(rng, WIDTHS))
    size = [pick(rng, [n, 2 * n, -(-n // 2), 1, int(rng.integers(1, 2 * n + 4))]) for n in shape]
    return shape, tuple(size)


def resize_job(x, size, method, antialias=True, dtype=None):
    operation = resize_operation(grids(x.shape[1:4], size), [method] * 3, antialias)
    exact = by_sample(reference.resize, x, size, method, antialias=antialias)
    return Job(operation, x, exact, np.dtype(dtype or x.dtype), 2 * largest(x))


def upfirdn_job(x, f, up, down, pad):
    _, depth, height, width, _ = x.shape
    stages = [
        FilterAxis(depth),
        FilterAxis(height, f.shape[0], up[1], down[1], *pad[2:]),
        FilterAxis(width, f.shape[-1], up[0], down[0], *pad[:2]),
    ]
    operation = upfirdn_operation(stages, [f] if f.ndim == 2 else [np.ones(1), f, f], False, 1.0)
    exact = by_sample(reference.upfirdn, x, f, up, down, pad)
    return Job(operation, x, exact, x.dtype, largest(x) * np.abs(f).sum() ** (3 - f.ndim))


def random_gather(rng):
    shape, size = shapes(rng)
    x = values(rng, shape)
    return Job(up3d_operation(grids(shape, size)), x, by_sample(reference.up3d, x, size), x.dtype)


def random_resize(rng):
    shape, size = shapes(rng)
    x = values(rng, shape)
    method = pick(rng, ["linear", "cubic", "lanczos", "area"])
    job = resize_job(x, (*size[:2], size[2] + (size == shape)), method, rng.random() < 0.7)
    is_copy = all(table.only_picks for table in job.operation.tables)
    return job if is_copy else job._replace(dtype=np.dtype(pick(rng, [x.dtype] * 4 + ["i2", "f4"])))


def random_upfirdn(rng):
    shape = (pick(rng, [1, 2]), pick(rng, [1, 6, 19]), pick(rng, WIDTHS[:-2]))
    f = rng.standard_normal(pick(rng, [(2,), (5,), (12,), (1, 4), (3, 3), (4, 4), (9, 6), (7, 1)]))
    f.flat[pick(rng, [1, 2, 99]) :: 3] = pick(rng, [0.0, -0.0])
    up, down = ([pick(rng, [1, 1, 2, 2, 3, 5]) for _ in "xy"] for _ in range(2))
    pad = []
    for n, factor, taps in zip(shape[:0:-1], up, (f.shape[-1], f.shape[0]), strict=True):
        before = int(rng.integers(-2, 12))
        pad += [before, max(int(rng.integers(-2, 12)), taps - n * factor - before)]
    return upfirdn_job(values(rng, shape), f / np.abs(f).sum(), up, down, pad)


def labels(rng, shape):
    names = random_array(pick(rng, [2, 5, 300]), pick(rng, INTEGERS))
    patch = pick(rng, [1, 2, 7])
    picks = rng.integers(len(names), size=[-(-n // patch) for n in shape])
    return names[picks[np.ix_(*(np.arange(n) // patch for n in shape))]]


def random_vote(rng):
    shape = (pick(rng, [1, 2, 4]), pick(rng, [1, 4, 6]), pick(rng, WIDTHS[:-2]))
    size = [pick(rng, [n, 2 * n, -(-n // 2), -(-n // 4), n + 3]) for n in shape]
    x = labels(rng, shape)[None, ..., None]
    operation = resize_operation(grids(shape, size), ["label"] * 3, True)
    return Job(operation, x, by_sample(reference.resize, x, size, "label"), x.dtype)


def random_warp(rng):
    """In sixteenths, which fixed point holds exactly, so that the reference meets the same ties."""
    shape, size = (pick(rng, [1, 5]), 7, 9), (3, 4, 9)
    method = pick(rng, ["nearest", "linear", "cubic", "lanczos", "label"])
    matrix = np.eye(4)
    matrix[:3] += rng.integers(-4, 5, (3, 4)) / 16
    if rng.random() < 0.5:
        matrix[2] = (0, 0, 0, 8) - matrix[2]
    x = (
        labels(rng, shape)[None, ..., None]
        if method == "label"
        else values(rng, shape)[:1, ..., :2]
    )
    in_xyz = matrix[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    operation = replace(warp_operation(in_xyz, shape[::-1], size[::-1], method, False), fill=7)
    volumes = np.moveaxis(x[0], -1, 0)
    exact = np.stack([reference.warp(v, matrix, size, method, fill=7) for v in volumes], -1)
    scale = None if method in ("nearest", "label") else 2 * largest(x)
    return Job(operation, np.ascontiguousarray(x), exact[None], x.dtype, scale)


KINDS = {
    "gather": random_gather,
    "resize": random_resize,
    "upfirdn": random_upfirdn,
    "vote": random_vote,
    "warp": random_warp,
}


def poisoned(shape, dtype):
    return np.full((*shape[:-1], shape[-1] * dtype.itemsize), POISON, np.uint8).view(dtype)


def prepare(backend, job):
    return backend.prepare(job.operation, job.x.dtype, job.dtype, job.x.shape[-1])


def run_whole(backend, job, threads=None):
    """A count of threads is forced on the core, which would give a small job only one."""
    kernel, out = prepare(backend, job), poisoned(job.exact.shape, job.dtype)
    if threads:
        kernel._build.run(
            kernel._handle, job.x, out, ((0, 0, 0), (0, 0, 0), (0, 0), None), threads, False
        )
    else:
        kernel(job.x, out)
    return out


def run_tiled(backend, job, block):
    """Sources are views or bare copies. Targets lie in a frame that must stay as it is."""
    kernel, out = prepare(backend, job), poisoned(job.exact.shape, job.dtype)
    for number, box in enumerate(boxes.cut(boxes.whole(job.operation.shape), block)):
        needed = job.operation.source_box(box)
        source = job.x[:, *boxes.slices(needed)]
        frame = poisoned((len(out), *(len(span) + 2 for span in box), out.shape[-1]), job.dtype)
        target = frame[:, 1:-1, 1:-1, 1:-1]
        origins = (tuple(span.start for span in b) for b in (needed, box))
        kernel(source if number % 3 == 1 else source.copy(), target, Place(*origins))
        out[:, *boxes.slices(box)] = target
        target[...] = poisoned(target.shape, job.dtype)
        assert (frame.view(np.uint8) == POISON).all()
    return out


def assert_same_bytes(a, b):
    """Any NaN will do for a NaN."""
    np.testing.assert_array_equal(a, b)
    assert a[a == a].tobytes() == b[b == b].tobytes()
