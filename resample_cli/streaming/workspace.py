"""What a job runs with."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import field

from resample_cli.backends.base import Backend
from resample_cli.codecs.parallel import Resources
from resample_cli.core.records import record
from resample_cli.streaming.budget import Budget
from resample_cli.streaming.buffers import Buffers
from resample_cli.streaming.fields import FieldCache


class Cancelled(Exception):
    """The run was interrupted."""


@record
class Workspace:
    """The device, the memory and the threads that a runner lends to a job."""

    backend: Backend
    buffers: Buffers
    budget: Budget
    pool: Executor
    cancelled: threading.Event
    advance: Callable[[float], None] = lambda nbytes: None
    fields: FieldCache = field(default_factory=FieldCache)
    is_device_starting: Callable[[], bool] = lambda: False

    @property
    def resources(self) -> Resources:
        budget = self.budget
        return Resources(self.pool, budget.threads, budget.codec, budget.threads // budget.jobs)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
