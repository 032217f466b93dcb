"""Locating only the pages that a read touches, so that a part of a long stack costs little."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.pixels import DecodedPixels, RawPixels, pixels_in
from resample_cli.formats.tiff.segments import Segments, locate
from resample_cli.formats.tiff.series import Pages


def locate_window(
    keyframe: TiffPage, page_counts: tuple[int, ...], pages: Pages, window: Box
) -> Segments:
    """The segments of the pages in a box, as if they were a whole image."""
    planes = math.prod(page_counts)
    if len(pages) == 1 < planes and keyframe.is_final:
        return locate(keyframe, page_counts, [(0, pages[0])])
    if len(pages) < planes:
        raise damaged(f"it holds {len(pages)} of {planes} planes")
    numbers = (
        np.ravel(np.ravel_multi_index(np.ix_(*window), page_counts)).tolist() if window else [0]
    )
    return locate(keyframe, boxes.shape_of(window), ((n, pages[n]) for n in numbers))


class WindowedPixels:
    """Serves boxes from a window of pages, which moves when a box lies outside it."""

    def __init__(
        self,
        keyframe: TiffPage,
        page_counts: tuple[int, ...],
        pages: Pages,
        fill: float,
        close_file: Callable[[], None],
    ) -> None:
        self._keyframe, self._page_counts, self._pages = keyframe, page_counts, pages
        self._fill, self._close_file = fill, close_file
        self._window: Box = ()
        self._pixels: RawPixels | DecodedPixels | None = None

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        wanted, in_page = box[: len(self._page_counts)], box[len(self._page_counts) :]
        if self._pixels is None or boxes.overlap(wanted, self._window) != wanted:
            self._let_go()
            with parsing():
                segments = locate_window(self._keyframe, self._page_counts, self._pages, wanted)
            self._window, self._pixels = wanted, pixels_in(segments, self._keyframe, self._fill)
        self._pixels.read((*boxes.relative(wanted, self._window), *in_page), out, resources)

    def close(self) -> None:
        self._let_go()
        self._close_file()

    def _let_go(self) -> None:
        if self._pixels is not None:
            self._pixels.close()
            self._pixels = None
