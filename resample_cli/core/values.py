"""What stored numbers mean, and converting between two ways of storing them.

These functions use only NumPy's protocols, so they run where the array lives: CuPy's on its GPU.
"""

from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record


@record
class SampleType:
    """How samples are stored: real value = stored value * slope + intercept."""

    dtype: np.dtype[Any]
    slope: float = 1.0
    intercept: float = 0.0
    nodata: float | None = None
    straight_alpha: int | None = None  # the sample that is an alpha not yet multiplied in

    @property
    def scaling(self) -> tuple[float, float]:
        return self.slope, self.intercept

    def stored(self, real: float) -> Any:
        """A real value as a scalar of the stored type."""
        value = real if self.scaling == (1, 0) else (real - self.intercept) / self.slope
        return cast(np.array([value]), self.dtype)[0]


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def cast(values: Any, dtype: np.dtype[Any]) -> Any:
    """Integers round half to even and saturate, with NaN as 0, and never pass through a float."""
    if dtype.kind in "fc" or np.can_cast(values.dtype, dtype):
        with np.errstate(over="ignore"):
            return values.astype(dtype, copy=False)
    low, high = integer_range(dtype)
    if values.dtype.kind != "f":
        own_low, own_high = integer_range(values.dtype)
        return values.clip(max(low, own_low), min(high, own_high)).astype(dtype)
    rounded = np.rint(values, dtype=np.result_type(values.dtype, dtype, np.float32))
    np.copyto(rounded, 0, where=np.isnan(rounded))
    if dtype.itemsize < 8:
        return rounded.clip(low, high, out=rounded).astype(dtype)
    # The largest 64-bit integers are no float64, so they are put in afterwards.
    result = rounded.clip(float(low), float(np.nextafter(float(high), 0))).astype(dtype)
    np.copyto(result, dtype.type(high), where=rounded >= float(high))
    return result


def rescaled(values: Any, source: SampleType, target: SampleType) -> Any:
    """The values on the target's scale, not yet in its type."""
    if source.scaling == target.scaling:
        return values
    result = values.astype(np.result_type(values.dtype, np.float64))
    result *= source.slope / target.slope
    shift = (source.intercept - target.intercept) / target.slope
    # NIfTI's intercept is added to both parts of a complex number.
    result += complex(shift, shift) if result.dtype.kind == "c" else shift
    return result


def cast_labels(labels: Any, dtype: np.dtype[Any]) -> Any:
    """`cast`, where a label that would change is an error."""
    result = cast(labels, dtype)
    changed = (cast(result, labels.dtype) != labels) & (labels == labels)
    if dtype.kind == "f":
        changed |= np.isinf(result) & ~np.isinf(labels)
    if changed.any():
        raise ResampleError(
            f"the label {labels[changed][0].item()} does not fit {dtype}; "
            "give a wider --dtype, or none."
        )
    return result
