"""Compress a batch of arrays that lie on a GPU, and bring only the compressed bytes down."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array
from resample_cli.backends.cuda.kernel import compiled
from resample_cli.backends.cuda.runs import RUN_PROGRAMS
from resample_cli.codecs.chunks import Encoded
from resample_cli.codecs.gpu.nvcomp import BatchCompressor, NvcompFailed
from resample_cli.codecs.gpu.packings import SPARE_BYTES, GpuPacking, GpuResult

# Compressed bytes come down in parts of this size, which are still in the cache when written.
DOWNLOAD_BYTES = 8 << 20
_ALIGNMENT = 256
_SAMPLES, _SAMPLE_BYTES = 4, 256 << 10
# The CPU's encoder is about as small as zlib's level 1, which ours may exceed by a fifth.
_TOLERATED_GROWTH = 0.12
# Steps of this share of a batch never fall in with its planes, so not all meet its background.
_GOLDEN_STEP = 0.618034

Numbers = NDArray[np.int64]


class _Lane(NamedTuple):
    """A card compresses one batch at a time, since each takes 6 times its size as scratch."""

    lock: threading.Lock
    stream: Any


@cache
def _lane(device: int) -> _Lane:
    return _Lane(threading.Lock(), cupy.cuda.Stream(non_blocking=True))


class CompressedBatch:
    """The compressed arrays, one after another on the current device."""

    def __init__(self, arrays: Sequence[Array], packing: GpuPacking) -> None:
        """The arrays are contiguous, and the current stream has no work pending on them."""
        self._packing, self._count = packing, len(arrays)
        runs = [(array.data.ptr, array.nbytes) for array in arrays]
        addresses, self._lengths = np.array([*runs, *_samples_of(runs)], np.int64).T
        lane = _lane(cupy.cuda.runtime.getDevice())
        with lane.lock, lane.stream:
            inputs, starts = _gathered(addresses, self._lengths, 0)
            self._compress(inputs.data.ptr + starts[:-1])
            samples = inputs[starts[self._count] :].get()
        starts = starts[self._count :] - starts[self._count]
        spans = zip(starts, self._lengths[self._count :], strict=False)
        self._samples = [samples[start : start + length] for start, length in spans]

    def packs_well(self) -> bool:
        """Growth in samples that are mostly background counts beside the batch's usual size."""
        rival, no_room = self._packing.rival, np.empty(0, np.uint8)
        theirs = sum(len(rival.compress(sample, no_room).data) for sample in self._samples)
        sizes, lengths, count = self._sizes, self._lengths, self._count
        usual = sizes[:count].sum() / lengths[:count].sum() * lengths[count:].sum()
        return bool(sizes[count:].sum() - theirs <= _TOLERATED_GROWTH * max(theirs, usual))

    def parts(self) -> Iterator[Encoded]:
        """One for each array. Its bytes last only until the next is asked for."""
        pinned = cupy.cuda.alloc_pinned_memory(DOWNLOAD_BYTES)
        host, held = np.frombuffer(pinned, np.uint8, DOWNLOAD_BYTES), range(0)
        columns = self._starts, self._starts[1:], self._sizes, self._lengths, self._checksums
        for start, stop, *others in np.array([each[: self._count] for each in columns]).T.tolist():
            if stop > held.stop:
                held = range(start, min(start + DOWNLOAD_BYTES, len(self._data)))
                self._data[held.start : held.stop].get(out=host[: len(held)])
            room = host.data[start - held.start : stop - held.start]
            yield self._packing.finish(GpuResult(room, *others))

    def _compress(self, inputs: Numbers) -> None:
        compressor, lengths = BatchCompressor(self._packing.format), self._lengths.tolist()
        stream, count = cupy.cuda.get_current_stream(), len(lengths)
        room = _aligned(compressor.room_for(max(lengths)))
        rooms = cupy.empty(count * room, np.uint8)
        outputs = rooms.data.ptr + room * np.arange(count)
        scratch = cupy.empty(compressor.scratch_bytes(lengths, stream.ptr), np.uint8)
        # The last three rows receive the sizes, the statuses and the checksums.
        table = cupy.asarray(np.vstack([inputs, lengths, outputs, np.zeros((3, count), np.int64)]))
        rows = [table.data.ptr + row * table.strides[0] for row in range(5)]
        try:
            compressor.start(lengths, rows, scratch.data.ptr, scratch.nbytes, stream.ptr)
            if self._packing.checksum:
                _launch(self._packing.checksum, table[0], table[1], table[5])
        finally:
            # Any other way to wait would keep a core busy.
            stream.record(cupy.cuda.Event(block=True, disable_timing=True)).synchronize()
        self._sizes, statuses, self._checksums = table[3:].get()
        if statuses.any():
            raise NvcompFailed("a chunk was not compressed")
        self._data, self._starts = _gathered(outputs, self._sizes, SPARE_BYTES)


def _samples_of(runs: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for number in range(_SAMPLES):
        address, length = runs[int((number + 1) * _GOLDEN_STEP % 1 * len(runs))]
        taken = min(length, _SAMPLE_BYTES)
        yield address + (length - taken) * (number + 1) // (_SAMPLES + 1), taken


def _aligned(nbytes: Any) -> Any:
    return nbytes + -nbytes % _ALIGNMENT


def _gathered(addresses: Numbers, lengths: Numbers, spare: int) -> tuple[Array, Numbers]:
    """A copy of these runs of bytes, and where each starts in it, with its end as the last."""
    starts = np.concatenate([[0], _aligned(lengths + spare).cumsum()])
    copy = cupy.empty(int(starts[-1]), np.uint8)
    table = cupy.asarray(np.stack([addresses, lengths, copy.data.ptr + starts[:-1]]))
    _launch("copy_runs", *table)
    return copy, starts


def _launch(name: str, addresses: Array, lengths: Array, results: Array) -> None:
    program = RUN_PROGRAMS[name]
    compiled(program)((len(addresses),), (program.threads,), (addresses, lengths, results))
