"""Work on the shared pool, none of which outlives the call that lent it buffers."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import Any, Generic, Self, TypeVar

from resample_cli.core.records import record

Item = TypeVar("Item")
Value = TypeVar("Value")


@record
class Resources:
    """The threads and the memory that a reader or a writer may use for its codec."""

    pool: Executor  # All files share it, so a task on it must never wait for another.
    threads: int
    scratch_bytes: int
    own_threads: int = 1  # This is its job's share, where several run at a time.

    def room_for_tasks(self, bytes_each: int) -> int:
        """How many tasks should be in flight: enough to feed the threads, if memory allows."""
        wanted = 1 if isinstance(self.pool, Inline) else 4 * self.threads
        return max(1, min(wanted, self.scratch_bytes // bytes_each))


class Inline(Executor):
    """Does each task at once, for work too small to be worth handing to a thread."""

    def submit(self, work: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        future: Future[Value] = Future()
        future.set_result(work(*args, **kwargs))
        return future


class OrderedQueue(Generic[Value]):
    """Runs a bounded number of tasks at once, and delivers their values in the order given.

    As a context, it ends once every task is delivered or, after an error, none still runs.
    """

    def __init__(
        self, pool: Executor, capacity: int, deliver: Callable[[Value], None] = lambda value: None
    ) -> None:
        self._pool = pool
        self._capacity = capacity
        self._deliver = deliver
        self._pending: deque[Future[Value]] = deque()

    def make_room(self) -> None:
        """Delivering more than this before the next task is submitted would idle the pool."""
        self.drain(keep=self._capacity - 1)

    def submit(self, work: Callable[..., Value], *arguments: Any) -> None:
        self.make_room()
        self._pending.append(self._pool.submit(work, *arguments))

    def drain(self, keep: int = 0) -> None:
        while len(self._pending) > keep:
            self._deliver(self._pending[0].result())
            self._pending.popleft()

    def drain_finished(self) -> None:
        while self._pending and self._pending[0].done():
            self.drain(keep=len(self._pending) - 1)

    def abandon(self) -> None:
        """`deliver` is let go of too, since a method of the queue's owner would make a cycle."""
        wait([future for future in self._pending if not future.cancel()])
        self._pending.clear()
        self._deliver = lambda value: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.drain()
        finally:
            self.abandon()


def share_out(
    work: Callable[[Sequence[Item]], None], items: Sequence[Item], workers: int, pool: Executor
) -> None:
    """Deal the items to that many tasks, or do them here if there is to be only one."""
    workers = max(workers, 1)
    with OrderedQueue[None](pool if workers > 1 else Inline(), workers) as queue:
        for first in range(workers):
            queue.submit(work, items[first::workers])
