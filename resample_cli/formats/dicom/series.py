"""Frames sorted into images, and each image's frames into slices and times."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from resample_cli.formats.dicom.frames import Frame

# Scanners round each slice's directions and pixel size by themselves.
_SAME_DIRECTION = 5e-4
_SAME_SIZE = 1e-4
_SAME_PLACE = 0.02  # This is a share of a pixel.
_STANDARD_TYPE_WORDS = 3


class FrameSet(NamedTuple):
    """The frames of one image. They need not form a volume, which shows once it is placed."""

    slices: list[list[Frame]]  # Each is a place's frames in time. They ascend along the normal.

    @property
    def first(self) -> Frame:
        return self.slices[0][0]

    @property
    def frames(self) -> list[Frame]:
        return [frame for repeats in self.slices for frame in repeats]

    @property
    def spatial_shape(self) -> list[int]:
        rows, columns, _ = self.first.kind.shape
        return [columns, rows, len(self.slices)][: 3 if self.slices[1:] else 2]

    @property
    def pixel_count(self) -> int:
        return len(self.frames) * math.prod(self.first.kind.shape[:2])


def is_localizer(frame: Frame) -> bool:
    return "LOCALIZER" in frame.kind.image_type


def images_among(frames: Iterable[Frame], is_stack: bool) -> list[FrameSet]:
    """In the order that --series counts. `is_stack` is the user's word that files are slices."""
    unique = _without_copies(frames)
    wanted = [frame for frame in unique if not is_localizer(frame)] or unique

    def key(frame: Frame) -> Hashable:
        kind = frame.kind._replace(image_type=frame.kind.image_type[:_STANDARD_TYPE_WORDS])
        if is_stack:
            return kind._replace(series_uid=""), bool(frame.position)
        # Nothing relates two files that have no position, such as a chest's front and side.
        return kind, None if frame.position else frame.storage.path

    images = [
        image
        for group in _grouped(wanted, key)
        for parallel in _by_plane(group)
        for image in _by_contrast(FrameSet(_slices(parallel, is_stack)))
    ]
    return sorted(images, key=lambda image: _rank(image.first))


def _rank(frame: Frame) -> tuple[object, ...]:
    number, echo_number, *rest = frame.kind
    return number, echo_number, frame.echo_time, *rest, frame.order, frame.storage.path


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _without_copies(frames: Iterable[Frame]) -> list[Frame]:
    """Careless anonymisers give all files one UID, so a copy must agree in the rest too."""

    def identity(frame: Frame) -> Hashable:
        name = frame.instance_uid or frame.storage.path
        return name, frame.number, frame.kind, frame.position, frame.order, frame.clocks

    return [copies[0] for copies in _grouped(frames, identity)]


def _by_plane(frames: list[Frame]) -> list[list[Frame]]:
    """Those that agree in their directions and their pixel size."""
    groups: list[list[Frame]] = []
    for equal in _grouped(frames, lambda frame: (frame.orientation, frame.pixel_size)):
        if group := next((each for each in groups if _share_a_plane(each[0], equal[0])), None):
            group += equal
        else:
            groups.append(equal)
    return groups


def _share_a_plane(one: Frame, other: Frame) -> bool:
    sizes = zip(one.pixel_size, other.pixel_size, strict=False)
    return (
        math.dist(one.orientation, other.orientation) < _SAME_DIRECTION
        and len(one.pixel_size) == len(other.pixel_size)
        and all(math.isclose(*pair, rel_tol=_SAME_SIZE) for pair in sizes)
    )


def _slices(frames: list[Frame], is_stack: bool) -> list[list[Frame]]:
    frames = sorted(frames, key=_turn)
    first = frames[0]
    if first.position:
        normal = np.cross(first.orientation[:3], first.orientation[3:])
        depths = (np.array([frame.position for frame in frames]) @ normal).tolist()
    elif is_stack and first.depth is None:
        return _grouped(frames, lambda frame: frame.storage.path)
    else:
        depths = [frame.depth or 0 for frame in frames]
    tolerance = _SAME_PLACE * min(first.pixel_size, default=0)
    places: list[list[int]] = []
    for index in sorted(range(len(frames)), key=depths.__getitem__):
        if not places or depths[index] - depths[places[-1][0]] > tolerance:
            places.append([])
        places[-1].append(index)
    slices = [[frames[index] for index in sorted(place)] for place in places]
    return [_in_gradient_order(repeats, slices[0]) for repeats in slices]


def _turn(frame: Frame) -> tuple[object, ...]:
    """Where nothing in the headers decides, a shorter name goes first, so 9 precedes 10."""
    path = frame.storage.path
    return frame.order, frame.number, [time or 0 for time in frame.clocks], len(path), path


def _in_gradient_order(repeats: list[Frame], model: list[Frame]) -> list[Frame]:
    """Some scanners number a diffusion scan's frames in another order at each slice."""
    waiting = defaultdict(list)
    for frame in reversed(repeats):
        waiting[frame.diffusion].append(frame)
    ordered = [waiting[each.diffusion].pop() for each in model if waiting[each.diffusion]]
    return ordered if len(ordered) == len(repeats) else repeats


def _by_contrast(image: FrameSet) -> list[FrameSet]:
    """Echo times and the makers' words of an image type part frames that share a place.

    Where they only vary from slice to slice, as in a CT of two thicknesses, they part nothing.
    """

    def contrast(frame: Frame) -> Hashable:
        return frame.echo_time, frame.kind.image_type

    parted = [_grouped(repeats, contrast) for repeats in image.slices]
    if all(len(groups) == 1 for groups in parted):
        return [image]
    images = defaultdict(list)
    for group in chain.from_iterable(parted):
        images[contrast(group[0])].append(group)
    return list(map(FrameSet, images.values()))
