"""The planes of an ImageJ stack, as its header counts them."""

from __future__ import annotations

import math
from dataclasses import replace

from tifffile import TiffPage

from resample_cli.formats.base import Warn
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.damage import Misfit
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.imagej import COUNTS, entries_of
from resample_cli.formats.tiff.series import Contents, series_of, shortened, stack_of


def imagej_contents(file: Directories, header: str, warn: Warn) -> Contents:
    keyframe, alike = file.keyframe(0), file.pages_like_the_first()
    sizes = _sizes(entries_of(header), keyframe, len(alike), warn)
    planes = math.prod(sizes.values())
    is_run = file.holds_a_run(planes)
    if not is_run and len(alike) < planes:
        if planes <= len(file):
            file.check_alike(min(set(range(planes)) - set(alike)), keyframe)
        if file.has_lost_planes():
            raise damaged("it holds fewer planes than its ImageJ header lists")
        sizes = shortened(sizes, len(alike), warn)
    listed = alike[:planes]
    read = listed[: math.prod(sizes.values())]
    pages = [file.located(keyframe)] if is_run else stack_of(file, read).pages
    series = series_of("imagej", sizes, keyframe, pages)
    if keyframe.shaped[0] > 1 and "C" not in series.axes:
        # Bio-Formats stores channels as the separate samples of a page.
        series = replace(series, axes=series.axes.replace("S", "C"))
    return Contents.of([series], set(listed))


def _sizes(entries: dict[str, str], keyframe: TiffPage, pages: int, warn: Warn) -> dict[str, int]:
    """The axes that count planes, slowest first."""
    counts = {axis: _count(entries, key) for key, axis in COUNTS.items()}
    images, samples = _count(entries, "images"), keyframe.samplesperpixel
    if counts["C"] == samples and (keyframe.shaped[0] > 1 or images == counts["T"] * counts["Z"]):
        # The header counts a page's samples as channels.
        counts["C"] = 1
    planes = math.prod(counts.values())
    if planes == 1:
        return {"I": max(pages, 1 if images == samples else images)}
    if images > planes and images != planes * samples:
        warn(
            f"its ImageJ header counts {images} images but has axes for {planes}, so they are "
            "read as one stack, as ImageJ does; name other axes in ImageJ, or with --axes."
        )
        return {"I": images}
    order = entries.get("order", "").upper()[::-1]
    return {axis: counts[axis] for axis in (order if sorted(order) == sorted(counts) else "TZC")}


def _count(entries: dict[str, str], key: str) -> int:
    value = entries.get(key, "1")
    if not value.isdecimal() or not 0 < len(value.lstrip("0")) < 20:
        raise Misfit(f"its ImageJ header has {key}={value}")
    return int(value)
