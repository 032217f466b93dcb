"""Plans a store of one level or several, and offers the steps that build it."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.formats.base import (
    Level,
    Output,
    Reader,
    Warn,
    WriteOptions,
    Writer,
    ignore,
    warn_of_conversion,
    warn_of_nodata,
)
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr import codecs
from resample_cli.formats.ome_zarr.array_plan import ArrayPlan
from resample_cli.formats.ome_zarr.attributes import group_attributes
from resample_cli.formats.ome_zarr.axis_layout import AxisLayout
from resample_cli.formats.ome_zarr.chunking import cells, check_chunks, chunk_zyx
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.describe import GroupMetadata, calibrated
from resample_cli.formats.ome_zarr.documents import NEWEST, ZARR_FORMATS, Json, encoded, group_files
from resample_cli.formats.ome_zarr.nodes import Node
from resample_cli.formats.ome_zarr.placement import axes_of_levels
from resample_cli.formats.ome_zarr.reader import ZarrReader
from resample_cli.formats.ome_zarr.store_files import FolderFiles
from resample_cli.formats.ome_zarr.stored_array import StoredArray
from resample_cli.formats.ome_zarr.writer import UNFINISHED_FOLDER, WholeFile, open_writer


class ZarrOutput(Output):
    """A store with an array for each level."""

    def __init__(self, arrays: Sequence[ArrayPlan], attributes: Json, version: str) -> None:
        self.arrays = tuple(arrays)
        self.levels = [Level(array.image, array.block) for array in arrays]
        self._attributes, self._version = attributes, version

    def begin(self, path: Path) -> None:
        (path / UNFINISHED_FOLDER).mkdir(parents=True, exist_ok=True)
        _write_files(path, group_files({}, self._version))
        nodes = (self._node(path, level) for level in range(len(self.arrays)))
        _write_files(path, {node.array_key: encoded(node.document) for node in nodes})

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return open_writer(path / str(level), self.arrays[level], resources)

    def reader(self, path: Path, level: int) -> Reader:
        """Shards that are not yet written read as zeros."""
        return ZarrReader(StoredArray(self._node(path, level)), self.arrays[level].layout, ignore)

    def block_files(self, path: Path, level: int, block: Box) -> list[Path]:
        plan = self.arrays[level]
        files = cells(plan.layout.stored_box(block), plan.file_shape)
        return [path / str(level) / plan.file_key(place) for place, _ in files]

    def complete(self, path: Path) -> None:
        """A missing shard looks like background, so only now is the store marked as an image."""
        _write_files(path, group_files(self._attributes, self._version))
        shutil.rmtree(path / UNFINISHED_FOLDER)

    def _node(self, path: Path, level: int) -> Node:
        plan = self.arrays[level]
        return Node(FolderFiles(path), f"{level}/", plan.zarr_format, plan.metadata())


def _write_files(store: Path, contents: dict[str, bytes]) -> None:
    for key, content in contents.items():
        WholeFile(store / key, store).finish(content)


def plan_store(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> ZarrOutput:
    stored = _as_stored(source, options, warn)
    compressor = codecs.compressor_for(options.compress, stored.dtype)
    version = options.ngff or NEWEST
    level_axes = axes_of_levels(stored, grids, warn)
    letters = "".join(level_axes[0])
    names = tuple(axis.entry["name"] for axis in level_axes[0].values())
    arrays = []
    for grid, axes in zip(grids, level_axes, strict=True):
        image = calibrated(grid.applied_to(stored).in_order(letters), axes)
        image = replace(image, is_compressed=compressor is not None, metadata=None)
        layout, chunk = AxisLayout(image, letters), chunk_zyx(image, options.chunks)
        arrays.append(ArrayPlan(layout, names, compressor, chunk, ZARR_FORMATS[version]))
    if options.chunks:
        check_chunks(arrays[0].image, arrays[0].chunk)
    # The input's display settings are first parsed here, and may be malformed.
    with faults_explained("its metadata"):
        attributes = group_attributes(stored, grids[0], level_axes, options, warn)
    return ZarrOutput(arrays, attributes, version)


def _as_stored(image: Image, options: WriteOptions, warn: Warn) -> Image:
    """With the output's type and meaning. What OME-Zarr cannot hold of those is named."""
    dtype = image.dtype if options.dtype is None else options.dtype
    if options.dtype is None and (image.slope, image.intercept) != (1, 0):
        dtype = np.promote_types(dtype, np.float32)
        warn(
            f"OME-Zarr has no slope or intercept, so real values are stored as {dtype}; "
            "--dtype picks another type."
        )
    if not isinstance(image.metadata, GroupMetadata):
        warn_of_conversion(image, "OME-Zarr", warn)
    warn_of_nodata(image, "OME-Zarr", warn)
    is_labels = options.is_voted or image.is_labels
    if is_labels and dtype.kind not in "iu":
        warn(f"viewers expect integer labels, and these are {dtype}; --dtype picks another type.")
    return replace(image, dtype=dtype, slope=1.0, intercept=0.0, is_labels=is_labels)
