"""Images whose layout tifffile knows: those of its own JSON description, and some vendors'."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator

from tifffile import TiffPageSeries

from resample_cli.formats.base import Warn
from resample_cli.formats.tiff.damage import Misfit, damaged
from resample_cli.formats.tiff.directories import Directories, Page
from resample_cli.formats.tiff.series import Contents, Series

_VENDORS = ("lsm", "fluoview", "stk", "sis", "svs", "scn", "qpi", "bif", "philips", "nih")
# tifffile gives a series one of these kinds when no description explains its pages.
_UNDESCRIBED = ("generic", "uniform")


def tifffile_contents(file: Directories, warn: Warn) -> Contents | None:
    tiff = file.tiff
    claimed = _claimed_shape(file, warn)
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
    described = [
        Series(series.kind, series.axes, series.shape, series.keyframe, _pages_of(file, series))
        for series in found
    ]
    # tifffile gives up on its JSON unless that accounts for every page.
    return Contents.of(described, range(len(file)) if claimed else _listed_pages(found))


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


def _pages_of(file: Directories, series: TiffPageSeries) -> Iterator[Page]:
    keyframe = series.keyframe
    if (start := series.dataoffset) is not None and (series.is_truncated or file.is_uniform):
        if file.has_directory_within(start, start + series.nbytes):
            raise damaged("it holds fewer planes than its description lists")
        yield file.located(keyframe)
        return
    for page in series:
        if page is None:
            raise damaged("a plane is missing")
        if not page.is_subifd:
            file.check_alike(page.index, keyframe)
        yield file.located(page)
