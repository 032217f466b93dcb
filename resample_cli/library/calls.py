"""The plan for a call, from its arguments as the caller spelled them."""

import reprlib
from typing import Any

from resample_cli.library import arguments
from resample_cli.library.plans import CallPlan, Shape, nearest3d_plan, resize_plan, upfirdn_plan


def nearest3d(shape: Shape, size: Any, scale: Any) -> CallPlan:
    if size is not None:
        repeats = 1 if arguments.is_sequence(size) else 3
        return nearest3d_plan(shape, arguments.integers(size, "size") * repeats, None)
    if scale is None:
        return nearest3d_plan(shape, None, None)
    repeats = 1 if arguments.is_sequence(scale) else 3
    return nearest3d_plan(shape, None, arguments.scales(scale) * repeats)


def upfirdn(
    shape: Shape, f: Any, up: Any, down: Any, padding: Any, flip: bool, gain: Any
) -> CallPlan:
    return upfirdn_plan(
        shape,
        arguments.filter_bytes(f),
        arguments.integers(up, "up"),
        arguments.integers(down, "down"),
        arguments.integers(padding, "padding"),
        arguments.flag(flip, "flip_filter"),
        arguments.finite(gain, "gain"),
    )


def resize(
    shape: Shape, size: Any, scale: Any, method: Any, align: str, antialias: bool
) -> CallPlan:
    check_resize_goal(size if size is not None else scale)
    if size is not None:
        size, scale = arguments.integers(size, "size"), None
    elif scale is not None:
        scale = arguments.scales(scale)
    return resize_plan(
        shape,
        size,
        scale,
        arguments.methods(method),
        arguments.alignment(align),
        arguments.flag(antialias, "antialias"),
    )


def check_resize_goal(named: Any) -> None:
    if named is not None and not arguments.is_sequence(named):
        raise TypeError(
            "size and scale are sequences with a value for each axis to resize, such as (2, 2), "
            f"not {reprlib.repr(named)}."
        )
