"""Run a request over the inputs, and report as results come in."""

import sys
from contextlib import ExitStack, nullcontext

import typer

from resample_cli.cli.common import Common
from resample_cli.cli.report import report, tally
from resample_cli.cli.terminal import note
from resample_cli.jobs.naming import Naming
from resample_cli.jobs.pairing import find_tasks
from resample_cli.jobs.partners import with_shared_partners
from resample_cli.jobs.result import Result
from resample_cli.jobs.runner import Runner
from resample_cli.preview import files as previews
from resample_cli.requests.base import Request


def execute(common: Common, request: Request) -> None:
    naming, settings = Naming.parse(common.output, request), common.settings()
    request = with_shared_partners(request)
    tasks = find_tasks(
        common.source.locations(),
        common.source.search(),
        naming,
        request,
        is_stack=common.source.stack,
        copies_sidecars=common.sidecars,
        skips_existing=settings.skip_existing,
        preview=common.preview,
    )
    pictures = previews.picture_paths(common.preview, tasks, request, settings)
    results = [Result(task) for task in tasks]
    with ExitStack() as stack:
        runner = stack.enter_context(Runner(request, settings, may_fork=True, note=note))
        # The bar has a thread of its own, so it starts only once the runner has forked.
        finished, progress = runner.start(results), None
        if sys.stderr.isatty() and not (common.quiet or common.dry_run):
            from resample_cli.cli.progress import BatchProgress

            # Even a bar that fails to start has hidden the cursor, and must be stopped.
            progress = stack.push(BatchProgress(results))
            progress.start()
        for result in finished:
            if result.task in pictures and not result.error:
                previews.draw(result, pictures[result.task], request, settings, runner.drafts)
            with progress.aside(result) if progress else nullcontext():
                report(result, request, common.as_json, common.quiet, common.dry_run)
    if any(result.error for result in results):
        # On a screen, a long batch's errors have scrolled away by now.
        if len(results) > 1 and sys.stderr.isatty():
            note(tally(results, common.dry_run))
        raise typer.Exit(1)
