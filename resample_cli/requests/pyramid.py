"""The request of `pyramid`: a copy of the input, and then each level from the one before."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import cast

from resample_cli.core.affine import matrix_of
from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.resize import METHODS
from resample_cli.formats.base import LevelledFormat, Warn, WriteOptions
from resample_cli.formats.image import Image
from resample_cli.formats.table import LEVELLED_EXTENSIONS, load_format
from resample_cli.planning.mappings import AxisMapping, grid_of
from resample_cli.planning.plan import Plan
from resample_cli.planning.planner import plan_sampling
from resample_cli.requests import parsing
from resample_cli.requests.base import Request
from resample_cli.requests.methods import with_blending_noted, with_method_type
from resample_cli.requests.selection import Selection
from resample_cli.requests.values import ValueOptions

MOST_LEVELS = 64
_SMALLEST_IN_MEMORY = (64, 64, 64)


class Pyramid(Request):
    """Write the image at full size and at each smaller level."""

    name = "pyramid"
    default_extension = LEVELLED_EXTENSIONS[0]
    makes_levels = True

    def __init__(
        self,
        levels: int | None = None,
        method: str | None = None,
        selection: Selection | None = None,
        values: ValueOptions | None = None,
    ) -> None:
        """`levels` counts the full size too."""
        super().__init__(selection, values)
        self.levels = parsing.within(levels, "--levels", 1, MOST_LEVELS)
        self.method = None if method is None else parsing.choice(method, "--method", METHODS)

    def check_output(self, extension: str) -> None:
        if extension not in LEVELLED_EXTENSIONS:
            raise UsageError(f"for a pyramid, -o must end in {' or '.join(LEVELLED_EXTENSIONS)}.")

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        methods = [self.method or ("label" if image.is_labels else "area")] * 3
        chunk = (
            cast(LevelledFormat, load_format(output.extension)).chunk_xyz(image, output)
            if output.extension
            else _SMALLEST_IN_MEMORY
        )
        grids = tuple(AxisGrid.unchanged(length) for length in image.size_xyz)
        full = replace(grid_of(grids), is_level=True)
        copy = plan_sampling(full, AxisMapping.everywhere(grids), methods, antialias=True)
        suspects = self.method is None and not image.is_labels
        plans = [replace(copy, values=replace(copy.values, suspects_labels=suspects))]
        spacing = _comparable_spacing(image)
        while self._goes_on(len(plans), (before := plans[-1].grid).size_xyz, chunk):
            keeps_slices = chunk[2] is None
            if max(before.size_xyz[: 2 if keeps_slices else 3]) == 1:
                raise ResampleError(
                    f"it shrinks to one voxel in {len(plans)} levels; lower --levels."
                )
            size = before.size_xyz
            grids = _halved_slices(size) if keeps_slices else _next_level(size, spacing)
            spacing = [step * float(grid.step) for step, grid in zip(spacing, grids, strict=True)]
            grid = before.then([each.length for each in grids], matrix_of(grids))
            plan = plan_sampling(grid, AxisMapping.everywhere(grids), methods, antialias=True)
            plans.append(with_blending_noted(plan, image, methods, warn))
        return [with_method_type(plan, image, methods) for plan in plans]

    def _goes_on(self, levels: int, size: Sequence[int], chunk: Sequence[int | None]) -> bool:
        if self.levels is not None:
            return levels < self.levels
        return any(side and length > side for length, side in zip(size, chunk, strict=True))


def _next_level(size: Sequence[int], spacing: Sequence[float]) -> tuple[AxisGrid, ...]:
    finest = min(step for step, length in zip(spacing, size, strict=True) if length > 1)
    # Halving brings an axis nearer to the finest one's new spacing only if it is under sqrt(2)
    # times as coarse.
    return tuple(
        _halved(length) if length > 1 and step < finest * 2**0.5 else AxisGrid.unchanged(length)
        for length, step in zip(size, spacing, strict=True)
    )


def _halved_slices(size: Sequence[int]) -> tuple[AxisGrid, ...]:
    return _halved(size[0]), _halved(size[1]), AxisGrid.unchanged(size[2])


def _halved(length: int) -> AxisGrid:
    """An odd length rounds up, so the last slice stands alone rather than being lost."""
    return AxisGrid(length, -(-length // 2), Fraction(2), Fraction(1, 2))


def _comparable_spacing(image: Image) -> list[float]:
    """An axis that is not calibrated counts as one of the finest."""
    finest = min((step for step in image.spacing if step), default=1.0)
    return [step or finest for step in image.spacing]
