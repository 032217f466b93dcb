"""TIFF and BigTIFF: plain, ImageJ, OME, GeoTIFF, and tifffile's shaped arrays.

A conversion needs only one of reading and writing, so each is imported on use.
"""

from collections.abc import Sequence
from pathlib import Path

from resample_cli.formats.base import Output, Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    from resample_cli.formats.tiff.opening import open_tiff

    return open_tiff(Path(location), options, warn)


def redundant_paths(paths: Sequence[str]) -> set[str]:
    from resample_cli.formats.tiff.ome_sets import further_members

    return further_members(paths)


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    from resample_cli.formats.tiff.plan import plan_tiff

    return plan_tiff(source, grids, options, warn)


def chunk_xyz(image: Image, options: WriteOptions) -> tuple[int, int, None]:
    from resample_cli.formats.tiff.pyramid_layout import TILE_SIDE

    return TILE_SIDE, TILE_SIDE, None
