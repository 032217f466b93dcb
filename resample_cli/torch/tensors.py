"""Run the library on tensors' own memory, with PyTorch's threads or on its stream."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from resample_cli.backends.base import Array
from resample_cli.library.apply import run
from resample_cli.library.arrays import import_cupy
from resample_cli.library.plans import CallPlan
from resample_cli.library.sampling import run_warp
from resample_cli.library.threads import capped
from resample_cli.library.warps import WarpCall, affine_call, sample_call

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(function: _Function) -> _Function:
    """`torch.compile` would rewrite the NumPy code that builds tables, with other rounding."""
    return cast(_Function, torch.compiler.disable(function))


def check_input(x: torch.Tensor) -> None:
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"x must be a tensor, not {type(x).__name__}.")
    if x.layout != torch.strided or not (x.is_cuda or x.is_cpu):
        raise TypeError(f"x must be dense and on a CPU or CUDA, not {x.layout} on {x.device}.")


def check_no_gradient(values: Any, name: str, function: str) -> None:
    if isinstance(values, torch.Tensor) and values.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{function} has no gradient for {name}; pass {name}.detach().")


def check_no_tangent(values: torch.Tensor, name: str) -> None:
    """Without autograd's own Function around the call, a tangent would be lost without a word."""
    if unpack_dual(values).tangent is not None:
        raise ValueError(f"there is no forward-mode derivative for {name}; pass {name}.detach().")


def plain(x: torch.Tensor) -> torch.Tensor:
    """What a subclass adds, such as the affine of MONAI's MetaTensor, describes the old grid."""
    return x if type(x) is torch.Tensor else x.as_subclass(torch.Tensor)


def stacked(values: Any) -> Any:
    """A list of tensors, such as `meshgrid` gives, as one. Anything else stays as it is."""
    is_list = isinstance(values, (list, tuple)) and len(values) > 0
    if is_list and all(isinstance(each, torch.Tensor) for each in values):
        return torch.stack(values)
    return values


def run_plan(x: torch.Tensor, plan: CallPlan) -> torch.Tensor:
    if x.dtype == torch.bfloat16:
        # NumPy has no bfloat16: copy its bits, or sum in float32 and round once.
        if plan.only_copies:
            return run_plan(x.view(torch.int16), plan).view(torch.bfloat16)
        return run_plan(x.float(), plan).bfloat16()
    result = x.new_empty(plan.shape)
    if x.is_cpu:
        run(plan, _shared(x), None, result.numpy(), _threads())
    elif result.numel():
        with _stream_of(x):
            run(plan, _shared(x), x.device.index, _shared(result))
    return result


def run_affine(x: torch.Tensor, matrix: Any, size: Any, method: Any, fill: Any) -> torch.Tensor:
    if isinstance(matrix, torch.Tensor):
        matrix = on_host(matrix)
    with _stream_of(x):
        return _run_warp(x, affine_call(tuple(x.shape), matrix, size, method, fill))


def run_sample(x: torch.Tensor, coordinates: Any, method: Any, fill: Any) -> torch.Tensor:
    with _stream_of(x):
        if isinstance(coordinates, torch.Tensor):
            wide = coordinates.float() if coordinates.dtype == torch.bfloat16 else coordinates
            coordinates = _shared(wide) if wide.numel() else on_host(wide)
        return _run_warp(x, sample_call(tuple(x.shape), _gpu_of(x), coordinates, method, fill))


def on_host(values: torch.Tensor) -> Array:
    """For a filter or a matrix. Floats become float64, as NumPy lacks some of PyTorch's types."""
    host = values.detach().cpu()
    return (host.double() if host.is_floating_point() else host).numpy(force=True)


def _run_warp(x: torch.Tensor, call: WarpCall) -> torch.Tensor:
    # NumPy has no bfloat16, so the part of it that is needed is sampled in float32.
    is_bfloat16 = x.dtype == torch.bfloat16
    source, decode = (x.view(torch.int16), _from_bfloat16) if is_bfloat16 else (x, None)
    result = x.new_empty(call.shape, dtype=torch.float32 if is_bfloat16 else x.dtype)
    if result.numel() or x.is_cpu:
        run_warp(call, _shared(source), _gpu_of(x), _shared(result), _threads(), decode)
    return result.to(x.dtype)


def _from_bfloat16(bits: Array) -> Array:
    """Its bits are the upper half of a float32."""
    wide = bits.astype(np.int32, order="C")
    wide <<= 16
    return wide.view(np.float32)


def _threads() -> int:
    return capped(torch.get_num_threads())


def _gpu_of(x: torch.Tensor) -> int | None:
    return x.device.index if x.is_cuda else None


def _shared(x: torch.Tensor) -> Array:
    """Kernels run on PyTorch's own stream, so a bare capsule does: it skips DLPack's handshake."""
    if x.requires_grad or x.is_conj() or x.is_neg():
        x = x.detach().resolve_conj().resolve_neg()
    return import_cupy().from_dlpack(to_dlpack(x)) if x.is_cuda else x.numpy()


def _stream_of(x: torch.Tensor) -> AbstractContextManager[object]:
    return _on_pytorchs_stream(x.device.index) if x.is_cuda else nullcontext()


@contextmanager
def _on_pytorchs_stream(index: int) -> Iterator[None]:
    pointer = torch.cuda.current_stream(index).cuda_stream
    with import_cupy().cuda.Device(index), _cupy_stream(index, pointer):
        yield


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
