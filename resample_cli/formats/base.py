"""What every format provides. A format is a module that matches `Format`."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.core.units import Length
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.table import open_image

Warn = Callable[[str], None]


def ignore(warning: str) -> None:
    """The `Warn` for a file that is opened a second time, or only for its grid."""


@record
class ReadOptions:
    """What the user says about an input."""

    series: int | None = None  # counted from 0
    axes: str | None = None  # what the stored axes really are, slowest first
    spacing: tuple[Length, ...] | None = None  # what the voxel size really is: 1, 2 or 3 values
    level: int = 0  # It picks a level of a pyramid, where 0 is the full size.
    # Some of `axes` are given a length. A format may split one stored axis into several by these.
    lengths: tuple[tuple[str, int], ...] = ()
    upright: bool = False  # The output has no orientation tag, so a picture's EXIF one is applied.


@record
class WriteOptions:
    """How an output is to be stored."""

    extension: str  # in lower case, such as ".nii.gz" or ".ome.tif"; empty for a result in memory
    dtype: np.dtype[Any] | None = None  # if set, real values are stored unscaled in this type
    compress: str | None = None  # none, deflate, zstd or lzw; None leaves it to the format
    is_voted: bool = False  # The method was `label`, which shows that the output holds labels.
    keeps_values: bool = True  # False where a filter's gain makes display ranges stale
    chunks: tuple[int, ...] | None = None  # One length serves all axes, or else they are X Y Z.
    ngff: str | None = None  # This is the version of OME-Zarr, "0.4" or "0.5".


class Layout(NamedTuple):
    """How a file holds its images. A shape is as `Image.spatial_shape`; None does not apply."""

    chunks: list[int] | None = None
    levels: list[list[int]] | None = None  # They are those of the open series, the largest first.
    series: list[list[int]] | None = None


class Reader(ABC):
    """Serves boxes of one image to one thread at a time. Opening reads only the header.

    Faults are raised as ResampleError or OSError; the caller puts the file's name in front.
    """

    image: Image
    files: tuple[Path, ...] = ()  # all that it reads, so that none is overwritten
    # If set, each read lies wholly after the last one in C order.
    is_sequential: bool = False
    # The shape that is decoded at once, where reading a part of it costs as much as the whole.
    chunk: tuple[int, ...] | None = None
    # Where the voxels lie in memory, this NumPy or CuPy array has the image's shape.
    array: Any = None

    @abstractmethod
    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        """Fill `out`, which is C-contiguous and of the box's shape. A box spans all of S."""

    def read_ahead(
        self, most_bytes: int, goes_on: Callable[[], bool], resources: Resources
    ) -> None:
        """Use a wait before the first read. By default, the system is asked to fetch the start."""
        if hasattr(os, "posix_fadvise") and self.files and self.files[-1].is_file():
            with self.files[-1].open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, most_bytes, os.POSIX_FADV_WILLNEED)

    def layout(self) -> Layout:
        """Only reports ask for this, so it may take longer than opening does."""
        return Layout()

    def verify(self) -> None:  # noqa: B027
        """After the last read, raise for damage that only the rest of the file shows."""

    @abstractmethod
    def close(self) -> None: ...


class Writer(Protocol):
    """Stores the slabs of one level. A compressed output's is a `codecs.encoder.Encoder`."""

    def write(self, box: Box, data: NDArray[Any]) -> None:
        """Store `data`, which is C-contiguous, must not be changed, and is reused on return.

        Boxes span all of S. Without `Level.block` they are runs of any length that follow each
        other in C order; with it they are made of whole blocks, and come in any order.
        """

    def finish(self) -> None:
        """Complete what was written, after the last box."""

    def close(self) -> None:
        """Let go of files and threads, finished or not. This never raises."""


@record
class Level:
    """One image of an output. Only a pyramid has more than one."""

    # Its axes are the source's letters, in the order that the format needs, and its type is one
    # that the format can hold. Values are converted to that type, slope and intercept.
    image: Image
    block: tuple[int, ...] | None = None  # The shape that must be written whole, if any.


class Output(ABC):
    """A file or a store that is planned in full, and not yet begun.

    Its methods take a temporary `path`, which the caller renames or removes.
    """

    levels: Sequence[Level]
    file_bytes: int | None = None  # It is known ahead only where nothing is compressed.
    # Once begun, an output in memory has an array for each level. Slabs are computed into these.
    in_memory: Sequence[Any] = ()

    def begin(self, path: Path) -> None:  # noqa: B027
        """Prepare for the levels' writers. What an interrupted run wrote stays."""

    @abstractmethod
    def writer(self, path: Path, level: int, resources: Resources) -> Writer: ...

    def reader(self, path: Path, level: int) -> Reader:
        """Read back a level that has been written."""
        return open_image(str(path), ReadOptions(), ignore)

    def complete(self, path: Path) -> None:  # noqa: B027
        """The last step, once every level is written."""


def warn_of_conversion(source: Image, target: str, warn: Warn) -> None:
    """Name the metadata that only the source's own format holds."""
    if source.metadata_only:
        warn(f"converting to {target} leaves out its {', '.join(source.metadata_only)}.")


def warn_of_losses(image: Image, name: str, warn: Warn, kept: Collection[str] = ()) -> None:
    """As `warn_of_conversion`, for a format that also lacks channels' names, colours and nodata.

    `kept` are the parts of `metadata_only` that it does hold.
    """
    lost = tuple(part for part in image.metadata_only if part not in kept)
    warn_of_conversion(replace(image, metadata_only=lost), name, warn)
    if image.channel_names:
        warn(f"{name} cannot hold the channel names ({', '.join(image.channel_names)}).")
    if set(image.channel_colours) - {"FFFFFF"}:
        warn(f"{name} cannot hold the channels' colours.")
    warn_of_nodata(image, name, warn)


def warn_of_nodata(image: Image, name: str, warn: Warn) -> None:
    if image.nodata is not None:
        warn(f"{name} cannot mark {image.nodata:g} as no data; it becomes a value like any other.")


class Format(Protocol):
    """The module of a format."""

    def open_reader(self, location: str, options: ReadOptions, warn: Warn) -> Reader:
        """Nothing else heeds `options.series`, `axes` and `spacing`, so the reader must.

        `series.pick_series` checks the first, and `overruled.overruled` applies the others.
        """

    def plan_output(
        self, source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
    ) -> Output:
        """Plan `source` on a grid for each level. It and a reference may be of any format.

        A format that is only read leaves this out.
        """


class LevelledFormat(Format, Protocol):
    """The module of a format that holds pyramids."""

    def chunk_xyz(self, image: Image, options: WriteOptions) -> tuple[int, int, int | None]:
        """The chunks that the image would be stored in. A pyramid ends once a level fits one.

        Z is None where each slice has levels of its own, which all halve both X and Y.
        """


class HeldImage(Protocol):
    """An image in memory, which stands where a path would. As text, it is its name in messages."""

    def open_reader(self, options: ReadOptions, warn: Warn) -> Reader: ...

    def plan_output(
        self, source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
    ) -> Output:
        """As a format does, for a result of the same kind."""
