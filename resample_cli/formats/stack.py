"""Files of one slice each, read as one volume."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Inline, Resources, share_out
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.formats.axis_order import as_stored, read_into
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn, ignore
from resample_cli.formats.slice_names import natural_key, report_numbering
from resample_cli.formats.slice_survey import naming_slice, survey
from resample_cli.formats.splitting import split_run
from resample_cli.formats.table import open_image

_MOST_OPEN = 32


def open_stack(paths: Sequence[str], options: ReadOptions, warn: Warn) -> Reader:
    """`options.axes` names the axes of a slice, after Z or others with lengths that count files."""
    if not paths:
        raise ResampleError("--stack found no slices; name the files, or a folder that holds them.")
    if len(paths) == 1 and (volume := _opened_as_set(paths[0], options, warn)):
        return volume
    ordered = sorted(paths, key=natural_key)
    letters = _file_letters(ordered[0], options)
    lengths = split_run(letters, dict(options.lengths), len(ordered), "files")
    report_numbering(ordered, lengths, warn)
    of_a_slice = replace(
        options,
        axes=options.axes and options.axes.upper().removeprefix(letters),
        lengths=tuple(pair for pair in options.lengths if pair[0] not in letters),
    )
    return StackReader(ordered, dict(zip(letters, lengths, strict=True)), of_a_slice, warn)


def _file_letters(first: str, options: ReadOptions) -> str:
    """The axes that count files: those before as many as a slice's own planes need."""
    given = dict(options.lengths)
    letters = re.split("[SYX]", options.axes or "")[0]
    if not given.keys() & set(letters):
        return "Z"
    uncorrected = ReadOptions(options.series)
    with naming_slice(first), closing(open_image(first, uncorrected, ignore)) as reader:
        planes = math.prod(reader.image.shape[:-3])
        if not re.fullmatch(".*(SYX|YX.)", options.axes or ""):
            planes *= reader.image.length("S")
    # From the fastest on, axes count the planes within a file until all of those are accounted for.
    while planes > 1 and letters[1:]:
        letters, planes = letters[:-1], planes // given.get(letters[-1], planes)
    return letters


def _opened_as_set(path: str, options: ReadOptions, warn: Warn) -> Reader | None:
    """Slices that list each other are one input, which is a volume already."""
    is_set = False
    # A fault is reported once the file is opened as a slice.
    with (
        suppress(ResampleError, OSError),
        closing(open_image(path, ReadOptions(options.series), ignore)) as reader,
    ):
        is_set = reader.image.length("Z") > 1 and len(reader.files) > 1
    return open_image(path, options, warn) if is_set else None


class StackReader(Reader):
    """Reads a volume whose slices are files, holding only a few of them open."""

    def __init__(
        self, paths: Sequence[str], counts: dict[str, int], options: ReadOptions, warn: Warn
    ) -> None:
        """`counts` has the axes that count files, slowest first."""
        self._paths, self._counts = paths, counts
        self._options = replace(options, spacing=None)
        self._partly_read: dict[int, Reader] = {}
        found = survey(paths, counts, options, warn)
        self.image, self.files, self._lean = found.volume, found.files, found.lean
        self._slots = [None if axis in counts else axis for axis in found.slice_axes]
        if found.chunk:
            chunk = dict(zip(found.slice_axes, found.chunk, strict=True))
            self.chunk = tuple(chunk.get(axis, 1) for axis in self.image.axes)

    def _open(self, z: int) -> Reader:
        """The survey has passed on its warnings already."""
        return open_image(self._paths[z], self._options, ignore)

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        spans = dict(zip(self.image.axes, box, strict=True))
        places = {
            int(np.ravel_multi_index(index, tuple(self._counts.values()))): index
            for index in product(*(spans[axis] for axis in self._counts))
        }
        slices = list(places)
        chunk_bytes = math.prod(self.chunk or ()) * out.itemsize
        fitting = max(1, resources.scratch_bytes // (4 * chunk_bytes))
        # A slice that stays open keeps what it has decoded for the next band of rows.
        keepable = slices[: min(fitting, _MOST_OPEN)]
        for z in [z for z in self._partly_read if z not in keepable]:
            self._partly_read.pop(z).close()
        has_more = box[-3].stop < self.image.length("Y") or box[-2].stop < self.image.length("X")
        workers = min(resources.threads, len(keepable))
        is_parallel = self.chunk is not None and workers > 1 and len(slices) >= resources.threads
        share = resources.scratch_bytes // len(keepable)
        each = replace(resources, scratch_bytes=share)
        if is_parallel:
            # A task on the pool must not wait for the pool, so each slice decodes on one thread.
            each = Resources(Inline(), 1, share)

        def read_slices(indices: Sequence[int]) -> None:
            for z in indices:
                own = {
                    axis: range(i, i + 1) for axis, i in zip(self._counts, places[z], strict=True)
                }
                part = tuple((spans | own).values())
                with naming_slice(self._paths[z]):
                    self._read_slice(z, part, out[boxes.slices(part, box)], each)
                    if not (has_more and z in keepable) or self._partly_read[z].is_sequential:
                        with closing(self._partly_read.pop(z)) as reader:
                            reader.verify()

        share_out(read_slices, slices, workers if is_parallel else 1, resources.pool)

    def _read_slice(self, z: int, box: Box, out: NDArray[Any], resources: Resources) -> None:
        if z not in self._partly_read:
            self._partly_read[z] = self._lean.get(z) or self._open(z)
        own_box, view = as_stored(self.image.axes, self._slots, box, out)
        read_into(self._partly_read[z], own_box, view, resources)

    def layout(self) -> Layout:
        with naming_slice(self._paths[0]), closing(self._open(0)) as reader:
            chunks, levels, _ = reader.layout()
        depth = self.image.spatial_shape[2:]
        return Layout(
            chunks and [*chunks[:2], *[1] * len(depth)],
            levels and [[*level[:2], *depth] for level in levels],
        )

    def close(self) -> None:
        while self._partly_read:
            self._partly_read.popitem()[1].close()
