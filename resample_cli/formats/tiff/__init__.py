"""TIFF and BigTIFF: plain, ImageJ, OME, GeoTIFF, and tifffile's shaped arrays.

A conversion needs only one of reading and writing, so each is imported on use.
"""

from pathlib import Path

from resample_cli.formats.base import Output, Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.image import Image, Regrid


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    from resample_cli.formats.tiff.reader import open_tiff

    return open_tiff(Path(location), options, warn)


def plan_output(source: Image, regrid: Regrid, options: WriteOptions, warn: Warn) -> Output:
    from resample_cli.formats.tiff.plan import plan_tiff

    return plan_tiff(source, regrid, options, warn)
