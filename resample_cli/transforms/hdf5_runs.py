"""The bytes of a flat HDF5 dataset, in order.

HDF5 inflates on one thread with zlib, which would be most of a job, so plain deflated chunks are
read from the file here, and inflated by ISA-L on all threads.
"""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import h5py  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from isal import igzip_lib

from resample_cli.core.errors import ResampleError
from resample_cli.transforms.text import CUT_SHORT

_PIECE_BYTES = 256 << 10


class _StoredChunk(NamedTuple):
    """Where a chunk lies. The last one of a dataset is padded to the full length."""

    path: Path
    offset: int
    stored_bytes: int
    length: int
    is_deflated: bool


def byte_runs(dataset: h5py.Dataset, most_bytes: int, threads: int) -> Generator[memoryview]:
    """They hold at least the dataset's bytes, and may go on with padding."""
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
        pending: deque[Future[list[memoryview]]] = deque()
        for chunk in chunks:
            pending.append(pool.submit(list, _pieces(chunk, _PIECE_BYTES)))
            if len(pending) > ahead:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _chunks_of(dataset: h5py.Dataset) -> list[_StoredChunk]:
    (count,) = dataset.chunks
    path, length = Path(dataset.file.filename), count * dataset.dtype.itemsize
    found: list[h5py.h5d.StoreInfo] = []
    dataset.id.chunk_iter(found.append)
    found.sort()
    starts = range(0, len(dataset), count)
    if len(found) != len(starts) or [each.chunk_offset[0] for each in found] != list(starts):
        raise ResampleError(f"a part of its field was never written, {CUT_SHORT}")
    return [
        _StoredChunk(path, each.byte_offset, each.size, length, not each.filter_mask)
        for each in found
    ]


def _pieces(chunk: _StoredChunk, piece_bytes: int) -> Iterator[memoryview]:
    pieces = _stored_pieces(chunk, piece_bytes)
    total = 0
    for piece in _inflated(pieces, piece_bytes) if chunk.is_deflated else pieces:
        total += len(piece)
        if total > chunk.length:
            break
        yield memoryview(piece)
    if total != chunk.length:
        raise ResampleError(f"a chunk of its field has the wrong length, {CUT_SHORT}")


def _stored_pieces(chunk: _StoredChunk, piece_bytes: int) -> Iterator[bytes]:
    with chunk.path.open("rb") as file:
        file.seek(chunk.offset)
        left = chunk.stored_bytes
        while piece := file.read(min(left, piece_bytes)):
            left -= len(piece)
            yield piece


def _inflated(pieces: Iterator[bytes], piece_bytes: int) -> Iterator[bytes]:
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    try:
        while not inflater.eof:
            given = next(pieces, b"") if inflater.needs_input else None
            inflated = inflater.decompress(given or b"", piece_bytes)
            if given == b"" and not inflated and not inflater.eof:
                raise ResampleError(f"a chunk of its field ends too soon, {CUT_SHORT}")
            yield inflated
    except igzip_lib.IsalError as error:  # type: ignore[misc]
        raise ResampleError(f"its field cannot be inflated ({error}), {CUT_SHORT}") from None
