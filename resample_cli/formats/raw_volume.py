"""Voxels that lie behind a header as one array, raw or encoded. Such formats share this code."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from numpy.typing import NDArray

from resample_cli.codecs import gzip_stream
from resample_cli.codecs.deflating import Strides
from resample_cli.codecs.framing import Framing, stream_encoder
from resample_cli.codecs.gzip_stream import Inflater
from resample_cli.codecs.parallel import Resources
from resample_cli.codecs.streams import LEAST_INFLATING_THREADS, ForwardStream, ReadAhead
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.base import Level, Output, Reader, Writer
from resample_cli.formats.image import Image
from resample_cli.formats.raw_order import (
    ByteOrder,
    InterleavedPlanes,
    InterleavingWriter,
    PlanarWriter,
    SwappingWriter,
)


def starts_as_gzip(file: io.FileIO) -> bool:
    """From where the file stands, and still stands afterwards."""
    return os.pread(file.fileno(), len(gzip_stream.MAGIC), file.tell()) == gzip_stream.MAGIC


def content_of(file: io.FileIO) -> io.RawIOBase:
    """The file, inflated if it is gzip. Its name cannot tell, as browsers unpack downloads."""
    return Inflater(file) if starts_as_gzip(file) else file


def check_size(claimed: int, file: io.FileIO, content: io.RawIOBase, holder: str) -> None:
    """Refuse at once a file that is too small for the content that is claimed of it."""
    file_bytes = os.fstat(file.fileno()).st_size
    expansion, encoding = 1.0, ""
    if isinstance(content, ForwardStream):
        expansion, encoding = content.expansion, f" of {content.encoding}"
    if claimed > file_bytes * expansion:
        raise ResampleError(
            f"its header claims {claimed:,} bytes, but {holder} has only {file_bytes:,}"
            f"{encoding}, so it is cut short or damaged; copy or download it again."
        )


class VolumeReader(Reader):
    """Reads the voxels that start at `offset` in the content of `file`, and closes both."""

    def __init__(
        self,
        image: Image,
        files: tuple[Path, ...],
        file: io.FileIO,
        content: io.RawIOBase,
        offset: int,
        byte_order: str,
        stored_axes: str | None = None,
    ) -> None:
        """`file` is the last of `files`.

        `stored_axes` orders the image's letters as the file does, where some axes vary faster
        there than Y. In the image those stand just before Y.
        """
        self.image, self.files = image, files
        self._file, self._content, self._offset = file, content, offset
        self._is_swapped = not image.dtype.newbyteorder(byte_order).isnative  # type: ignore[arg-type]
        self.is_sequential = isinstance(content, ForwardStream)
        holder = "the file" if len(files) == 1 else files[-1].name
        check_size(offset + image.nbytes, file, content, holder)
        self._planes = None
        if stored_axes not in (None, image.axes):
            self._planes = InterleavedPlanes(image, stored_axes or "", content, offset)
            self.chunk = self._planes.chunk

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        if self._planes:
            self._planes.read(box, out, resources)
        else:
            self._share_inflating(resources)
            read_box = raw.read_forward if self.is_sequential else raw.read_box
            read_box(self._content, self._offset, self.image.shape, box, out)
        if self._is_swapped:
            out.byteswap(inplace=True)

    def read_ahead(
        self, most_bytes: int, goes_on: Callable[[], bool], resources: Resources
    ) -> None:
        if self._planes or not self.is_sequential:
            super().read_ahead(most_bytes, goes_on, resources)
            return
        self._share_inflating(resources)
        self._content = ReadAhead(cast("ForwardStream", self._content), most_bytes, goes_on)

    def _share_inflating(self, resources: Resources) -> None:
        content = self._content
        if (
            resources.own_threads >= LEAST_INFLATING_THREADS
            and isinstance(content, Inflater)
            and content.tell() <= self._offset
        ):
            from resample_cli.codecs.gzip_spans import on_several_threads

            self._content = on_several_threads(content, self.image.nbytes, resources)

    def verify(self) -> None:
        if isinstance(self._content, ForwardStream):
            # Voxels that nobody asked for must be there too.
            end = self._offset + self.image.nbytes
            if self._content.tell() < end:
                self._content.seek(end - 1)
                raw.read_exactly(self._content, memoryview(bytearray(1)))
            self._content.verify()

    def close(self) -> None:
        if self._planes:
            self._planes.close()
        self._content.close()
        self._file.close()


class VolumeOutput(Output):
    """One file of `start`, the voxels and `end`, which are deflated if the image says so."""

    def __init__(
        self,
        image: Image,
        start: bytes,
        is_planar: bool = False,
        *,
        end: bytes = b"",
        is_start_plain: bool = False,
        framing: Framing = "gzip",
        byte_order: ByteOrder = "=",
        interleaved_axes: int = 0,
        splits_complex: bool = False,
    ) -> None:
        """With `is_planar`, each sample is stored as a volume of its own, and with
        `splits_complex` its real and imaginary parts are. With `is_start_plain`, deflating begins
        after `start`. The last `interleaved_axes` before Y are stored as if they came after X.
        """
        self.levels = [Level(image)]
        self.file_bytes = None if image.is_compressed else len(start) + image.nbytes + len(end)
        self.start, self._end, self._is_start_plain = start, end, is_start_plain
        self._framing, self._byte_order = framing, byte_order
        self._is_planar, self._splits_complex = is_planar, splits_complex
        self._interleaved_axes = interleaved_axes

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        image = self.levels[level].image
        writer = self._appender(path.open("wb"), image, resources)
        if not image.dtype.newbyteorder(self._byte_order).isnative:
            writer = SwappingWriter(writer)
        if self._interleaved_axes:
            return InterleavingWriter(writer, image, self._interleaved_axes, path.parent, resources)
        if self._is_planar:
            return PlanarWriter(writer, image, self._splits_complex, path.parent)
        return writer

    def _appender(self, file: BinaryIO, image: Image, resources: Resources) -> Writer:
        is_plain = self._is_start_plain or not image.is_compressed
        file.write(self.start if is_plain else b"")
        if not image.is_compressed:
            return _PlainWriter(file, self._end)
        height, width, samples = image.shape[-3:]
        for length in image.shape[-3 - self._interleaved_axes : -3]:
            samples *= length
        plane = (height, width, 1 if self._is_planar else samples)
        strides = Strides.of(plane, image.dtype.itemsize // (2 if self._splits_complex else 1))
        start = b"" if is_plain else self.start
        return stream_encoder(file, start, strides, resources, self._end, self._framing)


class _PlainWriter:
    """Appends voxels to a file as they are."""

    def __init__(self, file: BinaryIO, end: bytes) -> None:
        self._file, self._end = file, end

    def write(self, box: Box, data: NDArray[Any]) -> None:
        self._file.write(raw.byte_view(data))

    def finish(self) -> None:
        self._file.write(self._end)
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class WatchedWriter:
    """Shows each slab to `see` on its way, for a header that tells of the values."""

    def __init__(self, writer: Writer, see: Callable[[NDArray[Any]], None]) -> None:
        self._writer, self._see = writer, see
        self.finish, self.close = writer.finish, writer.close

    def write(self, box: Box, data: NDArray[Any]) -> None:
        self._see(data)
        self._writer.write(box, data)
