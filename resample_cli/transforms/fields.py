"""Fields and spline grids that are stored as images, and what tells whose they are."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.core.units import unit_ratio
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.nifti.marks import HeaderMarks, marks_of
from resample_cli.formats.spacing import placed
from resample_cli.formats.table import open_image
from resample_cli.transforms import fnirt
from resample_cli.transforms.geometry import LPS, field_on
from resample_cli.transforms.links import Deformation
from resample_cli.transforms.nodes import HeldNodes, ImageNodes
from resample_cli.transforms.placing import world_matrix
from resample_cli.transforms.prefixes import FSL, POSITIONS, RAS, check_convention
from resample_cli.transforms.text import MOST_BYTES
from resample_cli.transforms.transform import Space, Transform

_RAS_OFFSETS, _VECTORS = 1006, 1007
# NiftyReg's first parameter of the intent has these values.
_NIFTYREG_POSITIONS, _NIFTYREG_OFFSETS, _NIFTYREG_SPLINE = 0, 1, 2
_UNTURNED = np.eye(4)


def read_field(path: Path, convention: str) -> Transform:
    with closing(open_image(str(path), ReadOptions(), ignore)) as reader:
        image, marks = reader.image, marks_of(reader.image)
        if marks:
            fnirt.refuse_other_kinds(marks)
        nodes = ImageNodes.of(path, reader, _component_axis(image))
    if marks and marks.intent in fnirt.INTENTS:
        check_convention(convention, "FNIRT's", FSL)
        transform = fnirt.read_fnirt(_grid_of(image, nodes), nodes, marks)
    elif marks:
        transform = _read_nifti(image, nodes, marks, convention)
    elif not convention and _is_vector_image(image, nodes):
        # ITK and Slicer store LPS offsets so, in formats that have no place to mark them.
        to_mm = float(unit_ratio(image.unit, "mm"))
        transform = _dense(image, nodes, "ITK", "itk", LPS * to_mm)
    else:
        transform = _read_bare(image, nodes, convention)
    return replace(transform, files=reader.files)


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


def _is_vector_image(image: Image, nodes: ImageNodes) -> bool:
    return image.is_anatomical and image.dtype.kind == "f" and nodes.component_axis in "CS"


def _read_nifti(image: Image, nodes: ImageNodes, marks: HeaderMarks, convention: str) -> Transform:
    if marks.intent_name == "NREG_TRANS":
        return _read_niftyreg(image, nodes, marks.parameters[0], convention)
    if marks.intent_name == "Mapping":
        check_convention(convention, "SPM's field of positions", POSITIONS)
        return _dense(image, nodes, "SPM", holds_positions=True)
    # FSL's tools keep the extensions of the images that they were given.
    if marks.is_from_afni and convention != FSL:
        raise ResampleError("it is AFNI's warp, which is not read; apply it with 3dNwarpApply.")
    if nodes.component_axis == "C" and marks.intent == _RAS_OFFSETS:
        check_convention(convention, "a field of RAS offsets")
        return _dense(image, nodes, "ITK (RAS)", "itk")
    # This intent says only that they are vectors, so a user may know them to be positions.
    if nodes.component_axis == "C" and marks.intent == _VECTORS and convention != POSITIONS:
        check_convention(convention, "ITK's field of offsets")
        return _dense(image, nodes, "ITK", "itk", LPS)
    return _read_bare(image, nodes, convention)


def _read_bare(image: Image, nodes: ImageNodes, convention: str) -> Transform:
    if convention == POSITIONS:
        return _dense(image, nodes, "RAS", holds_positions=True)
    if convention == FSL:
        return fnirt.read_fnirt(_grid_of(image, nodes), nodes, None)
    cause = f"it is a field, and {RAS} marks a matrix" if convention else "it is a bare field"
    raise ResampleError(
        f"{cause}, whose header does not tell its convention; write {FSL} before the path if FSL "
        f"made it, or {POSITIONS} if it holds positions in RAS mm, as MRtrix's and SPM's do "
        "(ITK's offsets need five axes and the intent 1007)."
    )


def _read_niftyreg(image: Image, nodes: ImageNodes, kind: float, convention: str) -> Transform:
    if kind not in (_NIFTYREG_POSITIONS, _NIFTYREG_OFFSETS, _NIFTYREG_SPLINE):
        raise ResampleError(
            f"it is NiftyReg's kind {kind:g}, a velocity field or a linear grid, which is not "
            "read; make a field of it with reg_transform -def."
        )
    if kind == _NIFTYREG_OFFSETS:
        check_convention(convention, "NiftyReg's field of offsets")
        return _dense(image, nodes, "NiftyReg")
    check_convention(convention, "NiftyReg's field of positions", POSITIONS)
    transform = _dense(image, nodes, "NiftyReg", holds_positions=True)
    if kind == _NIFTYREG_POSITIONS:
        return transform
    return replace(transform, links=(_niftyreg_spline(image, nodes),), grid=None)


def _niftyreg_spline(image: Image, nodes: ImageNodes) -> Deformation:
    """Its taps end at the centres of the reference's first voxels, which a finer grid passes.

    A tap that counted as zero there would drag positions towards the origin, so the grid is
    continued in a straight line by one node.
    """
    rank = image.length(nodes.component_axis)
    shape = (rank, *nodes.size_xyz[::-1])
    if np.prod(shape, dtype=float) * nodes.dtype.itemsize > MOST_BYTES:
        raise ResampleError(
            f"its control points pass the limit of {MOST_BYTES >> 20} MiB; make a field of them "
            "with reg_transform -def."
        )
    values = np.empty(shape, nodes.dtype)
    for box, block in nodes.read(most_bytes=4 << 20, threads=1):
        values[boxes.slices(box)] = block
    if not np.isfinite(values).all():
        raise ResampleError("its control points are not all finite; run the registration again.")
    widths = [(0, 0)] * (4 - rank) + [(1, 1)] * rank
    padded = HeldNodes(np.pad(values, widths, "reflect", reflect_type="odd"))
    step_back = np.eye(4)
    step_back[:rank, 3] = -1
    affine = world_matrix(image, "ras", "it", ignore) @ step_back
    return field_on(padded, affine, _UNTURNED, rank, holds_positions=True, degree=3, margin=1)


def _dense(
    image: Image,
    nodes: ImageNodes,
    tool: str,
    space: Space = "ras",
    to_ras: Matrix = _UNTURNED,
    holds_positions: bool = False,
) -> Transform:
    grid = _grid_of(image, nodes)
    warnings: list[str] = []
    affine = world_matrix(grid, space, "the field", warnings.append)
    rank = image.length(nodes.component_axis)
    link = field_on(nodes, affine, to_ras, rank, holds_positions=holds_positions)
    return Transform((link,), tool, space, is_2d=rank == 2, grid=grid, warnings=tuple(warnings))


def _grid_of(image: Image, nodes: ImageNodes) -> Image:
    if placed(image).affine is None or (image.spacing[2] is None and image.length("Z") > 1):
        raise ResampleError(
            "it has no position or voxel size; give it one with `resample convert --input-spacing`."
        )
    grid = replace(image, axes="ZYXS", shape=(*image.size_xyz[::-1], 1))
    if image.length(nodes.component_axis) == 3:
        return grid
    return replace(grid, spatial_rank=2, spacing=(*image.spacing[:2], None))
