"""The library's functions on PyTorch tensors.

Under `torch.compile` and `torch.export` each becomes a custom operator. Other calls go straight to
the kernels, as the way through PyTorch's dispatcher would cost more than a small call does.
"""

from collections.abc import Sequence
from typing import Any, SupportsFloat

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "resample_cli.torch needs PyTorch; run pip install 'resample-cli[torch]'.", name=error.name
    ) from error
from torch.compiler import is_compiling

from resample_cli.library.functions import Integers, Scales
from resample_cli.torch import eager, traced

__all__ = ["affine", "resize", "sample", "upfirdn2d", "upsample_nearest3d"]


def upsample_nearest3d(
    x: torch.Tensor, size: Integers | None = None, scale: SupportsFloat | Scales | None = None
) -> torch.Tensor:
    """`resample_cli.upsample_nearest3d` on a tensor."""
    upsample = traced.upsample_nearest3d if is_compiling() else eager.upsample_nearest3d
    return upsample(x, size, scale)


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
    upfirdn2d = traced.upfirdn2d if is_compiling() else eager.upfirdn2d
    return upfirdn2d(x, f, up, down, padding, flip_filter, gain)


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
    resize = traced.resize if is_compiling() else eager.resize
    return resize(x, size, scale, method, align, antialias)


def affine(
    x: torch.Tensor,
    matrix: Any,
    size: Sequence[int] | None = None,
    *,
    method: str = "linear",
    fill: complex = 0,
) -> torch.Tensor:
    """`resample_cli.affine` on a tensor. It has no gradient, and refuses tensors that need one."""
    affine = traced.affine if is_compiling() else eager.affine
    return affine(x, matrix, size, method, fill)


def sample(
    x: torch.Tensor, coordinates: Any, *, method: str = "linear", fill: complex = 0
) -> torch.Tensor:
    """`resample_cli.sample` on a tensor. It has no gradient, and refuses tensors that need one."""
    sample = traced.sample if is_compiling() else eager.sample
    return sample(x, coordinates, method, fill)
