"""Inflate one large gzip member on several threads.

The file is cut into *spans*. A thread guesses where the first block of its span starts, and
inflates from there to symbols (kernels/cpu/inflate). A guess counts only if the span before ended
on that very bit; otherwise that part is inflated again from the true place.

ISA-L remains the judge of anything unusual, such as damage or a second member: it takes over,
from the start of the file.
"""

import io
import os
import struct
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, wait
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.codecs.chunks import Bytes, Spares
from resample_cli.codecs.gzip_stream import Inflater
from resample_cli.codecs.parallel import OrderedQueue, Resources
from resample_cli.codecs.streams import LEAST_INFLATING_THREADS, ForwardStream, damage

_SPAN_BYTES = 512 << 10
# A span's last block runs on into the next span. Few writers make longer ones than this.
_BLOCK_BYTES = 384 << 10
_WINDOW_BYTES = 32 << 10
# A span that inflates to more than this many times its size is finished by one thread.
_MOST_EXPANSION = 8
_LEAST_FILE_BYTES = 16 << 20

_HAS_CHECKSUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_TRAILER = struct.Struct("<II")

_native = native.load()


def on_several_threads(content: Inflater, nbytes: int, resources: Resources) -> ForwardStream:
    """The same content, of about `nbytes`, begun afresh if threads would inflate it sooner."""
    size = os.fstat(content.file.fileno()).st_size - content.start
    threads = min(resources.own_threads, resources.scratch_bytes // _bytes_in_flight(_SPAN_BYTES))
    if threads < LEAST_INFLATING_THREADS or size < max(
        _LEAST_FILE_BYTES, nbytes // _MOST_EXPANSION
    ):
        return content
    return SpanInflater(content, resources, threads)


def _symbol_bytes(span_bytes: int) -> int:
    """There is room for the window, and for a stored block."""
    return 2 * (_MOST_EXPANSION * span_bytes + 4 * _WINDOW_BYTES)


def _bytes_in_flight(span_bytes: int) -> int:
    return _symbol_bytes(span_bytes) + span_bytes + _BLOCK_BYTES


class _BitPlace(NamedTuple):
    """A bit of the file, and that at which its block starts."""

    block: int
    position: int

    def moved(self, bits: int) -> "_BitPlace":
        return _BitPlace(self.block + bits, self.position + bits)


class _Symbols(NamedTuple):
    """What was inflated between two places."""

    start: _BitPlace
    end: _BitPlace
    values: NDArray[np.uint16]
    is_last: bool
    buffer: Bytes


class SpanInflater(ForwardStream):
    """Gives what an `Inflater` would."""

    encoding, expansion = Inflater.encoding, Inflater.expansion

    def __init__(
        self, like: Inflater, resources: Resources, threads: int, span_bytes: int = _SPAN_BYTES
    ) -> None:
        self._file, self._start = like.file, like.start
        self._size = os.fstat(self._file.fileno()).st_size
        self._pool, self._threads, self._span_bytes = resources.pool, threads, span_bytes
        self._buffers = Spares(_symbol_bytes(span_bytes))
        self._in_order = self._joined()
        self._current: _Symbols | None = None
        self._left = np.empty(0, np.uint16)
        self._window = np.zeros(_WINDOW_BYTES, np.uint8)
        self._position = self._crc = 0
        self._is_whole = False
        self.successor: Inflater | None = None

    def readinto(self, buffer: Any) -> int:
        if self.successor is None and (count := self._resolve_into(np.frombuffer(buffer, "u1"))):
            return count
        if self.successor is None and len(buffer) and not self._is_whole:
            self._end()
        return self.successor.readinto(buffer) if self.successor else 0

    def tell(self) -> int:
        return self.successor.tell() if self.successor else self._position

    def verify(self) -> None:
        scratch = np.empty(_MOST_EXPANSION * self._span_bytes, np.uint8)
        while self.readinto(scratch):
            pass

    def close(self) -> None:
        self._in_order.close()
        super().close()

    def _resolve_into(self, target: Bytes) -> int:
        count = 0
        with OrderedQueue(self._pool, max(self._threads // 4, 2), self._take_in) as queue:
            while count < len(target) and (len(self._left) or self._advance()):
                symbols, self._left = np.split(self._left, [len(target) - count])
                assert self._current is not None
                spent = None if len(self._left) else self._current.buffer
                part = target[count : count + len(symbols)]
                queue.submit(_resolve, symbols, self._window, part, spent)
                count += len(symbols)
                if spent is not None:
                    self._window = _window_after(self._current.values, self._window)
        return count

    def _advance(self) -> bool:
        if following := next(self._in_order, None):
            self._current, self._left = following, following.values
        return following is not None

    def _take_in(self, resolved: tuple[int, int, Bytes | None]) -> None:
        crc, length, spent = resolved
        self._crc = isal_zlib.crc32_combine(self._crc, crc, length)
        self._position += length
        if spent is not None:
            self._buffers.give_back(spent)

    def _end(self) -> None:
        """No more symbols come. What has been given out is sound only if its checksum is."""
        last = self._current
        if last is not None and last.is_last:
            rest = os.pread(self._file.fileno(), _TRAILER.size + 1, -(-last.end.position // 8))
            if self._position and rest == _TRAILER.pack(self._crc, self._position % 2**32):
                self._is_whole = True
                return
        self._file.seek(self._start)
        successor, crc = Inflater(self._file), 0
        while piece := successor.read(min(self._position - successor.tell(), self._span_bytes)):
            crc = isal_zlib.crc32(piece, crc)
        if (crc, successor.tell()) != (self._crc, self._position):
            raise damage("gzip", "it changed while it was read")
        self.successor = successor

    def _joined(self) -> Generator[_Symbols, None, None]:
        """Up to the end of the member, or to where no headway is made."""
        first = 8 * self._end_of_header()
        place = _BitPlace(first, first)
        with closing(self._guesses()) as guesses:
            for stop, guess in guesses:
                is_used = False
                while place.block < stop:
                    if place == guess.start:
                        done, is_used = guess, True
                    else:
                        done = self._inflate(place, stop, self._buffers.take())
                    if done.end == place:
                        return
                    yield done
                    if done.is_last:
                        return
                    place = done.end
                if not is_used:
                    self._buffers.give_back(guess.buffer)

    def _guesses(self) -> Generator[tuple[int, _Symbols], None, None]:
        """For each span, the bit where it ends, and what was made of it."""
        ahead: deque[Future[tuple[int, _Symbols]]] = deque()
        try:
            for start in range(self._start, self._size, self._span_bytes):
                ahead.append(self._pool.submit(self._guess, start, self._buffers.take()))
                if len(ahead) > self._threads * 3 // 4:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            wait([future for future in ahead if not future.cancel()])

    def _guess(self, start: int, buffer: Bytes) -> tuple[int, _Symbols]:
        source, stop = self._read(start), 8 * (start + self._span_bytes)
        found = _native.find_block(source, 8 * self._span_bytes)
        if found is None:
            return stop, _Symbols(_NOWHERE, _NOWHERE, self._left[:0], False, buffer)
        return stop, _inflated(
            source, start, _BitPlace(found, found).moved(8 * start), stop, buffer
        )

    def _inflate(self, place: _BitPlace, stop: int, buffer: Bytes) -> _Symbols:
        return _inflated(self._read(place.block // 8), place.block // 8, place, stop, buffer)

    def _read(self, start: int) -> Bytes:
        data = os.pread(self._file.fileno(), self._span_bytes + _BLOCK_BYTES, start)
        return np.frombuffer(data, np.uint8)

    def _end_of_header(self) -> int:
        header = io.BytesIO(self._read(self._start).data)
        flags = header.read(10)[3]
        if flags & _HAS_EXTRA:
            header.read(int.from_bytes(header.read(2), "little"))
        for text in (_HAS_NAME, _HAS_COMMENT):
            while flags & text and header.read(1).strip(b"\0"):
                pass
        return self._start + header.tell() + (2 if flags & _HAS_CHECKSUM else 0)


_NOWHERE = _BitPlace(-1, -1)


def _inflated(source: Bytes, offset: int, place: _BitPlace, stop: int, buffer: Bytes) -> _Symbols:
    """`source` holds the file from its byte `offset` on."""
    target, origin = buffer.view(np.uint16), 8 * offset
    end, count, is_last = _native.inflate(source, place.moved(-origin), stop - origin, target)
    values = target[_WINDOW_BYTES : _WINDOW_BYTES + count]
    return _Symbols(place, _BitPlace(*end).moved(origin), values, is_last, buffer)


def _resolve(
    symbols: NDArray[np.uint16], window: Bytes, target: Bytes, spent: Bytes | None
) -> tuple[int, int, Bytes | None]:
    _native.resolve(symbols, window, target)
    return isal_zlib.crc32(target.data), len(target), spent


def _window_after(symbols: NDArray[np.uint16], window: Bytes) -> Bytes:
    last = symbols[-_WINDOW_BYTES:]
    after = np.roll(window, -len(last))
    _native.resolve(last, window, after[_WINDOW_BYTES - len(last) :])
    return after
