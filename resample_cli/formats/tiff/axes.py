"""What a file's stored axes mean, and where each lies among its pages."""

from __future__ import annotations

import math
import string
from dataclasses import replace
from typing import TYPE_CHECKING

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.image import Pick, image_axes
from resample_cli.formats.splitting import split_run

if TYPE_CHECKING:
    from resample_cli.formats.tiff.series import Series

_UNKNOWN = "IQ"  # tifffile's letters for a run of pages, and for an axis with no name
_SETTABLE = "TZCYXSQ"


@record
class StoredAxes:
    """The axes of a series, slowest first."""

    labels: str  # as the file or --axes names them
    letters: str  # the same axes in an `Image`: distinct, and with their meaning settled
    shape: tuple[int, ...]
    is_relabelled: bool = False

    def length(self, letter: str) -> int:
        return self.shape[self.letters.index(letter)] if letter in self.letters else 1

    @property
    def spatial_shape(self) -> list[int]:
        return [self.length(axis) for axis in "XYZ" if axis in self.letters]

    @property
    def image_axes(self) -> str:
        return image_axes(axis for axis in self.letters if axis == "Z" or self.length(axis) > 1)

    def following(self, pick: Pick) -> StoredAxes:
        """An axis that is cut to one entry is dropped."""
        lengths = dict(zip(self.letters, self.shape, strict=True)) | {pick.axis: len(pick.indices)}
        kept = [i for i, axis in enumerate(self.letters) if axis != pick.axis or lengths[axis] > 1]
        return replace(
            self,
            labels="".join(self.labels[i] for i in kept),
            letters="".join(self.letters[i] for i in kept),
            shape=tuple(lengths[self.letters[i]] for i in kept),
        )

    def slots(self, page_shape: tuple[int, ...]) -> list[str | None]:
        """The letter of each axis that counts pages, then of each axis of a page (or None)."""
        remaining = [letter for letter in self.letters if self.length(letter) > 1]
        in_page: list[str | None] = []
        for length in reversed(page_shape):
            if length > 1 and not (remaining and self.length(remaining[-1]) == length):
                raise ResampleError(
                    f"its header gives the shape {self.shape}, which does not fit its pages; "
                    "export it again."
                )
            in_page.insert(0, remaining.pop() if length > 1 else None)
        return [*remaining, *in_page]


def names_one_run(options: ReadOptions, page_axes: str) -> bool:
    """Whether --axes takes the pages as one run, which it may split, whatever describes them."""
    leading = (options.axes or "")[: -len(page_axes)]
    unknown = set(leading) - {axis for axis, _ in options.lengths}
    return bool(leading) and len(unknown) <= 1


def stored_axes(series: Series, options: ReadOptions, warn: Warn) -> StoredAxes:
    labels, shape, asked = series.axes.upper(), series.shape, options.axes
    if asked is not None:
        labels, shape = asked.upper(), _relabelled(series, asked.upper(), dict(options.lengths))
    if labels.count("X") != 1 or labels.count("Y") != 1:
        raise ResampleError(
            f"its axes, {labels}, do not name X and Y once each; say what they are with --axes."
        )
    letters = list(labels)
    # Channels that follow X lie side by side, as the samples of a colour do.
    if "S" not in labels and labels.endswith(("XC", "XQ")) and shape[-1] > 1:
        letters[-1] = "S"
    unknown = [i for i in range(labels.index("Y")) if labels[i] in _UNKNOWN]
    if unknown and asked is None and "Z" not in labels:
        long = [i for i in unknown if shape[i] > 1]
        letters[(long or unknown)[-1]] = "Z"
        if len(long) > 1:
            warn(
                f"it does not name its axes, of lengths {shape}, so they are taken as "
                f"{''.join(letters)}; if that is wrong, give --axes (such as TZYX or ZCYX)."
            )
    spare = (letter for letter in string.ascii_uppercase if letter not in labels + _SETTABLE)
    distinct = [
        next(spare) if letter in letters[:i] else letter for i, letter in enumerate(letters)
    ]
    return StoredAxes(labels, "".join(distinct), shape, asked is not None)


def _relabelled(series: Series, asked: str, given: dict[str, int]) -> tuple[int, ...]:
    """The length of each axis that is asked for."""
    labels, shape = series.axes.upper(), series.shape
    named = asked.replace("Q", "")
    if set(asked) - set(_SETTABLE) or len(set(named)) < len(named) or set("XY") - set(asked):
        raise ResampleError(
            f"--axes {asked} must name X and Y, and may name T, Z, C and S, each once, "
            "or Q for an axis that is only carried along."
        )
    squeezed = tuple(n for label, n in zip(labels, shape, strict=True) if n > 1 or label in "XY")
    page = series.keyframe
    leading, in_page = asked[: -len(page.axes)], asked[-len(page.axes) :]
    splits = given.keys() & set(leading) and _plane_letters(in_page) == _plane_letters(page.axes)
    for lengths in (shape, squeezed):
        pairs = zip(leading, lengths, strict=False)
        is_as_given = not splits or all(given.get(axis, length) == length for axis, length in pairs)
        if len(lengths) == len(asked) and is_as_given:
            return lengths
    if splits:
        return *split_run(leading, given, math.prod(shape) // page.size, "pages"), *page.shape
    raise ResampleError(
        f"--axes {asked} names {len(asked)} axes, but the file stores {len(shape)}: {labels}, "
        f"of lengths {shape}; give one letter for each, in that order. To split its pages, put "
        f"lengths after the letters before {page.axes}, as in ZC2{page.axes}."
    )


def _plane_letters(axes: str) -> list[bool]:
    return [axis in "XY" for axis in axes]
