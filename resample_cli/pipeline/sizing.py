"""The ways to ask for a grid: by scale, by size, or by voxel spacing."""

from fractions import Fraction
from typing import Literal

from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import Align, AxisGrid
from resample_cli.core.records import record
from resample_cli.core.units import METRES, Length
from resample_cli.formats.image import Image
from resample_cli.pipeline.recipe import per_axis


@record
class Scale:
    factors: tuple[Fraction, ...]
    align: Align = "center"

    def grids(self, image: Image) -> list[AxisGrid]:
        return [
            AxisGrid.for_scale(length, factor or Fraction(1), self.align)
            for length, factor in zip(
                image.size_xyz, per_axis(self.factors, image, "--scale"), strict=True
            )
        ]


@record
class Size:
    lengths: tuple[int, ...]
    align: Align = "center"

    def grids(self, image: Image) -> list[AxisGrid]:
        return [
            AxisGrid.for_size(length, wanted or length, self.align)
            for length, wanted in zip(
                image.size_xyz, per_axis(self.lengths, image, "--size"), strict=True
            )
        ]


@record
class Spacing:
    lengths: tuple[Length, ...] | Literal["iso"]

    def grids(self, image: Image) -> list[AxisGrid]:
        wanted = per_axis(self._lengths(image), image, "--spacing")
        return [
            AxisGrid.unchanged(image.size_xyz[axis]) if new is None else _spaced(image, axis, new)
            for axis, new in enumerate(wanted)
        ]

    def _lengths(self, image: Image) -> tuple[Length, ...]:
        if self.lengths != "iso":
            return self.lengths
        axes = [axis for axis, length in enumerate(image.size_xyz) if length > 1] or [0]
        return (Length(min(_spacing(image, axis) for axis in axes), None),)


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
