"""A progress bar over a whole batch. Imported only where stderr is a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column

from resample_cli.cli.terminal import bytes_text, printable
from resample_cli.jobs.result import Result

# Tasks further on than this have seldom started, and are left out of the bar.
_LOOK_AHEAD = 1024


class BatchProgress(Progress):
    """Reads the results as they fill in, whenever it is drawn."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.reported = 0
        self.reported_bytes = 0.0
        name = Column(no_wrap=True, overflow="ellipsis", max_width=32)
        super().__init__(
            TextColumn("{task.description}", markup=False, table_column=name),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[rate]}", style="progress.data.speed"),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.add_task("", total=len(results), rate="")

    def get_renderables(self) -> Iterable[RenderableType]:
        running = self.results[self.reported : self.reported + _LOOK_AHEAD]
        for task in self.tasks if running else ():
            shares = sum(result.done_bytes / max(result.total_bytes, 1) for result in running)
            done_bytes = self.reported_bytes + sum(result.done_bytes for result in running)
            count = f"{self.reported + 1}/{len(self.results)} " if len(self.results) > 1 else ""
            self.update(
                task.id,
                completed=self.reported + shares,
                description=count + printable(Path(running[0].task.input).name),
                rate=f"{bytes_text(done_bytes / max(task.elapsed or 0, 0.1))}/s",
            )
        return super().get_renderables()

    @contextmanager
    def aside(self, result: Result) -> Iterator[None]:
        """Clear the bar while a finished task's lines are printed."""
        self.stop()
        self.reported += 1
        self.reported_bytes += result.done_bytes
        yield
        if self.reported < len(self.results):
            self.start()
