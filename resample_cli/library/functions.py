"""The public functions on arrays.

Each takes a NumPy array, and then runs on the CPU, or a CuPy or CUDA DLPack array, and then runs
on its GPU, on CuPy's current stream, and gives a CuPy array. The result has the input's type.
"""

from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex

from resample_cli.backends.base import Array
from resample_cli.library import arguments, calls
from resample_cli.library.apply import run
from resample_cli.library.arrays import adopt, device_of
from resample_cli.library.plans import Shape
from resample_cli.library.sampling import run_warp
from resample_cli.library.threads import set_threads as set_threads
from resample_cli.library.warps import affine_call, sample_call

Integers = SupportsIndex | Sequence[SupportsIndex]
Scales = Sequence[SupportsFloat]


def upsample_nearest3d(
    x: Array,
    size: Integers | None = None,
    scale: SupportsFloat | Scales | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Copy voxels by PyTorch's `nearest` rule: source = floor(index / scale).

    `size` and `scale` name the last axes, in array order; a lone number covers the last three.
    Given both, `size` wins.
    """
    x, gpu = adopt(x, "x")
    return run(calls.nearest3d(x.shape, size, scale), x, gpu, out)


def upsample_nearest3d_backward(
    grad: Array,
    input_shape: Sequence[SupportsIndex],
    scale: SupportsFloat | Scales | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """The adjoint of `upsample_nearest3d`. Pass `scale` if the forward call used it."""
    grad, gpu = adopt(grad, "grad")
    shape = arguments.integers(input_shape, "input_shape")
    size = _changed_size(shape, grad.shape, 3) if scale is None else None
    return run(calls.nearest3d(shape, size, scale).adjoint_for(grad.shape), grad, gpu, out)


def upfirdn2d(
    x: Array,
    f: Any,
    up: Integers = 1,
    down: Integers = 1,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1.0,
    *,
    out: Array | None = None,
) -> Array:
    """On the last two axes: insert zeros, pad, convolve with `f`, decimate, multiply by `gain`.

    `f` is 2-D and indexed [y, x], or 1-D for both axes, or None for no filter. `up` and `down`
    are one factor or (x, y); `padding` is one number, (x, y) or (x0, x1, y0, y1), and crops
    where negative. `flip_filter` correlates instead.
    """
    x, gpu = adopt(x, "x")
    return run(calls.upfirdn(x.shape, f, up, down, padding, flip_filter, gain), x, gpu, out)


def upfirdn2d_backward(
    grad: Array,
    f: Any,
    input_shape: Sequence[SupportsIndex],
    up: Integers = 1,
    down: Integers = 1,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1.0,
    *,
    out: Array | None = None,
) -> Array:
    """The adjoint of `upfirdn2d` with the same arguments."""
    grad, gpu = adopt(grad, "grad")
    shape = arguments.integers(input_shape, "input_shape")
    forward = calls.upfirdn(shape, f, up, down, padding, flip_filter, gain)
    return run(forward.adjoint_for(grad.shape), grad, gpu, out)


def resize(
    x: Array,
    size: Sequence[SupportsIndex] | None = None,
    scale: Scales | None = None,
    *,
    method: str | Sequence[str] = "linear",
    align: str = "center",
    antialias: bool = True,
    out: Array | None = None,
) -> Array:
    """Resize the last axes: as many as `size` or `scale` has values. Given both, `size` wins.

    `method` is nearest, linear, cubic, lanczos, spline, area or label, or a sequence with one for
    each axis. `align` is center, origin or corners. `antialias` widens filters when shrinking.
    """
    x, gpu = adopt(x, "x")
    return run(calls.resize(x.shape, size, scale, method, align, antialias), x, gpu, out)


def resize_backward(
    grad: Array,
    input_shape: Sequence[SupportsIndex],
    scale: Scales | None = None,
    *,
    method: str | Sequence[str] = "linear",
    align: str = "center",
    antialias: bool = True,
    out: Array | None = None,
) -> Array:
    """The adjoint of `resize`. Pass `scale` if the forward call used it. `label` has none."""
    grad, gpu = adopt(grad, "grad")
    shape = arguments.integers(input_shape, "input_shape")
    methods = arguments.methods(method)
    if "label" in methods:
        raise ValueError("the method label is not linear, so it has no backward.")
    size = None
    if scale is None:
        size = grad.shape[-len(methods) :] if len(methods) > 1 else _changed_size(shape, grad.shape)
    forward = calls.resize(shape, size, scale, methods, align, antialias)
    return run(forward.adjoint_for(grad.shape), grad, gpu, out)


def affine(
    x: Array,
    matrix: Any,
    size: Sequence[SupportsIndex] | None = None,
    *,
    method: str = "linear",
    fill: complex = 0,
    out: Array | None = None,
) -> Array:
    """Sample the last axes at `matrix @ (*index, 1)`, for each index of an output of `size`.

    `matrix` is 3x3 for two axes or 4x4 for three, in array order. A stack of them has one for each
    item of the first axis. `size` is the input's by default. `method` is nearest, linear, cubic,
    lanczos, spline or label, and none antialiases. A position under -0.5, or from n - 0.5 up,
    gives `fill`.
    """
    x, gpu = adopt(x, "x")
    return run_warp(affine_call(x.shape, matrix, size, method, fill), x, gpu, out)


def sample(
    x: Array,
    coordinates: Any,
    *,
    method: str = "linear",
    fill: complex = 0,
    out: Array | None = None,
) -> Array:
    """Sample the last two or three axes at `coordinates[axis, ...]`, in voxels and in array order.

    The result has the input's leading axes, and then those of `coordinates[0]`. `method` and
    `fill` are as for `affine`, and a NaN coordinate gives `fill`.
    """
    x, gpu = adopt(x, "x")
    with device_of(x, gpu):
        call = sample_call(x.shape, gpu, coordinates, method, fill)
    return run_warp(call, x, gpu, out)


def _changed_size(input_shape: Shape, shape: Shape, most: int | None = None) -> Shape:
    """The forward call's `size`: from the first axis that it changed."""
    if len(input_shape) != len(shape):
        raise ValueError(f"input_shape must be the whole shape, with {len(shape)} axes like grad.")
    first = next((a for a, n in enumerate(shape) if n != input_shape[a]), len(shape) - 1)
    return shape[first:] if most is None else shape[first:][-most:]
