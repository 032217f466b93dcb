"""Boxes of the stored array, from uncompressed segments or from those that must be decoded."""

from __future__ import annotations

import io
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage

from resample_cli.codecs.parallel import Resources, share_out
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats import raw
from resample_cli.formats.tiff.damage import parsing
from resample_cli.formats.tiff.segments import Segments


def pixels_in(segments: Segments, keyframe: TiffPage, fill: float) -> RawPixels | DecodedPixels:
    return (RawPixels if segments.is_raw else DecodedPixels)(segments, keyframe, fill)


class OneFile:
    """Keeps one file of a set open, for one thread at a time."""

    def __init__(self) -> None:
        self._file: io.FileIO | None = None
        self._path: Path | None = None
        self._lock = threading.Lock()

    @contextmanager
    def opened(self, path: Path) -> Iterator[io.FileIO]:
        with self._lock:
            if self._file is None or path != self._path:
                self.close()
                self._file, self._path = io.FileIO(path), path
            yield self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


class RawPixels:
    """Reads only the rows that are asked for, straight into place where it can."""

    def __init__(self, segments: Segments, keyframe: TiffPage, fill: float) -> None:
        self._segments = segments
        self._bits = keyframe.bitspersample
        self._is_swapped = not np.dtype(keyframe.parent.byteorder + "u2").isnative
        self._fill = fill
        self._files = OneFile()

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        for (page, number), extent in self._segments.touching(box):
            part = boxes.overlap(box, extent)
            target = out[boxes.slices(part, box)]
            if offset := int(self._segments.offsets[page, number]):
                with self._files.opened(self._segments.paths[page]) as file:
                    self._read_part(file, offset, boxes.relative(part, extent), target)
            else:
                target[...] = self._fill

    def close(self) -> None:
        self._files.close()

    def _read_part(self, file: io.FileIO, offset: int, part: Box, out: NDArray[Any]) -> None:
        is_packed = self._bits != 8 * out.itemsize
        if out.flags.c_contiguous and not is_packed:
            self._read_whole_bytes(file, offset, part, out)
            return
        row_bytes = math.prod(self._segments.shape[-2:]) * out.itemsize
        rows = boxes.contiguous_block(out.shape[:-2], max(1, raw.BOUNCE_BYTES // row_bytes))
        for piece in boxes.cut(part, (*rows, *out.shape[-2:])):
            if is_packed:
                samples = self._unpacked(file, offset, piece, out.dtype)
            else:
                samples = np.empty(boxes.shape_of(piece), out.dtype)
                self._read_whole_bytes(file, offset, piece, samples)
            out[boxes.slices(piece, part)] = samples

    def _read_whole_bytes(self, file: io.FileIO, offset: int, box: Box, out: NDArray[Any]) -> None:
        raw.read_box(file, offset, self._segments.shape, box, out)
        if self._is_swapped:
            out.byteswap(inplace=True)

    def _unpacked(
        self, file: io.FileIO, offset: int, box: Box, dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        *leading, columns, samples = self._segments.shape
        row_bytes = -(-columns * samples * self._bits // 8)
        rows = (*box[:-2], range(row_bytes))
        packed = np.empty(boxes.shape_of(rows), np.uint8)
        raw.read_box(file, offset, (*leading, row_bytes), rows, packed)
        values = imagecodecs.packints_decode(
            packed.tobytes(), dtype, self._bits, runlen=columns * samples
        )
        within = (*box[:-2], range(columns), range(samples))
        return values.reshape(boxes.shape_of(within))[boxes.slices(box, within)]


class _Decoding(NamedTuple):
    """A segment to decode, with the part that is wanted and where that goes."""

    segment: tuple[int, int]
    source: tuple[slice, ...]
    target: NDArray[Any]
    keeps: bool


class DecodedPixels:
    """Decodes segments in parallel, and keeps those that a later box will need the rest of.

    `DecodedChunks` makes a task of each chunk. A strip may be one row, so here a thread takes many.
    """

    def __init__(self, segments: Segments, keyframe: TiffPage, fill: float) -> None:
        self._segments = segments
        self._decode = keyframe.decode
        self._fill = fill
        self._files = OneFile()
        self._kept: dict[tuple[int, int], NDArray[Any]] = {}  # the oldest first

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        segment_bytes = math.prod(self._segments.shape) * out.itemsize
        # Half of the scratch is for decoding, which holds a segment twice over.
        share = resources.scratch_bytes // 2 // segment_bytes
        # However large, one segment of each colour is kept, or every band would decode it again.
        jobs = self._jobs(box, out, room=max(share, self._segments.array_shape[-5]))
        workers = min(resources.threads, share // 2, len(jobs))
        share_out(self._run, jobs, workers, resources.pool)

    def close(self) -> None:
        self._files.close()
        self._kept.clear()

    def _jobs(self, box: Box, out: NDArray[Any], room: int) -> list[_Decoding]:
        """Copy what is kept into place, and list what is left to decode."""
        jobs, reused = [], 0
        for segment, extent in self._segments.touching(box):
            part = boxes.overlap(box, extent)
            source, target = boxes.slices(part, extent), out[boxes.slices(part, box)]
            has_more = any(p.stop < e.stop for p, e in zip(part, extent, strict=True))
            if segment in self._kept:
                target[...] = self._kept[segment][source]
                samples = self._kept.pop(segment)
                if has_more:
                    self._kept[segment] = samples
                    reused += 1
            elif self._segments.offsets[segment]:
                jobs.append(_Decoding(segment, source, target, has_more))
            else:
                target[...] = self._fill
        wanted = [i for i, job in enumerate(jobs) if job.keeps]
        granted = max(0, min(len(wanted), room - reused))
        for i in wanted[granted:]:
            jobs[i] = jobs[i]._replace(keeps=False)
        for segment in list(self._kept)[: max(0, len(self._kept) + granted - room)]:
            del self._kept[segment]
        return jobs

    def _run(self, jobs: Sequence[_Decoding]) -> None:
        with parsing():
            for job in jobs:
                self._decode_into_place(job)

    def _decode_into_place(self, job: _Decoding) -> None:
        segments = self._segments
        page, number = job.segment
        encoded = bytearray(int(segments.byte_counts[job.segment]))
        with self._files.opened(segments.paths[page]) as file:
            file.seek(int(segments.offsets[job.segment]))
            raw.read_exactly(file, memoryview(encoded))
        tables, header = segments.jpeg[page]
        samples = self._decode(encoded, number, jpegtables=tables, jpegheader=header)[0]
        assert samples is not None
        samples = samples.reshape(segments.shape[:-4] + samples.shape)
        job.target[...] = samples[job.source]
        if job.keeps:
            self._kept[job.segment] = samples
