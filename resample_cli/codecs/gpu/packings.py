"""From what nvCOMP gives for a chunk, a gzip member or a zstd frame, to what each codec stores."""

import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from resample_cli.codecs import compressors
from resample_cli.codecs.chunks import Codec, Encoded, Packing
from resample_cli.codecs.deflating import deflate_bytes, room_for
from resample_cli.codecs.gpu.nvcomp import Name

# A chunk's compressed bytes are followed by this many spare ones, for its ending to grow into.
SPARE_BYTES = 1024

_HEADER_BYTES, _TRAILER_BYTES = 10, 8
# nvCOMP deflates pieces of this size apart, and ends each but the last with an empty block.
_PIECE_BYTES = 32 << 10
_EMPTY_BLOCK = b"\x00\x00\xff\xff"
_ZSTD_FLAGS, _ZSTD_HAS_CHECKSUM = 4, 0b100


class GpuResult(NamedTuple):
    """nvCOMP's result for a chunk of `length` bytes, at the start of `room`."""

    room: memoryview
    size: int
    length: int
    checksum: int


class GpuPacking(NamedTuple):
    """How a GPU makes a codec's bytes."""

    format: Name
    checksum: str | None  # The kernel that computes the one which nvCOMP does not.
    finish: Callable[[GpuResult], Encoded]
    rival: Codec  # This is what the CPU would make of a sample.


def _as_it_is(chunk: GpuResult) -> Encoded:
    return Encoded(chunk.room[: chunk.size])


def _as_zlib(chunk: GpuResult) -> Encoded:
    start, end = _HEADER_BYTES - 2, chunk.size - _TRAILER_BYTES
    chunk.room[start:_HEADER_BYTES] = compressors.ZLIB_HEADER
    struct.pack_into(">I", chunk.room, end, chunk.checksum)
    return Encoded(chunk.room[start : end + 4])


def _with_checksum(chunk: GpuResult) -> Encoded:
    chunk.room[_ZSTD_FLAGS] |= _ZSTD_HAS_CHECKSUM
    struct.pack_into("<I", chunk.room, chunk.size, chunk.checksum)
    return Encoded(chunk.room[: chunk.size + 4])


def _as_gzip_blocks(chunk: GpuResult) -> Encoded:
    """The last piece is marked as final and ends within a byte, so the CPU deflates it again."""
    end = chunk.size - _TRAILER_BYTES
    (crc,) = struct.unpack_from("<I", chunk.room, end)
    start, piece = _last_piece(chunk.room[:end], chunk.length)
    again = deflate_bytes(np.frombuffer(piece, np.uint8), np.empty(room_for(len(piece)), np.uint8))
    end = start + len(again.data)
    if end > len(chunk.room):
        return Encoded(b"".join([chunk.room[_HEADER_BYTES:start], again.data]), chunk.length, crc)
    chunk.room[start:end] = again.data
    return Encoded(chunk.room[_HEADER_BYTES:end], chunk.length, crc)


def _as_zlib_blocks(chunk: GpuResult) -> Encoded:
    return _as_gzip_blocks(chunk)._replace(crc=chunk.checksum)


def _last_piece(member: memoryview, length: int) -> tuple[int, bytes]:
    """Where it starts, and its content. Data can look like an empty block, so this is checked."""
    near = max(len(member) - room_for(_PIECE_BYTES), _HEADER_BYTES)
    if (found := bytes(member[near:]).rfind(_EMPTY_BLOCK)) >= 0:
        start = near + found + len(_EMPTY_BLOCK)
        with suppress(zlib.error):
            piece = zlib.decompress(member[start:], -zlib.MAX_WBITS, _PIECE_BYTES + 1)
            if len(piece) == (length - 1) % _PIECE_BYTES + 1:
                return start, piece
    return _HEADER_BYTES, zlib.decompress(member[_HEADER_BYTES:], -zlib.MAX_WBITS)


PACKINGS: dict[Packing, GpuPacking] = {
    "gzip": GpuPacking("Gzip", None, _as_it_is, compressors.GZIP),
    "zlib": GpuPacking("Gzip", "adler32", _as_zlib, compressors.GZIP),
    "gzip blocks": GpuPacking("Gzip", None, _as_gzip_blocks, compressors.GZIP),
    "zlib blocks": GpuPacking("Gzip", "adler32", _as_zlib_blocks, compressors.GZIP),
    "zstd": GpuPacking("Zstd", None, _as_it_is, compressors.ZSTD),
    "zstd with checksum": GpuPacking("Zstd", "xxh64", _with_checksum, compressors.ZSTD),
}
