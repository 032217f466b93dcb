"""What one file's work may use."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor

from resample_cli.backends.base import Backend
from resample_cli.core.records import record
from resample_cli.formats.base import Resources
from resample_cli.pipeline.buffers import Buffers
from resample_cli.pipeline.tiling import Budget


class Cancelled(Exception):
    """The run was interrupted."""


@record
class Runtime:
    backend: Backend
    buffers: Buffers
    budget: Budget
    pool: Executor
    cancelled: threading.Event
    advance: Callable[[int], None] = lambda nbytes: None

    @property
    def resources(self) -> Resources:
        return Resources(self.pool, self.budget.threads, self.budget.codec)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
