"""Plan vote.cu, or vote_wide.cu for very many taps."""

import math
from typing import Any

import numpy as np

from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.backends.cuda.stage import (
    Launch,
    Stage,
    TileLayout,
    Voxel,
    ceil_div,
    even_share,
    next_power_of_two,
)
from resample_cli.core.operations import Vote

# A thread that counts alone sweeps its taps once for each label among them.
MOST_TAPS_ALONE = 36
# What vote.cu takes: in all, and along x, where it keeps the weights in registers.
MOST_TAPS, MOST_X_TAPS = 2048, 32
TAPS_UNROLLED, TAPS_AHEAD = 32, 8
# The work that a thread should have, and the threads that fill a card.
TAPS_PER_THREAD, MOST_PLANES = 128, 32
BUSY_THREADS = 1 << 19
# A thread keeps the shares of up to this many planes in registers.
MOST_REMEMBERED = 8
# It then reads only about one in so many of its taps.
REMEMBERED_SHARE = 4
MIN_BLOCKS = 8
SLOTS_PER_THREAD, MOST_SLOTS = 16, 2048


class VoteStage(Stage):
    """Picks the label with the most weight for each output."""

    def __init__(self, operation: Vote, voxel: Voxel) -> None:
        z, y, x = (table.width for table in operation.tables)
        self.taps = taps = z * y * x
        self.remembers = 1 < z <= MOST_REMEMBERED
        sums = [table.weights.sum(axis=1) for table in operation.tables]
        heaviest = [int(row_sums.max()) for row_sums in sums]
        weight = _unsigned(max(heaviest))
        for table, nearest, row_sums in zip(operation.tables, operation.nearest, sums, strict=True):
            last = table.first + np.maximum(table.count, 1) - 1
            rows = np.stack([table.first, last, nearest, np.zeros_like(last)], axis=1)
            weights = np.column_stack([table.weights, row_sums])
            self.tables += (rows.astype(np.int32), weights.astype(weight))

        is_wide = taps > MOST_TAPS or x > MOST_X_TAPS
        columns = min(z, y) * x
        wanted = next_power_of_two(min(columns, ceil_div(taps, TAPS_PER_THREAD)))
        group = min(max(wanted, 32), 1024) if is_wide else 32
        settings: dict[str, Setting] = {
            "Source": voxel.source,
            "Key": np.dtype(f"u{max(voxel.source.itemsize, 4)}"),
            "Weight": weight,
            "Total": _unsigned(math.prod(heaviest)),
            "Column": _unsigned(columns + group),
            "Z_TAPS": z,
            "Y_TAPS": y,
            "X_TAPS": x,
            "GROUP": group,
            "TAPS_AHEAD": even_share(max(z, y), TAPS_AHEAD),
            "SLOTS": min(
                max(2 * next_power_of_two(taps), 32), SLOTS_PER_THREAD * group, MOST_SLOTS
            ),
        }
        if is_wide:
            self.program = Program.of("vote_wide", **settings, THREADS=group)
        else:
            self.program = Program.of(
                "vote",
                **settings,
                COUNTS_ALONE=taps <= MOST_TAPS_ALONE,
                Z_UNROLL=even_share(z, TAPS_UNROLLED // (y * x)),
                Y_UNROLL=even_share(y, TAPS_UNROLLED // x),
                REMEMBERS=self.remembers,
                MIN_BLOCKS=MIN_BLOCKS,
                THREADS=128,
            )

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        if self.program.name == "vote_wide":
            return Launch(self.program, target.shape)
        planes, rows, length = target.shape
        voxels = target.batch * planes * rows * length
        enough = TAPS_PER_THREAD * (REMEMBERED_SHARE if self.remembers else 1) // self.taps
        most = min(voxels // BUSY_THREADS, enough, MOST_PLANES)
        per_thread = even_share(planes, most)
        blocks = (ceil_div(planes, per_thread), 1, ceil_div(rows * length, self.program.threads))
        return Launch(self.program, blocks, (np.int32(per_thread),))


def _unsigned(largest: int) -> np.dtype[Any]:
    return np.dtype(np.uint32 if largest < 1 << 32 else np.uint64)
