"""Callers' arguments as checked, hashable values, which then key the cache of plans."""

import math
import operator
from collections.abc import Iterable
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, NamedTuple

import numpy as np

from resample_cli.library.arrays import to_host


class FilterBytes(NamedTuple):
    data: bytes
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list) or (
        isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def integers(value: Any, name: str) -> tuple[int, ...]:
    try:
        if type(value) is int or not is_sequence(value):
            return (operator.index(value),)
        return tuple(map(operator.index, value))
    except TypeError:
        raise TypeError(f"{name} takes whole numbers, not {value!r}.") from None


def scales(value: Any) -> tuple[Any, ...]:
    values = tuple(value) if is_sequence(value) else (value,)
    if all(type(scale) in (int, float) for scale in values):
        return values
    return tuple(map(exact_scale, values))


def exact_scale(scale: Any) -> Fraction:
    """The simple fraction that a float stands for: 0.29 is 29/100, and 1 / 3 is a third."""
    if not isinstance(scale, Real):
        raise TypeError(f"scale takes numbers, not {scale!r}.")
    if isinstance(scale, Rational):
        exact = Fraction(int(scale.numerator), int(scale.denominator))
    elif math.isfinite(scale):
        exact = Fraction(float(scale))
        guesses = (exact.limit_denominator(10**digits) for digits in range(1, 8))
        exact = next((guess for guess in guesses if scale == float(guess)), exact)
    else:
        exact = Fraction(0)
    if exact <= 0:
        raise ValueError(f"scale must be finite and above 0, not {scale!r}.")
    return exact


def finite(value: Any, name: str) -> float:
    if type(value) is not float and not isinstance(value, Real):
        raise TypeError(f"{name} takes a number, not {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}.")
    return float(value)


def filter_bytes(f: Any) -> FilterBytes:
    """A filter is keyed by its contents, so one that is changed in place is never stale."""
    taps = np.ones(1) if f is None else to_host(f)
    if taps.dtype.kind not in "biuf":
        raise TypeError(f"a filter must hold real numbers, not {taps.dtype}.")
    return FilterBytes(taps.tobytes(), taps.dtype, taps.shape)


def methods(method: str | Iterable[str]) -> tuple[str, ...]:
    return (method,) if isinstance(method, str) else tuple(method)
