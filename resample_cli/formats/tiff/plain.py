"""A TIFF whose description, if it has one, is only text."""

from resample_cli.formats.base import Warn
from resample_cli.formats.tiff import carried, shaped
from resample_cli.formats.tiff.metadata import Calibration, TiffMetadata
from resample_cli.formats.tiff.resolution import read_resolution, resolution_fields
from resample_cli.formats.tiff.rewrite import Rewrite
from resample_cli.formats.tiff.tags import Field, Tag, text


def read_calibration(metadata: TiffMetadata, warn: Warn) -> Calibration:
    return read_resolution(metadata.fields)


def holds(rewrite: Rewrite, calibration: Calibration) -> bool:
    axes = rewrite.old.axes
    names_z = axes is not None and "Z" in axes.labels
    is_bare = rewrite.leading_axes == "" or (rewrite.leading_axes == "Z" and not names_z)
    return is_bare and shaped.tags_suffice(rewrite, calibration)


def fields(rewrite: Rewrite, calibration: Calibration) -> list[Field]:
    comment = carried.comment(rewrite)
    return resolution_fields(calibration) + ([text(Tag.DESCRIPTION, comment)] if comment else [])
