"""Plan filter2d.cu, or filter2d_plain.cu where its stage or its code would be too large."""

import math
from typing import NamedTuple

import numpy as np

from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.backends.cuda.stage import Launch, Stage, View, Voxel, ceil_div, even_share
from resample_cli.core.operations import Filter2D

SHARED_BYTES = 48 << 10
# These bound the registers and the time to compile.
MOST_TAPS_Y, MOST_PRODUCTS = 128, 1024
# Threads and rows of a block, best first.
BLOCKS = ((128, 32), (128, 16), (64, 16), (128, 8), (64, 8), (64, 4), (32, 8), (32, 4), (32, 1))
QUADS_AHEAD = 8


class Tile(NamedTuple):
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
    for threads, rows in BLOCKS:
        tile = _tile(operation, voxel.samples, threads, rows)
        if _suits(tile, operation, voxel):
            return StagedFilter(operation, voxel, tile)
    return PlainFilter(operation, voxel)


def _tile(operation: Filter2D, samples: int, threads: int, rows: int) -> Tile:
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
        deck_length += (8 // decks - deck_length) % 8  # and this spreads their writes
    return Tile(threads, rows, period, phase, ceil_div(input_rows, 4), elements, decks, deck_length)


def _suits(tile: Tile, operation: Filter2D, voxel: Voxel) -> bool:
    taps_y, words = operation.weights.shape[0], voxel.sum.itemsize // 4
    row = operation.shape[2] * voxel.samples
    return (
        16 * words * tile.input_quads * tile.decks * tile.deck_length <= SHARED_BYTES
        and max(taps_y, tile.rows) <= MOST_TAPS_Y
        and tile.rows * ceil_div(taps_y, operation.up[0]) * words <= MOST_PRODUCTS
        and max(*operation.up, *operation.down) < 1 << 20  # positions in a block fit an int
        and -row % tile.threads <= max(row // 4, 31)  # few threads past the row's end
    )


def _settings(operation: Filter2D, voxel: Voxel) -> dict[str, Setting]:
    pairs = {"TAPS": operation.weights.shape, "UP": operation.up, "DOWN": operation.down}
    return voxel.settings() | {
        f"{name}_{axis}": value
        for name, pair in pairs.items()
        for axis, value in zip("YX", pair, strict=True)
    }


class StagedFilter(Stage):
    def __init__(self, operation: Filter2D, voxel: Voxel, tile: Tile) -> None:
        self.voxel, self.tile = voxel, tile
        self.pads = tuple(map(np.int64, operation.pad))
        weights = operation.weights.astype(voxel.sum)
        self.tables = (np.pad(weights.T, ((0, 0), (0, -len(weights) % 4))),)
        loads = ceil_div(tile.input_quads * tile.input_elements, tile.threads)
        self.program = Program.of(
            "filter2d",
            **_settings(operation, voxel),
            **{name.upper(): value for name, value in tile._asdict().items()},
            QUADS_AHEAD=even_share(loads, QUADS_AHEAD),
            HAS_ZEROS=voxel.source.kind == "f" and not weights.all(),
        )

    def launch(self, source: View, target: View) -> Launch:
        planes, rows, length = target.shape
        blocks = (
            planes,
            ceil_div(target.origin[1] % self.tile.period_y + rows, self.tile.rows),
            ceil_div(length * self.voxel.samples, self.tile.threads),
        )
        return Launch(self.program, blocks, self.pads)


class PlainFilter(Stage):
    def __init__(self, operation: Filter2D, voxel: Voxel) -> None:
        self.voxel = voxel
        self.pads = tuple(map(np.int64, operation.pad))
        self.tables = (operation.weights.astype(voxel.sum),)
        self.program = Program.of("filter2d_plain", **_settings(operation, voxel), THREADS=128)

    def launch(self, source: View, target: View) -> Launch:
        planes, rows, length = target.shape
        blocks = ceil_div(rows * length * self.voxel.samples, self.program.threads)
        return Launch(self.program, (planes, 1, blocks), self.pads)
