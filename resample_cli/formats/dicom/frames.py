"""The frames of one file. From here on, classic and enhanced files are alike."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from resample_cli.formats.dicom.damage import damaged
from resample_cli.formats.dicom.elements import Elements
from resample_cli.formats.dicom.storage import PixelStorage
from resample_cli.formats.dicom.tags import Attribute, ItemList

Vector = tuple[float, ...]

_PIXEL_SPACINGS = (
    Attribute.PIXEL_SPACING,
    Attribute.IMAGER_PIXEL_SPACING,
    Attribute.NOMINAL_SCANNED_PIXEL_SPACING,
    Attribute.IMAGE_PLANE_PIXEL_SPACING,
)
_CENTIMETRES = 3  # This is the code of that unit in an ultrasound region.
_TIME_OF_DAY = re.compile(r"(\d\d)(\d\d)(\d\d(?:\.\d+)?)")
_DATE_DIGITS = 8


class FrameKind(NamedTuple):
    """What tells the frames of one image from others. Images are counted in the order of these."""

    series_number: float
    echo_number: float
    image_type: tuple[str, ...]
    segment: int
    series_uid: str
    shape: tuple[int, ...]


class Frame(NamedTuple):
    """One plane of pixels. Lengths are in mm, places in LPS, and times in ms."""

    storage: PixelStorage
    number: int  # It counts the frames of its file.
    instance_uid: str
    kind: FrameKind
    echo_time: float
    order: Vector  # It sorts the frames that share a place.
    # The directions of X and of Y. They and the position are both given, or both empty.
    orientation: Vector
    position: Vector
    pixel_size: Vector  # It is X and Y, or else empty.
    is_sized_at_detector: bool
    slice_step: float | None  # The header claims this, but positions are what counts.
    slope: float
    intercept: float
    is_labels: bool
    repetition_time: float | None
    clocks: tuple[float | None, ...]  # Each tells when it was taken. The most exact come first.
    diffusion: Vector
    depth: float | None = None  # It places a frame of no position within its file's stack.


def frames_of(elements: Elements, storage: PixelStorage) -> list[Frame]:
    count, groups = storage.frame_count, elements.lists.get(ItemList.PER_FRAME_GROUPS)
    if groups and len(groups) != count:
        raise damaged(f"it describes {len(groups):,} frames, but has {count:,}")
    if groups:
        frames = [_frame(elements.overruled_by(own), storage, n) for n, own in enumerate(groups)]
        if any(Attribute.IMAGE_POSITION_PATIENT in own for own in groups):
            return frames
    else:
        first = _frame(elements, storage, 0)
        frames = [first, *(first._replace(number=number) for number in range(1, count))]
    return frames if count == 1 else _spread(frames, elements)


def _frame(elements: Elements, storage: PixelStorage, number: int) -> Frame:
    position = elements.numbers(Attribute.IMAGE_POSITION_PATIENT)
    orientation = elements.numbers(Attribute.IMAGE_ORIENTATION_PATIENT)
    if not (position and any(orientation)):
        position = orientation = ()
    elif (len(position), len(orientation)) != (3, 6):
        raise damaged("its position or orientation has the wrong number of values")
    size_source, pixel_size = _pixel_size(elements)
    slope, intercept = _scaling(elements, storage)
    return Frame(
        storage,
        number,
        elements.text(Attribute.SOP_INSTANCE_UID),
        _kind(elements, storage),
        _echo_time(elements),
        _order(elements),
        orientation,
        position,
        pixel_size,
        size_source == Attribute.IMAGER_PIXEL_SPACING,
        elements.number(Attribute.SPACING_BETWEEN_SLICES) or None,
        slope,
        intercept,
        elements.text(Attribute.SEGMENTATION_TYPE) in ("BINARY", "LABELMAP"),
        elements.number(Attribute.REPETITION_TIME),
        _clocks(elements),
        elements.binary(Attribute.DIFFUSION_B_VALUE, "d")
        + elements.binary(Attribute.DIFFUSION_GRADIENT_ORIENTATION, "d"),
    )


def _kind(elements: Elements, storage: PixelStorage) -> FrameKind:
    image_type = elements.text(Attribute.FRAME_TYPE) or elements.text(Attribute.IMAGE_TYPE)
    words = [*image_type.split("\\"), elements.text(Attribute.COMPLEX_IMAGE_COMPONENT)]
    return FrameKind(
        elements.number(Attribute.SERIES_NUMBER) or 0,
        elements.number(Attribute.ECHO_NUMBERS) or 0,
        tuple(word.strip().upper() for word in words if word.strip()),
        elements.integer(Attribute.REFERENCED_SEGMENT_NUMBER),
        elements.text(Attribute.SERIES_INSTANCE_UID),
        storage.encoding.served_shape,
    )


def _echo_time(elements: Elements) -> float:
    effective = elements.binary(Attribute.EFFECTIVE_ECHO_TIME, "d")
    return round(effective[0] if effective else elements.number(Attribute.ECHO_TIME) or 0, 2)


def _order(elements: Elements) -> Vector:
    return (
        elements.integer(Attribute.TEMPORAL_POSITION_INDEX, code="L")
        or elements.number(Attribute.TEMPORAL_POSITION_IDENTIFIER)
        or 0,
        elements.number(Attribute.ACQUISITION_NUMBER) or 0,
        elements.number(Attribute.INSTANCE_NUMBER) or 0,
        *elements.binary(Attribute.DIMENSION_INDEX_VALUES, "L"),
    )


def _pixel_size(elements: Elements) -> tuple[Attribute | None, Vector]:
    """With the element that gave it. The standard states the step between rows first."""
    for attribute in _PIXEL_SPACINGS:
        sizes = elements.numbers(attribute)
        if sizes and min(sizes) > 0:
            return attribute, (sizes[-1], sizes[0])
    units = Attribute.PHYSICAL_UNITS_X_DIRECTION, Attribute.PHYSICAL_UNITS_Y_DIRECTION
    deltas = Attribute.PHYSICAL_DELTA_X, Attribute.PHYSICAL_DELTA_Y
    of_regions = {
        tuple(10 * abs(size) for delta in deltas for size in region.binary(delta, "d"))
        for region in elements.lists.get(ItemList.ULTRASOUND_REGIONS, ())
        if all(region.integer(unit) == _CENTIMETRES for unit in units)
    }
    sizes = of_regions.pop() if len(of_regions) == 1 else ()
    return None, sizes if len(sizes) == 2 and all(0 < size < 1e30 for size in sizes) else ()


def _scaling(elements: Elements, storage: PixelStorage) -> tuple[float, float]:
    if storage.encoding.lookup or storage.encoding.shape[-1] > 1:
        return 1.0, 0.0
    slopes = elements.numbers(Attribute.DOSE_GRID_SCALING) + elements.numbers(
        Attribute.RESCALE_SLOPE
    )
    return (*slopes, 1.0)[0] or 1.0, (*elements.numbers(Attribute.RESCALE_INTERCEPT), 0.0)[0]


def _clocks(elements: Elements) -> tuple[float | None, ...]:
    delay = elements.binary(Attribute.NOMINAL_CARDIAC_TRIGGER_DELAY_TIME, "d")
    text = elements.text(Attribute.FRAME_ACQUISITION_DATE_TIME)[_DATE_DIGITS:]
    time = _TIME_OF_DAY.match(text or elements.text(Attribute.ACQUISITION_TIME).replace(":", ""))
    return (
        delay[0] if delay else elements.number(Attribute.TRIGGER_TIME),
        elements.number(Attribute.FRAME_REFERENCE_TIME),
        1000 * (3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])) if time else None,
    )


def _spread(frames: list[Frame], elements: Elements) -> list[Frame]:
    """Frames that have no positions of their own are a stack or a film, by their file's header."""
    first, count = frames[0], len(frames)
    if times := _frame_times(elements, count):
        return [frame._replace(clocks=(time,)) for frame, time in zip(frames, times, strict=True)]
    if not (depths := _depths(elements, count)):
        return frames
    if len(depths) != count:
        raise damaged(f"it places {len(depths):,} frames, but has {count:,}")
    if not first.position:
        return [frame._replace(depth=depth) for frame, depth in zip(frames, depths, strict=True)]
    normal = np.cross(first.orientation[:3], first.orientation[3:])
    positions = np.outer(np.subtract(depths, depths[0]), normal) + first.position
    return [
        frame._replace(position=tuple(position))
        for frame, position in zip(frames, positions.tolist(), strict=True)
    ]


def _frame_times(elements: Elements, count: int) -> list[float]:
    if interval := elements.number(Attribute.FRAME_TIME):
        return [number * interval for number in range(count)]
    intervals = elements.numbers(Attribute.FRAME_TIME_VECTOR)
    return list(accumulate(intervals)) if len(intervals) == count and any(intervals) else []


def _depths(elements: Elements, count: int) -> Vector:
    """How far each frame lies along the normal."""
    for attribute in (Attribute.GRID_FRAME_OFFSET_VECTOR, Attribute.SLICE_LOCATION_VECTOR):
        if depths := elements.numbers(attribute):
            return depths
    # Nuclear medicine numbers its slices, which repeat if it is gated. Its views are no slices.
    slices = elements.binary(Attribute.SLICE_VECTOR)
    if not slices and Attribute.DETECTOR_VECTOR in elements:
        return ()
    step = elements.number(Attribute.SPACING_BETWEEN_SLICES)
    step = step or elements.number(Attribute.SLICE_THICKNESS)
    return tuple(number * step for number in slices or range(count)) if step else ()
