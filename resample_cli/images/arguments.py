"""Python's values as the text that requests take, and callers' images as sources."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from resample_cli.core.errors import UsageError
from resample_cli.formats.base import HeldImage
from resample_cli.formats.image import Image
from resample_cli.images.volume import HeldVolume, Volume
from resample_cli.library.arrays import to_host
from resample_cli.requests import parsing

PathLike: TypeAlias = str | os.PathLike[str]
# The last stands for the images of nibabel and SimpleITK, which are not imported to say so.
Source: TypeAlias = PathLike | Sequence[PathLike] | Volume | Any
Numbers: TypeAlias = float | Fraction | str | Sequence[float | Fraction | str]
Counts: TypeAlias = int | str | Sequence[int]
Crop: TypeAlias = str | Sequence[slice | tuple[int | None, int | None] | str]
Frames: TypeAlias = int | slice | range | str
Channels: TypeAlias = int | str | Sequence[int | str]
Transforms: TypeAlias = PathLike | ArrayLike | Sequence[PathLike | ArrayLike]


class HeldKind(HeldImage, Protocol):
    """A caller's image, which also makes results of its own kind."""

    gpu: int | None  # Its voxels lie on this one, and so will the result's.

    def result(self, image: Image, array: Any) -> Any: ...


def text(value: Any, separator: str = " ") -> Any:
    """As it would be typed on the command line. None stays None."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, slice | range):
        ends = (value.start, value.stop, *[value.step] * (value.step not in (None, 1)))
        return ":".join("" if end is None else str(end) for end in ends)
    if hasattr(value, "tolist") and not isinstance(value, np.floating):
        value = value.tolist()
    if isinstance(value, Iterable):
        return separator.join(str(text(each)) for each in value)
    return str(value)


def whole(value: Any, name: str) -> int | None:
    return None if value is None else parsing.whole(str(value), f"`{name}`")


def crop_text(crop: Any) -> str | None:
    """A pair stands for a slice."""
    if not isinstance(crop, Iterable) or isinstance(crop, str):
        return text(crop)  # type: ignore[no-any-return]
    return " ".join(str(text(slice(*each) if _is_pair(each) else each)) for each in crop)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and len(value) == 2


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def located(value: Any, name: str) -> str | HeldKind:
    """A caller who holds another library's image has imported that library already."""
    if is_path(value):
        return os.fsdecode(value)
    if isinstance(value, Volume):
        return HeldVolume(value)
    if "nibabel" in sys.modules and isinstance(
        value, sys.modules["nibabel"].spatialimages.SpatialImage
    ):
        from resample_cli.images.nibabel_images import HeldNibabel

        return HeldNibabel(value)
    if "SimpleITK" in sys.modules and isinstance(value, sys.modules["SimpleITK"].Image):
        from resample_cli.images.simpleitk_images import HeldSimpleITK

        return HeldSimpleITK(value)
    hint = "; wrap an array in a Volume" * hasattr(value, "shape")
    raise UsageError(
        f"`{name}` must be a path, a Volume, or an image of nibabel or SimpleITK, "
        f"not a {type(value).__name__}{hint}."
    )


def transforms_of(given: Any) -> list[Any]:
    """Each is a path with any prefixes, or a matrix."""
    is_several = isinstance(given, list | tuple) and all(
        is_path(each) or np.ndim(_on_host(each, "transform")) != 1 for each in given
    )
    return [
        os.fsdecode(each) if is_path(each) else _on_host(each, "transform")
        for each in (given if is_several else [given])
    ]


def filter_of(given: Any) -> Any:
    return os.fsdecode(given) if is_path(given) else _on_host(given, "filter")


def _on_host(values: Any, name: str) -> Any:
    try:
        return to_host(values, name).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise UsageError(f"`{name}` must be a path or an array of real numbers.") from None
