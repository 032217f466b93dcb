"""What stored numbers mean, and converting between two ways of storing them.

These functions use only NumPy's protocols, so they run where the array lives: CuPy's on its GPU.
"""

from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record

Bounds = tuple[float, float]  # These are real values, the lower one first.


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

    @property
    def hole(self) -> Any:
        """The stored marker of missing data, or None if there is none that the type can hold."""
        if self.nodata is None:
            return None
        marker = cast(np.array([self.nodata]), self.dtype)[0]
        return marker if self.dtype.kind in "fc" or marker == self.nodata else None

    def stores_like(self, other: "SampleType") -> bool:
        """Whether the same bits mean the same in both."""
        marks = (repr(self.hole), self.straight_alpha) == (repr(other.hole), other.straight_alpha)
        return marks and (self.dtype, self.scaling) == (other.dtype, other.scaling)

    def intensities(self, voxels: Any) -> list[Any]:
        """Views of all samples but an alpha, which tells coverage and is no intensity."""
        alpha = self.straight_alpha
        return [voxels] if alpha is None else [voxels[..., :alpha], voxels[..., alpha + 1 :]]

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
            "give a --dtype that holds it."
        )
    return result


def holes_in(values: Any, sample_type: SampleType) -> Any:
    """Where values are missing, by the marker or by NaN."""
    holes = values != values
    return holes if sample_type.hole is None else holes | (values == sample_type.hole)


def mark_holes(stored: Any, holes: Any, target: SampleType) -> None:
    """Put the target's marker into the holes, and move any real value off it."""
    if (hole := target.hole) is None:
        return
    if target.dtype.kind in "iu":
        beside = hole - 1 if hole == integer_range(target.dtype)[1] else hole + 1
        np.copyto(stored, beside, where=stored == hole)
    elif target.dtype.kind == "f" and np.isfinite(hole):
        # A GPU would flush the float next to zero, so the smallest normal one stands there.
        beside = np.nextafter(hole, hole * 0) if hole else np.finfo(target.dtype).tiny
        np.copyto(stored, beside, where=stored == hole)
    np.copyto(stored, hole, where=holes)
