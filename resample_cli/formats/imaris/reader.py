"""Finding the volumes of an Imaris file, and serving boxes from them."""

from __future__ import annotations

import itertools
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats import microscopes
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn
from resample_cli.formats.decoded_chunks import DecodedChunks, StoredChunk
from resample_cli.formats.disk import check_not_special
from resample_cli.formats.imaris.chunks import Hdf5Volume
from resample_cli.formats.imaris.describe import attributes_of, describe
from resample_cli.formats.levels import check_level
from resample_cli.formats.library_errors import damage_reported, damaged
from resample_cli.formats.overruled import overruled
from resample_cli.formats.series import pick_series


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    path = Path(location)
    with ExitStack() as opened, damage_reported("h5py"):
        if not h5py.is_hdf5(path):
            raise ResampleError(
                "it is not the HDF5 that Imaris has written since 5.5; if it is older, save it "
                "again from Imaris."
            )
        file = opened.enter_context(h5py.File(path, "r"))
        reader = overruled(ImarisReader(path, file, options, warn), options)
        opened.pop_all()
    return reader


def _count(group: h5py.Group, prefix: str) -> int:
    """One more than the highest number that follows the prefix, so that a gap is noticed."""
    matches = (re.fullmatch(rf"{prefix}(\d*)", name) for name in group)
    return max((int(match[1] or 0) + 1 for match in matches if match), default=0)


def _series_name(kind: str, series: int) -> str:
    return f"{kind}{series or ''}"


class ImarisReader(Reader):
    """Reads one level of one series, without the padding of its volumes."""

    def __init__(self, path: Path, file: h5py.File, options: ReadOptions, warn: Warn) -> None:
        self._file, self._warn, self._decoded = file, warn, DecodedChunks()
        self.files = (path,)
        self._series = pick_series(max(1, _count(file, "DataSet")), options.series, warn)
        check_level(options.level, max(self._count_levels(), 1))
        self._level = self._level_group(self._series, options.level)
        frames = _count(self._level, "TimePoint ")
        channels = max(_count(self._frame(t), "Channel ") for t in range(frames or 1))
        size = self._size(self._series, options.level)
        dtypes = set()
        for frame, channel in itertools.product(range(frames), range(channels)):
            volume = self._volume(frame, channel)
            if len(volume.shape) != 3 or np.less(volume.shape, size[::-1]).any():
                raise damaged(f"channel {channel} of frame {frame} is smaller than its header says")
            dtypes.add(volume.dtype)
        lengths = dict(zip("TCZYX", (frames, channels, *size[::-1]), strict=True))
        info = _series_name("DataSetInfo", self._series)
        first = self._volume(0, 0)
        image = describe(file, info, lengths, np.result_type(*dtypes), warn)
        self.image = replace(image, is_compressed=bool(first.filters))
        if first.chunk:
            sides = dict(zip("ZYX", first.chunk, strict=True))
            self.chunk = tuple(min(sides.get(axis, 1), image.length(axis)) for axis in image.axes)

    def _member(self, group: h5py.Group, *names: str) -> Any:
        """Andor's Fusion and Imaris's stitcher link to groups in files beside the main one."""
        for name in names:
            link = group.get(name, getlink=True)
            if link is None:
                raise damaged(f"it lacks {group.name.rstrip('/')}/{name}")
            if isinstance(link, h5py.ExternalLink):
                other = Path(group.file.filename).parent / link.filename
                other.stat()
                check_not_special(other)
                self.files = tuple(dict.fromkeys((*self.files, other)))
            group = group[name]
        return group

    def _count_levels(self) -> int:
        levels = self._member(self._file, _series_name("DataSet", self._series))
        return _count(levels, "ResolutionLevel ")

    def _level_group(self, series: int, level: int) -> h5py.Group:
        return self._member(self._file, _series_name("DataSet", series), f"ResolutionLevel {level}")

    def _frame(self, frame: int) -> h5py.Group:
        return self._member(self._level, f"TimePoint {frame}")

    def _volume(self, frame: int, channel: int) -> Hdf5Volume:
        return Hdf5Volume(self._member(self._frame(frame), f"Channel {channel}", "Data"))

    def _size(self, series: int, level: int) -> list[int]:
        """Along X, Y and Z. Some writers state only the full size, and so for level 0 only."""
        channel = self._member(self._level_group(series, level), "TimePoint 0", "Channel 0")
        own = attributes_of(channel, ".")
        info = _series_name("DataSetInfo", series)
        full = {} if level else attributes_of(self._file, f"{info}/Image")
        stored = self._member(channel, "Data").shape[::-1]
        return [
            int(own.get(f"ImageSize{axis}") or full.get(axis) or length)
            for axis, length in zip("XYZ", stored, strict=True)
        ]

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        spans = dict(zip(self.image.axes, box, strict=True))
        space = box[-4:-1]
        indices = itertools.product(spans.get("T", range(1)), spans.get("C", range(1)))
        with damage_reported("h5py"):
            for index, target in zip(indices, out.reshape(-1, *out.shape[-4:-1]), strict=True):
                volume = self._volume(*index)
                if volume.chunk is None:
                    volume.dataset.read_direct(target, boxes.slices(space))
                    continue
                chunks = []
                for place in itertools.product(*boxes.blocks_touched(space, volume.chunk)):
                    extent = boxes.block_at(place, volume.chunk, self.image.shape[-4:-1])
                    chunks.append(
                        StoredChunk((index, place), extent, partial(self._decode, volume, extent))
                    )
                self._decoded.paste(chunks, space, target, resources)

    def _decode(self, volume: Hdf5Volume, extent: Box) -> NDArray[Any]:
        if volume.is_written(extent):
            return volume.decode(extent)
        fill = volume.dataset.fillvalue
        self._warn(f"some of its chunks were never written, and are read as {fill:g}.")
        return np.broadcast_to(fill, boxes.shape_of(extent))

    def layout(self) -> Layout:
        rank = self.image.spatial_rank
        with damage_reported("h5py"):
            series = [self._size(n, 0)[:rank] for n in range(_count(self._file, "DataSet"))]
            levels = [self._size(self._series, n)[:rank] for n in range(self._count_levels())]
        layout = microscopes.layout_of(self.image, self.chunk, series)
        return layout._replace(levels=levels if levels[1:] else None)

    def close(self) -> None:
        self._decoded.clear()
        self._file.close()
