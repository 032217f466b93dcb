"""A long batch's small files go to forks, one on each core.

Python is a third of such a file's time, so threads would queue for the GIL past two or three.
"""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from resample_cli.backends.choice import open_backend
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ignore
from resample_cli.formats.parallel import Inline
from resample_cli.pipeline.buffers import Buffers
from resample_cli.pipeline.forks import Forks
from resample_cli.pipeline.job import open_job
from resample_cli.pipeline.publishing import Draft, is_store_name, make_folders
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.running import TooLarge, run_task
from resample_cli.pipeline.runtime import Runtime
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.tasks import Task
from resample_cli.pipeline.tiling import MIB, Budget

_SMALL_BYTES = 16 * MIB  # of input and output together
_FORK_BYTES = 32 * MIB  # what such a file's buffers, and the fork's own pages, come to
_ONE_TILE_BUDGET = 8 * _SMALL_BYTES
_FILES_WORTH_A_FORK = 4


class SmallFiles:
    def __init__(self, results: Sequence[Result], request: Request, settings: Settings) -> None:
        self._results, self._request, self._settings = results, request, settings
        self._candidates = {n for n, result in enumerate(results) if _may_be_small(result.task)}
        backend, budget = open_backend("cpu", 1), Budget(_ONE_TILE_BUDGET, 1)
        self._runtime = Runtime(backend, Buffers(backend), budget, Inline(), threading.Event())
        self.forks = Forks(self._count_forks(), self._run_in_fork)
        self.reserved_bytes = len(self.forks) * _FORK_BYTES

    def __contains__(self, number: int) -> bool:
        return bool(self.forks) and number in self._candidates

    def try_to_run(self, number: int) -> bool:
        """False if the task is still to do."""
        result = self._results[number]
        assert result.task.output is not None
        with suppress(OSError, ResampleError):  # the task reports these
            make_folders(result.task.output.parent)  # here, to be taken back if nothing is written
        answer = self.forks.ask(number)
        if answer is None:
            with suppress(ResampleError), Draft(result.task.output, replaces=False):
                pass  # removes what a dead fork left
        if isinstance(answer, Result):
            vars(result).update(vars(answer))
        return isinstance(answer, Result)

    def _count_forks(self) -> int:
        settings = self._settings
        count = min(
            settings.threads,
            len(self._candidates) // _FILES_WORTH_A_FORK,
            settings.memory // 2 // _FORK_BYTES,
        )
        # macOS's own libraries do not survive a fork.
        if count < 2 or settings.dry_run or sys.platform != "linux":
            return 0
        first = self._results[min(self._candidates)].task
        with suppress(Exception), open_job(first, self._request, settings, ignore) as job:
            return count if job.moved_bytes <= _SMALL_BYTES else 0
        return count

    def _run_in_fork(self, number: int) -> Result | TooLarge:
        result = self._results[number]
        try:
            return run_task(result, self._request, self._settings, self._runtime, _SMALL_BYTES)
        except TooLarge as refusal:
            return refusal


def _may_be_small(task: Task) -> bool:
    """Stores are left out: Zarr has threads of its own, and replacing one must not be cut short."""
    if task.error or task.slices or task.output is None or is_store_name(task.output):
        return False
    with suppress(OSError):
        path = Path(task.input)
        return path.is_file() and path.stat().st_size <= _SMALL_BYTES
    return False
