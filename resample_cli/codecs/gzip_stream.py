"""Reading gzip, which is inflated once and in order.

isal's `_GzipReader` is what its own igzip modules stand on. It is used directly because it alone
works in the caller's buffer, and releases the GIL once for a whole block.
"""

import io
from typing import Any, BinaryIO, cast

from isal import isal_zlib

from resample_cli.codecs.streams import MOST_INFLATION, PIECE_BYTES, ForwardStream, damage

MAGIC = b"\x1f\x8b\x08"
PLAIN_HEADER = MAGIC + bytes(6) + b"\xff"  # It states no name, no time and no operating system.

# zlib's interface takes the kind of header and trailer from the size of the window.
_GZIP_WINDOW = 31


class _Padded(io.RawIOBase):
    """A file, and then a header's worth of bytes that are no gzip.

    ISA-L takes foreign bytes for a cut member if they are fewer than a header's. With these behind
    them, it reports foreign bytes exactly when the last member is whole.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._padding = io.BytesIO(b"\xff" * len(PLAIN_HEADER))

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
        member = isal_zlib.decompressobj(_GZIP_WINDOW)
        parts.append(member.decompress(data))
        if not member.eof:
            raise ValueError("it is cut short")
        data = member.unused_data.lstrip(b"\0")
    return b"".join(parts)
