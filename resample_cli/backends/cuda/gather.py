"""Plan gather.cu. It only copies, so each call may take the widest unit that its arrays allow."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.cuda.program import Program
from resample_cli.backends.cuda.stage import Launch, Stage, TileLayout, Voxel, ceil_div, divisor
from resample_cli.core.operations import Gather
from resample_cli.core.taps import Indices

BUSY_THREADS = 1 << 19


class Share(NamedTuple):
    """A thread's work. The less it is, the more nearly the card writes memory in order."""

    runs_ahead: int
    most_runs: int
    most_rows: int  # of a run along y
    most_planes: int
    threads: int


# By the size of the unit. Small units have many offsets, and take more rows to pay for them.
SHARES = {1: Share(2, 4, 4, 4, 128), 2: Share(2, 2, 4, 4, 128), 4: Share(3, 3, 1, 4, 256)}


class GatherStage(Stage):
    """Copies the voxels that three tables pick."""

    def __init__(self, operation: Gather, voxel: Voxel) -> None:
        z, y, x = (table.first for table in operation.tables)
        self.voxel_bytes = voxel.source.itemsize * voxel.samples
        self.share = SHARES[math.gcd(self.voxel_bytes, 4)]
        self.z_begins = _run_begins(z, self.share.most_planes)
        self.y_begins = _run_begins(y, self.share.most_rows)
        self.tables = (_runs(z, self.z_begins), _runs(y, self.y_begins), x.astype(np.int32))

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        unit = math.gcd(self.voxel_bytes, source.alignment, target.alignment)
        row_bytes = target.shape[2] * self.voxel_bytes
        alignment = math.gcd(target.alignment, row_bytes)
        is_shifted = alignment < 16
        vectors = ceil_div(row_bytes, 16)

        z_runs = _runs_met(self.z_begins, target.origin[0], target.shape[0])
        y_runs = _runs_met(self.y_begins, target.origin[1], target.shape[1])
        gathers = target.batch * len(z_runs) * len(y_runs) * vectors
        ahead, most_runs, _, _, threads = self.share
        wanted = min(gathers // BUSY_THREADS + 1, most_runs, len(y_runs))
        runs_per_thread = ahead * ceil_div(wanted, ahead)
        groups = ceil_div(len(y_runs), runs_per_thread)
        program = Program.of(
            "gather",
            Source=np.dtype(f"u{unit}" if unit < 16 else "V16"),
            VOXEL_UNITS=self.voxel_bytes // unit,
            SHIFTED=is_shifted,
            RUNS_AHEAD=ahead,
            THREADS=threads,
        )
        vector_blocks = ceil_div(groups * vectors, threads // 32 * (32 - is_shifted))
        blocks = vector_blocks + is_shifted * ceil_div(groups * 32 // unit, threads)
        numbers = (z_runs[0], y_runs[0], y_runs[-1], runs_per_thread, vector_blocks)
        arguments = (*map(np.int32, numbers), np.void(divisor(vectors)))
        return Launch(program, (len(z_runs), 1, blocks), arguments)


def _run_begins(sources: Indices, longest: int) -> Indices:
    outputs = np.arange(len(sources))
    repeats_so_far = outputs - np.searchsorted(sources, sources)
    return np.flatnonzero(repeats_so_far % longest == 0)


def _runs(sources: Indices, begins: Indices) -> NDArray[np.int32]:
    runs = np.stack([begins, sources[begins]], axis=1)
    return np.array(np.vstack([runs, [len(sources), 0]]), np.int32)


def _runs_met(begins: Indices, start: int, length: int) -> range:
    first, last = begins.searchsorted((start, start + length - 1), side="right").tolist()
    return range(first - 1, last)
