"""Run a request over the inputs, and report as results come in."""

import sys
from contextlib import ExitStack, nullcontext

import typer

from resample_cli.cli import preview
from resample_cli.cli.common import Common
from resample_cli.cli.report import report
from resample_cli.cli.terminal import note
from resample_cli.core.errors import ResampleError, UsageError, explain
from resample_cli.jobs.naming import Naming
from resample_cli.jobs.result import Result
from resample_cli.jobs.runner import Runner
from resample_cli.jobs.tasks import find_tasks
from resample_cli.requests.base import Request


def execute(common: Common, request: Request) -> None:
    for flag, path in request.partners.items():
        try:
            request.with_partners({flag: path})
        except (OSError, ResampleError) as error:
            raise UsageError(f"{flag} {path}: {explain(error, path)}") from None
    request = request.with_partners(request.partners)
    naming, settings = Naming.parse(common.output, request), common.settings()
    tasks = find_tasks(common.locations(), naming, request.files, common.stack)
    pictures = preview.picture_paths(common.preview, tasks, settings)
    results = [Result(task) for task in tasks]
    with ExitStack() as stack:
        runner = stack.enter_context(Runner(request, settings, may_fork=True, note=note))
        # The bar has a thread of its own, so it starts only once the runner has forked.
        finished, progress = runner.start(results), None
        if sys.stderr.isatty() and not (common.quiet or common.dry_run):
            from resample_cli.cli.progress import BatchProgress

            progress = stack.enter_context(BatchProgress(results))
        for result in finished:
            if result.task in pictures and not result.error:
                preview.draw(result, pictures[result.task], request, settings, runner.drafts)
            with progress.aside(result) if progress else nullcontext():
                report(result, common.as_json, common.quiet, common.dry_run)
    if any(result.error for result in results):
        raise typer.Exit(1)
