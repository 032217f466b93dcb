"""The compressors of chunks, as Zarr's metadata names them and as functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from isal import isal_zlib
from numcodecs import blosc, zstd

from resample_cli.codecs import compressors
from resample_cli.codecs.chunks import Codec
from resample_cli.core.errors import ResampleError

Json = dict[str, Any]

_BLOSC_HEADER_BYTES = 16


def compressor_for(choice: str | None, dtype: np.dtype[Any]) -> Json | None:
    """The codec that --compress names."""
    if choice is None:
        # On scans, over twice as fast as zstd both ways, and no larger for 16-bit data.
        settings = {
            "cname": "lz4",
            "clevel": compressors.BLOSC_LEVEL,
            "shuffle": "bitshuffle",
            "blocksize": 0,
        }
        return {"name": "blosc", "configuration": settings | {"typesize": dtype.itemsize}}
    if choice == "zstd":
        return {
            "name": "zstd",
            "configuration": {"level": compressors.ZSTD_LEVEL, "checksum": True},
        }
    if choice == "deflate":
        return {"name": "gzip", "configuration": {"level": compressors.DEFLATE_LEVEL}}
    if choice == "none":
        return None
    raise ResampleError(f"OME-Zarr has no {choice}; use --compress zstd, deflate or none.")


def codec_of(compressor: Json | None) -> Codec:
    """For an answer of `compressor_for`."""
    named = {
        "blosc": compressors.BLOSC,
        "zstd": compressors.ZSTD_WITH_CHECKSUM,
        "gzip": compressors.GZIP,
    }
    return named[compressor["name"]] if compressor else compressors.PLAIN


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
    "gzip": lambda data: isal_zlib.decompress(data, compressors.GZIP_WINDOW),
    "zlib": isal_zlib.decompress,
}
