"""Plan vote.cu, or vote_wide.cu for many taps."""

import math

import numpy as np

from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.backends.cuda.stage import (
    Launch,
    Stage,
    View,
    Voxel,
    ceil_div,
    next_power_of_two,
)
from resample_cli.core.operations import Vote

# A thread's vote takes a sweep of the taps for each label among them; a block's takes one in all.
MOST_THREAD_TAPS = 256
MOST_PLANE_TAPS = 64  # a plane's taps are unrolled
PLANES = 8
MOST_SLOTS = 2048


class VoteStage(Stage):
    def __init__(self, operation: Vote, voxel: Voxel) -> None:
        z, y, x = widths = [table.width for table in operation.tables]
        taps = math.prod(widths)
        heaviest = max(int(table.weights.max()) for table in operation.tables)
        weight = np.dtype(np.uint32 if heaviest < 1 << 32 else np.uint64)
        for table, nearest in zip(operation.tables, operation.nearest, strict=True):
            last = table.first + np.maximum(table.count, 1) - 1
            rows = np.stack([table.first, last, nearest, np.zeros_like(last)], axis=1)
            self.tables += (rows.astype(np.int32), table.weights.astype(weight))

        settings: dict[str, Setting] = dict(
            Source=voxel.source, Weight=weight, Z_TAPS=z, Y_TAPS=y, X_TAPS=x
        )
        if taps <= MOST_THREAD_TAPS and y * x <= MOST_PLANE_TAPS:
            unroll = z if taps <= 32 else 1
            self.program = Program.of(
                "vote", **settings, Z_UNROLL=unroll, PLANES=PLANES, THREADS=128
            )
        else:
            slots = min(next_power_of_two(taps) // 2, MOST_SLOTS)
            threads = min(max(next_power_of_two(taps) // 32, 32), 1024)
            self.program = Program.of("vote_wide", **settings, SLOTS=slots, THREADS=threads)

    def launch(self, source: View, target: View) -> Launch:
        if self.program.name == "vote_wide":
            return Launch(self.program, target.shape)
        planes, rows, length = target.shape
        blocks = ceil_div(rows * length, self.program.threads)
        return Launch(self.program, (ceil_div(planes, PLANES), 1, blocks))
