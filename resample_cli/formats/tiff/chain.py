"""The bytes of a file's directories, read without keeping an object for each page."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from tifffile import TiffFile

from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.tags import VALUE_BYTES

# The tags that say how a page's bytes become samples.
_LAYOUT_TAGS = frozenset({256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 322, 323, 338, 339})
_MOST_TAGS = 4096
_NDPI_HIGH_BYTES = 4


class Link(NamedTuple):
    """What one directory says of the chain."""

    signature: tuple[bytes, ...]  # It has the values of the layout tags.
    following: int  # It is the offset of the next directory, or 0.
    end: int  # The directory and its values lie before this byte.


class DirectoryChain:
    """Reads single directories of an open file. Each call names the page, for its messages."""

    def __init__(self, tiff: TiffFile) -> None:
        self._form = tiff.tiff
        self._descriptor, self._file_bytes = tiff.filehandle.fileno(), tiff.filehandle.size

    def link_at(self, offset: int, page: int) -> Link:
        form = self._form
        (count,) = struct.unpack(form.tagnoformat, self.read(offset, form.tagnosize, page))
        if not 0 < count <= _MOST_TAGS:
            raise damaged(f"page {page} has {count} tags")
        entries, following, end = self._body(offset + form.tagnosize, count, page)
        inline_bytes, signature = form.tagoffsetthreshold, []
        for code, kind, length, value in struct.iter_unpack(form.tagheaderformat, entries):
            size = length * VALUE_BYTES.get(kind, 0)
            if size > inline_bytes:
                (start,) = struct.unpack(form.offsetformat, value)
                if start + size > self._file_bytes:
                    raise damaged(f"tag {code} of page {page} lies past its end")
                end = max(end, start + size)
                if code in _LAYOUT_TAGS:
                    value = self.read(start, min(size, _MOST_TAGS), page)
            if code in _LAYOUT_TAGS:
                signature.append(code.to_bytes(2) + value[:size])
        return Link(tuple(signature), following, end)

    def read(self, offset: int, size: int, page: int) -> bytes:
        if offset + size > self._file_bytes:
            raise damaged(f"page {page} lies past its end")
        return os.pread(self._descriptor, size, offset)

    def _body(self, start: int, count: int, page: int) -> tuple[bytes, int, int]:
        """A directory's entries, the offset of the next one, and where it ends."""
        form = self._form
        size = count * form.tagsize
        body = self.read(start, size + form.offsetsize, page)
        entries, end = body[:size], start + len(body)
        if form.is_ndpi:
            # Hamamatsu passes 4 GiB by listing the high half of each value after the directory.
            high = self.read(end, count * _NDPI_HIGH_BYTES, page)
            halves = struct.iter_unpack(f"{form.tagsize}s", entries)
            highs = struct.iter_unpack(f"{_NDPI_HIGH_BYTES}s", high)
            entries = b"".join(low + top for (low,), (top,) in zip(halves, highs, strict=True))
        return entries, struct.unpack(form.offsetformat, body[size:])[0], end
