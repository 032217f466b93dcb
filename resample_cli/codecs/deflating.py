"""Deflate one block of voxels: by our own deflater where it packs as well as ISA-L, else by that.

Ours (kernels/cpu/deflate) is about twice as fast, but matches only neighbours. That suits labels
and enlargements by `nearest`, and not a smooth scan with few distinct values. So both try a sample.

isal's `_ParallelCompress` is what its own igzip modules stand on. It alone works in the caller's
buffer, and releases the GIL once for a whole block.
"""

import math
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.codecs.chunks import Bytes, Encoded, Packing
from resample_cli.codecs.compressors import DEFLATE_LEVEL

# Parts of this size deflate as well and as fast as larger ones, with no shared dictionary.
_ISAL_BYTES = 1 << 20
# The writing thread waits for the GIL a few times a block, which limits many cores.
_BLOCK_BYTES = 2 << 20
_WINDOW_BYTES = 32 << 10
# A smaller plane repeats within deflate's own window; a larger one would take too much memory.
_PLANE_BYTES = range(_WINDOW_BYTES, (2 << 20) + 1)
_TRIAL_BYTES = 16 << 10
_TOLERATED_GROWTH = 1.02
_SAMPLE_STEP = 4099
_STORES_ONE_BYTE = b"\x00\x01\x00\xfe\xff"


class Strides(NamedTuple):
    """The bytes from one voxel, one row and one plane to the next."""

    voxel: int
    row: int
    plane: int

    @classmethod
    def of(cls, plane_shape: tuple[int, ...], itemsize: int) -> Self:
        height, width, samples = plane_shape
        voxel = samples * itemsize
        return cls(voxel, width * voxel, height * width * voxel)

    @property
    def block_bytes(self) -> int:
        """Whole pairs of planes, so that a block holds each one's repeat."""
        if self.plane not in _PLANE_BYTES:
            return _BLOCK_BYTES
        return 2 * self.plane * max(1, _BLOCK_BYTES // (2 * self.plane))


class GzipBlocks(NamedTuple):
    """The codec whose chunks end on a whole byte, so that they join into one gzip member."""

    strides: Strides
    packing: Packing = "gzip blocks"

    def room_for(self, length: int) -> int:
        return room_for(length)

    def compress(self, chunk: Bytes, room: Bytes) -> Encoded:
        return deflate_block(chunk, self.strides, room)


class _Isal(threading.local):
    """ISA-L's compressor, of which each thread needs its own."""

    _most_bytes = -1

    def deflate(self, data: Bytes, history: Bytes, output: Bytes) -> Encoded:
        """With an empty history, about one compressor in 3,000 would give other bytes."""
        if len(data) > self._most_bytes:
            self._most_bytes = min(2 * len(data), _ISAL_BYTES)
            room = room_for(self._most_bytes)
            self._compressor = isal_zlib._ParallelCompress(room, DEFLATE_LEVEL)
        deflated, crc = self._compressor.compress_and_crc(data.data, history.data)
        # The result is copied and dropped at once. If two were alive together, malloc would give
        # their pages back to the system, and each later result would cost page faults.
        output.data[: len(deflated)] = deflated
        return Encoded(output.data[: len(deflated)], len(data), crc)


_native = native.load()
_isal = _Isal()


def room_for(length: int) -> int:
    return length * 9 // 8 + 1024  # Noise grows a little when it is deflated.


def deflate_block(block: Bytes, strides: Strides, output: Bytes) -> Encoded:
    """The result lies in `output`. Fresh memory would cost page faults, with the GIL held."""
    if min(strides.plane, len(block)) >= _WINDOW_BYTES and _suits_ours(block, strides, output):
        size = _native.deflate(block, 0, strides, output)
        if size is not None:
            return Encoded(output.data[:size], len(block), isal_zlib.crc32(block.data))
    size = crc = 0
    for plane, repeats in _planes(block, strides):
        if not repeats:
            part = deflate_bytes(plane, output[size:])
        else:
            output.data[size : size + len(part.data)] = part.data
        size, crc = size + len(part.data), isal_zlib.crc32_combine(crc, part.crc, part.length)
    return Encoded(output.data[:size], len(block), crc)


def deflate_bytes(data: Bytes, output: Bytes) -> Encoded:
    """The first byte is stored as it is, to give ISA-L a history."""
    first = data[:1].tobytes()
    stored = _STORES_ONE_BYTE + first if first else b""
    size, crc = len(stored), isal_zlib.crc32(first)
    output.data[:size] = stored
    for at in range(1, len(data), _ISAL_BYTES):
        part = _isal.deflate(data[at : at + _ISAL_BYTES], data[at - 1 : at], output[size:])
        size, crc = size + len(part.data), isal_zlib.crc32_combine(crc, part.crc, part.length)
    return Encoded(output.data[:size], len(data), crc)


def _suits_ours(block: Bytes, strides: Strides, scratch: Bytes) -> bool:
    """The sample is from the midst of the detail, since any deflater packs the background."""
    later = block[strides.voxel :: _SAMPLE_STEP]
    (changes,) = (later != block[::_SAMPLE_STEP][: len(later)]).nonzero()
    middle = int(changes[len(changes) // 2] if len(changes) else len(later) // 2) * _SAMPLE_STEP
    start = max(middle - _TRIAL_BYTES // 2, 1)
    history, stop = max(start - _WINDOW_BYTES, 0), start + _TRIAL_BYTES
    theirs = _isal.deflate(block[start:stop], block[history:start], scratch)
    ours = _native.deflate(block[history:stop], start - history, strides, scratch)
    return ours is not None and ours <= _TOLERATED_GROWTH * len(theirs.data)


def _planes(block: Bytes, strides: Strides) -> Iterable[tuple[Bytes, bool]]:
    """Each plane, and whether it repeats the one before, as it does after `nearest`.

    A block without such a repeat is left in one piece.
    """
    if strides.plane in _PLANE_BYTES:
        planes = block.reshape(-1, strides.plane)
        if any(_repeats(planes[:, ::_SAMPLE_STEP])):
            words = planes.view(f"u{math.gcd(strides.plane, 8)}")
            return zip(planes, _repeats(words), strict=True)
    return [(block, False)]


def _repeats(rows: NDArray[Any]) -> list[bool]:
    return [False, *np.equal(rows[1:], rows[:-1]).all(axis=1).tolist()]
