"""Readers and writers, picked by a file's extension and imported only when needed."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from resample_cli.core.errors import ResampleError

if TYPE_CHECKING:
    from resample_cli.formats.base import Format

# Longest first, so that .ome.tif is not taken for .tif.
_MODULES = {
    ".ome.tiff": "tiff",
    ".ome.zarr": "ome_zarr",
    ".ome.tif": "tiff",
    ".ome.btf": "tiff",
    ".nii.gz": "nifti",
    ".hdr.gz": "nifti",
    ".img.gz": "nifti",
    ".tiff": "tiff",
    ".zarr": "ome_zarr",
    ".nii": "nifti",
    ".hdr": "nifti",
    ".img": "nifti",
    ".tif": "tiff",
    ".btf": "tiff",
}
# Extensions that are only read. A header and image pair is written as one file.
WRITTEN_AS = {
    ".hdr": ".nii",
    ".img": ".nii",
    ".hdr.gz": ".nii.gz",
    ".img.gz": ".nii.gz",
    ".btf": ".tif",
    ".ome.btf": ".ome.tif",
    ".zarr": ".ome.zarr",
}
OUTPUT_EXTENSIONS = tuple(sorted(set(_MODULES) - set(WRITTEN_AS)))


def split_extension(name: str) -> tuple[str, str]:
    """Stem and extension as spelled. The extension is empty if no format has it."""
    for extension in _MODULES:
        if name.lower().endswith(extension):
            return name[: -len(extension)], name[-len(extension) :]
    return name, ""


def is_url(location: str) -> bool:
    return re.match(r"\w[\w+:]+://", location) is not None


def is_store(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def format_of(name: str) -> Format:
    extension = split_extension(name.rstrip("/"))[1].lower()
    if is_url(name) and _MODULES.get(extension, "ome_zarr") != "ome_zarr":
        raise ResampleError("only OME-Zarr is read from a URL; download the file first.")
    # An image inside a store, such as its labels, has no extension.
    if not extension and (is_url(name) or is_store(Path(name))):
        extension = ".zarr"
    if not extension:
        raise ResampleError(
            f"its extension names no known format; use one of {', '.join(sorted(_MODULES))}."
        )
    return cast("Format", import_module(f"{__name__}.{_MODULES[extension]}"))
