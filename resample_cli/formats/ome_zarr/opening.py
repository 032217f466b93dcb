"""Finds an image in a store, with the zarr library."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.sync import sync

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.describe import describe, ome_attributes
from resample_cli.formats.ome_zarr.local_array import LocalArray, plain_coding
from resample_cli.formats.ome_zarr.reader import StoredArray, ZarrReader
from resample_cli.formats.ome_zarr.remote import store_at
from resample_cli.formats.series import pick_series
from resample_cli.formats.table import is_url

_MOST_CHUNK_BYTES = 2 << 30


def open_store(location: str, options: ReadOptions, warn: Warn) -> Reader:
    root = None if is_url(location) else Path(location)
    if root is not None:
        root.stat()
    with faults_explained("its metadata"):
        group, entry = _choose_image(_open_root(location, root), options.series, warn)
        _refuse_pickles(group, entry["datasets"][0]["path"])
        array = group[entry["datasets"][0]["path"]]
        if not isinstance(array, zarr.Array):
            raise ResampleError("its finest level is not an array; write the store again.")
        layout = describe(dict(group.attrs), entry, array, options)
        if "labels" in group:
            warn(
                f"its label images are left out; give {location.rstrip('/')}/labels/NAME as input."
            )
        return ZarrReader(_stored_array(array, root), layout, (root,) if root else ())


def _open_root(location: str, root: Path | None) -> zarr.Group:
    try:
        return zarr.open_group(root or store_at(location), mode="r", use_consolidated=False)
    except (zarr.errors.GroupNotFoundError, zarr.errors.ContainsArrayError):
        raise ResampleError(
            "there is no Zarr group there; give the folder that holds the image's levels."
        ) from None
    except ImportError as error:
        raise ResampleError(f"its URL needs a package that is not installed: {error}") from None


def _choose_image(root: zarr.Group, series: int | None, warn: Warn) -> tuple[zarr.Group, Json]:
    images = list(_images(root))
    if not images:
        is_plate = {"plate", "well"} & set(ome_attributes(dict(root.attrs)))
        raise ResampleError(
            "it is a plate or a well; give the path of one image in it, such as .../A/1/0."
            if is_plate
            else "it has no 'multiscales' metadata, so it is unfinished or is no OME-Zarr image."
        )
    return images[pick_series(len(images), series, warn)]


def _images(group: zarr.Group) -> Iterator[tuple[zarr.Group, Json]]:
    attributes = ome_attributes(dict(group.attrs))
    for entry in attributes.get("multiscales", ()):
        yield group, entry
    if "bioformats2raw.layout" in attributes and "multiscales" not in attributes:
        number = 0
        while isinstance(child := group.get(str(number)), zarr.Group):
            yield from _images(child)
            number += 1


def _refuse_pickles(group: zarr.Group, path: str) -> None:
    """Only Zarr 2 has such a codec."""
    if group.metadata.zarr_format == 2 and (
        stored := sync((group.store_path / path / ".zarray").get())
    ):
        metadata = json.loads(stored.to_bytes())
        codecs = [metadata.get("compressor"), *(metadata.get("filters") or ())]
        if any(codec and codec["id"] == "pickle" for codec in codecs):
            raise ResampleError("its chunks are pickled, and reading them could run any code.")


def _stored_array(array: zarr.Array[Any], root: Path | None) -> StoredArray:
    if 0 in (*array.chunks, *(array.shards or ())):
        raise ResampleError("its chunks have a length of 0; mend its metadata.")
    if math.prod(array.chunks) * array.dtype.itemsize > _MOST_CHUNK_BYTES:
        raise ResampleError(
            f"its chunks of {array.chunks} pass the limit of 2 GiB; store it in smaller ones."
        )
    key = ".zarray" if array.metadata.zarr_format == 2 else "zarr.json"
    prototype = zarr.core.buffer.default_buffer_prototype()
    metadata = json.loads(array.metadata.to_buffer_dict(prototype)[key].to_bytes())
    if root is None or (coding := plain_coding(metadata, np.dtype(array.dtype))) is None:
        return _LibraryArray(array)
    key_of = array.metadata.encode_chunk_key
    fill = 0 if array.fill_value is None else array.fill_value
    return LocalArray(root / array.path, key_of, array.chunks, array.shards, *coding, fill)


@record
class _LibraryArray:
    """An array that the zarr library reads for us."""

    array: zarr.Array[Any]

    @property
    def chunk(self) -> tuple[int, ...]:
        return self.array.chunks

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        into = zarr.core.buffer.default_buffer_prototype().nd_buffer.from_numpy_array(out)
        with faults_explained("a chunk"):
            self.array.get_basic_selection(boxes.slices(box), out=into)
