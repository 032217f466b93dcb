"""NRRD's worlds: placing an image by a header, and stating an image's place in one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from resample_cli.core.affine import LPS_SIGNS, nearest_rotation
from resample_cli.core.units import seconds_in, unit_named, unit_ratio
from resample_cli.formats.base import Warn
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.nrrd.header import NrrdAxis, NrrdHeader
from resample_cli.formats.volumes import geometry
from resample_cli.formats.volumes.text_header import damaged

_LPS = "left-posterior-superior"
_TIME = "-time"
_RAS_SIGNS = np.ones(3)
# Coordinates in each space of a body are multiplied by these to give RAS.
_SIGNS = {
    **dict.fromkeys((_LPS, "lps", "lpst"), LPS_SIGNS),
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), _RAS_SIGNS),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), np.array([-1.0, 1.0, 1.0])),
}


def body_signs(fields: Mapping[str, Any]) -> Matrix | None:
    """What takes a header's coordinates to RAS. None if its world is not that of a body.

    ITK names its space, LPS, only in 3-D, and never gives units. Other programs that leave the
    space unnamed do give them.
    """
    if "space" in fields:
        return _SIGNS.get(fields["space"].lower().replace(" ", "-").removesuffix(_TIME))
    is_from_itk = fields.get("space dimension", 3) != 3 and "space units" not in fields
    return LPS_SIGNS if is_from_itk else None


def placed(image: Image, header: NrrdHeader) -> Image:
    spatial = [header.axis(letter) for letter in "XYZ"]
    signs = None
    if any(axis.direction is not None for axis in header.axes):
        signs = body_signs(header.fields)
        steps, origin, units = _by_directions(header, spatial)
    else:
        steps, origin, units = _by_spacings(spatial)
    unit, ratios = _one_unit(units)
    factors = ratios * (_RAS_SIGNS if signs is None else signs)
    with np.errstate(over="ignore"):
        steps = [None if step is None else step * factors for step in steps]
        image = geometry.with_steps(image, steps, None if origin is None else origin * factors)
    is_anatomical = signs is not None
    return replace(
        image,
        unit=unit or ("mm" if is_anatomical else None),
        is_unit_assumed=is_anatomical and unit is None,
        is_anatomical=is_anatomical,
        frame_seconds=_frame_seconds(header),
    )


class _Placement(NamedTuple):
    """The steps along X, Y and Z, the first centre, and the unit of each world axis."""

    steps: list[Matrix | None]
    origin: Matrix | None
    units: list[str]


def _by_directions(header: NrrdHeader, spatial: list[NrrdAxis | None]) -> _Placement:
    steps = [None if axis is None or axis.direction is None else axis.direction for axis in spatial]
    origin = header.fields.get("space origin")
    if origin is not None and np.isnan(origin).all():
        origin = None
    if len({len(each) for each in (*steps, origin) if each is not None}) > 1:
        raise damaged("its origin and its directions differ in length")
    *steps, origin = (
        each if each is None else np.pad(each, (0, 3))[:3] for each in (*steps, origin)
    )
    return _Placement(steps, origin, header.fields.get("space units", [])[:3])


def _by_spacings(spatial: list[NrrdAxis | None]) -> _Placement:
    """An older header gives each axis a spacing, or its two ends. Cells are the default."""
    steps: list[Matrix | None] = [None] * 3
    origin = np.full(3, math.nan)
    for number, axis in enumerate(spatial):
        if axis is not None:
            is_node, spacing = axis.centering == "node", axis.spacing
            if math.isnan(spacing) and axis.size > is_node:
                spacing = (axis.most - axis.least) / (axis.size - is_node)
            steps[number] = np.where(np.eye(3)[number], spacing, 0)
            origin[number] = axis.least + (0 if is_node else spacing / 2)
    is_stated = np.isfinite(origin)
    units = [axis.unit if axis else "" for axis in spatial]
    return _Placement(steps, np.where(is_stated, origin, 0) if is_stated.any() else None, units)


def _one_unit(spellings: list[str]) -> tuple[str | None, Matrix]:
    """The first unit that is given, and how many of it each axis's own unit is."""
    units = [unit_named(word) or word.strip() or None for word in [*spellings, "", "", ""][:3]]
    first = next(filter(None, units), None)
    return first, np.array([float(unit_ratio(unit, first)) for unit in units])


def _frame_seconds(header: NrrdHeader) -> float | None:
    axis = header.axis("T")
    if axis is None:
        return None
    step, unit = axis.spacing, axis.unit
    if has_time_in_space(header):
        assert axis.direction is not None
        step, unit = float(axis.direction[3]), _time_unit(header)
    # ITK gives no unit. It counts in seconds, and writes a step of 1 where it knows none.
    seconds = seconds_in(unit) if unit else float(step != 1)
    return tidy(step * seconds) if seconds and 0 < step < math.inf else None


def has_time_in_space(header: NrrdHeader) -> bool:
    axis = header.axis("T")
    if axis is None or axis.direction is None:
        return False
    return np.array_equal(axis.direction != 0, [False, False, False, True])


class StatedSpace(NamedTuple):
    """An output's geometry in a header's terms."""

    fields: dict[str, Any]
    axes: dict[str, NrrdAxis]  # These are by letter, for those that have a place in the world.


def stated_space(
    image: Image, old: NrrdHeader | None, is_segmentation: bool, warn: Warn
) -> StatedSpace:
    """Slicer needs a segmentation to have three axes in space, each with a direction."""
    own = old.fields if old else {}
    had_time = old is not None and has_time_in_space(old)
    has_time = had_time and image.length("T") > 1 and not is_segmentation
    needs_spacings = image.affine is None or (not is_segmentation and _lacks_a_size(image))
    is_named = "space" in own or (image.is_anatomical and image.unit != "mm")
    image = geometry.with_rank(image, may_be_flat=not (is_segmentation or is_named or has_time))
    if needs_spacings:
        return _as_spacings(image)

    rank, fields = image.spatial_rank, _world_fields(image, own, has_time)
    in_space = geometry.stated_affine(image, "NRRD", warn)[:3] * _signs(fields)[:, None]
    fields["space origin"] = in_space[:rank, 3]
    axes = {
        letter: NrrdAxis(image.length(letter), "domain", in_space[:rank, number])
        for number, letter in enumerate("XYZ"[:rank])
    }
    if (frame := own.get("measurement frame")) is not None:
        if frame.shape == (rank + has_time,) * 2:
            turn = np.append(_signs(own) * _signs(fields), 1)
            fields["measurement frame"] = frame * turn[: len(frame)]
        else:
            warn("its measurement frame does not suit the output's axes, and is dropped.")
    stated = StatedSpace(fields, axes)
    return _with_time(stated, image, old) if old and has_time else stated


def with_turned_frame(
    header: NrrdHeader, source: Image, image: Image, grid: OutputGrid, warn: Warn
) -> NrrdHeader:
    """Where a transform has turned the body in the world, the measurement frame turns with it."""
    frame = header.fields.get("measurement frame", np.eye(3))
    if source.affine is None or image.affine is None or frame.shape != (3, 3):
        return header
    if grid.is_warped:
        warn("the transform is not one matrix, so its gradients or vectors are not turned with it.")
        return header
    motion = image.affine[:3, :3] @ np.linalg.pinv((source.affine @ grid.in_source)[:3, :3])
    turn, signs = nearest_rotation(motion), _signs(header.fields)
    if image.spatial_rank < 3 or np.allclose(turn, np.eye(3), atol=1e-6):
        return header
    turned = (frame * signs @ turn.T * signs).round(12)
    return replace(header, fields={**header.fields, "measurement frame": turned})


def _world_fields(image: Image, own: Mapping[str, Any], has_time: bool) -> dict[str, Any]:
    """A NRRD keeps its own space, so that vectors in it keep their meaning. Others get LPS."""
    rank, unit = image.spatial_rank, None if image.is_unit_assumed else image.unit
    name = None
    if "space" in own and (body_signs(own) is not None) == image.is_anatomical:
        name = own["space"]
    elif image.is_anatomical and rank == 3 and (unit or not has_time):
        name = _LPS
    fields: dict[str, Any] = {"space dimension": rank + has_time}
    if name is not None:
        # A name is spelled out, or is three letters and a T for time.
        timeless, ending = (name[:3], "T") if len(name) <= 4 else (name.removesuffix(_TIME), _TIME)
        fields = {"space": timeless + ending * has_time}
    # In an unnamed space, units are what tells a plain world from ITK's.
    is_plain = name is None and not image.is_anatomical
    if (unit and (name or is_plain)) or (is_plain and rank + has_time != 3):
        # A program may know only its own spelling of the unit, so the source's is kept.
        spellings = (word for word in own.get("space units", []) if unit_named(word) == unit)
        fields["space units"] = [next(spellings, unit) if unit else ""] * rank
    return fields


def _signs(fields: Mapping[str, Any]) -> Matrix:
    signs = body_signs(fields)
    return _RAS_SIGNS if signs is None else signs


def _lacks_a_size(image: Image) -> bool:
    """Whether it does, and has no flip or tilt, which only directions could state."""
    assert image.affine is not None
    steps = image.affine[:3, :3]
    is_upright = not image.is_anatomical and np.array_equal(steps, np.diag(np.abs(np.diag(steps))))
    return is_upright and None in image.spacing[: image.spatial_rank]


def _as_spacings(image: Image) -> StatedSpace:
    """Only the older fields can leave the size along some axis unknown."""
    axes = {}
    for number, letter in enumerate("XYZ"[: image.spatial_rank]):
        axes[letter] = axis = NrrdAxis(image.length(letter), "domain")
        if image.affine is not None and (size := image.spacing[number]):
            least = tidy(image.affine[number, 3] - size / 2)
            unit = image.unit or ""
            axes[letter] = axis._replace(spacing=size, least=least, centering="cell", unit=unit)
    return StatedSpace({}, axes)


def _with_time(stated: StatedSpace, image: Image, old: NrrdHeader) -> StatedSpace:
    """With time as the world's fourth axis, as the source had it."""
    time, pick = old.axis("T"), image.pick_of("T")
    assert time is not None and time.direction is not None
    first, second = pick.indices[:2] if pick else (0, 1)
    axes = {
        letter: axis._replace(direction=np.append(axis.direction, 0))
        for letter, axis in stated.axes.items()
        if axis.direction is not None
    }
    axes["T"] = time._replace(size=image.length("T"), direction=time.direction * (second - first))
    start = np.nan_to_num(old.fields.get("space origin", [0])[-1]) + first * time.direction[3]
    fields = stated.fields | {"space origin": np.append(stated.fields["space origin"], start)}
    if "space units" in fields:
        fields["space units"] = [*fields["space units"], _time_unit(old)]
    return StatedSpace(fields, axes)


def _time_unit(header: NrrdHeader) -> str:
    return "".join(header.fields.get("space units", [])[3:4])
