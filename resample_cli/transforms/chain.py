"""From the arguments of `--transform` to one chain of links between two images' indices."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.core.errors import ResampleError, explain
from resample_cli.core.records import record
from resample_cli.formats.base import Warn, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.table import is_url
from resample_cli.transforms.ends import check_sizes, fit_planes
from resample_cli.transforms.geometry import inverse
from resample_cli.transforms.inverses import inverted
from resample_cli.transforms.links import Linear, Link, merged
from resample_cli.transforms.placing import fsl_matrix, is_same_place, world_matrix
from resample_cli.transforms.plain import ras_transform
from resample_cli.transforms.prefixes import INVERSE, check_prefixes, split_prefixes
from resample_cli.transforms.recognising import read_by_content
from resample_cli.transforms.telling import told
from resample_cli.transforms.transform import Space, Transform

__all__ = ["Chain", "Transform", "read_transform", "resolve", "split_prefixes", "transform_of"]


@record
class Chain:
    """All that the transforms mean for one input."""

    reference: Image  # It is the source itself where the grid is the input's own.
    # They take the reference's voxel indices to positions in the source's. The first acts first,
    # and both it and the last are a Linear.
    links: tuple[Link, ...]
    # These are the reference's and the source's matrices to RAS mm, as the tools took them.
    to_world: tuple[Matrix, Matrix]
    told: tuple[str, ...]  # One line says how each transform was understood.


def read_transform(prefixes: str, path: str) -> Transform:
    """Of a dense field only the header is read, unless it is FSL's and does not state its kind."""
    check_prefixes(prefixes)
    if is_url(path):
        raise ResampleError("a transform is not read from a URL; download it first.")
    file = Path(path)
    try:
        # A number that overflows is refused where its matrix is checked.
        with np.errstate(all="ignore"):
            transform = read_by_content(file, prefixes.removeprefix(INVERSE))
    except OSError as error:
        raise ResampleError(explain(error, str(file))) from error
    if prefixes.startswith(INVERSE):
        transform = inverted(transform, file)
    return replace(transform, name=prefixes + path, files=transform.files or (file,))


def transform_of(matrix: Matrix) -> Transform:
    """A 4x4 matrix from the reference's RAS mm to the input's, or one for each volume."""
    values = np.asarray(matrix)
    is_stack = values.ndim in (2, 3) and values.shape[-2:] == (4, 4) and values.size > 0
    if not is_stack or values.dtype.kind not in "fiu":
        raise ResampleError(
            f"a matrix must be 4x4 real numbers, not {values.dtype} of shape {values.shape}."
        )
    return ras_transform(values.astype(np.float64))


def resolve(
    transforms: Sequence[Transform],
    source: Image,
    reference: Image | None,
    volumes: int,
    warn: Warn,
) -> Chain:
    """`source` is the input as stored, and `volumes` is how many it has."""
    space = _shared_space(transforms)
    for transform in transforms:
        _check_count(transform, volumes)
        for warning in transform.warnings:
            warn(f"--transform {transform.name}: {warning}")
    grid = reference or _grid_without_reference(transforms, source)
    check_sizes(source, grid, warn)
    source_world = world_matrix(source, space, "it", warn)
    if grid is source:
        grid_world = source_world
    elif reference is None:
        # The transform that states this grid has placed it, and given any warning, already.
        grid_world = world_matrix(grid, transforms[0].space, "the reference", ignore)
    else:
        grid_world = world_matrix(grid, space, "the reference", warn)
    _warn_of_direction(transforms[-1], source, source_world, warn)
    to_world = ends = fit_planes((grid_world, source_world), grid, source, transforms)
    if space == "fsl":
        ends = fit_planes((fsl_matrix(grid), fsl_matrix(source)), grid, source, transforms)
    first, last = Linear(ends[0][None]), Linear(inverse(ends[1])[None])
    links = merged([first, *(link for each in transforms for link in each.links), last])
    return Chain(grid, links, to_world, tuple(map(told, transforms)))


def _shared_space(transforms: Sequence[Transform]) -> Space:
    names = {transform.space: transform.name for transform in reversed(transforms)}
    if "fsl" in names and len(names) > 1:
        fsl = names.pop("fsl")
        raise ResampleError(
            f"--transform {fsl} is FSL's and {names.popitem()[1]} is not; FSL's files hold only "
            "for the two images that were registered, so convert them, or warp in two steps."
        )
    return "itk" if "itk" in names else transforms[0].space


def _check_count(transform: Transform, volumes: int) -> None:
    link = transform.links[0]
    if transform.is_per_volume and isinstance(link, Linear) and len(link.matrices) != volumes:
        may_be_chain = transform.space == "itk"
        chained = ", or write them as a composite if they are one chain" * may_be_chain
        raise ResampleError(
            f"it has {volumes} volume{'s' * (volumes != 1)}, but --transform {transform.name} has "
            f"matrices for {len(link.matrices)}; give one for each volume{chained}."
        )


def _grid_without_reference(transforms: Sequence[Transform], source: Image) -> Image:
    if transforms[0].grid is not None:
        return transforms[0].grid
    if needy := next((each for each in transforms if each.needs_reference), None):
        raise ResampleError(
            f"--transform {needy.name} is {needy.tool}'s, and holds only for the grid that was "
            "registered to; give that image with --like."
        )
    return source


def _warn_of_direction(last: Transform, source: Image, world: Matrix, warn: Warn) -> None:
    """A transform that states both of its grids shows when it is applied the wrong way round."""

    def lies_on(grid: Image | None) -> bool:
        if grid is None or grid.affine is None or grid.size_xyz != source.size_xyz:
            return False
        return is_same_place(world, grid.affine, source)

    if last.source_grid is not None and lies_on(last.grid) and not lies_on(last.source_grid):
        cure = f"leave out {INVERSE}" if last.is_inverted else f"write {INVERSE} before its path"
        warn(
            f"it lies on the grid that --transform {last.name} moves images to, and not on the "
            f"one that it moves them from; to go the other way, {cure}."
        )
