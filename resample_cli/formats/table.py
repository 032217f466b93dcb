"""The one table of formats, and what it tells about a path. Each format is imported on use."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from resample_cli.core.errors import ResampleError
from resample_cli.formats.disk import is_folder, special_kind
from resample_cli.formats.levels import check_level

if TYPE_CHECKING:
    from resample_cli.formats.base import Format, HeldImage, Reader, ReadOptions, Warn

_LAST_RANK = 2
_SIGNATURE_BYTES = 512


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
    # Where an image may be two files of one stem: the endings of its header, and of its voxels.
    halves: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    has_sets: bool = False  # An image may be any number of files, and its module is a `SetFormat`.
    # Where an image is a store, which is a folder: its kind, and the files that mark one. Any
    # number of processes may write the blocks of a store at once.
    store_kind: str = ""
    store_markers: tuple[str, ...] = ()
    reads_urls: bool = False
    stacked_as: str = ""  # Where a file holds one plane, a stack of them is written as this.
    keeps_orientation_tag: bool = False  # It can say that a picture is to be shown turned.
    reads_levels: bool = False  # Its reader heeds `ReadOptions.level`.
    levelled: tuple[str, ...] = ()  # These extensions hold pyramids, by a `LevelledFormat`.
    # A folder means its images of the lowest rank. Some extensions may rank last all the same.
    folder_rank: int = _LAST_RANK
    ranked_last: tuple[str, ...] = ()
    # A folder's files are together one input, and its module is a `joined.JoinedFormat`.
    joins_files: bool = False
    signature: bytes = b""  # This pattern knows the start of its files, whatever their names.
    shared: tuple[str, ...] = ()  # Files that have a signature may bear these extensions too.

    @property
    def is_store(self) -> bool:
        return bool(self.store_markers)

    def marks(self, folder: Path) -> bool:
        return any((folder / name).is_file() for name in self.store_markers)

    def shares_extension(self, name: str | Path) -> bool:
        return extension_of(name) in self.shared

    def load(self) -> Format:
        return cast("Format", import_module(f"{__package__}.{self.module}"))


_MAKERS_TIFFS = (".lsm", ".stk", ".svs", ".qptiff", ".ndpi", ".scn", ".bif", ".tf2", ".tf8")
_RAW_ENDINGS = (".raw", ".raw.gz", ".raw.bz2", ".zraw", ".img", ".img.gz", ".hex", ".txt")
FORMATS = (
    FormatSpec(
        "NIfTI",
        "nifti",
        written=(".nii", ".nii.gz"),
        only_read={".hdr": ".nii", ".img": ".nii", ".hdr.gz": ".nii.gz", ".img.gz": ".nii.gz"},
        halves=((".hdr", ".hdr.gz"), (".img", ".img.gz")),
        folder_rank=0,
        shared=(".img",),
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
        folder_rank=0,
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
        keeps_orientation_tag=True,
        reads_levels=True,
        levelled=(".ome.tif", ".ome.tiff"),
        folder_rank=0,
        ranked_last=_MAKERS_TIFFS,
    ),
    FormatSpec(
        "DICOM",
        "dicom",
        written=(),
        only_read=dict.fromkeys((".dcm", ".dicom", ".ima"), ".nii.gz"),
        folder_rank=1,
        joins_files=True,
        # An old file has no preamble, and is known by its first group and a standard UID.
        signature=rb".{128}DICM|[\x02\x08]\0.*1\.2\.840\.10008\.",
    ),
    FormatSpec(
        "NRRD",
        "nrrd",
        written=(".nrrd", ".seg.nrrd"),
        only_read={".nhdr": ".nrrd", ".seg.nhdr": ".seg.nrrd"},
        halves=((".nhdr",), _RAW_ENDINGS),
    ),
    FormatSpec("MetaImage", "metaimage", (".mha",), {".mhd": ".mha"}, ((".mhd",), _RAW_ENDINGS)),
    FormatSpec("MGH", "mgh", (".mgh", ".mgz"), {".mgh.gz": ".mgz"}),
    FormatSpec(
        "MRC",
        "mrc",
        (".mrc", ".rec", ".map", ".mrcs"),
        {f"{each}.gz": each for each in (".mrc", ".rec", ".map", ".mrcs")} | {".ccp4": ".map"},
    ),
    FormatSpec(
        "PNG",
        "pictures",
        (".png",),
        dict.fromkeys((".jpg", ".jpeg", ".bmp"), ".png"),
        stacked_as=".ome.tif",
        keeps_orientation_tag=True,
    ),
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
(JOINED,) = (spec for spec in FORMATS if spec.joins_files)


def split_extension(name: str) -> tuple[str, str]:
    """Stem and extension as spelled. The extension is empty if no format has it."""
    lowered = name.lower()
    for extension in _EXTENSIONS:
        if lowered.endswith(extension):
            return name[: -len(extension)], name[-len(extension) :]
    return name, ""


def extension_of(name: str | Path) -> str:
    """In lower case. Attached labels are a store, whatever their name."""
    if labelled_store(name):
        return ".ome.zarr"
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


def written_as(location: str) -> str:
    """The extension that an input's output takes by default."""
    extension = split_extension(Path(split_query(location)[0]).name)[1]
    spec = format_named(extension) if is_url(location) else local_format(Path(location))
    if spec is JOINED:
        return next(iter(JOINED.only_read.values()))
    return spec.only_read.get(extension.lower(), extension) if spec else extension


def folder_rank(name: str) -> int:
    """By its name alone."""
    spec = format_named(name)
    if spec is None or extension_of(name) in spec.ranked_last:
        return _LAST_RANK
    return spec.folder_rank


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


def file_format(path: Path) -> FormatSpec | None:
    """By its name or, where that does not settle it, by its first bytes."""
    named = format_named(path.name)
    if (named and not named.shares_extension(path.name)) or special_kind(path):
        return named
    try:
        with path.open("rb", buffering=0) as file:
            start = file.read(_SIGNATURE_BYTES)
    except OSError:
        return named
    signed = (spec for spec in FORMATS if spec.signature)
    return next((spec for spec in signed if re.match(spec.signature, start, re.DOTALL)), named)


def local_format(path: Path) -> FormatSpec | None:
    """A folder that is no store can be one image only by joining its files."""
    return (store_format(path) or JOINED) if is_folder(path) else file_format(path)


def labelled_store(name: str | Path) -> Path | None:
    """The STORE of STORE/labels/NAME, unless NAME has the extension of another format."""
    folder, own = Path(name).parent, Path(name).name
    if folder.name != "labels" or ((spec := format_named(own)) and not spec.is_store):
        return None
    return folder.parent if store_format(folder.parent) else None


def beside_its_store(location: str) -> str:
    """An image within a store, named as if it lay beside that: a.zarr/2 becomes a_2.zarr."""
    path = Path(split_query(location)[0])
    if (spec := format_named(location)) and not spec.is_store:
        return location
    stores = [
        folder for folder in path.parents if (its := format_named(folder.name)) and its.is_store
    ]
    if not stores:
        return location
    stem, extension = split_extension(stores[-1].name)
    name = "_".join(
        [stem, *path.relative_to(stores[-1]).parent.parts, split_extension(path.name)[0]]
    )
    return name + extension if is_url(location) else str(stores[-1].with_name(name + extension))


def input_format(location: str) -> FormatSpec:
    spec = format_named(location)
    if is_url(location):
        remote = [each for each in FORMATS if each.reads_urls]
        if spec is None or spec.reads_urls:
            return spec or remote[0]
        names = " or ".join(each.name for each in remote)
        raise ResampleError(f"only {names} is read from a URL; download the file first.")
    if spec is None and (above := store_format(Path(location).parent)):
        return above  # It says which levels there are, if this one is missing.
    # A file that is missing should be reported as that, and not as one of an unknown format.
    os.stat(location)  # noqa: PTH116
    if spec := local_format(Path(location)):
        return spec
    raise ResampleError(
        f"its extension names no known format; use one of {', '.join(sorted(_EXTENSIONS))}."
    )


def one_path_for_each_image(paths: Sequence[str]) -> list[str]:
    """The paths in their order, less the further files of an image that is listed already."""
    specs = [format_named(path) for path in paths]
    redundant = second_halves(paths)
    for spec in FORMATS:
        own = [path for path, its in zip(paths, specs, strict=True) if its is spec]
        if spec.has_sets and len(own) > 1:
            redundant |= cast("SetFormat", spec.load()).redundant_paths(own)
    return [path for path in paths if path not in redundant]


def second_halves(paths: Sequence[str]) -> set[str]:
    """The files of voxels whose header is listed too."""

    def stems(endings: tuple[str, ...]) -> dict[str, str]:
        return {
            path: path[: -len(ending)]
            for ending in endings
            for path in paths
            if path.lower().endswith(ending)
        }

    halves = set()
    for header_endings, voxel_endings in filter(None, (spec.halves for spec in FORMATS)):
        if headed := set(stems(header_endings).values()):
            halves |= {path for path, stem in stems(voxel_endings).items() if stem in headed}
    return halves


def open_image(location: str | HeldImage, options: ReadOptions, warn: Warn) -> Reader:
    if not isinstance(location, str):
        check_level(options.level, 1)
        return location.open_reader(options, warn)
    spec = input_format(location)
    return checked_reader(spec, options, lambda: spec.load().open_reader(location, options, warn))


def checked_reader(spec: FormatSpec, options: ReadOptions, opener: Callable[[], Reader]) -> Reader:
    """Open an image, and refuse the options that its format did not heed."""
    if not spec.reads_levels:
        check_level(options.level, 1)
    reader = opener()
    for axis, length in options.lengths:
        if reader.image.length(axis) != length:
            reader.close()
            raise ResampleError(
                f"--axes gives {axis} a length of {length}, but it has {reader.image.length(axis)}."
            )
    return reader
