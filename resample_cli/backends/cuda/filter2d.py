"""Plan filter2d.cu, or filter2d_plain.cu where its stage or its code would be too large."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from resample_cli.backends.cuda.polyphase import as_polyphase
from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.backends.cuda.stage import Launch, Stage, TileLayout, Voxel, ceil_div, even_share
from resample_cli.core.curves import Floats
from resample_cli.core.operations import Filter2D, Separable

SHARED_BYTES = 48 << 10
# These bound the registers and the time to compile.
MOST_TAPS_Y, MOST_PRODUCTS, MOST_UNROLLED = 128, 1024, 2048
# Threads and rows of a block, best first.
BLOCKS = ((128, 32), (128, 16), (64, 16), (128, 8), (64, 8), (64, 4), (32, 8), (32, 4), (32, 1))
# With few products for each output, a wider block splits fewer cache lines of an odd row.
WIDE_BLOCK, FEW_PRODUCTS = (256, 32), 16
QUADS_AHEAD, MOST_CHUNKS = 10, 5
LONGEST_SEPARABLE_STEP = 2


class BlockPlan(NamedTuple):
    """A block's outputs, and its stage. The names are filter2d.cu's."""

    threads: int
    rows: int
    period_y: int
    phase_y: int
    input_quads: int
    input_elements: int
    decks: int
    deck_length: int


def filter_stage(operation: Filter2D, voxel: Voxel) -> Stage:
    tile = _best_tile(operation, voxel, operation.weights.size / math.prod(operation.up))
    return StagedFilter(operation, voxel, tile) if tile else PlainFilter(operation, voxel)


def separable_filter_stage(operation: Separable, voxel: Voxel) -> Stage | None:
    """For tables that repeat one filter along y and one along x.

    With 12 taps, this takes a quarter less time than separable.cu for up 2, and 14% less for
    down 2. For longer steps it is slower.
    """
    if not operation.tables[0].is_identity:
        return None
    y, x = map(as_polyphase, operation.tables[1:])
    if not (y and x) or max(y.down / y.up, x.down / x.up) > LONGEST_SEPARABLE_STEP:
        return None
    whole = Filter2D(
        operation.source_shape,
        operation.shape,
        np.outer(y.weights, x.weights),
        (y.up, x.up),
        (y.down, x.down),
        (y.pad, x.pad),
    )
    tile = _best_tile(whole, voxel, len(y.weights) / y.up + len(x.weights) / x.up)
    return StagedFilter(whole, voxel, tile, (y.weights, x.weights)) if tile else None


def _best_tile(operation: Filter2D, voxel: Voxel, products: float) -> BlockPlan | None:
    blocks = (WIDE_BLOCK, *BLOCKS) if products <= FEW_PRODUCTS else BLOCKS
    tiles = (_tile(operation, voxel.samples, *block) for block in blocks)
    return next((tile for tile in tiles if _suits(tile, operation, voxel)), None)


def _tile(operation: Filter2D, samples: int, threads: int, rows: int) -> BlockPlan:
    (taps_y, taps_x), (up_y, up_x), (down_y, down_x) = (
        operation.weights.shape,
        operation.up,
        operation.down,
    )
    period, phase = up_y // math.gcd(up_y, down_y), -operation.pad[0] % up_y
    rows = period * max(min(rows // period, ceil_div(operation.shape[1], period)), 1)
    input_rows = ((rows - 1) * down_y + taps_y - 1 + phase) // up_y + 1
    voxels = threads // samples if threads % samples == 0 else ceil_div(threads - 1, samples) + 1
    elements = (((voxels - 1) * down_x + taps_x - 1) // up_x + 1) * samples
    # Eight threads read at once. An odd step spreads them over the banks without help.
    decks = math.gcd(down_x, 8) if up_x == samples == 1 else 1
    deck_length = ceil_div(elements, decks)
    if decks > 1:
        # Padding each deck spreads the threads' writes over the banks as well.
        deck_length += (8 // decks - deck_length) % 8
    return BlockPlan(
        threads, rows, period, phase, ceil_div(input_rows, 4), elements, decks, deck_length
    )


def _suits(tile: BlockPlan, operation: Filter2D, voxel: Voxel) -> bool:
    taps_y, words = operation.weights.shape[0], voxel.sum.itemsize // 4
    row = operation.shape[2] * voxel.samples
    return (
        16 * words * tile.input_quads * tile.decks * tile.deck_length <= SHARED_BYTES
        and max(taps_y, tile.rows) <= MOST_TAPS_Y
        and tile.rows * ceil_div(taps_y, operation.up[0]) * words <= MOST_PRODUCTS
        and tile.rows * taps_y <= MOST_UNROLLED
        # Positions within a block must fit an int.
        and max(*operation.up, *operation.down) < 1 << 20
        # Few threads may idle past the row's end.
        and -row % tile.threads <= max(row // 4, 31)
    )


def _settings(operation: Filter2D, voxel: Voxel) -> dict[str, Setting]:
    pairs = {"TAPS": operation.weights.shape, "UP": operation.up, "DOWN": operation.down}
    return voxel.settings() | {
        f"{name}_{axis}": value
        for name, pair in pairs.items()
        for axis, value in zip("YX", pair, strict=True)
    }


class StagedFilter(Stage):
    """A filter whose blocks first copy their input to shared memory."""

    def __init__(
        self, operation: Filter2D, voxel: Voxel, tile: BlockPlan, factors: Sequence[Floats] = ()
    ) -> None:
        """`factors` are the column and the row whose product the weights are, if they are one."""
        self.voxel, self.tile = voxel, tile
        self.pads = tuple(map(np.int64, operation.pad))
        lines = [line.astype(voxel.sum) for line in factors or operation.weights.T]
        self.tables = (np.concatenate([np.pad(line, (0, -len(line) % 4)) for line in lines]),)
        row_chunks = ceil_div(tile.input_elements, 32)
        chunks = even_share(row_chunks, MOST_CHUNKS)
        pieces = ceil_div(tile.input_quads * ceil_div(row_chunks, chunks), tile.threads // 32)
        self.program = Program.of(
            "filter2d",
            **_settings(operation, voxel),
            **{name.upper(): value for name, value in tile._asdict().items()},
            CHUNKS=chunks,
            PIECES_AHEAD=even_share(pieces, QUADS_AHEAD // chunks),
            HAS_ZEROS=voxel.source.kind == "f" and not all(line.all() for line in lines),
            SEPARABLE=bool(factors),
        )

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, rows, length = target.shape
        blocks = (
            planes,
            ceil_div(target.origin[1] % self.tile.period_y + rows, self.tile.rows),
            ceil_div(length * self.voxel.samples, self.tile.threads),
        )
        return Launch(self.program, blocks, self.pads)


class PlainFilter(Stage):
    """A filter of any size, with a thread for each output."""

    def __init__(self, operation: Filter2D, voxel: Voxel) -> None:
        self.voxel = voxel
        self.pads = tuple(map(np.int64, operation.pad))
        self.tables = (operation.weights.astype(voxel.sum),)
        self.program = Program.of("filter2d_plain", **_settings(operation, voxel), THREADS=128)

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        planes, rows, length = target.shape
        blocks = ceil_div(rows * length * self.voxel.samples, self.program.threads)
        return Launch(self.program, (planes, 1, blocks), self.pads)
