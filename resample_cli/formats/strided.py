"""Samples that lie uncompressed in a file, with any step along each axis."""

import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.raw import BOUNCE_BYTES, SEEK_BYTES

_MOST_READ_PER_USED = 16


class StridedArray:
    """An array in a file. Steps are in bytes, and one below 0 runs backwards, as BGR does."""

    def __init__(
        self, file: io.FileIO, offset: int, steps: Sequence[int], dtype: np.dtype[Any]
    ) -> None:
        """`offset` is that of the sample whose indices are all 0."""
        self._file, self._offset, self._steps, self._dtype = file, offset, steps, dtype

    def read(self, box: Box, out: NDArray[Any]) -> None:
        """Fill `out`, which may have any strides and a wider type."""
        reaches = [(len(span) - 1) * step for span, step in zip(box, self._steps, strict=True)]
        length = sum(map(abs, reaches)) + self._dtype.itemsize
        if length > min(max(_MOST_READ_PER_USED * out.nbytes, SEEK_BYTES), BOUNCE_BYTES):
            self._read_halves(box, out)
            return
        first = sum(span.start * step for span, step in zip(box, self._steps, strict=True))
        before = -sum(min(reach, 0) for reach in reaches)
        data = os.pread(self._file.fileno(), length, self._offset + first - before)
        if len(data) < length:
            raise damaged("it ends within its pixels")
        out[...] = np.ndarray(out.shape, self._dtype, data, before, self._steps)

    def _read_halves(self, box: Box, out: NDArray[Any]) -> None:
        axis = max(range(len(box)), key=lambda a: abs(self._steps[a]) * (len(box[a]) > 1))
        middle = len(box[axis]) // 2
        for half in (slice(middle), slice(middle, None)):
            part = (*box[:axis], box[axis][half], *box[axis + 1 :])
            self.read(part, out[*[slice(None)] * axis, half])
