"""Voxels that lie in an array, on the CPU or a GPU, as one more reader and one more output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.operations import sum_dtype
from resample_cli.formats.base import Level, Output, Reader, WriteOptions, Writer
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Any]


class ArrayReader(Reader):
    """Serves an array of the image's shape, with any strides."""

    def __init__(self, image: Image, array: Any) -> None:
        self.image, self.array = image, array

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        part = self.array[boxes.slices(box)]
        out[...] = part if isinstance(part, np.ndarray) else part.get()

    def close(self) -> None:
        pass


class ArrayOutput(Output):
    """An array for each level. It ignores the paths that it is given."""

    def __init__(self, images: Sequence[Image], allocate: Allocate = np.empty) -> None:
        self.levels = list(map(Level, images))
        self.file_bytes, self._allocate = 0, allocate

    def begin(self, path: Path) -> None:
        self.in_memory = [self._allocate(each.image.shape, each.image.dtype) for each in self.levels]

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        return _ArrayWriter()

    def reader(self, path: Path, level: int) -> Reader:
        return ArrayReader(self.levels[level].image, self.in_memory[level])


class _ArrayWriter:
    """Slabs are computed straight into `Output.in_memory`, which leaves nothing to do."""

    def write(self, box: Box, data: NDArray[Any]) -> None:
        pass

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass


def with_real_values(source: Image, grid: OutputGrid, options: WriteOptions) -> Image:
    """The image on this grid, for an array that has nowhere to keep a scaling."""
    dtype = source.dtype
    if (source.slope, source.intercept) != (1, 0):
        dtype = sum_dtype(dtype, dtype)
    image = grid.applied_to(source)
    donor = grid.reference or source
    return replace(
        image,
        dtype=dtype if options.dtype is None else options.dtype,
        slope=1.0,
        intercept=0.0,
        is_anatomical=donor.is_anatomical,
        is_labels=image.is_labels or options.is_voted,
        is_compressed=False,
        metadata=None,
        metadata_only=(),
        picks=(),
    )
