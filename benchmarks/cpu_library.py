"""Time the library on the CPU, in memory, beside PyTorch and OpenCV.

    python benchmarks/cpu_library.py
    python benchmarks/cpu_library.py --cores 1 --only 'upfirdn.*float32'

Everyone gets the same cores, and writes to an array made beforehand where its interface allows.
A peer's time is that of its fastest way, and every way's result is first checked against ours.
Times are the least of several calls, made in turns: by the clock, or on one core by CPU time. The
exit status is 1 if a peer wins anywhere.
"""

import argparse
import math
import os
import re
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for PyTorch, as NumPy has them

import cv2
import numpy as np
import torch
from torch.nn import functional

import resample_cli
from resample_cli.backends.choice import usable_cores

Shape = tuple[int, ...]
Call = Callable[[], Any]
aten = torch.ops.aten

TURNS = 5  # so that a busy moment hits all alike
TOP = {"uint8": 255, "uint16": 60000, "int16": 30000, "float32": 1}
COMMON = ("uint8", "uint16", "float32")
LANCZOS = np.sinc(np.arange(-5.5, 6) / 2) * np.sinc(np.arange(-5.5, 6) / 6)
FILTERS = {
    "1331": np.array([1, 3, 3, 1.0]),
    "lanczos": LANCZOS,
    "4x4": np.outer([1, 3, 3, 1.0], [1, 3, 3, 1]),
    "12x12": np.outer(LANCZOS, LANCZOS) + 0.01 * np.eye(12),
}


@dataclass
class Race:
    ours: Callable[..., Any]
    torch: list[Call] = field(default_factory=list)
    opencv: list[Call] = field(default_factory=list)
    tolerance: float = 1e-4  # of the data's range, besides the rounding of integers
    opencv_curve_differs: bool = False


def tissue(shape: Shape, dtype: str) -> Any:
    """Waves and a little noise, so that a shifted result fails and another cubic does not."""
    values = np.random.default_rng(0).random(shape, np.float32) * 0.02 + 0.5
    for axis, length in enumerate(shape):
        wave = np.sin(np.arange(length, dtype=np.float32) / 2) * 0.4 / len(shape)
        values += wave.reshape(-1, *[1] * (len(shape) - axis - 1))
    return (values * TOP[dtype]).astype(dtype)


def in_floats(function: Callable[[Any], Any], x: Any) -> Any:
    """PyTorch has few kernels for integers."""
    if x.is_floating_point():
        return function(x)
    limits = torch.iinfo(x.dtype)
    return function(x.float()).round_().clamp_(limits.min, limits.max).to(x.dtype)


def as_batch(x: Any, axes: int) -> Any:
    """[1, channel, ...]. Axes past the first few are colour, which is PyTorch's channels_last."""
    tensor = torch.from_numpy(x)
    return tensor[None, None] if x.ndim == axes else tensor[None].movedim(-1, 1)


def torch_resize(x: Any, size: Shape, method: str, antialias: bool) -> list[Call]:
    batch, axes = as_batch(x, len(size)), len(size)
    linear = "bilinear" if axes == 2 else "trilinear"
    mode = {"nearest": "nearest-exact", "linear": linear, "cubic": "bicubic"}.get(method, method)
    # Only the antialiased cubic is our curve.
    widens = antialias or method in ("cubic", "lanczos")
    interpolate = partial(functional.interpolate, size=size, mode=mode, antialias=widens)
    if axes == 3 and widens:
        plane = partial(functional.interpolate, mode=mode, antialias=True)

        def interpolate(volume: Any) -> Any:
            planes = plane(volume[0], size[1:]).flatten(2)
            return plane(planes[None], (size[0], planes.shape[2]))

    ways = [partial(in_floats, interpolate, batch)]
    if method == "area":
        pool = functional.avg_pool2d if axes == 2 else functional.avg_pool3d
        ways.append(partial(in_floats, partial(pool, kernel_size=x.shape[0] // size[0]), batch))
    elif x.dtype == np.uint8 and (axes == 2 or method == "nearest"):
        ways.append(partial(interpolate, batch))
    elif x.dtype == np.float32 and not widens:
        name = (
            f"_upsample_nearest_exact{axes}d" if method == "nearest" else f"upsample_{mode}{axes}d"
        )
        corners = () if method == "nearest" else (False,)
        ways.append(partial(getattr(aten, name).out, batch, size, *corners, out=ways[0]()))
    return [lambda way=way: way().movedim(1, -1) if x.ndim > axes else way() for way in ways]


def resize(shape: Shape, size: Shape, method: str, antialias: bool, dtype: str) -> Race:
    x, colour = tissue(shape, dtype), shape[len(size) :]
    ours = partial(resample_cli.resize, x, size + colour, method=method, antialias=antialias)
    race = Race(ours, torch_resize(x, size, method, antialias))
    race.opencv_curve_differs = method in ("cubic", "lanczos")  # a = -0.75, and four lobes
    flags = {
        "nearest": [cv2.INTER_NEAREST_EXACT, cv2.INTER_NEAREST],
        "linear": [cv2.INTER_LINEAR, cv2.INTER_LINEAR_EXACT],
        "cubic": [cv2.INTER_CUBIC],
        "lanczos": [cv2.INTER_LANCZOS4],
        "area": [cv2.INTER_AREA],
    }[method]
    if len(size) == 2 and not antialias:
        out = np.empty(size + colour, dtype)
        race.opencv = [partial(cv2.resize, x, size[::-1], out, interpolation=f) for f in flags]
    if method == "area" and shape[0] % size[0]:
        race.torch = []  # its cells have no fractional weights
    race.tolerance = 1e-3  # peers compute positions in float32
    return race


def resize_backward(shape: Shape, size: Shape, method: str, dtype: str) -> Race:
    grad, axes = tissue(size, dtype), len(size)
    name = {"linear": f"upsample_{'bi' if axes == 2 else 'tri'}linear{axes}d_backward"}.get(
        method, "_upsample_bicubic2d_aa_backward"
    )
    out = torch.empty(1, 1, *shape)
    theirs = getattr(aten, name).grad_input
    return Race(
        partial(resample_cli.resize_backward, grad, shape, method=method),
        [partial(theirs, as_batch(grad, axes), size, out.shape, False, grad_input=out)],
        tolerance=2e-3,
    )


def nearest3d(shape: Shape, size: Shape, dtype: str) -> Race:
    x = tissue(shape, dtype)
    batch = as_batch(x, 3)
    if x.itemsize == 2:
        batch = batch.view(torch.bfloat16)  # the same bits, in a type that has a kernel
    out = batch.new_empty(1, 1, *size)
    theirs = partial(aten.upsample_nearest3d.out, batch, size, out=out)
    ways = [lambda: theirs().view(getattr(torch, dtype))]
    return Race(partial(resample_cli.upsample_nearest3d, x, size), ways, tolerance=0)


def nearest3d_backward(shape: Shape, size: Shape, dtype: str) -> Race:
    grad, out = tissue(size, dtype), torch.empty(1, 1, *shape)
    theirs = aten.upsample_nearest3d_backward.grad_input
    return Race(
        partial(resample_cli.upsample_nearest3d_backward, grad, shape),
        [partial(theirs, as_batch(grad, 3), size, out.shape, grad_input=out)],
    )


def torch_upfirdn(x: Any, f: Any, up: int, down: int, pad: int) -> list[Call]:
    """One depthwise convolution, or one for each axis, in either memory layout."""
    planes = torch.from_numpy(x)[None]
    convolve = functional.conv_transpose2d if up > 1 else functional.conv2d
    step, pad = max(up, down), len(f) - 1 - pad if up > 1 else pad
    taps = torch.from_numpy((f if up > 1 else np.flip(f)).astype(np.float32))

    def apply(weights: Any, steps: Any, pads: Any, values: Any) -> Any:
        weights = weights.expand(len(x), 1, -1, -1)
        return convolve(values, weights, stride=steps, padding=pads, groups=len(x))

    def in_two_passes(values: Any) -> Any:
        return apply(
            taps[:, None], (step, 1), (pad, 0), apply(taps[None], (1, step), (0, pad), values)
        )

    ways = [partial(apply, taps if f.ndim == 2 else torch.outer(taps, taps), step, pad)]
    ways += [in_two_passes] * (f.ndim == 1)
    layouts = (planes, planes.contiguous(memory_format=torch.channels_last))
    return [partial(in_floats, way, layout) for way in ways for layout in layouts]


def opencv_upfirdn(x: Any, f: Any, up: int, down: int, pad: int, out: Any) -> Any:
    """A filter for each phase of the output; OpenCV has none with a stride."""
    flipped, line = np.flip(f).astype(np.float32), np.empty_like(x[0])
    direct = up == down == 1
    for plane, target in zip(x, out, strict=True):
        for row, column in np.ndindex(up, up):
            ys, xs = (slice((pad - phase) % up, None, up) for phase in (row, column))
            anchor = ((pad - column) // up, (pad - row) // up)
            options = {"dst": target if direct else line, "anchor": anchor, "borderType": 0}
            if f.ndim == 2:
                cv2.filter2D(plane, -1, flipped[ys, xs], **options)
            else:
                cv2.sepFilter2D(plane, -1, flipped[xs], flipped[ys], **options)
            if not direct:
                target[row::up, column::up] = line[::down, ::down]
    return out


def upfirdn(shape: Shape, name: str, up: int, down: int, backward: bool, dtype: str) -> Race:
    x, f = tissue(shape, dtype), FILTERS[name]
    f = f / f.sum() * up**f.ndim
    before = (len(f) + up - down) // 2
    pads = (before, len(f) - down - before) * 2
    size = (shape[0], *(n * up // down for n in shape[1:]))
    ours = partial(resample_cli.upfirdn2d, x, f, up, down, pads)
    if backward:
        x = tissue(size, dtype)
        ours = partial(resample_cli.upfirdn2d_backward, x, f, shape, up, down, pads)
        f, up, down, before, size = np.flip(f), down, up, len(f) - 1 - before, shape
    crop = (..., slice(size[1]), slice(size[2]))
    return Race(
        ours,
        [lambda way=way: way()[crop] for way in torch_upfirdn(x, f, up, down, before)],
        [partial(opencv_upfirdn, x, f, up, down, before, np.empty(size, dtype))],
    )


def races() -> Iterator[tuple[str, Callable[[], Race]]]:
    def each(name: str, make: Callable[..., Race], *arguments: Any, dtypes: Any = COMMON) -> Any:
        return ((f"{name} {dtype}", partial(make, *arguments, dtype)) for dtype in dtypes)

    floats, signed = ["float32"], ("uint8", "int16", "float32")
    head, doubled = (88, 128, 256), (176, 256, 512)
    for name, size in (("x2", doubled), ("x1.5", (132, 192, 384))):
        yield from each(f"nearest3d {name}", nearest3d, head, size, dtypes=signed)
        yield from each(f"nearest3d {name} backward", nearest3d_backward, head, size, dtypes=floats)

    for name, shape, size, method, antialias in (
        ("linear x2", head, doubled, "linear", False),
        ("linear CT", (40, 512, 512), (100, 358, 358), "linear", False),
        ("cubic CT", (40, 512, 512), (100, 358, 358), "cubic", True),
        ("area /2", doubled, head, "area", False),
    ):
        yield from each(f"3-D {name}", resize, shape, size, method, antialias, dtypes=signed)
    yield from each(
        "3-D linear x2 backward", resize_backward, head, doubled, "linear", dtypes=floats
    )

    small, large = (1536, 2048), (3072, 4096)
    enlarging = {"x2": (small, large), "x1.37": (small, (2104, 2806))}
    shrinking = {"/2": (large, small), "/2.7": (large, (1138, 1517))}
    for method, antialias, grids in (
        ("nearest", False, {"x2": enlarging["x2"]}),
        ("linear", False, enlarging | shrinking),
        ("cubic", False, enlarging),
        ("lanczos", False, enlarging),
        ("area", False, shrinking),
        ("linear", True, shrinking),
        ("cubic", True, shrinking),
    ):
        for factor, (shape, size) in grids.items():
            name = f"2-D {method} {factor}{' antialiased' * antialias}"
            yield from each(name, resize, shape, size, method, antialias)
            yield from each(
                f"{name} RGB", resize, (*shape, 3), size, method, antialias, dtypes=["uint8"]
            )
    for method in ("linear", "cubic"):
        yield from each(
            f"2-D {method} x2 backward", resize_backward, small, large, method, dtypes=floats
        )

    for name in FILTERS:
        for factor, up, down in (("up 2", 2, 1), ("down 2", 1, 2), ("blur", 1, 1)):
            arguments = (16, *[1024 // up] * 2), name, up, down
            yield from each(f"upfirdn {name} {factor}", upfirdn, *arguments, False)
            if up != down:
                yield from each(
                    f"upfirdn {name} {factor} backward", upfirdn, *arguments, True, dtypes=floats
                )


def check(ours: Any, theirs: Any, tolerance: float) -> None:
    theirs = np.asarray(theirs).reshape(ours.shape)
    error = np.abs(np.subtract(ours, theirs, dtype=np.float32)).max()
    rounding = 2 if tolerance and ours.dtype.kind in "iu" else 0  # some round after each pass
    if not error <= tolerance * float(ours.max()) + rounding:
        raise SystemExit(f"our result differs from the peer's by {error:.3g}")


def milliseconds(call: Call, clock: Callable[[], float], budget: float) -> float:
    timer = timeit.Timer(call, timer=clock)
    first = timer.timeit(1)
    return 1e3 * min([first, *timer.repeat(min(int(budget / first), 50), 1)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regular expression that picks cases")
    parser.add_argument("--cores", type=int, help="use this many; the default is all")
    parser.add_argument("--seconds", type=float, default=0.4, help="spent on repeating each call")
    options = parser.parse_args()
    if options.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.cores :])
    cores = usable_cores()
    torch.set_num_threads(cores)
    cv2.setNumThreads(cores)
    clock = time.process_time if cores == 1 else time.perf_counter
    measure = partial(milliseconds, clock=clock, budget=options.seconds / TURNS)

    print(f"PyTorch {torch.__version__}, OpenCV {cv2.__version__}; cores: {cores}")
    print(f"{'ms':44}{'ours':>8}{'PyTorch':>9}{'OpenCV':>9}{'lead':>8}")
    leads = {}
    for name, make in races():
        if not re.search(options.only, name):
            continue
        race = make()
        print(f"{name:44}", end="", flush=True)
        out = race.ours()
        for way in race.torch:
            check(out, way(), race.tolerance)
        for way in race.opencv:
            check(out, way(), 0.03 if race.opencv_curve_differs else race.tolerance)
        entrants = [partial(race.ours, out=out)], race.torch, race.opencv
        turns = [
            [min(map(measure, ways), default=math.inf) for ways in entrants] for _ in range(TURNS)
        ]
        ours, *peers = np.min(turns, axis=0)
        leads[name] = min(peers) / ours
        cells = "".join(f"{peer:9.2f}" if peer < math.inf else " " * 9 for peer in peers)
        print(f"{ours:8.2f}{cells}{leads[name]:7.2f}x")
    if lost := [name for name, lead in leads.items() if lead < 1]:
        raise SystemExit(f"a peer is faster in {len(lost)} of {len(leads)}: {', '.join(lost)}")


if __name__ == "__main__":
    main()
