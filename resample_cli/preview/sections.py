"""Choose the sections through a finished job's input and output that show what it did."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core.records import record
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.image import Image, Matrix
from resample_cli.formats.part import Part
from resample_cli.formats.table import open_image
from resample_cli.jobs.grid_report import grid_text
from resample_cli.jobs.job import open_job
from resample_cli.jobs.tasks import Task
from resample_cli.preview.drawn import Cut, Drawn, Picks, Section
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings

_PLANES = [(0, 1), (0, 2), (1, 2)]
_OVERVIEW_PIXELS = 512
_DETAIL_VOXELS = 24  # of the coarser grid
_LARGEST_READ = 32 << 20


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
class Backdrop:
    """The reference's own voxels, in the planes that are drawn of the output."""

    image: Image
    planes: list[Section]
    matrix: Matrix  # It gives its positions for the output's indices, along the same axes.


@record
class Comparison:
    """The same cuts through an input and its output."""

    before: Side
    after: Side
    title: str
    are_labels: bool
    is_rescaled: bool  # The two sides' values cannot be compared.
    backdrop: Backdrop | None


def compare(task: Task, request: Request, settings: Settings) -> Comparison:
    """Of the first selected frame and channel. A pyramid is shown by its first smaller level."""
    with (
        open_job(task, request, settings, ignore) as job,
        ThreadPoolExecutor(settings.threads) as pool,
    ):
        resources = Resources(pool, settings.threads, min(settings.memory // 4, _LARGEST_READ))
        plan, level = job.plans[0], min(len(job.plans) - 1, 1)
        source = Drawn(job.reopen, plan.part, resources)
        target = Drawn(partial(job.output.reader, job.path, level), Part(), resources)
        matrix = np.linalg.inv(source.matrix) @ job.plans[level].grid.in_source @ target.matrix
        middle = _shared_middle(target.image, matrix)
        planes = target.sections(_planes(target.image, middle, _cuts(source.image, target.image)))
        (detail,) = target.sections([_detail(target.image, planes, matrix)])

        centre = [(span[0] + span[-1]) / 2 for span in detail.picks]
        reach = np.abs(matrix[:3, :3]) @ [len(span) * span.step / 2 for span in detail.picks]
        *cuts, detail_cut = (_same_cut(each.axes, matrix) for each in (*planes, detail))
        wanted = _planes(source.image, matrix[:3] @ (*middle, 1), cuts)
        wanted.append(_around(source.image, detail_cut, matrix[:3] @ (*centre, 1), reach))
        *source_planes, source_detail = source.sections(wanted)
        backdrop = None
        if job.request.like is not None:
            like = Drawn(
                partial(open_image, job.request.like, ReadOptions(), ignore), Part(), resources
            )
            to_like = np.linalg.inv(like.matrix) @ plan.grid.matrix @ target.matrix
            cuts = [_same_cut(each.axes, to_like) for each in planes]
            # A format without a body's axes may have turned the output against its reference.
            if (np.diag(to_like) > 0).all():
                sections = like.sections(_planes(like.image, to_like[:3] @ (*middle, 1), cuts))
                backdrop = Backdrop(like.image, sections, to_like)
        return Comparison(
            Side(source.image, source_planes, source_detail),
            Side(target.image, planes, detail),
            f"{grid_text(job.source)} to {grid_text(job.images[level])}, {plan.method}",
            plan.values.are_labels or job.source.is_labels,
            plan.values.rescale is not None or "sum" in plan.methods,
            backdrop,
        )


def _cuts(source: Image, target: Image) -> list[tuple[int, int]]:
    """All three planes, unless both images are flat."""
    if min(source.size_xyz) > 1 or min(target.size_xyz) > 1:
        return _PLANES
    return [next(pair for pair in _PLANES if target.size_xyz[3 - sum(pair)] == 1)]


def _detail(target: Image, planes: Sequence[Section], matrix: Matrix) -> Cut:
    steps = np.linalg.norm(matrix[:3, :3], axis=0)
    change = np.abs(np.log(steps))
    # The detail must show the method, so it turns to XZ where Z is what mostly changes.
    plane = planes[1] if planes[1:] and change[2] > 2 * change[:2].max() else planes[0]
    reach = _DETAIL_VOXELS / 2 * np.maximum(1, 1 / steps)
    if all(target.spacing):
        # The detail is then a square in the world.
        spacing = np.array(target.spacing)
        reach = (reach * spacing)[list(plane.axes)].mean() / spacing
    return _around(target, plane.axes, _busiest_spot(plane), reach)


def _shared_middle(target: Image, matrix: Matrix) -> NDArray[np.int64]:
    """The output voxel that is closest to the input's nearest one, so both show the same cut."""
    size = np.array(target.size_xyz)
    in_source = np.floor(matrix @ (*size // 2, 1) + 0.5)
    in_target = np.floor(np.linalg.solve(matrix, in_source)[:3] + 0.5)
    return np.array(in_target.clip(0, size - 1), np.int64)


def _same_cut(axes: tuple[int, int], matrix: Matrix) -> tuple[int, int]:
    """The input's plane that lies most nearly along this one of the output."""
    return _PLANES[2 - np.abs(matrix[:3, 3 - sum(axes)]).argmax()]


def _planes(image: Image, through: Any, pairs: Sequence[tuple[int, int]]) -> list[Cut]:
    whole = [_thinned(0, length) for length in image.size_xyz]
    single = _voxel_at(image, through)
    return [(pair, tuple(whole[a] if a in pair else single[a] for a in range(3))) for pair in pairs]


def _around(image: Image, axes: tuple[int, int], centre: Any, reach: Any) -> Cut:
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
