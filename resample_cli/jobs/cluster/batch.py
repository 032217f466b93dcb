"""Run tasks on a cluster. Results leave in order, as from a local batch."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace

from resample_cli.core.errors import writing
from resample_cli.formats.table import names_a_store
from resample_cli.jobs.cluster.connection import connected
from resample_cli.jobs.cluster.dispatch import Dispatcher
from resample_cli.jobs.cluster.store import build_store
from resample_cli.jobs.cluster.worker import Assignment, run_file
from resample_cli.jobs.drafts import Drafts
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import is_due, planned, timed
from resample_cli.requests.base import Request
from resample_cli.requests.settings import LOCAL_CLUSTER, Settings


def run_on_cluster(
    results: Sequence[Result],
    request: Request,
    settings: Settings,
    drafts: Drafts,
    note: Callable[[str], None],
) -> Generator[Result, None, None]:
    """For `local`, the threads and the memory are shared out among one-thread workers."""
    address, workers = settings.cluster, settings.threads
    assert address is not None
    if address == LOCAL_CLUSTER:
        settings = replace(settings, threads=1, memory=settings.memory // workers)
    submitted: dict[int, Result] = {}
    try:
        with connected(address, workers) as client:
            dispatcher = Dispatcher(client)
            if not dispatcher.threads:
                note(f"Waiting for a worker: start one with `dask worker {address}`.")
            for is_store, group in itertools.groupby(results, _makes_store):
                if is_store:
                    yield from (
                        _run_store(dispatcher, each, request, settings, drafts) for each in group
                    )
                else:
                    yield from _run_files(
                        dispatcher, list(group), request, settings, drafts, submitted
                    )
    finally:
        _clear_drafts(submitted.values(), drafts)


def _makes_store(result: Result) -> bool:
    return result.task.output is not None and names_a_store(result.task.output)


def _run_store(
    dispatcher: Dispatcher, result: Result, request: Request, settings: Settings, drafts: Drafts
) -> Result:
    with timed(result):
        if is_due(result, settings):
            with planned(result, request, settings) as job:
                assignment = Assignment(result.task.absolute(), request, settings)
                build_store(dispatcher, job, assignment, result, drafts)
    return result


def _run_files(
    dispatcher: Dispatcher,
    results: list[Result],
    request: Request,
    settings: Settings,
    drafts: Drafts,
    submitted: dict[int, Result],
) -> Iterator[Result]:
    unreported, done = deque(results), set()
    # What is in the way is judged here, once: a task that is run again after its worker died
    # may find its own output.
    replacing = replace(settings, force=True, skip_existing=False)

    def assignments() -> Iterator[Assignment]:
        for result in results:
            with result.catching():
                if is_due(result, settings):
                    assert result.task.output is not None
                    # The client makes the folders, so that it can take them back.
                    with writing(result.task.output):
                        drafts.make_folders(result.task.output.parent)
                    assignment = Assignment(result.task.absolute(), request, replacing)
                    submitted[id(assignment)] = result
                    yield assignment
                    continue
            done.add(id(result))

    for assignment, remote in dispatcher.completed(run_file, assignments()):
        result = submitted.pop(id(assignment))
        if isinstance(remote, Exception):
            _clear_drafts([result], drafts)
            with result.catching():
                raise remote
        else:
            result.take_over(remote)
        done.add(id(result))
        while unreported and id(unreported[0]) in done:
            yield unreported.popleft()
    yield from unreported


def _clear_drafts(unfinished: Iterable[Result], drafts: Drafts) -> None:
    """A worker that was killed could not clean up after itself."""
    for result in unfinished:
        if result.task.output is not None:
            drafts.remove_abandoned(result.task.output)
