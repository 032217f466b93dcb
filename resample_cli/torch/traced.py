"""The functions while a graph is traced: callers' arguments, as the operators take them.

Python's numbers, symbols and tensors pass through code that `torch.compile` can follow. Anything
else goes to the library's own checks, and at those it breaks its graph.
"""

from collections.abc import Callable
from fractions import Fraction
from operator import index
from typing import Any

import numpy as np
import torch

from resample_cli.library import arguments, calls
from resample_cli.library.arrays import to_host
from resample_cli.torch import operators
from resample_cli.torch.tensors import (
    check_input,
    check_no_gradient,
    check_no_tangent,
    plain,
    stacked,
    untraced,
)

_WHOLE = (int, torch.SymInt)
_REAL = (*_WHOLE, float, torch.SymFloat, Fraction)

_checked_integers = untraced(arguments.integers)
_checked_scales = untraced(arguments.scales)
_checked_methods = untraced(arguments.methods)
_checked_flag = untraced(arguments.flag)
_checked_real = untraced(arguments.finite)
_to_host = untraced(to_host)
_untraced_plain = untraced(plain)


def upsample_nearest3d(x: torch.Tensor, size: Any, scale: Any) -> torch.Tensor:
    check_input(x)
    repeats = 1 if arguments.is_sequence(scale if size is None else size) else 3
    size, scale = _goal(size, scale, repeats)
    return _call(operators.upsample_nearest3d, x, size, scale)


def upfirdn2d(
    x: torch.Tensor, f: Any, up: Any, down: Any, padding: Any, flip: bool, gain: Any
) -> torch.Tensor:
    check_input(x)
    return _call(
        operators.upfirdn2d,
        x,
        _constant([1.0] if f is None else f, "f", "upfirdn2d"),
        _integers(up, "up"),
        _integers(down, "down"),
        _integers(padding, "padding"),
        _flag(flip, "flip_filter"),
        _fixed(gain) if isinstance(gain, _REAL) else _checked_real(gain, "gain"),
    )


def resize(
    x: torch.Tensor, size: Any, scale: Any, method: Any, align: str, antialias: bool
) -> torch.Tensor:
    check_input(x)
    calls.check_resize_goal(scale if size is None else size)
    size, scale = _goal(size, scale, 1)
    methods = _listed(method, str, _checked_methods)
    return _call(
        operators.resize,
        x.detach() if "label" in methods else x,
        size,
        scale,
        methods,
        arguments.alignment(align),
        _flag(antialias, "antialias"),
    )


def affine(x: torch.Tensor, matrix: Any, size: Any, method: str, fill: Any) -> torch.Tensor:
    check_input(x)
    x, matrix = _constant(x, "x", "affine"), _constant(matrix, "matrix", "affine")
    lengths = None if size is None else _integers(size, "size")
    return _call(operators.affine, x, matrix, lengths, method, _fill(fill))


def sample(x: torch.Tensor, coordinates: Any, method: str, fill: Any) -> torch.Tensor:
    check_input(x)
    x, coordinates = _constant(x, "x", "sample"), _constant(coordinates, "coordinates", "sample")
    return _call(operators.sample, x, coordinates, method, _fill(fill))


def _without_subclass(x: torch.Tensor) -> torch.Tensor:
    """A graph cannot shed a subclass, so it breaks there. Export's stand-ins need no shedding."""
    if torch.compiler.is_dynamo_compiling() and type(x) not in (torch.Tensor, torch.nn.Parameter):
        return _untraced_plain(x)
    return x


def _call(operator: Any, x: torch.Tensor, *others: Any) -> torch.Tensor:
    x = _without_subclass(x)
    check_no_tangent(x, "x")
    result: torch.Tensor = operator(x, *others)
    return result


def _goal(size: Any, scale: Any, repeats: int) -> tuple[list[int] | None, list[float] | None]:
    if size is not None:
        return _integers(size, "size") * repeats, None
    if scale is None:
        return None, None
    return None, [_fixed(each) for each in _listed(scale, _REAL, _checked_scales)] * repeats


def _listed(value: Any, kinds: Any, checked: Callable[..., Any], *name: str) -> list[Any]:
    values = value if isinstance(value, (tuple, list)) else [value]
    return list(
        values if all(isinstance(each, kinds) for each in values) else checked(value, *name)
    )


def _integers(value: Any, name: str) -> list[int]:
    return _listed(value, _WHOLE, _checked_integers, name)


def _fixed(value: Any) -> float:
    """An operator's float is a constant of the graph, and `index` makes a symbol one."""
    return float(index(value) if isinstance(value, _WHOLE) else value)


def _flag(value: Any, name: str) -> bool:
    return bool(value) if isinstance(value, int) else _checked_flag(value, name)


def _fill(value: Any) -> Any:
    is_number = isinstance(value, (*_WHOLE, float, torch.SymFloat, complex))
    return value if is_number else _to_host(value, "fill").item()


def _constant(values: Any, name: str, function: str) -> torch.Tensor:
    """As a tensor. What is no tensor yet stays on the host."""
    values = stacked(values)
    if isinstance(values, torch.Tensor):
        check_no_gradient(values, name, function)
        check_no_tangent(values, name)
        return _without_subclass(values)
    if isinstance(values, (list, tuple, *_WHOLE, float)):
        return torch.tensor(values, dtype=torch.float64, device="cpu")
    array = values if isinstance(values, np.ndarray) else _to_host(values, name)
    return torch.tensor(array.copy(), device="cpu")
