"""Callers' arguments as checked, hashable values, which then key the cache of plans."""

import operator
import reprlib
import sys
from collections.abc import Sequence
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, NamedTuple

import numpy as np

from resample_cli.core.filters import MAX_FILTER_TAPS, check_filter_size
from resample_cli.core.grid import ALIGNS, Align
from resample_cli.library.arrays import to_host

Scale = int | float | Fraction

_MAX_AXES = 64  # NumPy's limit


class FilterBytes(NamedTuple):
    """A filter's contents, in a form that can be hashed."""

    data: bytes
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def is_sequence(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return True
    if isinstance(value, (int, float, str, bytes)):
        return False
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def _values(value: Any, name: str) -> tuple[Any, ...]:
    if not is_sequence(value):
        return (value,)
    values = tuple(value[: _MAX_AXES + 1])
    if len(values) > _MAX_AXES:
        raise ValueError(f"{name} has more values than an array can have axes.")
    return values


def integers(value: Any, name: str) -> tuple[int, ...]:
    if type(value) is int:
        return (value,)
    try:
        return tuple(map(operator.index, _values(value, name)))
    except TypeError:
        raise TypeError(f"{name} takes whole numbers, not {reprlib.repr(value)}.") from None


def scales(value: Any) -> tuple[Scale, ...]:
    values = _values(value, "scale")
    if {int, float}.issuperset(map(type, values)):
        return values
    return tuple(map(_scale, values))


def _scale(value: Any) -> Scale:
    number = _real(value, "scale")
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    return float(number)


def finite(value: Any, name: str) -> float:
    number = value if type(value) in (float, int) else _real(value, name)
    if not abs(number.item() if isinstance(number, np.generic) else number) <= sys.float_info.max:
        raise ValueError(f"{name} must be finite, not {reprlib.repr(value)}.")
    return float(number)


def _real(value: Any, name: str) -> Any:
    if not isinstance(value, Real) and getattr(value, "ndim", None) == 0:
        value = to_host(value, name)[()]
    if not isinstance(value, Real):
        raise TypeError(f"{name} takes real numbers, not {reprlib.repr(value)}.")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, (int, np.bool_, np.integer)):
        raise TypeError(f"{name} is True or False, not {reprlib.repr(value)}.")
    return bool(value)


def filter_bytes(f: Any) -> FilterBytes:
    """A filter is keyed by its contents, so one that is changed in place is never stale."""
    if isinstance(f, (list, tuple, range)) and f[MAX_FILTER_TAPS:][:1]:
        raise ValueError(f"the filter is past the limit of {MAX_FILTER_TAPS:,} taps.")
    taps = np.ones(1) if f is None else to_host(f, "the filter")
    if taps.dtype.kind not in "biuf":
        raise TypeError(f"a filter must hold real numbers, not {taps.dtype}.")
    check_filter_size(taps.size)
    return FilterBytes(taps.tobytes(), taps.dtype, taps.shape)


def methods(method: Any) -> tuple[str, ...]:
    if isinstance(method, str):
        return (method,)
    names = _values(method, "method")
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"method is a name or a sequence of names, not {reprlib.repr(method)}.")
    return names


def alignment(align: Any) -> Align:
    if not isinstance(align, str) or align not in ALIGNS:
        raise ValueError(f"align must be one of {', '.join(ALIGNS)}, not {reprlib.repr(align)}.")
    return align
