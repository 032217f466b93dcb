"""The frames of many files, whose headers are parsed once however often a job opens them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from resample_cli.formats.dicom.damage import FileFault, blaming
from resample_cli.formats.dicom.frames import Frame, frames_of
from resample_cli.formats.dicom.header import NoPixels, read_header
from resample_cli.formats.dicom.storage import storage_of
from resample_cli.formats.disk import special_kind

# The choice of a device looks at a few inputs before any runs, and each may have a partner.
_REMEMBERED_INPUTS = 8


class FileSurvey(NamedTuple):
    """What one file turned out to hold."""

    path: str
    frames: Sequence[Frame] = ()
    lacks_pixels: bool = False  # It calls itself an image, yet it ends without any.
    fault: FileFault | OSError | None = None


def survey(paths: Sequence[str]) -> tuple[FileSurvey, ...]:
    """In the order of their names."""
    files = _remembered(tuple((path, _stamp(path)) for path in sorted(set(paths))))
    if any(isinstance(file.fault, OSError) for file in files):
        _remembered.cache_clear()  # The system's faults may pass, though the file stays the same.
    return files


def sound_frames(files: Sequence[FileSurvey]) -> Iterator[Frame]:
    """A file whose header cannot be read may be a slice of any series, so it fails them all."""
    for file in files:
        if file.fault:
            with blaming(file.path, [each.path for each in files]):
                raise file.fault
        yield from file.frames


def survey_file(path: str) -> FileSurvey:
    if kind := special_kind(path):
        return FileSurvey(path, fault=FileFault(f"is a {kind}; save its contents to a file first."))
    try:
        with Path(path).open("rb") as file:
            header = read_header(file)
            if isinstance(header, NoPixels):
                return FileSurvey(path, lacks_pixels=header.is_of_image_class)
            return FileSurvey(path, frames_of(header.elements, storage_of(path, file, header)))
    except (FileFault, OSError) as fault:
        return FileSurvey(path, fault=fault)


@lru_cache(maxsize=_REMEMBERED_INPUTS)
def _remembered(stamped: tuple[tuple[str, object], ...]) -> tuple[FileSurvey, ...]:
    return tuple(survey_file(path) for path, _ in stamped)


def _stamp(path: str) -> object:
    """It changes whenever the file does."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        return error.errno
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
