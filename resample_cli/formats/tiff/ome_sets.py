"""Which files hold the images that OME-XML describes, and which of them open the same image."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from resample_cli.core.errors import ResampleError
from resample_cli.formats.table import extension_of
from resample_cli.formats.tiff.descriptions import split_descriptions
from resample_cli.formats.tiff.first_directory import first_directory
from resample_cli.formats.tiff.tags import Tag

if TYPE_CHECKING:
    from resample_cli.formats.tiff.ome_index import OmeIndex

# XML that names another file has one of these words.
_OTHER_FILES = ("FileName", "MetadataFile")


def is_companion(path: str | Path) -> bool:
    return extension_of(path) == ".companion.ome"


def xml_in(path: Path) -> str | bytes:
    """The OME-XML of a file of metadata, or of a TIFF."""
    if path.suffix.lower() in (".ome", ".xml"):
        return path.read_bytes()
    directory = first_directory(str(path), {Tag.DESCRIPTION})
    stored = directory.tags[0][2] if directory and directory.tags else b""
    return split_descriptions(stored.decode(errors="replace")).ome_xml


def further_members(paths: Sequence[str]) -> set[str]:
    """Each image keeps one path: a companion that describes it alone, or else its first file."""
    places = {path: _place(path) for path in paths}
    listed = set(places.values())
    keepers: dict[str, str] = {}  # For each file of a set, this has the path that stands for it.
    for path in sorted(places, key=lambda path: not is_companion(path)):
        if places[path] in keepers or not (groups := _images_described(Path(path))):
            continue
        if not is_companion(path):
            for group in groups:
                members = [file for file in group if file in listed and file not in keepers]
                keeper = places[path] if places[path] in members else min(members, default="")
                keepers |= dict.fromkeys(members, keeper)
        elif len(groups) == 1:
            keepers |= dict.fromkeys(groups[0], places[path])
        elif member := next((file for group in groups for file in group if file in listed), None):
            keepers[places[path]] = member
    return {path for path, place in places.items() if keepers.get(place, place) != place}


def _place(path: str | Path) -> str:
    """Links are not followed, as a set's files find each other by the names in their folder."""
    return os.path.abspath(path)  # noqa: PTH100


def _images_described(path: Path) -> list[list[str]]:
    """The files of each image. A file with a fault has none, and reports that when it is read."""
    with suppress(ResampleError, OSError):
        if index := _index_of(path):
            return [[_place(file) for file in files] for files in index.holders]
    return []


def _index_of(path: Path) -> OmeIndex | None:
    xml = xml_in(path) if path.is_file() else ""
    if isinstance(xml, str) and not any(word in xml for word in _OTHER_FILES):
        return None
    from resample_cli.formats.tiff.ome_index import OmeIndex

    return OmeIndex(path, xml)
