"""The progress of a call's tasks, for its `progress` callback."""

import threading
from collections.abc import Callable, Sequence

from resample_cli.jobs.result import Result


class ProgressRelay:
    """Hands the caller the share that is done, one call at a time, from the job's threads."""

    def __init__(
        self, results: Sequence[Result], callback: Callable[[float], object] | None
    ) -> None:
        self._callback, self._lock = callback, threading.Lock()
        self._count, self._done = len(results), 0.0
        self._error: BaseException | None = None
        for result in results if callback else ():
            result.on_advance = self._advance

    def _advance(self, share: float) -> None:
        with self._lock:
            self.raise_any_error()
            self._done = min(self._done + share / self._count, 1.0)
            try:
                self._callback and self._callback(self._done)
            except BaseException as error:
                self._error = error
                raise

    def finish(self) -> None:
        if self._callback:
            self._callback(1.0)

    def raise_any_error(self) -> None:
        """One of the callback's own ends the job, and is then the call's."""
        if self._error is not None:
            raise self._error
