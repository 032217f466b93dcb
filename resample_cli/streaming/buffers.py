"""Host memory for tiles, kept from file to file: pinning it, or first touching it, is slow."""

import itertools
import threading
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from resample_cli.backends.base import Backend
from resample_cli.streaming.budget import BUFFERS, MIB

_HARMLESS_SPARE_BYTES = 2 * MIB


class Buffers(threading.local):
    """The buffers of each role. Each thread has its own, as it runs one job at a time."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, int], NDArray[np.uint8]] = {}

    def in_turn(self, backend: Backend, role: str, nbytes: int) -> Iterator[NDArray[np.uint8]]:
        """The same few buffers over and over, each allocated when first needed."""
        for key in [key for key in self._kept if key[0] == role]:
            if not nbytes <= len(self._kept[key]) <= 1.25 * nbytes + _HARMLESS_SPARE_BYTES:
                del self._kept[key]
        return itertools.cycle(
            self._buffer(backend, (role, turn), nbytes) for turn in range(BUFFERS)
        )

    def _buffer(self, backend: Backend, key: tuple[str, int], nbytes: int) -> NDArray[np.uint8]:
        if key not in self._kept:
            self._kept[key] = backend.host_buffer(nbytes)
        return self._kept[key]
