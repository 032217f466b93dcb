"""Content that can only be decoded from its start, and the lesser encodings that are so."""

import io
import math
from collections import deque
from collections.abc import Callable, Generator
from typing import Any, BinaryIO

import numpy as np
from isal import igzip_lib

from resample_cli.core.errors import ResampleError

Pieces = Generator[bytes, None, None]

PIECE_BYTES = 512 << 10
# Deflate spends at least 2 bits on 258 bytes.
MOST_INFLATION = 1032
# Sharing one gzip member among threads takes more work in all, which fewer would not make up for.
LEAST_INFLATING_THREADS = 4

_AHEAD_BYTES = 4 << 20
_TEXT_BYTES = 64 << 10
_LONGEST_NUMBER = 1024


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
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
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
        count = min(len(buffer), len(piece := self._held.popleft()))
        # Unlike a memoryview, NumPy copies without the GIL.
        np.frombuffer(buffer, np.uint8)[:count] = piece[:count]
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


def damage(encoding: str, cause: object = None) -> ResampleError:
    """Without a cause, the data is cut short."""
    fault = "cut short" if cause is None else f"damaged ({cause})"
    return ResampleError(f"its {encoding} data is {fault}; copy or download it again.")


def zlib_stream(file: BinaryIO) -> ForwardStream:
    def pieces() -> Pieces:
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
        while not inflater.eof:
            data = file.read(PIECE_BYTES) if inflater.needs_input else b""
            try:
                piece = inflater.decompress(data, PIECE_BYTES)
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                raise damage("zlib", error) from None
            if inflater.needs_input and not (data or piece or inflater.eof):
                raise damage("zlib")
            yield piece

    return PieceStream(pieces(), "zlib", MOST_INFLATION)


def bzip2_stream(file: BinaryIO) -> ForwardStream:
    import bz2

    def pieces() -> Pieces:
        try:
            with bz2.BZ2File(file) as content:
                while piece := content.read(PIECE_BYTES):
                    yield piece
        except EOFError:
            raise damage("bzip2") from None
        except OSError as error:
            if error.errno:
                raise
            raise damage("bzip2", error) from None

    # A block holds up to 46 MB of one repeated byte, and then takes about 30 bytes.
    return PieceStream(pieces(), "bzip2", 2e6)


def hex_stream(file: BinaryIO, nbytes: int) -> ForwardStream:
    """Whatever follows the first `nbytes` is passed over."""

    def pieces() -> Pieces:
        digits, left = b"", 2 * nbytes
        while left and (text := file.read(PIECE_BYTES)):
            digits = (digits + b"".join(text.split()))[:left]
            even = len(digits) // 2 * 2
            try:
                yield bytes.fromhex(digits[:even].decode("ascii"))
            except ValueError:
                raise damage("hex", "it holds other signs than digits") from None
            digits, left = digits[even:], left - even

    return PieceStream(pieces(), "hex", 0.5)


def text_stream(file: BinaryIO, dtype: np.dtype[Any], count: int) -> ForwardStream:
    """The first `count` numbers that are written out in a file, as an array's bytes."""

    def pieces() -> Pieces:
        unfinished, left = b"", count
        while left and ((text := file.read(_TEXT_BYTES)) or unfinished):
            joined = (unfinished + text).replace(b",", b" ")
            words = joined.split()
            unfinished = words.pop() if text and not joined[-1:].isspace() else b""
            if len(unfinished) > _LONGEST_NUMBER:
                raise damage("text", "it is no list of numbers")
            yield _parsed(words[:left], dtype)
            left -= min(left, len(words))

    return PieceStream(pieces(), "text", dtype.itemsize)


def _parsed(words: list[bytes], dtype: np.dtype[Any]) -> bytes:
    try:
        with np.errstate(over="ignore"):
            return np.array([*map(float if dtype.kind == "f" else _whole, words)], dtype).tobytes()
    except (ValueError, OverflowError):
        raise damage("text", f"a word in it is no {dtype.name}") from None


def _whole(word: bytes) -> int:
    """Some programs write a large integer as 1e+06."""
    if word.lstrip(b"+-").isdigit():
        return int(word)
    if not float(word).is_integer():
        raise ValueError(word)
    return int(float(word))
