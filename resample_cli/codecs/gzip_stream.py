"""gzip: inflated once and in order, deflated in parallel into one member.

isal's `_GzipReader` is what its own igzip modules stand on. It is used directly because it alone
works in the caller's buffer, and releases the GIL once for a whole block.
"""

import io
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, BinaryIO, cast

import numpy as np
from isal import isal_zlib

from resample_cli.codecs.chunks import Encoded, RunChunker
from resample_cli.codecs.compressors import GZIP_WINDOW
from resample_cli.codecs.deflating import GzipBlocks, Strides, deflate_bytes, room_for
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError

MAGIC = b"\x1f\x8b\x08"

_READ_BYTES = 512 << 10
_HEADER = MAGIC + bytes(6) + b"\xff"  # no name, no time, no operating system
_LAST_BLOCK = b"\x03\x00"  # An empty block that is marked as the last.


class _Padded(io.RawIOBase):
    """A file, and then a header's worth of bytes that are no gzip.

    ISA-L takes foreign bytes for a cut member if they are fewer than a header's. With these behind
    them, it reports foreign bytes exactly when the last member is whole.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._padding = io.BytesIO(b"\xff" * len(_HEADER))

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer) or self._padding.readinto(buffer)  # type: ignore[attr-defined]

    @property
    def is_past_the_file(self) -> bool:
        return self._padding.tell() > 0


class Inflater(io.RawIOBase):
    """The content of a gzip file of any number of members. Seeks only go forward."""

    def __init__(self, file: BinaryIO) -> None:
        self._input = _Padded(file)
        self._reader = isal_zlib._GzipReader(cast("BinaryIO", self._input), _READ_BYTES)
        self._is_at_end = False

    def readinto(self, buffer: Any) -> int:
        if self._is_at_end:
            return 0
        start, fault = self.tell(), None
        try:
            self._reader.readinto(buffer)
        except (EOFError, OSError, isal_zlib.error) as error:  # type: ignore[misc]
            if getattr(error, "errno", None):
                raise
            fault = str(error)
        if fault and fault.startswith("Not a gzipped file"):
            # Foreign bytes follow a sound last member. gzip itself passes over them.
            self._is_at_end = True
        elif fault or self._input.is_past_the_file:
            state = "cut short" if self._input.is_past_the_file else f"damaged ({fault})"
            raise ResampleError(f"its gzip data is {state}; copy or download it again.")
        return self.tell() - start

    def tell(self) -> int:
        return self._reader.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET or offset < self.tell():
            raise io.UnsupportedOperation("a gzip stream is read in order")
        scratch = memoryview(bytearray(min(offset - self.tell(), _READ_BYTES)))
        while offset > self.tell() and self.readinto(scratch[: offset - self.tell()]):
            pass
        return self.tell()

    def verify(self) -> None:
        """Read to the end, since a member's checksum follows its data."""
        scratch = bytearray(64 << 10)
        while self.readinto(scratch):
            pass


def inflated(data: bytes) -> bytes:
    """As `Inflater`, for gzip that is at hand and has a content of modest size."""
    parts: list[bytes] = []
    while not parts or data.startswith(MAGIC):
        member = isal_zlib.decompressobj(GZIP_WINDOW)
        parts.append(member.decompress(data))
        if not member.eof:
            raise ValueError("it is cut short")
        data = member.unused_data.lstrip(b"\0")
    return b"".join(parts)


def gzip_encoder(file: BinaryIO, start: bytes, strides: Strides, resources: Resources) -> Encoder:
    """Writes one member, which holds `start` and then the voxels. It closes the file."""
    chunker = RunChunker([strides.block_bytes])
    return Encoder(chunker, GzipBlocks(strides), _Member(file, start), resources)


class _Member:
    """Frames deflated blocks as one gzip member."""

    def __init__(self, file: BinaryIO, start: bytes) -> None:
        self._file = file
        self._crc = self._length = 0
        file.write(_HEADER)
        room = np.empty(room_for(len(start)), np.uint8)
        self.append(None, [deflate_bytes(np.frombuffer(start, np.uint8), room)])

    def append(self, place: None, parts: Sequence[Encoded]) -> None:
        for part in parts:
            self._file.write(part.data)
            self._crc = isal_zlib.crc32_combine(self._crc, part.crc, part.length)
            self._length += part.length

    def finish(self) -> None:
        self._file.write(_LAST_BLOCK + struct.pack("<II", self._crc, self._length % 2**32))
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
