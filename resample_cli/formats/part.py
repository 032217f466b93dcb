"""The part of an image that a job works on, which acts as if it were the whole file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.image import Image, Matrix, Pick, tidy


@record
class Part:
    """A box in space, and some of the frames, channels or samples."""

    spans_xyz: tuple[range, ...] | None = None
    picks: tuple[Pick, ...] = ()

    @property
    def matrix(self) -> Matrix:
        """From an index in the part to that in the whole image."""
        matrix = np.eye(4)
        matrix[:3, 3] = [span.start for span in self.spans_xyz] if self.spans_xyz else 0
        return matrix

    def indices(self, axis: str, whole: Image) -> Sequence[int]:
        """The whole image's index for each of the part's."""
        if self.spans_xyz and axis in "XYZ":
            return self.spans_xyz["XYZ".index(axis)]
        picked = (pick.indices for pick in self.picks if pick.axis == axis)
        return next(picked, range(whole.length(axis)))

    def of(self, whole: Image) -> Image:
        image = self.uncropped(whole)
        if self.spans_xyz is None:
            return image
        return replace(
            image,
            shape=tuple(len(self.indices(axis, whole)) for axis in image.axes),
            affine=None if image.affine is None else image.affine @ self.matrix,
        )

    def uncropped(self, whole: Image) -> Image:
        """With the picks but all of space, as formats take it: to them, a crop is just a grid."""
        image = replace(whole, picks=self.picks)
        for pick in self.picks:
            image = _PICKERS[pick.axis](image, pick)
        lengths = dict(zip(whole.axes, whole.shape, strict=True))
        lengths |= {pick.axis: len(pick.indices) for pick in self.picks}
        dropped = {pick.axis for pick in self.picks if len(pick.indices) == 1} - {"S"}
        axes = "".join(axis for axis in whole.axes if axis not in dropped)
        return replace(image, axes=axes, shape=tuple(lengths[axis] for axis in axes))


def _with_frames(image: Image, pick: Pick) -> Image:
    seconds = image.frame_seconds and tidy(image.frame_seconds * pick.step)
    return replace(image, frame_seconds=seconds)


def _with_channels(image: Image, pick: Pick) -> Image:
    return replace(
        image,
        channel_names=_picked(image.channel_names, pick),
        channel_colours=_picked(image.channel_colours, pick),
    )


def _with_samples(image: Image, pick: Pick) -> Image:
    """An alpha counts as one only while it is last, and the samples before it stay as they were."""
    alpha, samples = image.straight_alpha, list(pick.indices)
    keeps_alpha = alpha is not None and samples == list(range(alpha + 1))
    is_rgb = image.is_rgb and samples[:3] == [0, 1, 2]
    return replace(image, is_rgb=is_rgb, straight_alpha=alpha if keeps_alpha else None)


def _picked(texts: tuple[str, ...], pick: Pick) -> tuple[str, ...]:
    return tuple(texts[index] for index in pick.indices) if texts else ()


_PICKERS = {"T": _with_frames, "C": _with_channels, "S": _with_samples}
