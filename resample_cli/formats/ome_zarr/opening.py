"""Finds an image in a store."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.describe import describe, ome_attributes
from resample_cli.formats.ome_zarr.nodes import Node, root_group
from resample_cli.formats.ome_zarr.reader import ZarrReader
from resample_cli.formats.ome_zarr.store_files import FolderFiles, StoreFiles
from resample_cli.formats.ome_zarr.stored_array import StoredArray
from resample_cli.formats.series import pick_series
from resample_cli.formats.table import is_url, split_query


def open_store(location: str, options: ReadOptions, warn: Warn) -> Reader:
    files = _files_of(location)
    with faults_explained("its metadata"):
        group, entry = _choose_image(root_group(files), options.series, warn)
        array = StoredArray(group.array(entry["datasets"][0]["path"]))
        layout = describe(group.attributes, entry, array.parsed, options, warn)
        if group.group("labels"):
            labels = f"{split_query(location)[0].rstrip('/')}/{group.prefix}labels/NAME"
            warn(f"its label images are left out; give {labels} as input.")
        return ZarrReader(array, layout, warn)


def _files_of(location: str) -> StoreFiles:
    if not is_url(location):
        Path(location).stat()
        return FolderFiles(Path(location))
    with faults_explained("its URL"):
        from resample_cli.formats.ome_zarr.remote import files_at

        return files_at(location)


def _choose_image(root: Node, series: int | None, warn: Warn) -> tuple[Node, Json]:
    images = list(_images(root))
    if not images:
        is_plate = {"plate", "well"} & set(ome_attributes(root.attributes))
        raise ResampleError(
            "it is a plate or a well; give the path of one image in it, such as .../A/1/0."
            if is_plate
            else "it has no 'multiscales' metadata, so it is unfinished or is no OME-Zarr image."
        )
    return images[pick_series(len(images), series, warn)]


def _images(group: Node) -> Iterator[tuple[Node, Json]]:
    attributes = ome_attributes(group.attributes)
    for entry in attributes.get("multiscales", ()):
        yield group, entry
    if "bioformats2raw.layout" in attributes and "multiscales" not in attributes:
        for number in itertools.count():
            if (child := group.group(str(number))) is None:
                break
            yield from _images(child)
