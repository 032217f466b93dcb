"""gzip through ISA-L: inflated once and in order, deflated in parallel into one member.

isal's two underscored classes are what its own igzip modules stand on. They are used directly
because they alone work in the caller's buffer, and release the GIL once for a whole block.
"""

import io
import math
import struct
import threading
from collections import deque
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Resources

MAGIC = b"\x1f\x8b\x08"
MOST_INFLATION = 1032  # deflate spends at least 2 bits on 258 bytes

# Level 1 saves about 3% of the time and is up to 4% larger; level 0 is a quarter larger.
# Blocks of this size deflate as well and as fast as larger ones, with no shared dictionary.
_LEVEL = 2
_BLOCK_BYTES = 1 << 20
# A smaller plane repeats within deflate's own window; a larger one would take too much memory.
_PLANE_BYTES = range(32 << 10, (2 << 20) + 1)
_SAMPLE_STEP = 997
_READ_BYTES = 512 << 10
_HEADER = MAGIC + bytes(6) + b"\xff"  # no name, no time, no operating system
_LAST_BLOCK = b"\x03\x00"  # empty

_per_thread = threading.local()


class _Deflated(NamedTuple):
    """Deflate blocks that end on a whole byte, with their input's CRC and length."""

    data: bytes
    crc: int
    length: int


class Inflater(io.RawIOBase):
    """The content of a gzip file of any number of members. Seeks only go forward."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._reader = isal_zlib._GzipReader(file, _READ_BYTES)
        self._is_at_end = False

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        try:
            return 0 if self._is_at_end else self._reader.readinto(buffer)
        except EOFError:
            if not self._has_whole_trailer():
                raise ResampleError(
                    "its gzip data is cut short; copy or download it again."
                ) from None
        except (OSError, isal_zlib.error) as error:  # type: ignore[misc]
            if getattr(error, "errno", None):
                raise
            if not str(error).startswith("Not a gzipped file"):
                raise ResampleError(
                    f"its gzip data is damaged ({error}); copy or download it again."
                ) from None
        # Foreign bytes follow a sound last member. gzip itself passes over them.
        self._is_at_end = True
        return self.tell() - start

    def tell(self) -> int:
        return self._reader.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET or offset < self.tell():
            raise io.UnsupportedOperation("a gzip stream is read in order")
        scratch = memoryview(bytearray(min(offset - self.tell(), _READ_BYTES)))
        while offset > self.tell() and self.readinto(scratch[: offset - self.tell()]):
            pass
        return self.tell()

    def verify(self) -> None:
        """Read to the end, since a member's checksum follows its data."""
        scratch = bytearray(64 << 10)
        while self.readinto(scratch):
            pass

    def _has_whole_trailer(self) -> bool:
        """ISA-L takes foreign bytes for a cut member if they are fewer than a header's."""
        length = struct.pack("<I", self.tell() % 2**32)
        self._file.seek(max(0, self._file.seek(0, io.SEEK_END) - len(_HEADER) - 3))
        _, found, rest = self._file.read().rpartition(length)
        return bool(found and self.tell()) and not rest.startswith(MAGIC[:1])


class Deflater:
    """Writes one gzip member. Blocks start at fixed offsets, however the data arrives."""

    def __init__(
        self, file: BinaryIO, resources: Resources, start: bytes = b"", plane_bytes: int = 0
    ) -> None:
        """The content is `start`, then what is written: planes, which may repeat."""
        self._file = file
        self._pool = resources.pool
        self._plane_bytes = plane_bytes if plane_bytes in _PLANE_BYTES else _BLOCK_BYTES
        planes = 2 * max(1, _BLOCK_BYTES // (2 * plane_bytes)) if plane_bytes in _PLANE_BYTES else 1
        self._block_bytes = planes * self._plane_bytes
        # A block in flight may hold a copy of its input, and its output.
        affordable = resources.scratch_bytes // (2 * self._block_bytes)
        self._most_pending = max(1, min(4 * resources.threads, affordable))
        self._most_copied = min(resources.threads, self._most_pending - 1)
        self._pending: deque[Future[list[_Deflated]]] = deque()
        self._partial = np.empty(self._block_bytes, np.uint8)
        self._partial_bytes = 0
        self._crc = 0
        self._total_bytes = 0
        file.write(_HEADER)
        self._append(_deflate(np.frombuffer(start, np.uint8)))

    def write(self, data: bytes | memoryview, /) -> None:
        """Blocks are deflated where they lie, except the last few.

        The pool copies those first, and so has work while the caller fetches more data.
        """
        rest = np.frombuffer(data, np.uint8)
        if self._partial_bytes:
            rest = self._gather(rest)
        count = len(rest) // self._block_bytes
        blocks = rest[: count * self._block_bytes].reshape(count, self._block_bytes)
        borrowed = max(0, count - self._most_copied)
        copies = [threading.Event() for _ in range(count - borrowed)]
        for block, copied in zip(blocks, [None] * borrowed + copies, strict=True):
            self._submit(block, copied)
        self._gather(rest[blocks.size :])
        self._drain(keep=count - borrowed if borrowed else self._most_pending)
        for copied in copies:
            copied.wait()

    def finish(self) -> None:
        last = _deflate(self._partial[: self._partial_bytes])
        self._drain(keep=0)
        self._append(last)
        self._file.write(_LAST_BLOCK + struct.pack("<II", self._crc, self._total_bytes % 2**32))

    def abandon(self) -> None:
        """Return once no thread reads the caller's memory."""
        wait([future for future in self._pending if not future.cancel()])
        self._pending.clear()

    def _gather(self, data: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Add to the block that spans two writes, and return what did not fit."""
        taken = data[: self._block_bytes - self._partial_bytes]
        self._partial[self._partial_bytes :][: len(taken)] = taken
        self._partial_bytes += len(taken)
        if self._partial_bytes == self._block_bytes:
            self._submit(self._partial)
            self._partial = np.empty(self._block_bytes, np.uint8)
            self._partial_bytes = 0
        return data[len(taken) :]

    def _submit(self, block: NDArray[np.uint8], copied: threading.Event | None = None) -> None:
        self._drain(keep=self._most_pending - 1)
        planes = block.reshape(-1, self._plane_bytes)
        work = partial(_deflate_copy, copied) if copied else _deflate_planes
        self._pending.append(self._pool.submit(work, planes))

    def _drain(self, keep: int) -> None:
        """Write the blocks that are ready, and wait until no more than `keep` are left."""
        while self._pending and (len(self._pending) > keep or self._pending[0].done()):
            self._append(self._pending[0].result())
            self._pending.popleft()

    def _append(self, parts: list[_Deflated]) -> None:
        self._file.write(b"".join(part.data for part in parts))
        for part in parts:
            self._crc = isal_zlib.crc32_combine(self._crc, part.crc, part.length)
            self._total_bytes += part.length


def _deflate_copy(copied: threading.Event, planes: NDArray[np.uint8]) -> list[_Deflated]:
    try:
        planes = planes.copy()
    finally:
        copied.set()
    return _deflate_planes(planes)


def _deflate_planes(planes: NDArray[np.uint8]) -> list[_Deflated]:
    """A plane that repeats the one before, as `nearest` makes them, is deflated once."""
    if not any(_repeats(planes[:, ::_SAMPLE_STEP])):
        return _deflate(planes.reshape(-1))
    words = planes.view(f"u{math.gcd(planes.shape[1], 8)}")
    parts: list[_Deflated] = []
    for plane, repeats in zip(planes, _repeats(words), strict=True):
        if not repeats:
            last = _deflate(plane)
        parts += last
    return parts


def _repeats(rows: NDArray[Any]) -> list[bool]:
    return [False, *np.equal(rows[1:], rows[:-1]).all(axis=1).tolist()]


def _deflate(data: NDArray[np.uint8]) -> list[_Deflated]:
    if not hasattr(_per_thread, "compressor"):
        # Noise grows a little.
        _per_thread.compressor = isal_zlib._ParallelCompress(_BLOCK_BYTES * 9 // 8, _LEVEL)
    parts = []
    for start in range(0, len(data), _BLOCK_BYTES):
        part = data[start : start + _BLOCK_BYTES]
        deflated, crc = _per_thread.compressor.compress_and_crc(part.data, b"")
        parts.append(_Deflated(deflated, crc, len(part)))
    return parts
