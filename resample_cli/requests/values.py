"""The options that say what is done with values: NaN, clipping, rescaling and labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.values import Bounds, integer_range
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.planning.plan import Plan, ValuePolicy
from resample_cli.requests import parsing

NAN_RULES = ("spread", "ignore")


class Statistics(Protocol):
    """Answers about the selected finite data, in real values. Each takes a reading of it."""

    def extremes(self) -> Bounds | None: ...

    def percentiles(self, percents: Sequence[float]) -> Mapping[tuple[int, int], list[float]]:
        """By channel and sample."""


class Bound(NamedTuple):
    """One end of `--rescale`."""

    number: float
    is_percentile: bool


class ValueOptions:
    """What is done with values. Some bounds are known only once the input has been measured."""

    def __init__(
        self,
        nan: str | None = None,
        clip: str | None = None,
        rescale: str | None = None,
        labels: bool = False,
    ) -> None:
        self.ignores_nan = nan is not None and parsing.choice(nan, "--nan", NAN_RULES) == "ignore"
        self.clips_to_input = clip == "input"
        self.clip = None if clip is None or self.clips_to_input else _clip(clip)
        self.rescale = None if rescale is None else _rescale(rescale)
        self.labels = labels
        if labels and rescale is not None:
            raise UsageError("--rescale would change the labels, so it does not go with --labels.")

    @property
    def needs_measuring(self) -> bool:
        return self.clips_to_input or any(end.is_percentile for end in self.rescale or ())

    def applied_to(self, plans: Sequence[Plan], image: Image) -> list[Plan]:
        """The plans with these options. Until they are measured, percentiles stand as numbers."""
        if image.dtype.kind == "c" and (self.clip or self.clips_to_input or self.rescale):
            raise ResampleError(
                "its values are complex, which have no order to clip or rescale by."
            )
        rescale = None if self.rescale is None else self._by_band(image, {})
        return self._with_bounds(plans, self.clip, rescale)

    def measured(
        self, plans: Sequence[Plan], image: Image, statistics: Statistics, warn: Warn
    ) -> list[Plan]:
        clip = statistics.extremes() if self.clips_to_input else self.clip
        rescale = plans[0].values.rescale
        if percents := [end.number for end in self.rescale or () if end.is_percentile]:
            rescale = self._by_band(image, statistics.percentiles(percents))
            if any(low >= high for channel in rescale for low, high in channel):
                warn("the ends of --rescale meet in its values, so all above them become full.")
        return self._with_bounds(plans, clip, rescale)

    def _by_band(
        self, image: Image, found: Mapping[tuple[int, int], list[float]]
    ) -> tuple[tuple[Bounds, ...], ...]:
        def bounds(channel: int, sample: int) -> Bounds:
            if sample == image.straight_alpha:
                # An alpha is no intensity, so opaque stays opaque.
                return integer_range(image.dtype) if image.dtype.kind != "f" else (0, 1)
            measured = iter(found.get((channel, sample), ()))
            low, high = (
                next(measured, end.number) if end.is_percentile else end.number
                for end in self.rescale or ()
            )
            return low, max(low, high)

        channels = range(image.length("C") if found else 1)
        samples = range(image.length("S") if found or image.straight_alpha is not None else 1)
        return tuple(tuple(bounds(channel, sample) for sample in samples) for channel in channels)

    def _with_bounds(
        self,
        plans: Sequence[Plan],
        clip: Bounds | None,
        rescale: tuple[tuple[Bounds, ...], ...] | None,
    ) -> list[Plan]:
        first = replace(plans[0].values, ignores_nan=self.ignores_nan, clip=clip)
        if rescale is not None:
            first = replace(
                first,
                rescale=rescale,
                dtype=np.dtype(np.float32),
                keeps_range=False,
                are_labels=False,
            )

        def later(values: ValuePolicy) -> ValuePolicy:
            """A smaller level is made from values that have been rescaled already."""
            return replace(
                values,
                ignores_nan=self.ignores_nan,
                clip=None if rescale else clip,
                is_rescaled=bool(rescale),
            )

        return [
            replace(plans[0], values=first),
            *(replace(p, values=later(p.values)) for p in plans[1:]),
        ]


def _clip(text: str) -> Bounds:
    words = parsing.split(text)
    if len(words) != 2:
        raise UsageError(f"--clip takes LOW HIGH, or the word input, not '{text}'.")
    low, high = (
        float(word) if word.lower() in ("inf", "+inf", "-inf") else parsing.real(word, "--clip")
        for word in words
    )
    if low > high:
        raise UsageError(f"--clip takes the lower value first, not '{text}'.")
    return low, high


def _rescale(text: str) -> tuple[Bound, ...]:
    words = parsing.split(text)
    if len(words) != 2:
        raise UsageError(f"--rescale takes LOW HIGH, such as 0 4095 or 0.1% 99.9%, not '{text}'.")
    low, high = ends = tuple(
        Bound(parsing.real(word.removesuffix("%"), "--rescale"), word.endswith("%"))
        for word in words
    )
    if any(end.is_percentile and not 0 <= end.number <= 100 for end in ends):
        raise UsageError(f"--rescale takes percentiles from 0% to 100%, not '{text}'.")
    if low.is_percentile == high.is_percentile and low.number >= high.number:
        raise UsageError(
            f"--rescale takes the lower value first, and two that differ, not '{text}'."
        )
    return ends
