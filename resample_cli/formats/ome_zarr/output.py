"""Plans a store of one level or several, and offers the steps that build it."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from resample_cli.formats.base import Output, Reader, Resources, Warn, WriteOptions, Writer
from resample_cli.formats.image import Image, Regrid
from resample_cli.formats.ome_zarr import attributes, codecs
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.layout import Layout
from resample_cli.formats.ome_zarr.level import Level, shard_key
from resample_cli.formats.ome_zarr.local_array import LocalArray
from resample_cli.formats.ome_zarr.reader import ZarrReader
from resample_cli.formats.ome_zarr.writer import UNFINISHED_FOLDER, ShardWriter, appearing_whole


class ZarrOutput(Output):
    """As an Output it is its first level."""

    def __init__(self, levels: Sequence[Level], group_attributes: Json) -> None:
        self.levels = tuple(levels)
        self.image, self.block = levels[0].image, levels[0].block
        self._attributes = group_attributes

    def create(self, path: Path, resources: Resources) -> Writer:
        self.create_arrays(path)
        on_finish = partial(self.write_metadata, path)
        return ShardWriter(path / "0", self.levels[0], resources, on_finish)

    def create_arrays(self, path: Path) -> None:
        """Make the group and its arrays. Shards that are already there stay."""
        (path / UNFINISHED_FOLDER).mkdir(parents=True, exist_ok=True)
        _write_group(path, {})
        for number, level in enumerate(self.levels):
            _write_json(path, f"{number}/zarr.json", level.metadata())

    def level_writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return ShardWriter(path / str(level), self.levels[level], resources)

    def level_reader(self, path: Path, level: int) -> Reader:
        """Reads the level as its `image`. Shards not yet written read as zeros."""
        plan = self.levels[level]
        array = LocalArray(
            folder=path / str(level),
            key_of=shard_key,
            chunk=plan.stored_chunk,
            shard=plan.stored_shard,
            dtype=plan.image.dtype.newbyteorder("<"),
            compressor=plan.compressor["name"] if plan.compressor else None,
            fill=0,
        )
        return ZarrReader(array, plan.layout, (path,))

    def write_metadata(self, path: Path) -> None:
        """The last step: a missing shard looks like background, so only now is it an image."""
        _write_group(path, self._attributes)
        shutil.rmtree(path / UNFINISHED_FOLDER)


def _write_group(store: Path, group_attributes: Json) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": group_attributes}
    _write_json(store, "zarr.json", group)


def _write_json(store: Path, key: str, document: Json) -> None:
    with appearing_whole(store / key, store) as file:
        file.write(json.dumps(document, indent=2).encode())


def plan_store(
    source: Image, regrids: Sequence[Regrid], options: WriteOptions, warn: Warn
) -> ZarrOutput:
    stored = _with_real_values(source, options, warn)
    compressor = codecs.compressor_for(options.compress, stored.dtype)
    finest = stored.regridded(regrids[0])
    attributes.warn_of_losses(finest, warn)
    outer = attributes.outer_axes(stored, warn)
    space = "ZYX" if finest.spatial_rank == 3 or finest.length("Z") > 1 else "YX"
    level_axes = [outer | attributes.space_axes(stored, regrid, space) for regrid in regrids]
    letters = "".join(level_axes[0])
    names = tuple(axis.entry["name"] for axis in level_axes[0].values())
    levels = []
    for regrid in regrids:
        image = stored.regridded(regrid).in_order(letters)
        image = replace(image, is_compressed=compressor is not None, native=None)
        levels.append(Level(Layout(image, letters), names, compressor))
    keeps_labels = stored.dtype.kind in "iu"
    with faults_explained("its metadata"):  # display settings are first looked into here
        group = attributes.group_attributes(stored, level_axes, options.keeps_values, keeps_labels)
    return ZarrOutput(levels, group)


def _with_real_values(image: Image, options: WriteOptions, warn: Warn) -> Image:
    dtype = image.dtype if options.dtype is None else options.dtype
    if options.dtype is None and (image.slope, image.intercept) != (1, 0):
        dtype = np.promote_types(dtype, np.float32)
        warn(
            f"OME-Zarr has no slope or intercept, so real values are stored as {dtype}; "
            "--dtype picks another type."
        )
    return replace(image, dtype=dtype, slope=1.0, intercept=0.0)
