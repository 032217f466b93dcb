"""The axes of an output: a scale and a translation for each is all that OME-Zarr can state."""

from collections.abc import Sequence

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES, unit_word
from resample_cli.formats.base import Warn
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.ome_zarr.axes import Axis, default_axis
from resample_cli.formats.ome_zarr.describe import GroupMetadata, group_of
from resample_cli.formats.spacing import centre_affine, converted

# The specification names these, and the metre with any prefix but deca.
_OTHER_NAMED_UNITS = ("angstrom", "inch", "foot", "yard", "mile", "parsec")


def axes_of_levels(source: Image, grids: Sequence[OutputGrid], warn: Warn) -> list[dict[str, Axis]]:
    """By letter, in the arrays' order. Each level lies over the first, wherever that is put."""
    outer, finest = _outer_axes(source, warn), _space_axes(source, grids[0], warn)
    levels = []
    for grid in grids:
        in_finest = np.linalg.solve(grids[0].matrix, grid.matrix)
        space = {
            letter: finest[letter].stepped(in_finest[index, index], in_finest[index, 3])
            for index, letter in reversed(list(enumerate(finest)))
        }
        levels.append(outer | space)
    return levels


def _outer_axes(image: Image, warn: Warn) -> dict[str, Axis]:
    """The axes before the spatial ones. There is room for time and for one other."""
    known = group_of(image).axes
    present = {a for a in image.axes if a not in "ZYXS" and (image.length(a) > 1 or a in known)}
    if image.length("S") > 1:
        present.add("C")
    letters = sorted(present, key=lambda a: (a != "T", a == "C", image.axes.find(a)))
    if len(letters) > 2:
        raise ResampleError(
            f"OME-Zarr has room for two axes besides space, not {' '.join(letters)}; write a TIFF."
        )
    axes = {letter: known.get(letter) or default_axis(letter) for letter in letters}
    if "T" in axes:
        axes["T"] = _time_axis(image)
    if "C" in axes and image.pick_of("C") and (axes["C"].scale, axes["C"].translation) != (1, 0):
        warn("the scale of its channel axis does not fit the selected channels, and is dropped.")
        axes["C"] = default_axis("C")
    if len(letters) == 2 and "T" not in letters:
        warn(f"OME-Zarr has no other room for axis {letters[0]}, so it is marked as time.")
        axes[letters[0]] = default_axis("T")
    return axes


def _time_axis(image: Image) -> Axis:
    """Selected frames stay at their times."""
    frames = image.pick_of("T")
    first, step = (frames.indices[0], frames.step) if frames else (0, 1)
    whole = group_of(image).axes.get("T")
    if whole is None:
        whole = default_axis("T")
        if image.frame_seconds:
            whole = Axis(whole.entry | {"unit": "second"}, image.frame_seconds / step)
    return whole.stepped(step, first)


def _space_axes(source: Image, grid: OutputGrid, warn: Warn) -> dict[str, Axis]:
    """X first. An axis with no calibration is measured in the input's voxels."""
    image = grid.applied_to(source)
    steps, origins = _steps_and_origins(grid.reference or source, grid, warn)
    unit = image.unit and _nameable(image.unit)
    axes = {}
    for index, letter in enumerate("XYZ"[: image.spatial_rank]):
        entry, size = default_axis(letter).entry, image.spacing[index]
        scale, origin = float(np.copysign(size or tidy(steps[index]), steps[index])), origins[index]
        if size and unit:
            entry["unit"] = unit_word(unit)
            scale, origin = (converted(each, image.unit, unit) or 0.0 for each in (scale, origin))
        axes[letter] = Axis(entry, scale, tidy(origin))
    return axes


def _nameable(unit: str) -> str:
    """A known unit that the specification has no name for gives way to the metre."""
    is_named = unit in _OTHER_NAMED_UNITS or (unit != "dam" and unit_word(unit).endswith("meter"))
    return unit if is_named or unit not in METRES else "m"


def _steps_and_origins(donor: Image, grid: OutputGrid, warn: Warn) -> tuple[Matrix, Matrix]:
    """Along the output's X, Y and Z: the signed size of a voxel, and the first one's centre."""
    world = centre_affine(donor.spacing) if donor.affine is None else donor.affine
    # Many viewers fail on a negative scale, so only a store passes one on.
    signs = np.sign(np.diag(world)[:3]) if isinstance(donor.metadata, GroupMetadata) else np.ones(3)
    placed = world @ grid.matrix
    sizes = np.linalg.norm(placed[:3, :3], axis=0)
    if _points_along(placed, signs):
        return sizes * signs, placed[:3, 3]
    if grid.donor_axes is None or not _points_along(world, signs):
        warn(
            "its axes are flipped or rotated, which OME-Zarr cannot say; only the voxel size and "
            "the first voxel's position are kept."
        )
        return sizes, placed[:3, 3]
    # The user asked for this turn, and a viewer would undo it if the scale recorded it.
    if donor.affine is not None and not donor.assumed_origin:
        warn(
            "OME-Zarr cannot say that axes were flipped or exchanged, so each keeps its range, "
            "and the output does not lie over its input."
        )
    along = list(grid.donor_axes)
    ends = grid.matrix[:3] @ np.transpose([(0, 0, 0, 1), (*np.subtract(grid.size_xyz, 1), 1)])
    corner = world[:3] @ (*ends.min(axis=1), 1)
    return sizes * signs[along], corner[along]


def _points_along(affine: Matrix, signs: Matrix) -> bool:
    """Whether X, Y and Z run along the world's own, in these senses."""
    columns = affine[:3, :3]
    return np.allclose(columns / np.linalg.norm(columns, axis=0), np.diag(signs), atol=1e-5)
