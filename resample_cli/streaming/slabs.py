"""Compute the slabs of one step, while a thread reads the input of the next pieces."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array, Wait
from resample_cli.codecs.parallel import Inline, Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Reader
from resample_cli.formats.image import Image
from resample_cli.streaming.budget import BUFFERS
from resample_cli.streaming.losses import Losses
from resample_cli.streaming.source_cache import reading_once
from resample_cli.streaming.source_view import Read
from resample_cli.streaming.step import Step
from resample_cli.streaming.tiling import Tiling
from resample_cli.streaming.workspace import Workspace


class Slab(NamedTuple):
    """A box of a step's output. A buffer on the host is used again for the slab after next."""

    box: Box
    data: NDArray[Any]
    wait_for_data: Wait  # A GPU's result may still be on its way.


class SlabMaker:
    """Runs one step over one tiling."""

    def __init__(
        self,
        step: Step,
        tiling: Tiling,
        workspace: Workspace,
        name: str,
        losses: Losses,
        see_input: Callable[[NDArray[Any]], None] = lambda tile: None,
    ) -> None:
        """`name` keeps its buffers apart from those of the plan's other steps."""
        self._step, self._tiling, self._workspace = step, tiling, workspace
        self._name, self._losses, self._see_input = name, losses, see_input

    def slabs(
        self, reader: Reader, spill_folder: Path, stays_on_device: bool, into: Array = None
    ) -> Generator[Slab, None, None]:
        """If the step's whole output is to lie in one array, `into` is that."""
        tiling, workspace = self._tiling, self._workspace
        reads = self._reads_to_cache(reader)
        with (
            reading_once(
                reader, reads, workspace.budget, workspace.resources, spill_folder
            ) as read,
            ThreadPoolExecutor(1, "read") if tiling.count > 1 else Inline() as reading,
            closing(self._sources(read, reading)) as sources,
        ):
            buffers = workspace.buffers_in_turn(f"{self._name} slab", tiling.slab_bytes)
            dtype = self._step.target.dtype
            for box in tiling.slabs():
                with workspace.backend.streaming():
                    if into is not None:
                        host = into[boxes.slices(box)]
                    elif stays_on_device:
                        host = workspace.backend.empty(boxes.shape_of(box), dtype)
                    else:
                        host = shaped(next(buffers), box, dtype)
                    wait_for_data = self._compute(box, sources, host)
                yield Slab(box, host, wait_for_data)

    def _reads_to_cache(self, reader: Reader) -> Iterator[Box] | None:
        """All the reads in their order, or None where a cache could save next to nothing."""
        step, tiling = self._step, self._tiling
        if tiling.count == 1 and step.view.is_direct:
            return None
        # Blocks of an output that are read from small chunks share only those at their borders.
        if tiling.block and reader.chunk and reader.chunk[-2] < reader.image.length("X"):
            return None
        source_boxes = map(step.source_box, tiling.all_pieces())
        return itertools.chain.from_iterable(map(step.view.stored_boxes, source_boxes))

    def _compute(self, slab: Box, sources: Iterator[tuple[Box, Array]], host: NDArray[Any]) -> Wait:
        backend, step = self._workspace.backend, self._step
        self._workspace.stop_if_cancelled()
        target = backend.target_for(host)
        if boxes.overlap(slab, step.covered) != slab:
            target.fill(step.voxels.stored_fill)
        for piece in self._tiling.pieces(slab):
            self._workspace.stop_if_cancelled()
            source_box, source = next(sources)
            part = target[boxes.slices(piece, slab)]
            step.apply(backend.upload(source), source_box, part, piece, self._losses)
        return backend.download(target, host)

    def _sources(self, read: Read, reading: Executor) -> Generator[tuple[Box, Array], None, None]:
        """Each piece's input. Asking for one frees the last one's buffer for the next read."""
        ahead: deque[Future[tuple[Box, Array]]] = deque()
        buffers = self._workspace.buffers_in_turn(f"{self._name} source", self._tiling.source_bytes)
        for piece in self._tiling.all_pieces():
            box = self._step.source_box(piece)
            tile = self._step.view.in_place(box)
            buffer = next(buffers) if tile is None else None
            ahead.append(reading.submit(self._read, read, box, tile, buffer))
            if len(ahead) == BUFFERS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def _read(self, read: Read, box: Box, source: Array, buffer: Any) -> tuple[Box, Array]:
        """It is given the tile where that lies, or else a buffer for it."""
        if source is None:
            source = shaped(buffer, box, self._step.source.dtype)
            self._step.view.read(read, box, source, self._workspace.budget.threads)
        self._see_input(source)
        return box, source


class SlabReader(Reader):
    """Serves one step's slabs as the input of the next. They are made as they are asked for."""

    is_sequential = True

    def __init__(self, image: Image, slabs: Generator[Slab, None, None]) -> None:
        self.image = image
        self._slabs = slabs
        self._slab: Slab | None = None

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        end = boxes.flat_span(box, self.image.shape).stop
        for slab in itertools.chain([self._slab] if self._slab else [], self._slabs):
            self._slab = slab
            slab.wait_for_data()
            if all(part := boxes.overlap(box, slab.box)):
                out[boxes.slices(part, box)] = slab.data[boxes.slices(part, slab.box)]
            if boxes.flat_span(slab.box, self.image.shape).stop >= end:
                return

    def close(self) -> None:
        self._slabs.close()


def shaped(buffer: NDArray[np.uint8], box: Box, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ndarray(boxes.shape_of(box), dtype, buffer)
