"""The point sampler's operation for a call of `affine` or `sample`, from the caller's arguments.

These are not remembered as plans are: they hold no tables, and in augmentation no two are alike.
"""

import math
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from resample_cli.backends.base import Array
from resample_cli.core.affine import check_reach
from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import MAX_AXIS_LENGTH
from resample_cli.core.points import POINT_METHODS, POSITION_BITS, Warp, fixed_point
from resample_cli.core.values import cast, integer_range
from resample_cli.library import arguments
from resample_cli.library.arrays import adopt, import_cupy, to_host
from resample_cli.library.plans import Shape, check_axes, check_elements, check_filled

# A quarter turn by sines and cosines misses whole voxels by less than this, and must hit them.
_SNAP = int(1e-6 * 2**POSITION_BITS)
# Inverting a float32 matrix may leave this much noise in its last row.
_LAST_ROW_NOISE = 1e-6
_IDENTITY = np.eye(4)[None]


class WarpCall(NamedTuple):
    """One call, whatever the type of its input. A plane is a volume of one slice."""

    warp: Warp  # It has one matrix, or one for each item of the first axis.
    leading: Shape
    shape: Shape
    fill: Any
    points: Array | None = None


def affine_call(shape: Shape, matrix: Any, size: Any, method: Any, fill: Any) -> WarpCall:
    given = _real_array(matrix, "matrix", lambda each: to_host(each, "matrix"))
    axes = _matrix_axes(given.shape, shape)
    leading, lengths = _split(shape, axes)
    size = lengths if size is None else _size(size, axes)
    check_elements((*leading, *size))
    warp = _warp(lengths, size, _checked_matrices(given, size), method, _SNAP)
    return WarpCall(warp, leading, (*leading, *size), fill)


def sample_call(
    shape: Shape, gpu: int | None, coordinates: Any, method: Any, fill: Any
) -> WarpCall:
    """The input's GPU must be the current one."""
    points = _real_array(coordinates, "coordinates", lambda each: _beside_input(each, gpu))
    if points.shape[:1] not in ((2,), (3,)):
        raise ValueError(
            "coordinates must have 2 or 3 entries along its first axis, one for each axis of x "
            f"that is sampled, but its shape is {points.shape}."
        )
    leading, lengths = _split(shape, len(points))
    result = (*leading, *points.shape[1:])
    check_elements(result)
    if points.dtype not in (np.float32, np.float64):
        is_narrow = np.can_cast(points.dtype, np.float32)
        points = points.astype(np.float32 if is_narrow else np.float64)
    points = _in_three_axes(points)
    warp = _warp(lengths, points.shape[1:], _IDENTITY, method, 0, points.dtype)
    return WarpCall(warp, leading, result, fill, points)


def fill_value(fill: Any, dtype: np.dtype[Any]) -> Any:
    """The fill as a scalar of the input's type. For integers it is rounded, as results are."""
    if type(fill) is int and fill == 0:
        return np.zeros((), dtype)[()]
    if dtype.kind not in "biufc":
        return np.array(fill, dtype)[()]
    value = to_host(fill, "fill")
    if value.ndim or value.dtype.kind not in "biufc":
        raise TypeError(f"fill must be one number that NumPy can hold, not {reprlib.repr(fill)}.")
    if value.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"fill must be real for an input of {dtype}, not {value.item()}.")
    if dtype.kind in "biu":
        low, high = integer_range(dtype)
        if not low <= value.item() <= high:
            raise ValueError(
                f"{dtype} cannot hold a fill of {reprlib.repr(value.item())}; give one from "
                f"{low} to {high}, or convert x to a type that holds it."
            )
        return dtype.type(round(value.item()))
    return cast(value, dtype)[()]


def _warp(
    lengths: Shape,
    size: Shape,
    matrices: Floats,
    method: Any,
    snap: int,
    point_type: np.dtype[Any] | None = None,
) -> Warp:
    if not isinstance(method, str) or method not in POINT_METHODS:
        raise ValueError(
            f"method must be one of {', '.join(POINT_METHODS)}, not {reprlib.repr(method)}."
        )
    return Warp(
        source_shape=_as_volume(lengths),
        shape=_as_volume(size),
        matrices=fixed_point(matrices[:, :3]),
        method=method,
        subsamples=(1, 1, 1),
        half_steps=np.zeros((len(matrices), 3, 3), np.int64),
        snap=snap,
        point_type=point_type,
    )


def _as_volume(lengths: Shape) -> Shape:
    return (1, 1, 1, *lengths)[-3:]


def _split(shape: Shape, axes: int) -> tuple[Shape, Shape]:
    """The input's leading axes, and those that are sampled."""
    check_axes(shape, axes)
    check_filled(shape, shape[-axes:])
    if max(shape[-axes:]) > MAX_AXIS_LENGTH:
        raise ValueError(f"the shape {shape} has an axis past the limit of {MAX_AXIS_LENGTH:,}.")
    return shape[:-axes], shape[-axes:]


def _size(size: Any, axes: int) -> Shape:
    lengths = arguments.integers(size, "size")
    if len(lengths) != axes:
        raise ValueError(
            f"size must have {axes} values to suit a {axes + 1}x{axes + 1} matrix, "
            f"not {reprlib.repr(size)}."
        )
    if not 1 <= min(lengths) <= max(lengths) <= MAX_AXIS_LENGTH:
        raise ValueError(
            f"every size must be from 1 to {MAX_AXIS_LENGTH:,}, not {reprlib.repr(lengths)}."
        )
    return lengths


def _real_array(values: Any, name: str, place: Callable[[Any], Array]) -> Array:
    """`place` puts an array where it is needed. A list of arrays, as from meshgrid, is stacked."""
    if isinstance(values, (list, tuple)) and any(hasattr(v, "__dlpack__") for v in values):
        parts = [_real_array(each, name, place) for each in values]
        if len({part.shape for part in parts}) > 1:
            raise ValueError(f"the parts of {name} must all have one shape.")
        return np.stack(parts)
    if not hasattr(values, "__dlpack__"):
        try:
            values = np.asarray(values)
        except ValueError:
            raise ValueError(f"the parts of {name} must all have one shape.") from None
    array = place(values)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _matrix_axes(matrix_shape: Shape, shape: Shape) -> int:
    """How many axes a matrix of that shape samples."""
    if matrix_shape[-2:] not in ((3, 3), (4, 4)) or len(matrix_shape) > 3:
        raise ValueError(
            "matrix must be 3x3 for 2-D or 4x4 for 3-D, or a stack of those, "
            f"but its shape is {matrix_shape}."
        )
    axes = matrix_shape[-1] - 1
    if len(matrix_shape) == 3 and shape[:-axes][:1] != matrix_shape[:1]:
        raise ValueError(
            f"a stack of {matrix_shape[0]} matrices needs a first axis of that length, before the "
            f"{axes} that are sampled, but x has the shape {shape}."
        )
    return axes


def _checked_matrices(given: Floats, size: Shape) -> Floats:
    """A stack of 4x4 matrices, in float64."""
    side = given.shape[-1]
    matrices = _IDENTITY.repeat(math.prod(given.shape[:-2]), axis=0)
    matrices[:, -side:, -side:] = given
    if not np.isfinite(matrices).all():
        raise ValueError("matrix holds a NaN or an infinity; every entry must be finite.")
    if (np.abs(matrices[:, 3] - _IDENTITY[:, 3]) > _LAST_ROW_NOISE).any():
        raise ValueError(
            f"the last row of a {side}x{side} matrix must be {(0, 0, 0, 1)[-side:]}; "
            f"it samples {side - 1} axes, and its last column is the shift."
        )
    try:
        with np.errstate(over="ignore"):
            check_reach(matrices, _as_volume(size))
    except ResampleError:
        raise ValueError(
            "matrix reaches too far from the input for positions to be held; "
            "it must take an output's index to a position in voxels."
        ) from None
    return matrices


def _beside_input(coordinates: Any, gpu: int | None) -> Array:
    """Coordinates on the host are sent to the input's GPU."""
    points, own_gpu = adopt(coordinates, "coordinates")
    if own_gpu == gpu:
        return points
    if own_gpu is not None:
        raise ValueError("coordinates must be on the same device as the input, or on the host.")
    return import_cupy().asarray(points)


def _in_three_axes(points: Array) -> Array:
    """As [axis, z, y, x]. It is a view wherever the strides let enough neighbouring axes merge."""
    axes = zip(points.shape[1:], points.strides[1:], strict=True)
    runs = [(length, stride) for length, stride in axes if length != 1]
    lengths = [length for length, _ in runs]
    for outer in reversed(range(len(runs) - 1)):
        if len(lengths) > 3 and runs[outer][1] == math.prod(runs[outer + 1]):
            lengths[outer] *= lengths.pop(outer + 1)
    return points.reshape(len(points), math.prod(lengths[:-2]), *_as_volume(tuple(lengths))[1:])
