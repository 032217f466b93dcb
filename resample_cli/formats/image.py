"""One description of an image, whatever its format."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.records import record
from resample_cli.core.units import unit_ratio

Matrix = NDArray[np.float64]


class Pick(NamedTuple):
    """The entries of a time, channel or sample axis that were selected, out of how many."""

    axis: str
    indices: Sequence[int]
    length: int

    @property
    def step(self) -> int:
        """Frames are picked at even steps."""
        return self.indices[1] - self.indices[0] if len(self.indices) > 1 else 1


class MapSystem(NamedTuple):
    """The coordinate system of a map. Two are equal if their coordinates can be compared."""

    name: str
    definition: str = ""  # It tells apart those that have no name of their own.


@record
class Image:
    """Axes, type, geometry and meaning of a file's voxels.

    `axes` gives one distinct letter for each axis, slowest first. It always holds Z, and ends in
    YXS, where S is the samples of one voxel (a colour), even if the file stores them in planes.
    Axes that the file lacks have length 1, and a missing Z stands just before Y. T is time, C
    channels or vector components, and any other letter an axis that is only carried along.

    Geometry is in X Y Z order, as in headers and on the command line.
    """

    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # of one sample, in this machine's byte order
    spatial_rank: int  # 2 where the file has no Z axis, else 3
    spacing: tuple[float | None, ...] = (None, None, None)  # None: not calibrated
    unit: str | None = None  # a key of core.units.METRES, or else the file's own word
    affine: Matrix | None = None  # 4x4, from a voxel's index to its centre, in `unit`
    is_anatomical: bool = False  # the world's axes point right, forwards and up in a body
    # Jobs that rely on the voxel size give this warning, where the file's may well be a default.
    # It is spelled "cause; cure".
    spacing_doubt: str | None = None
    is_unit_assumed: bool = False  # The file names no unit, and `unit` is its format's custom.
    # Where the file states no position: the point of the first voxel that is taken to lie at 0.
    assumed_origin: Literal["corner", "centre"] | None = None
    forms_agree: bool | None = None  # It is set where a header states the position in two ways.
    map_system: MapSystem | None = None
    frame_seconds: float | None = None
    channel_names: tuple[str, ...] = ()
    channel_colours: tuple[str, ...] = ()  # Each is RRGGBB in hex, for display.
    slope: float = 1.0  # real value = stored value * slope + intercept
    intercept: float = 0.0
    is_labels: bool = False  # the file itself says so
    palette: Matrix | None = None  # for drawing: each label's red, green and blue, from 0 to 1
    label_names: tuple[tuple[int, str], ...] = ()  # Each is a label with its name.
    is_rgb: bool = False  # the first three samples are red, green and blue
    straight_alpha: int | None = None  # the sample that is an alpha not yet multiplied in
    nodata: float | None = None  # It is an exact int where the samples are integers.
    is_compressed: bool = False
    # The format's own metadata, which is opaque to everything else and says nothing of voxels.
    metadata: object = field(default=None, compare=False)
    metadata_only: tuple[str, ...] = ()  # names for the parts of `metadata` that a conversion loses
    # These frames and channels were selected. The other fields describe only them, but `metadata`
    # still describes the whole file, so an output that takes it over must cut it down.
    picks: tuple[Pick, ...] = ()

    def pick_of(self, axis: str) -> Pick | None:
        return next((pick for pick in self.picks if pick.axis == axis), None)

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def size_xyz(self) -> tuple[int, int, int]:
        return self.length("X"), self.length("Y"), self.length("Z")

    @property
    def spatial_shape(self) -> list[int]:
        """The lengths along X, Y and, if it has that axis, Z."""
        return list(self.size_xyz[: self.spatial_rank])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def in_order(self, letters: str) -> Image:
        """With its other axes in the order of `letters`, slowest first, and then ZYXS."""
        outer = sorted((axis for axis in self.axes if axis not in "ZYXS"), key=letters.find)
        return self.with_axes("".join(outer) + "ZYXS")

    def with_axes(self, axes: str) -> Image:
        """With the same axes in this order."""
        return replace(self, axes=axes, shape=tuple(self.length(axis) for axis in axes))

    def with_geometry(
        self,
        spacing: tuple[float | None, ...],
        unit: str | None,
        affine: Matrix | None,
        assumed_origin: Literal["corner", "centre"] | None = None,
    ) -> Image:
        """With this geometry alone, for a format that has no anatomy, second form or map."""
        return replace(
            self,
            spacing=spacing,
            unit=unit,
            affine=affine,
            assumed_origin=assumed_origin,
            is_anatomical=False,
            spacing_doubt=None,
            is_unit_assumed=False,
            forms_agree=None,
            map_system=None,
        )

    def affine_in(self, unit: str | None) -> Matrix | None:
        if self.affine is None:
            return None
        factor = float(unit_ratio(self.unit, unit))
        return np.diag([factor, factor, factor, 1.0]) @ self.affine


def image_axes(stored: Iterable[str]) -> str:
    """The `Image.axes` of a file that has these, slowest first."""
    outer = "".join(axis for axis in stored if axis not in "YXS")
    return outer + ("YXS" if "Z" in outer else "ZYXS")


def tidy(value: float) -> float:
    """Drop the last bits of a product, so that 0.7 * (1 / 0.7) is written as 1."""
    return float(f"{value:.15g}")


def scaled_sizes(sizes: Iterable[float | None], steps: Iterable[float]) -> tuple[float | None, ...]:
    """Each voxel size times its step. One that is unknown stays so."""
    return tuple(size and tidy(size * step) for size, step in zip(sizes, steps, strict=True))
