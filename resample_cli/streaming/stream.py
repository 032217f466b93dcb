"""Run one plan from a reader to a writer, with reading and writing overlapping the kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Array
from resample_cli.codecs.parallel import Inline, OrderedQueue
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Level, Reader, Warn
from resample_cli.planning.plan import Plan
from resample_cli.planning.samplings import AtPoints
from resample_cli.streaming.budget import BUFFERS, MIB, Budget, OverBudget
from resample_cli.streaming.fields import bytes_of
from resample_cli.streaming.label_watch import label_watch
from resample_cli.streaming.losses import Losses
from resample_cli.streaming.point_samplers import LoadedFields
from resample_cli.streaming.points import POINT_BYTES
from resample_cli.streaming.reordering import reordered
from resample_cli.streaming.slabs import Slab, SlabMaker, SlabReader
from resample_cli.streaming.step import prepare_steps
from resample_cli.streaming.tiling import Tiling, plan_tiles
from resample_cli.streaming.watch import Watch, Watches
from resample_cli.streaming.workspace import Workspace
from resample_cli.transforms.links import Nodes

Write = Callable[[Box, NDArray[Any]], None]

# An overshoot below this vanishes beside the interpreter's own memory.
_NOTICEABLE_BYTES = 32 * MIB


def fits(reader: Reader, plan: Plan, budget: Budget) -> bool:
    """Whether there is room for what no tiling makes smaller: the fields, and an input's chunk."""
    fields_bytes = sum(map(bytes_of, _nodes_of(plan)))
    return fields_bytes <= budget.quarter and _chunk_bytes(reader) <= budget.largest_chunk


def _nodes_of(plan: Plan) -> list[Nodes]:
    last = plan.samplings[-1]
    return [field.nodes for field in last.fields] if isinstance(last, AtPoints) else []


def _chunk_bytes(reader: Reader) -> int:
    return int(np.prod(reader.chunk or 0)) * reader.image.dtype.itemsize


class Stream:
    """One level of an output, ready to be computed in any region and under any budget."""

    def __init__(
        self, reader: Reader, plan: Plan, level: Level, workspace: Workspace, folder: Path
    ) -> None:
        """It reads the plan's fields. Those that are too large for memory are kept in `folder`."""
        self.reader = reader
        self._values, self._level = plan.values, level
        last, budget, nodes = plan.samplings[-1], workspace.budget, _nodes_of(plan)
        stores = workspace.fields.stores_for(nodes, budget, folder, workspace.stop_if_cancelled)
        # Fields may take half of the budget, with the points that are kept for further volumes.
        nodes_bytes, voxels = sum(store.memory_bytes for store in stores), math.prod(last.size)
        has_volumes = math.prod(level.image.shape[:-1]) > math.prod(level.image.size_xyz)
        wanted = 2 * POINT_BYTES * voxels if stores and has_volumes else 0
        self._fields_bytes = min(nodes_bytes + wanted, budget.total // 2)
        fields = LoadedFields(stores, self._fields_bytes - nodes_bytes, budget.threads)
        self._steps = prepare_steps(plan, reader, level.image, workspace.backend, fields)

    def tilings(
        self, budget: Budget, warn: Warn, folder: Path, region: Box | None = None
    ) -> list[Tiling]:
        """One for each step. An earlier step computes what the next one draws on."""
        region, block = region or boxes.whole(self._level.image.shape), self._level.block
        tilings: list[Tiling] = []
        for step in reversed(self._steps):
            tilings.insert(0, plan_tiles(step, region, block, self._share_of(budget), folder))
            if step is not self._steps[0]:
                region, block = step.source_region(region), None
        chunk_bytes = _chunk_bytes(self.reader)
        if chunk_bytes > max(budget.largest_chunk, _NOTICEABLE_BYTES):
            warn(
                f"it is compressed in blocks of {chunk_bytes // MIB} MiB that are decoded whole, "
                "which takes more than --memory; save it in smaller strips or tiles."
            )
        peak_bytes = sum(tiling.peak_bytes for tiling in tilings)
        if peak_bytes > max(budget.total, _NOTICEABLE_BYTES):
            if budget.is_firm:
                raise OverBudget
            warn(f"its smallest tile takes {peak_bytes // MIB} MiB, more than --memory.")
        return tilings

    def run(
        self,
        tilings: Sequence[Tiling],
        write: Write,
        workspace: Workspace,
        spill_folder: Path,
        stays_on_device: bool = False,
        into: Array = None,
    ) -> Watch:
        """The result holds what was noticed about the values on the way.

        `write` may be given slabs where the device made them. `into` is the level's array,
        if the output lies in memory.
        """
        first, last = self._steps[0].voxels, self._steps[-1].voxels
        losses = Losses(first.source, last.target)
        watch = Watches(label_watch(self._values, first), losses)
        share = replace(workspace, budget=self._share_of(workspace.budget))

        # Reading and writing each count for half of the progress, as either may be most of a job.
        region_bytes = math.prod(boxes.shape_of(tilings[-1].region)) * last.target.dtype.itemsize
        unread = region_bytes / 2
        piece_share = unread / tilings[0].count

        def see_input(tile: NDArray[Any]) -> None:
            nonlocal unread
            watch.see_input(tile)
            unread -= piece_share
            workspace.advance(piece_share)

        def store(slab: Slab) -> None:
            slab.wait_for_data()
            watching = workspace.pool.submit(watch.see_output, slab.data)
            write(slab.box, slab.data)
            watching.result()
            workspace.advance(slab.data.nbytes / 2)

        with ExitStack() as stack:
            reader = self.reader
            for number, (step, tiling) in enumerate(zip(self._steps, tilings, strict=True)):
                name = f"step {number}"
                sees = Watch().see_input if number else see_input
                maker = SlabMaker(step, tiling, share, name, losses, sees)
                own = into if step is self._steps[-1] else None
                # An array takes its slabs in any order.
                is_reordered = tiling.reordering is not None and own is None
                stays = stays_on_device and step is self._steps[-1] and not is_reordered
                slabs = maker.slabs(reader, spill_folder, stays, own)
                if is_reordered:
                    slabs = reordered(slabs, tiling, step.target.dtype, share, name, spill_folder)
                reader = stack.enter_context(closing(SlabReader(step.target, slabs)))
            writer = ThreadPoolExecutor(1, "write") if tilings[-1].count > 1 else Inline()
            stack.enter_context(writer)
            writes = stack.enter_context(OrderedQueue[None](writer, BUFFERS))
            for slab in slabs:
                writes.submit(store, slab)
                writes.make_room()  # The next slab is computed in the oldest one's buffer.
        workspace.advance(unread)  # A slab that is all fill has read nothing.
        return watch

    def _share_of(self, budget: Budget) -> Budget:
        total = max(budget.total - self._fields_bytes, budget.total // 2)
        return replace(budget, total=total // len(self._steps))
