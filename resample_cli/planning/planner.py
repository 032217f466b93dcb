"""The one planner: tap tables where the axes align, and the point sampler where they do not."""

from collections.abc import Sequence
from dataclasses import replace

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.points import POINT_METHODS
from resample_cli.formats.grid import OutputGrid
from resample_cli.planning import chains
from resample_cli.planning.mappings import AxisMapping, Mapping, PointMapping, shift_to
from resample_cli.planning.plan import Arrangement, Plan, ValuePolicy
from resample_cli.planning.samplings import AlongAxes, AtPoints, Sampling

# An axis with more taps than this is shrunk in a step of its own, after the planes have been. No
# tile then needs that many whole planes of the input.
_MOST_PLANES_AT_ONCE = 24
# The planes must shrink this much to be worth keeping, as they are kept in floats.
_LEAST_PLANE_SHRINK = 4
# The same goes for a plane that no tile could hold, with taps over a square of this side.
_MOST_SQUARE_TAPS, _LARGE_PLANE = 256, 1 << 22


def plan_sampling(
    grid: OutputGrid, mapping: Mapping, methods: Sequence[str], antialias: bool
) -> Plan:
    """`methods` follow the input's X, Y and Z: thick slices are thick wherever they end up."""
    values = ValuePolicy(
        uses_fill=mapping.uses_fill,
        are_labels="label" in methods,
        keeps_constants="sum" not in methods,
        keeps_range="sum" not in methods,
    )
    if isinstance(mapping, PointMapping):
        samplings, arrangement = _at_points(mapping, methods, antialias), Arrangement()
    else:
        grids = tuple(map(_covered_part, mapping.grids, mapping.covered))
        own_methods = tuple(methods[axis] for axis in mapping.source_axes)
        samplings = _in_steps(AlongAxes(grids, own_methods, antialias), mapping.source_axes)
        arrangement = _arrangement(mapping, grids)
    return Plan(grid, (methods[0],), samplings, arrangement, mapping.covered, values)


def _covered_part(grid: AxisGrid, span: range) -> AxisGrid:
    return grid.part(span) if span else AxisGrid.unchanged(grid.source_length).part(range(1))


def _arrangement(mapping: AxisMapping, grids: Sequence[AxisGrid]) -> Arrangement:
    maps = (
        range(grid.source_length)[::-1] if flips or grid.step < 0 else None
        for grid, flips in zip(grids, mapping.flips, strict=True)
    )
    return Arrangement("".join("XYZ"[axis] for axis in mapping.source_axes), tuple(maps))


def _in_steps(sampling: AlongAxes, source_axes: Sequence[int]) -> tuple[Sampling, ...]:
    """A strong shrink reduces each plane as it arrives.

    The steps decide how sums are rounded, so they must not depend on the memory budget.
    """
    if "label" in sampling.methods or "max" in sampling.methods:
        return (sampling,)
    x, y, z = (source_axes.index(axis) for axis in range(3))
    grids, taps = sampling.grids, sampling.tap_counts()
    groups = [[x, y, z]]
    shrink = abs(grids[x].step * grids[y].step)
    if taps[z] > _MOST_PLANES_AT_ONCE and shrink >= _LEAST_PLANE_SHRINK:
        groups = [[x, y], [z]]
    is_large = grids[x].source_length * grids[y].source_length > _LARGE_PLANE
    if is_large and taps[x] * taps[y] > _MOST_SQUARE_TAPS**2:
        groups = [[y], [axis for axis in groups[0] if axis != y], *groups[1:]]
    steps, lengths = [], [grid.source_length for grid in grids]
    for group in groups:
        own = [grids[a] if a in group else AxisGrid.unchanged(n) for a, n in enumerate(lengths)]
        steps.append(replace(sampling, grids=tuple(own)))
        lengths = [grid.length for grid in own]
    return tuple(steps)


def _at_points(
    mapping: PointMapping, methods: Sequence[str], antialias: bool
) -> tuple[Sampling, ...]:
    if len(set(methods)) > 1 or methods[0] not in POINT_METHODS:
        raise ResampleError(
            "the new grid is rotated or sheared against it, which needs a single --method "
            f"out of {', '.join(POINT_METHODS)}."
        )
    links = chains.joined([chains.single(shift_to(mapping.covered)), *mapping.links])
    size = boxes.shape_of(mapping.covered)
    sampled = replace(
        mapping, links=chains.ending_in_voxels(links), size=size, covered=boxes.whole(size)
    )
    return (AtPoints(sampled, (methods[0],), antialias),)
