"""The OME-Zarr 0.5 attributes of an output."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES, unit_ratio
from resample_cli.formats.base import Warn, warn_of_conversion
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.ome_zarr.axes import Axis, default_axis
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.describe import (
    OME_KEYS,
    GroupMetadata,
    converted,
    ome_attributes,
)
from resample_cli.formats.ome_zarr.unit_names import LENGTH_NAMES

_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF", "00FFFF", "FF00FF", "FFFF00")


def outer_axes(image: Image, warn: Warn) -> dict[str, Axis]:
    """The axes before the spatial ones, by letter. There is room for time and for one other."""
    known = image.metadata.axes if isinstance(image.metadata, GroupMetadata) else {}
    present = {a for a in image.axes if a not in "ZYXS" and (image.length(a) > 1 or a in known)}
    if image.length("S") > 1:
        present.add("C")
    letters = sorted(present, key=lambda a: (a != "T", a == "C", image.axes.find(a)))
    if len(letters) > 2:
        raise ResampleError(
            f"OME-Zarr has room for two axes besides space, not {' '.join(letters)}; write a TIFF."
        )
    axes = {letter: known.get(letter) or default_axis(letter) for letter in letters}
    if "T" in axes and "T" not in known and image.frame_seconds:
        axes["T"] = Axis(axes["T"].entry | {"unit": "second"}, image.frame_seconds)
    if len(letters) == 2 and "T" not in letters:
        warn(f"OME-Zarr has no other room for axis {letters[0]}, so it is marked as time.")
        axes[letters[0]] = default_axis("T")
    return axes


def space_axes(source: Image, grid: OutputGrid, letters: str) -> dict[str, Axis]:
    """An axis with no calibration is measured in the source's voxels, so that levels line up."""
    image = grid.applied_to(source)
    affine = image.affine
    if affine is None:
        affine = np.diag([*(size or 1 for size in source.spacing), 1]) @ grid.matrix
    # The few units that OME-Zarr has no name for are converted.
    unit = "m" if image.unit in METRES.keys() - LENGTH_NAMES.keys() else image.unit
    directions = _directions(source, grid)
    axes = {}
    for letter in letters:
        index = "XYZ".index(letter)
        entry, size, ratio = default_axis(letter).entry, image.spacing[index], 1.0
        if size and unit:
            entry["unit"], ratio = LENGTH_NAMES.get(unit, unit), float(unit_ratio(image.unit, unit))
        scale = size or tidy(float(np.linalg.norm(affine[:3, index])))
        scale = converted(scale, ratio) * directions[index]
        axes[letter] = Axis(entry, scale, tidy(affine[index, 3] * ratio))
    return axes


def _directions(source: Image, grid: OutputGrid) -> list[int]:
    """The sign of each scale. Many viewers fail on a negative one, so only a store passes it on."""
    affine = grid.applied_to(source).affine
    if affine is None or not isinstance((grid.reference or source).metadata, GroupMetadata):
        return [1, 1, 1]
    return [-1 if step < 0 else 1 for step in np.diag(affine)[:3]]


def warn_of_losses(source: Image, grid: OutputGrid, warn: Warn) -> None:
    image = grid.applied_to(source)
    if not isinstance(image.metadata, GroupMetadata):
        warn_of_conversion(image, "OME-Zarr", warn)
    if image.affine is not None:
        columns, kept = image.affine[:3, :3], np.diag(_directions(source, grid))
        if not np.allclose(columns / np.linalg.norm(columns, axis=0), kept, atol=1e-5):
            warn(
                "its axes are flipped or rotated, which OME-Zarr 0.5 cannot say; only the voxel "
                "size and the first voxel's position are kept."
            )
    if image.nodata is not None:
        warn(f"OME-Zarr cannot mark {image.nodata:g} as no data; it becomes an ordinary value.")


def group_attributes(
    image: Image, levels: Sequence[dict[str, Axis]], keeps_windows: bool, keeps_labels: bool
) -> Json:
    group = (
        image.metadata if isinstance(image.metadata, GroupMetadata) else GroupMetadata({}, None, {})
    )
    old = ome_attributes(group.attributes)
    datasets = [
        {
            "path": str(number),
            "coordinateTransformations": [
                {"type": "scale", "scale": [axis.scale for axis in axes.values()]},
                {"type": "translation", "translation": [a.translation for a in axes.values()]},
            ],
        }
        for number, axes in enumerate(levels)
    ]
    axis_entries = [axis.entry for axis in levels[0].values()]
    entry = {"name": group.name or "image", "axes": axis_entries, "datasets": datasets}
    ome: Json = {"version": "0.5", "multiscales": [entry]}
    if omero := _omero(image, old.get("omero") or {}, keeps_windows):
        ome["omero"] = omero
    if image.is_labels and keeps_labels:
        # The image that it was drawn on is not beside it any more.
        ome["image-label"] = _without(old.get("image-label") or {}, "version", "source")
    return _without(group.attributes, *OME_KEYS) | {"ome": ome}


def _omero(image: Image, old: Json, keeps_windows: bool) -> Json | None:
    count = image.length("C") * image.length("S")
    channels = old.get("channels") or ()
    if len(channels) != count:
        channels = [{"label": name} for name in _channel_names(image)]
    colours = image.channel_colours if len(image.channel_colours) == count else ()
    if len(channels) != count:
        if not colours:
            return None
        channels = [{}] * count
    low, high = (0, 1)
    if image.dtype.kind in "iu":
        low, high = np.iinfo(image.dtype).min, np.iinfo(image.dtype).max
    whole = {"min": low, "max": high, "start": low, "end": high}
    complete = []
    for channel, colour in zip(channels, cycle(colours or (_COLOURS if count > 1 else ["FFFFFF"]))):
        window = whole | ((keeps_windows and channel.get("window")) or {})
        complete.append({"color": colour, "active": True} | channel | {"window": window})
    # The default slice is a number on the old grid.
    rdefs = {"rdefs": _without(old["rdefs"], "defaultZ")} if old.get("rdefs") else {}
    return _without(old, "version") | rdefs | {"channels": complete}


def _channel_names(image: Image) -> list[str]:
    samples = [f"sample {number}" for number in range(image.length("S"))]
    if len(samples) == 1:
        return list(image.channel_names)
    if image.is_rgb:
        samples[:3] = "red", "green", "blue"
    if image.straight_alpha is not None:
        samples[image.straight_alpha] = "alpha"
    if image.length("C") == 1:
        return samples
    channels = image.channel_names or [f"channel {n}" for n in range(image.length("C"))]
    return [f"{channel} {sample}" for channel in channels for sample in samples]


def _without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}
