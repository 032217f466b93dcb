"""The attributes of an output's group."""

from collections.abc import Sequence

from resample_cli.formats.base import Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr.axes import Axis
from resample_cli.formats.ome_zarr.describe import OME_KEYS, group_of
from resample_cli.formats.ome_zarr.display import Drop, omero_of
from resample_cli.formats.ome_zarr.documents import (
    NEWEST,
    Json,
    ome_attributes,
    versioned,
    with_ome,
    without,
)


def group_attributes(
    image: Image,
    grid: OutputGrid,
    levels: Sequence[dict[str, Axis]],
    options: WriteOptions,
    warn: Warn,
) -> Json:
    """`image` is the input in the output's type, and `grid` is that of the finest level."""
    group, version = group_of(image), options.ngff or NEWEST
    stale: list[str] = []
    entry = {
        "name": group.name or "image",
        "axes": [axis.entry for axis in levels[0].values()],
        "datasets": [_dataset(number, list(axes.values())) for number, axes in enumerate(levels)],
    }
    ome: Json = {"multiscales": [versioned(entry, version)]}
    if omero := omero_of(image, grid, options, stale.append):
        ome["omero"] = versioned(omero, version)
    if image.is_labels:
        ome["image-label"] = versioned(_image_label(image, options, stale.append), version)
    if stale:
        warn(f"what no longer applies is left out: its {', '.join(dict.fromkeys(stale))}.")
    return with_ome(without(group.attributes, *OME_KEYS), ome, version)


def _dataset(number: int, axes: Sequence[Axis]) -> Json:
    steps = [
        {"type": "scale", "scale": [axis.scale for axis in axes]},
        {"type": "translation", "translation": [axis.translation for axis in axes]},
    ]
    return {"path": str(number), "coordinateTransformations": steps}


def _image_label(image: Image, options: WriteOptions, drop: Drop) -> Json:
    # The image that it was drawn on is not beside it any more.
    old = without(ome_attributes(group_of(image).attributes).get("image-label") or {}, "source")
    if options.keeps_values or not {"colors", "properties"} & set(old):
        return old
    drop("label colours and properties")
    return without(old, "colors", "properties")
