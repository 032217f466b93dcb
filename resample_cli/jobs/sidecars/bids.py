"""The keys of a BIDS .json that speak of an image's axes or volumes, and so can go stale."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from resample_cli.jobs.sidecars.change import Change

_AXES = "ijk"
_DIRECTIONS = {
    letter + sign: (axis, -1 if sign else 1)
    for axis, letter in enumerate(_AXES)
    for sign in ("", "-")
}
_ONE_FOR_EACH_VOLUME = ("VolumeTiming", "FrameTimesStart", "FrameDuration")


def stale_keys(content: bytes, change: Change) -> list[str]:
    """Those that no longer apply, each with its new value where it has one."""
    try:
        keys = json.loads(content)
    except (ValueError, RecursionError):
        return []
    if not isinstance(keys, dict):
        return []
    return [
        *_stale_in_space(keys, change),
        *_stale_in_time(keys, change.frames and change.frames.indices),
    ]


def _stale_in_space(keys: dict[str, Any], change: Change) -> Iterator[str]:
    phase = _DIRECTIONS.get(str(keys.get("PhaseEncodingDirection")))
    slices = _DIRECTIONS.get(str(keys.get("SliceEncodingDirection")))
    for key, direction in ("PhaseEncodingDirection", phase), ("SliceEncodingDirection", slices):
        if direction is None:
            continue
        axis, sense = direction
        if (successor := change.successor(axis)) is None:
            yield key
        elif successor != (axis, 1):
            yield f"{key} (now {_AXES[successor[0]]}{'-' * (sense != successor[1])})"
    if "SliceTiming" in keys and not change.keeps_planes(slices[0] if slices else 2):
        yield "SliceTiming"
    # It is the time from one row of voxels to the next, along the phase-encoding axis.
    if "EffectiveEchoSpacing" in keys and phase:
        rows_per_voxel = np.linalg.norm(change.in_source[phase[0], :3])
        if change.successor(phase[0]) and not np.isclose(rows_per_voxel, 1, rtol=1e-3):
            yield "EffectiveEchoSpacing"


def _stale_in_time(keys: dict[str, Any], frames: Sequence[int] | None) -> Iterator[str]:
    if frames is None:
        return
    if "RepetitionTime" in keys and any(b - a != 1 for a, b in pairwise(frames)):
        yield "RepetitionTime"
    for key in _ONE_FOR_EACH_VOLUME:
        if isinstance(keys.get(key), list) and list(frames) != list(range(len(keys[key]))):
            yield key
