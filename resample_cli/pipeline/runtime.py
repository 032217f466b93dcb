"""What one file's work may use."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

from resample_cli.backends.base import Backend
from resample_cli.core.records import record
from resample_cli.formats.base import Resources
from resample_cli.pipeline.buffers import Buffers
from resample_cli.pipeline.tiling import MIB, Budget

_SMALL_FILE_BYTES = 16 * MIB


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
    for_small_files: Runtime | None = None

    @property
    def resources(self) -> Resources:
        return Resources(self.pool, self.budget.threads, self.budget.codec)

    def suited_to(self, nbytes: int) -> Runtime:
        if self.for_small_files is None or nbytes > _SMALL_FILE_BYTES:
            return self
        return replace(self.for_small_files, advance=self.advance)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
