"""Writing gzip and zlib. Blocks that were deflated apart are framed as one stream."""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli.codecs import gzip_stream
from resample_cli.codecs.chunks import Bytes, Encoded, RunChunker
from resample_cli.codecs.compressors import ZLIB_HEADER
from resample_cli.codecs.deflating import GzipBlocks, Strides, deflate_bytes, room_for
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.parallel import Resources

Framing = Literal["gzip", "zlib"]

_LAST_BLOCK = b"\x03\x00"  # It is an empty block that is marked as the last.
_ADLER_MODULUS = 65521


def _adler32_combine(first: int, second: int, second_length: int) -> int:
    """The low half is 1 plus the sum of the bytes, and the high half sums its running totals."""
    (totals, total), (own_totals, own_total) = divmod(first, 2**16), divmod(second, 2**16)
    totals += own_totals + second_length * (total - 1)
    return totals % _ADLER_MODULUS << 16 | (total + own_total - 1) % _ADLER_MODULUS


class _Envelope(NamedTuple):
    """What a framing puts around deflated blocks."""

    header: bytes
    checksum: Callable[[bytes], int]
    combine: Callable[[int, int, int], int]
    trailer: Callable[[int, int], bytes]  # It is given the content's checksum and length.


_ENVELOPES = {
    "gzip": _Envelope(
        gzip_stream.PLAIN_HEADER,
        isal_zlib.crc32,
        isal_zlib.crc32_combine,
        lambda crc, length: struct.pack("<II", crc, length % 2**32),
    ),
    "zlib": _Envelope(
        ZLIB_HEADER, isal_zlib.adler32, _adler32_combine, lambda adler, _: adler.to_bytes(4)
    ),
}


def as_one_stream(chunk: NDArray[Any], framing: Framing) -> bytes:
    """Unlike ISA-L's own call for this, it always gives the same bytes."""
    data, envelope = chunk.reshape(-1).view(np.uint8), _ENVELOPES[framing]
    deflated = deflate_bytes(data, np.empty(room_for(len(data)), np.uint8))
    checksum = deflated.crc if framing == "gzip" else isal_zlib.adler32(data.data)
    trailer = envelope.trailer(checksum, len(data))
    return b"".join([envelope.header, deflated.data, _LAST_BLOCK, trailer])


def stream_encoder(
    file: BinaryIO,
    start: bytes,
    strides: Strides,
    resources: Resources,
    end: bytes = b"",
    framing: Framing = "gzip",
) -> Encoder:
    """Writes one stream, which holds `start`, the voxels and `end`. It closes the file."""
    framer = StreamFramer(file, framing, start, end)
    codec = GzipBlocks(strides) if framing == "gzip" else _ZlibBlocks(strides, "zlib blocks")
    return Encoder(RunChunker([strides.block_bytes]), codec, framer, resources)


class _ZlibBlocks(GzipBlocks):
    """The same blocks with zlib's checksum, Adler-32, in place of the CRC."""

    def compress(self, chunk: Bytes, room: Bytes) -> Encoded:
        return super().compress(chunk, room)._replace(crc=isal_zlib.adler32(chunk.data))


class StreamFramer:
    """Frames deflated blocks as one gzip member or one zlib stream, between `start` and `end`."""

    def __init__(
        self, file: BinaryIO, framing: Framing, start: bytes = b"", end: bytes = b""
    ) -> None:
        self._file, self._envelope, self._end = file, _ENVELOPES[framing], end
        self._sum, self._length = self._envelope.checksum(b""), 0
        self.write(self._envelope.header)
        self._append_bytes(start)

    def write(self, data: bytes | memoryview) -> None:
        """All of the stream passes through here, so that a format can wrap each piece of it."""
        self._file.write(data)

    def append(self, place: None, parts: Iterable[Encoded]) -> None:
        for part in parts:
            self.write(part.data)
            self._sum = self._envelope.combine(self._sum, part.crc, part.length)
            self._length += part.length

    def end_stream(self) -> None:
        self._append_bytes(self._end)
        self.write(_LAST_BLOCK + self._envelope.trailer(self._sum, self._length))

    def finish(self) -> None:
        self.end_stream()
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _append_bytes(self, data: bytes) -> None:
        if data:
            room = np.empty(room_for(len(data)), np.uint8)
            deflated = deflate_bytes(np.frombuffer(data, np.uint8), room)
            self.append(None, [deflated._replace(crc=self._envelope.checksum(data))])
