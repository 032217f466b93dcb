"""Bring slabs that suit the input into the order that the writer needs, by way of the disk."""

from __future__ import annotations

import io
import itertools
import math
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.codecs.parallel import OrderedQueue
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import writing
from resample_cli.formats import raw
from resample_cli.streaming.budget import BUFFERS
from resample_cli.streaming.slabs import Slab, shaped
from resample_cli.streaming.spill_file import open_spill_file
from resample_cli.streaming.tiling import Tiling
from resample_cli.streaming.workspace import Workspace


def reordered(
    slabs: Generator[Slab, None, None],
    tiling: Tiling,
    dtype: np.dtype[Any],
    workspace: Workspace,
    name: str,
    folder: Path,
) -> Generator[Slab, None, None]:
    assert tiling.reordering is not None
    layer_shape, written = tiling.reordering
    buffers = workspace.buffers_in_turn(f"{name} reordered", math.prod(written) * dtype.itemsize)
    with closing(slabs), open_spill_file(folder) as file:
        for layer in boxes.cut(tiling.region, layer_shape):
            kept = _KeptLayer(file, layer, tiling.slab)
            kept.fill(slabs)
            for box, buffer in zip(boxes.cut(layer, written), buffers, strict=False):
                workspace.stop_if_cancelled()
                kept.read(box, data := shaped(buffer, box, dtype))
                yield Slab(box, data, lambda: None)


class _KeptLayer:
    """The slabs of one layer, one after another in a file."""

    def __init__(self, file: io.RawIOBase, layer: Box, slab: tuple[int, ...]) -> None:
        self._file, self._layer, self._slab = file, layer, slab
        self._places: dict[tuple[int, ...], tuple[Box, int]] = {}

    def fill(self, slabs: Iterator[Slab]) -> None:
        self._file.seek(0)
        indices = np.ndindex(boxes.block_counts(boxes.shape_of(self._layer), self._slab))
        with ThreadPoolExecutor(1, "keep") as thread, OrderedQueue[None](thread, BUFFERS) as queue:
            for index, slab in zip(indices, slabs, strict=False):
                queue.submit(self._keep, index, slab)
                queue.make_room()  # The next slab is computed in the oldest one's buffer.

    def _keep(self, index: tuple[int, ...], slab: Slab) -> None:
        slab.wait_for_data()
        self._places[index] = slab.box, self._file.tell()
        with writing("a temporary file beside the output"):
            raw.write_exactly(self._file, slab.data)

    def read(self, box: Box, out: NDArray[Any]) -> None:
        touched = boxes.blocks_touched(boxes.relative(box, self._layer), self._slab)
        for slab, offset in map(self._places.__getitem__, itertools.product(*touched)):
            part = boxes.overlap(box, slab)
            data = np.empty(boxes.shape_of(part), out.dtype)
            raw.read_box(self._file, offset, boxes.shape_of(slab), boxes.relative(part, slab), data)
            native.load().rearrange(data, out[boxes.slices(part, box)], 1)
