"""Files of one page whose tags are those of another, so that they need not be parsed again."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from tifffile import TiffPage

from resample_cli.formats.tiff.directories import Page
from resample_cli.formats.tiff.first_directory import FirstDirectory, first_directory
from resample_cli.formats.tiff.segments import Segments, locate
from resample_cli.formats.tiff.tags import Tag

_OFFSETS, _BYTE_COUNTS = (Tag.TILE_OFFSETS, Tag.STRIP_OFFSETS), (Tag.TILE_BYTES, Tag.STRIP_BYTES)
# The document's name, the page's name and number, and the date say nothing about the image.
_INCIDENTAL = (269, 285, 297, 306)
_MAY_DIFFER = frozenset({*_OFFSETS, *_BYTE_COUNTS, *_INCIDENTAL})


class Twins:
    """Finds the pixels in the twins of one file, which has been opened in full."""

    def __init__(self, segments: Segments, keyframe: TiffPage) -> None:
        self._segments, self._keyframe = segments, keyframe
        self._own = first_directory(str(segments.paths[0]))

    def segments_of(self, path: str) -> Segments | None:
        """None unless the file is a twin."""
        own = self._own
        if own is None or not own.is_last or self._keyframe.is_subifd:
            return None
        other = first_directory(path)
        if other is None or not other.is_last or _essence(other) != _essence(own):
            return None
        offsets, counts = other.numbers(*_OFFSETS), other.numbers(*_BYTE_COUNTS)
        is_in_place = (offsets, counts) == (own.numbers(*_OFFSETS), own.numbers(*_BYTE_COUNTS))
        if is_in_place and other.file_bytes >= own.file_bytes:
            return replace(self._segments, paths=[Path(path)])
        page = Page(Path(path), offsets, counts, self._segments.jpeg[0])
        page_counts = self._segments.array_shape[:-5]
        return locate(self._keyframe, page_counts, [(0, page)]) if counts else None


def _essence(directory: FirstDirectory) -> object:
    return directory.byte_order, [tag for tag in directory.tags if tag[0] not in _MAY_DIFFER]
