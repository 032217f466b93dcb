"""Any request, when its output is to be the labels of an image in a store."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, Self

import numpy as np

from resample_cli.core.affine import matrix_of
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid, simple_ratio
from resample_cli.formats.base import HeldImage, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.part import Part
from resample_cli.formats.stores import Host
from resample_cli.planning.mappings import AxisMapping
from resample_cli.planning.plan import Plan
from resample_cli.planning.planner import plan_sampling
from resample_cli.requests.base import Request
from resample_cli.requests.pyramid import Pyramid

# Two headers agree if their sizes and positions differ by less than this much of a voxel.
_SAME_GRID = 1e-2


class AttachedLabels(Request):
    """The request makes the finest level. The others follow those of the host, one for each."""

    def __init__(self, request: Request, host: Host) -> None:
        if request.values.rescale is not None:
            raise ResampleError("--rescale would change the labels that it attaches; leave it out.")
        if isinstance(request, Pyramid) and request.levels not in (None, len(host.levels)):
            raise ResampleError(
                f"labels must have as many levels as their image, {len(host.levels)}; "
                "leave --levels out."
            )
        super().__init__(request.selection, copy(request.values))
        self.values.labels = True
        self.partners, self.files, self.warnings = request.partners, request.files, request.warnings
        self._request, self._host = request, host

    def with_partners(self, paths: Mapping[str, str | HeldImage]) -> Self:
        return type(self)(self._request.with_partners(paths), self._host)

    def for_input(self, whole: Image, part: Part, warn: Warn) -> Self:
        return type(self)(self._request.for_input(whole, part, warn), self._host)

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        first = self._request.plans(image, output, warn)[0]
        values = replace(first.values, are_labels=True, dtype=_integer_type(image, output))
        grid = _on_host(first.grid, image, self._host, warn)
        plans = [replace(first, grid=grid, values=values)]
        methods = [first.method if self._request.makes_levels else "label"] * 3
        for finer, coarser in pairwise(self._host.levels):
            plans.append(_next_level(plans[-1].grid, finer, coarser, methods))
        return plans


def _integer_type(image: Image, output: WriteOptions) -> np.dtype[Any] | None:
    """None leaves the type as it is, or as --dtype says."""
    if output.dtype is not None and output.dtype.kind not in "iu":
        raise ResampleError(f"attached labels must be integers, not --dtype {output.dtype}.")
    if image.dtype.kind == "c":
        raise ResampleError("its values are complex, so they are no labels; write it elsewhere.")
    if image.dtype.kind == "f" or (image.slope, image.intercept) != (1, 0):
        return np.dtype(np.int32)
    return np.dtype(np.uint8) if image.dtype.kind == "b" else None


def _on_host(grid: OutputGrid, image: Image, host: Host, warn: Warn) -> OutputGrid:
    """Labels of a level's shape lie on it voxel for voxel: masks often lose their headers."""
    own, full = grid.applied_to(image), host.levels[0]
    level = next((each for each in host.levels if each.size_xyz == grid.size_xyz), None)
    if level is None or (level is not full and _contradicts(own, level)):
        warn(
            "it is not on the grid of the image that it is attached to, which some viewers "
            "expect; `resize --like` that image puts it there."
        )
        return grid
    if _contradicts(own, level):
        warn(
            "it states another position or voxel size than the image that it is attached to, and "
            "is laid over that voxel for voxel; `resize --like` places it by its own header."
        )
    return replace(grid, matrix=np.eye(4), reference=level)


def _contradicts(own: Image, level: Image) -> bool:
    """Directions are not compared, since a store does not keep those of a scan."""
    ours, theirs = own.affine_in(level.unit), _affine(level)
    if ours is None or own.spacing_doubt:
        return False
    known = [axis for axis in range(level.spatial_rank) if own.spacing[axis]]
    our_sizes, sizes = (np.linalg.norm(each[:3, known], axis=0) for each in (ours, theirs))
    shifts = 0 if own.assumed_origin else ours[known, 3] - theirs[known, 3]
    return bool((np.abs(our_sizes - sizes) + np.abs(shifts) > _SAME_GRID * sizes).any())


def _affine(level: Image) -> Matrix:
    return np.eye(4) if level.affine is None else level.affine


def _next_level(before: OutputGrid, finer: Image, coarser: Image, methods: list[str]) -> Plan:
    """It is to the level before what the host's coarser level is to its finer one."""
    stated = np.linalg.solve(_affine(finer), _affine(coarser))
    placed, sampled = [], []
    for axis, length in enumerate(before.size_xyz):
        old, new = finer.size_xyz[axis], coarser.size_xyz[axis]
        step, offset = (simple_ratio(Fraction(stated[axis, column])) for column in (axis, 3))
        if step <= 0 or abs(old / step - new) > 1:
            # The host's scale belies its shapes, so its levels are taken to span one field.
            step = Fraction(old, new)
            offset = (step - 1) / 2
        blocks = AxisGrid(length, -(-length // step), step, (step - 1) / 2, from_headers=True)
        own = replace(blocks, length=new, offset=offset) if length == old else blocks
        placed.append(own)
        # Writers that state no translation, or a senseless one, have averaged whole blocks.
        is_stated = not coarser.assumed_origin and abs(offset) <= step
        sampled.append(own if is_stated else replace(own, offset=blocks.offset))
    grid = before.then([each.length for each in placed], matrix_of(placed))
    return plan_sampling(grid, AxisMapping.everywhere(sampled), methods, antialias=True)
