"""The bytes of a flat HDF5 dataset, in order.

HDF5 inflates on one thread with zlib, which would be most of a job, so plain deflated chunks are
read from the file here, and inflated by ISA-L on all threads.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import h5py  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from resample_cli.codecs.stream_decoders import zlib_pieces
from resample_cli.codecs.streams import Pieces
from resample_cli.core.errors import ResampleError
from resample_cli.transforms.whole_files import CUT_SHORT

_PIECE_BYTES = 256 << 10


class _EncodedChunk(NamedTuple):
    """Where a chunk lies. The last one of a dataset is padded to the full length."""

    path: Path
    offset: int
    stored_bytes: int
    length: int
    is_deflated: bool


def byte_runs(dataset: h5py.Dataset, most_bytes: int, threads: int) -> Pieces:
    """The pieces hold at least the dataset's bytes, and may go on with padding."""
    filters = dataset.id.get_create_plist()
    codes = [filters.get_filter(index)[0] for index in range(filters.get_nfilters())]
    if codes != [h5py.h5z.FILTER_DEFLATE]:
        step = max(1, most_bytes // 2 // dataset.dtype.itemsize)
        for start in range(0, len(dataset), step):
            yield dataset[start : start + step].view(np.uint8).data
        return
    chunks = _chunks_of(dataset)
    # The caller still holds one chunk while the others are inflated.
    ahead = min(threads + 1, most_bytes // chunks[0].length - 1)
    if ahead < 1:
        for chunk in chunks:
            yield from _pieces(chunk, max(1, min(_PIECE_BYTES, most_bytes // 4)))
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[bytes | memoryview]]] = deque()
        for chunk in chunks:
            pending.append(pool.submit(list, _pieces(chunk, _PIECE_BYTES)))
            if len(pending) > ahead:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _chunks_of(dataset: h5py.Dataset) -> list[_EncodedChunk]:
    (count,) = dataset.chunks
    path, length = Path(dataset.file.filename), count * dataset.dtype.itemsize
    found: list[h5py.h5d.StoreInfo] = []
    dataset.id.chunk_iter(found.append)
    found.sort()
    starts = range(0, len(dataset), count)
    if len(found) != len(starts) or [each.chunk_offset[0] for each in found] != list(starts):
        raise ResampleError(f"a part of its field was never written, {CUT_SHORT}")
    return [
        _EncodedChunk(path, each.byte_offset, each.size, length, not each.filter_mask)
        for each in found
    ]


def _pieces(chunk: _EncodedChunk, piece_bytes: int) -> Pieces:
    pieces = _stored_pieces(chunk, piece_bytes)
    total = 0
    for piece in zlib_pieces(pieces, piece_bytes) if chunk.is_deflated else pieces:
        total += len(piece)
        if total > chunk.length:
            break
        yield piece
    if total != chunk.length:
        raise ResampleError(f"a chunk of its field has the wrong length, {CUT_SHORT}")


def _stored_pieces(chunk: _EncodedChunk, piece_bytes: int) -> Iterator[bytes]:
    with chunk.path.open("rb") as file:
        file.seek(chunk.offset)
        left = chunk.stored_bytes
        while piece := file.read(min(left, piece_bytes)):
            left -= len(piece)
            yield piece
