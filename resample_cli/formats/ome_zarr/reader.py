"""Serves boxes of an image from a stored array."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from resample_cli.codecs.parallel import Inline, OrderedQueue, Resources
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Layout, Reader, Warn
from resample_cli.formats.ome_zarr.axis_layout import AxisLayout
from resample_cli.formats.ome_zarr.store_files import REQUESTS_AT_ONCE
from resample_cli.formats.ome_zarr.stored_array import StoredArray
from resample_cli.formats.stores import Receipts


class ZarrReader(Reader):
    """Reads an array as the image that its layout says it holds."""

    def __init__(
        self,
        array: StoredArray,
        layout: AxisLayout,
        warn: Warn,
        survey: Callable[[], Layout] = Layout,
    ) -> None:
        """`survey` finds the levels and the series around the array."""
        self._array = array
        self._store = array.files.store
        self._layout = layout
        self._warn, self._survey = warn, survey
        self.image = layout.image
        self.files = (self._store.root,) if self._store.root else ()
        lengths = dict(zip(layout.letters, array.chunk, strict=True))
        self.chunk = tuple(
            length if axis == "S" else min(length, lengths.get(axis, 1))
            for axis, length in zip(self.image.axes, self.image.shape, strict=True)
        )

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        for stored_box, view in self._layout.parts(box, out):
            self._array.read(stored_box, view, resources)

    def layout(self) -> Layout:
        lengths = dict(zip(self._layout.letters, self._array.chunk, strict=True))
        return self._survey()._replace(chunks=[lengths[a] for a in "XYZ" if a in lengths])

    def verify(self) -> None:
        if self._array.files.seem_to_be_none():
            self._warn(
                f"none of its chunks was found, so every voxel reads as {self._array.fill}; "
                "unless it is blank there, check that the store was copied whole."
            )

    def new_receipts(self) -> Receipts:
        return self._array.files.new_receipts()

    def is_unchanged(self, receipts: Receipts) -> bool:
        if None in receipts.values():
            return False
        stamps: list[str | None] = []
        with OrderedQueue(self._store.pool or Inline(), REQUESTS_AT_ONCE, stamps.append) as queue:
            for key in receipts:
                queue.submit(self._store.stamp, key)
        return stamps == list(receipts.values())

    def close(self) -> None:
        self._store.close()
