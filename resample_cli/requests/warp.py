"""The request of `warp`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from resample_cli.core import affine, boxes
from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.points import POINT_METHODS
from resample_cli.formats.base import HeldImage, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.part import Part
from resample_cli.planning import chains
from resample_cli.planning.mappings import Mapping, PointMapping, mapping_of
from resample_cli.planning.plan import Motion, Plan
from resample_cli.planning.planner import plan_sampling
from resample_cli.requests import parsing
from resample_cli.requests.grids import GridOptions, warn_of_grid
from resample_cli.requests.methods import with_method_rules
from resample_cli.requests.resize import Regridding
from resample_cli.requests.selection import Selection
from resample_cli.requests.values import ValueOptions
from resample_cli.transforms.chain import (
    Chain,
    Transform,
    read_transform,
    resolve,
    split_prefixes,
    transform_of,
)
from resample_cli.transforms.links import Linear, Link

# A transform's positions are no one's rounding of a round number, so only noise is snapped away.
_SNAP_VOXELS = 1e-6
_MOST_TRANSFORMS = 64


class Warping(Regridding):
    """Take an image through a chain of transforms, with one interpolation."""

    name = "warp"
    _input: tuple[Chain, Image, Part]  # Only the copy that `for_input` makes has this.

    def __init__(
        self,
        transforms: Sequence[str | Matrix],
        like: str | None = None,
        spacing: str | None = None,
        method: str | None = None,
        antialias: bool = False,
        fill: str | None = None,
        modulate: bool = False,
        selection: Selection | None = None,
        values: ValueOptions | None = None,
    ) -> None:
        super().__init__(GridOptions(spacing=spacing, fill=fill), like, selection, values)
        if not 0 < len(transforms) <= _MOST_TRANSFORMS:
            raise UsageError(f"give --transform (-t) from 1 to {_MOST_TRANSFORMS} times.")
        self.method = None if method is None else parsing.choice(method, "--method", POINT_METHODS)
        if modulate and (self.method == "label" or self.values.labels):
            raise UsageError("--modulate multiplies values, so it does not go with labels.")
        self.antialias, self.modulate = antialias, modulate
        # Each is known by its partner's name, and holds its prefixes until it is open.
        self.transforms: dict[str, str | Transform] = {}
        for number, given in enumerate(transforms):
            option = f"--transform#{number}"
            if isinstance(given, str):
                self.transforms[option], self.partners[option] = split_prefixes(given)
            else:
                self.transforms[option] = transform_of(given)

    def _open_partner(self, option: str, path: str | HeldImage, warn: Warn) -> Iterable[Path]:
        if not isinstance(prefixes := self.transforms.get(option), str):
            return super()._open_partner(option, path, warn)
        transform = read_transform(prefixes, str(path))
        self.transforms = self.transforms | {option: transform}
        return transform.files

    def for_input(self, whole: Image, part: Part, warn: Warn) -> Self:
        """Transforms refer to the input as it is stored."""
        transforms = [each for each in self.transforms.values() if not isinstance(each, str)]
        axis = _volume_axis(whole)
        chain = resolve(transforms, whole, self.reference, whole.length(axis), warn)
        links = chains.for_volumes(chain.links, part.indices(axis, whole))
        request = copy.copy(self)
        request._input = replace(chain, links=links), whole, part
        return request

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        chain, whole, part = self._input
        if self.modulate and image.is_labels:
            raise ResampleError("it holds labels, which --modulate would multiply; leave it out.")
        is_own = chain.reference is whole
        donor = image if is_own else chain.reference
        base = OutputGrid(donor.size_xyz, np.eye(4), np.eye(4), None if is_own else donor)
        grid, _ = self.grid.sized(base, donor, warn)
        to_reference = part.matrix @ grid.matrix if is_own else grid.matrix
        to_part = np.linalg.inv(part.matrix).astype(np.float64)
        links = chains.joined([chains.single(to_reference), *chain.links, chains.single(to_part)])
        worlds = chain.to_world[0] @ to_reference, chain.to_world[1] @ part.matrix

        first = links[0]
        assert isinstance(first, Linear)
        is_plain = len(links) == len(first.matrices) == 1
        in_source = first.matrices[0] if len(links) == 1 else np.linalg.solve(*worlds[::-1])
        grid = replace(grid, in_source=in_source, is_warped=not is_plain)
        method = self.method or ("label" if image.is_labels else "linear")
        mapping = self._mapping(links, image, grid, worlds, _volume_axis(whole))
        plan = plan_sampling(grid, mapping, [method] * 3, self.antialias)
        warn_of_grid(image, grid, mapping, [method], warn)

        motion = Motion(chain.told, _turns(first.matrices, *worlds) if len(links) == 1 else None)
        values = replace(plan.values, fill=self.grid.fill)
        if self.modulate:
            dtype = np.dtype(np.float32) if image.dtype.kind != "c" else image.dtype
            values = replace(values, keeps_range=False, dtype=dtype)
        plan = replace(plan, values=values, motion=motion)
        return [
            with_method_rules(plan, image, [method], self.method is not None or self.modulate, warn)
        ]

    def _mapping(
        self,
        links: Sequence[Link],
        image: Image,
        grid: OutputGrid,
        worlds: tuple[Matrix, Matrix],
        volume_axis: str,
    ) -> Mapping:
        mapping = None
        if not (grid.is_warped or self.modulate):
            mapping = mapping_of(grid.in_source, image.size_xyz, grid.size_xyz)
        if mapping is None or isinstance(mapping, PointMapping):
            output_volume, input_volume = np.abs(np.linalg.det(worlds))
            mapping = PointMapping(
                tuple(links),
                image.size_xyz,
                grid.size_xyz,
                boxes.whole(grid.size_xyz),
                snap_voxels=_SNAP_VOXELS,
                gain=float(input_volume / output_volume) if self.modulate else None,
                volume_axis=volume_axis if max(map(chains.count_of, links)) > 1 else None,
            )
        return mapping.holding_edges() if self.grid.repeats_edges else mapping


def _volume_axis(image: Image) -> str:
    """The axis that a matrix for each volume runs along: time, or else the longest other."""
    others = [axis for axis in image.axes if axis not in "ZYXS"]
    return "T" if image.length("T") > 1 else max(others, key=image.length, default="T")


def _turns(matrices: Matrix, output_world: Matrix, input_world: Matrix) -> Matrix:
    """For each, the rotation from directions along the input's axes to the output's."""
    in_world = (input_world @ matrices @ np.linalg.inv(output_world))[:, :3, :3]
    rotations = affine.nearest_rotation(in_world).swapaxes(1, 2)
    return np.asarray(
        affine.directions(output_world).T @ rotations @ affine.directions(input_world)
    )
