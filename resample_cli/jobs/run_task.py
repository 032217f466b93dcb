"""Take one task from its input to a published output, or to the reason why not."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from resample_cli.core.errors import ResampleError, writing
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.disk import is_folder, is_taken, special_kind
from resample_cli.formats.image import Image
from resample_cli.formats.table import open_image, output_format
from resample_cli.jobs.drafts import Draft, Drafts
from resample_cli.jobs.job import Job, open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.sidecars.change import Change
from resample_cli.jobs.sidecars.copies import due_copies, warn_of_gradients_left_behind
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.budget import MIB, OverBudget
from resample_cli.streaming.workspace import Workspace

Value = TypeVar("Value")


def run_task(
    result: Result,
    request: Request,
    settings: Settings,
    workspace: Workspace,
    drafts: Drafts,
    accepts: Callable[[Job], bool] = lambda job: True,
) -> bool:
    """Fill in `result`. False leaves the task to do: it is not accepted, or is over budget."""

    def attempt(workspace: Workspace) -> bool:
        result.done_bytes = 0
        with planned(result, request, settings) as job:
            if not accepts(job):
                return False
            job.read_ahead(workspace)
            result.device = workspace.backend.name
            if settings.dry_run:
                result.tiles = job.count_tiles(workspace)
                return True
            with drafts.begin(job.path, settings.force) as draft:
                draft.clear()
                job.run(draft.path, workspace)
                workspace.stop_if_cancelled()
                _publish(draft, result, settings, drafts)
        return True

    with timed(result):
        if is_due(result, settings):
            try:
                return within_device_memory(attempt, replace(workspace, advance=result.advance))
            except OverBudget:
                return False
    return True


def wrap_up(result: Result, request: Request, settings: Settings, drafts: Drafts) -> None:
    """What is left to do once a task has ended, wherever it ran.

    A skipped output may lack sidecars or lie beside what a killed run left, and a store that a
    cluster built has no sidecars yet.
    """
    if result.error or settings.dry_run:
        return
    with result.catching():
        if result.status == "skipped":
            for path in result.task.writes:
                drafts.remove_abandoned(path)
            if missing := [each for each in result.task.sidecars or () if not each.is_kept]:
                with open_job(result.task, request, settings, ignore) as job:
                    change = _change(job, result.image or job.images[0])
                    result.due_sidecars = due_copies(missing, change, result.warn)
        _publish(None, result, settings, drafts)


def _publish(draft: Draft | None, result: Result, settings: Settings, drafts: Drafts) -> None:
    drafts.publish_together(draft, result.due_sidecars, settings.force)
    result.due_sidecars = {}


@contextmanager
def timed(result: Result) -> Iterator[None]:
    start = time.perf_counter()
    with result.catching():
        yield
    result.seconds = time.perf_counter() - start


def is_due(result: Result, settings: Settings) -> bool:
    """False if the task is skipped. An output that is in the way is an error."""
    output = result.task.output
    if result.task.error or output is None:
        raise ResampleError(result.task.error)
    _check_way_is_clear(output, settings)
    if settings.skip_existing and os.path.lexists(output):
        result.status = "skipped"
        with suppress(Exception), closing(open_image(str(output), ReadOptions(), ignore)) as reader:
            result.describe(None, reader.image)
            result.levels = reader.layout().levels or [reader.image.spatial_shape]
        return False
    for sidecar in result.task.sidecars or ():
        if not sidecar.is_its_own_copy():
            _check_way_is_clear(sidecar.copy, settings)
    return True


@contextmanager
def planned(result: Result, request: Request, settings: Settings) -> Iterator[Job]:
    with open_job(result.task, request, settings, result.warn) as job:
        result.describe(job.source, job.images[0])
        result.method = job.plans[0].method
        result.levels = [image.spatial_shape for image in job.images]
        result.chain = motion.told if (motion := job.plans[0].motion) else ()
        result.total_bytes = job.total_bytes
        if shortage := job.disk_shortage():
            if not settings.dry_run:
                raise ResampleError(shortage)
            result.warn(shortage)
        task, change = result.task, _change(job, job.images[0])
        if task.sidecars is None:
            warn_of_gradients_left_behind(task.input, change, result.warn)
        else:
            result.due_sidecars = due_copies(task.sidecars, change, result.warn)
        yield job


def _change(job: Job, output: Image) -> Change:
    plan = job.plans[0]
    in_source = plan.part.matrix @ plan.grid.in_source
    return Change(job.reader.image, output, in_source, job.source.pick_of("T"), plan.motion)


def within_device_memory(attempt: Callable[[Workspace], Value], workspace: Workspace) -> Value:
    """If the card fills up, as it may when others share it, start again with smaller tiles."""
    while True:
        try:
            return attempt(workspace)
        except MemoryError:
            if workspace.backend.free_bytes() is None:
                raise
        if workspace.budget.total <= MIB:
            raise ResampleError(
                "the GPU has no memory left for even a small tile; use --device cpu."
            )
        total = min(
            workspace.budget.total // 4, max((workspace.backend.free_bytes() or 0) // 2, MIB)
        )
        workspace = replace(workspace, budget=replace(workspace.budget, total=total))


def _check_way_is_clear(output: Path, settings: Settings) -> None:
    """Whatever has this name must be such an output, and one that may be replaced or kept."""
    with writing(output):
        if not is_taken(output):
            return
        _check_replaceable(output)
    if not (settings.force or settings.skip_existing):
        raise ResampleError(
            f"{output} exists; replace it with --force, or keep it with --skip-existing."
        )


def _check_replaceable(output: Path) -> None:
    spec = output_format(output)
    if spec is not None and spec.is_store:
        if not spec.marks(output):
            raise ResampleError(
                f"{output} exists and is no {spec.store_kind} store; choose another -o."
            )
    elif kind := "folder" if is_folder(output) else special_kind(output):
        raise ResampleError(f"{output} is a {kind}; choose another -o.")
