"""Runs a task for each chunk on the shared pool, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

from resample_cli.formats.base import Resources

Result = TypeVar("Result")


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
