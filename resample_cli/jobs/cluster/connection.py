"""Reach a scheduler or start one."""

from __future__ import annotations

import logging
import multiprocessing
import signal
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

import distributed

from resample_cli.core.errors import ResampleError
from resample_cli.requests.settings import LOCAL_CLUSTER

_CONNECT_SECONDS = 3


@contextmanager
def connected(address: str, workers: int) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        # Whatever goes wrong reaches the user as an error of ours, so Dask's log is silenced.
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        is_local = address == LOCAL_CLUSTER
        target = stack.enter_context(_local_cluster(workers)) if is_local else address
        client = _client(target)
        stack.callback(_close, client)
        yield client


def _close(client: distributed.Client) -> None:
    # This times out where the scheduler has stopped answering.
    with suppress(OSError):
        client.close()


def _client(target: distributed.LocalCluster | str) -> distributed.Client:
    # Dask's own timeout ends with the connection, and would wait for ever on a port that is mute.
    waiter = ThreadPoolExecutor(1)
    attempt = waiter.submit(
        distributed.Client, target, timeout=_CONNECT_SECONDS, set_as_default=False
    )
    waiter.shutdown(wait=False)
    try:
        return attempt.result(2 * _CONNECT_SECONDS if isinstance(target, str) else None)
    except (OSError, ValueError):
        raise ResampleError(
            f"no Dask scheduler answers at {target}; start one with `dask scheduler` and "
            "give its address, such as tcp://host:8786, or use --cluster local."
        ) from None


@contextmanager
def _local_cluster(workers: int) -> Iterator[distributed.LocalCluster]:
    nannies: list[distributed.Nanny] = []

    def listed_nanny(*arguments: Any, **options: Any) -> distributed.Nanny:
        """Each minds one worker's process. The cluster lists them only once all have started."""
        nannies.append(distributed.Nanny(*arguments, **options))
        return nannies[-1]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # Starting multiprocessing's helper process unblocks SIGINT, so it must come first.
        resource_tracker.ensure_running()
        # A terminal's Ctrl-C is ours to act on, so the workers inherit a mask that blocks it.
        starter = ThreadPoolExecutor(
            1, initializer=signal.pthread_sigmask, initargs=(signal.SIG_BLOCK, [signal.SIGINT])
        )
        starting = starter.submit(
            distributed.LocalCluster,
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            worker_class=listed_nanny,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        )
        try:
            yield starting.result()
            starting.result().close()
        except BaseException:
            # An orderly close would wait for running tasks, and an interrupt must not.
            _kill_workers(nannies)
            starter.submit(lambda: starting.result().close())
            raise
        finally:
            starter.shutdown(wait=False)


def _kill_workers(nannies: Sequence[distributed.Nanny]) -> None:
    """Any other child process is the caller's own."""
    ours = {nanny.pid for nanny in nannies}
    for nanny in nannies:
        nanny.close_gracefully()  # It would otherwise start another worker.
    workers = [child for child in multiprocessing.active_children() if child.pid in ours]
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.join()  # Its drafts stay locked until it has ended.
