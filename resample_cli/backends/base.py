"""What a back end provides. It applies operations, and knows neither methods nor files."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.operations import Operation, Triple

Array: TypeAlias = Any  # NumPy's or CuPy's, by the back end
Wait: TypeAlias = Callable[[], None]
START: Triple = (0, 0, 0)


class Place(NamedTuple):
    """Where the tiles of one call lie in their whole images."""

    source: Triple = START
    target: Triple = START
    # Where an operation has several matrices: the one for each item of the batch, or one for all.
    items: range = range(1)
    # Where an operation takes points: one for each voxel of the target, as [axis, z, y, x] with
    # any strides. Two axes are Y and X.
    points: Array | None = None
    gains: Array | None = None  # With `Voxels.has_gains`, these multiply the results.


WHOLE = Place()


class Kernel(Protocol):
    """An operation that a back end has made ready to run on tiles."""

    def __call__(self, source: Array, target: Array, place: Place = WHOLE) -> None:
        """Fill `target`, a box of the output, from `source`, which holds what that box draws on.

        Both are [batch, z, y, x, sample], not empty, and apart in memory. A row (x and sample)
        is contiguous; the other strides are any multiples of the item size that are not negative,
        and mean nothing on an axis of length 1. Several threads may call at once.
        """

    def scratch_bytes(self, source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        """An upper bound on the memory that one call on arrays of these shapes allocates."""


class Backend(Protocol):
    """A device, with its memory and its kernels."""

    name: str  # "cpu" or "cuda:0"

    def prepare(
        self, operation: Operation, source: np.dtype[Any], target: np.dtype[Any], samples: int
    ) -> Kernel:
        """Fix the pass order and the kernel once, so that no tile can change the bytes.

        Types are integers of 8 to 64 bits or floats of 16 to 64. Operations that copy values
        have one type on both sides. The others sum in `sum_dtype` and round to an integer once,
        half to even, saturating, with NaN as 0.
        """

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array: ...

    def host_buffer(self, nbytes: int) -> NDArray[np.uint8]:
        """Memory for tiles on their way from and to files: pinned, for a GPU."""

    def free_bytes(self) -> int | None:
        """What the device has left, or None where it works in host memory."""

    def streaming(self) -> AbstractContextManager[object]:
        """Give the calling thread the device and an idle stream, to overlap with earlier work."""

    def upload(self, host: NDArray[Any]) -> Array:
        """The array on the device. `host` may be reused on return.

        Here and below, `host` may also be a part of a caller's array on the device.
        """

    def target_for(self, host: NDArray[Any]) -> Array:
        """An array on the device to compute into, for `download` to bring to `host`."""

    def download(self, target: Array, host: NDArray[Any]) -> Wait:
        """Start copying to `host`. Any thread may wait for the end."""

    def finish(self) -> None:
        """Wait for the calling thread's work, so that later streams may use its results."""
