"""The GPU benchmark's cases: our call, and the peers that compute the same thing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cupy
import numpy as np
from cupyx.scipy import ndimage

import resample_cli
from resample_cli.backends.cuda import CudaBackend
from resample_cli.core.affine import warp_operation
from resample_cli.core.filters import named_filter

Shape = tuple[int, ...]
Function = Callable[[Any], Any]


@dataclass
class Job:
    shape: Shape  # of the input
    ours: Function
    # The same function on a tensor, given the module `torch`. It is also what gets compiled.
    torch: Callable[[Any, Any], Any] | None = None
    compiles: bool = True
    cupyx: Function | None = None
    # Peers that compute something only nearly the same are timed, but not compared with.
    cupyx_differs: bool = False
    tolerance: float = 2e-4  # of the largest value; PyTorch's positions are float32
    error: Callable[[Any, Any, Any], float] | None = None  # from torch, the input and our result
    fill: Callable[[Shape], Any] | None = None
    other_bytes: int = 0  # It reads these besides its input.


@dataclass
class Case:
    job: Callable[[int], Job]  # from how much to take off each length: 0, or 1 for odd sizes
    goal: str
    dtype: str = "float32"
    other_dtypes: tuple[str, ...] = field(default=("int16", "uint16"))


def less(shape: Shape, odd: int) -> Shape:
    return tuple(n - odd for n in shape)


def interpolate(size: Shape, mode: str, **options: Any) -> Callable[[Any, Any], Any]:
    def function(torch: Any, x: Any) -> Any:
        images = x.reshape(-1, 1, *x.shape[-len(size) :])
        out = torch.nn.functional.interpolate(images, size, mode=mode, **options)
        return out.reshape(*x.shape[: -len(size)], *size)

    return function


def zoom(size: Shape, **options: Any) -> Function:
    def function(x: Any) -> Any:
        factors = np.divide((*x.shape[: -len(size)], *size), x.shape).tolist()
        return ndimage.zoom(x, factors, mode="nearest", grid_mode=True, **options)

    return function


def nearest(side: int, scale: float, odd: int) -> Job:
    shape = less((side,) * 3, odd)
    size = tuple(int(n * scale) for n in shape)
    return Job(
        shape,
        lambda x: resample_cli.upsample_nearest3d(x, size),
        interpolate(size, "nearest"),
        cupyx=zoom(size, order=0),
        cupyx_differs=scale != 2,  # its rule is the centred one
        tolerance=0,
    )


def backward(method: str, odd: int) -> Job:
    shape = less((384,) * 3, odd)
    size = tuple(2 * n for n in shape)

    def ours(grad: Any) -> Any:
        if method == "nearest":
            return resample_cli.upsample_nearest3d_backward(grad, shape)
        return resample_cli.resize_backward(grad, shape)

    def peer(torch: Any, grad: Any) -> Any:
        arguments = (grad[None, None], size, (1, 1, *shape))
        if method == "nearest":
            return torch.ops.aten.upsample_nearest3d_backward(*arguments)[0, 0]
        return torch.ops.aten.upsample_trilinear3d_backward(*arguments, False)[0, 0]

    return Job(size, ours, peer)


def resize(shape: Shape, size: Shape, method: str, antialias: bool = False) -> Job:
    return Job(shape, lambda x: resample_cli.resize(x, size, method=method, antialias=antialias))


def linear(shape: Shape, size: Shape) -> Job:
    job = resize(shape, size, "linear")
    job.torch = interpolate(size, "trilinear" if len(size) == 3 else "bilinear")
    job.cupyx = zoom(size, order=1)
    return job


def doubled(shape: Shape, axes: int) -> Job:
    return linear(shape, tuple(2 * n for n in shape[-axes:]))


def ct(odd: int) -> tuple[Shape, Shape]:
    return less((400, 512, 512), odd), less((1000, 360, 360), odd)


def keys_matrix(n: int, m: int) -> Any:
    t = np.abs((np.arange(m)[:, None] + 0.5) * n / m - 0.5 - np.arange(n))
    weights = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2) * (
        t < 2
    )
    return cupy.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def cubic(shape: Shape, size: Shape) -> Job:
    """Neither peer has this curve in 3-D: PyTorch applies it as dense matrices."""
    matrices = [keys_matrix(n, m) for n, m in zip(shape, size, strict=True)]

    def by_matrices(torch: Any, x: Any) -> Any:
        z, y, along_x = map(torch.from_dlpack, matrices)
        return (z @ (y @ (x @ along_x.T)).flatten(1)).reshape(size)

    job = resize(shape, size, "cubic")
    job.torch, job.compiles = by_matrices, False
    job.cupyx, job.cupyx_differs = zoom(size, order=3, prefilter=False), True
    return job


def spline(shape: Shape, size: Shape) -> Job:
    job = resize(shape, size, "spline")
    job.cupyx, job.tolerance = zoom(size, order=3), 1e-3
    return job


def patches(count: int, side: int, dtype: str) -> Callable[[Shape], Any]:
    def fill(shape: Shape) -> Any:
        labels = cupy.random.randint(count, size=[n // side + 1 for n in shape]).astype(dtype)
        return labels[cupy.ix_(*(cupy.arange(n) // side for n in shape))]

    return fill


def label(shape: Shape, size: Shape) -> Job:
    def one_hot(torch: Any, x: Any) -> Any:
        best = torch.zeros(size, device=x.device)
        winner = torch.zeros(size, dtype=x.dtype, device=x.device)
        for value in range(100):
            score = interpolate(size, "trilinear")(torch, (x == value).float())
            winner.masked_fill_(score > best, value)
            torch.maximum(best, score, out=best)
        return winner

    def shortfall(torch: Any, x: Any, ours: Any) -> float:
        """Rounding picks the peer's winner at a tie, so compare the winners' scores."""
        best, of_ours = torch.zeros((2, *size), device=x.device)
        for value in range(100):
            score = interpolate(size, "trilinear")(torch, (x == value).float())
            best, of_ours = torch.maximum(best, score), torch.where(ours == value, score, of_ours)
        return float((best - of_ours).max())

    job = resize(shape, size, "label")
    job.error, job.tolerance = shortfall, 1e-3
    job.torch, job.compiles, job.fill = one_hot, False, patches(100, 13, "uint8")
    return job


def quarter(odd: int) -> Job:
    size = less((1024, 1024), odd)
    job = resize((16, *less((4096, 4096), odd)), size, "cubic", antialias=True)
    job.torch = interpolate(size, "bicubic", antialias=True)
    return job


def rotated(odd: int) -> Job:
    """By 20 degrees about the volume's diagonal."""
    shape = less((512,) * 3, odd)
    cross, angle = np.cross(np.eye(3), np.full(3, 3**-0.5)), math.radians(20)
    matrix = np.eye(4)
    matrix[:3, :3] += math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross
    matrix[:3, 3] = (np.eye(3) - matrix[:3, :3]) @ (np.array(shape) - 1) / 2
    operation = warp_operation(matrix[np.ix_(*[[2, 1, 0, 3]] * 2)], shape, shape, "linear", True)
    kernels, on_device = {}, cupy.asarray(matrix)

    def ours(x: Any) -> Any:
        if x.dtype not in kernels:
            kernels[x.dtype] = CudaBackend(0).prepare(operation, x.dtype, x.dtype, 1)
        out = cupy.empty_like(x)
        kernels[x.dtype](x[None, ..., None], out[None, ..., None])
        return out

    def with_dark_border(shape: Shape) -> Any:
        """The two differ on purpose in the last half voxel."""
        return cupy.pad(cupy.random.random(less(shape, 2), np.float32), 1)

    job = Job(shape, ours, tolerance=5e-4, fill=with_dark_border)  # positions snap within 1e-4
    job.cupyx = lambda x: ndimage.affine_transform(x, on_device, order=1)
    return job


def at_coordinates(method: str, odd: int) -> Job:
    """A small turn and a smooth bend, as a registration gives. The rim is left dark."""
    shape = less((384,) * 3, odd)
    z, y, x = cupy.indices(shape, np.float32)
    bent = [z + 0.05 * (y - 192), y - 0.05 * (z - 192) + 0.04 * (x - 192), x - 0.04 * (y - 192)]
    coordinates = cupy.stack(bent) + 3 * cupy.sin(cupy.stack([x, z, y]) / 40)
    job = Job(
        shape,
        lambda x: resample_cli.sample(x, coordinates, method=method),
        tolerance=5e-4,
        fill=lambda shape: cupy.pad(cupy.random.random(less(shape, 24), np.float32), 12),
    )
    order = {"linear": 1, "spline": 3}[method]
    job.cupyx = lambda x: ndimage.map_coordinates(x, coordinates, order=order, mode="nearest")
    if method == "linear":
        grid = (
            cupy.ascontiguousarray(cupy.moveaxis(coordinates[::-1], 0, -1)) / (shape[0] - 1) * 2 - 1
        )
        job.torch = lambda torch, x: torch.nn.functional.grid_sample(
            x[None, None], torch.from_dlpack(grid)[None], align_corners=True
        )[0, 0]
    job.other_bytes = coordinates.nbytes
    return job


def upfirdn(side: int, taps: int, up: int, down: int, rank: int, odd: int) -> Job:
    line = named_filter("lanczos" if taps == 12 else "linear", [up], [down])
    f = line if rank == 1 else np.outer(line, line)
    before = (taps + up - down) // 2
    padding = (before, taps - down - before) * 2
    on_device = cupy.asarray(f, np.float32)

    def convolve(torch: Any, x: Any) -> Any:
        weights = torch.from_dlpack(on_device)
        passes = [weights] if rank == 2 else [weights[None], weights[:, None]]
        function = torch.nn.functional.conv_transpose2d if up > 1 else torch.nn.functional.conv2d
        x = x[None]
        for part in passes:  # the filter is symmetric, so it needs no flip
            stride = [2 if n > 1 else 1 for n in part.shape]
            pad = [(n - 1) // 2 for n in part.shape]
            x = function(x, part.expand(16, 1, -1, -1), None, stride, pad, groups=16)
        return x[0]

    def ours(x: Any) -> Any:
        return resample_cli.upfirdn2d(x, f, up, down, padding)

    return Job((16, *less((side, side), odd)), ours, convolve, compiles=False)


CASES = {
    "nearest x2": Case(lambda odd: nearest(512, 2, odd), "90%", other_dtypes=()),
    "nearest x2, 16-bit": Case(lambda odd: nearest(512, 2, odd), "90%", "float16", ()),
    "nearest x2, uint8": Case(lambda odd: nearest(512, 2, odd), "80%", "uint8", ()),
    "nearest x1.5": Case(lambda odd: nearest(384, 1.5, odd), "85%"),
    "nearest backward": Case(lambda odd: backward("nearest", odd), "85%"),
    "linear x2": Case(lambda odd: doubled(less((384,) * 3, odd), 3), "75%"),
    "linear x2 backward": Case(lambda odd: backward("linear", odd), "50%"),
    "linear, CT": Case(lambda odd: linear(*ct(odd)), "65%"),
    "cubic, CT": Case(lambda odd: cubic(*ct(odd)), "45%"),
    "spline, CT": Case(lambda odd: spline(*ct(odd)), "12%, 8x"),
    "label, CT": Case(lambda odd: label(*ct(odd)), "300x", "uint8"),
    "bilinear x2": Case(lambda odd: doubled((16, *less((4096, 4096), odd)), 2), "80%"),
    "cubic to a quarter": Case(quarter, "50%"),
    "rotated, linear": Case(rotated, "2x"),
    "coordinates, linear": Case(lambda odd: at_coordinates("linear", odd), "70%"),
    "coordinates, spline": Case(lambda odd: at_coordinates("spline", odd), "3x"),
    "up 2, 4x4": Case(lambda odd: upfirdn(2048, 4, 2, 1, 2, odd), "88%"),
    "up 2, 12x12": Case(lambda odd: upfirdn(2048, 12, 2, 1, 2, odd), "55%"),
    "up 2, 12 separable": Case(lambda odd: upfirdn(2048, 12, 2, 1, 1, odd), "75%"),
    "down 2, 12x12": Case(lambda odd: upfirdn(4096, 12, 1, 2, 2, odd), "40%"),
    "down 2, 12 separable": Case(lambda odd: upfirdn(4096, 12, 1, 2, 1, odd), "60%"),
}
