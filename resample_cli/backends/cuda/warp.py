"""Plan warp.cu and displace.cu."""

from typing import NamedTuple

import numpy as np

from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.backends.cuda.stage import (
    Launch,
    Stage,
    TileLayout,
    Voxel,
    ceil_div,
    next_power_of_two,
)
from resample_cli.core.points import Displace, Warp, fixed_point
from resample_cli.core.tap_polynomials import tap_polynomials

THREADS = 256


class BlockShape(NamedTuple):
    """A block's elements along x and its planes, and how many blocks share a multiprocessor."""

    x: int
    planes: int
    resident: int


USUAL_BLOCK = BlockShape(16, 16, 4)
# A linear sum at given points mostly waits for memory, and gets by with 32 registers.
LIGHT_BLOCK = BlockShape(32, 8, 8)


class WarpStage(Stage):
    """The point sampler."""

    takes_points = True

    def __init__(self, operation: Warp, voxel: Voxel) -> None:
        self.operation, self.voxel = operation, voxel
        matrices = operation.matrices
        parts = (matrices, operation.half_steps, matrices.astype(np.float64).view(np.int64))
        frames = np.hstack([part.reshape(len(part), -1) for part in parts])
        self.tables = (frames,) if len(frames) > 1 else ()
        lengths = np.array(operation.source_shape, np.int64)
        fill = np.array(operation.fill, voxel.target).tobytes().ljust(8, b"\0")
        self.grid = np.void(frames[0].tobytes() + lengths.tobytes() + fill)

        curve = (
            tap_polynomials(operation.method, voxel.sum).as_table()
            if operation.sums
            else np.zeros((1, 0))
        )
        is_lone_sum = operation.method == "linear" and max(operation.subsamples) == 1
        is_light = is_lone_sum and operation.point_type == np.float32 == voxel.sum
        self.block = LIGHT_BLOCK if is_light else USUAL_BLOCK
        self.settings: dict[str, Setting] = {
            "TAPS": curve.shape[1],
            "CURVE": tuple(curve.ravel().tolist()) or (0.0,),
            "IS_LINEAR": operation.method == "linear",
            "LABEL_BITS": operation.label_bits,
            "HOLDS_EDGES": operation.holds_edges,
            "SNAP": operation.snap,
            "HAS_FRAMES": bool(self.tables),
            "ARE_POSITIONS": bool((matrices == fixed_point(np.eye(3, 4))).all()),
            **_point_settings(operation),
        }
        for axis, count, margin in zip("ZYX", operation.subsamples, operation.margin, strict=True):
            self.settings |= {f"SUBSAMPLES_{axis}": count, f"MARGIN_{axis}": margin}

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, rows, length = target.shape
        reach = np.dot(source.shape, (*source.strides[1:], 0)) // self.voxel.source.itemsize
        is_small = reach + source.shape[2] * self.voxel.samples < 1 << 32
        # A list of points has only one row, or a few.
        block_x = max(self.block.x, THREADS // next_power_of_two(rows))
        program = Program.of(
            "warp",
            **self.voxel.settings(),
            Offset=np.dtype(np.uint32 if is_small else np.uint64),
            **self.settings,
            BLOCK_X=block_x,
            PLANES=self.block.planes,
            MIN_BLOCKS=self.block.resident,
            THREADS=THREADS,
        )
        blocks = (
            ceil_div(planes, self.block.planes),
            ceil_div(rows, THREADS // block_x),
            ceil_div(length * self.voxel.samples, block_x),
        )
        no_frames = () if self.tables else (np.uint64(0),)
        return Launch(program, blocks, (*no_frames, self.grid))


class DisplaceStage(Stage):
    """Moves points by a field."""

    takes_points = True

    def __init__(self, operation: Displace, voxel: Voxel) -> None:
        self.voxel, self.tables = voxel, (operation.as_table(),)
        self.lengths = tuple(map(np.int32, operation.source_shape))
        self.program = Program.of(
            "displace",
            Source=voxel.source,
            DEGREE=operation.degree,
            FILLS_OUTSIDE=operation.fills_outside,
            THREADS=128,
            **_point_settings(operation),
        )

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, rows, length = target.shape
        blocks = (planes, 1, ceil_div(rows * length, self.program.threads))
        return Launch(self.program, blocks, self.lengths)


def _point_settings(operation: Warp | Displace) -> dict[str, Setting]:
    point = operation.point_type
    return {"HAS_POINTS": point is not None, "Point": np.dtype(point)}
