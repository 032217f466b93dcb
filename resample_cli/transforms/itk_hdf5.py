"""The records of ITK's HDF5 files. A dense field stays in the file until it is asked for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from resample_cli.codecs.streams import MOST_INFLATION, PieceStream
from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats import raw
from resample_cli.formats.image import Matrix
from resample_cli.formats.library_errors import damage_reported
from resample_cli.transforms.hdf5_runs import byte_runs
from resample_cli.transforms.itk import HeldParameters, ItkParameters, ItkRecord, from_records
from resample_cli.transforms.links import Nodes
from resample_cli.transforms.nodes import Blocks, FileStamp, naming, node_dtype
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import CUT_SHORT, MOST_BYTES, check_record_count

# While the caller works on a larger block, the threads that inflate would run out of chunks.
_MOST_BLOCK_BYTES = 4 << 20


def read_hdf5(path: Path) -> Transform:
    stamp = FileStamp.of(path)
    with _opened(path) as file:
        if "Format" in file.attrs:
            raise ResampleError("it is an X5 file, which is not read; convert it to ITK's format.")
        if "TransformGroup" not in file:
            raise ResampleError(
                "it is an HDF5 file without ITK's /TransformGroup, so it holds no transform that "
                "is read."
            )
        group = file["TransformGroup"]
        check_record_count(len(group))
        return from_records([_record(group[name], stamp) for name in sorted(group, key=int)])


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    # A lock would fail on many shared file systems, and nothing is written.
    with damage_reported("h5py"), h5py.File(path, "r", locking=False) as file:
        yield file


def _record(group: h5py.Group, stamp: FileStamp) -> ItkRecord:
    name = np.ravel(group["TransformType"].asstr()[()])[0]
    fixed = _list_in(group, "FixedParameters", stamp).whole()
    return ItkRecord(str(name), _list_in(group, "Parameters", stamp), fixed)


def _list_in(group: h5py.Group, ending: str, stamp: FileStamp) -> ItkParameters:
    # ITK 4 misspelled these names.
    for name in (f"Transform{ending}", f"Tranform{ending}"):
        if name in group:
            return _StoredParameters(group[name], stamp)
    return HeldParameters(np.empty(0))


class _StoredParameters:
    """A list of numbers in a file that is open."""

    def __init__(self, dataset: h5py.Dataset, stamp: FileStamp) -> None:
        if dataset.ndim != 1 or dataset.dtype.kind not in "fiu":
            raise ResampleError(f"its {dataset.name} is no list of numbers, {CUT_SHORT}")
        if dataset.nbytes > dataset.id.get_storage_size() * MOST_INFLATION:
            raise ResampleError(f"its {dataset.name} claims more than it holds, {CUT_SHORT}")
        self._dataset, self._stamp = dataset, stamp

    def __len__(self) -> int:
        return len(self._dataset)

    def whole(self) -> Matrix:
        if len(self) * 8 > MOST_BYTES:
            raise ResampleError(
                f"its {self._dataset.name} passes the limit of {MOST_BYTES >> 20} MiB for all but "
                "dense fields; convert it to one."
            )
        return np.asarray(self._dataset[()], np.float64)

    def as_field(self, size_xyz: tuple[int, int, int], rank: int) -> Nodes:
        dtype = node_dtype(self._dataset.dtype)
        return Hdf5Nodes(self._stamp, self._dataset.name, size_xyz, rank, dtype)


@record
class Hdf5Nodes:
    """The nodes of a field that is one flat list, in which each node's components lie together."""

    stamp: FileStamp
    dataset: str
    size_xyz: tuple[int, int, int]
    components: int
    dtype: np.dtype[Any]

    def blocks(self, most_bytes: int, threads: int) -> Blocks:
        shape = (*self.size_xyz[::-1], self.components)
        with naming(self.stamp.path):
            self.stamp.check()
            with _opened(self.stamp.path) as file:
                dataset = file[self.dataset]
                room_bytes = min(most_bytes // 4, _MOST_BLOCK_BYTES)
                most = max(room_bytes // dataset.dtype.itemsize, self.components)
                block = boxes.contiguous_block(shape, most)
                room = np.empty(math.prod(block), dataset.dtype)
                with closing(byte_runs(dataset, most_bytes - room.nbytes, threads)) as runs:
                    stream = PieceStream(runs, "HDF5", math.inf)
                    for box in boxes.cut(boxes.whole(shape), block):
                        values = room[: boxes.size_of(box)]
                        raw.read_exactly(stream, raw.byte_view(values))
                        values = values.astype(self.dtype, copy=False).reshape(boxes.shape_of(box))
                        yield (box[3], *box[:3]), np.moveaxis(values, 3, 0)
                    stream.verify()
