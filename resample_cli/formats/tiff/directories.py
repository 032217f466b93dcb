"""The chain of a file's directories, walked without keeping an object for each page.

tifffile only logs a broken chain, and takes a stack to be uniform from three of its pages.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tifffile import TiffFile, TiffFrame, TiffPage

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property
from resample_cli.formats.tiff.damage import damaged
from resample_cli.formats.tiff.first_directory import SIGNATURES
from resample_cli.formats.tiff.tags import VALUE_BYTES

# The tags that say how a page's bytes become samples.
_LAYOUT_TAGS = frozenset({256, 257, 258, 259, 262, 266, 277, 278, 284, 317, 322, 323, 338, 339})
_MOST_TAGS = 4096
# Writers put a directory within this many bytes of what they wrote before it.
_MOST_PADDING = 4096


class Page(NamedTuple):
    """Where one page's strips or tiles lie."""

    path: Path
    offsets: Sequence[int]
    byte_counts: Sequence[int]
    jpeg_tables: bytes | None


class Directories:
    """An open file, with its pages sorted into those that are stored alike."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offsets = array("Q")
        self.layouts = array("q")  # equal for pages that are stored alike
        self._values_end = 0  # The last byte of any directory or of its values lies before this.
        with ExitStack() as on_failure:
            file = on_failure.enter_context(path.open("rb"))
            if (signature := file.read(4)) not in SIGNATURES:
                cause = "it does not start as a TIFF does" if signature else "the file is empty"
                raise ResampleError(f"{cause}; check its extension, or copy it again.")
            file.seek(0)
            # Micro-Manager's files are read as the OME-TIFFs that they also are, and ScanImage's
            # by their directories, which tifffile would guess at.
            self.tiff = TiffFile(file, is_mmstack=False, is_scanimage=False)
            on_failure.enter_context(self.tiff)
            self._walk()
            self._open_files = on_failure.pop_all()

    def __len__(self) -> int:
        return len(self.offsets)

    def close(self) -> None:
        self._open_files.close()

    def sibling(self, path: Path) -> Directories:
        """A file of the same set, which stays open as long as this one."""
        if path == self.path:
            return self
        return self._open_files.enter_context(closing(Directories(path)))

    @cached_property
    def is_uniform(self) -> bool:
        return len(set(self.layouts)) == 1

    def has_directory_within(self, start: int, stop: int) -> bool:
        offsets = np.frombuffer(self.offsets, np.uint64)
        return bool(((offsets >= start) & (offsets < stop)).any())

    def holds_a_run(self, planes: int) -> bool:
        """Whether that many planes follow each other from the first, with or without pages."""
        first = self.keyframe(0)
        if not first.is_final:
            return False
        start, stop = first.dataoffsets[0], first.dataoffsets[0] + planes * first.nbytes
        return stop <= self.tiff.filehandle.size and not self.has_directory_within(start, stop)

    def has_unlinked_page(self) -> bool:
        """Whether a directory like the last one follows it, though the chain ends there."""
        form, file = self.tiff.tiff, self.tiff.filehandle
        start = self.offsets[-1] + form.tagnosize
        first_tags = self._read(start, 2 * form.tagsize)
        file.seek(max(self._data_end(), start + form.tagsize))
        return first_tags in file.read(_MOST_PADDING)

    def has_lost_planes(self) -> bool:
        """Whether the file shows that it once went on: in more pages, or in a run of planes."""
        end = max(self._data_end(), self._values_end)
        return (len(self) == 1 and self.tiff.filehandle.size > end + 1) or self.has_unlinked_page()

    def _data_end(self) -> int:
        last = self.keyframe(len(self) - 1)
        return max(map(sum, zip(last.dataoffsets, last.databytecounts, strict=False)), default=0)

    def pages_like_the_first(self) -> list[int]:
        return [index for index, layout in enumerate(self.layouts) if layout == self.layouts[0]]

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
        self._values_end = max(self._values_end, offset + form.tagnosize + len(body))
        signature = []
        for code, kind, length, value in struct.iter_unpack(form.tagheaderformat, entries):
            size = length * VALUE_BYTES.get(kind, 0)
            if size > inline_bytes:
                (start,) = struct.unpack(form.offsetformat, value)
                if start + size > file_bytes:
                    raise damaged(f"tag {code} of page {len(self) - 1} lies past its end")
                self._values_end = max(self._values_end, start + size)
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
