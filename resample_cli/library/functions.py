"""The six public functions.

Each takes a NumPy array, and then runs on the CPU, or a CuPy or CUDA DLPack array, and then runs
on its GPU, on CuPy's current stream, and gives a CuPy array. The result has the input's type.
"""

from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex

from resample_cli.backends.base import Array
from resample_cli.library import arguments, calls
from resample_cli.library.apply import run
from resample_cli.library.arrays import adopt
from resample_cli.library.plans import CallPlan, Shape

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
    return _run_adjoint(calls.nearest3d(shape, size, scale), grad, gpu, out)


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
    return _run_adjoint(
        calls.upfirdn(shape, f, up, down, padding, flip_filter, gain), grad, gpu, out
    )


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
    return _run_adjoint(calls.resize(shape, size, scale, methods, align, antialias), grad, gpu, out)


def _run_adjoint(forward: CallPlan, grad: Array, gpu: int | None, out: Array | None) -> Array:
    if grad.shape != forward.shape:
        raise ValueError(
            f"grad has the shape {grad.shape}, but these arguments turn an input of "
            f"{forward.source_shape} into {forward.shape}."
        )
    return run(forward.adjoint, grad, gpu, out)


def _changed_size(input_shape: Shape, shape: Shape, most: int | None = None) -> Shape:
    """The forward call's `size`: from the first axis that it changed."""
    if len(input_shape) != len(shape):
        raise ValueError(f"input_shape must be the whole shape, with {len(shape)} axes like grad.")
    first = next((a for a, n in enumerate(shape) if n != input_shape[a]), len(shape) - 1)
    return shape[first:] if most is None else shape[first:][-most:]
