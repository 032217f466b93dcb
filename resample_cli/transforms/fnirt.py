"""FSL's fields and spline coefficients. Both lie in FSL's mm, whatever their headers' forms say."""

import math

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Matrix
from resample_cli.formats.nifti.marks import HeaderMarks
from resample_cli.transforms import geometry
from resample_cli.transforms.fields import FieldImage
from resample_cli.transforms.links import Deformation
from resample_cli.transforms.nodes import ImageNodes
from resample_cli.transforms.placing import fsl_matrix
from resample_cli.transforms.transform import Transform

_OFFSETS = 2006
_DEGREES = {2007: 3, 2009: 2}
INTENTS = (_OFFSETS, *_DEGREES)


def read_fnirt(field: FieldImage, marks: HeaderMarks | None) -> Transform:
    """Without `marks` it is a bare field, as convertwarp writes, which must be read to be known."""
    grid, nodes = field.grid(), field.nodes
    if grid.spatial_rank < 3:
        raise ResampleError("it is 2-D, but FSL's fields have three axes and three components.")
    if marks and marks.intent in _DEGREES:
        return Transform((_spline(nodes, marks),), "FNIRT", "fsl", needs_reference=True)
    affine = fsl_matrix(grid)
    holds_positions = marks is None and _holds_positions(nodes, affine)
    link = geometry.field_on(nodes, affine, np.eye(4), 3, holds_positions=holds_positions)
    return Transform((link,), "FNIRT" if marks else "FSL", "fsl", grid=grid)


def _spline(nodes: ImageNodes, marks: HeaderMarks) -> Deformation:
    """The header holds the knots' spacing in voxels, the reference's voxel size and a matrix."""
    knots, voxel = np.rint(marks.pixdim), np.array(marks.parameters)
    if marks.sform is None or not all(1e-30 < size < 1e30 for size in (*knots, *voxel)):
        raise ResampleError(
            "its header has lost the matrix or the voxel size that FNIRT keeps there; use the "
            "file as FNIRT wrote it."
        )
    return Deformation(
        nodes=nodes,
        # The first knot lies one step before the first voxel, unless every voxel has a knot.
        to_grid=geometry.affine_from(np.diag(1 / (knots * voxel)), np.where(knots > 1, 1.0, 0.0)),
        base=geometry.inverse(geometry.checked_matrices(marks.sform)),
        mix=np.eye(3),
        degree=_DEGREES[marks.intent],
        low=(-math.inf,) * 3,
        high=(math.inf,) * 3,
        fills_outside=False,
    )


def _holds_positions(nodes: ImageNodes, affine: Matrix) -> bool:
    """FSL's own rule: of the two readings, that whose offsets have the smaller spread is right."""
    # For each reading and component, these are the count, the sum and the sum of squares.
    sums = np.zeros((2, 3, 3))
    for (components, *spans), block in nodes.read():
        for axis, values in zip(components, block, strict=True):
            own = affine[axis, axis] * np.array(spans[2 - axis]) + affine[axis, 3]
            for reading, start in enumerate((np.zeros(1), own.reshape(-1, *[1] * axis))):
                offsets = (values - start)[np.isfinite(values)]
                sums[reading, axis] += len(offsets), offsets.sum(), np.square(offsets).sum()
    mean, mean_square = (sums[..., power] / np.maximum(sums[..., 0], 1) for power in (1, 2))
    as_offsets, as_positions = np.sqrt(np.maximum(mean_square - mean**2, 0)).sum(axis=1)
    return bool(as_positions < as_offsets)
