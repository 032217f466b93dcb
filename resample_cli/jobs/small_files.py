"""A long batch's small files go to forks, one on each core.

Python is a third of such a file's time, so threads would queue for the GIL past two or three.
"""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from resample_cli.backends.choice import open_backend
from resample_cli.codecs.parallel import Inline
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ignore
from resample_cli.formats.table import names_a_store
from resample_cli.jobs.drafts import Drafts
from resample_cli.jobs.forks import Forks
from resample_cli.jobs.job import open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import run_task
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.budget import MIB, Budget
from resample_cli.streaming.buffers import Buffers
from resample_cli.streaming.workspace import Workspace

_SMALL_BYTES = 16 * MIB  # This counts the input and the output together.
_FORK_BYTES = 32 * MIB  # Such a file's buffers and the fork's own pages come to this.
_ONE_TILE_BUDGET = 8 * _SMALL_BYTES
_FILES_WORTH_A_FORK = 4


class SmallFiles:
    """The tasks of a batch that look small, and the forks that try them, if any are worth it."""

    def __init__(
        self, results: Sequence[Result], request: Request, settings: Settings, drafts: Drafts
    ) -> None:
        self._drafts = drafts
        self._results, self._request, self._settings = results, request, settings
        self._candidates = {n for n, result in enumerate(results) if _may_be_small(result.task)}
        backend, budget = open_backend("cpu", 1), Budget(_ONE_TILE_BUDGET, 1)
        self._workspace = Workspace(backend, Buffers(backend), budget, Inline(), threading.Event())
        self.forks = Forks(self._count_forks(), self._run_in_fork)
        self.reserved_bytes = len(self.forks) * _FORK_BYTES

    def __contains__(self, number: int) -> bool:
        return bool(self.forks) and number in self._candidates

    def try_to_run(self, number: int) -> bool:
        """False if the task is still to do."""
        result = self._results[number]
        assert result.task.output is not None
        # The folders are made in this process, which takes them back if nothing is written. If
        # that fails, so does the task, and it says why.
        with suppress(OSError, ResampleError):
            self._drafts.make_folders(result.task.output.parent)
        answer = self.forks.ask(number)
        if answer is None:
            for path in result.task.writes:
                self._drafts.remove_abandoned(path)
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
            if job.moved_bytes > _SMALL_BYTES:
                return 0
        # A fork has only the thread that made it, and would wait for ever on another's locks.
        return count if threading.active_count() == 1 else 0

    def _run_in_fork(self, number: int) -> Result | Literal["too large"]:
        result = self._results[number]
        is_done = run_task(
            result, self._request, self._settings, self._workspace, self._drafts, _SMALL_BYTES
        )
        return result if is_done else "too large"


def _may_be_small(task: Task) -> bool:
    """Stores are left out, since a fork may be killed and replacing one must not be cut short."""
    if task.error or task.slices or task.output is None or names_a_store(task.output):
        return False
    with suppress(OSError):
        path = Path(task.input)
        return path.is_file() and path.stat().st_size <= _SMALL_BYTES
    return False
