"""The C++ module from kernels/cpu. The other `_cpu_` modules are the same, for newer CPUs."""

from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

Handle = NewType("Handle", object)

_Triple: TypeAlias = tuple[int, ...]
_Type: TypeAlias = tuple[str, int]  # kind, bytes
Format: TypeAlias = tuple[_Type, _Type, _Type, int]  # source, sum, target, samples
Picks: TypeAlias = tuple[int, NDArray[Any]]  # source length, indices
# Source length, shape of the weights, first, count, weights.
Table: TypeAlias = tuple[int, tuple[int, ...], NDArray[Any], NDArray[Any], NDArray[Any]]

# Each of these builds a kernel. `forbidden` has a bit for each of `fast_paths` to do without.
def gather(format: Format, picks: tuple[Picks, ...], forbidden: int, /) -> Handle: ...
def separable(format: Format, tables: tuple[Table, ...], forbidden: int, /) -> Handle: ...
def largest(format: Format, tables: tuple[Table, ...], forbidden: int, /) -> Handle: ...
def vote(
    format: Format,
    tables_and_nearest: tuple[tuple[Table, ...], tuple[Picks, ...]],
    forbidden: int,
    /,
) -> Handle: ...
def filter2d(format: Format, fields: tuple[Any, ...], forbidden: int, /) -> Handle:
    """The fields are the shape, the weights, and the triples of taps, up, down and pad."""

def warp(format: Format, fields: tuple[Any, ...], forbidden: int, /) -> Handle:
    """The fields are those of Warp in kernels/cpu/common/operations.h, in their order."""

def displace(format: Format, fields: tuple[Any, ...], forbidden: int, /) -> Handle:
    """The fields are those of Displace, likewise."""

def fast_paths() -> str:
    """Their names, with spaces between them."""

def run(
    kernel: Handle,
    source: NDArray[Any],
    target: NDArray[Any],
    place: tuple[_Triple, _Triple, tuple[int, int], NDArray[Any] | None],
    threads: int,
    writes_past_cache: bool,
    /,
) -> int:
    """Returns a bit for each of `fast_paths` that was taken.

    The place is the two origins, the first item and the step between items, and the points.
    """

def costs(kernel: Handle, /) -> tuple[float, int]:
    """Rough cycles for each output voxel, and the bytes that each thread allocates."""

def deflate(
    source: NDArray[np.uint8],
    start: int,
    strides: tuple[int, int, int],
    target: NDArray[np.uint8],
    /,
) -> int | None:
    """Deflate source[start:], and return the size, or None if the target is too small.

    Strides are the bytes of a voxel, a row and a plane. One plane or less may refer to the bytes
    before `start`. The result ends on a whole byte, and has no last block.
    """

def find_block(source: NDArray[np.uint8], stop: int, /) -> int | None:
    """The first bit before `stop` where a block seems to start. See kernels/cpu/inflate."""

def inflate(
    source: NDArray[np.uint8], start: tuple[int, int], stop: int, target: NDArray[np.uint16], /
) -> tuple[tuple[int, int], int, bool]:
    """Where it ended, how many symbols follow the window, and whether the stream is over."""

def resolve(
    symbols: NDArray[np.uint16], window: NDArray[np.uint8], target: NDArray[np.uint8], /
) -> None: ...
def thin_out(source: NDArray[np.uint8], target: NDArray[np.uint8], /) -> int:
    """Copy every distinct row at least once, and few twice. Returns how many were copied."""

def rearrange(source: NDArray[Any], target: NDArray[Any], threads: int, /) -> None:
    """`target[...] = source`, which is several times as fast as NumPy's if it transposes."""

def instruction_sets() -> list[str]:
    """The builds that this CPU can run, the fastest first."""
