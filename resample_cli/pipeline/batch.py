"""Run tasks on this machine, several at a time, so that one's reading hides another's writing."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from resample_cli.pipeline import publishing
from resample_cli.pipeline.buffers import Buffers
from resample_cli.pipeline.device import choose_backend
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.running import run_task
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.small_files import SmallFiles
from resample_cli.pipeline.tiling import MIB, Budget

_LEAST_LANE_BYTES = 128 * MIB
# Results leave in order; this many tasks for each thread may run ahead of a slow one.
_AHEAD = 64
_GRACE_SECONDS = 0.3


def run_batch(
    results: Sequence[Result], request: Request, settings: Settings
) -> Generator[Result, None, None]:
    """Fill in each result, and yield it when done. Closing the generator stops the work."""
    backend = choose_backend([result.task for result in results], request, settings)
    small = SmallFiles(results if backend.name == "cpu" else (), request, settings)
    memory = settings.memory - small.reserved_bytes
    lanes = max(1, min(len(results), settings.threads, memory // _LEAST_LANE_BYTES))
    codecs = ThreadPoolExecutor(settings.threads, "codec")
    files = ThreadPoolExecutor(lanes, "file")
    errands = ThreadPoolExecutor(len(small.forks) or 1, "errand")
    budget = Budget(memory // lanes, settings.threads)
    runtime = Runtime(backend, Buffers(backend), budget, codecs, threading.Event())

    def in_a_lane(number: int) -> Future[Result]:
        runtime.stop_if_cancelled()
        return files.submit(run_task, results[number], request, settings, runtime)

    def in_a_fork(number: int) -> Result:
        return results[number] if small.try_to_run(number) else in_a_lane(number).result()

    running: deque[Future[Result]] = deque()
    try:
        for number, result in enumerate(results):
            is_small = number in small
            running.append(errands.submit(in_a_fork, number) if is_small else in_a_lane(number))
            while running and (len(running) == settings.threads * _AHEAD or result is results[-1]):
                yield running[0].result()
                running.popleft()
    finally:
        runtime.cancelled.set()
        started = [future for future in running if not future.cancel()]
        small.forks.kill()
        wait(started, _GRACE_SECONDS)
        files.shutdown(wait=False, cancel_futures=True)
        errands.shutdown(wait=False)
        codecs.shutdown(wait=False)
        publishing.clean_up()
