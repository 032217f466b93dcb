"""gzip: inflated once and in order, deflated in parallel into one member.

isal's `_GzipReader` is what its own igzip modules stand on. It is used directly because it alone
works in the caller's buffer, and releases the GIL once for a whole block.
"""

import io
import struct
import threading
from collections import defaultdict, deque
from concurrent.futures import Future, wait
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Resources
from resample_cli.formats.deflating import (
    Bytes,
    Deflated,
    Strides,
    deflate_block,
    deflate_bytes,
    room_for,
)
from resample_cli.formats.parallel import Inline

MAGIC = b"\x1f\x8b\x08"

_READ_BYTES = 512 << 10
_HEADER = MAGIC + bytes(6) + b"\xff"  # no name, no time, no operating system
_LAST_BLOCK = b"\x03\x00"  # empty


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


class _Pending(NamedTuple):
    result: Future[Deflated]
    buffers: tuple[Bytes, ...]  # to be used again


class Deflater:
    """Writes one gzip member. Blocks start at fixed offsets, however the data arrives."""

    def __init__(
        self, file: BinaryIO, resources: Resources, start: bytes, strides: Strides
    ) -> None:
        """The content is `start`, then the voxels that are written."""
        self._file = file
        self._pool = resources.pool
        self._strides = strides
        self._block_bytes = strides.block_bytes
        # A block in flight may hold a copy of its input, and its output.
        affordable = resources.scratch_bytes // (2 * self._block_bytes)
        wanted = 1 if isinstance(self._pool, Inline) else 4 * resources.threads
        self._most_pending = max(1, min(wanted, affordable))
        self._most_copied = min(2 * resources.threads, self._most_pending - 1)
        self._pending: deque[_Pending] = deque()
        # Fresh memory would cost a page fault for every 4 KiB, and hold up the other threads.
        self._spares: defaultdict[int, list[Bytes]] = defaultdict(list)  # by length
        self._partial = self._spare(self._block_bytes)
        self._partial_bytes = 0
        self._crc = 0
        self._total_bytes = 0
        file.write(_HEADER)
        room = np.empty(room_for(len(start)), np.uint8)
        self._append(deflate_bytes(np.frombuffer(start, np.uint8), room))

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
        for block in blocks[:borrowed]:
            self._submit(block)
        copies = [self._submit_copy(block) for block in blocks[borrowed:]]
        self._gather(rest[blocks.size :])
        self._drain(keep=len(copies) if borrowed else self._most_pending)
        self._drain_finished()
        for copied in copies:
            copied.wait()
            self._drain_finished()

    def finish(self) -> None:
        if self._partial_bytes:
            self._submit(self._partial[: self._partial_bytes])
        self._drain(keep=0)
        self._file.write(_LAST_BLOCK + struct.pack("<II", self._crc, self._total_bytes % 2**32))

    def abandon(self) -> None:
        """Return once no thread reads the caller's memory."""
        wait([result for result, _ in self._pending if not result.cancel()])
        self._pending.clear()

    def _spare(self, length: int) -> Bytes:
        return self._spares[length].pop() if self._spares[length] else np.empty(length, np.uint8)

    def _gather(self, data: Bytes) -> Bytes:
        """Add to the block that spans two writes, and return what did not fit."""
        taken = data[: self._block_bytes - self._partial_bytes]
        self._partial[self._partial_bytes :][: len(taken)] = taken
        self._partial_bytes += len(taken)
        if self._partial_bytes == self._block_bytes:
            self._submit(self._partial, self._partial)
            self._partial = self._spare(self._block_bytes)
            self._partial_bytes = 0
        return data[len(taken) :]

    def _room_for_one(self) -> Bytes:
        """Its output's buffer."""
        self._drain(keep=self._most_pending - 1)
        return self._spare(room_for(self._block_bytes))

    def _submit(self, block: Bytes, *owned: Bytes) -> None:
        output = self._room_for_one()
        result = self._pool.submit(deflate_block, block, self._strides, output)
        self._pending.append(_Pending(result, (output, *owned)))

    def _submit_copy(self, block: Bytes) -> threading.Event:
        output, copy, copied = self._room_for_one(), self._spare(len(block)), threading.Event()

        def work() -> Deflated:
            copy[:] = block
            copied.set()
            return deflate_block(copy, self._strides, output)

        self._pending.append(_Pending(self._pool.submit(work), (output, copy)))
        return copied

    def _drain(self, keep: int) -> None:
        """Write blocks until `keep` are left. Writing more before a submit would idle the pool."""
        while len(self._pending) > keep:
            self._append(self._pending[0].result.result())
            for buffer in self._pending.popleft().buffers:
                self._spares[len(buffer)].append(buffer)

    def _drain_finished(self) -> None:
        while self._pending and self._pending[0].result.done():
            self._drain(keep=len(self._pending) - 1)

    def _append(self, part: Deflated) -> None:
        self._file.write(part.data.data)
        self._crc = isal_zlib.crc32_combine(self._crc, part.crc, part.length)
        self._total_bytes += part.length
