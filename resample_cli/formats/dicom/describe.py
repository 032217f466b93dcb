"""The image that a set of frames makes. Only geometry, scaling and the frame interval pass."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.dicom.frames import Frame
from resample_cli.formats.dicom.geometry import SlicePlacement, placement_of
from resample_cli.formats.dicom.series import FrameSet
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.spacing import checked, corner_affine, with_spacing
from resample_cli.formats.splitting import split_run

# A shorter repetition time parts the lines of an image, and not its volumes.
_SHORTEST_VOLUME_MS = 100
_EVEN_TIMES = 0.1  # An interval may differ from the mean by this share.


def describe(
    frame_set: FrameSet, options: ReadOptions, warn: Warn
) -> tuple[Image, list[Frame | None]]:
    """With the frame of each of its planes, in C order."""
    first, frames = frame_set.first, frame_set.frames
    if "MOSAIC" in first.kind.image_type:
        raise ResampleError(
            "it is a mosaic, whose slices are tiled into one picture; "
            "convert it with dcm2niix first."
        )
    placement = placement_of(frame_set)
    times, depth = len(frame_set.slices[0]), len(placement.slices)
    natural = {"T": times, "Z": depth} if times > 1 else {"Z": depth}
    lengths = _relabelled(natural, options)
    image = Image(
        axes="".join(lengths) + "YXS",
        shape=(*lengths.values(), *first.kind.shape),
        dtype=np.result_type(*{frame.storage.encoding.served_dtype for frame in frames}),
        spatial_rank=3 if lengths["Z"] > 1 else 2,
        frame_seconds=_frame_seconds(frame_set.slices[0]) if lengths.get("T") == times else None,
        is_labels=first.is_labels,
        is_rgb=first.kind.shape[-1] == 3,
        is_compressed=any(frame.storage.encoding.is_encapsulated for frame in frames),
        metadata_only=("diffusion gradients",) * (len({f.diffusion for f in frames}) > 1),
    )
    keeps_slices = list(lengths.items())[-1] == ("Z", depth)
    image = _scaled(_placed(image, first, placement, keeps_slices), frames)
    if first.storage.encoding.photometric == "MONOCHROME1":
        warn(
            "it is MONOCHROME1, meant to be shown with low values white; its values are kept, "
            "so viewers will show it inverted."
        )
    planes = [each[time] if each else None for time in range(times) for each in placement.slices]
    return checked(with_spacing(image, options.spacing)), planes


def _relabelled(natural: dict[str, int], options: ReadOptions) -> dict[str, int]:
    """The axes before Y and their lengths, as --axes has them."""
    if not options.axes:
        return natural
    long = {axis: length for axis, length in natural.items() if length > 1}
    match = re.fullmatch(r"([TZC]*)YXS?", options.axes)
    if not match or len(set(letters := match[1])) < len(letters):
        raise ResampleError(
            f"--axes {options.axes} does not suit its frames, stored as {''.join(long)}YX; name "
            "them with T, Z or C, each once, and end in YX."
        )
    # Letters that are as many as the stored axes only rename them.
    stored = next((each for each in (long, natural) if len(each) == len(letters)), {})
    given = dict(options.lengths) or dict(zip(letters, stored.values(), strict=False))
    split = split_run(letters, given, math.prod(long.values()), "frames")
    lengths = dict(zip(letters, split, strict=True))
    return lengths if "Z" in lengths else lengths | {"Z": 1}


def _placed(image: Image, first: Frame, placement: SlicePlacement, keeps_slices: bool) -> Image:
    x, y = first.pixel_size or (None, None)
    image = replace(
        image,
        spacing=(x, y, placement.step if keeps_slices else None),
        unit="mm" if x or placement.step else None,
    )
    if first.is_sized_at_detector:
        doubt = "its pixel size is the detector's, where the body is magnified; "
        image = replace(image, spacing_doubt=f"{doubt}give a better one with --input-spacing.")
    if placement.affine is None or not first.pixel_size:
        return replace(image, affine=corner_affine(image.spacing), assumed_origin="corner")
    affine = placement.affine.copy()
    if not keeps_slices:
        affine[:3, 2] /= np.linalg.norm(affine[:3, 2])
    return replace(image, affine=affine, is_anatomical=True)


def _scaled(image: Image, frames: Sequence[Frame]) -> Image:
    """Frames that are scaled each in their own way are served as real values."""
    first = frames[0]
    if len({(frame.slope, frame.intercept) for frame in frames}) > 1:
        return replace(image, dtype=np.dtype(np.float32))
    return replace(image, slope=first.slope, intercept=first.intercept)


def _frame_seconds(repeats: Sequence[Frame]) -> float | None:
    if len(repeats) == 1:
        return None
    repetition = max(repeats[0].repetition_time or 0, 0)
    if repetition >= _SHORTEST_VOLUME_MS:
        return tidy(repetition / 1000)
    for times in zip(*(frame.clocks for frame in repeats), strict=False):
        if None not in times and (steps := np.diff(np.array(times, float))).any():
            mean = steps.mean()
            is_even = np.abs(steps - mean).max() < _EVEN_TIMES * mean
            return float(f"{mean / 1000:.7g}") if is_even else None
    return tidy(repetition / 1000) or None
