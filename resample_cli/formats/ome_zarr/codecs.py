"""The compressors of an output's chunks, as Zarr's metadata names them and as functions."""

from typing import Any

import numpy as np

from resample_cli.codecs import compressors
from resample_cli.codecs.chunks import Codec
from resample_cli.core.errors import ResampleError
from resample_cli.formats.ome_zarr.documents import Json, without

_BIT_SHUFFLE = 2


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


def in_zarr_2(compressor: Json) -> Json:
    """An answer of `compressor_for`, as numcodecs spells it."""
    # A zstd frame shows by itself that it has a checksum, and older readers refuse that key.
    kept = without(compressor["configuration"], "typesize", "checksum")
    shuffle = {"shuffle": _BIT_SHUFFLE} if "shuffle" in kept else {}
    return {"id": compressor["name"]} | kept | shuffle


def codec_of(compressor: Json | None) -> Codec:
    """For an answer of `compressor_for`."""
    named = {
        "blosc": compressors.BLOSC,
        "zstd": compressors.ZSTD_WITH_CHECKSUM,
        "gzip": compressors.GZIP,
    }
    return named[compressor["name"]] if compressor else compressors.PLAIN
