"""A file's pages: where each lies, and which are stored alike.

tifffile only logs a broken chain, and takes a stack to be uniform from three of its pages.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tifffile import TiffFile, TiffFrame, TiffPage

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.chain import DirectoryChain, Link
from resample_cli.formats.tiff.first_directory import SIGNATURES

# Writers put a directory within this many bytes of what they wrote before it.
_MOST_PADDING = 4096
# Once this many like directories have lain at even steps, the rest of their run is skipped.
_EVEN_RUN = 64
_MOST_OPEN_MEMBERS = 16


class JpegContext(NamedTuple):
    """What a page's JPEG segments share, and so leave out."""

    tables: bytes | None = None
    header: bytes | None = None


class Page(NamedTuple):
    """Where one page's strips or tiles lie."""

    path: Path
    offsets: Sequence[int]
    byte_counts: Sequence[int]
    jpeg: JpegContext
    subifds: Sequence[int] = ()


class Directories:
    """An open file, with its pages sorted into those that are stored alike."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offsets = array("Q")
        self.layouts = array("q")  # equal for pages that are stored alike
        self._values_end = 0  # The last byte of any directory or of its values lies before this.
        self._known: dict[tuple[bytes, ...], int] = {}  # It has the layout of each signature.
        self._has_skipped = False
        self._members: dict[Path, Directories] = {}  # The one that was last used comes last.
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
            self._chain = DirectoryChain(self.tiff)
            self._walk()
            self._open_files = on_failure.pop_all()

    def __len__(self) -> int:
        return len(self.offsets)

    def close(self) -> None:
        while self._members:
            self._members.popitem()[1].close()
        self._open_files.close()

    def sibling(self, path: Path) -> Directories:
        """A file of the same set, which stays open as long as this one."""
        if path == self.path:
            return self
        return self._open_files.enter_context(closing(Directories(path)))

    def member(self, path: Path) -> Directories:
        """A file of the same set, which stays open only until several others are asked for."""
        if path == self.path:
            return self
        self._members[path] = (
            self._members.pop(path) if path in self._members else Directories(path)
        )
        if len(self._members) > _MOST_OPEN_MEMBERS:
            self._members.pop(next(iter(self._members))).close()
        return self._members[path]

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
        first_tags = self._chain.read(start, 2 * form.tagsize, len(self) - 1)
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
        if self._has_skipped:
            self._confirm(index)
        self.check_alike(index, keyframe)
        frame = TiffFrame(self.tiff, index, offset=self.offsets[index], keyframe=keyframe)
        return self.located(frame)

    def located(self, page: TiffPage | TiffFrame) -> Page:
        jpeg = JpegContext(page.jpegtables, page.jpegheader if isinstance(page, TiffPage) else None)
        return Page(self.path, page.dataoffsets, page.databytecounts, jpeg, page.subifds or ())

    def subifd_keyframe(self, offset: int) -> TiffPage:
        self.tiff.filehandle.seek(offset)
        return TiffPage(self.tiff, (0, 0))

    def subifd(self, offset: int, keyframe: TiffPage) -> Page:
        page = self.subifd_keyframe(offset)
        if page.hash != keyframe.hash:
            raise damaged("the planes of one of its levels differ in size, type or compression")
        return self.located(page)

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
        landmark, next_landmark_at, farthest = 0, 1, 0
        while offset:
            if offset == landmark:
                raise damaged("its pages form a loop")
            # Moved whenever the count has doubled, the landmark comes to lie within any loop.
            if len(self) >= next_landmark_at:
                landmark, next_landmark_at = offset, 2 * len(self)
            self.offsets.append(offset)
            link = self._chain.link_at(offset, len(self) - 1)
            self.layouts.append(self._layout_of(link, len(self) - 1))
            self._values_end = max(self._values_end, link.end)
            # A loop's second lap is walked in full, or the landmark might be skipped for ever.
            may_skip = len(self) % _EVEN_RUN == 0 and offset > farthest
            offset = self._past_even_run(link) if may_skip else link.following
            farthest = max(farthest, self.offsets[-1])

    def _layout_of(self, link: Link, index: int) -> int:
        if link.signature not in self._known:
            self._known[link.signature] = self.keyframe(index).hash
        return self._known[link.signature]

    def _past_even_run(self, last: Link) -> int:
        """List the directories that go on at even steps, and give the offset of the next.

        Bisection finds the end of the run. One that it passes over is checked when it is read.
        """
        step = last.following - self.offsets[-1]
        is_even = step > 0 and (np.diff(self.offsets[-_EVEN_RUN:]) == step).all()
        if not is_even or len(set(self.layouts[-_EVEN_RUN:])) > 1:
            return last.following

        def breaks_the_run(offset: int) -> bool:
            try:
                link = self._chain.link_at(offset, len(self))
            except ResampleError:
                return True
            return (link.signature, link.following) != (last.signature, offset + step)

        places = range(last.following, self.tiff.filehandle.size, step)
        count = bisect_left(places, True, key=breaks_the_run)
        self.offsets.extend(places[:count])
        self.layouts.extend(self.layouts[-1:] * count)
        self._has_skipped = True
        return last.following + count * step

    def _confirm(self, index: int) -> None:
        link = self._chain.link_at(self.offsets[index], index)
        if index + 1 < len(self) and link.following != self.offsets[index + 1]:
            raise damaged(f"page {index} does not lead to the next")
        self.layouts[index] = self._layout_of(link, index)
