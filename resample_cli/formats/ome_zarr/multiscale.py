"""The images of a group, each with its levels."""

import itertools
from collections.abc import Iterator

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.base import ReadOptions, Warn
from resample_cli.formats.levels import levels_held, whole_factor
from resample_cli.formats.ome_zarr.axis_layout import AxisLayout
from resample_cli.formats.ome_zarr.describe import describe
from resample_cli.formats.ome_zarr.documents import Json, ome_attributes
from resample_cli.formats.ome_zarr.nodes import Node, path_parts
from resample_cli.formats.ome_zarr.stored_array import StoredArray


@record
class Multiscale:
    """One entry of a group's `multiscales`."""

    group: Node
    entry: Json

    @property
    def paths(self) -> list[str]:
        """Of its levels' arrays, the finest first."""
        return ["/".join(path_parts(dataset["path"])) for dataset in self.entry["datasets"]]

    def no_such_level(self, asked: str) -> ResampleError:
        paths = self.paths
        is_numbered = paths == [str(number) for number in range(len(paths))]
        where = "" if is_numbered else f" (at {', '.join(paths)})"
        return ResampleError(
            f"{asked} is not there: the image has {levels_held(len(paths))}{where}."
        )

    def level(self, options: ReadOptions, warn: Warn) -> tuple[StoredArray, AxisLayout]:
        if options.level and options.level >= len(self.paths):
            raise self.no_such_level(f"--input-level {options.level}")
        array = StoredArray(self.group.array(self.paths[options.level]))
        dataset = self.entry["datasets"][options.level]
        if options.level and not dataset.get("coordinateTransformations"):
            dataset = self._placed_by_shape(array.parsed.shape)
        entry = self.entry | {"datasets": [dataset]}
        return array, describe(self.group.attributes, entry, array.parsed, options, warn)

    def _placed_by_shape(self, shape: tuple[int, ...]) -> Json:
        """Before version 0.4 a level stated no scale, so it is measured in the finest's voxels."""
        finest = self.group.array(self.paths[0]).document["shape"]
        pairs = zip(finest, shape, strict=True)
        scale = [whole_factor([(full, own)]) or full / own for full, own in pairs]
        steps = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": [(step - 1) / 2 for step in scale]},
        ]
        return {"coordinateTransformations": steps}


def own_images(group: Node) -> list[Multiscale]:
    entries = ome_attributes(group.attributes).get("multiscales", ())
    return [Multiscale(group, entry) for entry in entries]


def images_in(group: Node) -> Iterator[Multiscale]:
    """Its own, or in bioformats2raw's layout those of its numbered groups."""
    yield from own_images(group)
    attributes = ome_attributes(group.attributes)
    if "bioformats2raw.layout" in attributes and "multiscales" not in attributes:
        for number in itertools.count():
            if (child := group.group(str(number))) is None:
                break
            yield from images_in(child)


def no_image_in(group: Node) -> ResampleError:
    is_plate = {"plate", "well"} & set(ome_attributes(group.attributes))
    return ResampleError(
        "it is a plate or a well; give the path of one image in it, such as .../A/1/0."
        if is_plate
        else "it has no 'multiscales' metadata, so it is unfinished or is no OME-Zarr image."
    )
