"""The recipes of `pyramid`: a copy of the input, and then each level from the one before."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.records import record
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Regrid
from resample_cli.pipeline.recipe import Recipe, regrid_of
from resample_cli.pipeline.resizing import tabled_recipe


@record
class Pyramid:
    levels: int | None = None  # with the full-size one
    method: str | None = None
    keeps_values = True

    def recipe(self, image: Image, warn: Warn) -> Recipe:
        grids = [AxisGrid.unchanged(length) for length in image.size_xyz]
        suspects = self.method is None and not image.is_labels
        return replace(self._recipe(image, grids), suspects_labels=suspects)

    def smaller_levels(self, image: Image, chunk_xyz: Sequence[int]) -> list[Recipe]:
        recipes: list[Recipe] = []
        size = image.size_xyz
        spacing = _comparable_spacing(image)
        while self._goes_on(len(recipes) + 1, size, chunk_xyz):
            if max(size) == 1:
                raise ResampleError(
                    f"it shrinks to one voxel in {len(recipes) + 1} levels; lower --levels."
                )
            finest = min(step for step, length in zip(spacing, size, strict=True) if length > 1)
            # Halving brings an axis nearer to the finest one's new spacing only if it is under
            # sqrt(2) times as coarse.
            grids = [
                _halved(length)
                if length > 1 and step < finest * 2**0.5
                else AxisGrid.unchanged(length)
                for length, step in zip(size, spacing, strict=True)
            ]
            recipes.append(self._recipe(image, grids))
            size = recipes[-1].regrid.size_xyz
            spacing = [step * float(grid.step) for step, grid in zip(spacing, grids, strict=True)]
        return recipes

    def _goes_on(self, levels: int, size: Sequence[int], chunk: Sequence[int]) -> bool:
        if self.levels is not None:
            return levels < self.levels
        return any(length > side for length, side in zip(size, chunk, strict=True))

    def _recipe(self, image: Image, grids: Sequence[AxisGrid]) -> Recipe:
        method = self.method or ("label" if image.is_labels else "area")
        return tabled_recipe(regrid_of(grids), grids, [method] * 3, antialias=True)


def regrids_from_source(recipes: Sequence[Recipe]) -> list[Regrid]:
    regrids = [recipes[0].regrid]
    for recipe in recipes[1:]:
        regrids.append(Regrid(recipe.regrid.size_xyz, regrids[-1].matrix @ recipe.regrid.matrix))
    return regrids


def _halved(length: int) -> AxisGrid:
    """An odd length rounds up, so the last slice stands alone rather than being lost."""
    return AxisGrid(length, -(-length // 2), Fraction(2), Fraction(1, 2))


def _comparable_spacing(image: Image) -> list[float]:
    """An axis that is not calibrated counts as one of the finest."""
    finest = min((step for step in image.spacing if step), default=1.0)
    return [step or finest for step in image.spacing]
