"""Deflate one block of voxels: by our own deflater where it packs as well as ISA-L, else by that.

Ours (kernels/cpu/deflate) is about twice as fast, but matches only neighbours. That suits labels
and enlargements by `nearest`, and not a smooth scan with few distinct values. So both try a sample.

isal's `_ParallelCompress` is what its own igzip modules stand on. It alone works in the caller's
buffer, and releases the GIL once for a whole block.
"""

import math
import threading
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli import native

Bytes = NDArray[np.uint8]

# Level 1 saves about 3% of the time and is up to 4% larger; level 0 is a quarter larger.
# Blocks of this size deflate as well and as fast as larger ones, with no shared dictionary.
_LEVEL = 2
_BLOCK_BYTES = 1 << 20
_WINDOW_BYTES = 32 << 10
# A smaller plane repeats within deflate's own window; a larger one would take too much memory.
_PLANE_BYTES = range(_WINDOW_BYTES, (2 << 20) + 1)
_TRIAL_BYTES = 16 << 10
_TOLERATED_GROWTH = 1.02
_SAMPLE_STEP = 4099


class Strides(NamedTuple):
    """In bytes."""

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
        return 2 * self.plane * max(1, _BLOCK_BYTES // self.plane)


class Deflated(NamedTuple):
    """Deflate blocks that end on a whole byte, with their input's CRC and length."""

    data: bytes
    crc: int
    length: int


class _Tools(threading.local):
    """Kept from block to block, as fresh memory costs a page fault for every 4 KiB."""

    _output = np.empty(0, np.uint8)

    @cached_property
    def isal(self) -> isal_zlib._ParallelCompress:
        return isal_zlib._ParallelCompress(_room_for(_BLOCK_BYTES), _LEVEL)

    def output(self, length: int) -> Bytes:
        if len(self._output) < _room_for(length):
            self._output = np.empty(_room_for(length), np.uint8)
        return self._output[: _room_for(length)]


_core = native.load()
_tools = _Tools()


def deflate_block(block: Bytes, strides: Strides) -> list[Deflated]:
    if min(strides.plane, len(block)) >= _WINDOW_BYTES and _suits_ours(block, strides):
        output = _tools.output(len(block))
        if (size := _core.deflate(block, 0, strides, output)) is not None:
            return [Deflated(output[:size].tobytes(), isal_zlib.crc32(block.data), len(block))]
    return _by_isal(block, strides)


def deflate_bytes(data: Bytes) -> list[Deflated]:
    parts = (data[start : start + _BLOCK_BYTES] for start in range(0, len(data), _BLOCK_BYTES))
    return [Deflated(*_tools.isal.compress_and_crc(part.data, b""), len(part)) for part in parts]


def _room_for(length: int) -> int:
    return length * 9 // 8  # noise grows a little


def _suits_ours(block: Bytes, strides: Strides) -> bool:
    """The sample is from the midst of the detail, since any deflater packs the background."""
    later = block[strides.voxel :: _SAMPLE_STEP]
    (changes,) = (later != block[::_SAMPLE_STEP][: len(later)]).nonzero()
    middle = int(changes[len(changes) // 2] if len(changes) else len(later) // 2) * _SAMPLE_STEP
    start = max(middle - _TRIAL_BYTES // 2, 0)
    history, stop = max(start - _WINDOW_BYTES, 0), start + _TRIAL_BYTES
    theirs, _ = _tools.isal.compress_and_crc(block[start:stop].data, block[history:start].data)
    ours = _core.deflate(block[history:stop], start - history, strides, _tools.output(len(block)))
    return ours is not None and ours <= _TOLERATED_GROWTH * len(theirs)


def _by_isal(block: Bytes, strides: Strides) -> list[Deflated]:
    """A plane that repeats the one before, as `nearest` makes them, is deflated once."""
    if strides.plane not in _PLANE_BYTES:
        return deflate_bytes(block)
    planes = block.reshape(-1, strides.plane)
    if not any(_repeats(planes[:, ::_SAMPLE_STEP])):
        return deflate_bytes(block)
    words = planes.view(f"u{math.gcd(planes.shape[1], 8)}")
    parts: list[Deflated] = []
    for plane, repeats in zip(planes, _repeats(words), strict=True):
        if not repeats:
            last = deflate_bytes(plane)
        parts += last
    return parts


def _repeats(rows: NDArray[Any]) -> list[bool]:
    return [False, *np.equal(rows[1:], rows[:-1]).all(axis=1).tolist()]
