"""What a command does to one image, worked out from its header alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from resample_cli.core.affine import matrix_of
from resample_cli.core.errors import ResampleError
from resample_cli.core.grid import AxisGrid
from resample_cli.core.operations import Operation
from resample_cli.core.records import record
from resample_cli.core.taps import Indices
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image, Regrid

T = TypeVar("T")


@record
class Recipe:
    """Triples follow the output's X, Y and Z."""

    regrid: Regrid
    method: str
    # Tables can be large, so they are built only once the output is known to be possible.
    build: Callable[[], Operation]
    work: float = 0  # multiply-adds for each output sample
    source_axes: str = "XYZ"  # the input axis that each runs along
    # Where set, the operation sees the input through this map: flipped, or with edges added.
    index_maps: tuple[Indices | None, ...] = (None, None, None)
    covered: tuple[range, ...] | None = None  # the part that the operation gives, if not all
    fill: float = 0
    uses_fill: bool = False
    keeps_constants: bool = True
    are_labels: bool = False  # so one that does not fit the output's type is an error
    reports_lost_labels: bool = False
    suspects_labels: bool = False  # nobody chose the method, and it would blur labels


class Request(Protocol):
    """A command's own options."""

    @property
    def keeps_values(self) -> bool:
        """Whether results stay in about the input's range, so that display windows still fit."""

    def recipe(self, image: Image, warn: Warn) -> Recipe: ...


def regrid_of(grids: Sequence[AxisGrid]) -> Regrid:
    x, y, z = (grid.length for grid in grids)
    return Regrid((x, y, z), matrix_of(grids))


def per_axis(values: Sequence[T], image: Image, option: str) -> list[T | None]:
    """A value or None for each of X, Y and Z. A lone one covers every axis longer than 1."""
    if len(values) == 1:
        return [values[0] if length > 1 else None for length in image.size_xyz]
    check_axis_count(len(values), image, option)
    return [*values, None][:3]


def check_axis_count(count: int, image: Image, option: str) -> None:
    if count > image.spatial_rank:
        raise ResampleError(
            f"{option} has {count} values, but the image has only X and Y; give one or two, "
            "or name a Z axis with --axes."
        )


def separable_work(grids: Sequence[AxisGrid], taps: Sequence[float]) -> float:
    """One pass for each axis that sums, those that shrink most going first."""
    work, size = 0.0, 1.0
    for grid, count in sorted(zip(grids, taps, strict=True), key=lambda pair: abs(pair[0].step)):
        work += size * count if count > 1 else 0
        size *= grid.source_length / grid.length
    return work
