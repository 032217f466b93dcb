"""The encoding step, which every compressed output shares."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.chunks import Bytes, Chunk, Chunker, Codec, Encoded, Framer, Spares
from resample_cli.codecs.parallel import OrderedQueue, Resources
from resample_cli.core.boxes import Box

# A smaller output is compressed on the CPU before a GPU would be done with one batch.
LEAST_GPU_BYTES = 32 << 20


class _Compressed(NamedTuple):
    """A chunk that is ready to be stored, with the buffer that its codec wrote into."""

    chunk: Chunk
    parts: Sequence[Encoded]
    room: Bytes


class Encoder:
    """A writer that cuts slabs into chunks, compresses them in parallel, and has them framed."""

    def __init__(
        self, chunker: Chunker, codec: Codec, framer: Framer, resources: Resources
    ) -> None:
        self.chunker, self.codec, self.framer = chunker, codec, framer
        self._rooms = Spares(codec.room_for(chunker.chunk_bytes))
        # A chunk in flight is held as it came and compressed. A codec that brings its own memory
        # is taken to be one of those whose chunks are also laid out anew.
        copies = 2 if codec.room_for(chunker.chunk_bytes) else 3
        capacity = resources.room_for_tasks(copies * chunker.chunk_bytes)
        self._most_copied = min(2 * resources.threads, capacity - 1)
        self._queue = OrderedQueue(resources.pool, capacity, self._frame)

    def write(self, box: Box, data: NDArray[Any]) -> None:
        """Chunks are compressed where they lie in `data`, except for the last few.

        The pool copies those first, and so has work left while the caller fetches the next slab.
        """
        last_few: deque[Chunk] = deque()
        lends_data = False
        for chunk in self.chunker.cut(box, data):
            last_few.append(chunk)
            if len(last_few) > self._most_copied:
                lends_data |= last_few[0].spare is None
                self._submit(last_few.popleft())
        copies = [self._submit_copy(chunk) for chunk in last_few]
        if lends_data:
            self._queue.drain(keep=len(copies))
        for is_copied in copies:
            self._queue.drain_finished()
            is_copied.wait()
        self._queue.drain_finished()

    def encode(self, chunks: Iterable[Chunk]) -> None:
        """They are all stored on return."""
        for chunk in chunks:
            self._submit(chunk)
        self._queue.drain()

    def finish(self) -> None:
        self.encode(self.chunker.rest())
        self.framer.finish()

    def close(self) -> None:
        self._queue.abandon()
        self.framer.close()

    def _submit(self, chunk: Chunk) -> None:
        self._queue.make_room()  # This frees buffers for the line below to take.
        self._queue.submit(self._compress, chunk, self._rooms.take())

    def _submit_copy(self, chunk: Chunk) -> threading.Event:
        is_copied = threading.Event()
        if chunk.spare is not None:
            self._submit(chunk)
            is_copied.set()
            return is_copied
        self._queue.make_room()
        spare, room = self.chunker.spares.take(), self._rooms.take()
        copy = np.ndarray(chunk.voxels.shape, chunk.voxels.dtype, spare)

        def copy_and_compress() -> _Compressed:
            copy[...] = chunk.voxels
            is_copied.set()
            return self._compress(Chunk(copy, chunk.place, spare), room)

        self._queue.submit(copy_and_compress)
        return is_copied

    def _compress(self, chunk: Chunk, room: Bytes) -> _Compressed:
        arrays = self.chunker.laid_out(chunk.voxels)
        return _Compressed(chunk, [self.codec.compress(array, room) for array in arrays], room)

    def _frame(self, done: _Compressed) -> None:
        self.framer.append(done.chunk.place, done.parts)
        self._rooms.give_back(done.room)
        if done.chunk.spare is not None:
            self.chunker.spares.give_back(done.chunk.spare)
