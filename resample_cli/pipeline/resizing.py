"""The recipe of `resize`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from resample_cli.core import affine
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.records import record
from resample_cli.core.resize import resize_operation, tap_count
from resample_cli.core.units import METRES
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Matrix, Regrid
from resample_cli.pipeline.recipe import Recipe, check_axis_count, regrid_of, separable_work
from resample_cli.pipeline.sizing import Scale, Size, Spacing

# What a sub-sample of a rotated grid costs, in the multiply-adds of a tap table.
_WARP_WORK = {"nearest": 25, "linear": 180, "cubic": 380, "label": 280}


@record
class Like:
    reference: Image
    fill: float = 0


@record
class Resize:
    sizing: Scale | Size | Spacing | Like
    methods: tuple[str, ...] = ()
    antialias: bool = True
    keeps_values = True

    def recipe(self, image: Image, warn: Warn) -> Recipe:
        check_axis_count(len(self.methods), image, "--method")
        named = self.methods or ("label" if image.is_labels else "linear",)
        if "spline" in named and image.dtype.kind in "fc":
            warn("with spline, a NaN in the input spreads 8 voxels each way; cubic spreads 2.")
        if image.is_labels and not set(named) <= {"label", "nearest"}:
            warn("it holds labels, which this method blends; --method label keeps them.")
        methods = named * 3 if len(set(named)) == 1 else (*named, "linear")
        if isinstance(self.sizing, Like):
            recipe = _like(image, self.sizing, methods[:3], self.antialias, warn)
        else:
            grids = self.sizing.grids(image)
            recipe = tabled_recipe(regrid_of(grids), grids, methods[:3], self.antialias)
        return replace(
            recipe,
            method=",".join(named),
            are_labels="label" in named or (image.is_labels and set(named) == {"nearest"}),
            reports_lost_labels="label" in named,
            suspects_labels=not self.methods and not image.is_labels and recipe.work > 0,
        )


def tabled_recipe(
    regrid: Regrid, grids: Sequence[AxisGrid], methods: Sequence[str], antialias: bool
) -> Recipe:
    taps = [tap_count(grid, name, antialias) for grid, name in zip(grids, methods, strict=True)]
    return Recipe(
        regrid,
        methods[0],
        partial(resize_operation, grids[::-1], methods[::-1], antialias),
        work=separable_work(grids, taps),
        are_labels=methods[0] == "label",
    )


def _like(image: Image, like: Like, methods: Sequence[str], antialias: bool, warn: Warn) -> Recipe:
    size = like.reference.size_xyz
    matrix = _index_matrix(image, like.reference)
    affine.check_reach(matrix, size)
    regrid = Regrid(size, matrix, like.reference)
    aligned = affine.aligned_grids(matrix, image.size_xyz, size)
    if aligned is None or any(a != axis or g.step < 0 for a, (axis, g) in enumerate(aligned)):
        warn("the axes turn, but vectors in the image and a .bvec beside it are not reoriented.")
    corners = matrix[:3] @ np.array([(*c * (np.array(size) - 1), 1) for c in np.ndindex(2, 2, 2)]).T
    low, high = corners.min(axis=1) + 0.5, corners.max(axis=1) + 0.5  # from the input's outer edge
    if aligned is None:
        recipe = _rotated(image, regrid, methods, antialias)
        is_apart = not ((high >= 0) & (low < image.size_xyz)).all()
    else:
        recipe = _aligned(regrid, aligned, methods, antialias)
        is_apart = not all(recipe.covered or ())
    if is_apart:
        warn("the reference lies wholly outside it, so the output holds only --fill.")
    return replace(
        recipe, fill=like.fill, uses_fill=not ((low >= 0) & (high < image.size_xyz)).all()
    )


def _aligned(
    regrid: Regrid, axes: Sequence[tuple[int, AxisGrid]], methods: Sequence[str], antialias: bool
) -> Recipe:
    covered = tuple(grid.covered() for _, grid in axes)
    grids = [
        replace(grid, length=len(span), offset=grid.offset + span.start * grid.step)
        if span
        else AxisGrid.unchanged(grid.source_length)
        for (_, grid), span in zip(axes, covered, strict=True)
    ]
    return replace(
        # A method belongs to the input's axis: thick slices are thick wherever they end up.
        tabled_recipe(regrid, grids, [methods[axis] for axis, _ in axes], antialias),
        source_axes="".join("XYZ"[axis] for axis, _ in axes),
        index_maps=tuple(np.arange(g.source_length)[::-1] if g.step < 0 else None for g in grids),
        covered=covered,
    )


def _rotated(image: Image, regrid: Regrid, methods: Sequence[str], antialias: bool) -> Recipe:
    method = methods[0]
    if len(set(methods)) > 1 or method not in affine.WARP_METHODS:
        raise ResampleError(
            "the reference is rotated or sheared against it, which needs a single --method "
            f"out of {', '.join(affine.WARP_METHODS)}."
        )
    subsamples = affine.subsample_counts(regrid.matrix, method, antialias)
    return Recipe(
        regrid,
        method,
        partial(
            affine.warp_operation, regrid.matrix, image.size_xyz, regrid.size_xyz, method, antialias
        ),
        work=_WARP_WORK[method] * math.prod(subsamples.tolist()),
    )


def _index_matrix(image: Image, reference: Image) -> Matrix:
    """From the reference's indices to positions in the image, through world coordinates."""
    placed = reference.affine_in(image.unit)
    if image.affine is None or placed is None:
        raise ResampleError(
            "it has no position or voxel size, which --like needs; "
            "give a TIFF's with --input-spacing, or use --size."
        )
    units = {image.unit, reference.unit} - {None}
    if len(units) > 1 and not units <= set(METRES):
        raise ResampleError(
            f"it is measured in {image.unit} and the reference in {reference.unit}, "
            "which cannot be converted; use a reference in the same unit."
        )
    if np.linalg.matrix_rank(image.affine[:3, :3]) < 3 or np.linalg.matrix_rank(placed[:3, :3]) < 3:
        raise ResampleError("its affine, or the reference's, is singular; repair the header.")
    matrix = np.linalg.solve(image.affine, placed)
    if reference.spatial_rank == 2 and reference.is_anatomical and image.length("Z") > 1:
        matrix[:3, 2] /= np.linalg.norm(matrix[:3, 2])  # a plane has a place, but no thickness
    elif image.spacing[2] is None or reference.spacing[2] is None:
        if image.length("Z") != reference.length("Z"):
            cause = (
                "it has no slice spacing; give it with --input-spacing, or use --size."
                if image.spacing[2] is None
                else "the reference has no slice spacing; use --size or --spacing."
            )
            raise ResampleError(f"it and the reference differ in their slices, and {cause}")
        matrix[2], matrix[:2, 2] = (0, 0, 1, 0), 0
    return np.asarray(matrix, np.float64)
