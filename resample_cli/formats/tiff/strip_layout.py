"""Where everything lies in an output of strips.

The header, the tags' values and the first directory come first. The strips of all pages follow
with no gap, as ImageJ needs, and then the other directories, which share the first one's values.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from resample_cli.formats.tiff.packing import DirectoryForm, Packer
from resample_cli.formats.tiff.storage import Storage
from resample_cli.formats.tiff.tags import Field, Tag

_DATA_ALIGNMENT = 64
_TABLES: tuple[int, int] = (Tag.STRIP_OFFSETS, Tag.STRIP_BYTES)


class StripLayout:
    """Gives the bytes that stand before and after an output's strips."""

    def __init__(
        self,
        storage: Storage,
        common: Sequence[Field],
        first: Sequence[Field],
        is_big: bool,
        is_one_directory: bool = False,
    ) -> None:
        """`common` are the tags of every page, and `first` those of the first alone.

        With `is_one_directory`, only the first page has one, which is how ImageJ passes 4 GiB.
        """
        self._directories = 1 if is_one_directory else storage.pages
        self.storage = storage
        self._packer = packer = Packer(is_big)
        shared = packer.entries([*storage.fields(), *common])
        tables = dict.fromkeys(_TABLES, storage.planes * storage.strips_per_plane)
        self._first = DirectoryForm(packer, shared + packer.entries(first), tables)
        self._later = DirectoryForm(packer, shared, tables)
        head_bytes = packer.head_bytes + self._first.size
        self.data_start = head_bytes + -head_bytes % _DATA_ALIGNMENT

    def file_bytes(self, data_bytes: int) -> int:
        later = (self._directories - 1) * self._later.size
        return self.data_start + data_bytes + data_bytes % 2 + later

    def head(self, offsets: NDArray[np.int64], counts: NDArray[np.int64], data_end: int) -> bytes:
        """The start of the file. `offsets` and `counts` are indexed by page and strip."""
        following = data_end + data_end % 2 if self._directories > 1 else 0
        tables = dict(zip(_TABLES, (offsets[0], counts[0]), strict=True))
        return self._packer.head() + self._first.filled(self._packer.head_bytes, tables, following)

    def tail(
        self, offsets: NDArray[np.int64], counts: NDArray[np.int64], data_end: int
    ) -> Iterator[bytes]:
        """What follows the last strip."""
        yield bytes(data_end % 2)
        start, size = data_end + data_end % 2, self._later.size
        for page in range(1, self._directories):
            following = start + size if page + 1 < self._directories else 0
            tables = dict(zip(_TABLES, (offsets[page], counts[page]), strict=True))
            yield self._later.filled(start, tables, following)
            start += size
