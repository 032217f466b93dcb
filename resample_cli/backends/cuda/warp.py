"""Plan warp.cu."""

from typing import get_args

import numpy as np

from resample_cli.backends.cuda.program import Program
from resample_cli.backends.cuda.stage import Launch, Stage, View, Voxel, ceil_div
from resample_cli.core.operations import (
    POSITION_BITS,
    SNAP_VOXELS,
    WARP_LABEL_BITS,
    Warp,
    WarpMethod,
)

THREADS, BLOCK_X, PLANES = 256, 16, 16
MIN_BLOCKS = 4


class WarpStage(Stage):
    def __init__(self, operation: Warp, voxel: Voxel) -> None:
        self.operation, self.voxel = operation, voxel
        numbers = (operation.matrix, operation.half_steps, operation.origin, operation.source_shape)
        fill = np.array(operation.fill, voxel.target).tobytes().ljust(8, b"\0")
        self.grid = np.void(b"".join(np.array(n, np.int64).tobytes() for n in numbers) + fill)

    def launch(self, source: View, target: View) -> Launch:
        planes, rows, length = target.shape
        z, y, x = self.operation.subsamples
        reach = np.dot(source.shape, (*source.strides[1:], 0)) // self.voxel.source.itemsize
        is_small = reach + source.shape[2] * self.voxel.samples < 1 << 32
        program = Program.of(
            "warp",
            **self.voxel.settings(),
            Offset=np.dtype(np.uint32 if is_small else np.uint64),
            METHOD=get_args(WarpMethod).index(self.operation.method),
            SUBSAMPLES_Z=z,
            SUBSAMPLES_Y=y,
            SUBSAMPLES_X=x,
            SNAP=int(SNAP_VOXELS * 2**POSITION_BITS),
            LABEL_BITS=WARP_LABEL_BITS,
            BLOCK_X=BLOCK_X,
            PLANES=PLANES,
            MIN_BLOCKS=MIN_BLOCKS,
            THREADS=THREADS,
        )
        blocks = (
            ceil_div(planes, PLANES),
            ceil_div(rows, THREADS // BLOCK_X),
            ceil_div(length * self.voxel.samples, BLOCK_X),
        )
        return Launch(program, blocks, (self.grid,))
