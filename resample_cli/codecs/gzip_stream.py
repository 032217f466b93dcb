"""gzip: inflated once and in order, deflated in parallel into one member or one zlib stream.

isal's `_GzipReader` is what its own igzip modules stand on. It is used directly because it alone
works in the caller's buffer, and releases the GIL once for a whole block.
"""

import io
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO, Literal, cast

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli.codecs.chunks import Bytes, Encoded, RunChunker
from resample_cli.codecs.compressors import GZIP_WINDOW, ZLIB_HEADER
from resample_cli.codecs.deflating import GzipBlocks, Strides, deflate_bytes, room_for
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources
from resample_cli.codecs.streams import MOST_INFLATION, PIECE_BYTES, ForwardStream, damage

Framing = Literal["gzip", "zlib"]

MAGIC = b"\x1f\x8b\x08"

_HEADER = MAGIC + bytes(6) + b"\xff"  # no name, no time, no operating system
_LAST_BLOCK = b"\x03\x00"  # An empty block that is marked as the last.
_ADLER_MODULUS = 65521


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


class Inflater(ForwardStream):
    """The content of any number of gzip members, from where the file stands."""

    encoding = "gzip"
    expansion = MOST_INFLATION

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.start = file, file.tell()
        self._input = _Padded(file)
        self._reader = isal_zlib._GzipReader(cast("BinaryIO", self._input), PIECE_BYTES)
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
            raise damage("gzip", None if self._input.is_past_the_file else fault)
        return self.tell() - start

    def tell(self) -> int:
        return self._reader.tell()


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


def as_one_stream(chunk: NDArray[Any], framing: Framing) -> bytes:
    """Unlike ISA-L's own call for this, it always gives the same bytes."""
    data = chunk.reshape(-1).view(np.uint8)
    deflated = deflate_bytes(data, np.empty(room_for(len(data)), np.uint8))
    if framing == "zlib":
        header, trailer = ZLIB_HEADER, struct.pack(">I", isal_zlib.adler32(data.data))
    else:
        header, trailer = _HEADER, struct.pack("<II", deflated.crc, len(data) % 2**32)
    return b"".join([header, deflated.data, _LAST_BLOCK, trailer])


def gzip_encoder(
    file: BinaryIO,
    start: bytes,
    strides: Strides,
    resources: Resources,
    end: bytes = b"",
    framing: Framing = "gzip",
) -> Encoder:
    """Writes one stream, which holds `start`, the voxels and `end`. It closes the file."""
    framer = (_Member if framing == "gzip" else _ZlibFrame)(file, start, end)
    codec = GzipBlocks(strides) if framing == "gzip" else _ZlibBlocks(strides, "zlib blocks")
    return Encoder(RunChunker([strides.block_bytes]), codec, framer, resources)


class _Member:
    """Frames deflated blocks as one gzip member."""

    header = _HEADER
    checksum = staticmethod(isal_zlib.crc32)

    def __init__(self, file: BinaryIO, start: bytes, end: bytes) -> None:
        self._file, self._end = file, end
        self._sum, self._length = self.checksum(b""), 0
        file.write(self.header)
        self._append_bytes(start)

    def append(self, place: None, parts: Iterable[Encoded]) -> None:
        for part in parts:
            self._file.write(part.data)
            self._sum = self._sum_with(part)
            self._length += part.length

    def finish(self) -> None:
        self._append_bytes(self._end)
        self._file.write(_LAST_BLOCK + self._trailer())
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _append_bytes(self, data: bytes) -> None:
        room = np.empty(room_for(len(data)), np.uint8)
        deflated = deflate_bytes(np.frombuffer(data, np.uint8), room)
        self.append(None, [deflated._replace(crc=self.checksum(data))])

    def _sum_with(self, part: Encoded) -> int:
        return isal_zlib.crc32_combine(self._sum, part.crc, part.length)

    def _trailer(self) -> bytes:
        return struct.pack("<II", self._sum, self._length % 2**32)


class _ZlibBlocks(GzipBlocks):
    """The same blocks with zlib's checksum, Adler-32, in place of the CRC."""

    def compress(self, chunk: Bytes, room: Bytes) -> Encoded:
        return super().compress(chunk, room)._replace(crc=isal_zlib.adler32(chunk.data))


class _ZlibFrame(_Member):
    """Frames deflated blocks as one zlib stream."""

    header = ZLIB_HEADER
    checksum = staticmethod(isal_zlib.adler32)

    def _sum_with(self, part: Encoded) -> int:
        """Adler-32 holds 1 plus the sum of the bytes, and the sum of all the values that took."""
        (totals, total), (own_totals, own_total) = divmod(self._sum, 2**16), divmod(part.crc, 2**16)
        totals += own_totals + part.length * (total - 1)
        return totals % _ADLER_MODULUS << 16 | (total + own_total - 1) % _ADLER_MODULUS

    def _trailer(self) -> bytes:
        return struct.pack(">I", self._sum)
