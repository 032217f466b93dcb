"""Feed tasks to a cluster through a bounded window, and notice when it can no longer work."""

from __future__ import annotations

import itertools
import pickle
import pkgutil
import queue
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import distributed
from distributed import Client, Future

from resample_cli.core.errors import ResampleError
from resample_cli.jobs.cluster import build

Item = TypeVar("Item")
Value = TypeVar("Value")

_TASKS_PER_THREAD = 4
_LEAST_WINDOW = 16
_POLL_SECONDS = 1
# A nanny takes a few seconds to replace a worker that died.
_GRACE_SECONDS = 10
_WORKER_ANSWER_SECONDS = 3
_SCHEDULER_ANSWER_SECONDS = 60
_BUILD_NAME = f"{build.__name__}:BUILD"
_SCHEDULER_LOST = "the scheduler was lost; start it again, and run the same command to resume."


class _ClusterFault(ResampleError):
    """No further task can be run."""


class Dispatcher:
    """Runs tasks only where this very build of the program is installed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._fault: _ClusterFault | None = None
        self.threads = 0  # This is the sum over the workers, when they were last counted.
        self._counted_at = 0.0
        self._empty_since: float | None = None
        self._has_had_workers = False
        self._count_workers()
        self._check_builds()

    def completed(
        self, function: Callable[[Item], Value], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Value | Exception]]:
        """Each item as it finishes, with its value or its error.

        Only a few for each thread are ever submitted. Once the cluster has failed, every item
        that is left gets that error.
        """
        waiting = iter(items)
        due: list[Item] = []
        running: dict[Future[Any], Item] = {}
        finishing: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        try:
            while self._fault is None:
                window = max(_TASKS_PER_THREAD * self.threads, _LEAST_WINDOW)
                due += itertools.islice(waiting, max(window - len(running), 0))
                while due:
                    future = self._submit(function, due[0])
                    running[future] = due.pop(0)
                    future.add_done_callback(finishing.put)
                if not running:
                    return
                future = self._next_of(finishing)
                value = self._value(future)
                yield running.pop(future), value
        except _ClusterFault as fault:
            self._fault = fault
        finally:
            for future in running:
                future.release()
        for item in itertools.chain(running.values(), due, waiting):
            yield item, self._fault

    def _submit(self, function: Callable[[Item], Value], item: Item) -> Future[Any]:
        # A worker may join at any time. This function is nested so that it travels by value, and
        # it unpacks nothing of ours until it has found the right build there.
        def resample(name: str, ours: str, call: bytes) -> tuple[str, object, Any]:
            address = distributed.get_worker().address
            try:
                theirs = pkgutil.resolve_name(name)
            except Exception:
                return address, None, None
            if theirs != ours:
                return address, theirs, None
            function, item = pickle.loads(call)
            return address, theirs, function(item)

        call = distributed.protocol.pickle.dumps((function, item))
        with _asking_scheduler():
            return self._client.submit(resample, _BUILD_NAME, build.BUILD, call, pure=False)

    def _next_of(self, finishing: queue.SimpleQueue[Future[Any]]) -> Future[Any]:
        while True:
            if time.monotonic() > self._counted_at + _POLL_SECONDS:
                self._count_workers()
            with suppress(queue.Empty):
                return finishing.get(timeout=_POLL_SECONDS)

    def _value(self, future: Future[Any]) -> Any:
        # The wait grows, so that a slow network delivers in the end.
        waits = itertools.count(_POLL_SECONDS, _POLL_SECONDS)
        while True:
            try:
                address, theirs, value = future.result(next(waits))
            except distributed.KilledWorker:
                return ResampleError(
                    "workers keep dying on it; give them more memory, or lower --memory."
                )
            except Exception as error:
                if future.status == "error":
                    return error
                if not isinstance(error, TimeoutError):
                    raise _ClusterFault(_SCHEDULER_LOST) from None
                # The value went with its worker, and another may yet compute it again.
                self._count_workers()
            else:
                self._has_had_workers = True
                _check_build(f"the worker {address}", theirs)
                return value

    def _count_workers(self) -> None:
        """A cluster whose first worker has yet to arrive, as in a queue, is waited for."""
        with _asking_scheduler():
            threads = self._client.nthreads(callback_timeout=_SCHEDULER_ANSWER_SECONDS)
        self.threads, self._counted_at = sum(threads.values()), time.monotonic()
        if self.threads:
            self._has_had_workers, self._empty_since = True, None
        elif self._has_had_workers:
            self._empty_since = self._empty_since or self._counted_at
            if self._counted_at > self._empty_since + _GRACE_SECONDS:
                raise _ClusterFault(
                    "no worker is left; start some, and run the same command to resume."
                )

    def _check_builds(self) -> None:
        client, question = self._client, (pkgutil.resolve_name, _BUILD_NAME)
        try:
            theirs = client.run_on_scheduler(*question, callback_timeout=_SCHEDULER_ANSWER_SECONDS)
        except OSError:
            raise _ClusterFault(_SCHEDULER_LOST) from None
        except Exception as error:
            theirs = error
        _check_build("the scheduler", theirs)
        answers = {}
        # A worker that is too busy to answer is checked by its tasks.
        with suppress(OSError):
            answers = client.run(
                *question, on_error="return", callback_timeout=_WORKER_ANSWER_SECONDS
            )
        for address, theirs in answers.items():
            if not isinstance(theirs, OSError):
                _check_build(f"the worker {address}", theirs)


def _check_build(who: str, theirs: object) -> None:
    if theirs != build.BUILD:
        has = f"version {theirs}" if isinstance(theirs, str) else "none, or an older version"
        raise _ClusterFault(
            f"{who} needs resample {build.BUILD}, but has {has}; "
            "install the same resample-cli[cluster] there as here, and restart it."
        )


@contextmanager
def _asking_scheduler() -> Iterator[None]:
    """A client that has lost its scheduler raises errors of many kinds."""
    try:
        yield
    except Exception:
        raise _ClusterFault(_SCHEDULER_LOST) from None
