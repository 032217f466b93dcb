"""Which kind of TIFF an output is, and the geometry that it is given and then states."""

from __future__ import annotations

import math
from dataclasses import replace
from importlib import import_module
from typing import Protocol, cast

import numpy as np

from resample_cli.core.units import METRES
from resample_cli.formats.base import Warn, ignore
from resample_cli.formats.image import Image, scaled_sizes
from resample_cli.formats.spacing import corner_affine
from resample_cli.formats.tiff import geo
from resample_cli.formats.tiff.metadata import Calibration, TiffMetadata, metadata_of
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Tag


def choose_kind(rewrite: Rewrite) -> str:
    """The source's own kind if that holds the image, else the most widely read one that does."""
    if rewrite.options.extension.startswith(".ome"):
        return "ome"
    own = rewrite.old.kind
    if own == "foreign":
        candidates = ["imagej", "ome"]
    elif own in ("imagej", "ome", "shaped"):
        candidates = [own, "imagej", "ome"]
    else:
        candidates = ["plain", "imagej", "shaped", "ome"]
    holding = (k for k in candidates if kind_module(k).holds(rewrite, calibration_for(rewrite, k)))
    return next(holding, "shaped")


class _Kind(Protocol):
    """The module of one kind of TIFF."""

    def read_calibration(self, metadata: TiffMetadata, warn: Warn) -> Calibration: ...

    def holds(self, rewrite: Rewrite, calibration: Calibration) -> bool: ...

    def fields(self, rewrite: Rewrite, calibration: Calibration) -> list[Field]: ...


def kind_module(kind: str) -> _Kind:
    return cast("_Kind", import_module(f"{__package__}.{kind}"))


def calibration_for(rewrite: Rewrite, kind: str) -> Calibration:
    """The voxel size for the description and the resolution tags."""
    image, grid = rewrite.image, rewrite.grid
    is_in_metres = kind == "ome" and image.unit in METRES
    if not geo.stays_on_map(rewrite) or image.spacing[2] or is_in_metres:
        return Calibration(image.spacing, image.unit)
    # The map's pixel size is in the GeoTIFF tags; what is left is a size for printing.
    sizes, unit = metadata_of(grid.reference or rewrite.source).calibration
    if grid.donor_axes is None:
        return Calibration()
    olds, steps = (sizes[axis] for axis in grid.donor_axes), np.abs(grid.matrix[:3, :3]).sum(axis=0)
    return Calibration(scaled_sizes(olds, steps), unit)


def placed_as_read(image: Image, kind: str, fields: list[Field]) -> Image:
    """The image with the geometry that a reader finds in these tags."""
    texts = [field.data[:-1].decode() for field in fields if field.code == Tag.DESCRIPTION]
    written = TiffMetadata(
        kind,
        header=texts[0 if kind == "ome" else -1] if texts else "",
        imagej_header=next((text for text in texts if text.startswith("ImageJ=")), ""),
        fields={field.code: field for field in fields},
    )
    spacing, unit = kind_module(kind).read_calibration(written, ignore)
    unplaced = image.with_geometry(spacing, unit, corner_affine(spacing), "corner")
    found = geo.georeferenced(unplaced, written.fields)
    # A size that the tags only round is reported as it was asked for. One that is unknown stays
    # so, though ImageJ has to write it as 1.
    spacing = tuple(
        meant if meant is None or math.isclose(meant, size or 0, rel_tol=1e-12) else size
        for meant, size in zip(image.spacing, found.spacing, strict=True)
    )
    return replace(found, spacing=spacing)
