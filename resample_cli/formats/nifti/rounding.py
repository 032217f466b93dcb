"""Arithmetic on header floats that keeps plain numbers plain, and undoes itself where it can."""

import math
from typing import Any

import numpy as np

Stored = np.floating[Any]  # float32 in NIfTI-1, float64 in NIfTI-2


def decimal(value: Any) -> float:
    """The shortest decimal that a header's float stands for: 0.7, not 0.699999988."""
    number = float(value)
    # Most values are whole numbers, for which the slow conversion to text can be skipped.
    if number.is_integer() and abs(number) < 1e6:
        return number
    return float(np.format_float_scientific(value[()]))


def scaled(value: Stored, step: float) -> float:
    product = decimal(value) * step
    # A step that is a power of two adds no rounding to undo.
    if not math.isfinite(product) or math.frexp(step)[0] == 0.5:
        return product
    noise = float(np.finfo(value.dtype).eps) * abs(product)
    return _plain_within(product, noise, magnitude=abs(product), digits=5)


def shifted(value: Stored, shift: float) -> float:
    """The sum, such that shifting back gives `value` again.

    Rounding alone does that unless the sum is the smaller of the two. It then shows the rounding
    of the larger number, which is undone by looking for a plain number nearby.
    """
    total = float(value) + shift
    if math.frexp(total)[1] >= math.frexp(value)[1] and total != 0:
        return total
    # Three roundings may lie between the sum and its plain number: that number's, and each term's.
    noise = float(np.spacing(abs(value.dtype.type(total))) + np.spacing(abs(value))) / 2
    noise += float(np.finfo(value.dtype).eps) * abs(shift)
    return _plain_within(total, noise, abs(float(value)), digits=6) if shift else float(value)


def _plain_within(value: float, noise: float, magnitude: float, digits: int) -> float:
    """A decimal of few digits, counted from `magnitude`, if one lies within the noise."""
    if not magnitude:
        return value
    # Adding zero turns minus zero into zero.
    plain = round(value, digits - 1 - math.floor(math.log10(magnitude))) + 0.0
    return plain if abs(plain - value) <= noise else value
