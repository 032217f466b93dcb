"""The methods of `resize`: each only builds a different tap table."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np

from resample_cli.core.curves import (
    CURVES,
    PREFILTER_RADIUS,
    Floats,
    curve_methods,
    spline_prefilter,
)
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Gather, Largest, Separable, Vote, tabled_operation
from resample_cli.core.taps import Indices, TapTable, check_table_size

# These take the input voxels that an output voxel overlaps.
OVERLAP_METHODS = ("area", "sum", "max")
METHODS = ("nearest", *curve_methods(), *OVERLAP_METHODS, "label")
# The functions on arrays keep their input's type, which a sum outgrows, and have adjoints.
ARRAY_METHODS = tuple(method for method in METHODS if method not in ("sum", "max"))
OVERSHOOTING = tuple(method for method in curve_methods() if CURVES[method].overshoots)

_LABEL_WEIGHT_SUM = 1 << 16
_KEPT_TABLES, _MOST_KEPT_WEIGHTS = 12, 1 << 15


def check_methods(methods: Sequence[str], known: Sequence[str] = METHODS) -> None:
    for method in methods:
        if method not in known:
            raise ResampleError(f"there is no method '{method}'; use one of {', '.join(known)}.")
    for method in {"label", "max"} & set(methods):
        if set(methods) - {method, "nearest"}:
            raise ResampleError(
                f"the method {method} works over all axes at once; give it alone, or with nearest."
            )


def resize_operation(
    grids: Sequence[AxisGrid], methods: Sequence[str], antialias: bool
) -> Gather | Separable | Largest | Vote:
    """Grids and methods are in Z Y X order. Where a step is negative, the input comes reversed."""
    tables = []
    for grid, method in zip(grids, methods, strict=True):
        table = axis_table(grid, method, antialias)
        tables.append(table if grid.step > 0 else table.mirrored())
    if not {"label", "max"} & set(methods):
        return tabled_operation(tables)
    if all(table.width == 1 for table in tables):
        return Gather(tuple(TapTable.picking(t.source_length, t.first) for t in tables))
    if "max" in methods:
        return Largest(tuple(tables))
    nearest = [g.nearest() if g.step > 0 else g.source_length - 1 - g.nearest() for g in grids]
    whole = [_with_weights(table, table.weights.astype(np.int64)) for table in tables]
    return Vote(tuple(whole), tuple(nearest))


def axis_table(grid: AxisGrid, method: str, antialias: bool) -> TapTable:
    """Short ones are kept, since X and Y often share one, and so do the files of a study."""
    is_short = grid.length * tap_count(grid, method, antialias) <= _MOST_KEPT_WEIGHTS
    return (_kept_table if is_short else _new_table)(grid, method, antialias)


def _new_table(grid: AxisGrid, method: str, antialias: bool) -> TapTable:
    if _only_picks(grid, method):
        return TapTable.picking(grid.source_length, grid.nearest())
    if method in OVERLAP_METHODS:
        overlaps = _overlap_table(grid, repeats_edge=method != "sum")
        return _normalised(overlaps) if method == "area" else overlaps
    widening = max(grid.voxel_width, Fraction(1)) if antialias else Fraction(1)
    if method == "label":
        return _label_table(grid, widening)
    curve = CURVES[method]
    first, distances = _distances(grid, curve.radius * widening)
    weights = curve(distances / float(widening))
    if method == "spline":
        _fold_onto_edges(weights, first, grid.source_length)
    return _normalised(TapTable.trimmed(grid.source_length, first, weights))


_kept_table = lru_cache(_KEPT_TABLES)(_new_table)


def prefilter_operation(shape: Sequence[int]) -> Separable:
    """It gives a cubic B-spline's coefficients, with a margin of those just past the edges."""
    return Separable(tuple(map(_prefilter_table, shape)))


def spline_margin(length: int) -> int:
    """How far past an edge a B-spline's taps reach. A lone voxel is its own coefficient."""
    return int(CURVES["b-spline"].radius) if length > 1 else 0


def tap_count(grid: AxisGrid, method: str, antialias: bool) -> float:
    """About how many inputs an output draws on, without building the table."""
    if _only_picks(grid, method):
        return 1
    if method in OVERLAP_METHODS:
        return math.ceil(grid.voxel_width)
    radius = CURVES["linear" if method == "label" else method].radius
    return 2 * radius * (max(float(grid.voxel_width), 1) if antialias else 1)


def _only_picks(grid: AxisGrid, method: str) -> bool:
    return method == "nearest" or (grid.step == 1 and grid.offset.denominator == 1)


def _prefilter_table(length: int) -> TapTable:
    """The input's edge voxels are taken to repeat, as they are for `spline`."""
    if length == 1:
        return TapTable.identity(1)
    margin = spline_margin(length)
    grid = AxisGrid.unchanged(length).part(range(-margin, length + margin))
    first, distances = _distances(grid, PREFILTER_RADIUS + 1)
    weights = spline_prefilter(distances[:, :-1])
    _fold_onto_edges(weights, first, grid.source_length)
    return _normalised(TapTable.trimmed(grid.source_length, first, weights))


def _distances(grid: AxisGrid, reach: float | Fraction) -> tuple[Indices, Floats]:
    """For each output, the first input within reach, and how far it and the next ones are."""
    side = math.ceil(reach)
    check_table_size(grid.length, 2 * side)
    floors, rests = grid.positions()
    return floors + 1 - side, np.arange(1 - side, side + 1) - rests[:, None]


def _overlap_table(grid: AxisGrid, repeats_edge: bool) -> TapTable:
    half = float(grid.voxel_width) / 2
    first, distances = _distances(grid, half + 0.5)
    overlaps = np.minimum(distances + 0.5, half) - np.maximum(distances - 0.5, -half)
    # A sliver is rounding noise: the two edges are meant to meet.
    overlaps[overlaps < (1e-4 if grid.from_headers else 1e-10) * min(half * 2, 1)] = 0
    if repeats_edge:
        # With `origin`, a small last voxel can lie wholly past the input, which it then repeats.
        past_end = first + (overlaps > 0).argmax(axis=1) >= grid.source_length
        overlaps[past_end, grid.source_length - 1 - first[past_end]] = 1
    return TapTable.trimmed(grid.source_length, first, overlaps)


def _label_table(grid: AxisGrid, widening: Fraction) -> TapTable:
    """The triangle in integers: exactly where they stay small, so that true ties are ties."""
    first, distances = _distances(grid, widening)
    triangle = CURVES["linear"](distances / float(widening))
    peak = grid.denominator * widening
    if peak * widening > _LABEL_WEIGHT_SUM or peak.denominator > 1:
        peak = Fraction(max(_LABEL_WEIGHT_SUM // widening, 16))
    weights = np.maximum(np.rint(triangle * int(peak)), triangle > 0).astype(np.int64)
    return TapTable.trimmed(grid.source_length, first, weights // np.gcd.reduce(weights, axis=None))


def _fold_onto_edges(weights: Floats, first: Indices, source_length: int) -> None:
    """Give the weight of taps outside the input to its first or last voxel."""
    sources = first[:, None] + np.arange(weights.shape[1])
    for edge, outside in ((0, sources < 0), (source_length - 1, sources >= source_length)):
        rows = np.flatnonzero(outside.any(axis=1))
        weights[rows, edge - first[rows]] += (weights[rows] * outside[rows]).sum(axis=1)


def _normalised(table: TapTable) -> TapTable:
    return _with_weights(table, table.weights / table.weights.sum(axis=1, keepdims=True))


def _with_weights(table: TapTable, weights: Floats | Indices) -> TapTable:
    return TapTable(table.source_length, table.first, table.count, weights)
