"""A long batch's files go to forks, since the threads of one process would queue for the GIL.

Python is a third of a small file's time. A larger one takes the GIL back a thousand times or more,
and once many threads wait for it, each of those turns costs a switch between threads.
"""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self

from resample_cli.backends.choice import open_backend
from resample_cli.codecs.parallel import Inline
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import cached_property
from resample_cli.formats.base import ignore
from resample_cli.formats.table import names_a_store
from resample_cli.jobs.drafts import Drafts
from resample_cli.jobs.forks import Forks, Orphaned
from resample_cli.jobs.job import Job, open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import run_task
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.budget import MIB, Budget
from resample_cli.streaming.stream import fits
from resample_cli.streaming.workspace import Workspace


class _Rule(NamedTuple):
    """Which files are worth forks, and what each fork gets."""

    most_bytes: int  # This counts a file's input and output together.
    budget_bytes: int
    fork_bytes: int  # Such a file's buffers and the fork's own pages come to this.
    memory_share: float = 1 / 2  # The rest of --memory is for files that prove too large.
    files_worth_a_fork: int = 4
    least_threads: int = 2
    most_forks: int = sys.maxsize

    def budget(self, threads: int = 1) -> Budget:
        return Budget(self.budget_bytes, threads, is_firm=True)

    def with_room(self, nbytes: int) -> Self:
        """With as much of this memory for each fork as such files can use."""
        more = max(min(nbytes, 2 * self.most_bytes) - self.fork_bytes, 0)
        return self._replace(
            fork_bytes=self.fork_bytes + more, budget_bytes=self.budget_bytes + more
        )

    def accepts(self, job: Job) -> bool:
        """Other jobs are left to the threads, which have more memory and share their fields."""
        is_small = job.moved_bytes <= self.most_bytes
        return is_small and fits(job.reader, job.plans[0], self.budget())


# The budget of a small file is only there to let it run as one tile.
_SMALL = _Rule(16 * MIB, 128 * MIB, 32 * MIB)
# A fork reports no progress within a file, so it takes only those that need a second or two.
_CPU_RULES = [_SMALL, _Rule(1024 * MIB, 96 * MIB, 112 * MIB, 7 / 8, least_threads=8)]
# Each fork starts CUDA for itself, which takes time and memory.
_GPU_RULES = [_SMALL._replace(fork_bytes=128 * MIB, files_worth_a_fork=24, most_forks=4)]


class ForkedFiles:
    """The forks of a batch, if any are worth it, and the tasks that they try."""

    def __init__(
        self,
        results: Sequence[Result],
        request: Request,
        settings: Settings,
        device: str,
        drafts: Drafts,
    ) -> None:
        self._results, self._request, self._settings = results, request, settings
        self._device, self._drafts = device, drafts
        self._orphaned = Orphaned()
        sizes = [_stored_bytes(result.task) for result in results]
        for rule in _CPU_RULES if device == "cpu" else _GPU_RULES:
            self._rule = rule
            self._candidates = {n for n, size in enumerate(sizes) if size <= rule.most_bytes}
            self._count = self._count_forks()
            if self._count:
                self._rule = rule.with_room(int(settings.memory * rule.memory_share) // self._count)
                break
        self.forks = Forks(self._count, self._run_in_fork)
        self.reserved_bytes = len(self.forks) * self._rule.fork_bytes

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
            result.take_over(answer)
        return isinstance(answer, Result)

    def _count_forks(self) -> int:
        settings, rule = self._settings, self._rule
        count = min(
            settings.threads,
            rule.most_forks,
            len(self._candidates) // rule.files_worth_a_fork,
            int(settings.memory * rule.memory_share) // rule.fork_bytes,
        )
        if count < 2 or settings.threads < rule.least_threads or settings.dry_run:
            return 0
        # macOS's own libraries do not survive a fork.
        if sys.platform != "linux":
            return 0
        first = self._results[min(self._candidates)].task
        with suppress(Exception), open_job(first, self._request, settings, ignore) as job:
            if not rule.accepts(job):
                return 0
        # A fork has only the thread that made it, and would wait for ever on another's locks.
        return count if threading.active_count() == 1 else 0

    @cached_property
    def _workspace(self) -> Workspace:
        """A fork that cannot open the GPU ends here, and its files go back to the threads."""
        threads = self._settings.threads // self._count
        backend = open_backend(self._device, threads)
        pool = ThreadPoolExecutor(threads, "codec") if threads > 1 else Inline()
        return Workspace(backend, self._rule.budget(threads), pool, self._orphaned)

    def _run_in_fork(self, number: int) -> Result | Literal["too large"]:
        result, accepts = self._results[number], self._rule.accepts
        is_done = run_task(
            result, self._request, self._settings, self._workspace, self._drafts, accepts
        )
        return result if is_done else "too large"


def _stored_bytes(task: Task) -> int:
    """Stores are left out, since a fork may be killed and replacing one must not be cut short."""
    if not (task.error or task.slices or task.output is None or names_a_store(task.output)):
        with suppress(OSError):
            if (path := Path(task.input)).is_file():
                return path.stat().st_size
    return sys.maxsize
