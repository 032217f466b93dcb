"""The options that choose an output's grid. Each only changes a grid and its mapping."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from resample_cli.core import affine, boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import UsageError
from resample_cli.core.grid import MAX_AXIS_LENGTH, AxisGrid
from resample_cli.formats.base import Warn
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.planning import orientation
from resample_cli.planning.mappings import AxisMapping, Mapping, grid_of, mapping_of, shift_to
from resample_cli.planning.orientation import BODY_SIDES, Turn
from resample_cli.planning.world import index_matrix
from resample_cli.requests import parsing
from resample_cli.requests.sizing import (
    ALIGNMENTS,
    Alignment,
    Scale,
    Size,
    Sizing,
    Spacing,
    for_each_axis,
)

# Two grids are the same if their positions differ by less than this much of a voxel.
_SAME_POSITION = 1e-3


class GridOptions:
    """First a reference's grid, or deoblique and orient; then the size; then crop or pad."""

    def __init__(
        self,
        scale: str | None = None,
        size: str | None = None,
        spacing: str | None = None,
        align: str | None = None,
        orient: str | None = None,
        deoblique: bool = False,
        crop_or_pad: str | None = None,
        fill: str | None = None,
    ) -> None:
        self.sizing = _sizing(scale, size, spacing, align)
        self.orient = None if orient is None else _orientation(orient)
        self.deoblique = deoblique
        self.final_size = None
        if crop_or_pad is not None:
            self.final_size = parsing.counts(crop_or_pad, "--crop-or-pad", MAX_AXIS_LENGTH)
        self.repeats_edges = fill == "edge"
        self.fill = None if fill is None or self.repeats_edges else _fill(fill)

    def build(
        self, image: Image, reference: Image | None, methods: Sequence[str], warn: Warn
    ) -> tuple[OutputGrid, Mapping]:
        """`methods` follow the input's axes."""
        unchanged = [AxisGrid.unchanged(length) for length in image.size_xyz]
        if reference is not None:
            base = OutputGrid(
                reference.size_xyz, np.eye(4), index_matrix(image, reference, warn), reference
            )
        else:
            base = (self.deoblique and orientation.upright_grid(image)) or grid_of(unchanged)
        is_own = reference is None and base.donor_axes is not None
        turn = self._turn(base.applied_to(image))
        base = turn.of(base)

        grid, grids = self.sized(base, reference or base.applied_to(image), warn)
        mapping: Mapping
        if is_own:
            mapping = self._own_mapping(grids, turn, methods)
        else:
            mapping = self._placed_mapping(image, grid, base, methods)
        if self.final_size is None:
            return grid, mapping
        wanted = for_each_axis(self.final_size, grid.applied_to(image), "--crop-or-pad")
        window = _middle_window(grid.size_xyz, wanted)
        final = grid.then(boxes.shape_of(window), shift_to(window))
        return final, mapping.within(window, self.repeats_edges)

    def sized(
        self, base: OutputGrid, image: Image, warn: Warn
    ) -> tuple[OutputGrid, list[AxisGrid]]:
        """The grid that the scale, size or spacing makes of `base`, which is that of `image`."""
        grids = [AxisGrid.unchanged(length) for length in base.size_xyz]
        if self.sizing is not None:
            grids = self.sizing.grids(image, warn)
        return base.then([each.length for each in grids], affine.matrix_of(grids)), grids

    def _turn(self, image: Image) -> Turn:
        if isinstance(self.orient, str):
            return orientation.turn_towards(self.orient, image)
        return self.orient or Turn()

    def _own_mapping(
        self, grids: Sequence[AxisGrid], turn: Turn, methods: Sequence[str]
    ) -> AxisMapping:
        """For a grid along the input's own axes, whose positions are exact."""
        mapping = replace(AxisMapping.everywhere(grids), source_axes=turn.axes, flips=turn.flips)
        if not (isinstance(self.sizing, Spacing) and self.sizing.align == "origin"):
            return mapping
        # Only on this grid can an output stand past the input's last voxel, by up to half its own.
        if self.fill is not None:
            return replace(mapping, covered=_sampled(mapping, methods))
        held = [
            grid
            if methods[axis] == "sum"
            else grid.holding_edges(range((grid.source_length - 1) // grid.step + 1))
            for grid, axis in zip(grids, turn.axes, strict=True)
        ]
        return replace(mapping, grids=tuple(held))

    def _placed_mapping(
        self, image: Image, grid: OutputGrid, base: OutputGrid, methods: Sequence[str]
    ) -> Mapping:
        """For a grid that is related to the input only through their headers."""
        mapping = mapping_of(grid.in_source, image.size_xyz, grid.size_xyz)
        if isinstance(mapping, AxisMapping):
            mapping = replace(mapping, covered=_sampled(mapping, methods))
        if self.repeats_edges:
            return mapping.holding_edges()
        if self.fill is not None or not isinstance(mapping, AxisMapping):
            return mapping
        # The sliver that --spacing rounded away takes the edge, so there and back loses no slice.
        aligned = affine.aligned_grids(base.in_source, image.size_xyz, base.size_xyz) or ()
        return mapping.holding_edges(
            [
                axis
                for axis, (own, back) in enumerate(aligned)
                if methods[own] != "sum" and _undoes_spacing(back)
            ]
        )


def _sampled(mapping: AxisMapping, methods: Sequence[str]) -> Box:
    """The outputs within the input. A total or a maximum must not miss the input's rim."""
    pairs = zip(mapping.grids, mapping.source_axes, strict=True)
    return tuple(
        g.overlapping() if methods[axis] in ("sum", "max") else g.covered() for g, axis in pairs
    )


def _undoes_spacing(back: AxisGrid) -> bool:
    """Whether the input's grid along this axis is one that --spacing makes of the output's."""
    step = 1 / abs(back.step)
    for there in (
        AxisGrid.for_spacing(back.length, step),
        AxisGrid.from_first_centre(back.length, step),
    ):
        # This is where the output's first voxel would lie in the input, from either of its ends.
        start = -there.offset / step
        starts = (start, back.source_length - 1 - start)
        ends = (back.position(0), back.position(back.length - 1))
        meets = any(
            abs(end - each) < _SAME_POSITION for end, each in zip(sorted(ends), starts, strict=True)
        )
        if there.length == back.source_length and meets:
            return True
    return False


def _middle_window(size: Sequence[int], wanted: Sequence[int | None]) -> Box:
    """The start is rounded towards zero, so that padding and cropping back loses nothing."""
    lengths = [new or old for old, new in zip(size, wanted, strict=True)]
    return boxes.box_at(
        [int((old - new) / 2) for old, new in zip(size, lengths, strict=True)], lengths
    )


def _sizing(
    scale: str | None, size: str | None, spacing: str | None, align: str | None
) -> Sizing | None:
    options = {"--scale": scale, "--size": size, "--spacing": spacing}
    rule = cast(
        Alignment, "center" if align is None else parsing.choice(align, "--align", ALIGNMENTS)
    )
    if all(value is None for value in options.values()):
        if align is not None:
            raise UsageError("--align says how --scale, --size or --spacing is met; leave it out.")
        return None
    parsing.only_one(options)
    if scale is not None:
        return Scale(parsing.scales(scale), rule)
    if size is not None:
        return Size(parsing.sizes(size), rule)
    if rule == "corners":
        raise UsageError("--align corners does not go with --spacing; use --size or --scale.")
    assert spacing is not None
    if spacing == "iso":
        return Spacing("iso", rule)
    return Spacing(
        parsing.lengths(spacing, "--spacing"), rule, parsing.comma_doubt(spacing, "--spacing")
    )


def _orientation(text: str) -> str | Turn:
    """Letters for sides of the body, or the turn that names the input's own axes."""
    letters = text.upper()
    sides = "".join(parsing.split(letters))
    if len(sides) == 3 and all(sum(side in sides for side in pair) == 1 for pair in BODY_SIDES):
        return sides
    named = (
        re.findall(r"(-?)([XYZ])", letters) if re.fullmatch(r"([+-]?[XYZ][, ]*)+", letters) else []
    )
    named += [("", "Z")] * (len(named) == 2)
    if sorted(axis for _, axis in named) != ["X", "Y", "Z"]:
        raise UsageError(
            "--orient takes one letter each of R or L, A or P and S or I, such as RAS; or the "
            f"input's axes in their new order, such as X,Z,Y or X,-Y,Z; not '{text}'."
        )
    return Turn(
        tuple("XYZ".index(axis) for _, axis in named), tuple(bool(sign) for sign, _ in named)
    )


def _fill(text: str) -> float:
    return float("nan") if text.lower() == "nan" else parsing.real(text, "--fill")


def warn_of_grid(
    image: Image, plan_grid: OutputGrid, mapping: Mapping, methods: Sequence[str], warn: Warn
) -> None:
    """Say what a grid does to an image that its user may not expect."""
    linear = plan_grid.in_source[:3, :3]
    turns = (
        not isinstance(mapping, AxisMapping)
        or mapping.source_axes != (0, 1, 2)
        or (np.diag(linear) < 0).any()
    )
    # A vector, a symmetric tensor or a whole one, in a plane or in space.
    may_hold_vectors = image.is_anatomical and not image.is_labels
    if turns and may_hold_vectors and image.length("C") in (2, 3, 6, 9):
        warn("the axes turn, but the components of vectors or tensors in it are not reoriented.")
    if mapping.misses_input:
        warn("the reference lies wholly outside it, so the output holds only --fill.")
    elif isinstance(mapping, AxisMapping):
        pairs = zip(mapping.grids, mapping.covered, mapping.source_axes, strict=True)
        cut = [
            "XYZ"[axis]
            for grid, span, axis in pairs
            if "sum" in methods and not _spans_input(grid.part(span))
        ]
        if cut:
            warn(
                f"the new grid leaves out some of it along {', '.join(sorted(cut))}, so the sum "
                "is not its total; --size covers it whole."
            )


def _spans_input(grid: AxisGrid) -> bool:
    low, high = sorted((grid.position(0), grid.position(grid.length - 1)))
    reach = (grid.voxel_width - 1) / 2 + _SAME_POSITION
    return low <= reach and high >= grid.source_length - 1 - reach
