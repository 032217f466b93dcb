"""The codecs that other libraries provide. Each library is imported when it is first needed."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from resample_cli.codecs.chunks import Bytes, Encoded, Packing

# In ISA-L, level 1 saves about 3% of the time and is up to 4% larger; level 0 is a quarter larger.
DEFLATE_LEVEL = 2
ZSTD_LEVEL, BLOSC_LEVEL = 1, 5
ZLIB_HEADER = b"\x78\x9c"


class Compressor(NamedTuple):
    """A codec that is one call of a library, and finds its own memory."""

    function: Callable[[NDArray[Any]], bytes]
    packing: Packing | None = None

    def room_for(self, length: int) -> int:
        return 0

    def compress(self, chunk: NDArray[Any], room: Bytes) -> Encoded:
        return Encoded(self.function(chunk))


def _plain(chunk: NDArray[Any]) -> bytes:
    return chunk.tobytes()


def _zlib(chunk: NDArray[Any]) -> bytes:
    from resample_cli.codecs.framing import as_one_stream

    return as_one_stream(chunk, "zlib")


def _gzip(chunk: NDArray[Any]) -> bytes:
    from resample_cli.codecs.framing import as_one_stream

    return as_one_stream(chunk, "gzip")


def _lzw(chunk: NDArray[Any]) -> bytes:
    import imagecodecs

    return bytes(imagecodecs.lzw_encode(chunk.tobytes()))


def _zstd(chunk: NDArray[Any]) -> bytes:
    import imagecodecs

    return bytes(imagecodecs.zstd_encode(chunk.tobytes(), level=ZSTD_LEVEL))


def _zstd_with_checksum(chunk: NDArray[Any]) -> bytes:
    from numcodecs import zstd

    return bytes(zstd.compress(chunk, ZSTD_LEVEL, True))


def _blosc(chunk: NDArray[Any]) -> bytes:
    from numcodecs import blosc

    return bytes(blosc.compress(chunk, b"lz4", BLOSC_LEVEL, blosc.BITSHUFFLE))


PLAIN = Compressor(_plain)
ZLIB = Compressor(_zlib, "zlib")
GZIP = Compressor(_gzip, "gzip")
LZW = Compressor(_lzw)
ZSTD = Compressor(_zstd, "zstd")
ZSTD_WITH_CHECKSUM = Compressor(_zstd_with_checksum, "zstd with checksum")
BLOSC = Compressor(_blosc)
