"""Work on the shared pool, none of which outlives the call that borrowed its buffers."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import Any, TypeVar

from resample_cli.formats.base import Resources

Item = TypeVar("Item")
Result = TypeVar("Result")


class Inline(Executor):
    """Does each task at once, for work too small to be worth handing to a thread."""

    def submit(self, work: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(work(*args, **kwargs))
        return future


def share_out(
    work: Callable[[Sequence[Item]], None], items: Sequence[Item], workers: int, pool: Executor
) -> None:
    """Deal the items to that many tasks, or do them here if there is to be only one."""
    if workers <= 1:
        work(items)
        return
    tasks = [pool.submit(work, items[i::workers]) for i in range(workers)]
    wait(tasks)
    for task in tasks:
        task.result()


def in_order(
    tasks: Iterable[Callable[[], Result]], chunk_bytes: int, resources: Resources
) -> Generator[Result, None, None]:
    """The tasks' results. Once this ends or is closed, none of them is still running."""
    # A task holds its chunk twice: plain and compressed.
    window = max(1, min(3 * resources.threads, resources.scratch_bytes // (2 * chunk_bytes)))
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(resources.pool.submit(task))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])
