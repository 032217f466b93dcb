"""A TIFF's metadata for the picked frames, channels and samples, as if they were the whole file."""

from __future__ import annotations

from dataclasses import replace

from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.formats.tiff import colour, gdal, imagej_picks, shaped
from resample_cli.formats.tiff.metadata import TiffMetadata, metadata_of


def picked_metadata(source: Image, warn: Warn) -> TiffMetadata:
    metadata = metadata_of(source)
    for pick in source.picks:
        if metadata.axes is None:
            break
        if metadata.imagej_header:
            metadata = imagej_picks.following(metadata, pick)
        if metadata.kind == "ome":
            from resample_cli.formats.tiff import ome_picks

            metadata = ome_picks.following(metadata, pick, warn)
        if metadata.kind == "shaped":
            metadata = shaped.following(metadata, pick, warn)
        if pick.axis == "S":
            metadata = gdal.following(colour.following(metadata, pick, warn), pick)
        metadata = replace(metadata, axes=metadata.axes and metadata.axes.following(pick))
    return metadata
