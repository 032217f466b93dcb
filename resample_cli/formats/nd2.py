"""Nikon's ND2, which is only read. Each frame holds all channels, side by side."""

from __future__ import annotations

import io
import itertools
import math
import os
import struct
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.codecs.streams import MOST_INFLATION
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import microscopes
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn
from resample_cli.formats.decoded_chunks import DecodedChunks, StoredChunk
from resample_cli.formats.image import Image
from resample_cli.formats.library_errors import damage_reported, damaged
from resample_cli.formats.overruled import overruled
from resample_cli.formats.series import pick_series
from resample_cli.formats.strided import StridedArray

if TYPE_CHECKING:
    from nd2 import ND2File

_LOOPS = {"TimeLoop": "T", "NETimeLoop": "T", "XYPosLoop": "P", "ZStackLoop": "Z"}
_LOOP_WORDS = {"T": "frames", "P": "positions", "Z": "slices"}
# A frame starts with a mark and the lengths of its name and data. The data starts with a time.
_FRAME_HEAD = struct.Struct("<IIQ")
_FRAME_MARK = 0x0ABECEDA
_TIME_BYTES = 8


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    microscopes.require_extra("ND2", "nd2")
    from nd2 import ND2File

    path = Path(location)
    with ExitStack() as opened, damage_reported("nd2"):
        file = opened.enter_context(io.FileIO(path))
        header = opened.enter_context(ND2File(path.absolute()))
        reader = overruled(Nd2Reader(path, file, header, options.series, warn), options)
        opened.pop_all()
    return reader


def _loops(header: ND2File, warn: Warn) -> dict[str, int]:
    """The length of each loop that counts frames, slowest first, as far as it was carried out."""
    planned = {_LOOPS.get(loop.type, "Q"): loop.count for loop in header.experiment}
    if len(planned) < len(header.experiment):
        raise ResampleError("it has two loops of one kind; export it from NIS-Elements as TIFF.")
    frames, total = header.attributes.sequenceCount, math.prod(planned.values())
    if frames > total and not planned:
        return {"T": frames}
    if frames > total and not header.is_legacy:
        warn(f"its loops account for only the first {total} of its {frames} planes; reading those.")
    lengths = {}
    for axis, length in planned.items():
        total //= length
        lengths[axis] = min(length, max(1, frames // total))
        if lengths[axis] < length and frames >= total:
            word = _LOOP_WORDS.get(axis, "steps")
            microscopes.warn_of_early_stop(lengths[axis], length, word, warn)
    return lengths


def _frame_times(header: ND2File) -> list[float]:
    """In seconds. A loop states the interval that was asked for, and the one that it reached."""
    steps: list[float] = []
    for loop in header.experiment:
        if loop.type == "TimeLoop":
            steps += [loop.parameters.periodDiff.avg or loop.parameters.periodMs] * loop.count
        elif loop.type == "NETimeLoop":
            for phase in loop.parameters.periods:
                steps += [phase.periodDiff.avg or phase.periodMs] * phase.count
    return [time / 1000 for time in itertools.accumulate(steps, initial=0.0)]


def _describe(header: ND2File, loops: dict[str, int]) -> Image:
    attributes, channels = header.attributes, header.metadata.channels or []
    if attributes.compressionType == "lossy":
        raise ResampleError("its lossy compression is not read; export it as TIFF.")
    is_colour = {channel.volume.componentCount for channel in channels} == {3}
    samples = 3 if is_colour else 1
    lengths = {axis: length for axis, length in loops.items() if axis != "P"}
    lengths |= {"C": attributes.componentCount // samples, "S": samples}
    lengths |= {"Y": attributes.heightPx, "X": attributes.widthPx or 0}
    volume = channels[0].volume
    stated = zip(volume.axesCalibrated[:2], volume.axesInterpretation, strict=False)
    x, y = (
        size if is_calibrated and meaning == "distance" else None
        for (is_calibrated, meaning), size in zip(stated, volume.axesCalibration, strict=False)
    )
    steps = (loop.parameters.stepUm for loop in header.experiment if loop.type == "ZStackLoop")
    image = microscopes.micrograph(lengths, header.dtype, (x, y, next(steps, None)))
    image = microscopes.with_frame_times(image, _frame_times(header)[: image.length("T")])
    names = [channel.channel.name for channel in channels]
    colours = [bytes(channel.channel.color[:3]).hex().upper() for channel in channels]
    return replace(
        microscopes.with_channels(image, names, colours),
        is_compressed=header.is_legacy or attributes.compressionType == "lossless",
        metadata_only=(*image.metadata_only, "stage position"),
    )


class Nd2Reader(Reader):
    """Reads one position.

    nd2 finds the frames, but would give zeros for one that is missing or cut, and would map the
    whole file into memory. So it decodes only the old files, whose frames are JPEG 2000.
    """

    def __init__(
        self, path: Path, file: io.FileIO, header: ND2File, series: int | None, warn: Warn
    ) -> None:
        self._file, self._header, self._decoded = file, header, DecodedChunks()
        self._loops = _loops(header, warn)
        self._position = pick_series(self._loops.get("P", 1), series, warn)
        self.image, self.files = _describe(header, self._loops), (path,)
        image = self.image
        most = os.fstat(file.fileno()).st_size * (MOST_INFLATION if image.is_compressed else 1)
        if image.nbytes > most:
            raise damaged(f"its header claims {image.nbytes:,} bytes")
        self._frame = tuple(image.length(axis) if axis in "CYXS" else 1 for axis in image.axes)
        self.chunk = self._frame if image.is_compressed else None
        size, samples = image.dtype.itemsize, image.length("S")
        self._row_bytes = header.attributes.widthBytes or 0
        # Colours are stored as blue, green and red.
        steps = {"Y": self._row_bytes, "X": image.length("C") * samples * size, "S": -size}
        self._steps = [(steps | {"C": samples * size}).get(axis, 0) for axis in image.axes]
        self._first_byte = (samples - 1) * size
        if self._row_bytes < image.length("X") * steps["X"]:
            raise damaged("its rows are too short for its pixels")

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        extents = (
            boxes.block_at(index, self._frame, self.image.shape)
            for index in itertools.product(*boxes.blocks_touched(box, self._frame))
        )
        with damage_reported("nd2"):
            if self.chunk:
                chunks = [StoredChunk(each, each, partial(self._decode, each)) for each in extents]
                self._decoded.paste(chunks, box, out, resources)
                return
            for extent in extents:
                start, length = self._locate(extent)
                if length < self._row_bytes * self.image.length("Y"):
                    raise damaged(f"plane {self._number(extent)} is incomplete")
                stored = self.image.dtype.newbyteorder("<")
                frame = StridedArray(self._file, start + self._first_byte, self._steps, stored)
                part = boxes.overlap(box, extent)
                frame.read(part, out[boxes.slices(part, box)])

    def _number(self, extent: Box) -> int:
        index = dict(zip(self.image.axes, boxes.corner(extent), strict=True), P=self._position)
        number = 0
        for axis, length in self._loops.items():
            number = number * length + index.get(axis, 0)
        return number

    def _locate(self, extent: Box) -> tuple[int, int]:
        """Where a frame's pixels start in the file, and their length."""
        number = self._number(extent)
        # No public call tells where a frame lies, or whether it is there at all.
        places = self._header._rdr.chunkmap  # type: ignore[attr-defined]
        if (place := places.get(f"ImageDataSeq|{number}!".encode())) is None:
            raise damaged(f"plane {number} is missing")
        head = os.pread(self._file.fileno(), _FRAME_HEAD.size, place[0])
        mark, name_bytes, data_bytes = _FRAME_HEAD.unpack(head)
        start = place[0] + _FRAME_HEAD.size + name_bytes
        if mark != _FRAME_MARK or start + data_bytes > os.fstat(self._file.fileno()).st_size:
            raise damaged(f"plane {number} is not where its index says")
        return start + _TIME_BYTES, data_bytes - _TIME_BYTES

    def _decode(self, extent: Box) -> NDArray[Any]:
        if self._header.is_legacy:
            return self._header.read_frame(self._number(extent)).reshape(self._frame)
        start, length = self._locate(extent)
        data = isal_zlib.decompress(os.pread(self._file.fileno(), length, start))
        stored = self.image.dtype.newbyteorder("<")
        return np.ndarray(self._frame, stored, data, self._first_byte, self._steps)

    def layout(self) -> Layout:
        series = [self.image.spatial_shape] * self._loops.get("P", 1)
        return microscopes.layout_of(self.image, self.chunk, series)

    def close(self) -> None:
        self._decoded.clear()
        self._header.close()
        self._file.close()
