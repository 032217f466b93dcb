"""Plan gather.cu. It only copies, so each call may take the widest unit that its arrays allow."""

import math

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.cuda.program import Program
from resample_cli.backends.cuda.stage import Launch, Stage, View, Voxel, ceil_div
from resample_cli.core.operations import Gather
from resample_cli.core.taps import Indices

THREADS = 128
# Longer runs are cut, so that a large factor still makes many threads.
LONGEST_RUN = 4
# The runs that a thread loads at once, and the most it walks. Longer walks scatter the writes.
RUNS_AHEAD, MOST_RUNS = 2, 4
BUSY_THREADS = 1 << 19


class GatherStage(Stage):
    def __init__(self, operation: Gather, voxel: Voxel) -> None:
        z, y, x = (table.first for table in operation.tables)
        self.voxel_bytes = voxel.source.itemsize * voxel.samples
        self.z_begins, self.y_begins = _run_begins(z), _run_begins(y)
        self.tables = (_runs(z, self.z_begins), _runs(y, self.y_begins), x.astype(np.int32))

    def launch(self, source: View, target: View) -> Launch:
        unit = math.gcd(self.voxel_bytes, source.alignment, target.alignment)
        row_bytes = target.shape[2] * self.voxel_bytes
        alignment = math.gcd(target.alignment, row_bytes)
        is_shifted = alignment < 16
        vectors = ceil_div(row_bytes, 16)

        z_runs = _runs_met(self.z_begins, target.origin[0], target.shape[0])
        y_runs = _runs_met(self.y_begins, target.origin[1], target.shape[1])
        gathers = target.batch * len(z_runs) * len(y_runs) * vectors
        wanted = min(gathers // BUSY_THREADS + 1, MOST_RUNS, len(y_runs))
        runs_per_thread = RUNS_AHEAD * ceil_div(wanted, RUNS_AHEAD)
        groups = ceil_div(len(y_runs), runs_per_thread)
        program = Program.of(
            "gather",
            Source=np.dtype(f"u{unit}" if unit < 16 else "V16"),
            VOXEL_UNITS=self.voxel_bytes // unit,
            SHIFTED=is_shifted,
            RUNS_AHEAD=RUNS_AHEAD,
            THREADS=THREADS,
        )
        vector_blocks = ceil_div(groups * vectors, THREADS // 32 * (32 - is_shifted))
        blocks = vector_blocks + is_shifted * ceil_div(groups * 32 // unit, THREADS)
        arguments = (z_runs[0], y_runs[0], y_runs[-1], runs_per_thread, vectors, vector_blocks)
        return Launch(program, (len(z_runs), 1, blocks), tuple(map(np.int32, arguments)))


def _run_begins(sources: Indices) -> Indices:
    outputs = np.arange(len(sources))
    repeats_so_far = outputs - np.searchsorted(sources, sources)
    return np.flatnonzero(repeats_so_far % LONGEST_RUN == 0)


def _runs(sources: Indices, begins: Indices) -> NDArray[np.int32]:
    runs = np.stack([begins, sources[begins]], axis=1)
    return np.array(np.vstack([runs, [len(sources), 0]]), np.int32)


def _runs_met(begins: Indices, start: int, length: int) -> range:
    first, last = begins.searchsorted((start, start + length - 1), side="right").tolist()
    return range(first - 1, last)
