"""DICOM, which is only read.

    files ──> headers ──> frames ──> sets of frames ──> a grid and an `Image` ──> pixels

Nothing but geometry, scaling and the frame interval leaves this package, in a message either.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.dicom.reader import open_files
from resample_cli.formats.dicom.series import is_localizer
from resample_cli.formats.dicom.surveying import survey, survey_file
from resample_cli.formats.disk import is_folder
from resample_cli.formats.joined import files_meant_by

__all__ = ["has_main_image", "images_of", "open_files", "open_reader"]


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    paths = files_meant_by(Path(location)) if is_folder(location) else [location]
    if not paths:
        raise ResampleError("it is a folder, and not that of a DICOM series; name one image.")
    return open_files(paths, options, warn, is_stack=False)


def has_main_image(paths: Sequence[str]) -> bool:
    """A damaged file counts, so that it is reported."""
    files = map(survey_file, paths)
    return any(file.fault or not all(map(is_localizer, file.frames)) for file in files)


def images_of(paths: Sequence[str]) -> list[list[str]]:
    """The slices of a series belong together. A file of many frames, or of no place, is whole."""
    groups = defaultdict(list)
    for file in survey(paths):
        is_slice = len(file.frames) == 1 and file.frames[0].position
        groups[file.frames[0].kind.series_uid if is_slice else (file.path,)].append(file.path)
    return list(groups.values())
