"""From the axes of a stored array to those of an image. Letters come slowest first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image

MOST_AXES = 16


def spare_letters(taken: str = "") -> Iterator[str]:
    """For axes that are only carried along."""
    return (letter for letter in "QUVWABDEFGHIJKLMN" if letter not in taken)


def check_letters(asked: str) -> str:
    """The letters of --axes, with a distinct one for each Q."""
    named = asked.replace("Q", "")
    if set(asked) - set("TZCYXSQ") or len(set(named)) < len(named) or len(asked) > MOST_AXES:
        raise ResampleError(
            f"--axes {asked} may name T, Z, C, Y, X and S, each once, or Q for an axis that is "
            "only carried along."
        )
    spatial = "".join(letter for letter in asked if letter in "ZYX")
    if spatial not in ("ZYX", "YX") or "S" in asked[:-1]:
        raise ResampleError(
            f"--axes {asked} must have any Z, then Y, then X, and any S last; to turn the axes, "
            "use --orient."
        )
    spare = spare_letters()
    return "".join(next(spare) if letter == "Q" else letter for letter in asked)


def relabelled(letters: str, shape: Sequence[int], asked: str | None) -> str:
    """The file's letters, or the user's. Those may leave out all other axes of length 1."""
    if asked is None:
        return letters
    given = check_letters(asked)
    if len(given) == len(letters):
        return given
    slowest_ones = next((axis for axis, length in enumerate(shape) if length > 1), len(shape))
    for is_named in (
        [axis >= min(slowest_ones, len(shape) - len(given)) for axis in range(len(shape))],
        [length > 1 or letter in "XY" for letter, length in zip(letters, shape, strict=True)],
    ):
        if sum(is_named) == len(given):
            named, spare = iter(given), spare_letters(given)
            return "".join(next(named if each else spare) for each in is_named)
    raise ResampleError(
        f"--axes {asked} names {len(asked)} axes, but the file stores {len(shape)}: {letters}, "
        f"of lengths {tuple(shape)}; give one letter for each, in that order."
    )


def image_of(letters: str, shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[Image, str]:
    """An image with no geometry yet, and the order in which the file stores that image's axes."""
    lengths = dict(zip(letters, shape, strict=True))
    stored = "".join(axis for axis in letters if axis in "ZYX" or lengths[axis] > 1)
    stored = stored if "Y" in stored else stored.replace("X", "YX")
    stored = stored if "Z" in stored else stored.replace("Y", "ZY")
    stored = stored.removesuffix("S") + "S"
    axes = "".join(axis for axis in stored if axis not in "YXS") + "YXS"
    image_shape = tuple(lengths.get(axis, 1) for axis in axes)
    return Image(axes, image_shape, dtype, spatial_rank=3 if "Z" in letters else 2), stored


def other_axes(image: Image) -> str:
    """Those that are neither spatial nor samples, and have more than one entry."""
    return "".join(axis for axis in image.axes if axis not in "ZYXS" and image.length(axis) > 1)


def with_order(image: Image, slow: str, fast: str = "") -> Image:
    """With `slow` before Z and `fast` between Z and Y. Axes of one entry come first."""
    rest = "".join(axis for axis in image.axes if axis not in f"{slow}{fast}ZYXS")
    axes = f"{rest}{slow}Z{fast}YXS"
    return replace(image, axes=axes, shape=tuple(image.length(axis) for axis in axes))


def check_lengths(lengths: Sequence[int], name: str) -> None:
    """For a header that holds them in 32 bits."""
    if max(lengths) >= 2**31:
        raise ResampleError(f"an axis of {max(lengths):,} is too long for {name}; write a NRRD.")
