"""Plans a store of one level or several, and offers the steps that build it."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Level, Output, Reader, Warn, WriteOptions, Writer, ignore
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr import attributes, codecs
from resample_cli.formats.ome_zarr.chunking import block_shape, cells
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.layout import AxisLayout
from resample_cli.formats.ome_zarr.level import ArrayPlan, shard_key
from resample_cli.formats.ome_zarr.nodes import Node
from resample_cli.formats.ome_zarr.reader import ZarrReader
from resample_cli.formats.ome_zarr.store_files import FolderFiles
from resample_cli.formats.ome_zarr.stored_array import StoredArray
from resample_cli.formats.ome_zarr.writer import UNFINISHED_FOLDER, WholeFile, open_writer


class ZarrOutput(Output):
    """A store with an array for each level."""

    def __init__(self, arrays: Sequence[ArrayPlan], group_attributes: Json) -> None:
        self.arrays = tuple(arrays)
        self.levels = [Level(array.image, block_shape(array.image)) for array in arrays]
        self._attributes = group_attributes

    def begin(self, path: Path) -> None:
        (path / UNFINISHED_FOLDER).mkdir(parents=True, exist_ok=True)
        _write_group(path, {})
        for number, array in enumerate(self.arrays):
            _write_json(path, f"{number}/zarr.json", array.metadata())

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return open_writer(path / str(level), self.arrays[level], resources)

    def reader(self, path: Path, level: int) -> Reader:
        """Shards that are not yet written read as zeros."""
        plan = self.arrays[level]
        node = Node(FolderFiles(path), f"{level}/", 3, plan.metadata())
        return ZarrReader(StoredArray(node), plan.layout, ignore)

    def block_files(self, path: Path, level: int, block: Box) -> list[Path]:
        plan = self.arrays[level]
        shards = cells(plan.layout.stored_box(block), plan.stored_shard)
        return [path / str(level) / shard_key(place) for place, _ in shards]

    def complete(self, path: Path) -> None:
        """A missing shard looks like background, so only now is the store marked as an image."""
        _write_group(path, self._attributes)
        shutil.rmtree(path / UNFINISHED_FOLDER)


def _write_group(store: Path, group_attributes: Json) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": group_attributes}
    _write_json(store, "zarr.json", group)


def _write_json(store: Path, key: str, document: Json) -> None:
    WholeFile(store / key, store).finish(json.dumps(document, indent=2).encode())


def plan_store(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> ZarrOutput:
    stored = _with_real_values(source, options, warn)
    compressor = codecs.compressor_for(options.compress, stored.dtype)
    finest = grids[0].applied_to(stored)
    attributes.warn_of_losses(stored, grids[0], warn)
    outer = attributes.outer_axes(stored, warn)
    space = "ZYX" if finest.spatial_rank == 3 or finest.length("Z") > 1 else "YX"
    level_axes = [outer | attributes.space_axes(stored, grid, space) for grid in grids]
    letters = "".join(level_axes[0])
    names = tuple(axis.entry["name"] for axis in level_axes[0].values())
    arrays = []
    for grid in grids:
        image = grid.applied_to(stored).in_order(letters)
        image = replace(image, is_compressed=compressor is not None, metadata=None)
        arrays.append(ArrayPlan(AxisLayout(image, letters), names, compressor))
    keeps_labels = stored.dtype.kind in "iu"
    # The input's display settings are first parsed here, and may be malformed.
    with faults_explained("its metadata"):
        group = attributes.group_attributes(stored, level_axes, options.keeps_values, keeps_labels)
    return ZarrOutput(arrays, group)


def _with_real_values(image: Image, options: WriteOptions, warn: Warn) -> Image:
    dtype = image.dtype if options.dtype is None else options.dtype
    if options.dtype is None and (image.slope, image.intercept) != (1, 0):
        dtype = np.promote_types(dtype, np.float32)
        warn(
            f"OME-Zarr has no slope or intercept, so real values are stored as {dtype}; "
            "--dtype picks another type."
        )
    return replace(image, dtype=dtype, slope=1.0, intercept=0.0)
