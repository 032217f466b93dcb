"""The ways to ask for a grid: by scale, by size, or by voxel spacing."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, TypeVar, get_args

from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import Align, AxisGrid, rounded_length
from resample_cli.core.records import record
from resample_cli.core.units import METRES, Length
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image

Value = TypeVar("Value")


Alignment = Literal["center", "origin", "corners", "edges"]
ALIGNMENTS: tuple[Alignment, ...] = get_args(Alignment)


@record
class Scale:
    """A factor for all axes, or for each."""

    factors: tuple[Fraction, ...]
    align: Alignment = "center"

    def grids(self, image: Image, warn: Warn) -> list[AxisGrid]:
        pairs = zip(image.size_xyz, for_each_axis(self.factors, image, "--scale"), strict=True)
        grids = [
            AxisGrid.for_scale(n, factor or Fraction(1), _plain(self.align)) for n, factor in pairs
        ]
        if self.align == "edges":
            return [AxisGrid.for_size(grid.source_length, grid.length) for grid in grids]
        return grids


@record
class Size:
    """A number of voxels for all axes, or for each."""

    lengths: tuple[int, ...]
    align: Alignment = "center"

    def grids(self, image: Image, warn: Warn) -> list[AxisGrid]:
        pairs = zip(image.size_xyz, for_each_axis(self.lengths, image, "--size"), strict=True)
        return [AxisGrid.for_size(n, wanted or n, _plain(self.align)) for n, wanted in pairs]


def _plain(align: Alignment) -> Align:
    """For a given length, the centred grid is the one whose edges meet."""
    return "center" if align == "edges" else align


@record
class Spacing:
    """A voxel size for all axes, or for each."""

    lengths: tuple[Length, ...] | Literal["iso"]
    align: Alignment = "center"
    doubt: str | None = None  # This says how what was typed might have been meant otherwise.

    def grids(self, image: Image, warn: Warn) -> list[AxisGrid]:
        if self.doubt:
            warn(self.doubt)
        wanted = for_each_axis(self._lengths(image), image, "--spacing")
        return [
            AxisGrid.unchanged(image.size_xyz[axis])
            if new is None
            else self._grid(image, axis, new, warn)
            for axis, new in enumerate(wanted)
        ]

    def _lengths(self, image: Image) -> tuple[Length, ...]:
        if self.lengths != "iso":
            return self.lengths
        axes = [axis for axis, length in enumerate(image.size_xyz) if length > 1] or [0]
        return (Length(min(_spacing(image, axis, "--spacing") for axis in axes), None),)

    def _grid(self, image: Image, axis: int, new: Length, warn: Warn) -> AxisGrid:
        length, step = image.size_xyz[axis], in_voxels(new, image, axis, "--spacing", warn)
        if self.align == "origin":
            return AxisGrid.from_first_centre(length, step)
        if self.align == "edges" and (count := rounded_length(length / step)):
            return AxisGrid.for_size(length, count)
        if self.align == "center" and (grid := AxisGrid.for_spacing(length, step)).length:
            return grid
        size, unit = new.within(image.unit), f" {image.unit}" if image.unit else ""
        raise ResampleError(
            f"a spacing of {float(size):g}{unit} leaves no voxel along {'XYZ'[axis]}, which spans "
            f"{float(size / step * length):g}{unit}; for a number of voxels, use --size."
        )


Sizing = Scale | Size | Spacing


def for_each_axis(values: Sequence[Value], image: Image, option: str) -> list[Value | None]:
    """A value or None for each of X, Y and Z. A lone one covers every axis longer than 1."""
    if len(values) == 1:
        return [values[0] if length > 1 else None for length in image.size_xyz]
    check_axis_count(len(values), image, option)
    return [*values, None][:3]


def check_axis_count(count: int, image: Image, option: str) -> None:
    if count > image.spatial_rank:
        raise ResampleError(
            f"{option} has {count} values, but the image has only X and Y; give one or two, "
            "or name a Z axis with --axes."
        )


def in_voxels(length: Length, image: Image, axis: int, option: str, warn: Warn) -> Fraction:
    voxel = _spacing(image, axis, option)
    if length.unit is not None and image.unit not in METRES:
        raise ResampleError(
            f"its voxel size is in {image.unit or 'no stated unit'}, which cannot be turned into "
            f"{length.unit}; give {option} as a bare number, or the true size with --input-spacing."
        )
    if image.spacing_doubt:
        warn(image.spacing_doubt)
    return length.within(image.unit) / voxel


def _spacing(image: Image, axis: int, option: str) -> Fraction:
    spacing = image.spacing[axis]
    if spacing is None:
        raise ResampleError(
            f"it gives no voxel size along {'XYZ'[axis]}, which {option} needs; "
            "state the size with --input-spacing."
        )
    return Fraction(str(float(spacing)))
