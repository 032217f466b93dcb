"""How an output's axes and frames relate to its input's."""

from __future__ import annotations

import numpy as np

from resample_cli.core.affine import directions
from resample_cli.core.records import cached_property, record
from resample_cli.formats.image import Image, Matrix, Pick
from resample_cli.planning.plan import Motion

# Headers round their directions, so those that differ by less than this count as the same.
_ROUNDING = 1e-4


@record
class Change:
    """All that decides what a sidecar must say about the output."""

    source: Image
    image: Image
    in_source: Matrix  # It takes the output's indices to positions in the source.
    frames: Pick | None = None  # These are the input's volumes, if only some are kept.
    motion: Motion | None = None

    @cached_property
    def turns(self) -> Matrix | None:
        """As `Motion.turns`."""
        turns = self._grids_turn()[None] if self.motion is None else self.motion.turns
        is_whole = turns is not None and np.abs(turns - turns.round()).max() < _ROUNDING
        return turns.round() if turns is not None and is_whole else turns

    def _grids_turn(self) -> Matrix:
        source, image = self.source, self.image
        old = _steps(source)
        # Other formats drop the body's directions from their affine, though no axis has turned.
        share_a_world = all(i.is_anatomical and i.affine is not None for i in (source, image))
        new = _steps(image) if share_a_world else old @ self.in_source[:3, :3]
        return np.asarray(directions(new).T @ directions(old))

    @property
    def keeps_directions(self) -> bool:
        return self.turns is not None and bool((self.turns == np.eye(3)).all())

    @property
    def gradient_turns(self) -> Matrix | None:
        """The same for vectors as FSL states them."""
        if self.turns is None:
            return None
        return _fsl_mirror(self.image) @ self.turns @ _fsl_mirror(self.source)

    def successor(self, axis: int) -> tuple[int, int] | None:
        """The output's axis that runs along this one of the input, and 1 or -1 for its sense."""
        if (
            self.turns is None
            or np.count_nonzero((np.abs(self.turns[..., axis]) > _ROUNDING).any(axis=0)) > 1
        ):
            return None
        direction = self.turns[0, :, axis]
        nearest = int(np.abs(direction).argmax())
        return nearest, int(np.sign(direction[nearest]))

    def keeps_planes(self, axis: int) -> bool:
        """Whether each plane across this axis has the index that it had, and none is lost."""
        if self.turns is None or len(self.turns) > 1:
            return False
        is_same_place = np.allclose(self.in_source[axis], np.eye(4)[axis], atol=_ROUNDING)
        return is_same_place and self.image.size_xyz[axis] == self.source.size_xyz[axis]


def _steps(image: Image) -> Matrix:
    """A column for each axis: where in the world one voxel along it leads."""
    if image.affine is None:
        return np.diag([size or 1.0 for size in image.spacing])
    return image.affine[:3, :3]


def _fsl_mirror(image: Image) -> Matrix:
    """FSL negates X where the affine's determinant is positive."""
    is_mirrored = image.affine is not None and np.linalg.det(image.affine[:3, :3]) > 0
    return np.diag([-1.0 if is_mirrored else 1.0, 1.0, 1.0])
