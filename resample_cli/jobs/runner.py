"""The runner, which takes a batch of tasks through their jobs."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Any, Self, TypeVar, cast

from resample_cli.backends.base import Backend
from resample_cli.backends.choice import StartingBackend, open_backend
from resample_cli.core.errors import NO_THREADS, ResampleError
from resample_cli.jobs.device import choose_device
from resample_cli.jobs.drafts import Drafts
from resample_cli.jobs.forked_files import ForkedFiles
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import run_task, wrap_up
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.budget import MIB, Budget
from resample_cli.streaming.workspace import Cancelled, Workspace

_LEAST_JOB_BYTES = 128 * MIB
# The threads of more jobs than this spend their time in waiting for the GIL.
_MOST_JOBS = 6
# Results leave in order; this many tasks for each thread may run ahead of a slow one.
_AHEAD = 64
_GRACE_SECONDS = 0.3

Value = TypeVar("Value")


class _Pool(ThreadPoolExecutor):
    """A pool that cancels the whole run if the system refuses it a thread.

    The work stays in the queue all the same, and could later write into another job's buffers.
    """

    def __init__(self, threads: int, name: str, cancelled: threading.Event) -> None:
        super().__init__(threads, name)
        self._cancelled = cancelled

    def submit(self, work: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        try:
            return super().submit(work, *args, **kwargs)
        except RuntimeError:
            self._cancelled.set()
            raise Cancelled from None


class Runner:
    """Owns all that one run makes: its drafts, its pools and its forks.

    It is a context, whose end stops the work and takes back what is unfinished. Runners share
    nothing, so several may work in one process.
    """

    def __init__(
        self,
        request: Request,
        settings: Settings,
        may_fork: bool = False,
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        """Only a caller that owns the process should allow forks. `note` hears of long waits."""
        self.drafts = Drafts()
        self._request, self._settings = request, settings
        self._may_fork, self._note = may_fork, note
        self._ending = ExitStack()

    def __enter__(self) -> Self:
        self._ending.callback(self.drafts.clean_up)
        return self

    def __exit__(self, *exception: object) -> None:
        self._ending.close()

    def start(self, results: Sequence[Result]) -> Iterator[Result]:
        """Each result once it is filled in, in their order.

        Any forks are made before this returns, so the caller may start threads afterwards.
        """
        request, settings = self._request, self._settings
        if settings.cluster is not None and not settings.dry_run:
            from resample_cli.jobs.cluster.batch import run_on_cluster

            finished = run_on_cluster(results, request, settings, self.drafts, self._note)
        else:
            device = choose_device([result.task for result in results], request, settings)
            forkable = results if self._may_fork else ()
            forked = ForkedFiles(forkable, request, settings, device, self.drafts)
            self._ending.callback(forked.forks.kill)
            finished = self._run_here(results, device, forked)
        return map(self._wrapped_up, self._ending.enter_context(closing(finished)))

    def _wrapped_up(self, result: Result) -> Result:
        wrap_up(result, self._request, self._settings, self.drafts)
        return result

    def _run_here(
        self, results: Sequence[Result], device: str, forked: ForkedFiles
    ) -> Generator[Result, None, None]:
        """Several jobs run at a time, so that one's reading hides another's writing.

        The first ones open and read their inputs while this thread starts the device.
        """
        settings = self._settings
        memory = settings.memory - forked.reserved_bytes
        at_once = max(
            1, min(len(results), settings.threads, memory // _LEAST_JOB_BYTES, _MOST_JOBS)
        )
        cancelled = threading.Event()
        codecs = _Pool(settings.threads, "codec", cancelled)
        jobs = _Pool(at_once, "job", cancelled)
        fork_minders = _Pool(len(forked.forks) or 1, "fork", cancelled)
        budget = Budget(memory // at_once, settings.threads, jobs=at_once)
        starting = StartingBackend()
        backend, opened = cast("Backend", starting), starting.opened
        workspace = Workspace(
            backend, budget, codecs, cancelled, is_device_starting=lambda: not opened.done()
        )
        if device == "cpu" or not results:
            opened.set_result(open_backend(device, settings.threads))

        def on_a_thread(number: int) -> Future[bool]:
            workspace.stop_if_cancelled()
            result = results[number]
            return jobs.submit(run_task, result, self._request, settings, workspace, self.drafts)

        def in_a_fork(number: int) -> bool:
            # A card may admit only one process, and this one must then be the first to ask.
            opened.result()
            return forked.try_to_run(number) or on_a_thread(number).result()

        running: deque[tuple[Result, Future[bool]]] = deque()
        try:
            for number, result in enumerate(results):
                if number in forked:
                    future = fork_minders.submit(in_a_fork, number)
                else:
                    future = on_a_thread(number)
                running.append((result, future))
                while running and (
                    len(running) == settings.threads * _AHEAD or result is results[-1]
                ):
                    if not opened.done():
                        opened.set_result(open_backend(device, settings.threads))
                    running[0][1].result()
                    workspace.stop_if_cancelled()
                    yield running.popleft()[0]
        except Cancelled:
            raise ResampleError(NO_THREADS) from None
        finally:
            cancelled.set()
            if not opened.done():
                opened.set_exception(Cancelled())
            started = [future for _, future in running if not future.cancel()]
            forked.forks.kill()
            wait(started, _GRACE_SECONDS)
            jobs.shutdown(wait=False, cancel_futures=True)
            fork_minders.shutdown(wait=False)
            codecs.shutdown(wait=False)
