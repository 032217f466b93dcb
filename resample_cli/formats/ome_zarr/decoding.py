"""From a chunk's bytes to its voxels. Whatever does not decode whole raises, with any codec.

The zarr library parses the codecs. Its own pipeline is not used: it hands a cut chunk to blosc,
and keeps neither to the job's threads nor to its memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from isal import isal_zlib
from numcodecs import blosc, zstd
from numcodecs.compat import ensure_bytes, ensure_contiguous_ndarray
from numpy.typing import NDArray
from zarr.abc.codec import ArrayArrayCodec, BytesBytesCodec
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec
from zarr.core.array_spec import ArrayConfig, ArraySpec
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.dtype import UInt64

from resample_cli.codecs.gzip_stream import inflated
from resample_cli.core import boxes
from resample_cli.formats.ome_zarr import shards
from resample_cli.formats.ome_zarr.chunking import cells

Decode = Callable[[bytes], NDArray[Any]]
_Step = Callable[[Any], Any]

_BLOSC_HEADER_BYTES = 16


def coding_of(array: zarr.Array[Any]) -> tuple[ShardCoding | None, Decode]:
    """How chunks lie in the array's files, if a file has several, and how one is decoded."""
    metadata: Any = array.metadata
    if metadata.zarr_format == 2:
        codecs = filter(None, [*(metadata.filters or ()), metadata.compressor])
        as_array = partial(_as_array, array.dtype, array.chunks, metadata.order)
        return None, _undoing([as_array, *(_unpacker(c.codec_id) or c.decode for c in codecs)])
    config, prototype = ArrayConfig.from_dict({}), default_buffer_prototype()
    shape = array.shards or array.chunks
    spec = ArraySpec(shape, metadata.data_type, metadata.fill_value, config, prototype)
    if array.shards:
        sharding = ShardCoding(metadata.codecs[0], spec)
        return sharding, sharding.decode_chunk
    return None, _decoder(metadata.codecs, spec)


class ShardCoding:
    """The chunks of a shard, and the index that says where each lies."""

    def __init__(self, codec: ShardingCodec, spec: ArraySpec) -> None:
        self._spec, self._chunk = spec, codec.chunk_shape
        self.shape = spec.shape
        self.grid = boxes.block_counts(spec.shape, codec.chunk_shape)
        self.decode_chunk = _decoder(codec.codecs, replace(spec, shape=codec.chunk_shape))
        index_spec = replace(spec, shape=(*self.grid, 2), dtype=UInt64(), fill_value=shards.ABSENT)
        self.decode_index = _decoder(codec.index_codecs, index_spec)
        size = 16 * math.prod(self.grid)
        for each in codec.index_codecs:
            size = each.compute_encoded_size(size, index_spec)
        is_first = _settings(codec)["index_location"] == "start"
        self.index_span = slice(0, size) if is_first else slice(-size, None)

    def decode_whole(self, data: bytes) -> NDArray[Any]:
        """For a shard that lies inside another, or behind a further codec."""
        index = self.decode_index(data[self.index_span])
        out = np.full(self.shape, self._spec.fill_value, self._spec.dtype.to_native_dtype())
        for place, box in cells(boxes.whole(self.shape), self._chunk):
            if (span := shards.span_of(index[place])) is not None:
                out[boxes.slices(box)] = self.decode_chunk(shards.exactly(data, span))
        return out


def _decoder(codecs: Sequence[Any], spec: ArraySpec) -> Decode:
    steps = []
    for codec in codecs:
        steps.append(_step(codec, spec))
        spec = codec.resolve_metadata(spec)
    return _undoing(steps)


def _undoing(steps: Sequence[_Step]) -> Decode:
    """The steps are listed as their codecs are, in the order of writing."""

    def decode(data: Any) -> NDArray[Any]:
        for step in reversed(steps):
            data = step(data)
        return np.asarray(data)

    return decode


def _step(codec: Any, spec: ArraySpec) -> _Step:
    if isinstance(codec, ShardingCodec):
        return ShardCoding(codec, spec).decode_whole
    if isinstance(codec, BytesCodec):
        is_big = _settings(codec).get("endian") == "big"
        dtype = spec.dtype.to_native_dtype().newbyteorder(">" if is_big else "<")
        return partial(_as_array, dtype, spec.shape, "C")
    if isinstance(codec, Crc32cCodec):
        return shards.without_checksum
    name = codec.to_dict()["name"].removeprefix("numcodecs.")
    return _unpacker(name) or partial(_decode_by_library, codec, spec)


def _settings(codec: Any) -> dict[str, Any]:
    return dict(codec.to_dict().get("configuration", {}))


def _as_array(dtype: np.dtype[Any], shape: tuple[int, ...], order: Any, data: Any) -> NDArray[Any]:
    flat, due = ensure_contiguous_ndarray(data), math.prod(shape) * dtype.itemsize
    if flat.nbytes != due:
        raise ValueError(f"it holds {flat.nbytes:,} bytes, not {due:,}")
    return np.reshape(flat.view(dtype), shape, order=order)


def _decode_by_library(codec: Any, spec: ArraySpec, data: Any) -> Any:
    if isinstance(codec, ArrayArrayCodec):
        stored: Any = spec.prototype.nd_buffer.from_numpy_array(data)
    else:
        stored = spec.prototype.buffer.from_bytes(data)
    (decoded,) = sync(codec.decode([(stored, spec)]))
    return decoded.to_bytes() if isinstance(codec, BytesBytesCodec) else decoded.as_numpy_array()


def _unpacker(name: str) -> _Step | None:
    unpack = _UNPACKERS.get(name)
    return unpack and (lambda data: unpack(ensure_bytes(data)))


def _decode_blosc(data: bytes) -> bytes:
    # Blosc trusts the length in its header, and would read past the end of a cut chunk.
    if len(data) < _BLOSC_HEADER_BYTES or len(data) < int.from_bytes(data[12:16], "little"):
        raise ValueError("it is cut short")
    return bytes(blosc.decompress(data))


# The usual codecs from bytes to bytes, by the names of both Zarr 2 and Zarr 3.
_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    "blosc": _decode_blosc,
    "zstd": zstd.decompress,
    "gzip": inflated,
    "zlib": isal_zlib.decompress,
}
