"""Boxes of an image whose planes or tiles can only be decoded whole."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Inline, OrderedQueue, Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box


class StoredChunk(NamedTuple):
    """A part of an image that is decoded at once."""

    key: Hashable
    extent: Box
    # Any thread may call this. It gives an array of the extent's shape, which may be masked.
    decode: Callable[[], NDArray[Any]]


class DecodedChunks:
    """Decodes chunks in parallel, and keeps those that a later box will need the rest of."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, NDArray[Any]] = {}  # The oldest comes first.

    def paste(
        self, chunks: Sequence[StoredChunk], box: Box, out: NDArray[Any], resources: Resources
    ) -> None:
        """Copy each chunk's share of the box into `out`. A later chunk covers an earlier one."""
        largest = max((math.prod(map(len, c.extent)) * out.itemsize for c in chunks), default=1)
        # However large, one chunk is kept, or every band of rows would decode it again.
        room = max(1, resources.scratch_bytes // 2 // largest)

        def fetch(chunk: StoredChunk, kept: NDArray[Any] | None) -> tuple[StoredChunk, Any]:
            return chunk, chunk.decode() if kept is None else kept

        def deliver(fetched: tuple[StoredChunk, NDArray[Any]]) -> None:
            chunk, samples = fetched
            part = boxes.overlap(box, chunk.extent)
            wanted = samples[boxes.slices(part, chunk.extent)]
            hidden = getattr(wanted, "mask", np.False_)
            np.copyto(out[boxes.slices(part, box)], wanted, where=~hidden)
            if any(p.stop < e.stop for p, e in zip(part, chunk.extent, strict=True)):
                self._kept[chunk.key] = samples
                while len(self._kept) > room:
                    del self._kept[next(iter(self._kept))]

        # The other half of the scratch is for decoding, which holds a chunk twice over.
        in_flight = min(resources.room_for_tasks(4 * largest), len(chunks))
        reused = {chunk.key: self._kept.pop(chunk.key, None) for chunk in chunks}
        pool = resources.pool if in_flight > 1 else Inline()
        with OrderedQueue(pool, in_flight, deliver) as queue:
            for chunk in chunks:
                queue.submit(fetch, chunk, reused.pop(chunk.key))

    def clear(self) -> None:
        self._kept.clear()
