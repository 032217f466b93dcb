"""Time the GPU kernels beside the card's copy speed and their peers.

    python benchmarks/gpu_kernels.py
    python benchmarks/gpu_kernels.py --parts table --only 'nearest|CT' --peers

A share is the time that a copy of the input's and the output's bytes would take, over ours.
"""

import argparse
import os
import re
import statistics
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any
from unittest import mock

import cupy
import numpy as np
from gpu_cases import CASES, Case, Job, ct, patches, resize
from gpu_sweep import random_jobs

import resample_cli

PARTS = ("cold", "host", "table", "odd", "labels", "sweep")  # cold first, as kernels are cached
PEERS = ("eager", "compile", "cupyx")


def milliseconds(function: Callable[[], Any]) -> float:
    """The median of five batches of calls, by events on the device."""

    def batch(calls: int) -> float:
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        function()  # keeps the card busy while the first timed call is queued
        start.record()
        for _ in range(calls):
            function()
        stop.record()
        stop.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, stop)) / calls

    first = batch(1)
    return first if first > 100 else statistics.median(batch(int(4 / first) + 1) for _ in range(5))


def copy_speed() -> float:
    """Bytes read and written in a millisecond."""
    source = cupy.random.random(1 << 29, np.float32)
    target = cupy.empty_like(source)
    copy = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    return 2 * source.nbytes / milliseconds(copy)


def make_input(job: Job, dtype: str | None = None) -> Any:
    x = job.fill(job.shape) if job.fill else cupy.random.random(job.shape, np.float32)
    if x.dtype.kind == "f" and dtype and np.dtype(dtype).kind in "iu":
        x *= np.iinfo(dtype).max
    return x.astype(dtype or x.dtype, copy=False)


def time_and_share(job: Job, x: Any, speed: float) -> tuple[float, float]:
    moved = x.nbytes + job.other_bytes + job.ours(x).nbytes
    ours = milliseconds(partial(job.ours, x))
    return ours, moved / speed / ours


def peers_of(job: Job, x: Any, names: list[str]) -> dict[str, Callable[[], Any]]:
    peers = {}
    if job.torch and {"eager", "compile"} & set(names):
        import torch

        torch.backends.cudnn.allow_tf32 = False
        function, tensor = partial(job.torch, torch), torch.from_dlpack(x)
        peers["eager"] = partial(function, tensor)
        if job.compiles and "compile" in names:
            torch.compiler.reset()
            peers["compile"] = partial(torch.compile(function, dynamic=False), tensor)
    if job.cupyx and x.dtype != np.float16:
        peers["cupyx"] = partial(job.cupyx, x)
    return {name: peer for name, peer in peers.items() if name in names}


def check(job: Job, x: Any, theirs: Any) -> None:
    ours, theirs = job.ours(x), cupy.from_dlpack(theirs)
    if job.error:
        torch = import_module("torch")
        error = job.error(torch, torch.from_dlpack(x), torch.from_dlpack(ours))
    else:
        error = float(abs(ours - theirs).max() / abs(theirs).max())
    if ours.shape != theirs.shape or not error <= job.tolerance:
        raise SystemExit(f"our result differs from the peer's by {error:.2g}")


def table(cases: dict[str, Case], speed: float, peer_names: list[str]) -> None:
    print(f"\n{'case':22}{'ms':>8}{'share':>7}{'goal':>9}", *(f"{p:>8}" for p in PEERS), "   lead")
    for name, case in cases.items():
        job = case.job(0)
        x = make_input(job, case.dtype)
        ours, share = time_and_share(job, x, speed)
        times = {}
        for peer, function in peers_of(job, x, peer_names).items():
            if peer != "cupyx" or not job.cupyx_differs:
                check(job, x, function())
            times[peer] = milliseconds(function)
        cells = (f"{times[peer]:8.2f}" if peer in times else " " * 8 for peer in PEERS)
        lead = f"{min(times.values()) / ours:6.2f}x" if times else ""
        print(f"{name:22}{ours:8.3f}{share:7.0%}{case.goal:>9}", *cells, lead)


def odd_sizes_and_types(cases: dict[str, Case], speed: float) -> None:
    print(f"\n{'case':22}{'share':>7}{'odd':>7}{'ms':>8}{'int16':>8}{'uint16':>8}")
    for name, case in cases.items():
        job, odd = case.job(0), case.job(1)
        ours, share = time_and_share(job, make_input(job, case.dtype), speed)
        odd_share = time_and_share(odd, make_input(odd, case.dtype), speed)[1]
        others = (time_and_share(job, make_input(job, t), speed)[0] for t in case.other_dtypes)
        print(f"{name:22}{share:7.0%}{odd_share:7.0%}{ours:8.3f}", *(f"{t:7.3f}" for t in others))


def label_counts(speed: float) -> None:
    print(f"\n{'label, uint16, ms':28}{'patches of 13':>18}{'noise':>18}")
    print(f"{'labels':28}", *[f"{2:8} {2000:8}"] * 2)
    cube = (512,) * 3
    for shape, size in (ct(0), (cube, (256,) * 3), (cube, (128,) * 3), (cube, (32,) * 3)):
        job = resize(shape, size, "label", antialias=shape == cube)
        inputs = (patches(count, side, "uint16")(shape) for side in (13, 1) for count in (2, 2000))
        print(f"to {size!s:25}", *(f"{time_and_share(job, x, speed)[0]:8.2f}" for x in inputs))


def sweep(speed: float, count: int, seed: int, shown: int) -> None:
    jobs = dict(random_jobs(count, seed))
    with ThreadPoolExecutor(8) as pool:  # compile side by side
        list(pool.map(lambda job: job.ours(make_input(job)).shape, jobs.values()))
    results = {name: time_and_share(job, make_input(job), speed) for name, job in jobs.items()}
    quartiles = statistics.quantiles([share for _, share in results.values()])
    print(f"\n{count} random jobs; quartiles", *(f"{share:.0%}" for share in quartiles))
    for name in sorted(results, key=lambda name: results[name][1])[:shown]:
        print(f"{results[name][1]:6.1%}{results[name][0]:8.2f} ms  {name}")


def host_time() -> None:
    x, f = cupy.random.random((2, 3, 8, 16, 16), np.float32), np.ones((4, 4))
    calls = {
        "upsample_nearest3d": lambda: resample_cli.upsample_nearest3d(x, scale=2),
        "upsample_nearest3d_backward": lambda: resample_cli.upsample_nearest3d_backward(
            x, (2, 3, 4, 8, 8)
        ),
        "resize": lambda: resample_cli.resize(x, (12, 20, 20), method="cubic"),
        "resize_backward": lambda: resample_cli.resize_backward(x, (2, 3, 4, 8, 8)),
        "upfirdn2d": lambda: resample_cli.upfirdn2d(x, f, up=2, padding=(2, 1, 2, 1)),
        "upfirdn2d_backward": lambda: resample_cli.upfirdn2d_backward(x, f, (2, 3, 8, 19, 19)),
    }
    tensor = import_module("torch").from_dlpack(x)
    calls["resize, of a PyTorch tensor"] = lambda: resample_cli.resize(tensor, (12, 20, 20))
    calls["  of which DLPack alone"] = lambda: cupy.from_dlpack(tensor)
    print("\nhost time of a repeated call")
    for name, call in calls.items():
        batches = timeit.repeat(call, cupy.cuda.Device().synchronize, number=200, repeat=25)
        seconds = min(batches) / 200
        print(f"{name:28}{seconds * 1e6:6.1f} us")


def cold_calls() -> None:
    x = cupy.random.random((40, 300, 300), np.float32)
    labels = (x * 9).astype(np.uint8)
    groups = {
        f"upfirdn2d, taps {taps}": [
            partial(resample_cli.upfirdn2d, x[0], np.ones(taps), up, down, taps[0] // 2)
            for up, down in ((1, 1), (4, 1), (1, 3))
        ]
        for taps in ((5, 5), (13, 13), (32, 32), (63, 63), (128, 128), (999, 999), (31,), (1001,))
    }
    for method in ("nearest", "lanczos", "spline", "label"):
        source = labels if method == "label" else x
        groups[f"resize, {method}"] = [
            partial(resample_cli.resize, source, scale=(scale,) * 3, method=method)
            for scale in (1.7, 0.7, 0.3, 0.05)
        ]
    print("\nslowest first call, compiling included")
    with mock.patch.dict(os.environ, CUPY_CACHE_IN_MEMORY="1"):  # pass over the cache on disk
        for name, calls in groups.items():
            print(f"{name:28}{max(timeit.timeit(call, number=1) for call in calls):6.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="a regular expression that picks cases")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--jobs", type=int, default=120, help="how many the sweep draws")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=10, help="how many of them it lists")
    options = parser.parse_args()

    os.environ["CUDA_CACHE_DISABLE"] = "1"  # or the driver's own cache would serve cold calls
    cases = {name: case for name, case in CASES.items() if re.search(options.only, name)}
    speed = copy_speed()
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}: a copy moves {speed / 1e6:,.0f} GB/s")
    parts = {
        "table": partial(table, cases, speed, options.peers),
        "odd": partial(odd_sizes_and_types, cases, speed),
        "labels": partial(label_counts, speed),
        "sweep": partial(sweep, speed, options.jobs, options.seed, options.worst),
        "host": host_time,
        "cold": cold_calls,
    }
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
