"""The smaller levels of a pyramid: in SubIFDs, in reduced pages, or where a vendor lists them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tifffile import TiffPage

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image, scaled_sizes
from resample_cli.formats.levels import check_level, whole_factor
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.spacing import corner_affine
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.directories import Directories, Page
from resample_cli.formats.tiff.metadata import Calibration, metadata_of
from resample_cli.formats.tiff.series import LazyPages, Series, plain_stacks


def smaller_levels(file: Directories, series: Series) -> list[Series]:
    """The largest comes first. Of each, only the keyframe and the pages count."""
    found = series.levels
    if found is None:
        found = list(_subifd_levels(file, series)) or list(_overviews(file, series))
    levels = (level for level in found if _is_smaller_copy(level, series))
    return sorted(levels, key=lambda level: -level.keyframe.size)


def pick_level(file: Directories, series: Series, asked: int) -> Series:
    levels = smaller_levels(file, series)
    check_level(asked, 1 + len(levels))
    return levels[asked - 1]


def in_subifds(file: Directories, series: Series, number: int) -> Series:
    """The image that each page of the series has as its SubIFD of this number."""

    def place(plane: int) -> tuple[Directories, int]:
        page = series.pages[plane]
        if number >= len(page.subifds):
            raise damaged(f"plane {plane} lacks level {number + 1}")
        return file.member(page.path), page.subifds[number]

    def located(plane: int) -> Page:
        holder, offset = place(plane)
        return holder.subifd(offset, keyframe)

    holder, offset = place(0)
    keyframe = file.sibling(holder.path).subifd_keyframe(offset)
    return replace(series, keyframe=keyframe, pages=LazyPages(len(series.pages), located))


def _subifd_levels(file: Directories, series: Series) -> Iterator[Series]:
    """They end at one that cannot be read, as editors copy the tag without what it points to."""
    with suppress(ResampleError), parsing():
        for number in range(len(series.keyframe.subifds or ())):
            yield in_subifds(file, series, number)


def _overviews(file: Directories, series: Series) -> Iterator[Series]:
    """Reduced pages of the image's proportions that follow it, as in a cloud-optimised GeoTIFF."""
    full = series.keyframe
    if full.parent is not file.tiff or full.is_subifd:
        return
    for stack in plain_stacks(file, range(full.index + 1, len(file))):
        page = stack.keyframe
        if not (page.is_reduced or page.is_mask or page.hash == full.hash):
            return
        rows = page.imagewidth * full.imagelength / full.imagewidth
        rounding = 1 + full.imagelength / full.imagewidth
        if page.is_reduced and not page.is_mask and abs(page.imagelength - rows) < rounding:
            yield stack


def _is_smaller_copy(level: Series, series: Series) -> bool:
    page, full = level.keyframe, series.keyframe

    def essence(each: TiffPage) -> object:
        return each.dtype, each.shaped[:2], each.shaped[-1]

    has_all_planes = len(level.pages) == math.prod(series.shape) // full.size
    return has_all_planes and essence(page) == essence(full) and 0 < page.size < full.size


def level_image(image: Image, slots: list[str | None], page: TiffPage, number: int) -> Image:
    """The image of the full size as its level of that number, which is made of such pages."""
    metadata = metadata_of(image)
    sizes = {axis: n for axis, n in zip(slots[-3:-1], page.shaped[-3:-1], strict=True) if axis}
    pairs = [(image.length(axis), length) for axis, length in sizes.items()]
    # GDAL stretches an overview over the whole map, whatever was rounded.
    is_stretched = image.assumed_origin is None and metadata.kind != "ome"
    factor = None if is_stretched else whole_factor(pairs, 2**number)
    steps = tuple(
        (factor or image.length(axis) / sizes[axis]) if axis in sizes else 1.0 for axis in "XYZ"
    )
    printed = Calibration(
        scaled_sizes(metadata.calibration.spacing, steps), metadata.calibration.unit
    )
    metadata = replace(metadata, level_steps=steps, calibration=printed)
    spacing = scaled_sizes(image.spacing, steps)
    affine = corner_affine(spacing)
    if image.assumed_origin is None and image.affine is not None:
        affine = image.affine @ metadata.level_matrix
    return replace(
        image,
        shape=tuple(sizes.get(axis, image.length(axis)) for axis in image.axes),
        spacing=spacing,
        affine=affine,
        metadata=metadata,
    )
