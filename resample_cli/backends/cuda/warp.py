"""Plan warp.cu."""

import numpy as np

from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.backends.cuda.stage import Launch, Stage, TileLayout, Voxel, ceil_div
from resample_cli.core.operations import SNAP_UNITS, Warp
from resample_cli.core.tap_polynomials import tap_polynomials

THREADS, BLOCK_X, PLANES = 256, 16, 16
MIN_BLOCKS = 4


class WarpStage(Stage):
    """The point sampler."""

    def __init__(self, operation: Warp, voxel: Voxel) -> None:
        self.operation, self.voxel = operation, voxel
        numbers = (operation.matrix, operation.half_steps, operation.origin, operation.source_shape)
        fill = np.array(operation.fill, voxel.target).tobytes().ljust(8, b"\0")
        self.grid = np.void(b"".join(np.array(n, np.int64).tobytes() for n in numbers) + fill)

        curve = (
            tap_polynomials(operation.method, voxel.sum).as_table()
            if operation.sums
            else np.zeros((1, 0))
        )
        self.settings: dict[str, Setting] = {
            "TAPS": curve.shape[1],
            "CURVE": tuple(curve.ravel().tolist()) or (0.0,),
            "IS_LINEAR": operation.method == "linear",
            "LABEL_BITS": operation.label_bits,
            "HOLDS_EDGES": operation.holds_edges,
            "SNAP": SNAP_UNITS,
        }
        for axis, count, margin in zip("ZYX", operation.subsamples, operation.margin, strict=True):
            self.settings |= {f"SUBSAMPLES_{axis}": count, f"MARGIN_{axis}": margin}

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, rows, length = target.shape
        reach = np.dot(source.shape, (*source.strides[1:], 0)) // self.voxel.source.itemsize
        is_small = reach + source.shape[2] * self.voxel.samples < 1 << 32
        program = Program.of(
            "warp",
            **self.voxel.settings(),
            Offset=np.dtype(np.uint32 if is_small else np.uint64),
            **self.settings,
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
