"""Where a header of text says that its voxels are: after it, in another file, or in several."""

import io
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from resample_cli.codecs import stream_decoders
from resample_cli.codecs.gzip_stream import Inflater
from resample_cli.codecs.streams import PIECE_BYTES, ForwardStream
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.disk import check_not_special
from resample_cli.formats.image import Image
from resample_cli.formats.raw_volume import VolumeReader, check_size, starts_as_gzip
from resample_cli.formats.volumes.text_header import damaged, quoted

Encoding = Literal["raw", "deflate", "bzip2", "hex", "text"]

AT_THE_END = -1  # As a count of bytes to skip, it says that the voxels end the file.

_MOST_FILES = 1 << 20
_NUMBERED = re.compile(r"([^%]*%[-0]?\d{0,2}[diu][^%]*?)((?:\s+[-+]?\d{1,9}){0,4})")


class DataFiles(NamedTuple):
    """How each file holds its equal share of the voxels."""

    names: Sequence[str]  # There are none if the voxels follow the header.
    encoding: Encoding
    byte_order: str
    start: int = 0  # This many bytes are passed over first, then the lines, then `skipped_bytes`.
    skipped_lines: int = 0
    skipped_bytes: int = 0  # They are counted after decompressing.


def numbered_names(text: str, default_count: int = 0) -> list[str] | None:
    """The names that `slice%03d.raw FIRST LAST STEP` stands for. None if it is no such pattern."""
    match = _NUMBERED.fullmatch(text)
    if match is None:
        return None
    given = [int(word) for word in match[2].split()]
    first = given[0] if given else 1
    last = given[1] if len(given) > 1 else first + default_count - 1
    step = given[2] if len(given) > 2 else 1
    numbers = range(first, last + (1 if step > 0 else -1), step) if step else range(0)
    if not 0 < len(numbers) <= _MOST_FILES:
        raise damaged(f"{quoted(text)} does not count from 1 to {_MOST_FILES:,} data files")
    return [match[1] % number for number in numbers]


def open_data(header: Path, data: DataFiles, image: Image, stored_axes: str) -> VolumeReader:
    paths = [_data_path(header, name) for name in data.names]
    with ExitStack() as on_failure:
        file = on_failure.enter_context(io.FileIO(paths[-1] if paths else header))
        content: io.RawIOBase
        if len(paths) > 1:
            content, offset = _JoinedFiles(paths, data, image), 0
        else:
            content, offset = _content(file, data, image.dtype, image.nbytes)
        byte_order = "=" if data.encoding == "text" else data.byte_order
        files = (header, *paths)
        reader = VolumeReader(image, files, file, content, offset, byte_order, stored_axes)
        on_failure.pop_all()
    return reader


def _data_path(header: Path, name: str) -> Path:
    if not name.isprintable() or not name:
        raise damaged(f"{quoted(name)} is no name for its data file")
    path = header.parent / name
    try:
        check_not_special(path)
        path.stat()
    except ResampleError as error:
        raise ResampleError(f"as for its data file {name}, {error}") from None
    except FileNotFoundError:
        raise ResampleError(f"its data file {name} is missing; put it at {path}.") from None
    return path


def _content(
    file: io.FileIO, data: DataFiles, dtype: np.dtype[Any], nbytes: int
) -> tuple[io.RawIOBase, int]:
    """The decoded content of one file, and where its `nbytes` of voxels start in that."""
    size, skipped = file.seek(0, io.SEEK_END), data.skipped_bytes
    start = _after_lines(file, min(data.start, size), data.skipped_lines)
    if data.encoding == "raw":
        return file, max(start, size - nbytes) if skipped == AT_THE_END else start + skipped
    if data.encoding in ("hex", "text"):
        file.seek(min(start + max(skipped, 0), size))
        if data.encoding == "hex":
            return stream_decoders.hex_stream(file, nbytes), 0
        number = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
        return stream_decoders.text_stream(file, number, nbytes // number.itemsize), 0
    if skipped == AT_THE_END:
        whole = _decompressed(file, start, data.encoding)
        whole.verify()
        skipped = max(0, whole.tell() - nbytes)
    return _decompressed(file, start, data.encoding), skipped


def _decompressed(file: io.FileIO, start: int, encoding: Encoding) -> ForwardStream:
    file.seek(start)
    if encoding == "bzip2":
        return stream_decoders.bzip2_stream(file)
    # Each format prescribes one framing, but their libraries read both.
    if starts_as_gzip(file):
        return Inflater(file)
    return stream_decoders.zlib_stream(iter(lambda: file.read(PIECE_BYTES), b""))


def _after_lines(file: io.FileIO, start: int, count: int) -> int:
    file.seek(start)
    while count:
        text = file.read(raw.BOUNCE_BYTES)
        if not text:
            raise ResampleError("its data ends within the lines that its header says to skip.")
        *lines, rest = text.split(b"\n", count)
        count -= len(lines)
        start += len(text) - (0 if count else len(rest))
    return start


class _JoinedFiles(ForwardStream):
    """The voxels of several files, one after another. Only one is open at a time."""

    def __init__(self, paths: Sequence[Path], data: DataFiles, image: Image) -> None:
        self._paths, self._data, self._dtype = paths, data, image.dtype
        self._file: io.FileIO | None = None
        self._number = self._position = 0
        self._share, rest = divmod(image.nbytes, len(paths))
        if rest or self._share % image.dtype.itemsize:
            raise damaged(f"its voxels cannot be shared evenly among {len(paths)} data files")
        for path in paths:
            with io.FileIO(path) as file:
                content, offset = _content(file, data, image.dtype, self._share)
                check_size(offset + self._share, file, content, path.name)

    def readinto(self, buffer: Any) -> int:
        number, within = divmod(self._position, self._share)
        if number != self._number:
            self._leave_file()
        if number >= len(self._paths):
            return 0
        if self._file is None:
            self._file, self._number = io.FileIO(self._paths[number]), number
            self._content, self._offset = _content(self._file, self._data, self._dtype, self._share)
        self._content.seek(self._offset + within)
        count = self._content.readinto(memoryview(buffer)[: self._share - within]) or 0
        self._position += count
        return count

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """The files that are passed over are never opened."""
        self._position = offset
        return offset

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _leave_file(self) -> None:
        if self._file is not None:
            if isinstance(self._content, ForwardStream):
                self._content.verify()
            self._file.close()
            self._file = None
