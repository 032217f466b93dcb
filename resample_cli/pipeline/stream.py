"""Run one recipe from a reader to a writer, with reading and writing overlapping the kernels."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array, Wait
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Reader, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.parallel import Inline
from resample_cli.pipeline.label_watch import Watch, watch_for
from resample_cli.pipeline.recipe import Recipe
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.tiling import BUFFERS, MIB, Tiling, plan_tiles
from resample_cli.pipeline.transform import Transform
from resample_cli.pipeline.view import Read, View
from resample_cli.pipeline.window import reading_once

Write = Callable[[Box, NDArray[Any]], None]

# An overshoot below this vanishes beside the interpreter's own memory.
_NOTICEABLE_BYTES = 32 * MIB


class Stream:
    def __init__(
        self,
        reader: Reader,
        recipe: Recipe,
        target: Image,
        block: tuple[int, ...] | None,
        runtime: Runtime,
    ) -> None:
        self.reader = reader
        self.recipe = recipe
        self.block = block
        self.runtime = runtime
        self.transform = Transform(recipe, reader.image, target, runtime.backend)
        self.view = View(reader, recipe, target.axes)
        self.watch = Watch()  # of the last run

    def plan(self, warn: Warn, region: Box | None = None) -> Tiling:
        budget, reader = self.runtime.budget, self.reader
        region = region or boxes.whole(self.transform.target.shape)
        tiling = plan_tiles(
            self.transform, self.view, region, self.block, budget, reader.is_sequential
        )
        chunk_bytes = int(np.prod(reader.chunk or 0)) * reader.image.dtype.itemsize
        if chunk_bytes > max(budget.total // 2, _NOTICEABLE_BYTES):
            warn(
                f"it is compressed in blocks of {chunk_bytes // MIB} MiB that are decoded whole, "
                "which takes more than --memory; save it in smaller strips or tiles."
            )
        if tiling.peak_bytes > max(budget.total, _NOTICEABLE_BYTES):
            warn(f"its smallest tile takes {tiling.peak_bytes // MIB} MiB, more than --memory.")
        return tiling

    def run(self, tiling: Tiling, write: Write, spill_folder: Path) -> None:
        runtime = self.runtime
        self.watch = watch_for(self.recipe, self.transform)
        reads, overlaps = self._reads(tiling), tiling.count > 1
        with (
            reading_once(
                self.reader, reads, runtime.budget, runtime.resources, spill_folder
            ) as read,
            ThreadPoolExecutor(1, "read") if overlaps else Inline() as reading,
            ThreadPoolExecutor(1, "write") if overlaps else Inline() as writing,
            closing(self._sources(tiling, read, reading)) as sources,
        ):
            buffers = runtime.buffers.in_turn("slab", tiling.slab_bytes)
            writes: deque[Future[None]] = deque()
            for slab in tiling.slabs():
                if len(writes) == BUFFERS:
                    writes.popleft().result()
                host = _shaped(next(buffers), slab, self.transform.target.dtype)
                with runtime.backend.streaming():
                    arrival = self._compute(tiling, slab, sources, host)
                writes.append(writing.submit(self._write, write, slab, host, arrival))
            for pending in writes:
                pending.result()

    def _reads(self, tiling: Tiling) -> Iterator[Box] | None:
        """None where tiles share little: from chunks to shards, or if one read takes all."""
        reader = self.reader
        if tiling.count == 1 and self.view.is_direct:
            return None
        if self.block and reader.chunk and reader.chunk[-2] < reader.image.length("X"):
            return None
        source_boxes = map(self.transform.source_box, tiling.all_pieces())
        return itertools.chain.from_iterable(map(self.view.stored_boxes, source_boxes))

    def _compute(
        self, tiling: Tiling, slab: Box, sources: Iterator[tuple[Box, Array]], host: NDArray[Any]
    ) -> Wait:
        backend, transform = self.runtime.backend, self.transform
        self.runtime.stop_if_cancelled()
        target = backend.target_for(host)
        if boxes.overlap(slab, tiling.covered) != slab:
            target.fill(transform.voxels.target.stored(transform.voxels.fill))
        for piece in tiling.pieces(slab):
            self.runtime.stop_if_cancelled()
            source_box, source = next(sources)
            part = target[boxes.slices(piece, slab)]
            transform.apply(backend.upload(source), source_box, part, piece)
        return backend.download(target, host)

    def _sources(
        self, tiling: Tiling, read: Read, reading: Executor
    ) -> Generator[tuple[Box, Array], None, None]:
        """Each piece's input. Asking for one frees the last one's buffer for the next read."""
        ahead: deque[Future[tuple[Box, Array]]] = deque()
        buffers = self.runtime.buffers.in_turn("source", tiling.source_bytes)
        for piece, buffer in zip(tiling.all_pieces(), buffers, strict=False):
            ahead.append(reading.submit(self._read, read, piece, buffer))
            if len(ahead) == BUFFERS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def _read(self, read: Read, piece: Box, buffer: NDArray[np.uint8]) -> tuple[Box, Array]:
        box = self.transform.source_box(piece)
        source = _shaped(buffer, box, self.transform.source.dtype)
        self.view.read(read, box, source)
        self.watch.see_input(source)
        return box, source

    def _write(self, write: Write, slab: Box, host: NDArray[Any], arrival: Wait) -> None:
        arrival()
        watching = self.runtime.pool.submit(self.watch.see_output, host)
        write(slab, host)
        watching.result()
        self.runtime.advance(host.nbytes)


def _shaped(buffer: NDArray[np.uint8], box: Box, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ndarray(boxes.shape_of(box), dtype, buffer)
