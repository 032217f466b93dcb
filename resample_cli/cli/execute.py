"""Run a request over the inputs, and report as results come in."""

import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, nullcontext

import typer

from resample_cli.cli import preview
from resample_cli.cli.common import Common
from resample_cli.cli.report import report
from resample_cli.cli.terminal import note
from resample_cli.core.errors import UsageError
from resample_cli.pipeline.batch import run_batch
from resample_cli.pipeline.recipe import Request
from resample_cli.pipeline.result import Result
from resample_cli.pipeline.settings import Settings
from resample_cli.pipeline.tasks import Naming, Task, batch_tasks, stack_task


def execute(common: Common, request: Request, naming: Naming, kept: Sequence[str] = ()) -> None:
    """`kept` are files that options name, which no output may replace."""
    settings = common.settings()
    tasks = _tasks(common, naming, kept)
    pictures = preview.picture_paths(common.preview, tasks, settings)
    results = [Result(task) for task in tasks]
    with ExitStack() as stack:
        progress = None
        if sys.stderr.isatty() and not (common.quiet or common.dry_run):
            from resample_cli.cli.progress import BatchProgress

            progress = stack.enter_context(BatchProgress(results))
        for result in stack.enter_context(closing(_run(common, results, request, settings))):
            if result.task in pictures and not result.error:
                preview.draw(result, pictures[result.task], request, settings)
            with progress.aside(result) if progress else nullcontext():
                report(result, common.as_json, common.quiet, common.dry_run)
    if any(result.error for result in results):
        raise typer.Exit(1)


def _tasks(common: Common, naming: Naming, kept: Sequence[str]) -> list[Task]:
    locations = common.locations()
    if not locations:
        return []
    tasks = (stack_task if common.stack else batch_tasks)(locations, naming, kept)
    if naming.is_one_file and len(tasks) > 1 and not common.stack:
        raise UsageError(
            f"-o {naming.pattern} is one output for {len(tasks)} inputs; give a folder/ or a "
            "pattern, or --stack if they are slices."
        )
    return tasks


def _run(
    common: Common, results: Sequence[Result], request: Request, settings: Settings
) -> Generator[Result, None, None]:
    if common.cluster is None or common.dry_run:
        return run_batch(results, request, settings)
    from resample_cli.pipeline.cluster.batch import run_on_cluster

    return run_on_cluster(results, request, settings, common.cluster, note)
