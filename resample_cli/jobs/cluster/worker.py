"""What runs on a worker. It plans the job again from the files, so no voxel crosses the client."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

from resample_cli.backends import choice
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.stores import StoreReader
from resample_cli.jobs.cluster.journal import FinishedShard, Journal
from resample_cli.jobs.cluster.resuming import Shard
from resample_cli.jobs.drafts import Drafts
from resample_cli.jobs.job import Job, open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import run_task, within_device_memory
from resample_cli.jobs.tasks import Task
from resample_cli.planning.plan import ValuePolicy
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.budget import Budget
from resample_cli.streaming.stream import Stream
from resample_cli.streaming.watch import Watch
from resample_cli.streaming.workspace import Workspace

_opened = threading.local()


@record
class Assignment:
    """A task with absolute paths, and all that is needed to plan it."""

    task: Task
    request: Request
    settings: Settings


@record
class ShardAssignment:
    """One shard of a store, for a worker to compute and write."""

    assignment: Assignment
    journal: Journal
    shard: Shard
    values: tuple[ValuePolicy, ...]  # The client has measured the input for each level's.


class ShardReport(NamedTuple):
    """What a worker sends back about a shard."""

    finished: FinishedShard
    device: str
    warnings: list[str]
    doubts: set[str]  # The reader's warnings about all that it has read so far.
    watch: Watch


def run_file(assignment: Assignment) -> Result:
    result = Result(assignment.task)
    with result.catching():
        run_task(
            result,
            assignment.request,
            assignment.settings,
            workspace_for(assignment.settings),
            Drafts(),
        )
    return result


def run_shard(task: ShardAssignment) -> ShardReport:
    shard, draft = task.shard, task.journal.store
    workspace = workspace_for(task.assignment.settings)
    job, stream, said = _opened_level(task, workspace)
    receipts = {}
    if shard.level == 0 and isinstance(job.reader, StoreReader):
        receipts = job.reader.new_receipts()
    warnings: list[str] = []

    def check_store_is_ours() -> None:
        # This task may have outlived its client, and the store may now be another run's.
        if not task.journal.is_ours():
            raise ResampleError(f"a worker does not see this job's {draft}; share the disk.")

    def attempt(workspace: Workspace) -> Watch:
        with job.writer(shard.level, draft, workspace) as (write, stays_on_device):

            def write_if_ours(box: Box, data: NDArray[Any]) -> None:
                check_store_is_ours()
                write(box, data)

            tilings = stream.tilings(workspace.budget, warnings.append, draft, shard.box)
            watch = stream.run(tilings, write_if_ours, workspace, draft, stays_on_device)
            check_store_is_ours()  # The shard is put in its place as the writer finishes.
            return watch

    watch = within_device_memory(attempt, workspace)
    said.clear()
    stream.reader.verify()
    finished = FinishedShard(shard.number, shard.stamp(job, draft), receipts)
    return ShardReport(finished, workspace.backend.name, warnings, set(said), watch)


def _opened_level(task: ShardAssignment, workspace: Workspace) -> tuple[Job, Stream, list[str]]:
    """Each thread keeps its last level open: headers, tables and kernels serve many shards.

    The list gathers the job's warnings.
    """
    level, draft = task.shard.level, task.journal.store
    key = (task.journal.run, level)
    if getattr(_opened, "key", None) != key:
        getattr(_opened, "stack", ExitStack()).close()
        _opened.key, _opened.stack = None, ExitStack()
        assignment = task.assignment
        said: list[str] = []
        job = _opened.stack.enter_context(
            open_job(assignment.task, assignment.request, assignment.settings, said.append)
        )
        pairs = zip(job.plans, task.values, strict=True)
        job.plans = [replace(plan, values=values) for plan, values in pairs]
        stream = _opened.stack.enter_context(job.stream(level, draft, workspace))
        _opened.key, _opened.level = key, (job, stream, said)
    job, stream, said = _opened.level
    return job, stream, said


def workspace_for(settings: Settings) -> Workspace:
    return _shared_workspace(settings.device, settings.threads, settings.memory)


@cache
def _shared_workspace(device: str, threads: int, memory: int) -> Workspace:
    # A worker lives long, so starting its GPU always pays.
    backend = choice.open_backend(device, threads)
    return Workspace(backend, Budget(memory, threads), ThreadPoolExecutor(threads, "codec"))
