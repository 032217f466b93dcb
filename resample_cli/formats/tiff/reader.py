"""Serving boxes of one series in the axis order of an `Image`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray
from tifffile import TiffPage

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property
from resample_cli.formats.axis_order import as_stored
from resample_cli.formats.base import Layout, Reader
from resample_cli.formats.image import Image
from resample_cli.formats.tiff import gdal
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.page_windows import WindowedPixels, locate_window
from resample_cli.formats.tiff.pixels import DecodedPixels, RawPixels, pixels_in
from resample_cli.formats.tiff.segments import Segments
from resample_cli.formats.tiff.series import Series
from resample_cli.formats.tiff.twins import Twins

# Up to this many pages are all located, and so checked, when the file is opened.
_FEW_PAGES = 16


def check_decodable(keyframe: TiffPage) -> None:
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
    """Reads one series of a TIFF. With few pages, it holds a file only from a read to closing."""

    def __init__(
        self,
        image: Image,
        slots: list[str | None],
        segments: Segments,
        keyframe: TiffPage,
        holes: tuple[float, ...],
    ) -> None:
        self.image = image
        self.find_layout: Callable[[], Layout] = Layout
        self._slots, self._segments, self._keyframe, self._holes = slots, segments, keyframe, holes
        self._pixels: RawPixels | DecodedPixels | WindowedPixels
        self._pixels = pixels_in(segments, keyframe, image.nodata or 0)
        if not segments.is_raw:
            steps = {**dict(zip(slots, segments.shape, strict=True)), "S": image.length("S")}
            self.chunk = tuple(min(steps.get(a, 1), image.length(a)) for a in image.axes)

    @classmethod
    def of(
        cls,
        image: Image,
        slots: list[str | None],
        series: Series,
        holes: tuple[float, ...],
        open_file: ExitStack,
    ) -> Self:
        """A reader that leaves pages to be located later takes over `open_file`."""
        keyframe, pages = series.keyframe, series.pages
        check_decodable(keyframe)
        counts = tuple(image.length(letter) for letter in slots[:-5] if letter)
        if len(pages) <= _FEW_PAGES:
            segments = locate_window(keyframe, counts, pages, boxes.whole(counts))
            return cls(image, slots, segments, keyframe, holes)
        # A file that was cut shows it in its last page.
        last = tuple(range(count - 1, count) for count in counts)
        reader = cls(image, slots, locate_window(keyframe, counts, pages, last), keyframe, holes)
        close_file = open_file.pop_all().close
        reader._pixels = WindowedPixels(keyframe, counts, pages, image.nodata or 0, close_file)
        return reader

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        stored_box, view = as_stored(self.image.axes, self._slots, box, out)
        self._pixels.read(stored_box, view, resources)
        gdal.unify_holes(out, self._holes)

    def layout(self) -> Layout:
        return self.find_layout()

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
        is_located = not isinstance(other._pixels, WindowedPixels)
        return self._with_pixels(other._segments, other.files) if is_located else None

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
