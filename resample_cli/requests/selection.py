"""The options that select a part of each input."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy
from fractions import Fraction
from typing import Self

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.units import Length
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Pick
from resample_cli.formats.part import Part
from resample_cli.requests import parsing
from resample_cli.requests.mask import Mask
from resample_cli.requests.sizing import check_axis_count

_INDEX = r"([+-]?[0-9]{1,18})?"


class Selection:
    """A crop, some frames and some channels. Each is all of them unless it is given."""

    def __init__(
        self,
        crop: str | None = None,
        crop_to: str | None = None,
        margin: str | None = None,
        time: str | None = None,
        channel: str | None = None,
    ) -> None:
        if crop is not None and crop_to is not None:
            raise UsageError("give --crop or --crop-to, not both.")
        if margin is not None and crop_to is None:
            raise UsageError("--margin grows the part that --crop-to finds, so give that too.")
        self.crop = None if crop is None else _crop(crop)
        self.crop_to = crop_to
        self.mask: Mask | None = None  # It is opened later, as each input may have its own.
        self.margin = (
            () if margin is None else tuple(map(_margin, parsing.per_axis(margin, "--margin")))
        )
        self.time = None if time is None else _time(time)
        self.channel = channel

    def with_mask(self, mask: Mask) -> Self:
        opened = copy(self)
        opened.mask = mask
        return opened

    def part_of(self, image: Image, warn: Warn) -> Part:
        spans = None
        if self.crop is not None:
            check_axis_count(len(self.crop), image, "--crop")
            pairs = zip((*self.crop, slice(None)), "XYZ", strict=False)
            spans = tuple(
                _span(part, image.length(axis), "--crop", f"along {axis}") for part, axis in pairs
            )
        elif self.mask is not None:
            spans = self.mask.spans_in(image, self.margin, warn)
        picks = []
        if self.time is not None:
            frames = image.length("T")
            picks.append(Pick("T", _span(self.time, frames, "--time", "in time"), frames))
        if self.channel is not None:
            picks.append(_channels(self.channel, image))
        # A pick of everything is none, but for dropping an axis that has only one entry.
        changing = (p for p in picks if list(p.indices) != list(range(p.length)) or p.length == 1)
        return Part(spans, tuple(pick for pick in changing if pick.axis in image.axes))


def _crop(text: str) -> tuple[slice, ...]:
    matches = [re.fullmatch(f"{_INDEX}:{_INDEX}", word) for word in parsing.split(text)]
    if len(matches) not in (2, 3) or not all(matches):
        raise UsageError(
            f"--crop takes X0:X1 Y0:Y1 and perhaps Z0:Z1, such as 10:-10 : 0:64, not '{text}'."
        )
    return tuple(slice(*map(_optional_int, match.groups())) for match in matches if match)


def _time(text: str) -> slice:
    if re.fullmatch(_INDEX, text) and text:
        return slice(int(text), int(text) + 1 or None)
    match = re.fullmatch(f"{_INDEX}:{_INDEX}(?::(0*[1-9][0-9]{{0,17}})?)?", text)
    if match is None:
        raise UsageError(f"--time takes A, A:B or A:B:STEP with a step above 0, not '{text}'.")
    return slice(*map(_optional_int, match.groups()))


def _optional_int(word: str | None) -> int | None:
    return int(word) if word else None


def _margin(word: str) -> Length:
    is_zero = re.fullmatch(r"0*\.?0+[^\d.]*", word)
    return Length(Fraction(0), None) if is_zero else parsing.lengths(word, "--margin")[0]


def _span(part: slice, length: int, option: str, where: str) -> range:
    """As Python's slices, but an index past either end is an error."""
    span = range(length)[part]
    is_past = any(abs(end) > length for end in (part.start, part.stop) if end is not None)
    if is_past or not span:
        typed = ":".join("" if end is None else str(end) for end in (part.start, part.stop))
        fault = "reaches past its end" if is_past else "selects nothing"
        raise ResampleError(f"{option} {typed} {fault}: its length {where} is {length}.")
    return span


def _channels(text: str, image: Image) -> Pick:
    """The samples of a colour serve as channels where there are no others."""
    axis = "S" if image.length("C") == 1 < image.length("S") else "C"
    names: Sequence[str] = image.channel_names if axis == "C" else ()
    count = image.length(axis)
    indices = []
    for word in [text] if text in names else text.split(","):
        spellings = [name for name in (word, word.strip()) if name and name in names]
        if spellings and names.count(spellings[0]) > 1:
            raise ResampleError(f"it has several channels named '{word}'; give a number from 0.")
        if spellings:
            indices.append(names.index(spellings[0]))
        elif re.fullmatch(r"-?[0-9]{1,18}", word.strip()) and -count <= int(word) < count:
            indices.append(int(word) % count)
        else:
            named = f", named {', '.join(names)}" if names else ""
            raise ResampleError(
                f"it has no channel '{word}': it has {count}, counted from 0{named}."
            )
    return Pick(axis, tuple(indices), count)
