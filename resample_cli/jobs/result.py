"""What became of one task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from resample_cli.core.errors import explain
from resample_cli.formats.image import Image
from resample_cli.jobs.grid_report import grid_fields
from resample_cli.jobs.tasks import Task


@dataclass
class Result:
    """What became of one task. It is filled in while the task runs."""

    task: Task
    status: Literal["ok", "skipped", "failed"] = "ok"
    source: Image | None = None
    image: Image | None = None  # This is the output's.
    method: str | None = None
    device: str | None = None
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    # The sidecars that are worked out and not yet written.
    due_sidecars: dict[Path, bytes] = field(default_factory=dict)
    levels: list[list[int]] = field(default_factory=list)  # This is the shape of each.
    chain: tuple[str, ...] = ()  # It has a line for each transform.
    tiles: int = 0
    # These count all levels, before compression. The progress bar reads them while the task runs.
    total_bytes: int = 0
    done_bytes: float = 0
    on_advance: Callable[[float], None] | None = None  # It is told each further share of the task.

    def __post_init__(self) -> None:
        self.warnings += self.task.warnings

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def advance(self, nbytes: float) -> None:
        self.done_bytes += nbytes
        if self.on_advance:
            self.on_advance(nbytes / max(self.total_bytes, 1))

    def describe(self, source: Image | None, image: Image | None) -> None:
        # A format's own metadata would outlive its file, and may not cross to another process.
        self.source, self.image = (i and replace(i, metadata=None) for i in (source, image))

    def take_over(self, other: Result) -> None:
        """Adopt what another process filled in, except for its spelling of the paths."""
        vars(self).update(vars(other), task=self.task)

    def record(self, has_levels: bool) -> dict[str, Any]:
        """The keys of `--json`."""
        return {
            "input": self.task.input,
            "output": self.task.output and str(self.task.output),
            "status": self.status,
            **grid_fields(None if self.error else self.image),
            "method": self.method,
            **({"levels": None if self.error else self.levels or None} if has_levels else {}),
            "device": self.device,
            "seconds": round(self.seconds, 4),
            "warnings": self.warnings,
            "error": self.error and f"{self.task.input}: {self.error}",
        }

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Any fault fails this task alone."""
        try:
            yield
        except Exception as error:
            self.status, self.error = "failed", explain(error, self.task.input)
            # The job's own warnings speak of an output that does not exist.
            self.warnings[:] = self.task.warnings
