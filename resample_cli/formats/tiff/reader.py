"""Opening a TIFF, and serving boxes in the axis order of an `Image`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from tifffile import TiffPage

from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.spacing import checked, with_spacing
from resample_cli.formats.tiff.axes import stored_axes
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.describe import describe
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.pixels import DecodedPixels, RawPixels
from resample_cli.formats.tiff.segments import Segments, locate
from resample_cli.formats.tiff.series import Series, choose_series


def open_tiff(path: Path, options: ReadOptions, warn: Warn) -> Reader:
    with parsing(), closing(Directories(path)) as file:
        series = _chosen_series(file, options, warn)
        keyframe = series.keyframe
        _check_decodable(keyframe)
        axes = stored_axes(series.axes, series.shape, options.axes, warn)
        slots = axes.slots(keyframe.shaped)
        page_counts = tuple(axes.length(letter) for letter in slots[:-5] if letter)
        segments = locate(keyframe, page_counts, series.pages)
        image = checked(with_spacing(describe(series, axes, warn), options.spacing))
        reader = TiffReader(image, slots, segments, keyframe)
    reader.files = tuple(dict.fromkeys([path, *series.companions, *segments.paths]))
    return reader


def _chosen_series(file: Directories, options: ReadOptions, warn: Warn) -> Series:
    if file.tiff.is_ome:
        from resample_cli.formats.tiff.ome_series import choose_ome_series

        if chosen := choose_ome_series(file, options.series, warn):
            return chosen
    return choose_series(file, options, warn)


def _check_decodable(keyframe: TiffPage) -> None:
    if 0 in keyframe.shaped or not (keyframe.is_tiled or keyframe.rowsperstrip):
        # Such a page is reported as damage once its segments are counted.
        return
    try:
        keyframe.decode(None, 0)
    except (ValueError, NotImplementedError) as error:
        raise ResampleError(
            f"its pixels cannot be decoded ({error}); save it with another type or compression."
        ) from error


class TiffReader(Reader):
    """Reads one series of a TIFF."""

    def __init__(
        self, image: Image, slots: list[str | None], segments: Segments, keyframe: TiffPage
    ) -> None:
        self.image = image
        self._slots = slots
        kind = RawPixels if segments.is_raw else DecodedPixels
        self._pixels = kind(segments, keyframe, image.nodata or 0)
        if not segments.is_raw:
            steps = {**dict(zip(slots, segments.shape, strict=True)), "S": image.length("S")}
            self.chunk = tuple(min(steps.get(a, 1), image.length(a)) for a in image.axes)

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        axes = self.image.axes
        stored_box = tuple(
            box[axes.index(letter)] if letter else range(1) for letter in self._slots
        )
        order = [axes.index(letter) for letter in self._slots if letter]
        order += [axis for axis in range(len(axes)) if axis not in order]
        # Only axes of length 1 come and go, so this is a view of `out`.
        view = out.transpose(order).reshape([len(span) for span in stored_box])
        self._pixels.read(stored_box, view, resources)

    def close(self) -> None:
        self._pixels.close()
