"""Run tasks on this machine, several at a time, so that one's reading hides another's writing."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from resample_cli.backends.choice import open_backend
from resample_cli.formats.parallel import Inline
from resample_cli.pipeline import publishing
from resample_cli.pipeline.buffers import Buffers
from resample_cli.pipeline.device import choose_backend
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.running import run_task
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.tiling import MIB, Budget

_LEAST_LANE_BYTES = 128 * MIB
# Results leave in order; this many tasks for each lane may run ahead of a slow one.
_AHEAD = 64
_FILES_TO_FILL_A_LANE = 4
_GRACE_SECONDS = 0.3


def run_batch(
    results: Sequence[Result], request: Request, settings: Settings
) -> Generator[Result, None, None]:
    """Fill in each result, and yield it when done. Closing the generator stops the work."""
    backend = choose_backend([result.task for result in results], request, settings)
    lanes = max(1, min(len(results), settings.threads, settings.memory // _LEAST_LANE_BYTES))
    budget = Budget(settings.memory // lanes, settings.threads)
    codecs = ThreadPoolExecutor(settings.threads, "codec")
    files = ThreadPoolExecutor(lanes, "file")
    runtime = Runtime(backend, Buffers(backend), budget, codecs, threading.Event())
    if backend.name == "cpu" and len(results) >= _FILES_TO_FILL_A_LANE * lanes:
        # The lanes keep the cores busy, and more threads would only queue for the GIL.
        share = open_backend("cpu", -(-settings.threads // lanes))
        alone = replace(runtime, backend=share, pool=Inline())
        runtime = replace(runtime, for_small_files=alone)
    running: deque[Future[Result]] = deque()
    try:
        for result in results:
            running.append(files.submit(run_task, result, request, settings, runtime))
            while running and (len(running) == lanes * _AHEAD or result is results[-1]):
                yield running[0].result()
                running.popleft()
    finally:
        runtime.cancelled.set()
        wait([future for future in running if not future.cancel()], _GRACE_SECONDS)
        files.shutdown(wait=False)
        codecs.shutdown(wait=False)
        publishing.clean_up()
