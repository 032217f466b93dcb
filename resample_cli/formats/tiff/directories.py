"""The chain of a file's directories, walked without keeping an object for each page.

tifffile only logs a broken chain, and takes a stack to be uniform from three of its pages.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tifffile import TiffFile, TiffFrame, TiffPage

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property
from resample_cli.formats.tiff.damage import damaged
from resample_cli.formats.tiff.tags import VALUE_BYTES

# The tags that say how a page's bytes become samples.
_LAYOUT_TAGS = frozenset({256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 322, 323, 338, 339})
_MOST_TAGS = 4096
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Page(NamedTuple):
    """Where one page's strips or tiles lie."""

    path: Path
    offsets: Sequence[int]
    byte_counts: Sequence[int]
    jpeg_tables: bytes | None


class Directories:
    """An open file, with its pages sorted into those that are stored alike."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            signature = file.read(4)
        if signature not in _SIGNATURES:
            cause = "it does not start as a TIFF does" if signature else "the file is empty"
            raise ResampleError(f"{cause}; check its extension, or copy it again.")
        self.path = path
        # Micro-Manager's files are read as the OME-TIFFs that they also are.
        self.tiff = TiffFile(path, is_mmstack=False)
        self.offsets = array("Q")
        self.layouts = array("q")  # equal for pages that are stored alike
        self._siblings: list[Directories] = []
        try:
            self._walk()
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self.offsets)

    def close(self) -> None:
        self.tiff.close()
        for sibling in self._siblings:
            sibling.close()

    def sibling(self, path: Path) -> Directories:
        """A file of the same set, which stays open as long as this one."""
        if path == self.path:
            return self
        self._siblings.append(Directories(path))
        return self._siblings[-1]

    @cached_property
    def is_uniform(self) -> bool:
        return len(set(self.layouts)) == 1

    def has_directory_within(self, start: int, stop: int) -> bool:
        offsets = np.frombuffer(self.offsets, np.uint64)
        return bool(((offsets >= start) & (offsets < stop)).any())

    def keyframe(self, index: int) -> TiffPage:
        if index == 0:
            return self.tiff.pages.first
        self.tiff.filehandle.seek(self.offsets[index])
        return TiffPage(self.tiff, index)

    def page(self, index: int, keyframe: TiffPage) -> Page:
        self.check_alike(index, keyframe)
        frame = TiffFrame(self.tiff, index, offset=self.offsets[index], keyframe=keyframe)
        return self.located(frame)

    def located(self, page: TiffPage | TiffFrame) -> Page:
        return Page(self.path, page.dataoffsets, page.databytecounts, page.jpegtables)

    def check_alike(self, index: int, keyframe: TiffPage) -> None:
        if self.layouts[index] != keyframe.hash:
            raise ResampleError(
                f"page {index} of '{self.path.name}' differs in size, type or compression from "
                "the rest of its image; export the image again."
            )

    def _walk(self) -> None:
        if not self.tiff.pages:
            raise damaged("it has no first page")
        offset = self.tiff.pages.first.offset
        known: dict[tuple[bytes, ...], int] = {}
        landmark = 0
        while offset:
            if offset == landmark:
                raise damaged("its pages form a loop")
            # Moved at each power of two, the landmark comes to lie within any loop.
            if len(self).bit_count() == 1:
                landmark = offset
            self.offsets.append(offset)
            signature, offset = self._read_directory(offset)
            if signature not in known:
                known[signature] = self.keyframe(len(self) - 1).hash
            self.layouts.append(known[signature])

    def _read_directory(self, offset: int) -> tuple[tuple[bytes, ...], int]:
        """The values of a page's layout tags, and the offset of the next page."""
        form = self.tiff.tiff
        (count,) = struct.unpack(form.tagnoformat, self._read(offset, form.tagnosize))
        if not 0 < count <= _MOST_TAGS:
            raise damaged(f"page {len(self) - 1} has {count} tags")
        body = self._read(offset + form.tagnosize, count * form.tagsize + form.offsetsize)
        entries, link = body[: -form.offsetsize], body[-form.offsetsize :]
        inline_bytes, file_bytes = form.offsetsize, self.tiff.filehandle.size
        signature = []
        for code, kind, length, value in struct.iter_unpack(form.tagheaderformat, entries):
            size = length * VALUE_BYTES.get(kind, 0)
            if size > inline_bytes:
                (start,) = struct.unpack(form.offsetformat, value)
                if start + size > file_bytes:
                    raise damaged(f"tag {code} of page {len(self) - 1} lies past its end")
                if code in _LAYOUT_TAGS:
                    value = self._read(start, min(size, _MOST_TAGS))
            if code in _LAYOUT_TAGS:
                signature.append(code.to_bytes(2) + value[:size])
        return tuple(signature), struct.unpack(form.offsetformat, link)[0]

    def _read(self, offset: int, size: int) -> bytes:
        file = self.tiff.filehandle
        if offset + size > file.size:
            raise damaged(f"page {len(self) - 1} lies past its end")
        file.seek(offset)
        return file.read(size)
