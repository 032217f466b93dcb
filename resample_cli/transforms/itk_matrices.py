"""ITK's classes of matrices. Each takes p to M (p - centre) + centre + shift, in LPS mm."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from resample_cli.core.affine import LPS
from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Matrix
from resample_cli.transforms.geometry import affine_from
from resample_cli.transforms.stated_numbers import counted

# A unit quaternion that was written with few digits may be this much too long.
_VERSOR_NOISE = 1e-4


class MatrixClass(NamedTuple):
    """How a class lays out its parameters."""

    length: int
    matrix: Callable[[Matrix], Matrix]  # It is given all the parameters.
    shift_at: int | None = None
    has_centre: bool = True


def _turn(angle: float) -> Matrix:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def _euler(angles: Matrix, order: str) -> Matrix:
    """The product of a turn about each axis, in that order from the left."""
    product = np.eye(3)
    for axis in map("xyz".index, order):
        turn, plane = np.eye(3), [(axis + 1) % 3, (axis + 2) % 3]
        turn[np.ix_(plane, plane)] = _turn(angles[axis])
        product = product @ turn
    return product


def _quaternion(vector: Matrix, w: float) -> Matrix:
    x, y, z = vector
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix: Matrix = 2 * (np.outer(vector, vector) + w * cross)
    return matrix + np.eye(3) * float(w * w - vector @ vector)


def _versor(parameters: Matrix) -> Matrix:
    length = math.hypot(*parameters[:3])
    if length > 1 + _VERSOR_NOISE:
        raise ResampleError(
            f"its rotation is a versor of length {length:g}, which cannot pass 1; write it again."
        )
    return _quaternion(parameters[:3] / max(length, 1), math.sqrt(max(1 - length**2, 0)))


def _scale_versor(parameters: Matrix) -> Matrix:
    """ITK adds the scales, and any skews, to the rotation. It does not multiply by them."""
    matrix = _versor(parameters) + np.diag(parameters[6:9] - 1)
    if len(parameters) > 9:
        matrix[~np.eye(3, dtype=bool)] += parameters[9:]
    return matrix


def _composed(parameters: Matrix) -> Matrix:
    skew = np.eye(3)
    skew[np.triu_indices(3, 1)] = parameters[9:]
    return _versor(parameters) @ np.diag(parameters[6:9]) @ skew


def _of_any_rank(rank: int) -> dict[str, MatrixClass]:
    entries = rank * rank
    affine = MatrixClass(entries + rank, lambda p: p[:entries].reshape(rank, rank), entries)
    return {
        "AffineTransform": affine,
        "MatrixOffsetTransformBase": affine,
        "IdentityTransform": MatrixClass(0, lambda p: np.eye(rank), has_centre=False),
        "TranslationTransform": MatrixClass(rank, lambda p: np.eye(rank), 0, has_centre=False),
        "ScaleTransform": MatrixClass(rank, np.diag),
        "ScaleLogarithmicTransform": MatrixClass(rank, lambda p: np.diag(np.exp(p))),
    }


_EULER = "Euler3DTransform"
_EULER_ZYX = MatrixClass(6, lambda p: _euler(p, "zyx"), 3)
MATRIX_CLASSES = {
    2: {
        **_of_any_rank(2),
        "Euler2DTransform": MatrixClass(3, lambda p: _turn(p[0]), 1),
        "Rigid2DTransform": MatrixClass(3, lambda p: _turn(p[0]), 1),
        "Similarity2DTransform": MatrixClass(4, lambda p: p[0] * _turn(p[1]), 2),
    },
    3: {
        **_of_any_rank(3),
        _EULER: MatrixClass(6, lambda p: _euler(p, "zxy"), 3),
        "VersorTransform": MatrixClass(3, _versor),
        "VersorRigid3DTransform": MatrixClass(6, _versor, 3),
        "Similarity3DTransform": MatrixClass(7, lambda p: p[6] * _versor(p), 3),
        "ScaleVersor3DTransform": MatrixClass(9, _scale_versor, 3),
        "ScaleSkewVersor3DTransform": MatrixClass(15, _scale_versor, 3),
        "ComposeScaleSkewVersor3DTransform": MatrixClass(12, _composed, 3),
        "QuaternionRigidTransform": MatrixClass(7, lambda p: _quaternion(p[:3], p[3]), 4),
    },
}


def ras_matrix(name: str, rank: int, parameters: Matrix, fixed: Matrix) -> Matrix:
    """The 4x4 matrix of one of `MATRIX_CLASSES`."""
    kind = MATRIX_CLASSES[rank][name]
    counted(parameters, kind.length, f"the parameters of its {name}")
    if name == _EULER and len(fixed) == 4:
        # Newer files put the order of the turns after the centre.
        kind, fixed = _EULER_ZYX if fixed[3] else kind, fixed[:3]
    centre = (
        counted(fixed, rank, f"the centre of its {name}") if kind.has_centre else np.zeros(rank)
    )
    shift = 0 if kind.shift_at is None else parameters[kind.shift_at :][:rank]
    matrix = kind.matrix(parameters)
    return LPS @ affine_from(matrix, centre + shift - matrix @ centre) @ LPS
