"""The ways to ask for a grid: by scale, by size, or by voxel spacing."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, TypeVar

from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import Align, AxisGrid
from resample_cli.core.records import record
from resample_cli.core.units import METRES, Length
from resample_cli.formats.image import Image

Value = TypeVar("Value")


@record
class Scale:
    """A factor for all axes, or for each."""

    factors: tuple[Fraction, ...]
    align: Align = "center"

    def grids(self, image: Image) -> list[AxisGrid]:
        return [
            AxisGrid.for_scale(length, factor or Fraction(1), self.align)
            for length, factor in zip(
                image.size_xyz, for_each_axis(self.factors, image, "--scale"), strict=True
            )
        ]


@record
class Size:
    """A number of voxels for all axes, or for each."""

    lengths: tuple[int, ...]
    align: Align = "center"

    def grids(self, image: Image) -> list[AxisGrid]:
        return [
            AxisGrid.for_size(length, wanted or length, self.align)
            for length, wanted in zip(
                image.size_xyz, for_each_axis(self.lengths, image, "--size"), strict=True
            )
        ]


@record
class Spacing:
    """A voxel size for all axes, or for each."""

    lengths: tuple[Length, ...] | Literal["iso"]

    def grids(self, image: Image) -> list[AxisGrid]:
        wanted = for_each_axis(self._lengths(image), image, "--spacing")
        return [
            AxisGrid.unchanged(image.size_xyz[axis]) if new is None else _spaced(image, axis, new)
            for axis, new in enumerate(wanted)
        ]

    def _lengths(self, image: Image) -> tuple[Length, ...]:
        if self.lengths != "iso":
            return self.lengths
        axes = [axis for axis, length in enumerate(image.size_xyz) if length > 1] or [0]
        return (Length(min(_spacing(image, axis) for axis in axes), None),)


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


def _spaced(image: Image, axis: int, new: Length) -> AxisGrid:
    old = _spacing(image, axis)
    if new.unit is not None and image.unit not in METRES:
        raise ResampleError(
            f"its voxel size is in {image.unit or 'no stated unit'}, which cannot be turned into "
            f"{new.unit}; give --spacing as a bare number, or the true size with --input-spacing."
        )
    length = image.size_xyz[axis]
    grid = AxisGrid.for_spacing(length, new.within(image.unit) / old)
    if grid.length == 0:
        unit = f" {image.unit}" if image.unit else ""
        raise ResampleError(
            f"a spacing of {float(new.within(image.unit)):g}{unit} leaves no voxel along "
            f"{'XYZ'[axis]}, which spans {float(old * length):g}{unit}; "
            "for a number of voxels, use --size."
        )
    return grid


def _spacing(image: Image, axis: int) -> Fraction:
    spacing = image.spacing[axis]
    if spacing is None:
        raise ResampleError(
            f"it gives no voxel size along {'XYZ'[axis]}, which --spacing needs; "
            "state the size with --input-spacing."
        )
    return Fraction(str(float(spacing)))
