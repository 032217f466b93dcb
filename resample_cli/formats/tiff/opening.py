"""Opening a TIFF at one of its images and levels, and listing what else it holds."""

from __future__ import annotations

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn, ignore
from resample_cli.formats.spacing import checked, with_spacing
from resample_cli.formats.tiff import geo
from resample_cli.formats.tiff.axes import stored_axes
from resample_cli.formats.tiff.choice import Chosen, choose_series
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.describe import describe, hole_markers
from resample_cli.formats.tiff.directories import Directories
from resample_cli.formats.tiff.levels import level_image, pick_level, smaller_levels
from resample_cli.formats.tiff.metadata import metadata_of
from resample_cli.formats.tiff.ome_sets import is_companion
from resample_cli.formats.tiff.reader import TiffReader, check_decodable


def open_tiff(path: Path, options: ReadOptions, warn: Warn) -> Reader:
    with parsing(), ExitStack() as open_file:
        file, (series, _) = _opened(path, options, warn, open_file)
        check_decodable(series.keyframe)
        axes = stored_axes(series, options, warn)
        slots, level = axes.slots(series.keyframe.shaped), series
        image = describe(series, axes, options, warn)
        if options.level:
            level = pick_level(file, series, options.level)
            image = level_image(image, slots, level.keyframe, options.level)
        image = checked(with_spacing(image, options.spacing))
        geo.warn_of_world_file(path, metadata_of(image).fields, warn)
        reader = TiffReader.of(image, slots, level, hole_markers(series.keyframe), open_file)
    reader.files = tuple(dict.fromkeys([path, *series.files]))
    reader.find_layout = partial(_layout, path, options)
    return reader


def _opened(
    path: Path, options: ReadOptions, warn: Warn, open_file: ExitStack
) -> tuple[Directories, Chosen]:
    companion = path if is_companion(path) else None
    if companion:
        from resample_cli.formats.tiff.ome_series import first_member

        path = first_member(companion)
    file = open_file.enter_context(closing(Directories(path)))
    return file, choose_series(file, companion, options, warn)


def _layout(path: Path, options: ReadOptions) -> Layout:
    with parsing(), ExitStack() as open_file:
        file, chosen = _opened(path, options, ignore, open_file)
        series = chosen.series
        axes = stored_axes(series, options, ignore)
        pages = [level.keyframe for level in (series, *smaller_levels(file, series))]
        # These are the letters of a page's depth, rows and columns.
        in_page = axes.slots(series.keyframe.shaped)[-4:-1]
        spatial = [axis for axis in "XYZ" if axis in axes.letters]
        sizes = [dict(zip(in_page, page.shaped[1:4], strict=True)) for page in pages]
        levels = [[size.get(axis, axes.length(axis)) for axis in spatial] for size in sizes]
        page = pages[options.level]
        segment = (
            (page.tiledepth, page.tilelength, page.tilewidth)
            if page.is_tiled
            else (1, page.rowsperstrip, page.imagewidth)
        )
        chunk = dict(zip(in_page, segment, strict=True))
        chunks = [chunk.get(axis, 1) for axis in spatial]
        return Layout(chunks, levels if len(levels) > 1 else None, chosen.shapes())
