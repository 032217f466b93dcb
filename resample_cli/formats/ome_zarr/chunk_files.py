"""The files that hold an array's chunks: what they are called, and which of them were found."""

import re
from collections.abc import Callable

from resample_cli.core.errors import ResampleError
from resample_cli.formats.ome_zarr.nodes import Node
from resample_cli.formats.ome_zarr.store_files import WHOLE, AccessDenied
from resample_cli.formats.stores import Receipts

Place = tuple[int, ...]  # The position of a file in the array's grid of files.


class ChunkFiles:
    """Any thread may read them."""

    def __init__(self, array: Node, name_of: Callable[[Place], str], rank: int) -> None:
        self.store, self._array, self._rank = array.files, array, rank
        self._namings = [name_of]
        # OME-Zarr 0.2 nested its chunks in folders before Zarr had a way to say so. The first file
        # that is found settles which it is.
        if array.zarr_format == 2 and not array.document.get("dimension_separator"):
            self._namings.append(lambda place: "/".join(map(str, place)))
        self._has_found = self._has_missed = self._must_confirm = False
        self._receipts: Receipts | None = None

    def key_of(self, place: Place) -> str:
        return self._array.prefix + self._namings[0](place)

    def read(self, place: Place, span: slice = WHOLE) -> bytes | None:
        """None for a file that was left out because it holds only the fill value."""
        denial = None
        for naming in self._namings:
            try:
                data = self._read(self._array.prefix + naming(place), span)
            except AccessDenied as error:
                data, denial = None, error
            if data is not None:
                self._namings, self._has_found = [naming], True
                return data
        if denial:
            raise denial
        self._has_missed = self._must_confirm = True
        return None

    def _read(self, key: str, span: slice) -> bytes | None:
        # The stamp is taken first, so that a file that changes meanwhile counts as changed.
        if self._receipts is not None and key not in self._receipts:
            self._receipts[key] = self.store.stamp(key)
        return self.store.read(key, span)

    def confirm_absences(self) -> None:
        """Every file seems absent once a disk is unmounted, or a store is moved."""
        if self._must_confirm and self.store.read(self._array.array_key) is None:
            raise ResampleError("it vanished while it was read; put it back, and run again.")
        self._must_confirm = False

    def seem_to_be_none(self) -> bool:
        """Whether all that were asked for are absent, and no other is known to be there."""
        if self._has_missed and not self._has_found:
            names = "|".join(re.escape(naming((0,) * self._rank)) for naming in self._namings)
            pattern = re.escape(self._array.prefix) + "(" + names.replace("0", r"\d+") + ")"
            keys = self.store.keys_under(self._array.prefix)
            self._has_found = any(re.fullmatch(pattern, key) for key in keys)
        return self._has_missed and not self._has_found

    def new_receipts(self) -> Receipts:
        self._receipts = {self._array.array_key: self.store.stamp(self._array.array_key)}
        return self._receipts
