"""The shapes of the operators' results, from lengths that may be symbols.

Comparing a symbol ties a graph to the outcome, so checks are left to the operators as they run.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch

from resample_cli.core.grid import AxisGrid
from resample_cli.core.upfirdn import check_factors, pads_xy

Lengths = Sequence[Any]  # Each is an int or a torch.SymInt.

# Up to this product of length and numerator, float32 cannot round a fraction up to a whole number.
_EXACT_PRODUCTS = 1 << 23


def resized(
    shape: Lengths, size: Lengths | None, scale: Sequence[float] | None, *_: Any
) -> Lengths:
    if size is None:
        pairs = zip(reversed(shape), reversed(scale or ()), strict=False)
        size = [_scaled(length, factor) for length, factor in pairs][::-1]
    return [*shape[: len(shape) - len(size)], *size]


def filtered(
    shape: Lengths, f: torch.Tensor, up: list[int], down: list[int], padding: Lengths, *_: Any
) -> Lengths:
    check_factors([*up, *down])
    rows, columns = (f.shape[0], f.shape[-1]) if f.ndim else (1, 1)
    (x0, x1), (y0, y1) = pads_xy(padding)
    height = (shape[-2] * up[-1] + y0 + y1 - rows) // down[-1] + 1
    width = (shape[-1] * up[0] + x0 + x1 - columns) // down[0] + 1
    return [*shape[:-2], height, width]


def under_matrix(shape: Lengths, matrix: torch.Tensor, size: Lengths | None, *_: Any) -> Lengths:
    return resized(shape, size, None)


def at_coordinates(shape: Lengths, coordinates: torch.Tensor, *_: Any) -> Lengths:
    return [*shape[: -int(coordinates.shape[0])], *coordinates.shape[1:]]


def _scaled(length: Any, scale: float) -> Any:
    """`AxisGrid.for_scale` rounds to float32, which no symbol can, but which seldom matters."""
    ratio = Fraction(scale).limit_denominator(1000)
    is_simple = isinstance(length, torch.SymInt) and float(ratio) == scale > 0
    if is_simple and (ratio.denominator == 1 or length <= _EXACT_PRODUCTS // ratio.numerator):
        return length * ratio.numerator // ratio.denominator
    return AxisGrid.for_scale(int(length), Fraction(scale)).length if length else 0
