"""The three forward functions on PyTorch tensors, with autograd to any order."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, SupportsFloat, TypeVar, cast

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "resample_cli.torch needs PyTorch; run pip install 'resample-cli[torch]'.", name=error.name
    ) from error
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]
from torch.utils.weak import WeakTensorKeyDictionary

from resample_cli.library import arguments, calls
from resample_cli.library.apply import run
from resample_cli.library.arrays import import_cupy
from resample_cli.library.functions import Integers, Scales
from resample_cli.library.plans import CallPlan, Shape

__all__ = ["resize", "upfirdn2d", "upsample_nearest3d"]

# A filter on a GPU is fetched once for each version of it, since a fetch waits for the device.
_host_filters: Any = WeakTensorKeyDictionary()


_Function = TypeVar("_Function", bound=Callable[..., Any])


def _untraced(function: _Function) -> _Function:
    """`torch.compile` would rewrite the NumPy code that builds tables, with other rounding."""
    return cast(_Function, torch.compiler.disable(function))


@_untraced
def upsample_nearest3d(
    x: torch.Tensor, size: Integers | None = None, scale: SupportsFloat | Scales | None = None
) -> torch.Tensor:
    """`resample_cli.upsample_nearest3d` on a tensor."""
    return _apply(x, calls.nearest3d(_shape(x), size, scale), False)


@_untraced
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


@_untraced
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
    return _apply(x.detach() if "label" in arguments.methods(method) else x, plan, False)


class _LinearMap(torch.autograd.Function):
    """The gradient of a linear map is its adjoint, whose gradient is the map again."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, plan: CallPlan, transposed: bool) -> torch.Tensor:
        ctx.plan, ctx.transposed = plan, transposed
        return _compute(x, plan.adjoint if transposed else plan)

    @staticmethod
    @_untraced
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _apply(grad, ctx.plan, not ctx.transposed), None, None


def _apply(x: torch.Tensor, plan: CallPlan, transposed: bool) -> torch.Tensor:
    # What a subclass adds, such as the affine of MONAI's MetaTensor, describes the old grid.
    plain = x if type(x) is torch.Tensor else x.as_subclass(torch.Tensor)
    result: torch.Tensor = _LinearMap.apply(plain, plan, transposed)
    return result


def _compute(x: torch.Tensor, plan: CallPlan) -> torch.Tensor:
    if x.dtype == torch.bfloat16:
        # NumPy has no bfloat16: copy its bits, or sum in float32 and round once.
        if plan.only_copies:
            return _compute(x.view(torch.int16), plan).view(torch.bfloat16)
        return _compute(x.float(), plan).bfloat16()
    result = x.new_empty(plan.shape)
    source = x.detach().resolve_conj().resolve_neg()
    if not x.is_cuda:
        run(plan, source.numpy(), None, result.numpy())
    elif result.numel():
        _run_on_gpu(plan, source, result)
    return result


def _run_on_gpu(plan: CallPlan, x: torch.Tensor, result: torch.Tensor) -> None:
    """On PyTorch's own stream, so that bare capsules do: they skip DLPack's costly handshake."""
    cupy, index = import_cupy(), x.device.index
    with cupy.cuda.Device(index), _cupy_stream(index, torch.cuda.current_stream(index).cuda_stream):
        run(plan, cupy.from_dlpack(to_dlpack(x)), index, cupy.from_dlpack(to_dlpack(result)))


class _StreamHandle(NamedTuple):
    """The CUDA stream protocol, which older PyTorch streams do not speak themselves."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@lru_cache(64)
def _cupy_stream(device: int, pointer: int) -> Any:
    """`device` is part of the key, as an address names a stream only on one device."""
    streams = import_cupy().cuda.Stream
    return streams.from_external(_StreamHandle(pointer)) if pointer else streams.null


def _shape(x: torch.Tensor) -> Shape:
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"x must be a tensor, not {type(x).__name__}.")
    if x.layout != torch.strided or not (x.is_cuda or x.is_cpu):
        raise TypeError(f"x must be dense and on a CPU or CUDA, not {x.layout} on {x.device}.")
    return tuple(x.shape)


def _host_filter(f: torch.Tensor) -> Any:
    if f.requires_grad and torch.is_grad_enabled():
        raise ValueError("no gradient flows to the filter; pass f.detach().")
    # Moving a module to another type swaps a tensor's memory and leaves its version.
    state = (f._version, f.data_ptr(), f.dtype) if f.is_cuda and not f.is_inference() else None
    if state and (known := _host_filters.get(f)) and known[0] == state:
        return known[1]
    taps = f.detach().cpu()
    array = (taps.double() if taps.is_floating_point() else taps).numpy()
    if state:
        _host_filters[f] = state, array
    return array
