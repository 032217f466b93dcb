"""The compressors of chunks, as Zarr's metadata names them and as functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from isal import isal_zlib
from numcodecs import blosc, zstd
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError

Json = dict[str, Any]

_GZIP_WINDOW = 31
_BLOSC_HEADER_BYTES = 16


def compressor_for(choice: str | None, dtype: np.dtype[Any]) -> Json | None:
    """The codec that --compress names."""
    if choice is None:
        # On scans, over twice as fast as zstd both ways, and no larger for 16-bit data.
        settings = {"cname": "lz4", "clevel": 5, "shuffle": "bitshuffle", "blocksize": 0}
        return {"name": "blosc", "configuration": settings | {"typesize": dtype.itemsize}}
    if choice == "zstd":
        return {"name": "zstd", "configuration": {"level": 1, "checksum": True}}
    if choice == "deflate":
        return {"name": "gzip", "configuration": {"level": 2}}
    if choice == "none":
        return None
    raise ResampleError(f"OME-Zarr has no {choice}; use --compress zstd, deflate or none.")


def encode(chunk: NDArray[Any], compressor: Json | None) -> bytes:
    """Compress a C-contiguous chunk with a codec from `compressor_for`."""
    if compressor is None:
        return chunk.tobytes()
    name, settings = compressor["name"], compressor["configuration"]
    if name == "gzip":
        return isal_zlib.compress(chunk.data, settings["level"], _GZIP_WINDOW)
    if name == "zstd":
        return bytes(zstd.compress(chunk, settings["level"], settings["checksum"]))
    cname = settings["cname"].encode()
    return bytes(blosc.compress(chunk, cname, settings["clevel"], blosc.BITSHUFFLE))


def _decode_blosc(data: bytes) -> bytes:
    # Blosc trusts the length in its header, and would read past the end of a cut chunk.
    if len(data) < _BLOSC_HEADER_BYTES or len(data) < int.from_bytes(data[12:16], "little"):
        raise ValueError("it is cut short")
    return bytes(blosc.decompress(data))


# By the names of both Zarr 2 and Zarr 3.
DECODERS: dict[str | None, Callable[[bytes], bytes]] = {
    None: bytes,
    "blosc": _decode_blosc,
    "zstd": zstd.decompress,
    "gzip": lambda data: isal_zlib.decompress(data, _GZIP_WINDOW),
    "zlib": isal_zlib.decompress,
}
