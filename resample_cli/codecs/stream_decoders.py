"""The encodings other than gzip that are read as a stream: zlib, bzip2, hex and text."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from isal import igzip_lib

from resample_cli.codecs.streams import (
    MOST_INFLATION,
    PIECE_BYTES,
    ForwardStream,
    Pieces,
    PieceStream,
    damage,
)

_TEXT_BYTES = 64 << 10
_LONGEST_NUMBER = 1024


def zlib_pieces(stored: Iterator[bytes], piece_bytes: int = PIECE_BYTES) -> Pieces:
    """The content of a zlib stream that comes in parts. Those after its end are not taken."""
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    while not inflater.eof:
        # After a full piece the inflater may have more to give, so it is first called with nothing.
        wants_data = inflater.needs_input
        data = next(stored, b"") if wants_data else b""
        try:
            piece = inflater.decompress(data, piece_bytes)
        except igzip_lib.IsalError as error:  # type: ignore[misc]
            raise damage("zlib", error) from None
        if wants_data and not (data or piece or inflater.eof):
            raise damage("zlib")
        yield piece


def zlib_stream(stored: Iterator[bytes]) -> ForwardStream:
    return PieceStream(zlib_pieces(stored), "zlib", MOST_INFLATION)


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
