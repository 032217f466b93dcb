"""Zarr 3's shard file: chunks one after another, then an offset and a length for each."""

import io
import math
from pathlib import Path

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from resample_cli.formats.ome_zarr.codecs import Json

ABSENT = 2**64 - 1
LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
INDEX_CODECS: list[Json] = [LITTLE_ENDIAN, {"name": "crc32c"}]
_CRC_BYTES = 4


def empty_index(count: int) -> NDArray[np.uint64]:
    return np.full((count, 2), ABSENT, "<u8")


def encode_index(index: NDArray[np.uint64]) -> bytes:
    entries = index.tobytes()
    return entries + int(google_crc32c.value(entries)).to_bytes(_CRC_BYTES, "little")


def read_index(path: Path, grid: tuple[int, ...]) -> NDArray[np.uint64]:
    """The entry of each chunk in a shard of `grid` chunks. A missing shard has none present."""
    size = 16 * math.prod(grid) + _CRC_BYTES
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, io.SEEK_END) - size))
            stored = file.read()
    except FileNotFoundError:
        return empty_index(math.prod(grid)).reshape(*grid, 2)
    index = np.frombuffer(stored[:-_CRC_BYTES].ljust(size - _CRC_BYTES), "<u8")
    if encode_index(index) != stored:
        raise ValueError("its index fails its checksum")
    return index.reshape(*grid, 2)
