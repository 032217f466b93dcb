"""The images that a file holds, and the choice of one."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tifffile import TiffPage, TiffPageSeries

from resample_cli.core.records import record
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.series import pick_series
from resample_cli.formats.tiff.damage import damaged
from resample_cli.formats.tiff.directories import Directories, Page

# Writers whose arrangement of pages is tifffile's to know.
_VENDORS = ("lsm", "fluoview", "stk", "sis", "svs", "scn", "qpi", "bif", "philips", "nih")
# tifffile gives a series one of these kinds when no description explains its pages.
_UNDESCRIBED = ("generic", "uniform")


@record
class Series:
    """One of the images that a file holds."""

    kind: str  # plain, imagej, ome, shaped, or a vendor's name
    axes: str  # as stored, in tifffile's letters
    shape: tuple[int, ...]
    keyframe: TiffPage
    # Read once. A lone page of a longer series is followed in the file by the others' samples.
    pages: Iterable[Page]
    xml: str = ""  # the OME metadata, of this image alone
    companions: tuple[Path, ...] = ()  # files that hold metadata only


def choose_series(file: Directories, options: ReadOptions, warn: Warn) -> Series:
    found = _described_series(file, warn) or _plain_series(file)
    first = found[0]
    are_planes = len(found) > 1 and all(
        series.keyframe.hash == first.keyframe.hash and series.shape == series.keyframe.shape
        for series in found
    )
    if are_planes and options.series is None and len(options.axes or "") > len(first.axes):
        pages = itertools.chain.from_iterable(series.pages for series in found)
        return replace(first, axes="I" + first.axes, shape=(len(found), *first.shape), pages=pages)
    remark = ""
    if are_planes:
        remark = f", or read them as one stack with --axes Z{first.axes}"
    elif any(series.keyframe.is_mask for series in found[1:]):
        remark = " (one is a transparency mask, which is not carried over)"
    return found[pick_series(len(found), options.series, warn, remark=remark)]


def _plain_series(file: Directories) -> list[Series]:
    """Pages that are stored alike form a stack. Overviews and thumbnails are left out."""
    groups: dict[int, list[int]] = {}
    for index, layout in enumerate(file.layouts):
        groups.setdefault(layout, []).append(index)
    found = [_stack_of(file, indices) for indices in groups.values()]
    return [series for series in found if not series.keyframe.is_reduced] or found


def _stack_of(file: Directories, indices: Sequence[int]) -> Series:
    keyframe = file.keyframe(indices[0])
    pages = (file.page(index, keyframe) for index in indices)
    if len(indices) == 1:
        return Series("plain", keyframe.axes, keyframe.shape, keyframe, pages)
    return Series("plain", "I" + keyframe.axes, (len(indices), *keyframe.shape), keyframe, pages)


def _described_series(file: Directories, warn: Warn) -> list[Series]:
    """The images that a description or a vendor's tags lay out, if there are any."""
    tiff = file.tiff
    claimed = None if tiff.is_imagej else _claimed_shape(tiff.pages.first, warn)
    # tifffile goes by these flags, and would otherwise trust a description that was set aside.
    vars(tiff).update(is_ome=False, is_shaped=claimed is not None)
    if not (tiff.is_shaped or tiff.is_imagej or any(getattr(tiff, f"is_{v}") for v in _VENDORS)):
        return []
    found = tiff.series
    if tiff.is_imagej and not _has_imagej_planes(found[0], tiff.imagej_metadata or {}):
        raise damaged("it holds fewer planes than its ImageJ header lists")
    if found[0].kind in _UNDESCRIBED:
        return []
    if claimed is not None and math.prod(claimed) != found[0].size:
        raise damaged(f"it holds fewer planes than its shape, {claimed}, needs")
    return [
        Series(series.kind, series.axes, series.shape, series.keyframe, _pages_of(file, series))
        for series in found
    ]


def _has_imagej_planes(series: TiffPageSeries, header: dict[str, Any]) -> bool:
    planes = series.size // (series.keyframe.imagelength * series.keyframe.imagewidth)
    return series.kind not in _UNDESCRIBED and bool(planes >= header.get("images", 1))


def _claimed_shape(page: TiffPage, warn: Warn) -> list[int] | None:
    description = page.shaped_description
    if description is None:
        return None
    try:
        shape = [int(length) for length in json.loads(description)["shape"]]
    except (ValueError, TypeError, KeyError):
        return None
    of_page = [length for length in page.shape if length != 1]
    if of_page and [length for length in shape if length != 1][-len(of_page) :] != of_page:
        # An editor has changed the pages and copied the description.
        warn(f"the shape in its description, {shape}, does not fit its pages and is ignored.")
        return None
    return shape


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
