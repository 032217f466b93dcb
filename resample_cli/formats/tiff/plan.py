"""Planning an output: its type, its kind of TIFF, its tags and its storage."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Level, Output, Warn, WriteOptions, Writer
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.tiff import carried, colour, gdal, geo
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.kinds import (
    calibration_for,
    choose_kind,
    kind_module,
    placed_as_read,
)
from resample_cli.formats.tiff.losses import warn_of_tiff_losses
from resample_cli.formats.tiff.metadata import Calibration, metadata_of
from resample_cli.formats.tiff.picks import picked_metadata
from resample_cli.formats.tiff.predictor import choose_predictor
from resample_cli.formats.tiff.resolution import read_resolution, resolution_fields
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.storage import CODECS, Storage
from resample_cli.formats.tiff.strip_layout import StripLayout
from resample_cli.formats.tiff.tags import Field, Tag
from resample_cli.formats.tiff.writer import open_writer

CLASSIC_BYTES = 2**32  # an output that may reach this is a BigTIFF
_LONGEST_SIDE = 2**32 - 1
_MOST_SAMPLES = 2**16 - 1
_EVERY_PAGE = (Tag.X_RESOLUTION, Tag.Y_RESOLUTION, Tag.RESOLUTION_UNIT)


class TiffOutput(Output):
    """A TIFF of strips, whose every tag is settled."""

    def __init__(self, image: Image, layout: StripLayout) -> None:
        self.levels = [Level(image)]
        self._layout = layout
        if layout.storage.codec == "none":
            self.file_bytes = layout.file_bytes(layout.storage.raw_bytes)

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return open_writer(path, self._layout, resources)


def plan_tiff(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    grid = grids[0]
    image = grid.applied_to(source)
    _check_size(image)
    # Some of a TIFF's metadata is first looked into when it is rewritten.
    with nullcontext() if metadata_of(source).kind == "foreign" else parsing():
        rewrite = Rewrite(source, picked_metadata(source, warn), image, grid, options, warn)
        return _output_for(rewrite, grids)


def _output_for(rewrite: Rewrite, grids: Sequence[OutputGrid]) -> Output:
    rewrite, kind = _with_type_and_kind(rewrite)
    if kind == "imagej":
        imagej_order = "".join(sorted(rewrite.image.axes, key="TZCYXS".find))
        rewrite = replace(rewrite, image=rewrite.image.with_axes(imagej_order))
    storage = _storage(rewrite, kind)
    own = kind_module(kind).fields(rewrite, calibration_for(rewrite, kind))
    common = [field for field in own if field.code in _EVERY_PAGE]
    common += colour.colour_fields(rewrite, storage.bits, kind == "imagej")
    common += [field for code, field in rewrite.old.fields.items() if code == Tag.ORIENTATION]
    first = [field for field in own if field.code not in _EVERY_PAGE]
    first += carried.descriptive_fields(rewrite) + geo.geo_fields(rewrite)
    first += gdal.gdal_fields(rewrite)
    warn_of_tiff_losses(rewrite, kind)
    image = replace(rewrite.image, is_compressed=storage.codec != "none")
    image = placed_as_read(image, kind, common + first)
    if rewrite.grid.is_level:
        return _pyramid(image, grids, storage, common, first)
    return TiffOutput(image, _strip_layout(rewrite, kind, storage, common, first))


def _pyramid(
    full: Image,
    grids: Sequence[OutputGrid],
    storage: Storage,
    common: list[Field],
    first: list[Field],
) -> Output:
    from resample_cli.formats.tiff.pyramid import PyramidOutput
    from resample_cli.formats.tiff.pyramid_layout import PyramidLayout

    (x, y, _), unit = read_resolution({field.code: field for field in common})
    images, storages, resolutions = [], [], []
    for grid in grids:
        in_full = np.linalg.solve(grids[0].matrix, grid.matrix).astype(np.float64)
        images.append(OutputGrid.of_source(grid.size_xyz, in_full).applied_to(full))
        storages.append(replace(storage, columns=grid.size_xyz[0], rows=grid.size_xyz[1]))
        sizes = x and x * in_full[0, 0], y and y * in_full[1, 1], None
        resolutions.append(resolution_fields(Calibration(sizes, unit)))
    common = [field for field in common if field.code not in _EVERY_PAGE]
    planned = PyramidLayout(storages, common, resolutions, first, is_big=False)
    if planned.most_bytes >= CLASSIC_BYTES:
        planned = PyramidLayout(storages, common, resolutions, first, is_big=True)
    return PyramidOutput(images, planned)


def _strip_layout(
    rewrite: Rewrite, kind: str, storage: Storage, common: list[Field], first: list[Field]
) -> StripLayout:
    classic = StripLayout(storage, common, first, is_big=False)
    if classic.file_bytes(storage.most_bytes) < CLASSIC_BYTES:
        return classic
    if kind == rewrite.old.kind == "imagej":
        first_page_end = classic.data_start + storage.raw_bytes // storage.pages
        is_one_run = storage.codec == "none" and first_page_end < CLASSIC_BYTES
        if rewrite.old.is_one_directory and is_one_run:
            return StripLayout(storage, common, first, is_big=False, is_one_directory=True)
        rewrite.warn(
            "the output may pass 4 GiB, so it is a BigTIFF, which ImageJ opens only through "
            "Bio-Formats."
        )
    return StripLayout(storage, common, first, is_big=True)


def _check_size(image: Image) -> None:
    if max(image.size_xyz[:2]) > _LONGEST_SIDE or image.length("S") > _MOST_SAMPLES:
        raise ResampleError(
            f"a TIFF page holds at most {_LONGEST_SIDE} pixels a side and {_MOST_SAMPLES} samples "
            f"a pixel, not {image.shape[-3:]}; write another format."
        )


def _with_type_and_kind(rewrite: Rewrite) -> tuple[Rewrite, str]:
    """The output with its type and scaling settled, and the kind of TIFF that holds it."""
    image, asked = rewrite.image, rewrite.options.dtype
    is_scaled = (image.slope, image.intercept) != (1, 0)
    if is_scaled and asked is None and rewrite.old.kind == choose_kind(rewrite) == "imagej":
        # ImageJ's header holds a slope and an intercept, so the stored values can stay.
        return rewrite, "imagej"
    dtype = image.dtype if asked is None else asked
    keeps_scaling = asked is None and gdal.states_scaling(rewrite)
    if is_scaled and asked is None and not keeps_scaling:
        dtype = np.result_type(dtype, np.float32)
        rewrite.warn(f"TIFF has no slope or intercept, so real values are stored, as {dtype}.")
    if rewrite.options.extension.startswith(".ome") and dtype == np.float16 and asked is None:
        dtype = np.dtype(np.float32)
        rewrite.warn("OME-TIFF has no float16, so values are stored as float32.")
    nodata = None if image.nodata is None else gdal.nodata_as(image.nodata, dtype)
    if image.nodata is not None and nodata is None:
        raise ResampleError(
            f"its nodata value, {image.nodata:g}, does not fit {dtype}; pick a wider --dtype."
        )
    image = replace(image, dtype=dtype, nodata=nodata)
    if not keeps_scaling:
        image = replace(image, slope=1.0, intercept=0.0)
    rewrite = replace(rewrite, image=image)
    return rewrite, choose_kind(rewrite)


def _storage(rewrite: Rewrite, kind: str) -> Storage:
    image, old = rewrite.image, rewrite.old
    bits = 1 if image.dtype.kind == "b" else 8 * image.dtype.itemsize
    keeps_type = rewrite.options.dtype is None and image.dtype == rewrite.source.dtype
    if old.packed_bits and keeps_type and kind in ("plain", "shaped"):
        bits = old.packed_bits
    codec = rewrite.options.compress or _default_codec(rewrite)
    *leading, rows, columns, samples = image.shape
    is_planar = old.is_planar and samples > 1
    predictor = choose_predictor(rewrite, bits, codec, kind)
    return Storage(
        math.prod(leading), rows, columns, samples, image.dtype, bits, is_planar, codec, predictor
    )


def _default_codec(rewrite: Rewrite) -> str:
    if not (rewrite.source.is_compressed or rewrite.grid.is_level):
        return "none"
    names = {code: name for name, code in CODECS.items() if name != "none"}
    return names.get(rewrite.old.compression, "deflate")
