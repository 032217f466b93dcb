"""What a TIFF says beyond the fields of an `Image`, and what an output does to it."""

from __future__ import annotations

import math
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.base import Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.tiff.axes import StoredAxes
from resample_cli.formats.tiff.tags import Fields


class Calibration(NamedTuple):
    """A voxel size along X, Y and Z, as far as it is known."""

    spacing: tuple[float | None, ...] = (None, None, None)
    unit: str | None = None


@record
class Stated:
    """What the description of an ImageJ, OME or shaped file says about its image."""

    calibration: Calibration
    frame_seconds: float | None = None
    channel_names: tuple[str, ...] = ()
    channel_colours: tuple[str, ...] = ()
    spacing_doubt: str | None = None
    slope: float = 1.0
    intercept: float = 0.0
    others: tuple[str, ...] = ()  # names for the rest, which other formats have no place for


@record
class TiffMetadata:
    """The `metadata` of a TIFF image."""

    kind: str = "foreign"  # plain, imagej, ome, shaped, a vendor's name, or not a TIFF at all
    axes: StoredAxes | None = None
    header: str = ""  # It is OME's XML, or tifffile's JSON.
    imagej_header: str = ""  # An OME-TIFF may have one too, as Micro-Manager's do.
    comment: str = ""  # a description that is only text
    imagej_extras: dict[str, Any] = field(default_factory=dict)  # LUTs, ranges, labels, info
    calibration: Calibration = field(default_factory=Calibration)  # georeferencing aside
    fields: Fields = field(default_factory=dict)  # the tags that an output may take over
    unkept: tuple[str, ...] = ()  # the names of those that it cannot
    compression: int = 1
    predictor: int = 1
    is_one_directory: bool = False  # All its planes follow one directory, as in a huge ImageJ file.
    photometric: int | None = None  # None where the samples no longer mean what the file says
    packed_bits: int | None = None  # where a sample is not a whole number of bytes
    is_planar: bool = False


def metadata_of(image: Image | None) -> TiffMetadata:
    return image.metadata if image and isinstance(image.metadata, TiffMetadata) else TiffMetadata()


@record
class Rewrite:
    """One image on its way into a TIFF."""

    source: Image
    image: Image  # the output
    grid: OutputGrid
    options: WriteOptions
    warn: Warn

    @property
    def old(self) -> TiffMetadata:
        return metadata_of(self.source)

    @property
    def leading_axes(self) -> str:
        """The output's axes that count its pages, less those of length 1."""
        return "".join(axis for axis in self.image.axes[:-3] if self.image.length(axis) > 1)

    @property
    def keeps_scaling(self) -> bool:
        return (self.source.slope, self.source.intercept) == (
            self.image.slope,
            self.image.intercept,
        )

    @property
    def keeps_values(self) -> bool:
        """Whether a stored number means what it did, so that display ranges still hold."""
        return self.options.keeps_values and self.keeps_scaling

    @property
    def keeps_axes(self) -> bool:
        """Whether the source's planes are still counted as its header counts them."""
        axes = self.old.axes
        if axes is None or axes.is_relabelled:
            return False
        return axes.length("Z") == self.source.length("Z")

    @property
    def keeps_slices(self) -> bool:
        return self.image.length("Z") == self.source.length("Z") and bool(
            np.array_equal(self.grid.in_source[2], [0, 0, 1, 0])
        )

    def moved(self, position: float, axis: int, origin: float) -> float:
        """An input position in the output, where the first voxel's centre is at `origin`."""
        step, offset = self.grid.matrix[axis, axis], self.grid.matrix[axis, 3]
        # Rounded, so that edges that meet do so exactly.
        start = round(float(offset + origin * (1 - step)), 12)
        return tidy((position - start) / step)

    def lose(self, names: list[str], reason: str) -> None:
        if names:
            self.warn(f"{reason}, so the output goes without: {', '.join(names)}.")


def positive(value: object) -> float | None:
    """A header's value, if it can be a length or a duration."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    return number if 0 < number < math.inf else None
