"""Where everything lies in a tiled pyramid.

The header and the tags' values come first, then the directories of each level, and then the tiles
of each level. Only the full size is in the chain of pages: each of its directories lists its own
smaller copies as SubIFDs, as OME-TIFF has it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from resample_cli.formats.tiff.packing import DirectoryForm, Packer
from resample_cli.formats.tiff.storage import Storage
from resample_cli.formats.tiff.tags import LONG, Field, Tag, numeric

TILE_SIDE = 256
_TILE_MULTIPLE = 16  # TIFF demands it of a tile's sides.
_REDUCED = 1


def tile_shape(storage: Storage) -> tuple[int, int]:
    """Its rows and columns. A small level has a small tile, as the padding is stored too."""
    rows, columns = (
        min(TILE_SIDE, length + -length % _TILE_MULTIPLE)
        for length in (storage.rows, storage.columns)
    )
    return rows, columns


def tile_counts(storage: Storage) -> tuple[int, int]:
    rows, columns = tile_shape(storage)
    return -(-storage.rows // rows), -(-storage.columns // columns)


def _padded(storage: Storage) -> Storage:
    (rows, columns), (down, across) = tile_shape(storage), tile_counts(storage)
    return replace(storage, rows=rows * down, columns=columns * across)


class PyramidLayout:
    """Gives each directory's place and bytes."""

    def __init__(
        self,
        storages: Sequence[Storage],
        common: Sequence[Field],
        of_levels: Sequence[Sequence[Field]],
        first: Sequence[Field],
        is_big: bool,
    ) -> None:
        """`common` are the tags of every directory, and `first` those of the first alone."""
        self.storages = storages
        self._packer = packer = Packer(is_big)
        shared = packer.entries(common)
        self._forms = []
        for level, (storage, own) in enumerate(zip(storages, of_levels, strict=True)):
            entries = shared + packer.entries([*_tile_fields(storage, level), *own])
            tiles = storage.planes * math.prod(tile_counts(storage))
            tables: dict[int, int] = {Tag.TILE_OFFSETS: tiles, Tag.TILE_BYTES: tiles}
            if level == 0:
                tables |= {Tag.SUBIFDS: len(storages) - 1} if storages[1:] else {}
                self._first_form = DirectoryForm(packer, entries + packer.entries(first), tables)
            self._forms.append(DirectoryForm(packer, entries, tables))
        # The tiles begin where a further page of the last level would have its directory.
        self.data_start = self._start(len(storages) - 1, storages[0].pages)

    @property
    def most_bytes(self) -> int:
        """The size of the file if its tiles do not compress at all."""
        return self.data_start + sum(_padded(storage).most_bytes for storage in self.storages)

    def head(self) -> bytes:
        return self._packer.head()

    def directory(
        self, level: int, page: int, offsets: ArrayLike, counts: ArrayLike
    ) -> tuple[int, bytes]:
        """Its offset and its bytes, given those of its tiles."""
        start = self._start(level, page)
        subifds = [self._start(smaller, page) for smaller in range(1, len(self.storages))]
        tables: dict[int, ArrayLike] = {Tag.TILE_OFFSETS: offsets, Tag.TILE_BYTES: counts}
        tables[Tag.SUBIFDS] = subifds
        goes_on = level == 0 and page + 1 < self.storages[0].pages
        form = self._forms[level] if level or page else self._first_form
        return start, form.filled(start, tables, start + form.size if goes_on else 0)

    def _start(self, level: int, page: int) -> int:
        sizes = [form.size for form in self._forms]
        before = self.storages[0].pages * sum(sizes[:level]) + page * sizes[level]
        first_is_longer_by = self._first_form.size - sizes[0]
        return self._packer.head_bytes + (before + first_is_longer_by if before else 0)


def _tile_fields(storage: Storage, level: int) -> list[Field]:
    rows, columns = tile_shape(storage)
    return [
        *(field for field in storage.fields() if field.code != Tag.ROWS_PER_STRIP),
        numeric(Tag.SUBFILE_TYPE, LONG, _REDUCED if level else 0),
        numeric(Tag.TILE_LENGTH, LONG, rows),
        numeric(Tag.TILE_WIDTH, LONG, columns),
    ]
