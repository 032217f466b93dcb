"""What runs on a worker. It plans the job again from the files, so no voxel crosses the client."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from resample_cli.backends import choice
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.base import ignore
from resample_cli.pipeline.buffers import Buffers
from resample_cli.pipeline.cluster.journal import Journal
from resample_cli.pipeline.job import StoreJob, open_job
from resample_cli.pipeline.label_watch import Watch
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.running import run_task, within_device_memory
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.stream import Stream, Write
from resample_cli.pipeline.tasks import Task
from resample_cli.pipeline.tiling import Budget

_opened = threading.local()


@record
class Order:
    """A task with absolute paths, and all that is needed to plan it."""

    task: Task
    request: Request
    settings: Settings


@record
class ShardOrder:
    order: Order
    run: str  # differs between runs, so that nothing opened for an earlier one is used
    draft: Path
    fingerprint: str
    level: int
    number: int  # over all levels
    box: Box


class ShardReport(NamedTuple):
    device: str
    warnings: list[str]
    watch: Watch


def run_file(order: Order) -> Result:
    result = Result(order.task)
    with result.catching():
        run_task(result, order.request, order.settings, _runtime(order.settings))
    return result


def run_shard(shard: ShardOrder) -> ShardReport:
    runtime = _runtime(shard.order.settings)
    stream, write = _level(shard, runtime)
    warnings: list[str] = []

    def write_if_ours(box: Box, data: NDArray[Any]) -> None:
        # This task may have outlived its client, and the store may now be another job's.
        if not Journal(shard.draft, shard.fingerprint).is_there():
            raise ResampleError(f"a worker does not see this job's {shard.draft}; share the disk.")
        write(box, data)

    def attempt(runtime: Runtime) -> None:
        stream.runtime = runtime
        stream.run(stream.plan(warnings.append, shard.box), write_if_ours, shard.draft)

    within_device_memory(attempt, runtime)
    return ShardReport(runtime.backend.name, warnings, stream.watch)


def _level(shard: ShardOrder, runtime: Runtime) -> tuple[Stream, Write]:
    """Each thread keeps its last level open: headers, tables and kernels serve many shards."""
    key = (shard.run, shard.level)
    if getattr(_opened, "key", None) != key:
        getattr(_opened, "stack", ExitStack()).close()
        _opened.key, _opened.stack = None, ExitStack()
        order = shard.order
        job = _opened.stack.enter_context(
            open_job(order.task, order.request, order.settings, ignore)
        )
        assert isinstance(job, StoreJob)
        _opened.level = _opened.stack.enter_context(job.level(shard.level, shard.draft, runtime))
        _opened.key = key
    stream, write = _opened.level
    return stream, write


def _runtime(settings: Settings) -> Runtime:
    return _shared_runtime(settings.device, settings.threads, settings.memory)


@cache
def _shared_runtime(device: str, threads: int, memory: int) -> Runtime:
    # A worker lives long, so starting its GPU always pays.
    backend = (
        choice.gpu_or_cpu(threads) if device == "auto" else choice.open_backend(device, threads)
    )
    pool = ThreadPoolExecutor(threads, "codec")
    return Runtime(backend, Buffers(backend), Budget(memory, threads), pool, threading.Event())
