"""Opening a CZI, and serving boxes from the subblocks that they touch."""

from __future__ import annotations

import io
import math
import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import czifile  # type: ignore[import-not-found, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import microscopes
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn
from resample_cli.formats.czi.describe import describe
from resample_cli.formats.czi.subblocks import Entry, Subblocks
from resample_cli.formats.decoded_chunks import DecodedChunks, StoredChunk
from resample_cli.formats.library_errors import damage_reported, damaged
from resample_cli.formats.overruled import overruled
from resample_cli.formats.series import pick_series
from resample_cli.formats.strided import StridedArray


def open_czi(path: Path, options: ReadOptions, warn: Warn) -> Reader:
    with ExitStack() as opened, damage_reported("czifile"):
        file = opened.enter_context(io.FileIO(path))
        header = opened.enter_context(czifile.CziFile(path, squeeze=False))
        header.set_lock(True)
        _check_directory(file, header)
        scenes = list(header.scenes)
        scene = header.scenes[scenes[pick_series(len(scenes), options.series, warn)]]
        _check_entries(scene.directory_entries, os.fstat(file.fileno()).st_size, warn)
        subblocks = Subblocks(scene.directory_entries)
        subblocks.survey(warn)
        reader = overruled(CziReader(path, file, header, subblocks), options)
        opened.pop_all()
    return reader


def _check_directory(file: io.FileIO, header: czifile.CziFile) -> None:
    """czifile makes do with the subblocks that it finds, and only logs that some are lacking."""
    directory = czifile.CziSegment(header, header.header.directory_position)
    if directory.sid != "ZISRAWDIRECTORY":
        raise damaged("it has no directory")
    listed = int.from_bytes(os.pread(file.fileno(), 4, directory.data_offset), "little")
    if header.header.file_part or listed != len(header.subblock_directory):
        raise ResampleError("it is one of several files of an image; save it as one file in ZEN.")
    if not listed:
        raise ResampleError("it holds no image.")


def _check_entries(entries: tuple[Entry, ...], file_bytes: int, warn: Warn) -> None:
    for entry in entries:
        if entry.pixel_type.name == "UNKNOWN" or (entry.compression and entry.decode is None):
            raise ResampleError(
                f"its pixels ({entry.pixel_type.name}, {entry.compression.name}) cannot be "
                "decoded; save it from ZEN without compression."
            )
        least_bytes = 0 if entry.compression else entry.stored_size * entry.dtype.itemsize
        if entry.file_position + least_bytes >= file_bytes:
            raise damaged("a subblock lies past its end")
    if any(entry.stored_shape != entry.shape for entry in entries):
        warn(
            "some planes are stored at another size than they cover, as in raw Airyscan or PALM "
            "data, and are brought to that size by repeating or dropping pixels."
        )


class CziReader(Reader):
    """Reads one scene. A mosaic's tiles are put where the file says that they lie."""

    def __init__(
        self, path: Path, file: io.FileIO, header: czifile.CziFile, subblocks: Subblocks
    ) -> None:
        self._file, self._header, self._subblocks = file, header, subblocks
        self._decoded = DecodedChunks()
        self.image, self.files = describe(header, subblocks), (path,)
        self._is_raw = all(
            not entry.compression and entry.stored_shape == entry.shape
            for entry in subblocks.entries
        )
        if not self._is_raw:
            largest = subblocks.largest | {"S": self.image.length("S")}
            self.chunk = tuple(
                min(largest[axis], self.image.length(axis)) for axis in self.image.axes
            )

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        spans = dict(zip(self.image.axes, box, strict=True))
        box = tuple(spans.get(axis, range(1)) for axis in self._subblocks.axes)
        self._subblocks.check_filled(box)
        numbers = self._subblocks.touching(box)
        box += (spans["S"],)
        out = out.reshape(boxes.shape_of(box))  # Only axes of length 1 come and go.
        out[...] = 0
        with damage_reported("czifile"):
            chunks = [
                StoredChunk(n, (*self._subblocks.extent(n), spans["S"]), partial(self._decode, n))
                for n in numbers
            ]
            if not self._is_raw:
                self._decoded.paste(chunks, box, out, resources)
                return
            for number, chunk in zip(numbers, chunks, strict=True):
                segment = self._segment(number)
                if segment.mask() is None:
                    part = boxes.overlap(box, chunk.extent)
                    within = boxes.relative(part, chunk.extent)
                    self._raw_array(segment).read(within, out[boxes.slices(part, box)])
                else:
                    self._decoded.paste([chunk], box, out, resources)

    def _segment(self, number: int) -> czifile.CziSubBlockSegmentData:
        entry = self._subblocks.entries[number]
        segment = entry.read_segment_data(self._header)
        if not isinstance(segment, czifile.CziSubBlockSegmentData):
            raise damaged("a subblock is not where its directory says")
        if not entry.compression and segment.data_size < entry.stored_size * entry.dtype.itemsize:
            raise damaged("a subblock is incomplete")
        return segment

    def _raw_array(self, segment: czifile.CziSubBlockSegmentData) -> StridedArray:
        entry = segment.directory_entry
        size = entry.dtype.itemsize
        steps = {a: size * math.prod(entry.shape[i + 1 :]) for i, a in enumerate(entry.dims)}
        # Colours are stored as blue, green and red. A grey channel beside them fills all three.
        red, sample_step = (2 * size, -size) if entry.shape[-1] > 1 else (0, 0)
        in_order = [*(steps.get(axis, 0) for axis in self._subblocks.axes), sample_step]
        return StridedArray(self._file, segment.data_offset + red, in_order, entry.dtype)

    def _decode(self, number: int) -> NDArray[Any]:
        segment = self._segment(number)
        entry, mask = segment.directory_entry, None
        if entry.stored_shape == entry.shape:
            samples, mask = segment.data(), segment.mask()
        else:
            samples = entry.asimage(self._header, squeeze=False).asarray(maxworkers=1)
        if samples.shape != entry.shape:
            raise damaged("a subblock is incomplete")
        order = [entry.dims.index(a) for a in self._subblocks.axes + "S" if a in entry.dims]
        shape = boxes.shape_of(self._subblocks.extent(number))
        samples = samples.transpose(order)[..., :3].reshape(*shape, -1)
        samples = np.broadcast_to(samples, (*shape, self.image.length("S")))
        if mask is None:
            return samples
        return np.ma.array(samples, mask=np.broadcast_to(~mask[..., None], samples.shape))

    def layout(self) -> Layout:
        every = (scene.sizes for scene in self._header.scenes.values())
        shapes = [
            [sizes[axis] for axis in ("XYZ" if sizes.get("Z", 1) > 1 else "XY")] for sizes in every
        ]
        return microscopes.layout_of(self.image, self.chunk, shapes)

    def close(self) -> None:
        self._decoded.clear()
        self._header.close()
        self._file.close()
