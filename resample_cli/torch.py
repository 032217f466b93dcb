"""The three forward functions on PyTorch tensors, with autograd to any order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, SupportsFloat

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from resample_cli.core.operations import Gather
from resample_cli.library import calls
from resample_cli.library.arrays import adopt
from resample_cli.library.functions import Integers, Scales
from resample_cli.library.plans import Plan, Shape
from resample_cli.library.running import run

__all__ = ["resize", "upfirdn2d", "upsample_nearest3d"]

# A filter on a GPU is fetched once for each version of it, since a fetch waits for the device.
_host_filters: Any = WeakTensorKeyDictionary()


def upsample_nearest3d(
    x: torch.Tensor, size: Integers | None = None, scale: SupportsFloat | Scales | None = None
) -> torch.Tensor:
    """`resample_cli.upsample_nearest3d` on a tensor."""
    return _apply(x, calls.nearest3d(_shape(x), size, scale), False)


def upfirdn2d(
    x: torch.Tensor,
    f: Any,
    up: Integers = 1,
    down: Integers = 1,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1.0,
) -> torch.Tensor:
    """`resample_cli.upfirdn2d` on a tensor. No gradient flows to the filter."""
    taps = _host_filter(f) if isinstance(f, torch.Tensor) else f
    return _apply(x, calls.upfirdn(_shape(x), taps, up, down, padding, flip_filter, gain), False)


def resize(
    x: torch.Tensor,
    size: Sequence[int] | None = None,
    scale: Scales | None = None,
    *,
    method: str | Sequence[str] = "linear",
    align: str = "center",
    antialias: bool = True,
) -> torch.Tensor:
    """`resample_cli.resize` on a tensor. The result of `label` has no gradient."""
    plan = calls.resize(_shape(x), size, scale, method, align, antialias)
    return _apply(x.detach() if "label" in method else x, plan, False)


class _LinearMap(torch.autograd.Function):
    """The gradient of a linear map is its adjoint, whose gradient is the map again."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, plan: Plan, transposed: bool) -> torch.Tensor:
        ctx.plan, ctx.transposed = plan, transposed
        return _compute(x, plan.adjoint if transposed else plan)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _apply(grad, ctx.plan, not ctx.transposed), None, None


def _apply(x: torch.Tensor, plan: Plan, transposed: bool) -> torch.Tensor:
    result: torch.Tensor = _LinearMap.apply(x, plan, transposed)
    return result


def _compute(x: torch.Tensor, plan: Plan) -> torch.Tensor:
    if x.dtype == torch.bfloat16:
        # NumPy has no bfloat16: copy its bits, or sum in float32 and round once.
        if all(isinstance(step.operation, Gather) for step in plan.steps):
            return _compute(x.view(torch.int16), plan).view(torch.bfloat16)
        return _compute(x.float(), plan).bfloat16()
    result = x.new_empty(plan.shape)
    with _on_current_stream(x.device):
        run(plan, *adopt(x.detach().resolve_conj().resolve_neg(), "x"), result)
    return result


class _StreamHandle(NamedTuple):
    """The CUDA stream protocol, which older PyTorch streams do not speak themselves."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@contextmanager
def _on_current_stream(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    import cupy

    handle = _StreamHandle(torch.cuda.current_stream(device).cuda_stream)
    with cupy.cuda.Device(device.index), cupy.cuda.Stream.from_external(handle):
        yield


def _shape(x: torch.Tensor) -> Shape:
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"x must be a tensor, not {type(x).__name__}.")
    return tuple(x.shape)


def _host_filter(f: torch.Tensor) -> Any:
    if f.requires_grad and torch.is_grad_enabled():
        raise ValueError("no gradient flows to the filter; pass f.detach().")
    is_cached = f.is_cuda and not f.is_inference()
    if is_cached and (known := _host_filters.get(f)) and known[0] == f._version:
        return known[1]
    taps = f.detach().cpu()
    array = (taps.double() if taps.is_floating_point() else taps).numpy()
    if is_cached:
        _host_filters[f] = f._version, array
    return array
