"""The one planner: tap tables where the axes align, and the point sampler where they do not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.resize import spline_margin
from resample_cli.formats.grid import OutputGrid
from resample_cli.planning.mappings import AxisMapping, Mapping, MatrixMapping
from resample_cli.planning.plan import Arrangement, Plan, ValuePolicy
from resample_cli.planning.samplings import AlongAxes, AtPoints, Sampling, SplinePrefilter

POINT_METHODS = ("nearest", "linear", "cubic", "label")


def plan_sampling(
    grid: OutputGrid, mapping: Mapping, methods: Sequence[str], antialias: bool
) -> Plan:
    """`methods` follow the input's X, Y and Z: thick slices are thick wherever they end up."""
    values = ValuePolicy(are_labels="label" in methods)
    if isinstance(mapping, MatrixMapping):
        return Plan(grid, methods[0], _at_points(mapping, methods, antialias), values=values)
    grids = mapping.grids
    if mapping.covered is not None:
        grids = tuple(map(_covered_part, grids, mapping.covered))
    sampling = AlongAxes(grids, tuple(methods[axis] for axis in mapping.source_axes), antialias)
    return Plan(
        grid, methods[0], (sampling,), _arrangement(mapping, grids), mapping.covered, values
    )


def _covered_part(grid: AxisGrid, span: range) -> AxisGrid:
    if not span:
        return AxisGrid.unchanged(grid.source_length)
    return replace(grid, length=len(span), offset=grid.offset + span.start * grid.step)


def _arrangement(mapping: AxisMapping, grids: Sequence[AxisGrid]) -> Arrangement:
    flips = (np.arange(grid.source_length)[::-1] if grid.step < 0 else None for grid in grids)
    return Arrangement("".join("XYZ"[axis] for axis in mapping.source_axes), tuple(flips))


def _at_points(
    mapping: MatrixMapping, methods: Sequence[str], antialias: bool
) -> tuple[Sampling, ...]:
    method = methods[0]
    if len(set(methods)) > 1 or method not in POINT_METHODS:
        raise ResampleError(
            "the reference is rotated or sheared against it, which needs a single --method "
            f"out of {', '.join(POINT_METHODS)}."
        )
    points = AtPoints(mapping.matrix, mapping.source_size, mapping.size, method, antialias)
    if method != "spline":
        return (points,)
    margin = tuple(map(spline_margin, mapping.source_size))
    return SplinePrefilter(mapping.source_size), replace(points, method="b-spline", margin=margin)
