"""The nodes of a field, read once and then served in any order."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.codecs.parallel import OrderedQueue
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.curves import Floats
from resample_cli.core.errors import writing
from resample_cli.formats import raw
from resample_cli.planning.fingerprint import fingerprint
from resample_cli.streaming.budget import Budget
from resample_cli.streaming.spill_file import open_spill_file
from resample_cli.transforms.links import Nodes

_BLOCK_BYTES = 4 << 20
_MOST_CELLS, _LEAST_CELL_SIDE = 1 << 15, 2
# An infinite node counts as this far, so that sums of bounds stay numbers.
_FARTHEST = 1e30


class _Slot:
    """The place of one field. The first job that wants it reads it, and the others wait."""

    def __init__(self) -> None:
        self.reading = threading.Lock()
        self.store: NodeStore | None = None


class FieldCache:
    """One copy of each field for all threads, as a batch or a store's shards often share it.

    A field is kept for as long as it belongs to the last job of any thread.
    """

    def __init__(self) -> None:
        self._slots = weakref.WeakValueDictionary[str, _Slot]()
        self._finding = threading.Lock()
        self._last_job = threading.local()

    def stores_for(
        self, fields: Sequence[Nodes], budget: Budget, folder: Path, check: Callable[[], None]
    ) -> list[NodeStore]:
        """A quarter of the budget holds those that fit. `check` raises to end the reading."""
        keys = list(map(fingerprint, fields))
        with self._finding:
            slots = [self._slots.setdefault(key, _Slot()) for key in keys]
        self._last_job.slots = slots
        stores = []
        for slot, nodes in zip(slots, fields, strict=True):
            with slot.reading:
                if slot.store is None:
                    held = sum(each.store.memory_bytes for each in set(slots) if each.store)
                    store = NodeStore(nodes, budget.quarter - held, folder)
                    _read_into(store, nodes, budget, check)
                    slot.store = store
                stores.append(slot.store)
        return stores


def _read_into(store: NodeStore, nodes: Nodes, budget: Budget, check: Callable[[], None]) -> None:
    """One thread files each block away while this one decodes the next."""
    with ThreadPoolExecutor(1, "field") as thread, OrderedQueue[None](thread, 2) as queue:
        for box, values in nodes.blocks(min(budget.codec, _BLOCK_BYTES), budget.threads):
            check()
            queue.submit(store.add, box, values.copy())


def bytes_of(nodes: Nodes) -> int:
    return 3 * math.prod(nodes.size_xyz) * nodes.dtype.itemsize


class NodeStore:
    """A field in memory, or else in a temporary file. Triples and components are Z Y X."""

    def __init__(self, nodes: Nodes, most_bytes: int, folder: Path) -> None:
        self.shape, self.dtype = nodes.size_xyz[::-1], nodes.dtype
        self.extremes = Extremes(self.shape)
        # Components are stored one after another, X first, as files mostly have them.
        self._stored_shape = (3, *self.shape)
        nbytes = bytes_of(nodes)
        self.memory_bytes = nbytes if nbytes <= most_bytes else 0
        if self.memory_bytes:
            self._array = np.zeros(self._stored_shape, self.dtype)
            return
        with writing("a temporary copy of a field beside the output"):
            self._file = open_spill_file(folder)
            weakref.finalize(self, self._file.close)
            self._file.truncate(nbytes)

    def add(self, box: Box, values: NDArray[Any]) -> None:
        """Take a block of `Nodes.blocks`."""
        if self.memory_bytes:
            stored = self._array[boxes.slices(box)]
            stored[...] = values
        else:
            self._write(box, stored := np.ascontiguousarray(values, self.dtype))
        self.extremes.add(box, stored)

    def _write(self, box: Box, values: NDArray[Any]) -> None:
        shape = self._stored_shape
        cut = max((axis for axis, span in enumerate(box) if len(span) < shape[axis]), default=0)
        with writing("a temporary copy of a field beside the output"):
            for run in boxes.cut(box, (*[1] * cut, *shape[cut:])):
                self._file.seek(boxes.flat_span(run, shape).start * values.itemsize)
                raw.write_exactly(self._file, values[boxes.slices(run, box)])

    def read(self, box: Box, threads: int) -> NDArray[Any]:
        """As a tile of three samples."""
        stored = (range(3), *box)
        if self.memory_bytes:
            planar = self._array[boxes.slices(stored)]
        else:
            planar = np.empty(boxes.shape_of(stored), self.dtype)
            raw.read_box(self._file, 0, self._stored_shape, stored, planar)
        tile = np.empty((1, *boxes.shape_of(box), 3), self.dtype)
        native.load().rearrange(np.moveaxis(planar[::-1], 0, -1), tile[0], threads)
        return tile


class Extremes:
    """The least and the greatest of each component, in each cell of a coarse grid."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._side = _LEAST_CELL_SIDE
        while math.prod(counts := boxes.block_counts(shape, [self._side] * 3)) > _MOST_CELLS:
            self._side += 1 + self._side // 16
        # The first axis has the negated least, and then the greatest. NaN stands for no number.
        self._reach = np.full((2, 3, *counts), np.nan)
        self._widest: dict[tuple[int, ...], Floats] = {}

    def add(self, box: Box, values: NDArray[Any]) -> None:
        cells = boxes.slices((box[0], *boxes.blocks_touched(box[1:], [self._side] * 3)))
        for reach, extreme, sign in zip(self._reach, (np.fmin, np.fmax), (-1, 1), strict=True):
            found = values
            for axis, span in enumerate(box[1:], 1):
                starts = range(-span.start % self._side or self._side, len(span), self._side)
                parts = np.split(found, starts, axis)
                found = np.stack([extreme.reduce(part, axis) for part in parts], axis)
            reach[cells] = np.fmax(reach[cells], sign * found.clip(-_FARTHEST, _FARTHEST))

    def within(self, box: Box) -> Floats:
        """The least and the greatest vector among these nodes. With no number, they are NaN."""
        cells = self._reach[:, ::-1, *boxes.slices(boxes.blocks_touched(box, [self._side] * 3))]
        return np.asarray(np.fmax.reduce(cells.reshape(2, 3, -1), axis=2) * [[-1], [1]])

    def widest(self, shape: Sequence[int]) -> Floats:
        """An upper bound on how far apart those two are, for any box of this shape."""
        pairs = zip(shape, self._reach.shape[2:], strict=True)
        window = tuple(min((n + 2 * self._side - 2) // self._side, most) for n, most in pairs)
        if window not in self._widest:
            reach = self._reach[:, ::-1]
            for axis, length in enumerate(window, 2):
                reach = _running_greatest(reach.swapaxes(0, axis), length).swapaxes(0, axis)
            widths = reach.sum(axis=0).reshape(3, -1)
            self._widest[window] = np.nan_to_num(np.fmax.reduce(widths, axis=1))
        return self._widest[window]


def _running_greatest(values: Floats, window: int) -> Floats:
    """Of each run of `window` entries along the first axis. Each round doubles the runs."""
    covered = 1
    while covered < window:
        step = min(covered, window - covered)
        values, covered = np.fmax(values[:-step], values[step:]), covered + step
    return values
