"""What each fast path of the CPU kernels gains, and each build over the next older one.

    python benchmarks/cpu_paths.py [--only TEXT] [--threads N]

A path is timed on a job that it is meant for, in turns with the same job and the path forbidden.
The gain is how much longer the job takes without it. One that gains under 15% should be deleted.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from resample_cli import native
from resample_cli.backends.choice import usable_cores
from resample_cli.backends.cpu import CpuBackend
from resample_cli.core.affine import warp_operation
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Operation
from resample_cli.core.points import Displace
from resample_cli.core.resize import resize_operation
from resample_cli.core.up3d import up3d_operation
from resample_cli.core.upfirdn import FilterAxis, upfirdn_operation

ROUNDS = 21
Shape = tuple[int, int, int]
VOLUME, PLANES, CT = (192, 256, 256), (4, 4096, 4096), (200, 512, 512)


class Case(NamedTuple):
    name: str
    build: Callable[[], Operation]
    dtype: str
    samples: int = 1


def scaled(shape: Shape, factors: tuple[float, ...]) -> list[AxisGrid]:
    return [AxisGrid.for_size(n, round(n * f)) for n, f in zip(shape, factors, strict=True)]


def resize(
    method: str, shape: Shape, factors: tuple[float, ...], dtype: str, antialias: bool = True
) -> Case:
    grids = scaled(shape, factors)
    name = f"{method} x{'x'.join(f'{f:g}' for f in factors[::-1])}{'' if antialias else ' plain'}"
    if method == "up3d":
        return Case(name, lambda: up3d_operation(grids), dtype)
    return Case(name, lambda: resize_operation(grids, [method] * 3, antialias), dtype)


def filtered(taps: int, up: int, down: int, dtype: str) -> Case:
    weights = np.random.default_rng(0).random((taps, taps)) / taps**2
    axes = [FilterAxis(4), *[FilterAxis.padded_same(4096 // up, taps, up, down)] * 2]
    name = f"{taps}x{taps} up {up} down {down}"
    return Case(name, lambda: upfirdn_operation(axes, [weights], False, 1.0), dtype)


def rotated(method: str, dtype: str) -> Case:
    matrix = np.array(
        [[0.96, 0.2, 0.1, -12], [-0.2, 0.97, 0.05, 14], [-0.1, -0.06, 0.99, 9], [0, 0, 0, 1]]
    )
    size = (128, 128, 128)
    return Case(
        f"rotated {method}", lambda: warp_operation(matrix, size, size, method, False), dtype
    )


def field_on_its_own_grid() -> Displace:
    size, same = (128, 128, 128), np.eye(3, 4)[None]
    return Displace(size, size, same, same, np.eye(3), 1, (-1, -1, -1), size, fills_outside=False)


CASES = {
    "shuffled_copies": resize("up3d", VOLUME, (1, 1, 2), "i2"),
    "whole_row_copies": resize("up3d", VOLUME, (2, 1, 1), "f8")._replace(samples=2),
    "repeated_rows": resize("up3d", (16, 1024, 1024), (1, 4, 4), "i2"),
    "streamed_copies": resize("up3d", VOLUME, (2, 2, 2), "f4"),
    "halving": resize("area", CT, (0.5, 0.5, 0.5), "u2"),
    "shuffled_sums": resize("cubic", VOLUME, (1, 0.7, 0.7), "i2"),
    "shared_windows": resize("spline", (4, 2048, 2048), (1, 1, 0.9), "u1"),
    "x_in_place": resize("linear", PLANES, (1, 0.37, 0.37), "u1", antialias=False),
    "paired_rows": resize("spline", PLANES, (1, 0.5, 0.5), "u2"),
    "skipped_rows": resize("linear", PLANES, (1, 0.125, 0.125), "f4", antialias=False),
    "rows_in_rounds": resize("spline", CT, (0.5, 1, 1), "f4"),
    "streamed_sums": resize("linear", (4, 2048, 2048), (1, 2, 2), "f4"),
    "paired_taps": filtered(2, 1, 2, "f4"),
    "filter_in_place": filtered(4, 1, 2, "f4"),
    "grey_piles": filtered(4, 2, 1, "f4"),
    "uncontested_labels": resize("label", VOLUME, (0.7, 0.7, 0.7), "u1"),
    "majority_labels": resize("label", VOLUME, (0.7, 0.7, 0.7), "u1"),
    "linear_points": rotated("linear", "f4"),
    "grey_points": rotated("cubic", "i2"),
    "points_on_nodes": Case("a field", field_on_its_own_grid, "f8", samples=3),
    "majority_points": rotated("label", "u1"),
}


def runner(case: Case, backend: CpuBackend) -> tuple[Callable[[], None], Any]:
    operation, dtype, samples = case.build(), np.dtype(case.dtype), case.samples
    # Patches of one value suit labels, and no other kernel's speed depends on the values.
    patches = np.random.default_rng(0).integers(
        1, 100, [-(-n // 16) for n in operation.source_shape]
    )
    source = patches.astype(dtype)[np.ix_(*(np.arange(n) // 16 for n in operation.source_shape))]
    source = np.ascontiguousarray(source[None, ..., None].repeat(samples, -1))
    target = np.zeros((1, *operation.shape, samples), dtype)
    kernel = backend.prepare(operation, dtype, dtype, samples)
    return lambda: kernel(source, target), kernel


def gain(case: Case, fast: CpuBackend, slow: CpuBackend) -> tuple[float, float, set[str]]:
    """The median of the fast one's time and of the ratio, and the paths that only it took."""
    runs, kernels = zip(*(runner(case, backend) for backend in (fast, slow)), strict=True)
    seconds = []
    for _ in range(ROUNDS):
        marks = [time.perf_counter()]
        for run in runs:
            run()
            marks.append(time.perf_counter())
        seconds.append(np.diff(marks))
    ratio = statistics.median(without / with_it for with_it, without in seconds)
    return (
        statistics.median(s[0] for s in seconds),
        ratio - 1,
        kernels[0].paths_taken - kernels[1].paths_taken,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a path's name, or 'builds'")
    parser.add_argument("--threads", type=int, default=min(usable_cores(), 2))
    options = parser.parse_args()
    newest, *older = native.instruction_sets()

    def show(title: str, case: Case, seconds: float, verdict: str) -> None:
        print(f"{title:20}{case.name:28}{case.dtype:4}{seconds * 1e3:7.1f} ms {verdict}")

    for path in (path for path in native.FAST_PATHS if options.only in path):
        backends = (CpuBackend(options.threads, newest, without) for without in ((), [path]))
        seconds, gained, taken = gain(CASES[path], *backends)
        show(path, CASES[path], seconds, f"{gained:+6.0%}" if path in taken else "not taken")
    for case in CASES.values() if older and options.only in "builds" else ():
        backends = (CpuBackend(options.threads, name) for name in (newest, older[0]))
        seconds, gained, _ = gain(case, *backends)
        show(f"{newest}/{older[0]}", case, seconds, f"{gained:+6.0%}")


if __name__ == "__main__":
    main()
