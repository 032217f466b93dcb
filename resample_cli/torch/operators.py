"""The custom operators, as `torch.ops.resample_cli`, that stand for the functions in a graph."""

from collections.abc import Callable
from typing import Any

import torch

from resample_cli.library import calls
from resample_cli.library.plans import CallPlan, Shape
from resample_cli.torch import shapes, tensors

# A CUDA graph would keep the addresses of tables and scratch that CuPy later frees, and one
# matrix for ever. The second tag, which older PyTorch lacks, keeps the operators out of them.
_TAGS = [
    tag
    for name, tag in torch.Tag.__members__.items()
    if name in ("pt2_compliant_tag", "cudagraph_unsafe")
]


def _define(
    name: str,
    parameters: str,
    compute: Callable[..., torch.Tensor],
    result_shape: Callable[..., shapes.Lengths],
    gradient: Callable[..., torch.Tensor],
) -> None:
    """The last two take the first argument's shape, and then the other arguments.

    Before those, `gradient` takes the result's gradient, and it gives the first argument's.
    """

    def run(x: torch.Tensor, *others: Any) -> torch.Tensor:
        if x.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(f"{name} cannot be part of a CUDA graph; compile without those.")
        return compute(x, *others)

    def fake(x: torch.Tensor, *others: Any) -> torch.Tensor:
        return x.new_empty(result_shape(x.shape, *others))

    def remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.shape = inputs[0].shape
        ctx.plain = [None if torch.is_tensor(each) else each for each in inputs[1:]]
        ctx.save_for_backward(*(each if torch.is_tensor(each) else None for each in inputs[1:]))

    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        pairs = zip(ctx.plain, ctx.saved_tensors, strict=True)
        others = [plain if tensor is None else tensor for plain, tensor in pairs]
        return gradient(grad, ctx.shape, *others), *[None] * len(others)

    qualified = f"resample_cli::{name}"
    torch.library.define(qualified, f"({parameters}) -> Tensor", tags=_TAGS)
    torch.library.impl(qualified, ("cpu", "cuda"), tensors.untraced(run))
    torch.library.register_fake(qualified, fake)
    torch.library.register_autograd(qualified, backward, setup_context=remember)


def _define_linear(
    name: str,
    parameters: str,
    plan: Callable[..., CallPlan],
    result_shape: Callable[..., shapes.Lengths],
) -> None:
    """A linear map and its adjoint, of which each is the other's gradient."""
    adjoint_name = f"{name}_backward"

    def adjoint(grad: torch.Tensor, input_shape: Shape, *others: Any) -> torch.Tensor:
        forward = plan(tuple(input_shape), *others)
        return tensors.run_plan(grad, forward.adjoint_for(tuple(grad.shape)))

    _define(
        name,
        f"Tensor x, {parameters}",
        lambda x, *others: tensors.run_plan(x, plan(tuple(x.shape), *others)),
        result_shape,
        lambda *arguments: _operator(adjoint_name)(*arguments),
    )
    _define(
        adjoint_name,
        f"Tensor grad, SymInt[] input_shape, {parameters}",
        adjoint,
        lambda grad_shape, input_shape, *others: input_shape,
        lambda grad, grad_shape, input_shape, *others: _operator(name)(grad, *others),
    )


def _operator(name: str) -> Any:
    return getattr(torch.ops.resample_cli, name).default


def _upfirdn_plan(shape: Shape, f: torch.Tensor, *others: Any) -> CallPlan:
    """The filter is always fetched: compiled code reuses a tensor without changing its version."""
    return calls.upfirdn(shape, tensors.on_host(f), *others)


def _no_gradient(*_: Any) -> torch.Tensor:
    raise ValueError("affine and sample have no gradient; detach the tensors that they are given.")


_define_linear(
    "upsample_nearest3d", "SymInt[]? size, float[]? scale", calls.nearest3d, shapes.resized
)
_define_linear(
    "upfirdn2d",
    "Tensor f, int[] up, int[] down, SymInt[] padding, bool flip_filter, float gain",
    _upfirdn_plan,
    shapes.filtered,
)
_define_linear(
    "resize",
    "SymInt[]? size, float[]? scale, str[] method, str align, bool antialias",
    calls.resize,
    shapes.resized,
)
_define(
    "affine",
    "Tensor x, Tensor matrix, SymInt[]? size, str method, Scalar fill",
    tensors.run_affine,
    shapes.under_matrix,
    _no_gradient,
)
_define(
    "sample",
    "Tensor x, Tensor coordinates, str method, Scalar fill",
    tensors.run_sample,
    shapes.at_coordinates,
    _no_gradient,
)

upsample_nearest3d = _operator("upsample_nearest3d")
upfirdn2d = _operator("upfirdn2d")
resize = _operator("resize")
affine = _operator("affine")
sample = _operator("sample")
