"""The chunks of one HDF5 volume.

h5py has no LZ4, and holds one lock while it inflates. So it only fetches the usual kinds of chunk.
"""

from __future__ import annotations

import math
from typing import Any

import h5py  # type: ignore[import-untyped, unused-ignore]
import imagecodecs
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError

_DEFLATE, _SHUFFLE, _LZ4 = 1, 2, 32004


class Hdf5Volume:
    """One channel of one frame, with its padding."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.chunk: tuple[int, ...] | None = dataset.chunks
        self.dtype: np.dtype[Any] = dataset.dtype
        self.shape: tuple[int, ...] = dataset.shape
        # HDF5 would give zeros for the parts whose files it cannot find.
        if dataset.is_virtual or dataset.external:
            raise ResampleError("its voxels lie in other files; save it as one file in Imaris.")
        settings = dataset.id.get_create_plist()
        self.filters = [settings.get_filter(n)[0] for n in range(settings.get_nfilters())]
        self._is_ours = set(self.filters) <= {_DEFLATE, _SHUFFLE, _LZ4}
        if not self._is_ours and not all(map(h5py.h5z.filter_avail, self.filters)):
            raise ResampleError(
                f"its compression (HDF5 filters {self.filters}) is not read; save it with gzip "
                "or LZ4."
            )

    def is_written(self, extent: Box) -> bool:
        return bool(self.dataset.id.get_chunk_info_by_coord(boxes.corner(extent)).size)

    def decode(self, extent: Box) -> NDArray[Any]:
        assert self.chunk is not None
        if not self._is_ours:
            return np.asarray(self.dataset[boxes.slices(extent)])
        skipped, data = self.dataset.id.read_direct_chunk(boxes.corner(extent))
        for number, code in reversed(list(enumerate(self.filters))):
            if not skipped >> number & 1:
                data = self._undone(code, data, math.prod(self.chunk) * self.dtype.itemsize)
        samples = np.frombuffer(data, self.dtype).reshape(self.chunk)
        return samples[boxes.slices(extent, extent)]

    def _undone(self, code: int, data: Any, nbytes: int) -> Any:
        if code == _DEFLATE:
            return isal_zlib.decompress(data, bufsize=nbytes)
        if code == _LZ4:
            return imagecodecs.lz4h5_decode(data, out=nbytes)
        planes = np.frombuffer(data, np.uint8).reshape(self.dtype.itemsize, -1)
        return np.stack(list(planes), axis=-1)
