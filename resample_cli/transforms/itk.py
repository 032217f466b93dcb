"""The records of an ITK transform file, whichever way it stores them, as one transform."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from resample_cli.core.affine import LPS
from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image, Matrix
from resample_cli.transforms import geometry
from resample_cli.transforms.itk_matrices import MATRIX_CLASSES, ras_matrix
from resample_cli.transforms.links import Linear, Link, Nodes
from resample_cli.transforms.nodes import HeldNodes
from resample_cli.transforms.stated_numbers import counted, shown
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import CUT_SHORT

# A name holds the class, the type of its numbers, its dimensions in and out, and a spline's degree.
_NAME = re.compile(r"(\w+?)_(?:float|double)_([23])_\2(?:_([123]))?")
_COMPOSITE, _SPLINE = "CompositeTransform", "BSplineTransform"
_FIELDS = (
    "DisplacementFieldTransform",
    "GaussianSmoothingOnUpdateDisplacementFieldTransform",
    "BSplineSmoothingOnUpdateDisplacementFieldTransform",
)
# A point on the face of a spline's region must not fall outside by rounding.
_FACE_NOISE = 1e-9


class ItkParameters(Protocol):
    """A record's numbers, which are left in the file if they may be many."""

    def __len__(self) -> int: ...

    def whole(self) -> Matrix: ...

    def as_field(self, size_xyz: tuple[int, int, int], rank: int) -> Nodes:
        """The components of each node lie together."""


class HeldParameters:
    """Numbers that have been read already."""

    def __init__(self, values: Matrix) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def whole(self) -> Matrix:
        return self._values

    def as_field(self, size_xyz: tuple[int, int, int], rank: int) -> Nodes:
        return HeldNodes(np.moveaxis(self._values.reshape(*size_xyz[::-1], rank), -1, 0))


class ItkRecord(NamedTuple):
    """One transform of a file."""

    name: str
    parameters: ItkParameters
    fixed: Matrix


class _ClassName(NamedTuple):
    """What a record's name says."""

    kind: str
    rank: int
    degree: int


def from_records(records: Sequence[ItkRecord]) -> Transform:
    names = [_class_name(record.name) for record in records]
    is_composite = bool(names) and names[0].kind == _COMPOSITE
    members = list(zip(names, records, strict=True))[is_composite:]
    if not members:
        raise ResampleError(
            "it holds no transform, so it is cut short, or is a composite that was saved as .mat, "
            "which ITK leaves empty; write it again as .h5 or text."
        )
    if len({name.rank for name in names}) > 1:
        raise ResampleError("it mixes 2-D and 3-D transforms; write each kind to its own file.")
    if any(name.kind == _COMPOSITE for name, _ in members):
        raise ResampleError("it holds a composite after its first record; flatten it into one.")
    is_2d = names[0].rank == 2
    if len(members) > 1 and not is_composite:
        return Transform((_series(members),), "ITK", "itk", is_2d, is_per_volume=True)
    # The last member of a composite acts on a point first.
    steps = [_link(name, record) for name, record in reversed(members)]
    return Transform(tuple(link for link, _ in steps), "ITK", "itk", is_2d, grid=steps[0][1])


def _class_name(text: str) -> _ClassName:
    if match := _NAME.fullmatch(text):
        kind, rank = match[1], int(match[2])
        if kind in (*MATRIX_CLASSES[rank], *_FIELDS, _COMPOSITE, _SPLINE):
            return _ClassName(kind, rank, int(match[3] or 3))
    raise ResampleError(
        f"it holds ITK's class '{shown(text)}', which is not read; convert it to an "
        "AffineTransform or to a displacement field."
    )


def _series(members: Sequence[tuple[_ClassName, ItkRecord]]) -> Linear:
    if any(name.kind not in MATRIX_CLASSES[name.rank] for name, _ in members):
        raise ResampleError(
            f"it holds {len(members)} transforms that are not all matrices, and does not call them "
            "a composite; write them as one, or give each its own file and --transform."
        )
    return geometry.linear(np.array([_matrix(name, record) for name, record in members]))


def _matrix(name: _ClassName, record: ItkRecord) -> Matrix:
    return ras_matrix(name.kind, name.rank, record.parameters.whole(), record.fixed)


def _link(name: _ClassName, record: ItkRecord) -> tuple[Link, Image | None]:
    """The link, with its grid if it is a dense field."""
    kind, rank, degree = name
    if kind in MATRIX_CLASSES[rank]:
        return geometry.linear(_matrix(name, record)), None
    fixed = counted(record.fixed, rank * (rank + 3), f"the grid of its {kind}").reshape(-1, rank)
    grid = lps_grid(fixed[0], origin=fixed[1], spacing=fixed[2], directions=fixed[3:])
    assert grid.affine is not None
    if kind == _SPLINE:
        return spline_on(grid, record.parameters, degree), None
    _check_count(record.parameters, grid)
    nodes = record.parameters.as_field(grid.size_xyz, rank)
    return geometry.field_on(nodes, grid.affine, LPS, rank), grid


def lps_grid(size: Matrix, origin: Matrix, spacing: Matrix, directions: Matrix) -> Image:
    """Each column of `directions` belongs to one axis of the grid."""
    affine = LPS @ geometry.affine_from(directions * spacing, origin)
    return geometry.stated_grid(geometry.grid_size(size, "its grid"), affine, len(size))


def spline_on(grid: Image, parameters: ItkParameters, degree: int) -> Link:
    """The coefficients are all those of X, then all of Y, and then all of Z."""
    assert grid.affine is not None
    _check_count(parameters, grid)
    if min(grid.spatial_shape) <= degree:
        raise ResampleError(
            f"its grid has too few nodes for a spline of degree {degree}, {CUT_SHORT}"
        )
    values = counted(parameters.whole(), len(parameters), "its spline")
    nodes = HeldNodes(values.reshape(-1, *grid.size_xyz[::-1]))
    # ITK's spline moves a point only where all of its taps are on the grid.
    margin, rank = (degree - 1) / 2 - _FACE_NOISE, grid.spatial_rank
    return geometry.field_on(nodes, grid.affine, LPS, rank, degree=degree, margin=margin)


def _check_count(parameters: ItkParameters, grid: Image) -> None:
    wanted = math.prod(grid.size_xyz) * grid.spatial_rank
    if len(parameters) != wanted:
        size = " x ".join(map(str, grid.spatial_shape))
        raise ResampleError(
            f"it has {len(parameters):,} numbers for a grid of {size}, not {wanted:,}, {CUT_SHORT}"
        )
