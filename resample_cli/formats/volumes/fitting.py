"""Fitting an output to what its format can hold, and naming what it cannot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn, WriteOptions
from resample_cli.formats.image import Image, Matrix

# This is how `Image.metadata_only` names `label_names` and `palette`, which some outputs keep.
LABEL_TABLE = "labels' names and colours"

WIDE_TYPES = (
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")),
    *("float32", "float64", "complex64", "complex128"),
)


def with_type(
    image: Image, asked: np.dtype[Any] | None, types: Sequence[str], name: str, warn: Warn
) -> Image:
    """With real values, in the one of `types` that suits them. The narrow types come first."""
    dtype = image.dtype if asked is None else asked
    if asked is None and (image.slope, image.intercept) != (1, 0):
        dtype = _nearest(np.promote_types(dtype, np.float32), types)
        warn(
            f"{name} has no slope or intercept, so real values are stored as {dtype}; "
            "--dtype picks another type."
        )
    elif dtype.name not in types:
        # Another integer type would round, saturate and rescale otherwise than was asked.
        if asked is not None and asked.kind in "iu":
            real = ", ".join(each for each in types if "complex" not in each)
            raise ResampleError(f"{name} has no {asked}; give --dtype one of {real}.")
        lacking, dtype = dtype, _nearest(dtype, types)
        loss = "" if np.can_cast(lacking, dtype) else ", which may not hold every value exactly"
        warn(f"{name} has no {lacking}; writing {dtype}{loss}.")
    return replace(image, dtype=dtype, slope=1.0, intercept=0.0)


def _nearest(dtype: np.dtype[Any], types: Sequence[str]) -> np.dtype[Any]:
    """The narrowest that holds every value, or else the widest of a like kind."""
    held = [np.dtype(name) for name in types if ("complex" in name) == (dtype.kind == "c")]
    wide_integers = [each for each in held if dtype.kind in "iu" and each.name == "int32"]
    fallback = (wide_integers or held)[-1]
    return next((each for each in held if np.can_cast(dtype, each)), fallback)


def is_deflated(source: Image, options: WriteOptions, name: str) -> bool:
    """For a format whose voxels may be raw or deflated under one extension."""
    if options.compress not in (None, "none", "deflate"):
        raise ResampleError(f"{name} has no {options.compress}; give --compress deflate or none.")
    return source.is_compressed if options.compress is None else options.compress == "deflate"


def warn_of_unmarked_labels(name: str, warn: Warn) -> None:
    warn(f"{name} cannot mark it as labels, so resizing the output needs --labels.")


def colour_kind(image: Image, name: str, warn: Warn) -> str:
    """NRRD's word for what the samples of a voxel are."""
    samples, has_alpha = image.length("S"), image.straight_alpha is not None
    if image.is_rgb and samples == 3:
        return "RGB-color"
    if image.is_rgb and samples == 4 and (has_alpha or image.is_labels):
        return "RGBA-color"
    if image.is_rgb or has_alpha:
        warn(f"{name} marks only RGB and RGBA as colours, so its samples become plain channels.")
    return "vector"


def palette_of(colours: dict[int, Sequence[float]]) -> Matrix | None:
    """`Image.palette` from each label's red, green and blue. Larger labels get none."""
    if not colours or not 0 <= min(colours) <= max(colours) < 2**16:
        return None
    # Drawing gives the last entry to all labels past the end, so a grey one is added.
    palette = np.full((max(colours) + 2, 3), 0.5)
    palette[0] = 0
    palette[list(colours)] = np.nan_to_num(list(colours.values())).clip(0, 1)
    return palette
