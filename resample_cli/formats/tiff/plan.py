"""Planning an output: its type, its kind of TIFF, its tags and its storage."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError
from resample_cli.core.units import METRES
from resample_cli.formats.base import Level, Output, Warn, WriteOptions, Writer, warn_of_conversion
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.tiff import carried, colour, gdal, geo, imagej, layout
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.layout import FileLayout, Storage
from resample_cli.formats.tiff.metadata import Calibration, Rewrite, metadata_of
from resample_cli.formats.tiff.predictor import choose_predictor
from resample_cli.formats.tiff.tags import Field, Tag
from resample_cli.formats.tiff.writer import open_writer

CLASSIC_BYTES = 2**32  # an output that may reach this is a BigTIFF
# After a shift of up to half an input pixel, each pixel is still nearest to its own place.
_HARMLESS_SHIFT = 0.501
_LONGEST_SIDE = 2**32 - 1
_MOST_SAMPLES = 2**16 - 1
_EVERY_PAGE = (Tag.X_RESOLUTION, Tag.Y_RESOLUTION, Tag.RESOLUTION_UNIT)


class TiffOutput(Output):
    """A TIFF of strips, whose every tag is settled."""

    def __init__(self, image: Image, planned: FileLayout) -> None:
        self.levels = [Level(image)]
        self._layout = planned
        if planned.storage.codec == "none":
            self.file_bytes = planned.file_bytes(planned.storage.raw_bytes)

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return open_writer(path, self._layout, resources)


def plan_tiff(source: Image, grid: OutputGrid, options: WriteOptions, warn: Warn) -> Output:
    rewrite = Rewrite(source, grid.applied_to(source), grid, options, warn)
    _check_size(rewrite.image)
    # Some of a TIFF's metadata is first looked into when it is rewritten.
    with nullcontext() if rewrite.old.kind == "foreign" else parsing():
        return _planned(rewrite)


def _planned(rewrite: Rewrite) -> Output:
    rewrite, kind = _typed(rewrite)
    if kind == "imagej":
        rewrite = replace(rewrite, image=_in_imagej_order(rewrite.image))
    storage = _storage(rewrite, kind)
    own = _module(kind).fields(rewrite, _calibration(rewrite, kind))
    common = [field for field in own if field.code in _EVERY_PAGE]
    common += colour.colour_fields(rewrite, storage.bits, kind == "imagej")
    common += [field for code, field in rewrite.old.fields.items() if code == Tag.ORIENTATION]
    first = [field for field in own if field.code not in _EVERY_PAGE]
    first += carried.descriptive_fields(rewrite) + geo.geo_fields(rewrite)
    first += gdal.gdal_fields(rewrite)
    _warn_of_losses(rewrite, kind)
    image = replace(rewrite.image, is_compressed=storage.codec != "none")
    return TiffOutput(image, _laid_out(rewrite, kind, storage, common, first))


def _laid_out(
    rewrite: Rewrite, kind: str, storage: Storage, common: list[Field], first: list[Field]
) -> FileLayout:
    classic = FileLayout(storage, common, first, is_big=False)
    if classic.file_bytes(storage.most_bytes) < CLASSIC_BYTES:
        return classic
    if kind == rewrite.old.kind == "imagej":
        first_page_end = classic.data_start + storage.raw_bytes // storage.pages
        is_one_run = storage.codec == "none" and first_page_end < CLASSIC_BYTES
        if rewrite.old.is_one_directory and is_one_run:
            return FileLayout(storage, common, first, is_big=False, is_one_directory=True)
        rewrite.warn(
            "the output may pass 4 GiB, so it is a BigTIFF, which ImageJ opens only through "
            "Bio-Formats."
        )
    return FileLayout(storage, common, first, is_big=True)


def _check_size(image: Image) -> None:
    if max(image.size_xyz[:2]) > _LONGEST_SIDE or image.length("S") > _MOST_SAMPLES:
        raise ResampleError(
            f"a TIFF page holds at most {_LONGEST_SIDE} pixels a side and {_MOST_SAMPLES} samples "
            f"a pixel, not {image.shape[-3:]}; write another format."
        )


def _typed(rewrite: Rewrite) -> tuple[Rewrite, str]:
    """The output with its type and scaling settled, and the kind of TIFF that holds it."""
    image, asked = rewrite.image, rewrite.options.dtype
    is_scaled = (image.slope, image.intercept) != (1, 0)
    if is_scaled and asked is None and rewrite.old.kind == _kind(rewrite) == "imagej":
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
    return rewrite, _kind(rewrite)


def _kind(rewrite: Rewrite) -> str:
    """The source's own kind if that holds the image, else the most widely read one that does."""
    if rewrite.options.extension.startswith(".ome"):
        return "ome"
    own = rewrite.old.kind
    if own not in ("foreign", "imagej", "ome", "shaped"):
        candidates = ["plain", "imagej", "shaped", "ome"]
    else:
        candidates = [own, "imagej", "ome"] if own != "foreign" else ["imagej", "ome"]
    holding = (k for k in candidates if _module(k).holds(rewrite, _calibration(rewrite, k)))
    return next(holding, "shaped")


class _Kind(Protocol):
    """The module of one kind of TIFF."""

    def holds(self, rewrite: Rewrite, calibration: Calibration) -> bool: ...

    def fields(self, rewrite: Rewrite, calibration: Calibration) -> list[Field]: ...


def _module(kind: str) -> _Kind:
    return cast("_Kind", import_module(f"{__package__}.{kind}"))


def _calibration(rewrite: Rewrite, kind: str) -> Calibration:
    """The voxel size for the description and the resolution tags."""
    image, like = rewrite.image, rewrite.grid.reference
    is_mapped = geo.has_transform(like or rewrite.source)
    if not is_mapped or image.spacing[2] or (kind == "ome" and image.unit in METRES):
        return Calibration(image.spacing, image.unit)
    # The map's pixel size is in the GeoTIFF tags; what is left is a size for printing.
    if like is not None:
        return metadata_of(like).calibration
    sizes, unit = rewrite.old.calibration
    steps = np.diag(rewrite.grid.matrix)
    scaled = (size and tidy(size * step) for size, step in zip(sizes, steps, strict=False))
    return Calibration(tuple(scaled), unit)


def _in_imagej_order(image: Image) -> Image:
    """Unlike `Image.in_order`, this may put Z before C."""
    axes = "".join(sorted(image.axes, key="TZCYXS".find))
    return replace(image, axes=axes, shape=tuple(image.length(axis) for axis in axes))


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
    if not rewrite.source.is_compressed:
        return "none"
    names = {code: name for name, code in layout.CODECS.items() if name != "none"}
    return names.get(rewrite.old.compression, "deflate")


def _warn_of_losses(rewrite: Rewrite, kind: str) -> None:
    old = rewrite.old
    if old.kind == "foreign":
        warn_of_conversion(rewrite.source, "TIFF", rewrite.warn)
        if rewrite.image.is_labels and rewrite.image.dtype.kind != "b":
            rewrite.warn("TIFF cannot mark it as labels, so resizing the output needs --method.")
    is_for_imagej = kind == "imagej" or (kind == "ome" and imagej.stands_beside_ome(rewrite))
    if old.imagej_header and not is_for_imagej:
        lost = ["its ImageJ header"] if old.kind == "ome" else []
        rewrite.lose(lost + imagej.extras_held(old), "the output is not an ImageJ file")
    if old.kind == "ome" and kind != "ome":
        rewrite.lose(["the rest of its OME-XML"], f"OME-TIFF cannot hold {rewrite.image.dtype}")
    placed = rewrite.grid.reference or rewrite.source
    if placed.affine is not None and metadata_of(placed).kind == "foreign":
        axes, origin = placed.affine[:3, :3], placed.affine[:3, 3]
        lost = [] if np.allclose(axes, np.diag(np.abs(np.diag(axes))), atol=0) else ["orientation"]
        if origin.any() and not np.allclose(origin, axes.sum(axis=1) / 2, atol=0):
            lost.append("origin")
        rewrite.lose(lost, "TIFF holds a voxel size but no place in the world")
    elif placed.affine is not None and not rewrite.grid.reference and not geo.has_transform(placed):
        shift = np.abs(rewrite.grid.matrix[:3] @ (-0.5, -0.5, -0.5, 1) + 0.5).max()
        if shift > _HARMLESS_SHIFT:
            rewrite.warn(
                f"the new grid starts {shift:.3g} input pixels from the old, which TIFF cannot "
                "record; to keep the two aligned, use --size, or write NIfTI or OME-Zarr."
            )
