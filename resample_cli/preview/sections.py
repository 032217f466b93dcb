"""Small sections through a finished job's input and output, gathered within the memory budget."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.formats.base import Reader, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.jobs.job import open_job
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings

# Which voxels along X, Y and Z: ranges with a stride.
Picks = tuple[range, ...]

_PLANES = [(0, 1), (0, 2), (1, 2)]
_OVERVIEW_PIXELS = 512
_DETAIL_VOXELS = 24  # of the coarser grid
_LARGEST_READ = 32 << 20


class Section(NamedTuple):
    """A plane through an image, thinned out to a size that can be drawn."""

    axes: tuple[int, int]  # across and down, as indices into X Y Z
    picks: Picks
    values: NDArray[Any]  # [row, column, sample], real values


@record
class Side:
    """What is drawn of the input, or of the output."""

    image: Image
    planes: list[Section]
    detail: Section

    @property
    def sections(self) -> list[Section]:
        return [*self.planes, self.detail]


@record
class Comparison:
    """The same cuts through an input and its output."""

    before: Side
    after: Side
    method: str
    are_labels: bool


def compare(task: Task, request: Request, settings: Settings) -> Comparison:
    """Of the first time point and channel. A pyramid is shown by its first smaller level."""
    with (
        open_job(task, request, settings, ignore) as job,
        ThreadPoolExecutor(settings.threads) as pool,
    ):
        resources = Resources(pool, settings.threads, min(settings.memory // 4, _LARGEST_READ))
        level = min(len(job.plans) - 1, 1)
        source, target = job.reader.image, job.images[level]
        matrix = job.plans[level].grid.in_source
        open_output = partial(job.output.reader, job.path, level)
        middle = _shared_middle(target, matrix)
        has_depth = max(source.length("Z"), target.length("Z")) > 1
        with closing(open_output()) as reader:
            planes = _gather(
                reader, _planes(target, middle, _PLANES[: 3 if has_depth else 1]), resources
            )
        steps = np.linalg.norm(matrix[:3, :3], axis=0)
        change = np.abs(np.log(steps))
        # The detail must show the method, so it turns to XZ where Z is what mostly changes.
        plane = planes[1] if has_depth and change[2] > 2 * change[:2].max() else planes[0]
        reach = _DETAIL_VOXELS / 2 * np.maximum(1, 1 / steps)
        if all(target.spacing):
            spacing = np.array(target.spacing)
            reach = (reach * spacing)[
                list(plane.axes)
            ].mean() / spacing  # The detail is a square in the world.
        with closing(open_output()) as reader:
            wanted = [_around(target, plane.axes, _busiest_spot(plane), reach)]
            (detail,) = _gather(reader, wanted, resources)

        centre = [(span[0] + span[-1]) / 2 for span in detail.picks]
        reach = np.abs(matrix[:3, :3]) @ [len(span) * span.step / 2 for span in detail.picks]
        cuts = [_same_cut(each.axes, matrix) for each in planes]
        wanted = _planes(source, matrix[:3] @ (*middle, 1), cuts)
        wanted.append(
            _around(source, _same_cut(plane.axes, matrix), matrix[:3] @ (*centre, 1), reach)
        )
        *source_planes, source_detail = _gather(job.reader, wanted, resources)
        return Comparison(
            Side(replace(source, metadata=None), source_planes, source_detail),
            Side(replace(target, metadata=None), planes, detail),
            job.plans[0].method,
            job.plans[0].values.are_labels or source.is_labels,
        )


def _shared_middle(target: Image, matrix: Matrix) -> NDArray[np.int64]:
    """The output voxel that is closest to the input's nearest one, so both show the same cut."""
    size = np.array(target.size_xyz)
    in_source = np.floor(matrix @ (*size // 2, 1) + 0.5)
    in_target = np.floor(np.linalg.solve(matrix, in_source)[:3] + 0.5)
    return np.array(in_target.clip(0, size - 1), np.int64)


def _same_cut(axes: tuple[int, int], matrix: Matrix) -> tuple[int, int]:
    """The input's plane that lies most nearly along this one of the output."""
    return _PLANES[2 - np.abs(matrix[:3, 3 - sum(axes)]).argmax()]


def _planes(
    image: Image, through: Any, pairs: Sequence[tuple[int, int]]
) -> list[tuple[tuple[int, int], Picks]]:
    whole = [_thinned(0, length) for length in image.size_xyz]
    single = _voxel_at(image, through)
    return [(pair, tuple(whole[a] if a in pair else single[a] for a in range(3))) for pair in pairs]


def _around(
    image: Image, axes: tuple[int, int], centre: Any, reach: Any
) -> tuple[tuple[int, int], Picks]:
    spans = list(_voxel_at(image, centre))
    for axis in axes:
        length = image.size_xyz[axis]
        count = min(max(round(2 * reach[axis]), 1), length)
        start = min(max(math.floor(centre[axis] - count / 2 + 1), 0), length - count)
        spans[axis] = _thinned(start, start + count)
    return axes, tuple(spans)


def _thinned(start: int, stop: int) -> range:
    stride = -(-(stop - start) // _OVERVIEW_PIXELS)
    return range(start + stride // 2, stop, stride)


def _voxel_at(image: Image, position: Any) -> Picks:
    indices = np.clip(np.floor(np.asarray(position) + 0.5), 0, np.array(image.size_xyz) - 1)
    return tuple(range(int(index), int(index) + 1) for index in indices)


def _busiest_spot(plane: Section) -> list[int]:
    """Where edges are densest, which is where methods differ."""
    grey = np.nan_to_num(plane.values[..., 0].astype(np.float64), posinf=0, neginf=0)
    edges = sum(np.abs(np.diff(grey, axis=a, append=grey.take([-1], a))) for a in (0, 1))
    side = max(min(grey.shape) // 12, 1)
    rows, columns = (length // side for length in grey.shape)
    cells = np.sqrt(edges)[: rows * side, : columns * side].reshape(rows, side, columns, side)
    row, column = np.unravel_index(cells.sum(axis=(1, 3)).argmax(), (rows, columns))
    spot = [picks[0] for picks in plane.picks]
    for axis, cell in zip(plane.axes, (column, row), strict=True):
        spot[axis] = plane.picks[axis][cell * side + side // 2]
    return spot


def _gather(
    reader: Reader, wanted: Sequence[tuple[tuple[int, int], Picks]], resources: Resources
) -> list[Section]:
    image = reader.image
    selections = [_over_all_axes(image, picks) for _, picks in wanted]
    found = [np.zeros(boxes.shape_of(selection), image.dtype) for selection in selections]
    pairs = list(zip(selections, found, strict=True))
    for group in [pairs] if reader.is_sequential else [[pair] for pair in pairs]:
        _read_selections(reader, group, resources)
    sections = []
    for (axes, picks), data in zip(wanted, found, strict=True):
        values = data.reshape(len(picks[axes[1]]), len(picks[axes[0]]), -1)
        if (image.slope, image.intercept) != (1, 0):
            values = values * image.slope + image.intercept
        sections.append(Section(axes, picks, np.abs(values) if data.dtype.kind == "c" else values))
    return sections


def _over_all_axes(image: Image, picks: Picks) -> Box:
    spans = dict(zip("XYZS", (*picks, range(image.length("S"))), strict=True))
    return tuple(spans.get(axis, range(1)) for axis in image.axes)


def _read_selections(
    reader: Reader, group: Sequence[tuple[Box, NDArray[Any]]], resources: Resources
) -> None:
    """One forward pass over the box that holds them all."""
    dtype = reader.image.dtype
    hull = tuple(
        range(min(span[0] for span in spans), max(span[-1] for span in spans) + 1)
        for spans in zip(*(selection for selection, _ in group), strict=True)
    )
    unit = reader.chunk or (*[1] * (len(hull) - 1), len(hull[-1]))
    most = resources.scratch_bytes // dtype.itemsize
    for box in boxes.cut(hull, boxes.aligned_block(boxes.shape_of(hull), unit, most)):
        data = None
        for selection, found in group:
            places = [
                slice(bisect.bisect_left(picks, span.start), bisect.bisect_left(picks, span.stop))
                for picks, span in zip(selection, box, strict=True)
            ]
            inside = [picks[place] for picks, place in zip(selection, places, strict=True)]
            if not all(inside):
                continue
            if data is None:
                data = np.empty(boxes.shape_of(box), dtype)
                reader.read(box, data, resources)
            steps = zip(inside, box, strict=True)
            found[*places] = data[*(slice(p[0] - s[0], p[-1] - s[0] + 1, p.step) for p, s in steps)]
