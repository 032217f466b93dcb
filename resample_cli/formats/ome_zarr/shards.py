"""Zarr 3's shard file: chunks one after another, then an offset and a length for each."""

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from resample_cli.formats.ome_zarr.documents import Json

ABSENT = 2**64 - 1
LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
INDEX_CODECS: list[Json] = [LITTLE_ENDIAN, {"name": "crc32c"}]
_CRC_BYTES = 4


def empty_index(counts: tuple[int, ...]) -> NDArray[np.uint64]:
    return np.full((*counts, 2), ABSENT, "<u8")


def encode_index(index: NDArray[np.uint64]) -> bytes:
    entries = index.tobytes()
    return entries + _checksum(entries)


def without_checksum(data: bytes) -> bytes:
    content = data[:-_CRC_BYTES]
    if _checksum(content) != data[-_CRC_BYTES:]:
        raise ValueError("it fails its checksum")
    return content


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(_CRC_BYTES, "little")


def span_of(entry: NDArray[np.uint64]) -> slice | None:
    """Where a chunk lies in its shard, or None if it is left out."""
    offset, length = entry.tolist()
    return None if offset == length == ABSENT else slice(offset, offset + length)


def exactly(data: bytes, span: slice, offset: int = 0) -> bytes:
    """A span of a shard, of which `data` is the part from `offset` on."""
    if span.stop > offset + len(data):
        raise ValueError("it is cut short")
    return data[span.start - offset : span.stop - offset]
