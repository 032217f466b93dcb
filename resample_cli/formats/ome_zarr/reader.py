"""Serves boxes of an image from a stored array."""

from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Reader
from resample_cli.formats.ome_zarr.layout import AxisLayout


class StoredArray(Protocol):
    """One level's voxels, along the axes in which they are stored."""

    @property
    def chunk(self) -> tuple[int, ...]: ...

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        """Fill `out`, which may have any strides."""


class ZarrReader(Reader):
    """Reads an array as the image that its layout says it holds."""

    def __init__(self, array: StoredArray, layout: AxisLayout, files: tuple[Path, ...]) -> None:
        self._array = array
        self._layout = layout
        self.image = layout.image
        self.files = files
        lengths = dict(zip(layout.letters, array.chunk, strict=True))
        self.chunk = tuple(
            length if axis == "S" else min(length, lengths.get(axis, 1))
            for axis, length in zip(self.image.axes, self.image.shape, strict=True)
        )

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        for stored_box, view in self._layout.parts(box, out):
            self._array.read(stored_box, view, resources)

    def close(self) -> None:
        """No file stays open between reads."""
