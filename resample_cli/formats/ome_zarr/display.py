"""The `omero` attribute of an output, which tells viewers how to show its channels."""

from collections.abc import Callable, Sequence

import numpy as np

from resample_cli.formats.base import WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr.describe import group_of
from resample_cli.formats.ome_zarr.documents import Json, ome_attributes, without

Drop = Callable[[str], None]  # It is told the name of each part that no longer applies.

_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF", "00FFFF", "FF00FF", "FFFF00")


def omero_of(image: Image, grid: OutputGrid, options: WriteOptions, drop: Drop) -> Json | None:
    old = ome_attributes(group_of(image).attributes).get("omero") or {}
    channels = _selected_channels(old.get("channels") or (), image, drop) or _new_channels(image)
    if not channels:
        return None
    complete = [
        {"color": colour, "active": True}
        | channel
        | {"window": _window(channel.get("window") or {}, image, options, drop)}
        for channel, colour in zip(channels, _colours(image), strict=True)
    ]
    if image.pick_of("C") and not any(channel["active"] for channel in complete):
        # Channels that were selected are meant to be seen.
        complete = [channel | {"active": True} for channel in complete]
    rdefs = {"rdefs": _first_view(old["rdefs"], image, grid, drop)} if old.get("rdefs") else {}
    return without(old, "version") | rdefs | {"channels": complete}


def _selected_channels(old: Sequence[Json], image: Image, drop: Drop) -> list[Json]:
    pick = image.pick_of("C")
    if len(old) == (pick.length if pick else image.length("C")):
        return [old[index] for index in pick.indices] if pick else list(old)
    if old:
        drop("display settings of another number of channels")
    return []


def _new_channels(image: Image) -> list[Json]:
    """Nothing, unless there is a name or a colour to give."""
    names = _sample_names(image) if image.length("S") > 1 else image.channel_names
    return [{"label": name} for name in names] or [{} for _ in image.channel_colours]


def _samples(image: Image) -> Sequence[int]:
    """The number that each had in the file."""
    pick = image.pick_of("S")
    return pick.indices if pick else range(image.length("S"))


def _sample_names(image: Image) -> list[str]:
    samples = [f"sample {number}" for number in _samples(image)]
    if image.is_rgb:
        samples[:3] = "red", "green", "blue"
    if image.straight_alpha is not None:
        samples[image.straight_alpha] = "alpha"
    if image.length("C") == 1:
        return samples
    channels = image.channel_names or [f"channel {n}" for n in range(image.length("C"))]
    return [f"{channel} {sample}" for channel in channels for sample in samples]


def _colours(image: Image) -> Sequence[str]:
    count = image.length("C")
    if image.length("S") > 1:
        return [_COLOURS[number % len(_COLOURS)] for number in _samples(image)] * count
    usual = [_COLOURS[number % len(_COLOURS)] for number in range(count)]
    return image.channel_colours or (usual if count > 1 else ["FFFFFF"])


def _window(old: Json, image: Image, options: WriteOptions, drop: Drop) -> Json:
    """A window is required, so the type's whole range stands in for one that is not known."""
    is_integer = image.dtype.kind in "iu"
    low, high = (np.iinfo(image.dtype).min, np.iinfo(image.dtype).max) if is_integer else (0, 1)
    whole = {"min": low, "max": high, "start": low, "end": high}
    window, fits = whole | old, options.keeps_values
    if is_integer and options.dtype is not None:
        window |= {key: min(max(window[key], low), high) for key in whole}
        fits = fits and window["start"] != window["end"]
    if old and not fits:
        drop("display windows")
    return window if fits else whole


def _first_view(old: Json, image: Image, grid: OutputGrid, drop: Drop) -> Json:
    """A viewer opens at the frame and the slice that are nearest to those where it did."""
    view = without(old, "defaultZ")
    if (frames := image.pick_of("T")) and (frame := old.get("defaultT")) is not None:
        view["defaultT"] = int(np.abs(np.subtract(frames.indices, frame)).argmin())
    if (old_slice := old.get("defaultZ")) is not None:
        along_x, along_y, step, offset = grid.in_source[2]
        if abs(step) > abs(along_x) + abs(along_y):
            new_slice = round((old_slice - offset) / step)
            view["defaultZ"] = min(max(new_slice, 0), grid.size_xyz[2] - 1)
        else:
            drop("default slice")
    return view
