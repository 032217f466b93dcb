"""Between an image's order of axes and bytes, and that of a file which differs from it."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.codecs.streams import ForwardStream
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import writing
from resample_cli.formats import raw
from resample_cli.formats.base import Writer
from resample_cli.formats.image import Image

ByteOrder = Literal["<", ">", "="]

_COPY_BYTES = 4 << 20


def _bands(box: Box, y_axis: int, itemsize: int) -> Iterator[Box]:
    """The box of one plane in runs of rows, which are small enough to stay in the CPU's cache."""
    block = list(boxes.shape_of(box))
    block[y_axis] = max(1, raw.BOUNCE_BYTES * block[y_axis] // (math.prod(block) * itemsize))
    return boxes.cut(box, block)


def _copy_by_channel(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Both end in YXS. Left to itself, NumPy would loop innermost over just a few channels."""
    for index in np.ndindex(source.shape[:-3]):
        target[index] = source[index]


class InterleavedPlanes:
    """Reads an image whose channels, or other axes, vary faster in the file than Y does.

    A *plane* is all that the file stores from Y on. An encoded file cannot go back for the next
    channel, so its current plane is held: in memory if the budget allows, and else on disk.
    """

    def __init__(self, image: Image, stored_axes: str, content: io.RawIOBase, offset: int) -> None:
        self._content, self._offset = content, offset
        self._outer = outer = stored_axes.index("Y")
        self._outer_shape = image.shape[:outer]
        self._order = [image.axes.index(axis) - outer for axis in stored_axes[outer:]]
        self._plane_shape = [image.length(axis) for axis in stored_axes[outer:]]
        self._plane_bytes = math.prod(self._plane_shape) * image.dtype.itemsize
        self._held: SpooledTemporaryFile[bytes] | None = None
        self._held_start: int | None = None
        self.chunk = (*[1] * outer, *image.shape[outer:-3], 1, *image.shape[-2:])

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        outer, inner = box[: self._outer], box[self._outer :]
        for index in np.ndindex(boxes.shape_of(outer)):
            place = [span[at] for span, at in zip(outer, index, strict=True)]
            number = int(np.ravel_multi_index(place, self._outer_shape))
            start = self._offset + number * self._plane_bytes
            for band in _bands(inner, len(inner) - 3, out.itemsize):
                stored_box = tuple(band[axis] for axis in self._order)
                stored = np.empty(boxes.shape_of(stored_box), out.dtype)
                self._read_stored(start, stored_box, stored, resources)
                target = out[index][boxes.slices(band, inner)]
                _copy_by_channel(stored.transpose(np.argsort(self._order)), target)

    def close(self) -> None:
        if self._held is not None:
            with suppress(OSError):
                self._held.close()

    def _read_stored(self, start: int, box: Box, out: NDArray[Any], resources: Resources) -> None:
        if not isinstance(self._content, ForwardStream):
            raw.read_box(self._content, start, self._plane_shape, box, out)
            return
        if self._held is None:
            self._held = SpooledTemporaryFile(max(1, resources.scratch_bytes))  # noqa: SIM115
        if start != self._held_start:
            self._content.seek(start)
            self._held.seek(0)
            for at in range(0, self._plane_bytes, raw.BOUNCE_BYTES):
                piece = memoryview(bytearray(min(raw.BOUNCE_BYTES, self._plane_bytes - at)))
                raw.read_exactly(self._content, piece)
                with writing("a temporary copy of one plane of the input"):
                    self._held.write(piece)
            self._held_start = start
        raw.read_forward(self._held, 0, self._plane_shape, box, out)


class InterleavingWriter:
    """Hands a writer the axes that stand just before Y as if they came after X.

    Each plane waits for its last channel: in memory if the budget allows, and else on disk.
    """

    def __init__(
        self, writer: Writer, image: Image, axes: int, folder: Path, resources: Resources
    ) -> None:
        self._writer, self._dtype = writer, image.dtype
        self._plane_shape: Sequence[int] = image.shape[-3 - axes :]
        self._order = [axes, axes + 1, *range(axes), axes + 2]
        self._plane_bytes = math.prod(self._plane_shape) * image.dtype.itemsize
        self._held = SpooledTemporaryFile(max(1, resources.scratch_bytes), dir=str(folder))  # noqa: SIM115

    def write(self, box: Box, data: NDArray[Any]) -> None:
        left = raw.byte_view(data)
        while left:
            left = left[self._held.write(left[: self._plane_bytes - self._held.tell()]) :]
            if self._held.tell() == self._plane_bytes:
                self._write_plane()
                self._held.seek(0)

    def finish(self) -> None:
        self._writer.finish()

    def close(self) -> None:
        with suppress(OSError):
            self._held.close()
        self._writer.close()

    def _write_plane(self) -> None:
        whole = boxes.whole(self._plane_shape)
        for band in _bands(whole, len(whole) - 3, self._dtype.itemsize):
            channels = np.empty(boxes.shape_of(band), self._dtype)
            raw.read_forward(self._held, 0, self._plane_shape, band, channels)
            stored = np.empty([channels.shape[axis] for axis in self._order], self._dtype)
            _copy_by_channel(channels, stored.transpose(np.argsort(self._order)))
            self._writer.write((), stored)


class PlanarWriter:
    """Hands a writer one sample after another. All but the first wait in a nameless file."""

    def __init__(self, writer: Writer, image: Image, splits_complex: bool, folder: Path) -> None:
        self._writer = writer
        self._dtype = np.finfo(image.dtype).dtype if splits_complex else image.dtype
        self._waiting = TemporaryFile(dir=folder)  # noqa: SIM115
        self._volume_bytes = math.prod(image.shape[:-1]) * self._dtype.itemsize
        self._written_bytes = 0  # These are of each sample.

    def write(self, box: Box, data: NDArray[Any]) -> None:
        data = data.view(self._dtype)
        self._writer.write(box, np.ascontiguousarray(data[..., 0]))
        for sample in range(1, data.shape[-1]):
            self._waiting.seek((sample - 1) * self._volume_bytes + self._written_bytes)
            self._waiting.write(raw.byte_view(np.ascontiguousarray(data[..., sample])))
        self._written_bytes += data[..., 0].nbytes

    def finish(self) -> None:
        self._waiting.seek(0)
        while part := self._waiting.read(_COPY_BYTES):
            self._writer.write((), np.frombuffer(part, self._dtype))
        self._writer.finish()

    def close(self) -> None:
        with suppress(OSError):
            self._waiting.close()
        self._writer.close()


class SwappingWriter:
    """Hands a writer the samples in the other byte order."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.finish, self.close = writer.finish, writer.close

    def write(self, box: Box, data: NDArray[Any]) -> None:
        samples, step = data.reshape(-1), raw.BOUNCE_BYTES // data.itemsize
        for at in range(0, len(samples), step):
            self._writer.write((), samples[at : at + step].astype(data.dtype.newbyteorder()))
