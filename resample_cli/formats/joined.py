"""Formats whose images are spread over many files, which join into one input."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, cast

from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.disk import is_folder, special_kind
from resample_cli.formats.table import (
    JOINED,
    checked_reader,
    file_format,
    folder_rank,
    format_named,
    store_format,
)

_MOST_FOLDERS_SEARCHED = 100


class JoinedFormat(Protocol):
    """The module of such a format. Its `open_reader` also takes a folder."""

    def open_files(
        self, paths: Sequence[str], options: ReadOptions, warn: Warn, is_stack: bool
    ) -> Reader:
        """`is_stack` is the user's word that the files are the slices of one volume."""

    def has_main_image(self, paths: Sequence[str]) -> bool:
        """False if they are all indexes, reports, scouts and the like."""

    def images_of(self, paths: Sequence[str]) -> list[list[str]]:
        """Part files that were named one by one into those that belong together."""


def joined_format() -> JoinedFormat:
    return cast("JoinedFormat", JOINED.load())


def open_joined(paths: Sequence[str], options: ReadOptions, warn: Warn, is_stack: bool) -> Reader:
    return checked_reader(
        JOINED, options, lambda: joined_format().open_files(paths, options, warn, is_stack)
    )


def visible_entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def members_among(entries: Iterable[Path]) -> list[str]:
    """The format's files among the entries of one folder.

    One that is known by its content vouches for those whose names differ only in their numbers.
    That spares opening them all, and a slice that is empty or unreadable is not passed over.
    """
    alike = defaultdict(list)
    for path in entries:
        spec = format_named(path.name)
        if spec is None or spec is JOINED or spec.shares_extension(path.name):
            alike[path.name if spec else re.sub(r"\d+", "0", path.name)].append(path)
    members: list[str] = []
    for paths in alike.values():
        files = [path for path in paths if not (is_folder(path) or special_kind(path))]
        if any(file_format(path) is JOINED for path in files):
            members += map(str, files)
    return sorted(members)


def files_meant_by(folder: Path) -> list[str]:
    """Its own or, as on a hospital's disc, those of the only folder below it that has an image."""
    own = members_among(visible_entries(folder))
    if own and joined_format().has_main_image(own):
        return own
    return _files_of_only_image_below(folder) or own


def _files_of_only_image_below(root: Path) -> list[str]:
    """There are none if the tree is large or may mean anything else, such as a dataset."""
    found: list[str] = []
    for count, (folder, inner, names) in enumerate(os.walk(root)):
        inner[:] = [name for name in inner if not name.startswith(".")]
        entries = [Path(folder, name) for name in names if not name.startswith(".")]
        members = members_among(entries)
        others = {str(path) for path in entries}.difference(members)
        has_others = any(folder_rank(name) < JOINED.folder_rank for name in others)
        if has_others or store_format(Path(folder)) or count > _MOST_FOLDERS_SEARCHED:
            return []
        if members and joined_format().has_main_image(members):
            if found:
                return []
            found = members
    return found
