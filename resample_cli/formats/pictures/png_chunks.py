"""The frame of a PNG file: named chunks, each with a length and a checksum."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from isal import isal_zlib

from resample_cli.formats.library_errors import damaged

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER = struct.Struct(">IIBBBBB")  # It has width, height, bits, colour type, 0, 0 and interlacing.
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # The key is the number of samples.
INDEXED = 3
# PNG has no mark for labels without a palette, so this text serves as one.
LABELS_TEXT = b"Content\0labels"
# libpng, which most programs read with, takes no longer side.
LONGEST_SIDE = 1_000_000

_HEAD = struct.Struct(">I4s")
_CRC_BYTES = 4
_READ_BYTES = 256 << 10


def framed(name: bytes, data: bytes | memoryview) -> bytes:
    crc = isal_zlib.crc32(data, isal_zlib.crc32(name))
    return b"".join((_HEAD.pack(len(data), name), data, crc.to_bytes(_CRC_BYTES)))


class PngChunk(NamedTuple):
    """Where a chunk's data lies in a file."""

    name: bytes
    span: range

    def parts(self, file: io.FileIO) -> Iterator[bytes]:
        """The data, a little at a time. Its checksum is tested after the last part."""
        crc = isal_zlib.crc32(self.name)
        for start in self.span[::_READ_BYTES]:
            part = os.pread(file.fileno(), min(_READ_BYTES, self.span.stop - start), start)
            crc = isal_zlib.crc32(part, crc)
            yield part
        if os.pread(file.fileno(), _CRC_BYTES, self.span.stop) != crc.to_bytes(_CRC_BYTES):
            raise damaged("a checksum is wrong")

    def data(self, file: io.FileIO) -> bytes:
        return b"".join(self.parts(file))


def chunks_of(file: io.FileIO) -> Iterator[PngChunk]:
    """All but the last, whose presence shows that the file is whole."""
    position = len(SIGNATURE)
    while len(head := os.pread(file.fileno(), _HEAD.size, position)) == _HEAD.size:
        length, name = _HEAD.unpack(head)
        if not name.isalpha():
            break
        start = position + _HEAD.size
        chunk = PngChunk(name, range(start, start + length))
        if name == b"IEND":
            chunk.data(file)
            return
        yield chunk
        position = start + length + _CRC_BYTES
    raise damaged("it has no end mark")
