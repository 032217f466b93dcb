"""Which description lays out a file, and which of its images is read. No page goes unsaid."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ReadOptions, Warn, ignore
from resample_cli.formats.series import pick_series
from resample_cli.formats.tiff.axes import names_one_run, stored_axes
from resample_cli.formats.tiff.damage import Misfit
from resample_cli.formats.tiff.descriptions import split_descriptions
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.imagej_series import imagej_contents
from resample_cli.formats.tiff.scanimage import scanimage_contents
from resample_cli.formats.tiff.series import (
    ACCESSORY,
    Contents,
    LazyPages,
    Series,
    plain_stacks,
    stack_of,
)
from resample_cli.formats.tiff.slides import slide_contents
from resample_cli.formats.tiff.tifffile_series import tifffile_contents

_Reading = Callable[[], Contents | None]


class Chosen(NamedTuple):
    """The image that is read, among all that the file holds."""

    series: Series
    among: Contents

    def shapes(self) -> list[list[int]] | None:
        """The spatial shape of each image, if there are several."""
        images, stated = self.among.images, self.among.shapes or ()
        further = (_spatial_shape(image()) for image in images[len(stated) :])
        return [*stated, *further] if len(images) > 1 else None


def _spatial_shape(series: Series) -> list[int]:
    """An array that is no image, such as a list of times, has the shape of its page."""
    with suppress(ResampleError):
        return stored_axes(series, ReadOptions(), ignore).spatial_shape
    return [series.keyframe.imagewidth, series.keyframe.imagelength]


def choose_series(
    file: Directories, companion: Path | None, options: ReadOptions, warn: Warn
) -> Chosen:
    """`companion` is a file of OME metadata that the user named, and `file` one that it lists."""
    for reading, is_dispensable in _readings(file, companion, options, warn):
        try:
            if contents := reading():
                return _picked(file, contents, options, warn)
        except Misfit as misfit:
            if companion or not (is_dispensable or options.axes):
                raise
            warn(f"its description is ignored, as {misfit.reason}.")
    found = plain_stacks(file, range(len(file)))
    contents = Contents.of(_without_overviews(found) or found, range(len(file)))
    return _picked(file, contents, options, warn)


def _readings(
    file: Directories, companion: Path | None, options: ReadOptions, warn: Warn
) -> Iterator[tuple[_Reading, bool]]:
    """The ways to lay out the file, best first, and whether each may fail to fit it."""
    first = file.keyframe(0)
    found = split_descriptions(first.description, first.description1)
    if companion or found.ome_xml:
        from resample_cli.formats.tiff.ome_series import ome_contents

        # XML amid other text may have been copied there from an earlier file.
        yield partial(ome_contents, file, found.ome_xml, companion, warn), not found.is_only_xml
    if found.imagej:
        yield partial(imagej_contents, file, found.imagej, warn), False
    else:
        yield partial(slide_contents, file, warn), False
        yield partial(tifffile_contents, file, warn), False
        yield partial(scanimage_contents, file, options, warn), False


def _without_overviews(found: list[Series]) -> list[Series]:
    return [series for series in found if not series.keyframe.is_reduced]


def _picked(file: Directories, contents: Contents, options: ReadOptions, warn: Warn) -> Chosen:
    """Pages that the description leaves out count as further images."""
    unlisted = [index for index in range(len(file)) if index not in contents.listed]
    others = Contents.of(_without_overviews(plain_stacks(file, unlisted)), unlisted).images
    images = [*contents.images, *others]
    page_axes = file.keyframe(0).axes
    leaves_out_planes = any(file.layouts[index] == file.layouts[0] for index in unlisted)
    remark = ""
    if leaves_out_planes:
        if options.series is None and names_one_run(options, page_axes):
            run = stack_of(file, file.pages_like_the_first())
            described = images[contents.default]()
            return _alone(replace(run, kind=described.kind, xml=described.xml))
        remark = (
            f" (its description lists only {len(file) - len(unlisted)} of its {len(file)} pages), "
            f"or read all pages as one stack with --axes Z{page_axes}"
        )
    elif contents.are_planes:
        planes = [image() for image in contents.images]
        first = planes[0]
        if options.series is None and len(options.axes or "") > len(first.axes):
            pages = LazyPages(len(planes), lambda number: planes[number].pages[0])
            shape = (len(planes), *first.shape)
            return _alone(replace(first, axes="I" + first.axes, shape=shape, pages=pages))
        remark = f", or read them as one stack with --axes Z{first.axes}"
    elif len(images) > 1 and _holds_a_mask(file):
        remark = " (one is a transparency mask, which is not carried over)"
    count = len(images) + (0 if options.series is None else len(contents.accessories))
    number = pick_series(count, options.series, warn, contents.default, remark)
    among = replace(contents, images=images)
    if number < len(images):
        return Chosen(images[number](), among)
    return Chosen(
        replace(contents.accessories[number - len(images)], kind=ACCESSORY, levels=()), among
    )


def _alone(series: Series) -> Chosen:
    return Chosen(series, Contents.of([series], ()))


def _holds_a_mask(file: Directories) -> bool:
    return any(file.keyframe(file.layouts.index(each)).is_mask for each in set(file.layouts))
