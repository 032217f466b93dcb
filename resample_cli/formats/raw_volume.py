"""Voxels that lie behind a header in C order, raw or gzipped. Such formats share this code."""

import io
import math
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs import gzip_stream
from resample_cli.codecs.deflating import Strides
from resample_cli.codecs.gzip_stream import Inflater, gzip_encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.base import MOST_INFLATION, Level, Output, Reader, Writer
from resample_cli.formats.image import Image

_BOUNCE_BYTES = 1 << 20
_COPY_BYTES = 4 << 20


def content_of(file: io.FileIO) -> io.RawIOBase:
    """The file, inflated if it is gzip. Its name cannot tell, as browsers unpack downloads."""
    start = file.read(len(gzip_stream.MAGIC))
    file.seek(0)
    return Inflater(file) if start == gzip_stream.MAGIC else file


class VolumeReader(Reader):
    """Reads the voxels that start at `offset` in the content of `file`, and closes that file."""

    def __init__(
        self,
        image: Image,
        files: tuple[Path, ...],
        file: io.FileIO,
        content: io.RawIOBase,
        offset: int,
        byte_order: str,
    ) -> None:
        """The last of `files` is the one that holds the voxels."""
        self.image, self.files = image, files
        self._file, self._content, self._offset = file, content, offset
        self._is_swapped = not image.dtype.newbyteorder(byte_order).isnative  # type: ignore[arg-type]
        self.is_sequential = isinstance(content, Inflater)
        self._check_size(os.fstat(file.fileno()).st_size)

    def _check_size(self, file_bytes: int) -> None:
        claimed = self._offset + self.image.nbytes
        if claimed > file_bytes * (MOST_INFLATION if self.is_sequential else 1):
            holder = "the file" if len(self.files) == 1 else self.files[-1].name
            raise ResampleError(
                f"its header claims {claimed:,} bytes, but {holder} has only {file_bytes:,}"
                f"{' of gzip' if self.is_sequential else ''}, so it is cut short or damaged; "
                "copy or download it again."
            )

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        read_box = _read_forward if self.is_sequential else raw.read_box
        read_box(self._content, self._offset, self.image.shape, box, out)
        if self._is_swapped:
            out.byteswap(inplace=True)

    def verify(self) -> None:
        if isinstance(self._content, Inflater):
            # Voxels that nobody asked for must be there too.
            end = self._offset + self.image.nbytes
            if self._content.tell() < end:
                self._content.seek(end - 1)
                raw.read_exactly(self._content, memoryview(bytearray(1)))
            self._content.verify()

    def close(self) -> None:
        self._file.close()


def _read_forward(
    stream: io.RawIOBase, offset: int, shape: Sequence[int], box: Box, out: NDArray[Any]
) -> None:
    """As raw.read_box, but touches no byte before the box's first or after its last."""
    is_one_run = len(boxes.flat_span(box, shape)) == out.size
    block = shape if is_one_run else boxes.contiguous_block(shape, _BOUNCE_BYTES // out.itemsize)
    strides = [int(np.prod(shape[axis + 1 :])) * out.itemsize for axis in range(len(shape))]
    for part in boxes.cut(box, block):
        span = boxes.flat_span(part, shape)
        target = out[boxes.slices(part, box)]
        run = target if len(span) == target.size else np.empty(len(span), out.dtype)
        stream.seek(offset + span.start * out.itemsize)
        raw.read_exactly(stream, raw.byte_view(run))
        if run is not target:
            target[...] = np.lib.stride_tricks.as_strided(run, target.shape, strides)


class VolumeOutput(Output):
    """One file that holds the bytes `start` and then the voxels, gzipped if the image says so."""

    def __init__(self, image: Image, start: bytes, is_planar: bool = False) -> None:
        """With `is_planar`, each sample is stored as a volume of its own."""
        self.levels = [Level(image)]
        self.file_bytes = None if image.is_compressed else len(start) + image.nbytes
        self._start, self._is_planar = start, is_planar

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        image = self.levels[level].image
        writer: Writer
        if image.is_compressed:
            plane = (*image.shape[-3:-1], 1 if self._is_planar else image.shape[-1])
            strides = Strides.of(plane, image.dtype.itemsize)
            writer = gzip_encoder(path.open("wb"), self._start, strides, resources)
        else:
            writer = _PlainWriter(path, self._start)
        return _PlanarWriter(writer, image, path.parent) if self._is_planar else writer


class _PlainWriter:
    """Appends voxels to a file as they are."""

    def __init__(self, path: Path, start: bytes) -> None:
        self._file = path.open("wb")
        self._file.write(start)

    def write(self, box: Box, data: NDArray[Any]) -> None:
        self._file.write(raw.byte_view(data))

    def finish(self) -> None:
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class _PlanarWriter:
    """Hands a writer one sample after another. All but the first wait in a nameless file."""

    def __init__(self, writer: Writer, image: Image, folder: Path) -> None:
        self._writer = writer
        self._waiting = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._volume_bytes = math.prod(image.shape[:-1]) * image.dtype.itemsize
        self._written_bytes = 0  # These are of each sample.

    def write(self, box: Box, data: NDArray[Any]) -> None:
        self._writer.write(box, np.ascontiguousarray(data[..., 0]))
        for sample in range(1, data.shape[-1]):
            self._waiting.seek((sample - 1) * self._volume_bytes + self._written_bytes)
            self._waiting.write(raw.byte_view(np.ascontiguousarray(data[..., sample])))
        self._written_bytes += data[..., 0].nbytes

    def finish(self) -> None:
        self._waiting.seek(0)
        while part := self._waiting.read(_COPY_BYTES):
            self._writer.write((), np.frombuffer(part, np.uint8))
        self._writer.finish()

    def close(self) -> None:
        with suppress(OSError):
            self._waiting.close()
        self._writer.close()
