"""Content that can only be decoded from its start."""

import io
import math
from collections import deque
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError

Pieces = Generator[bytes | memoryview, None, None]

PIECE_BYTES = 512 << 10
# Deflate spends at least 2 bits on 258 bytes.
MOST_INFLATION = 1032
# Sharing one gzip member among threads takes more work in all, which fewer would not make up for.
LEAST_INFLATING_THREADS = 4

_AHEAD_BYTES = 4 << 20


class ForwardStream(io.RawIOBase):
    """Decoded bytes that come in order. A subclass has `readinto` and `tell`."""

    encoding = ""  # Its name in messages.
    expansion = math.inf  # A byte of the file stands for at most this many.

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET or offset < self.tell():
            raise io.UnsupportedOperation("an encoded stream is read in order")
        scratch = memoryview(bytearray(min(offset - self.tell(), PIECE_BYTES)))
        while offset > self.tell() and self.readinto(scratch[: offset - self.tell()]):
            pass
        return self.tell()

    def verify(self) -> None:
        """Read to the end, since a checksum follows its data."""
        scratch = bytearray(64 << 10)
        while self.readinto(scratch):
            pass


class PieceStream(ForwardStream):
    """The bytes that a generator gives."""

    def __init__(self, pieces: Pieces, encoding: str, expansion: float) -> None:
        self.encoding, self.expansion = encoding, expansion
        self._pieces = filter(None, pieces)
        self._left = memoryview(b"")
        self._position = 0

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        count = _copy_start(self._left, buffer)
        self._left = self._left[count:]
        self._position += count
        return count

    def tell(self) -> int:
        return self._position


class ReadAhead(ForwardStream):
    """A stream of which some was decoded early, while there was nothing else to do."""

    def __init__(
        self, content: ForwardStream, most_bytes: int, goes_on: Callable[[], bool]
    ) -> None:
        self._content, self._held = content, deque[memoryview]()
        while (len(self._held) + 1) * _AHEAD_BYTES <= most_bytes and goes_on():
            piece = np.empty(_AHEAD_BYTES, np.uint8).data
            if not (count := content.readinto(piece)):
                break
            self._held.append(piece[:count])

    def readinto(self, buffer: Any) -> int | None:
        if not self._held:
            return self._content.readinto(buffer)
        count = _copy_start(piece := self._held.popleft(), buffer)
        if count < len(piece):
            self._held.appendleft(piece[count:])
        return count

    def tell(self) -> int:
        return self._content.tell() - sum(map(len, self._held))

    def verify(self) -> None:
        self._held.clear()
        self._content.verify()

    def close(self) -> None:
        self._content.close()
        super().close()


def _copy_start(piece: memoryview, buffer: Any) -> int:
    """Gives the count of bytes that fitted. Unlike a memoryview, NumPy copies without the GIL."""
    count = min(len(buffer), len(piece))
    np.frombuffer(buffer, np.uint8)[:count] = piece[:count]
    return count


def damage(encoding: str, cause: object = None) -> ResampleError:
    """Without a cause, the data is cut short."""
    fault = "cut short" if cause is None else f"damaged ({cause})"
    return ResampleError(f"its {encoding} data is {fault}; copy or download it again.")
