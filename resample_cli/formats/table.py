"""The one table of formats, and what it tells about a path. Each format is imported on use."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from resample_cli.core.errors import ResampleError

if TYPE_CHECKING:
    from resample_cli.formats.base import Format, HeldImage, Reader, ReadOptions, Warn


class SetFormat(Protocol):
    """The module of a format whose files may list each other as parts of one image."""

    def redundant_paths(self, paths: Sequence[str]) -> set[str]:
        """Those that open the same image as another of `paths`, which is not among them."""


class FormatSpec(NamedTuple):
    """What is known of a format without importing it."""

    name: str
    module: str  # Its name in this package.
    written: tuple[str, ...]  # The extensions that are read and written.
    only_read: Mapping[str, str]  # The others, each with the one that it is written as.
    # Where an image may be two files: how the extensions of its header and its voxels begin.
    halves: tuple[str, str] | None = None
    has_sets: bool = False  # An image may be any number of files, and its module is a `SetFormat`.
    # Where an image is a store, which is a folder: its kind, and the files that mark one. Any
    # number of processes may write the blocks of a store at once.
    store_kind: str = ""
    store_markers: tuple[str, ...] = ()
    reads_urls: bool = False
    reads_levels: bool = False  # Its reader heeds `ReadOptions.level`.
    levelled: tuple[str, ...] = ()  # These extensions hold pyramids, by a `LevelledFormat`.

    @property
    def is_store(self) -> bool:
        return bool(self.store_markers)

    def marks(self, folder: Path) -> bool:
        return any((folder / name).is_file() for name in self.store_markers)

    def load(self) -> Format:
        return cast("Format", import_module(f"{__package__}.{self.module}"))


_MAKERS_TIFFS = (".lsm", ".stk", ".svs", ".qptiff", ".ndpi", ".scn", ".bif", ".tf2", ".tf8")
FORMATS = (
    FormatSpec(
        "NIfTI",
        "nifti",
        written=(".nii", ".nii.gz"),
        only_read={".hdr": ".nii", ".img": ".nii", ".hdr.gz": ".nii.gz", ".img.gz": ".nii.gz"},
        halves=(".hdr", ".img"),
    ),
    FormatSpec(
        "OME-Zarr",
        "ome_zarr",
        written=(".ome.zarr",),
        only_read={".zarr": ".ome.zarr"},
        store_kind="Zarr",
        store_markers=("zarr.json", ".zgroup", ".zarray"),
        reads_urls=True,
        reads_levels=True,
        levelled=(".ome.zarr",),
    ),
    FormatSpec(
        "TIFF",
        "tiff",
        written=(".tif", ".tiff", ".ome.tif", ".ome.tiff"),
        only_read={
            ".btf": ".tif",
            **dict.fromkeys((".ome.btf", ".companion.ome", *_MAKERS_TIFFS), ".ome.tif"),
        },
        has_sets=True,
        reads_levels=True,
        levelled=(".ome.tif", ".ome.tiff"),
    ),
    FormatSpec("DICOM", "dicom", (), dict.fromkeys((".dcm", ".dicom", ".ima"), ".nii.gz")),
    FormatSpec(
        "NRRD", "nrrd", (".nrrd", ".seg.nrrd"), {".nhdr": ".nrrd", ".seg.nhdr": ".seg.nrrd"}
    ),
    FormatSpec("MetaImage", "metaimage", (".mha",), {".mhd": ".mha"}),
    FormatSpec("MGH", "mgh", (".mgh", ".mgz"), {".mgh.gz": ".mgz"}),
    FormatSpec(
        "MRC",
        "mrc",
        (".mrc", ".rec", ".map", ".mrcs"),
        {f"{each}.gz": each for each in (".mrc", ".rec", ".map", ".mrcs")} | {".ccp4": ".map"},
    ),
    FormatSpec("PNG", "pictures", (".png",), dict.fromkeys((".jpg", ".jpeg", ".bmp"), ".png")),
    FormatSpec("ND2", "nd2", (), {".nd2": ".ome.tif"}),
    FormatSpec("CZI", "czi", (), {".czi": ".ome.tif"}),
    FormatSpec("LIF", "lif", (), {".lif": ".ome.tif"}),
    FormatSpec("Imaris", "imaris", (), {".ims": ".ome.tif"}, reads_levels=True),
)
_BY_EXTENSION = {each: spec for spec in FORMATS for each in (*spec.written, *spec.only_read)}
# The longest come first, so that .ome.tif is not taken for .tif.
_EXTENSIONS = sorted(_BY_EXTENSION, key=len, reverse=True)
OUTPUT_EXTENSIONS = tuple(sorted(extension for spec in FORMATS for extension in spec.written))
LEVELLED_EXTENSIONS = tuple(extension for spec in FORMATS for extension in spec.levelled)


def split_extension(name: str) -> tuple[str, str]:
    """Stem and extension as spelled. The extension is empty if no format has it."""
    lowered = name.lower()
    for extension in _EXTENSIONS:
        if lowered.endswith(extension):
            return name[: -len(extension)], name[-len(extension) :]
    return name, ""


def extension_of(name: str | Path) -> str:
    """In lower case."""
    return split_extension(split_query(str(name))[0].rstrip("/"))[1].lower()


def format_named(name: str | Path) -> FormatSpec | None:
    return _BY_EXTENSION.get(extension_of(name))


def load_format(extension: str) -> Format:
    return _BY_EXTENSION[extension].load()


def output_format(name: str | Path) -> FormatSpec | None:
    """None unless the extension is one that is written."""
    return format_named(name) if extension_of(name) in OUTPUT_EXTENSIONS else None


def names_a_store(output: str | Path) -> bool:
    spec = output_format(output)
    return spec is not None and spec.is_store


def written_as(extension: str) -> str:
    """The extension that an input's output takes by default."""
    spec = format_named(extension)
    return spec.only_read.get(extension.lower(), extension) if spec else extension


def is_url(location: str) -> bool:
    return re.match(r"\w[\w+:]+://", location) is not None


def split_query(location: str) -> tuple[str, str]:
    """A URL up to its "?", and what follows that. A local name may hold a "?" of its own."""
    path, _, query = location.partition("?")
    return (path, query) if is_url(location) else (location, "")


def store_format(folder: Path) -> FormatSpec | None:
    """The format of a folder that is one image. An image inside a store has no extension."""
    named = format_named(folder.name)
    if named is not None and named.is_store:
        return named
    return next((spec for spec in FORMATS if spec.marks(folder)), None)


def input_format(location: str) -> FormatSpec:
    spec = format_named(location)
    if is_url(location):
        remote = [each for each in FORMATS if each.reads_urls]
        if spec is None or spec.reads_urls:
            return spec or remote[0]
        names = " or ".join(each.name for each in remote)
        raise ResampleError(f"only {names} is read from a URL; download the file first.")
    # A file that is missing should be reported as that, and not as one of an unknown format.
    os.stat(location)  # noqa: PTH116
    if spec := spec or store_format(Path(location)):
        return spec
    raise ResampleError(
        f"its extension names no known format; use one of {', '.join(sorted(_EXTENSIONS))}."
    )


def one_path_for_each_image(paths: Sequence[str]) -> list[str]:
    """The paths in their order, less the further files of an image that is listed already."""
    specs = [format_named(path) for path in paths]
    redundant: set[str] = set()
    for spec in FORMATS:
        own = [path for path, its in zip(paths, specs, strict=True) if its is spec]
        if spec.halves:
            redundant |= _second_halves(own, *spec.halves)
        if spec.has_sets and len(own) > 1:
            redundant |= cast("SetFormat", spec.load()).redundant_paths(own)
    return [path for path in paths if path not in redundant]


def _second_halves(paths: Sequence[str], header: str, voxels: str) -> set[str]:
    """The files of voxels whose header is listed too."""
    parts = [(path, *split_extension(path)) for path in paths]
    stems = {stem for _, stem, ending in parts if ending.lower().startswith(header)}
    return {
        path for path, stem, ending in parts if ending.lower().startswith(voxels) and stem in stems
    }


def open_image(location: str | HeldImage, options: ReadOptions, warn: Warn) -> Reader:
    if options.level and not (isinstance(location, str) and input_format(location).reads_levels):
        raise ResampleError(f"--input-level {options.level} is not there: it has only level 0.")
    if not isinstance(location, str):
        return location.open_reader(options, warn)
    reader = input_format(location).load().open_reader(location, options, warn)
    for axis, length in options.lengths:
        if reader.image.length(axis) != length:
            reader.close()
            raise ResampleError(
                f"--axes gives {axis} a length of {length}, but it has {reader.image.length(axis)}."
            )
    return reader
