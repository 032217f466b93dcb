"""The encoder that takes slabs where a GPU computed them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import cupy
import numpy as np

from resample_cli.backends.base import Array, Backend
from resample_cli.codecs.chunks import Chunk, Spares
from resample_cli.codecs.encoder import Encoder
from resample_cli.codecs.gpu import nvcomp
from resample_cli.codecs.gpu.batch import DOWNLOAD_BYTES, CompressedBatch
from resample_cli.codecs.gpu.packings import PACKINGS
from resample_cli.codecs.parallel import OrderedQueue, Resources
from resample_cli.core.boxes import Box

# A call of nvCOMP takes some milliseconds however little it is given. Batches are cut whatever the
# slabs are, so that --memory cannot change the bytes.
BATCH_BYTES = 64 << 20
_CHUNK_BYTES = range(32 << 10, DOWNLOAD_BYTES * 3 // 4)
_BATCHES_IN_FLIGHT = 3


def on_the_gpu(encoder: Encoder, gpu: Backend, resources: Resources) -> Encoder | GpuEncoder:
    """The encoder stays as it is where nvCOMP is missing, or cannot make its chunks."""
    chunker = encoder.chunker
    suits = chunker.takes_gpu_arrays and chunker.chunk_bytes in _CHUNK_BYTES
    if suits and encoder.codec.packing and nvcomp.library():
        return GpuEncoder(encoder, gpu, resources)
    return encoder


class _Batch(NamedTuple):
    """Chunks, how many arrays each was laid out as, and those compressed if that went well."""

    chunks: list[Chunk]
    counts: list[int]
    compressed: CompressedBatch | None


class GpuEncoder:
    """Stands in front of the CPU's encoder, which still gets the batches that suit it better."""

    takes_gpu_arrays = True

    def __init__(self, encoder: Encoder, gpu: Backend, resources: Resources) -> None:
        assert encoder.codec.packing is not None
        self._encoder, self._gpu, self._packing = encoder, gpu, PACKINGS[encoder.codec.packing]
        self._chunker = chunker = encoder.chunker
        chunker.spares = Spares(chunker.chunk_bytes, lambda n: gpu.empty((n,), np.dtype(np.uint8)))
        self._waiting: list[Chunk] = []
        self._waiting_bytes = 0
        self._queue = OrderedQueue(resources.pool, _BATCHES_IN_FLIGHT, self._frame)

    def write(self, box: Box, data: Array) -> None:
        """If `data` is on the device, chunks stay where they lie in it, so it is not reused."""
        with self._gpu.streaming():
            self._take(self._chunker.cut(box, self._gpu.upload(data)))
            self._gpu.finish()
            self._queue.drain_finished()

    def finish(self) -> None:
        with self._gpu.streaming():
            self._take(self._chunker.rest())
            self._submit()
            self._queue.drain()
        self._encoder.framer.finish()

    def close(self) -> None:
        self._queue.abandon()
        self._encoder.close()

    def _take(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self._waiting.append(chunk)
            self._waiting_bytes += self._chunker.chunk_bytes
            if self._waiting_bytes >= BATCH_BYTES:
                self._submit()

    def _submit(self) -> None:
        self._gpu.finish()
        self._queue.submit(self._compress, self._waiting)
        self._waiting, self._waiting_bytes = [], 0

    def _compress(self, chunks: list[Chunk]) -> _Batch:
        try:
            with self._gpu.streaming():
                laid_out = [self._chunker.laid_out(chunk.voxels) for chunk in chunks]
                self._gpu.finish()
                arrays = [array for each in laid_out for array in each]
                batch = CompressedBatch(arrays, self._packing) if arrays else None
        except (MemoryError, nvcomp.NvcompFailed):
            return _Batch(chunks, [], None)
        counts = list(map(len, laid_out))
        return _Batch(chunks, counts, batch if batch and batch.packs_well() else None)

    def _frame(self, batch: _Batch) -> None:
        if batch.compressed is None:
            self._encoder.encode(Chunk(cupy.asnumpy(c.voxels), c.place) for c in batch.chunks)
            return
        parts = batch.compressed.parts()
        for chunk, count in zip(batch.chunks, batch.counts, strict=True):
            self._encoder.framer.append(chunk.place, (next(parts) for _ in range(count)))
