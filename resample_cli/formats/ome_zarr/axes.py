"""The axes of a stored array, as OME's metadata gives them and as the user corrects them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import unit_named
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.image import tidy
from resample_cli.formats.ome_zarr.documents import Json, without
from resample_cli.formats.spacing import MOST_LENGTH

_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


class Axis(NamedTuple):
    """One axis of an array, as OME's metadata describes it."""

    entry: Json  # name, type and unit
    scale: float = 1.0
    translation: float = 0.0

    @property
    def unit(self) -> str | None:
        """As the store spells it."""
        return str(self.entry.get("unit") or "").strip() or None

    def stepped(self, step: float, first: float) -> "Axis":
        """The axis whose entries stand `step` apart on this one, from position `first` on."""
        scale = self.scale if step == 1 else tidy(self.scale * step)
        translation = tidy(self.translation + self.scale * first) if first else self.translation
        return Axis(self.entry, scale, translation)


def default_axis(letter: str) -> Axis:
    name = letter.lower()
    return Axis({"name": name, "type": _TYPES[name]} if name in _TYPES else {"name": name})


def stored_axes(multiscale: Json, rank: int, options: ReadOptions, warn: Warn) -> dict[str, Axis]:
    """By letter, in the array's order."""
    # Before version 0.4, axes are bare names or not given at all.
    entries = [_entry(each) for each in multiscale.get("axes", "tczyx"[-rank:])]
    if len(entries) != rank:
        if not options.axes:
            raise ResampleError(
                f"its metadata names {len(entries)} axes, but its array has {rank}; "
                "name them with --axes."
            )
        entries = [{}] * rank
    letters = _checked(options.axes, rank) if options.axes else _letters(entries)
    try:
        scale, translation = _placement(multiscale, letters)
    except ResampleError as error:
        if not options.spacing:
            raise ResampleError(
                f"{error}; mend its metadata, or give the voxel size with --input-spacing."
            ) from None
        warn(f"{error}, so its position and frame interval are left out; mend its metadata.")
        scale, translation = np.ones(rank), np.zeros(rank)
        entries = [without(each, "unit") for each in entries]
    axes = map(Axis, entries, scale.tolist(), translation.tolist())
    return {
        letter: _relabelled(axis, letter) if options.axes else axis
        for letter, axis in zip(letters, axes, strict=True)
    }


def transformations(multiscale: Json) -> list[Json]:
    """Those of its first level, in the order in which they act."""
    holders = multiscale["datasets"][0], multiscale
    return [step for holder in holders for step in holder.get("coordinateTransformations") or ()]


def _entry(stored: str | Json) -> Json:
    entry = {"name": stored} if isinstance(stored, str) else dict(stored)
    # A draft of version 0.4 spelled this key otherwise, and some writers followed it.
    if unit := entry.pop("units", None):
        entry["unit"] = entry.get("unit") or unit
    return entry


def _placement(multiscale: Json, letters: str) -> tuple[NDArray[Any], NDArray[Any]]:
    rank = len(letters)
    scale, translation = np.ones(rank), np.zeros(rank)
    for step in transformations(multiscale):
        if step["type"] == "scale":
            factors = _numbers(step, rank)
            scale, translation = scale * factors, translation * factors
        elif step["type"] == "translation":
            translation = translation + _numbers(step, rank)
        elif step["type"] != "identity":
            raise ResampleError(f"its '{step['type']}' transformation is not supported")
    if not (np.isfinite(scale).all() and np.isfinite(translation).all()):
        raise ResampleError("its scale or translation is not finite")
    if (np.abs([scale, translation])[:, [each in "XYZ" for each in letters]] >= MOST_LENGTH).any():
        raise ResampleError(
            f"its scale or translation passes {MOST_LENGTH:g}, which cannot be right"
        )
    return scale, translation


def _numbers(step: Json, rank: int) -> NDArray[np.float64]:
    kind = step["type"]
    numbers = step.get(kind)
    if not (isinstance(numbers, list) and all(isinstance(n, int | float) for n in numbers)):
        raise ResampleError(f"its {kind} is no list of numbers")
    if len(numbers) != rank:
        raise ResampleError(f"its {kind}, {numbers}, has {len(numbers)} numbers for {rank} axes")
    return np.array(numbers, np.float64)


def _kind(entry: Json) -> Any:
    return entry.get("type") or _TYPES.get(entry.get("name", "").lower())


def _letters(entries: list[Json]) -> str:
    kinds = [_kind(entry) for entry in entries]
    names = [entry["name"].upper() for entry in entries]
    space = [name for name, kind in zip(names, kinds, strict=True) if kind == "space"]
    if len(space) not in (2, 3):
        raise ResampleError(
            f"it has {len(space)} axes of type 'space', and needs 2 or 3; name them with --axes."
        )
    usual = list("ZYX"[-len(space) :])
    free: dict[Any, list[str]] = {
        "space": space if set(space) == set(usual) else usual,
        "time": ["T"],
        "channel": ["C"],
    }
    others = list("QUVWAB")
    return "".join((free.get(kind) or others).pop(0) for kind in kinds)


def _checked(letters: str, rank: int) -> str:
    if not len(letters) == len(set(letters)) == rank or "S" in letters or {"X", "Y"} - set(letters):
        raise ResampleError(
            f"--axes {letters} does not suit its {rank} axes; "
            "give a letter to each, with X and Y, and C for colours."
        )
    return letters


def _relabelled(axis: Axis, letter: str) -> Axis:
    """An axis keeps its scale, unless that measures something else than the letter stands for."""
    fresh, kind = default_axis(letter), _kind(axis.entry)
    is_plain = kind in _TYPES.values()
    if axis.entry and _kind(fresh.entry) == (kind if is_plain else None):
        return axis
    if not is_plain or (letter in "XYZ" and unit_named(axis.unit or "")):
        return axis._replace(entry=axis.entry | fresh.entry)
    return fresh
