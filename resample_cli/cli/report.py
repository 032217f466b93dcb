"""Tell what became of each input."""

from collections import Counter
from collections.abc import Sequence

from resample_cli.cli import terminal
from resample_cli.jobs.grid_report import grid_text, shapes_text
from resample_cli.jobs.result import Result
from resample_cli.requests.base import Request

_MOST_NAMED = 20


def report(result: Result, request: Request, as_json: bool, quiet: bool, dry_run: bool) -> None:
    report_faults(result, quiet)
    if not (result.error or quiet):
        terminal.note(f"{result.task.input} -> {result.task.output}: {_summary(result, dry_run)}")
        for number, line in enumerate(result.chain if dry_run else (), 1):
            terminal.note(f"  {number}. {line}")
    if as_json:
        terminal.emit_json(result.record(request.makes_levels))
    elif not result.error:
        terminal.emit(str(result.task.output))


def report_faults(result: Result, quiet: bool = False) -> None:
    for warning in () if quiet else result.warnings:
        terminal.say("warning", f"{result.task.input}: {warning}")
    if result.error:
        terminal.say("error", f"{result.task.input}: {result.error}")


def tally(results: Sequence[Result], dry_run: bool) -> str:
    """The closing line of a batch in which some failed."""
    counts = Counter(result.status for result in results)
    failed = [result.task.input for result in results if result.error]
    more = f" and {len(failed) - _MOST_NAMED:,} more" if failed[_MOST_NAMED:] else ""
    return (
        f"{counts['ok']:,} {'planned' if dry_run else 'done'}, {counts['skipped']:,} skipped, "
        f"{len(failed):,} failed: {', '.join(failed[:_MOST_NAMED])}{more}"
    )


def _summary(result: Result, dry_run: bool) -> str:
    if result.source is None or result.image is None:
        return "skipped, as it exists"
    parts = [
        f"{grid_text(result.source)} -> {grid_text(result.image)}",
        result.image.dtype.name,
        f"{result.method} on {result.device}",
    ]
    if result.levels[1:]:
        parts.append(f"{len(result.levels)} levels ({shapes_text(result.levels)})")
    if result.task.sidecars:
        parts.append("with " + " ".join(each.copy.suffix for each in result.task.sidecars))
    if dry_run:
        tiles = f"{result.tiles:,} tile{'s' * (result.tiles != 1)}"
        parts.append(f"{terminal.bytes_text(result.total_bytes)} of voxels in {tiles} (dry run)")
    else:
        parts.append(f"{result.seconds:.2f} s")
    return ", ".join(parts)
