"""Seeded random jobs, to find the shapes, factors and filters at which the speed falls off."""

import math
import random
from collections.abc import Iterator

import numpy as np
from gpu_cases import Job, Shape, patches, resize

import resample_cli

ELEMENTS = 10**8  # in the larger of input and output
METHODS = ("nearest", "linear", "cubic", "lanczos", "spline", "area", "label")


def random_jobs(count: int, seed: int) -> Iterator[tuple[str, Job]]:
    rng = random.Random(seed)
    for _ in range(count):
        yield (random_resize if rng.random() < 0.6 else random_upfirdn)(rng)


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_shape(rng: random.Random, factors: list[float]) -> Shape:
    low, high = (64, 640) if len(factors) == 3 else (64, 6000)
    larger = [log_uniform(rng, low, high) for _ in factors]
    lengths = [max(round(n / max(factor, 1)), 2) for n, factor in zip(larger, factors, strict=True)]
    elements = math.prod(lengths) * max(math.prod(factors), 1)
    return (math.ceil(ELEMENTS / elements), *lengths)


def random_resize(rng: random.Random) -> tuple[str, Job]:
    method, axes = rng.choice(METHODS), rng.choice((2, 3))
    across = log_uniform(rng, 1 / 8, 6)
    factors = [log_uniform(rng, 1 / 4, 4), across, across][-axes:]
    shape = random_shape(rng, factors)
    size = tuple(round(n * factor) for n, factor in zip(shape[1:], factors, strict=True))
    job = resize(shape, size, method, antialias=True)
    if method == "label":
        job.fill = patches(100, 13, "int32")
    return f"{method} {shape} to {size}", job


def random_upfirdn(rng: random.Random) -> tuple[str, Job]:
    up, down = rng.choice((1, 1, 2, 2, 3, 4, 5)), rng.choice((1, 1, 2, 2, 3, 4, 5))
    taps = (round(log_uniform(rng, 2, 8) * max(up, down)),) * rng.choice((1, 2))
    f = np.random.default_rng(0).random(taps)
    shape = random_shape(rng, [up / down] * 2)
    job = Job(shape, lambda x: resample_cli.upfirdn2d(x, f, up, down, taps[0] // 2))
    return f"upfirdn {shape}, up {up}, down {down}, taps {'x'.join(map(str, taps))}", job
