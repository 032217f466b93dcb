"""Take one task from its input to a published output, or to the reason why not."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats import is_store
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.pipeline.job import Job, open_input, open_job
from resample_cli.pipeline.publishing import Draft, is_store_name
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.tasks import Task
from resample_cli.pipeline.tiling import MIB


class TooLarge(BaseException):
    """The task is left for another runtime. It has not failed, so this is no Exception."""


def run_task(
    result: Result,
    request: Request,
    settings: Settings,
    runtime: Runtime,
    most_bytes: float = math.inf,
) -> Result:
    def attempt(runtime: Runtime) -> None:
        result.done_bytes = 0
        with planned(result, request, settings) as job:
            if job.moved_bytes > most_bytes:
                raise TooLarge
            result.device = runtime.backend.name
            if settings.dry_run:
                result.tiles = job.count_tiles(runtime)
                return
            with Draft(job.path, settings.force) as draft:
                draft.clear()
                job.run(draft.path, runtime)
                runtime.stop_if_cancelled()
                draft.publish()

    with timed(result):
        if is_due(result, settings):
            within_device_memory(attempt, replace(runtime, advance=result.advance))
    return result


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
    if not os.path.lexists(output):
        return True
    _check_replaceable(output)
    if settings.skip_existing:
        result.status = "skipped"
        existing = Task(str(output))
        with suppress(Exception), closing(open_input(existing, ReadOptions(), ignore)) as reader:
            result.describe(None, reader.image)
        return False
    if not settings.force:
        raise ResampleError(
            f"{output} exists; replace it with --force, or keep it with --skip-existing."
        )
    return True


@contextmanager
def planned(result: Result, request: Request, settings: Settings) -> Iterator[Job]:
    with open_job(result.task, request, settings, result.warn) as job:
        result.describe(job.reader.image, job.images[0])
        result.method, result.levels = job.recipes[0].method, len(job.recipes)
        result.total_bytes = job.total_bytes
        if shortage := job.disk_shortage():
            if not settings.dry_run:
                raise ResampleError(shortage)
            result.warn(shortage)
        yield job


def within_device_memory(attempt: Callable[[Runtime], None], runtime: Runtime) -> None:
    """Others may share the card, so start again with smaller tiles if it fills up after all."""
    free = runtime.backend.free_bytes()
    if free is None:
        return attempt(runtime)
    total = min(runtime.budget.total, max(free // 2, MIB))
    while True:
        try:
            return attempt(replace(runtime, budget=replace(runtime.budget, total=total)))
        except MemoryError:
            if total <= MIB:
                raise ResampleError(
                    "the GPU has no memory left for even a small tile; use --device cpu."
                ) from None
            total //= 4


def _check_replaceable(output: Path) -> None:
    if is_store_name(output):
        if not is_store(output):
            raise ResampleError(f"{output} exists and is no Zarr store; choose another -o.")
    elif output.is_dir():
        raise ResampleError(f"{output} is a folder; choose another -o.")
