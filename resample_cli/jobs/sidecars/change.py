"""How an output's axes and frames relate to its input's."""

from __future__ import annotations

import numpy as np

from resample_cli.core.records import cached_property, record
from resample_cli.formats.image import Image, Matrix, Pick

# Headers round their directions, so those that differ by less than this count as the same.
_ROUNDING = 1e-4


@record
class Change:
    """All that decides what a sidecar must say about the output."""

    source: Image
    image: Image
    in_source: Matrix  # It takes the output's indices to positions in the source.
    frames: Pick | None = None  # These are the input's volumes, if only some are kept.

    @cached_property
    def turn(self) -> Matrix:
        """It takes a direction along the input's axes to the same along the output's."""
        source, image = self.source, self.image
        old = _steps(source)
        # Other formats drop the body's directions from their affine, though no axis has turned.
        share_a_world = all(i.is_anatomical and i.affine is not None for i in (source, image))
        new = _steps(image) if share_a_world else old @ self.in_source[:3, :3]
        turn = _directions(new).T @ _directions(old)
        return turn.round() if np.abs(turn - turn.round()).max() < _ROUNDING else turn

    @property
    def turns(self) -> bool:
        return not np.array_equal(self.turn, np.eye(3))

    @property
    def gradient_turn(self) -> Matrix:
        """The same for vectors as FSL states them."""
        return _fsl_mirror(self.image) @ self.turn @ _fsl_mirror(self.source)

    def successor(self, axis: int) -> tuple[int, int] | None:
        """The output's axis that runs along this one of the input, and 1 or -1 for its sense."""
        direction = self.turn[:, axis]
        if np.count_nonzero(np.abs(direction) > _ROUNDING) > 1:
            return None
        nearest = int(np.abs(direction).argmax())
        return nearest, int(np.sign(direction[nearest]))

    def keeps_planes(self, axis: int) -> bool:
        """Whether each plane across this axis has the index that it had, and none is lost."""
        is_same_place = np.allclose(self.in_source[axis], np.eye(4)[axis], atol=_ROUNDING)
        return is_same_place and self.image.size_xyz[axis] == self.source.size_xyz[axis]


def _steps(image: Image) -> Matrix:
    """A column for each axis: where in the world one voxel along it leads."""
    if image.affine is None:
        return np.diag([size or 1.0 for size in image.spacing])
    return image.affine[:3, :3]


def _directions(steps: Matrix) -> Matrix:
    """The axes as unit vectors. Sheared ones give way to the nearest that are at right angles."""
    left, _, right = np.linalg.svd(steps / np.linalg.norm(steps, axis=0))
    return np.asarray(left @ right)


def _fsl_mirror(image: Image) -> Matrix:
    """FSL negates X where the affine's determinant is positive."""
    is_mirrored = image.affine is not None and np.linalg.det(image.affine[:3, :3]) > 0
    return np.diag([-1.0 if is_mirrored else 1.0, 1.0, 1.0])
