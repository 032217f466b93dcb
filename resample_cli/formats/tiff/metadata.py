"""What a TIFF says beyond the fields of an `Image`."""

from __future__ import annotations

import math
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from resample_cli.core.records import record
from resample_cli.formats.image import Image, Matrix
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
    # The tags and the description count the pixels of the full size. One of the level that was
    # read spans this many of them along X, Y and Z.
    level_steps: tuple[float, ...] = (1.0, 1.0, 1.0)

    @property
    def level_matrix(self) -> Matrix:
        """From an index in the level that was read to a position in the full size."""
        matrix = np.diag([*self.level_steps, 1.0])
        matrix[:3, 3] = np.subtract(self.level_steps, 1) / 2
        return matrix


def metadata_of(image: Image | None) -> TiffMetadata:
    return image.metadata if image and isinstance(image.metadata, TiffMetadata) else TiffMetadata()


def positive(value: object) -> float | None:
    """A header's value, if it can be a length or a duration."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    return number if 0 < number < math.inf else None
