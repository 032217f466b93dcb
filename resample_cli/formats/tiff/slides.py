"""Slides, whose pages are the specimen at each level, a thumbnail, a label and so on."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from tifffile import TiffPage

from resample_cli.formats.base import Warn
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.series import Contents, Series, series_of

_NDPI_MAGNIFICATION = 65421  # It is below 0 for a macro image or a map.
_QPI_ACCESSORY = re.compile(r"<ImageType>\s*(Thumbnail|Overview|Label)")

# Each is listed under the name by which tifffile knows the vendor's pages.
_SHOWS_SPECIMEN: dict[str, Callable[[TiffPage], bool]] = {
    "svs": lambda page: page.is_tiled and not re.search(r"\n(label|macro) ", page.description),
    "qpi": lambda page: not _QPI_ACCESSORY.search(page.description),
    "ndpi": lambda page: page.tags.valueof(_NDPI_MAGNIFICATION, 1) > 0,
    "bif": lambda page: "level=" in page.description,
}


def slide_contents(file: Directories, warn: Warn) -> Contents | None:
    first = file.keyframe(0)
    kind = next((name for name in _SHOWS_SPECIMEN if getattr(first, f"is_{name}")), None)
    if kind is None:
        return None
    groups: dict[int, list[TiffPage]] = {}
    accessories = []
    # tifffile mends the type of Hamamatsu's fluorescence pages, but only in its own list.
    for page in (each.aspage() for each in file.tiff.pages):
        if _SHOWS_SPECIMEN[kind](page):
            groups.setdefault(page.hash, []).append(page)
        else:
            accessories.append(_stacked(file, kind, [page]))
    if not groups:
        return None
    full, *smaller = sorted(
        (_stacked(file, kind, pages) for pages in groups.values()),
        key=lambda series: -series.keyframe.size,
    )
    if kind == "bif":
        warn("a Ventana slide's tiles may overlap, and are read side by side without stitching.")
    contents = Contents.of([replace(full, levels=smaller)], range(len(file)))
    return replace(contents, accessories=accessories)


def _stacked(file: Directories, kind: str, pages: list[TiffPage]) -> Series:
    """Pages of one size are the channels of a QPTIFF, and the focal planes of the others."""
    sizes = {"C" if kind == "qpi" else "Z": len(pages)}
    return series_of(kind, sizes, pages[0], [file.located(page) for page in pages])
