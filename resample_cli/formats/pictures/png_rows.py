"""A PNG's rows, decoded in bands from top to bottom.

The libraries decode only whole files, and change what they find: Pillow cuts 16-bit colour to 8
bits and gives zeros for missing rows, and imagecodecs expands palettes. So the data is inflated
here, and each band goes to imagecodecs as a small PNG of a plain kind, to have its filters undone.
"""

from __future__ import annotations

import io
import zlib

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.stream_decoders import zlib_stream
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.pictures.png_chunks import (
    COLOUR_TYPES,
    HEADER,
    SIGNATURE,
    chunks_of,
    framed,
)


class InflatedRows:
    """The content of a PNG's data chunks, which are one zlib stream."""

    def __init__(self, file: io.FileIO) -> None:
        chunks = (chunk for chunk in chunks_of(file) if chunk.name == b"IDAT")
        self._parts = (part for chunk in chunks for part in chunk.parts(file))
        self._content = zlib_stream(self._parts)

    def take(self, length: int) -> bytearray:
        data = bytearray(length)
        left = memoryview(data)
        while left:
            if not (count := self._content.readinto(left)):
                raise damaged("it has fewer rows than its header says")
            left = left[count:]
        return data

    def verify(self) -> None:
        """The last chunk's own checksum follows that of the stream."""
        self._content.verify()
        for _ in self._parts:
            pass


def unfiltered(filtered: bytearray, above: bytes, pixel_bytes: int) -> NDArray[np.uint8]:
    """The bytes of rows that each start with a filter's number, given the plain row above them."""
    rows = 1 + len(filtered) // (len(above) + 1)
    sample_bytes = 2 if pixel_bytes > 4 else 1
    kind = (8 * sample_bytes, COLOUR_TYPES[pixel_bytes // sample_bytes])
    header = HEADER.pack(len(above) // pixel_bytes, rows, *kind, 0, 0, 0)
    stored = zlib.compress(b"\0" + above + filtered, level=0)
    chunks = (framed(b"IHDR", header), framed(b"IDAT", stored), framed(b"IEND", b""))
    samples = imagecodecs.png_decode(b"".join((SIGNATURE, *chunks)))
    return samples.astype(f">u{sample_bytes}", copy=False).view(np.uint8).reshape(rows, -1)[1:]
