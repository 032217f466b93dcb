"""Chooses an image among the files, and serves boxes of it frame by frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources, share_out
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn
from resample_cli.formats.dicom.damage import FileFault, blaming
from resample_cli.formats.dicom.describe import describe
from resample_cli.formats.dicom.frames import Frame
from resample_cli.formats.dicom.pixels import FrameSource
from resample_cli.formats.dicom.series import FrameSet, images_among
from resample_cli.formats.dicom.surveying import sound_frames, survey
from resample_cli.formats.image import Image
from resample_cli.formats.series import pick_series

_COPIES_WHILE_DECODING = 4
_MOST_LISTED = 8


def open_files(paths: Sequence[str], options: ReadOptions, warn: Warn, is_stack: bool) -> Reader:
    files = survey(paths)
    paths = [file.path for file in files]
    images = images_among(sound_frames(files), is_stack)
    if not images:
        raise ResampleError(
            "it holds no pixels, only DICOM of other kinds, such as an index or a report; "
            "name a folder of images, or search a tree of them with --recursive."
        )
    if stripped := sum(file.lacks_pixels for file in files):
        warn(f"{stripped:,} of its image files end without any pixels, and are left out.")
    chosen = _choose(images, options.series, warn, is_stack)
    try:
        for frame in chosen.frames:
            if frame.storage.refusal:
                with blaming(frame.storage.path, paths):
                    raise FileFault(frame.storage.refusal)
        image, planes = describe(chosen, options, warn)
    except ResampleError as error:
        raise ResampleError(f"{error}{_alternatives(images)}") from None
    return DicomReader(image, planes, paths, [each.spatial_shape for each in images])


def _choose(images: list[FrameSet], asked: int | None, warn: Warn, is_stack: bool) -> FrameSet:
    sizes = [image.pixel_count for image in images]
    loose = [image for image in images if not image.first.position and len(image.frames) == 1]
    may_be_slices = not is_stack and len({image.first.kind for image in loose}) < len(loose)
    remark = ", or give --stack if they are slices without positions" * may_be_slices
    return images[pick_series(len(images), asked, warn, sizes.index(max(sizes)), remark)]


def _alternatives(images: list[FrameSet]) -> str:
    """A refusal keeps `info` from listing the series, so it lists them itself."""
    if len(images) == 1:
        return ""
    shapes = ("x".join(map(str, image.spatial_shape)) for image in images[:_MOST_LISTED])
    listed = ", ".join(f"{number}: {shape}" for number, shape in enumerate(shapes))
    return f" --series picks among its images ({listed}{', ...' * (len(images) > _MOST_LISTED)})."


class DicomReader(Reader):
    """Reads the frames of a box on all threads. No file stays open between two reads."""

    def __init__(
        self,
        image: Image,
        planes: Sequence[Frame | None],
        paths: Sequence[str],
        series: list[list[int]],
    ) -> None:
        self.image, self.files = image, tuple(map(Path, paths))
        self._planes, self._paths, self._series = planes, paths, series
        self._source = FrameSource()
        if not all(frame.storage.encoding.is_plain for frame in planes if frame):
            self.chunk = (*[1] * (len(image.shape) - 3), *image.shape[-3:])

    def layout(self) -> Layout:
        return Layout(series=self._series if self._series[1:] else None)

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        numbers = np.ravel_multi_index(np.ix_(*box[:-3]), self.image.shape[:-3]).ravel().tolist()
        targets = out.reshape(-1, *out.shape[-3:])

        def read_planes(indices: Sequence[int]) -> None:
            for index in indices:
                if frame := self._planes[numbers[index]]:
                    with blaming(frame.storage.path, self._paths):
                        self._read_frame(frame, box[-3:], targets[index])
                else:
                    targets[index] = 0

        samples = math.prod(self.chunk or out.shape[-3:])
        room = resources.room_for_tasks(_COPIES_WHILE_DECODING * samples * out.itemsize)
        workers = min(resources.threads, room, len(numbers))
        share_out(read_planes, range(len(numbers)), workers, resources.pool)

    def _read_frame(self, frame: Frame, box: Box, out: NDArray[Any]) -> None:
        encoding = frame.storage.encoding
        is_scaled = (frame.slope, frame.intercept) != (self.image.slope, self.image.intercept)
        if out.dtype == encoding.dtype and not (is_scaled or encoding.lookup):
            self._source.read(frame.storage, frame.number, box, out)
            return
        box = (*box[:2], range(encoding.shape[-1]))
        values = np.empty(boxes.shape_of(box), encoding.dtype)
        self._source.read(frame.storage, frame.number, box, values)
        if encoding.lookup:
            values = encoding.lookup.applied_to(values)
        out[...] = values * frame.slope + frame.intercept if is_scaled else values

    def close(self) -> None:
        self._source.close()
