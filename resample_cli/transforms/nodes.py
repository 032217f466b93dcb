"""The nodes of fields that are held in memory, and of those that are images."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError, explain
from resample_cli.core.records import record
from resample_cli.formats.base import Reader, ReadOptions, ignore
from resample_cli.formats.image import Image
from resample_cli.formats.table import open_image

Blocks = Iterator[tuple[Box, NDArray[Any]]]


@record
class FileStamp:
    """A file as it was when its header was read. With it, a job's hash follows the file."""

    path: Path
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> FileStamp:
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        now = FileStamp.of(self.path)
        if (now.size, now.modified_ns) != (self.size, self.modified_ns):
            raise ResampleError("it has changed since the job began; run the job again.")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Blame errors on a transform, as they would otherwise be taken for the input's."""
    try:
        yield
    except (ResampleError, OSError) as error:
        raise ResampleError(f"--transform {path}: {explain(error, str(path))}") from error


def node_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float64 if stored.kind == "f" and stored.itemsize > 4 else np.float32)


@record
class HeldNodes:
    """Nodes that are few enough to keep."""

    values: NDArray[Any]  # Its axes are [component, z, y, x].

    @property
    def size_xyz(self) -> tuple[int, int, int]:
        _, z, y, x = self.values.shape
        return x, y, z

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def blocks(self, most_bytes: int, threads: int) -> Blocks:
        block = boxes.contiguous_block(self.values.shape, most_bytes // self.values.itemsize)
        for box in boxes.cut(boxes.whole(self.values.shape), block):
            yield box, self.values[boxes.slices(box)]


@record
class ImageNodes:
    """Nodes that are the voxels of an image, of any format."""

    path: Path
    stamps: tuple[FileStamp, ...]
    component_axis: str
    size_xyz: tuple[int, int, int]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, path: Path, reader: Reader, component_axis: str) -> ImageNodes:
        stamps = tuple(FileStamp.of(file) for file in reader.files)
        image = reader.image
        return cls(path.absolute(), stamps, component_axis, image.size_xyz, node_dtype(image.dtype))

    def blocks(self, most_bytes: int, threads: int) -> Blocks:
        with naming(self.path):
            yield from self.read(most_bytes, threads)

    def read(self, most_bytes: int = 4 << 20, threads: int = 1) -> Blocks:
        """As `blocks`, for a caller that names the file in errors itself."""
        for stamp in self.stamps:
            stamp.check()
        with (
            closing(open_image(str(self.path), ReadOptions(), ignore)) as reader,
            ThreadPoolExecutor(threads) as pool,
        ):
            image = reader.image
            resources = Resources(pool, threads, most_bytes // 4)
            needs_copy = image.dtype != self.dtype
            bytes_each = image.dtype.itemsize + needs_copy * self.dtype.itemsize
            block = _block_of(reader, (most_bytes - resources.scratch_bytes) // bytes_each)
            stored = np.empty(math.prod(block), image.dtype)
            real = np.empty(len(stored), self.dtype) if needs_copy else stored
            for box in boxes.cut(boxes.whole(image.shape), block):
                count, shape = boxes.size_of(box), boxes.shape_of(box)
                reader.read(box, stored[:count].reshape(shape), resources)
                _make_real(stored[:count], real[:count], image)
                yield self._as_nodes(box, real[:count].reshape(shape), image.axes)
            reader.verify()

    def _as_nodes(self, box: Box, values: NDArray[Any], axes: str) -> tuple[Box, NDArray[Any]]:
        kept = [axes.index(axis) for axis in self.component_axis + "ZYX"]
        values = np.moveaxis(values, kept, range(4)).squeeze(tuple(range(4, len(axes))))
        return tuple(box[axis] for axis in kept), values


def _block_of(reader: Reader, most: int) -> tuple[int, ...]:
    """Whole chunks if one fits, as each is then decoded once."""
    shape = reader.image.shape
    voxel = boxes.one_voxel(shape)
    unit = reader.chunk if reader.chunk and math.prod(reader.chunk) <= most else voxel
    return boxes.aligned_block(shape, unit, most)


def _make_real(stored: NDArray[Any], real: NDArray[Any], image: Image) -> None:
    if stored.dtype != real.dtype:
        real[...] = stored
    if (image.slope, image.intercept) != (1, 0):
        # A value that overflows is passed on as infinite, like one that is stored so.
        with np.errstate(all="ignore"):
            real *= image.slope
            real += image.intercept
