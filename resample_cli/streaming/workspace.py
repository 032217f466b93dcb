"""What a job runs with."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import field

import numpy as np
from numpy.typing import NDArray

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
    budget: Budget
    pool: Executor
    cancelled: threading.Event = field(default_factory=threading.Event)
    advance: Callable[[float], None] = lambda nbytes: None
    buffers: Buffers = field(default_factory=Buffers)
    fields: FieldCache = field(default_factory=FieldCache)
    is_device_starting: Callable[[], bool] = lambda: False

    @property
    def resources(self) -> Resources:
        budget = self.budget
        return Resources(self.pool, budget.threads, budget.codec, budget.threads // budget.jobs)

    def buffers_in_turn(self, role: str, nbytes: int) -> Iterator[NDArray[np.uint8]]:
        return self.buffers.in_turn(self.backend, role, nbytes)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
