"""What an output states about its compression: how it is cut into chunks, and their codec."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box

Bytes = NDArray[np.uint8]
# The forms of compressed bytes that a GPU can make too. Blocks join into one stream.
Packing = Literal["gzip", "zlib", "gzip blocks", "zlib blocks", "zstd", "zstd with checksum"]


class Encoded(NamedTuple):
    """Compressed bytes. A block of a stream also has the length and the checksum of its input."""

    data: bytes | memoryview
    length: int = 0
    crc: int = 0  # In a zlib stream, this is Adler-32.


class Codec(Protocol):
    """One way to compress a chunk. Any thread may call it."""

    @property
    def packing(self) -> Packing | None: ...

    def room_for(self, length: int) -> int:
        """The bytes that `compress` wants for its result, or 0 if it finds its own."""

    def compress(self, chunk: NDArray[Any], room: Bytes) -> Encoded:
        """`chunk` is C-contiguous. The result may lie in `room`."""


class Spares:
    """Buffers of one size, used again because fresh memory costs a page fault every 4 KiB."""

    def __init__(
        self, nbytes: int, allocate: Callable[[int], Bytes] = lambda n: np.empty(n, np.uint8)
    ) -> None:
        self._nbytes, self._allocate = nbytes, allocate
        self._free: list[Bytes] = []

    def take(self) -> Bytes:
        return self._free.pop() if self._free else self._allocate(self._nbytes)

    def give_back(self, buffer: Bytes) -> None:
        self._free.append(buffer)


class Chunk(NamedTuple):
    """Voxels that are compressed together."""

    voxels: NDArray[Any]
    place: Any = None  # It tells the format where the chunk belongs, if their order does not.
    spare: Bytes | None = None  # The buffer that holds the voxels, unless they lie in the slab.


class Chunker(ABC):
    """Cuts the slabs of one output into chunks, which never depend on the slabs' size."""

    takes_gpu_arrays = True

    def __init__(self, chunk_bytes: int) -> None:
        self.chunk_bytes = chunk_bytes
        self.spares = Spares(chunk_bytes)

    @abstractmethod
    def cut(self, box: Box, slab: NDArray[Any]) -> Iterator[Chunk]:
        """The chunks that this slab completes."""

    def rest(self) -> Iterator[Chunk]:
        """What is left after the last slab."""
        return iter(())

    def laid_out(self, voxels: NDArray[Any]) -> Sequence[NDArray[Any]]:
        """A chunk as the arrays that the codec takes: one as a rule. Any thread may call this."""
        return [voxels]


class RunChunker(Chunker):
    """Cuts slabs that follow each other into runs of bytes, whose lengths repeat in a cycle."""

    def __init__(self, lengths: Iterable[int]) -> None:
        cycle = list(lengths)
        super().__init__(max(cycle))
        self._lengths = itertools.cycle(cycle)
        self._length = next(self._lengths)
        # A run that spans two slabs is gathered here.
        self._gathered: Bytes
        self._gathered_bytes = 0

    def cut(self, box: Box, slab: NDArray[Any]) -> Iterator[Chunk]:
        left = slab.reshape(-1).view(np.uint8)
        while len(left):
            wanted = self._length - self._gathered_bytes
            taken, left = left[:wanted], left[wanted:]
            if len(taken) == self._length:
                yield Chunk(taken)
            else:
                if not self._gathered_bytes:
                    self._gathered = self.spares.take()
                self._gathered[self._gathered_bytes :][: len(taken)] = taken
                self._gathered_bytes += len(taken)
                if self._gathered_bytes < self._length:
                    return
                yield from self.rest()
            self._length = next(self._lengths)

    def rest(self) -> Iterator[Chunk]:
        if self._gathered_bytes:
            chunk = Chunk(self._gathered[: self._gathered_bytes], spare=self._gathered)
            self._gathered_bytes = 0
            yield chunk


class Framer(Protocol):
    """The part of a format that puts compressed chunks into its file."""

    def append(self, place: Any, parts: Iterable[Encoded]) -> None:
        """Store the next chunk, a part for each array that it was laid out as, one at a time."""

    def finish(self) -> None:
        """Complete the file after the last chunk."""

    def close(self) -> None:
        """Let go of the file, finished or not. This never raises."""
