"""PNG, which is read and written, and JPEG and BMP, which are only read.

Writing needs no Pillow, so reading and writing are each imported on use.
"""

from collections.abc import Sequence
from pathlib import Path

from resample_cli.formats.base import Output, Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    from resample_cli.formats.pictures.reader import open_picture

    return open_picture(Path(location), options, warn)


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    from resample_cli.formats.pictures.png_output import plan_png

    (grid,) = grids
    return plan_png(source, grid, options, warn)
