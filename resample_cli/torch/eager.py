"""The functions outside any graph, with autograd to any order for those that are linear."""

from typing import Any

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from resample_cli.library import arguments, calls
from resample_cli.library.plans import CallPlan
from resample_cli.torch import tensors
from resample_cli.torch.tensors import check_input, check_no_gradient, plain, untraced

# A filter on a GPU is fetched once for each version of it, since a fetch waits for the device.
_host_filters: Any = WeakTensorKeyDictionary()


@untraced
def upsample_nearest3d(x: torch.Tensor, size: Any, scale: Any) -> torch.Tensor:
    check_input(x)
    return _apply(x, calls.nearest3d(tuple(x.shape), size, scale), False)


@untraced
def upfirdn2d(
    x: torch.Tensor, f: Any, up: Any, down: Any, padding: Any, flip: bool, gain: Any
) -> torch.Tensor:
    check_input(x)
    taps = _host_filter(f) if isinstance(f, torch.Tensor) else f
    return _apply(x, calls.upfirdn(tuple(x.shape), taps, up, down, padding, flip, gain), False)


@untraced
def resize(
    x: torch.Tensor, size: Any, scale: Any, method: Any, align: str, antialias: bool
) -> torch.Tensor:
    check_input(x)
    plan = calls.resize(tuple(x.shape), size, scale, method, align, antialias)
    return _apply(x.detach() if "label" in arguments.methods(method) else x, plan, False)


@untraced
def affine(x: torch.Tensor, matrix: Any, size: Any, method: str, fill: Any) -> torch.Tensor:
    check_input(x)
    x, matrix = _constant(x, "x", "affine"), _constant(matrix, "matrix", "affine")
    return tensors.run_affine(x, matrix, size, method, fill)


@untraced
def sample(x: torch.Tensor, coordinates: Any, method: str, fill: Any) -> torch.Tensor:
    check_input(x)
    x, coordinates = _constant(x, "x", "sample"), _constant(coordinates, "coordinates", "sample")
    return tensors.run_sample(x, coordinates, method, fill)


class _LinearMap(torch.autograd.Function):
    """The gradient of a linear map is its adjoint, whose gradient is the map again."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, plan: CallPlan, transposed: bool) -> torch.Tensor:
        ctx.plan, ctx.transposed = plan, transposed
        return tensors.run_plan(x, plan.adjoint if transposed else plan)

    @staticmethod
    @untraced
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _apply(grad, ctx.plan, not ctx.transposed), None, None


def _apply(x: torch.Tensor, plan: CallPlan, transposed: bool) -> torch.Tensor:
    result: torch.Tensor = _LinearMap.apply(plain(x), plan, transposed)
    return result


def _constant(values: Any, name: str, function: str) -> Any:
    """An argument for which there is no derivative, in either mode."""
    values = tensors.stacked(values)
    if not isinstance(values, torch.Tensor):
        return values
    check_no_gradient(values, name, function)
    tensors.check_no_tangent(values, name)
    return plain(values)


def _host_filter(f: torch.Tensor) -> Any:
    check_no_gradient(f, "f", "upfirdn2d")
    # Moving a module to another type swaps a tensor's memory and leaves its version.
    state = (f._version, f.data_ptr(), f.dtype) if f.is_cuda and not f.is_inference() else None
    if state and (known := _host_filters.get(f)) and known[0] == state:
        return known[1]
    taps = tensors.on_host(f)
    if state:
        _host_filters[f] = state, taps
    return taps
