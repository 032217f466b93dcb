"""Finds a NIfTI's files, and serves its voxels."""

import io
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import gzip_stream, raw, split_extension
from resample_cli.formats.base import MOST_INFLATION, Reader, ReadOptions, Resources, Warn
from resample_cli.formats.gzip_stream import Inflater
from resample_cli.formats.nifti.describe import describe
from resample_cli.formats.nifti.header import read_header
from resample_cli.formats.spacing import checked

_BOUNCE_BYTES = 1 << 20


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    return NiftiReader(Path(location), options, warn)


class NiftiReader(Reader):
    def __init__(self, path: Path, options: ReadOptions, warn: Warn) -> None:
        self.files = _files_of(path)
        is_pair = len(self.files) == 2
        with ExitStack() as stack:
            files = [stack.enter_context(io.FileIO(name)) for name in self.files]
            file_bytes = os.fstat(files[-1].fileno()).st_size
            header_stream = Inflater(files[0]) if _is_gzip(files[0]) else files[0]
            header, byte_order, self._offset = read_header(header_stream, is_pair, warn)
            self._stream: io.RawIOBase = header_stream
            if is_pair:
                self._stream = Inflater(files[1]) if _is_gzip(files[1]) else files[1]
            self.is_sequential = isinstance(self._stream, Inflater)
            with np.errstate(over="ignore"):  # what overflows is then refused
                self.image = checked(describe(header, options, self.is_sequential, warn))
            self._is_swapped = not self.image.dtype.newbyteorder(byte_order).isnative  # type: ignore[arg-type]
            if is_pair and not self.is_sequential and file_bytes == self.image.nbytes:
                self._offset = 0  # MRtrix gives a pair the offset of a single file
            self._check_size(file_bytes)
            self._open_files = stack.pop_all()

    def _check_size(self, file_bytes: int) -> None:
        claimed = self._offset + self.image.nbytes
        if claimed > file_bytes * (MOST_INFLATION if self.is_sequential else 1):
            holder = "the file" if len(self.files) == 1 else self.files[1].name
            raise ResampleError(
                f"its header claims {claimed:,} bytes, but {holder} has only {file_bytes:,}"
                f"{' of gzip' if self.is_sequential else ''}, so it is cut short or damaged; "
                "copy or download it again."
            )

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        read_box = _read_forward if self.is_sequential else raw.read_box
        read_box(self._stream, self._offset, self.image.shape, box, out)
        if self._is_swapped:
            out.byteswap(inplace=True)

    def verify(self) -> None:
        if isinstance(self._stream, Inflater):
            # Voxels that nobody asked for must be there too.
            end = self._offset + self.image.nbytes
            if self._stream.tell() < end:
                self._stream.seek(end - 1)
                raw.read_exactly(self._stream, memoryview(bytearray(1)))
            self._stream.verify()

    def close(self) -> None:
        self._open_files.close()


def _files_of(path: Path) -> tuple[Path, ...]:
    """The file that holds the header, and then the one that holds the voxels if it is another."""
    stem, extension = split_extension(path.name)
    kind = extension[:4].lower()
    if kind == ".nii":
        return (path,)
    path.stat()  # the named file's absence is the one to report
    other = ".img" if kind == ".hdr" else ".hdr"
    endings = (
        (other + ".gz", other) if extension.lower().endswith(".gz") else (other, other + ".gz")
    )
    for ending in endings:
        for spelling in (ending, ending.upper(), ending[:4].upper() + ending[4:], ending.title()):
            if (partner := path.with_name(stem + spelling)).exists():
                return (path, partner) if kind == ".hdr" else (partner, path)
    raise ResampleError(f"it is half of a pair; put {stem}{endings[0]} beside it.")


def _is_gzip(file: io.FileIO) -> bool:
    """By content, since files are often renamed, or unpacked by a browser under the old name."""
    start = file.read(4)
    file.seek(0)
    return start[:3] == gzip_stream.MAGIC


def _read_forward(
    stream: io.RawIOBase, offset: int, shape: Sequence[int], box: Box, out: NDArray[Any]
) -> None:
    """As raw.read_box, but touches no byte before the box's first or after its last."""
    is_one_run = len(boxes.flat_span(box, shape)) == out.size
    block = shape if is_one_run else boxes.contiguous_block(shape, _BOUNCE_BYTES // out.itemsize)
    strides = [int(np.prod(shape[axis + 1 :])) * out.itemsize for axis in range(len(shape))]
    for part in boxes.cut(box, block):
        span = boxes.flat_span(part, shape)
        target = out[boxes.slices(part, box)]
        run = target if len(span) == target.size else np.empty(len(span), out.dtype)
        stream.seek(offset + span.start * out.itemsize)
        raw.read_exactly(stream, raw.byte_view(run))
        if run is not target:
            target[...] = np.lib.stride_tricks.as_strided(run, target.shape, strides)
