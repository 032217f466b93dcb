"""Plan largest.cu."""

import numpy as np

from resample_cli.backends.cuda.program import Program
from resample_cli.backends.cuda.stage import Launch, Stage, TileLayout, Voxel, ceil_div
from resample_cli.core.operations import Largest


class LargestStage(Stage):
    """Takes the greatest of each output's taps."""

    def __init__(self, operation: Largest, voxel: Voxel) -> None:
        self.voxel = voxel
        self.tables = tuple(
            np.stack([table.first, table.first + table.count - 1], axis=1).astype(np.int32)
            for table in operation.tables
        )
        self.program = Program.of(
            "largest", Source=voxel.source, SAMPLES=voxel.samples, THREADS=128
        )

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, rows, length = target.shape
        blocks = ceil_div(rows * length * self.voxel.samples, self.program.threads)
        return Launch(self.program, (planes, 1, blocks))
