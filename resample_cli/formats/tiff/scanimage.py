"""ScanImage's pages, which run through the saved channels, then through frames and slices."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import replace

from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.tiff.axes import names_one_run
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.metadata import positive
from resample_cli.formats.tiff.series import Contents, stack_of

_SETTING = re.compile(r"^(?:scanimage\.)?(?:SI\d?|state)\.([\w.]+) ?= ?([^\r\n]*)", re.MULTILINE)
# From 2016 on, a BigTIFF's header is followed by this number, a version and two lengths.
_BLOCK_MARK, _BLOCK_HEAD, _BLOCK_START = 0x07030301, struct.Struct("<4I"), 16
# Each setting goes by several names. The newest comes first.
_CHANNEL_LIST = ("hChannels.channelSave", "channelsSave")
_SLICES = (
    "hStackManager.actualNumSlices",
    "hStackManager.numSlices",
    "stackNumSlices",
    "acq.numberOfZSlices",
)
_FRAMES = ("hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames")
_AVERAGED = ("hScan2D.logAverageFactor", "acqNumAveragedFrames", "acq.numAvgFramesSave")
_IS_FAST = ("hFastZ.enable", "fastZEnable")
_WITH_FLYBACK = ("hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume")


def scanimage_contents(file: Directories, options: ReadOptions, warn: Warn) -> Contents | None:
    """None for another writer's file, and where the user names the pages as one run."""
    keyframe = file.keyframe(0)
    if names_one_run(options, keyframe.axes) or not (settings := _settings(file)):
        return None
    alike = file.pages_like_the_first()
    channels = min(_channel_count(settings), len(alike))
    frames, stray = divmod(len(alike), channels)
    if stray:
        warn(f"its last frame has only {stray} of its {channels} channels, and is left out.")
    sizes = _frame_axes(settings, frames, options, warn) | {"C": channels}
    # Z stays at a length of 1, so that a value for each of three axes can still be given.
    sizes = {axis: n for axis, n in sizes.items() if n > 1 or (axis == "Z" and frames > 1)}
    series = replace(
        stack_of(file, alike[: frames * channels]),
        kind="scanimage",
        axes="".join(sizes) + keyframe.axes,
        shape=(*sizes.values(), *keyframe.shape),
    )
    return Contents.of([series], set(alike))


def _settings(file: Directories) -> dict[str, str]:
    keyframe, handle = file.keyframe(0), file.tiff.filehandle
    texts = [keyframe.description, keyframe.software]
    if file.tiff.is_bigtiff:
        handle.seek(_BLOCK_START)
        mark, _, length, _ = _BLOCK_HEAD.unpack(handle.read(_BLOCK_HEAD.size))
        if mark == _BLOCK_MARK:
            texts.append(handle.read(min(length, handle.size)).decode("latin-1"))
    return dict(_SETTING.findall("\n".join(texts).replace("\r", "\n").replace("\0", "\n")))


def _number(settings: dict[str, str], names: tuple[str, ...]) -> int | None:
    value = next((settings[name].strip() for name in names if name in settings), "")
    number = positive(value.replace("true", "1"))
    return None if number is None else math.ceil(number)


def _channel_count(settings: dict[str, str]) -> int:
    listed = next((settings[name] for name in _CHANNEL_LIST if name in settings), "")
    return len(re.findall(r"\d+", listed)) or _number(settings, ("acq.numberOfChannelsSave",)) or 1


def _frame_axes(
    settings: dict[str, str], frames: int, options: ReadOptions, warn: Warn
) -> dict[str, int]:
    """What the frames of one channel run through, slowest first."""
    is_stack = settings.get("hStackManager.enable", "").strip() != "false"
    slices = _number(settings, _SLICES) if is_stack else 1
    if slices is None:
        return {"I": frames}
    if slices == 1:
        return {"T": frames, "Z": 1}
    if _number(settings, _IS_FAST):
        if frames % slices == 0 and _number(settings, _WITH_FLYBACK) in (None, slices):
            return {"T": frames // slices, "Z": slices}
    else:
        repeats = (_number(settings, _FRAMES) or 1) // (_number(settings, _AVERAGED) or 1)
        if repeats > 1 and frames == slices * repeats:
            return {"Z": slices, "T": repeats}
        if repeats <= 1 and frames % slices == 0:
            return {"T": frames // slices, "Z": slices}
    if options.axes is None:
        warn(
            f"its {frames} frames do not make whole ScanImage stacks of {slices} slices, so they "
            "are taken as one run of slices; to keep them apart, resample only X and Y."
        )
    return {"I": frames}
