"""A field or a spline's grid that is stored as an image, whichever tool wrote it."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.nifti.marks import HeaderMarks, marks_of
from resample_cli.formats.spacing import placed
from resample_cli.formats.table import open_image
from resample_cli.transforms.geometry import field_on
from resample_cli.transforms.nodes import ImageNodes
from resample_cli.transforms.placing import world_matrix
from resample_cli.transforms.transform import Space, Transform

# FSL gives these intents to transforms that have no vector at each voxel.
_INTENTS_NOT_READ = {
    2008: "FNIRT's DCT coefficients, which are not read; make a field of them with fnirtfileutils",
    **dict.fromkeys(
        (2016, 2017, 2018), "TOPUP's field map, which is not read; apply it with applytopup"
    ),
}
_UNTURNED = np.eye(4)


class FieldImage(NamedTuple):
    """An image with a vector at each voxel, of which only the header has been read."""

    image: Image
    nodes: ImageNodes
    marks: HeaderMarks | None  # Only NIfTI has them.
    files: tuple[Path, ...]

    @property
    def rank(self) -> int:
        return self.image.length(self.nodes.component_axis)

    def grid(self) -> Image:
        """The image without its components."""
        image = self.image
        if placed(image).affine is None or (image.spacing[2] is None and image.length("Z") > 1):
            raise ResampleError(
                "it has no position or voxel size; give it one with `resample convert "
                "--input-spacing`."
            )
        grid = replace(image, axes="ZYXS", shape=(*image.size_xyz[::-1], 1))
        if self.rank == 3:
            return grid
        return replace(grid, spatial_rank=2, spacing=(*image.spacing[:2], None))

    def as_dense(
        self,
        tool: str,
        space: Space = "ras",
        to_ras: Matrix = _UNTURNED,
        holds_positions: bool = False,
    ) -> Transform:
        """A field that its header places in the world. `to_ras` turns its vectors into RAS mm."""
        grid = self.grid()
        warnings: list[str] = []
        affine = world_matrix(grid, space, "the field", warnings.append)
        link = field_on(self.nodes, affine, to_ras, self.rank, holds_positions=holds_positions)
        is_2d = self.rank == 2
        return Transform((link,), tool, space, is_2d, grid=grid, warnings=tuple(warnings))


def open_field(path: Path) -> FieldImage:
    with closing(open_image(str(path), ReadOptions(), ignore)) as reader:
        image, marks = reader.image, marks_of(reader.image)
        if marks and marks.intent in _INTENTS_NOT_READ:
            raise ResampleError(f"it holds {_INTENTS_NOT_READ[marks.intent]}.")
        nodes = ImageNodes.of(path, reader, _component_axis(image))
        return FieldImage(image, nodes, marks, reader.files)


def _component_axis(image: Image) -> str:
    axes = [axis for axis in image.axes if axis not in "XYZ" and image.length(axis) > 1]
    lengths = [image.length(axis) for axis in reversed(axes)]
    if lengths == [3, 4]:
        raise ResampleError(
            "it is MRtrix's 5-D warp, which is not read; make a field of positions from it with "
            "warpconvert warpfull2deformation."
        )
    if lengths != [3] and (lengths != [2] or image.length("Z") > 1):
        shape = " x ".join(map(str, image.spatial_shape + lengths))
        raise ResampleError(
            f"it is an image of {shape}, and no field, which has 3 numbers at each voxel, or 2 in "
            "a plane; give the transform that the registration wrote."
        )
    if image.is_rgb or image.dtype.kind not in "fiu":
        raise ResampleError(
            "it holds colours or complex numbers, so it is no field; give the transform that the "
            "registration wrote."
        )
    return axes[0]
