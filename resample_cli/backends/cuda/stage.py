"""A stage is one launch of one kernel. An operation takes one stage, or a few in a row."""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.cuda.program import Program, Setting
from resample_cli.core.operations import Triple, sum_dtype


class Voxel(NamedTuple):
    """What a stage reads and writes."""

    source: np.dtype[Any]
    target: np.dtype[Any]
    samples: int
    has_long_sums: bool = False

    @property
    def sum(self) -> np.dtype[Any]:
        return sum_dtype(self.source, self.target, self.has_long_sums)

    def settings(self) -> dict[str, Setting]:
        return {
            "Source": self.source,
            "Target": self.target,
            "Sum": self.sum,
            "SAMPLES": self.samples,
        }


class TileLayout(NamedTuple):
    """The array that holds a box of an image."""

    batch: int
    shape: Triple
    origin: Triple
    strides: Triple  # of batch, z and y, in bytes; 0 where the length is 1
    address: int  # modulo 16

    @classmethod
    def of(
        cls, shape: tuple[int, ...], strides: tuple[int, ...], origin: Triple, address: int
    ) -> TileLayout:
        batch, z, y = (
            stride if n > 1 else 0 for n, stride in zip(shape[:3], strides, strict=False)
        )
        return cls(shape[0], (shape[1], shape[2], shape[3]), origin, (batch, z, y), address)

    @property
    def alignment(self) -> int:
        """The bytes, up to 16, that every row starts at a multiple of."""
        return math.gcd(16, self.address, *self.strides)

    def groups(self, axis: int, size: int) -> int:
        """How many groups of `size` positions, counted from the image's start, the box meets."""
        return ceil_div(self.origin[axis] % size + self.shape[axis], size)


class Launch(NamedTuple):
    """The program, the blocks and the arguments with which a stage runs on one tile."""

    program: Program
    blocks: Triple  # Z Y X, for each image of the batch
    arguments: tuple[Any, ...] = ()  # NumPy scalars, passed after the tables


class Stage:
    """Whatever decides the arithmetic is fixed on construction. `launch` only shares out work."""

    tables: tuple[NDArray[Any], ...] = ()
    takes_points = False  # Its kernel's last argument is the call's points and items.
    # For a stage that others follow: the axes that it changes, and the type that it writes.
    axes: tuple[int, ...]
    voxel: Voxel

    def launch(self, source: TileLayout, target: TileLayout) -> Launch:
        raise NotImplementedError


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def divisor(value: int) -> bytes:
    """A Divisor of common.cuh."""
    shift = (value - 1).bit_length()
    return struct.pack("=3I", value, (((1 << shift) - value) << 32) // value + 1, shift)


def next_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of `total` that are no larger than `most`."""
    return ceil_div(total, ceil_div(total, max(most, 1)))
