"""Awkward jobs of every kind, against the definitions and against other ways to run them."""

from functools import cache

import numpy as np
import pytest
import reference
from cpu_jobs import KINDS, assert_same_bytes, run_tiled, run_whole

from resample_cli.backends.cpu import CpuBackend
from resample_cli.native import instruction_sets

COUNTS = {"gather": 40, "resize": 100, "upfirdn": 80, "vote": 30, "warp": 30}


@cache
def jobs(kind):
    return [KINDS[kind](np.random.default_rng(seed)) for seed in range(COUNTS[kind])]


@pytest.mark.parametrize("kind", KINDS)
def test_results_follow_the_definition(backend, kind):
    for job in jobs(kind):
        job.check(run_whole(backend, job))


@pytest.mark.parametrize("kind", KINDS)
def test_any_tile_gives_the_same_bytes(backend, kind):
    rng = np.random.default_rng(0)
    for job in jobs(kind):
        block = [int(rng.integers(n // 4, n)) + 1 for n in job.operation.shape]
        assert_same_bytes(run_tiled(backend, job, block), run_whole(backend, job))


@pytest.mark.parametrize("kind", KINDS)
def test_any_thread_count_gives_the_same_bytes(backend, kind):
    for job in jobs(kind):
        alone = run_whole(backend, job, threads=1)
        for threads in (2, 3, 16):
            assert_same_bytes(run_whole(backend, job, threads), alone)


@pytest.mark.parametrize("name", instruction_sets()[:-1])
@pytest.mark.parametrize("kind", KINDS)
def test_instruction_sets_agree(kind, name):
    baseline, newer = CpuBackend(1, "baseline"), CpuBackend(1, name)
    assert baseline.build.run is not newer.build.run
    for job in jobs(kind):
        a, b = run_whole(baseline, job), run_whole(newer, job)
        if job.scale is None:
            assert a.tobytes() == b.tobytes()
        elif job.dtype.kind == "f":
            reference.assert_rounds_to(a, b.astype(float), job.scale)
        else:
            # The baseline fuses no products, which can tip a rounding.
            noise = job.scale * (1e-13 if job.dtype.itemsize > 2 else 2e-6)
            assert np.abs(a.astype(float) - b).max() <= 1 + noise


@pytest.mark.skipif("avx512" not in instruction_sets(), reason="this CPU has no avx512")
@pytest.mark.parametrize("kind", KINDS)
def test_avx2_and_avx512_give_the_same_bytes(kind):
    """A cluster may have both."""
    avx2, avx512 = CpuBackend(1, "avx2"), CpuBackend(1, "avx512")
    for job in jobs(kind):
        assert_same_bytes(run_whole(avx2, job), run_whole(avx512, job))
