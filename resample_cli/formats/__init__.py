"""Readers and writers, picked by a file's extension and imported only when needed."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

from resample_cli.core.errors import ResampleError

if TYPE_CHECKING:
    from resample_cli.formats.base import Format

# Longest first, so that .ome.tif is not taken for .tif.
_MODULES = {
    ".ome.tiff": "tiff",
    ".ome.zarr": "ome_zarr",
    ".ome.tif": "tiff",
    ".nii.gz": "nifti",
    ".hdr.gz": "nifti",
    ".img.gz": "nifti",
    ".tiff": "tiff",
    ".zarr": "ome_zarr",
    ".nii": "nifti",
    ".hdr": "nifti",
    ".img": "nifti",
    ".tif": "tiff",
}
# Extensions that are only read. A header and image pair is written as one file.
WRITTEN_AS = {
    ".hdr": ".nii",
    ".img": ".nii",
    ".hdr.gz": ".nii.gz",
    ".img.gz": ".nii.gz",
    ".zarr": ".ome.zarr",
}
OUTPUT_EXTENSIONS = tuple(sorted(set(_MODULES) - set(WRITTEN_AS)))


def split_extension(name: str) -> tuple[str, str]:
    """Stem and extension as spelled. The extension is empty if no format has it."""
    for extension in _MODULES:
        if name.lower().endswith(extension):
            return name[: -len(extension)], name[-len(extension) :]
    return name, ""


def format_of(name: str) -> Format:
    extension = split_extension(name.rstrip("/"))[1].lower()
    if not extension and ".zarr/" in name.lower():  # an image inside a store, such as its labels
        extension = ".zarr"
    if not extension:
        raise ResampleError(
            f"its extension names no known format; use one of {', '.join(sorted(_MODULES))}."
        )
    return cast("Format", import_module(f"{__name__}.{_MODULES[extension]}"))
