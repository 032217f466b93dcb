"""Run tasks on a cluster. Results leave in order, as from a local batch."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from resample_cli.core.errors import ResampleError
from resample_cli.formats import is_url
from resample_cli.pipeline import publishing
from resample_cli.pipeline.cluster.connection import completed, connected
from resample_cli.pipeline.cluster.store import build_store
from resample_cli.pipeline.cluster.worker import Order, run_file
from resample_cli.pipeline.job import StoreJob
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.running import is_due, planned, timed
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.tasks import Task

if TYPE_CHECKING:
    from distributed import Client


def run_on_cluster(
    results: Sequence[Result],
    request: Request,
    settings: Settings,
    address: str,
    note: Callable[[str], None],
) -> Generator[Result, None, None]:
    """For `local`, the threads and the memory are shared out among one-thread workers."""
    workers = settings.threads
    if address == "local":
        settings = replace(settings, threads=1, memory=settings.memory // workers)
    submitted: dict[int, Result] = {}
    try:
        with connected(address, workers) as client:
            if not client.nthreads():
                note(f"Waiting for a worker: start one with `dask worker {address}`.")
            for is_store, group in itertools.groupby(results, _makes_store):
                if is_store:
                    yield from (_run_store(client, each, request, settings) for each in group)
                else:
                    yield from _run_files(client, list(group), request, settings, submitted)
    finally:
        _clear_drafts(submitted.values())
        publishing.clean_up()


def _makes_store(result: Result) -> bool:
    return result.task.output is not None and publishing.is_store_name(result.task.output)


def _run_store(client: Client, result: Result, request: Request, settings: Settings) -> Result:
    with timed(result):
        if is_due(result, settings):
            with planned(result, request, settings) as job:
                assert isinstance(job, StoreJob)
                build_store(client, job, Order(_absolute(result.task), request, settings), result)
    return result


def _run_files(
    client: Client,
    results: list[Result],
    request: Request,
    settings: Settings,
    submitted: dict[int, Result],
) -> Iterator[Result]:
    unreported, done = deque(results), set()
    # What is in the way is judged here, once: a task that is run again after its worker died
    # may find its own output.
    replacing = replace(settings, force=True, skip_existing=False)

    def orders() -> Iterator[Order]:
        for result in results:
            with result.catching():
                if is_due(result, settings):
                    assert result.task.output is not None
                    with publishing.writing(result.task.output):  # here, to be taken back here
                        publishing.make_folders(result.task.output.parent)
                    order = Order(_absolute(result.task), request, replacing)
                    submitted[id(order)] = result
                    yield order
                    continue
            done.add(id(result))

    for order, remote in completed(client, run_file, orders()):
        result = submitted.pop(id(order))
        if isinstance(remote, ResampleError):
            _clear_drafts([result])
            with result.catching():
                raise remote
        else:
            vars(result).update(vars(remote), task=result.task)
        done.add(id(result))
        while unreported and id(unreported[0]) in done:
            yield unreported.popleft()
    yield from unreported


def _clear_drafts(unfinished: Iterable[Result]) -> None:
    """Killed workers cannot clean up. A draft that a living one holds is locked, and stays."""
    for result in unfinished:
        if result.task.output is not None:
            with suppress(ResampleError), publishing.Draft(result.task.output, replaces=False):
                pass


def _absolute(task: Task) -> Task:
    """Workers have a working folder of their own."""

    def located(path: str) -> str:
        return path if is_url(path) else str(Path(path).absolute())

    output = task.output and task.output.absolute()
    return Task(located(task.input), output, tuple(map(located, task.slices)), task.error)
