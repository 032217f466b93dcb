"""NiftyReg's fields and grids of control points, which are in RAS mm."""

from dataclasses import replace

import numpy as np

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ignore
from resample_cli.transforms.fields import FieldImage
from resample_cli.transforms.geometry import field_on
from resample_cli.transforms.links import Deformation
from resample_cli.transforms.nodes import HeldNodes
from resample_cli.transforms.placing import world_matrix
from resample_cli.transforms.prefixes import POSITIONS, check_convention
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import MOST_BYTES

_POSITIONS, _OFFSETS, _SPLINE = 0, 1, 2


def read_niftyreg(field: FieldImage, kind: float, convention: str) -> Transform:
    """`kind` is the first parameter of the header's intent."""
    if kind not in (_POSITIONS, _OFFSETS, _SPLINE):
        raise ResampleError(
            f"it is NiftyReg's kind {kind:g}, a velocity field or a linear grid, which is not "
            "read; make a field of it with reg_transform -def."
        )
    if kind == _OFFSETS:
        check_convention(convention, "NiftyReg's field of offsets")
        return field.as_dense("NiftyReg")
    check_convention(convention, "NiftyReg's field of positions", POSITIONS)
    transform = field.as_dense("NiftyReg", holds_positions=True)
    return replace(transform, links=(_spline(field),), grid=None) if kind == _SPLINE else transform


def _spline(field: FieldImage) -> Deformation:
    """Its taps end at the centres of the reference's first voxels, which a finer grid passes.

    A tap that counted as zero there would drag positions towards the origin, so the grid is
    continued in a straight line by one node.
    """
    nodes, rank = field.nodes, field.rank
    shape = (rank, *nodes.size_xyz[::-1])
    if np.prod(shape, dtype=float) * nodes.dtype.itemsize > MOST_BYTES:
        raise ResampleError(
            f"its control points pass the limit of {MOST_BYTES >> 20} MiB; make a field of them "
            "with reg_transform -def."
        )
    values = np.empty(shape, nodes.dtype)
    for box, block in nodes.read():
        values[boxes.slices(box)] = block
    if not np.isfinite(values).all():
        raise ResampleError("its control points are not all finite; run the registration again.")
    widths = [(0, 0)] * (4 - rank) + [(1, 1)] * rank
    padded = HeldNodes(np.pad(values, widths, "reflect", reflect_type="odd"))
    step_back = np.eye(4)
    step_back[:rank, 3] = -1
    affine = world_matrix(field.image, "ras", "it", ignore) @ step_back
    return field_on(padded, affine, np.eye(4), rank, holds_positions=True, degree=3, margin=1)
