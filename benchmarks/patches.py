"""Time a rotated patch on the CPU beside SciPy and `grid_sample`, and small calls on tensors.

    python benchmarks/patches.py [--cores 2] [--side 128]

The patch is cut from the middle of a volume twice as wide. SciPy gets only the part of the volume
that the patch touches, and `grid_sample` a grid made beforehand. For `label`, peers take the
largest of one-hot channels, which gives the same voxels. Every result is first checked against
ours. Times are the least of several calls, made in turns. The exit status is 1 if a peer wins on
any patch.
"""

import argparse
import math
import os
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for PyTorch, as NumPy has them

import numpy as np
import scipy
import torch
from phantoms import bands
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional

import resample_cli
import resample_cli.torch as on_tensors
from resample_cli.backends.choice import usable_cores

Call = Callable[[], Any]

TURNS = 5  # so that a busy moment hits all alike
LABELS = 8
SPLINE_REACH = 13  # Voxels further from a position than this have no say in its value.


def turned(side: int) -> Any:
    """From the patch's indices to the volume's, about the middles of both."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("zyx", (20, 15, 10), degrees=True).as_matrix()
    matrix[:3, 3] = side - 0.5 - matrix[:3, :3] @ np.full(3, (side - 1) / 2)
    return matrix


def races(side: int) -> dict[str, tuple[Call, Call | None, Call | None]]:
    """Our call, SciPy's and `grid_sample`'s, by name."""
    shape, size, matrix = (2 * side,) * 3, (side,) * 3, turned(side)
    scan = np.concatenate(list(bands(shape, "float32"))).reshape(shape)
    labels = np.digitize(ndimage.uniform_filter(scan, 5), np.linspace(450, 950, LABELS - 1))
    labels = labels.astype(np.uint8)
    points = np.tensordot(matrix[:3], [*np.indices(size), np.ones(size)], 1).astype(np.float32)
    starts = np.maximum(points.min(axis=(1, 2, 3)) - SPLINE_REACH, 0).astype(int)
    stops = (points.max(axis=(1, 2, 3)) + SPLINE_REACH + 1).astype(int)
    touched = tuple(map(slice, starts, stops))
    grid = torch.from_numpy((2 * points + 1) / shape[0] - 1).flip(0).movedim(0, -1).contiguous()

    def ours(x: Any, method: str) -> Call:
        return partial(resample_cli.affine, x, matrix, size, method=method)

    def by_scipy(x: Any, order: int) -> Any:
        shift = matrix[:3, 3] - starts
        return ndimage.affine_transform(x, matrix[:3, :3], shift, size, None, order, "nearest")

    def by_torch(channels: Any, mode: str) -> Any:
        """It gives a thread whole items only, so the patch is cut into a slab for each."""
        slabs = grid.unflatten(0, (math.gcd(side, torch.get_num_threads()), -1))
        batch = torch.from_numpy(channels).float().expand(len(slabs), -1, -1, -1, -1)
        sampled = functional.grid_sample(batch, slabs, mode, align_corners=False)
        return sampled.transpose(0, 1).flatten(1, 2)

    def one_hot(x: Any) -> Any:
        return (x == np.arange(LABELS, dtype=x.dtype).reshape(-1, 1, 1, 1)).astype(np.float32)

    return {
        "linear": (
            ours(scan, "linear"),
            partial(by_scipy, scan[touched], 1),
            partial(by_torch, scan[None], "bilinear"),
        ),
        "linear, at coordinates": (
            partial(resample_cli.sample, scan, points),
            partial(ndimage.map_coordinates, scan, points, order=1),
            partial(by_torch, scan[None], "bilinear"),
        ),
        "spline": (ours(scan, "spline"), partial(by_scipy, scan[touched], 3), None),
        f"{LABELS} labels by nearest": (
            ours(labels, "nearest"),
            partial(by_scipy, labels[touched], 0),
            partial(by_torch, labels[None].astype(np.float32), "nearest"),
        ),
        f"{LABELS} labels by label": (
            ours(labels, "label"),
            lambda: np.argmax([by_scipy(each, 1) for each in one_hot(labels[touched])], axis=0),
            lambda: by_torch(one_hot(labels), "bilinear").max(0).indices,
        ),
    }


def small_calls() -> dict[str, tuple[Call, Call]]:
    """Our call and PyTorch's counterpart, on so little that only the overhead counts."""
    x, matrix = torch.rand(1, 1, 8, 8, 8), torch.from_numpy(turned(4))
    theta, needy = matrix[None, :3].float(), x.clone().requires_grad_()
    ours = partial(on_tensors.resize, size=(12, 12, 12))
    theirs = partial(functional.interpolate, size=(12, 12, 12), mode="trilinear")
    return {
        "resize": (partial(ours, x), partial(theirs, x)),
        "resize and backward": (
            lambda: ours(needy).sum().backward(),
            lambda: theirs(needy).sum().backward(),
        ),
        "affine": (
            partial(on_tensors.affine, x, matrix),
            lambda: functional.grid_sample(
                x, functional.affine_grid(theta, x.shape, False), align_corners=False
            ),
        ),
    }


def check(name: str, ours: Any, theirs: Any) -> None:
    theirs = np.asarray(theirs).reshape(ours.shape)
    if ours.dtype.kind == "f":
        agrees = np.abs(ours - theirs).max() < 1e-4 * ours.max()
    else:
        agrees = (ours != theirs).mean() < 1e-3  # Rounding decides near ties.
    if not agrees:
        raise SystemExit(f"{name}: our result differs from the peer's")


def least_seconds(calls: tuple[Call | None, ...], number: int) -> Any:
    def once(call: Call | None) -> float:
        return timeit.timeit(call, number=number) / number if call else math.inf

    return np.min([[once(call) for call in calls] for _ in range(TURNS)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cores", type=int, default=2, help="use this many")
    parser.add_argument("--side", type=int, default=128, help="the patch's, in voxels")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.cores :])
    torch.set_num_threads(usable_cores())

    print(f"SciPy {scipy.__version__}, PyTorch {torch.__version__}; cores: {usable_cores()}")
    print(
        f"{f'{options.side}^3 patch, ms':40}{'ours':>8}{'SciPy':>12}{'grid_sample':>12}{'lead':>8}"
    )
    lost = []
    for name, calls in races(options.side).items():
        for peer in filter(None, calls[1:]):
            check(name, calls[0](), peer())
        ours, *peers = 1e3 * least_seconds(calls, 1)
        cells = "".join(f"{peer:12.1f}" if peer < math.inf else " " * 12 for peer in peers)
        print(f"{name:40}{ours:8.1f}{cells}{min(peers) / ours:7.2f}x")
        lost += [name] * int(min(peers) < ours)

    print(f"\n{'8^3 tensor, microseconds':40}{'ours':>8}{'PyTorch':>12}")
    for name, pair in small_calls().items():
        ours, theirs = 1e6 * least_seconds(pair, 500)
        print(f"{name:40}{ours:8.1f}{theirs:12.1f}")
    if lost:
        raise SystemExit(f"a peer is faster in: {'; '.join(lost)}")


if __name__ == "__main__":
    main()
