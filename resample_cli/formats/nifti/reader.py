"""Finds a NIfTI's files, and where its voxels start."""

import io
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.disk import special_kind
from resample_cli.formats.nifti.describe import describe
from resample_cli.formats.nifti.header import read_header
from resample_cli.formats.raw_volume import VolumeReader, content_of
from resample_cli.formats.spacing import checked
from resample_cli.formats.table import split_extension


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    paths = _files_of(Path(location))
    is_pair = len(paths) == 2
    with ExitStack() as on_failure:
        file = on_failure.enter_context(io.FileIO(paths[-1]))
        content = content_of(file)
        if is_pair:
            with io.FileIO(paths[0]) as header_file:
                header, byte_order, offset = read_header(content_of(header_file), is_pair, warn)
        else:
            header, byte_order, offset = read_header(content, is_pair, warn)
        is_gzip = content is not file
        # A number that overflows here is refused by `checked`.
        with np.errstate(over="ignore"):
            image = checked(describe(header, options, is_gzip, warn))
        if is_pair and not is_gzip and paths[-1].stat().st_size == image.nbytes:
            offset = 0  # MRtrix gives a pair the offset of a single file.
        reader = VolumeReader(image, paths, file, content, offset, byte_order)
        on_failure.pop_all()
    return reader


def _files_of(path: Path) -> tuple[Path, ...]:
    """The file that holds the header, and then the one that holds the voxels if it is another."""
    stem, extension = split_extension(path.name)
    kind = extension[:4].lower()
    if kind == ".nii":
        return (path,)
    path.stat()  # If both halves are missing, the one that was named is reported.
    other = ".img" if kind == ".hdr" else ".hdr"
    endings = (
        (other + ".gz", other) if extension.lower().endswith(".gz") else (other, other + ".gz")
    )
    for ending in endings:
        for spelling in (ending, ending.upper(), ending[:4].upper() + ending[4:], ending.title()):
            if (partner := path.with_name(stem + spelling)).exists():
                if special := special_kind(partner):
                    raise ResampleError(
                        f"its other half, {partner.name}, is a {special}, not a file; "
                        "save its contents to a file first."
                    )
                return (path, partner) if kind == ".hdr" else (partner, path)
    raise ResampleError(f"it is half of a pair; put {stem}{endings[0]} beside it.")
