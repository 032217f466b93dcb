"""Plan separable.cu, after a pass of one_axis.cu for each table that does not suit it."""

import numpy as np

from resample_cli.backends.cuda.program import Program
from resample_cli.backends.cuda.stage import Launch, Stage, TileLayout, Voxel, ceil_div, even_share
from resample_cli.backends.cuda.windows import Windows
from resample_cli.core.operations import Separable
from resample_cli.core.taps import TapTable

Z, Y, X = range(3)

# What the fused kernel takes: taps along Z, Y and X, and how far apart outputs may be.
MOST_TAPS = (12, 44, 32)
LONGEST_STEP = 6
MOST_CHUNKS = 8
# The card sums this many taps in the time that its memory takes to move one element.
TAPS_PER_MOVE = 5

WARPS = 4
# Warps on a multiprocessor, by the size of a sum. Sixteen leave a lane 128 registers.
MIN_WARPS = {4: 16, 8: 12}
# A kernel with no ring, and at most this many loads and weights, leaves registers for another
# block.
LIGHT_VALUES = 20
# Registers that a lane may spend on the ring, the x weights, and the sums along y.
RING_WORDS, WEIGHT_WORDS, LINE_WORDS = 48, 32, 20
LOADS_AHEAD = 32
MOST_STRIPS = 8
BUSY_WARPS = 1 << 14
# From so many taps along y and x together, it pays to sum without testing the weights.
LONG_SUM = 16
# A thread of one_axis.cu keeps up to this many outputs along its axis, for this many columns.
LONGEST_STRIP, ONE_AXIS_COLUMNS = 8, 4
ONE_AXIS_LOADS = 16


def separable_stages(operation: Separable, voxel: Voxel) -> list[Stage]:
    tables = list(operation.tables)
    windows = [Windows.of(table) for table in tables]
    changed = [axis for axis in (Z, Y, X) if not tables[axis].is_identity]
    apart = [axis for axis in changed if _is_wide(windows[axis], axis, voxel.samples)]
    if not apart and Z in changed and _is_quicker_z_first(windows):
        apart = [Z]
    if _chunks(Windows.of(TapTable.identity(2)), 1, voxel.samples) > MOST_CHUNKS:
        # The samples of just two voxels would overfill the fused kernel's line.
        apart = changed or [X]
    # Shrinking passes go first. Of those, x goes last, since its reads are the slowest.
    apart.sort(key=lambda axis: (_step(tables[axis]) < 1, axis))
    passes: list[tuple[int, ...]] = [(axis,) for axis in apart]
    if len(apart) < len(changed) or not apart:
        shrinking = sum(_step(tables[axis]) >= 1 for axis in apart)
        passes.insert(shrinking, tuple(axis for axis in changed if axis not in apart))

    stages: list[Stage] = []
    lengths, source = list(operation.source_shape), voxel.source
    for axes in passes:
        own = Voxel(source, voxel.target if axes is passes[-1] else voxel.sum, voxel.samples)
        own = own._replace(has_long_sums=voxel.sum.itemsize == 8)
        if axes and axes[0] in apart:
            stages.append(OneAxisStage(tables[axes[0]], axes[0], own, lengths[X]))
        else:
            kept = [TapTable.identity(length) for length in lengths]
            stages.append(FusedStage([tables[a] if a in axes else kept[a] for a in (Z, Y, X)], own))
        stages[-1].axes, source = axes, own.target
        lengths = [len(tables[a]) if a in axes else lengths[a] for a in (Z, Y, X)]
    return stages


def _step(table: TapTable) -> float:
    return int(table.first.max() - table.first.min() + 1) / len(table)


def _is_wide(windows: Windows, axis: int, samples: int) -> bool:
    if windows.length > MOST_TAPS[axis] or _step(windows.table) > LONGEST_STEP:
        return True
    return axis == X and _chunks(windows, 1, samples) > MOST_CHUNKS


def _is_quicker_z_first(windows: list[Windows]) -> bool:
    """The fused kernel resamples every input plane, which is wasteful if few of them are kept.

    Costs are for one output, in moves of an element. The constants are fitted to timed jobs.
    """
    z_step, y_step, x_step = (_step(axis.table) for axis in windows)
    plane_step, z_taps, x_taps = y_step * x_step, windows[Z].length, windows[X].length
    fused = max(1 + z_step * plane_step, (z_taps + x_taps) * z_step / TAPS_PER_MOVE)
    z_pass = 1.5 * (z_step + 1) * plane_step
    return z_pass + max(1 + plane_step, x_taps / TAPS_PER_MOVE) < fused


def _chunks(windows: Windows, columns: int, samples: int) -> int:
    """The line that 32 * columns output elements need, in units of 32 elements."""
    voxels = ceil_div(32 * columns - 1, samples) + 1
    if 32 * columns % samples == 0:
        voxels = 32 * columns // samples
    return ceil_div(windows.span(voxels) * samples, 32)


def _shared_windows(table: TapTable, axis: int, voxel: Voxel) -> Windows:
    """Outputs share a window only where their taps overlap enough to save reads."""
    longest = Windows.of(table, LONGEST_STRIP * 4 // voxel.sum.itemsize)
    if axis != X and longest.length <= 1.75 * table.width:
        return longest
    four = Windows.of(table, 4)
    return four if four.length <= 3 * table.width else Windows.of(table)


class FusedStage(Stage):
    """Applies the tables of all three axes in one launch."""

    def __init__(self, tables: list[TapTable], voxel: Voxel) -> None:
        z, y, x = Windows.of(tables[Z]), Windows.of(tables[Y], 4), Windows.of(tables[X])
        self.voxel = voxel
        self.warps = min(WARPS, len(y.starts))
        self.x_length = len(tables[X])
        self.columns = self._most_columns(z, x)
        chunks = _chunks(x, self.columns, voxel.samples)
        rows_ahead = even_share(y.length, LOADS_AHEAD // chunks)
        y_taps = rows_ahead * ceil_div(y.length, rows_ahead)
        # A warp fills its ring before its first plane, which should be a small part of its work.
        self.most_planes = int(max(8, 16 * (z.length / _step(tables[Z]) - 1)))
        self.tables = (
            *(z.starts, z.weights(voxel.sum)),
            *(y.starts, y.weights(voxel.sum, y_taps)),
            *(x.starts, x.weights(voxel.sum).T),
        )
        is_light = z.length == 1 and y_taps * chunks + self.columns * x.length <= LIGHT_VALUES
        resident_warps = MIN_WARPS[voxel.sum.itemsize] + is_light * WARPS
        self.program = Program.of(
            "separable",
            **voxel.settings(),
            KEEPS_Z=tables[Z].is_identity,
            Z_TAPS=z.length,
            Y_TAPS=y_taps,
            X_TAPS=x.length,
            COLUMNS=self.columns,
            CHUNKS=chunks,
            LONG_SUM=LONG_SUM,
            ROWS_AHEAD=rows_ahead,
            MIN_BLOCKS=resident_warps // self.warps,
            THREADS=32 * self.warps,
        )

    def _most_columns(self, z: Windows, x: Windows) -> int:
        words, samples = self.voxel.sum.itemsize // 4, self.voxel.samples
        row = self.x_length * samples
        for columns in (4, 2):
            if (
                4 * columns * z.length * words <= RING_WORDS
                and columns * x.length * words <= WEIGHT_WORDS
                and 4 * _chunks(x, columns, samples) * words <= LINE_WORDS
                # Few lanes may idle past the row's end.
                and -row % (32 * columns) <= max(row // 4, 31)
            ):
                return columns
        return 1

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, _, length = target.shape
        pieces = ceil_div(length * self.voxel.samples, 32 * self.columns)
        strips = target.groups(Y, 4)
        steps_per_warp = target.batch * planes * strips * pieces // BUSY_WARPS
        planes_per_warp = even_share(planes, min(steps_per_warp, self.most_planes))
        strips_per_warp = max(min(steps_per_warp, MOST_STRIPS) // planes_per_warp, 1)
        blocks = (
            ceil_div(planes, planes_per_warp),
            ceil_div(strips, self.warps * strips_per_warp),
            pieces,
        )
        arguments = (self.x_length, planes_per_warp, strips_per_warp)
        return Launch(self.program, blocks, tuple(map(np.int32, arguments)))


class OneAxisStage(Stage):
    """Applies the table of one axis, however wide it is."""

    def __init__(self, table: TapTable, axis: int, voxel: Voxel, x_length: int) -> None:
        self.axis, self.voxel = axis, voxel
        self.windows = windows = _shared_windows(table, axis, voxel)
        self.lanes = 1
        if axis == X and voxel.samples < 8 and _step(table) > 1:
            self.lanes = 32 if windows.length >= 256 else 8 if windows.length >= 16 else 1
        row = x_length * voxel.samples
        # Few lanes may idle past the row's end.
        fitting = (n for n in (ONE_AXIS_COLUMNS, 2) if -row % (32 * n) <= row // 4)
        self.columns = 1 if axis == X else next(fitting, 1)
        each_lane = ceil_div(windows.length, self.lanes)
        ahead = even_share(each_lane, min(ONE_AXIS_LOADS // self.columns, 8))
        self.taps = self.lanes * ahead * ceil_div(each_lane, ahead)
        self.tables = (windows.starts, windows.weights(voxel.sum, self.taps))
        self.program = Program.of(
            "one_axis",
            **voxel.settings(),
            AXIS=axis,
            STRIP=windows.strip,
            LANES=self.lanes,
            COLUMNS=self.columns,
            TAPS_AHEAD=ahead,
            THREADS=32 * WARPS,
        )

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        counts = list(target.shape)
        counts[self.axis] = target.groups(self.axis, self.windows.strip)
        planes, rows, row_elements = counts[Z], counts[Y], counts[X] * self.voxel.samples
        items = 32 * ceil_div(row_elements, 32 * self.columns) if self.columns > 1 else row_elements
        blocks = ceil_div(rows * items * self.lanes, self.program.threads)
        arguments = (self.taps, rows, items, row_elements)
        return Launch(self.program, (planes, 1, blocks), tuple(map(np.int32, arguments)))
