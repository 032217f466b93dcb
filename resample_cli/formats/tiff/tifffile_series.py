"""Images whose layout tifffile knows: those of its own JSON description, and some vendors'."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from typing import TYPE_CHECKING

from tifffile import TiffPageSeries
from tifffile.tifffile import reshape_axes

from resample_cli.formats.base import Warn
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.damage import Misfit
from resample_cli.formats.tiff.directories import Directories, Page
from resample_cli.formats.tiff.series import Contents, LazyPages, Pages, Series, stack_of

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_VENDORS = ("lsm", "fluoview", "stk", "sis", "scn", "philips", "nih")
# tifffile gives a series one of these kinds when no description explains its pages.
_UNDESCRIBED = ("generic", "uniform")


def tifffile_contents(file: Directories, warn: Warn) -> Contents | None:
    tiff = file.tiff
    claimed = _claimed_shape(file, warn)
    if claimed is not None and (whole := _one_array(file, claimed)):
        return Contents.of([whole], range(len(file)))
    # tifffile goes by these flags, and would otherwise trust a description that was set aside.
    vars(tiff).update(is_ome=False, is_shaped=claimed is not None)
    if not (tiff.is_shaped or any(getattr(tiff, f"is_{vendor}") for vendor in _VENDORS)):
        return None
    found = tiff.series
    if found[0].kind in _UNDESCRIBED:
        if claimed is not None and math.prod(claimed) != found[0].size:
            warn(_ignoring(claimed))
        return None
    if found[0].kind == "stk" and found[0].size == found[0].keyframe.size:
        # MetaMorph puts the same tags on the pages of an ordinary stack.
        return None
    images = [series for series in found if not _is_accessory(series)]
    described = [
        each for series in images or found for each in _positions(_described(file, series))
    ]
    # tifffile gives up on its JSON unless that accounts for every page.
    contents = Contents.of(described, range(len(file)) if claimed else _listed_pages(found))
    others = [_described(file, series) for series in found if images and _is_accessory(series)]
    return replace(contents, accessories=others)


def _one_array(file: Directories, shape: list[int]) -> Series | None:
    """The usual file, in which one array fills all pages. tifffile would read each directory."""
    first = file.keyframe(0)
    entries = json.loads(first.shaped_description or "")
    is_usual = file.is_uniform and not first.subifds and not entries.get("truncated")
    if not is_usual or math.prod(shape) != len(file) * first.size or len(file) == 1:
        return None
    axes = entries.get("axes")
    if not isinstance(axes, str) or len(axes) != len(shape):
        axes = reshape_axes("Q" + first.axes, (len(file), *first.shape), shape)
    is_run = file.holds_a_run(len(file))
    pages = [file.located(first)] if is_run else stack_of(file, range(len(file))).pages
    return Series("shaped", axes, tuple(shape), first, pages)


def _described(file: Directories, series: TiffPageSeries) -> Series:
    levels = None
    if series.kind != "shaped":
        levels = [_described(file, level) for level in series.levels[1:]]
    pages = _pages_of(file, series)
    return Series(series.kind, series.axes, series.shape, series.keyframe, pages, levels=levels)


def _is_accessory(series: TiffPageSeries) -> bool:
    if series.kind == "lsm":
        return series.keyframe.is_reduced
    if series.kind == "scn":
        return series.keyframe.index in _leica_macros(series.keyframe.parent.scn_metadata or "")
    return series.kind == "philips" and series.name != "Baseline"


def _leica_macros(xml: str) -> set[int]:
    """The pages of the images whose view is the whole slide."""

    def size(element: Element | None) -> object:
        return None if element is None else (element.get("sizeX"), element.get("sizeY"))

    from xml.etree import ElementTree

    return {
        int(dimension.attrib["ifd"])
        for slide in ElementTree.fromstring(xml).findall("{*}collection")
        for image in slide.findall("{*}image")
        if size(image.find("{*}view")) == size(slide)
        for dimension in image.findall("{*}pixels/{*}dimension")
    }


def _positions(series: Series) -> list[Series]:
    """An LSM file's stage positions and mosaic tiles are images of their own."""
    leading = len(series.axes) - len(series.axes.lstrip("MP")) if series.kind == "lsm" else 0
    if not leading:
        return [series]
    count = math.prod(series.shape[:leading])
    planes = len(series.pages) // count

    def from_plane(first: int) -> Series:
        pages = LazyPages(planes, lambda number: series.pages[first + number])
        return replace(
            series, axes=series.axes[leading:], shape=series.shape[leading:], pages=pages
        )

    return [from_plane(position * planes) for position in range(count)]


def _listed_pages(found: list[TiffPageSeries]) -> set[int]:
    levels = (level for series in found for level in series.levels)
    return {page.index for level in levels for page in level if page and not page.is_subifd}


def _ignoring(shape: list[int]) -> str:
    return f"the shape in its description, {shape}, does not fit its pages and is ignored."


def _claimed_shape(file: Directories, warn: Warn) -> list[int] | None:
    page = file.keyframe(0)
    try:
        shape = [int(length) for length in json.loads(page.shaped_description or "")["shape"]]
    except (ValueError, TypeError, KeyError):
        return None
    of_page = [length for length in page.shape if length != 1]
    if of_page and [length for length in shape if length != 1][-len(of_page) :] != of_page:
        # An editor has changed the pages and copied the description.
        warn(_ignoring(shape))
        return None
    planes = math.prod(shape) // max(page.size, 1)
    if planes <= len(file) or file.holds_a_run(planes):
        return shape
    if file.has_lost_planes():
        raise damaged(f"it holds fewer planes than its shape, {shape}, needs")
    if len(file) > 1:
        raise Misfit(f"the file holds fewer planes than the shape {shape} needs")
    # An editor has saved one page of a stack.
    warn(_ignoring(shape))
    return None


def _pages_of(file: Directories, series: TiffPageSeries) -> Pages:
    keyframe = series.keyframe
    start = series.dataoffset if series.is_truncated or file.is_uniform else None

    def located(number: int) -> Page:
        if start is not None and file.has_directory_within(start, start + series.nbytes):
            raise damaged("it holds fewer planes than its description lists")
        page = keyframe if start is not None else series[number]
        if page is None:
            raise damaged("a plane is missing")
        if page is not keyframe and not page.is_subifd:
            file.check_alike(page.index, keyframe)
        return file.located(page)

    return LazyPages(len(series) if start is None else 1, located)
