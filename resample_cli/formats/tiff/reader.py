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
from resample_cli.core.records import cached_property
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.spacing import checked, with_spacing
from resample_cli.formats.tiff import gdal, geo
from resample_cli.formats.tiff.axes import stored_axes
from resample_cli.formats.tiff.choice import choose_series
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.describe import describe, hole_markers
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.metadata import metadata_of
from resample_cli.formats.tiff.ome_sets import is_companion
from resample_cli.formats.tiff.pixels import DecodedPixels, RawPixels
from resample_cli.formats.tiff.segments import Segments, locate
from resample_cli.formats.tiff.twins import Twins


def open_tiff(path: Path, options: ReadOptions, warn: Warn) -> Reader:
    companion = path if is_companion(path) else None
    with parsing(), closing(Directories(_first_member(path) if companion else path)) as file:
        series = choose_series(file, companion, options, warn)
        keyframe = series.keyframe
        _check_decodable(keyframe)
        axes = stored_axes(series.axes, series.shape, options.axes, warn)
        slots = axes.slots(keyframe.shaped)
        page_counts = tuple(axes.length(letter) for letter in slots[:-5] if letter)
        segments = locate(keyframe, page_counts, series.pages)
        image = checked(with_spacing(describe(series, axes, options, warn), options.spacing))
        geo.warn_of_world_file(path, metadata_of(image).fields, warn)
        reader = TiffReader(image, slots, segments, keyframe, hole_markers(keyframe))
    reader.files = tuple(dict.fromkeys([path, *series.companions, *segments.paths]))
    return reader


def _first_member(companion: Path) -> Path:
    from resample_cli.formats.tiff.ome_series import first_member

    return first_member(companion)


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
    """Reads one series of a TIFF. It holds a file only from a read until it is closed."""

    def __init__(
        self,
        image: Image,
        slots: list[str | None],
        segments: Segments,
        keyframe: TiffPage,
        holes: tuple[float, ...],
    ) -> None:
        self.image = image
        self._slots, self._segments, self._keyframe, self._holes = slots, segments, keyframe, holes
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
        gdal.unify_holes(out, self._holes)

    def close(self) -> None:
        self._pixels.close()

    def open_twin(self, path: str) -> Reader | None:
        """A lean reader of a file that differs from this one only in its pixels."""
        with parsing():
            segments = self._twins.segments_of(path) if len(self.files) == 1 else None
        return None if segments is None else self._with_pixels(segments, (segments.paths[0],))

    def lean_copy_of(self, other: Reader) -> Reader | None:
        """A reader of the other's pixels with this one's header, if both are stored alike."""
        if not isinstance(other, TiffReader) or other._storage != self._storage:
            return None
        return self._with_pixels(other._segments, other.files)

    @cached_property
    def _twins(self) -> Twins:
        return Twins(self._segments, self._keyframe)

    @property
    def _storage(self) -> object:
        """All that a read depends on besides the segments. NaN equals itself only as text."""
        keyframe = self._keyframe
        return keyframe.hash, keyframe.parent.byteorder, self._slots, repr(self._holes)

    def _with_pixels(self, segments: Segments, files: tuple[Path, ...]) -> Reader:
        reader = TiffReader(self.image, self._slots, segments, self._keyframe, self._holes)
        reader.files = files
        return reader
