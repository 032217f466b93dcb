"""Build one store on a cluster, shard by shard, resuming where an equal job stopped."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError, writing
from resample_cli.formats.disk import files_under
from resample_cli.formats.stores import StoreReader
from resample_cli.formats.table import is_url
from resample_cli.jobs.cluster import build, resuming
from resample_cli.jobs.cluster.dispatch import Dispatcher
from resample_cli.jobs.cluster.journal import Journal
from resample_cli.jobs.cluster.worker import Assignment, ShardAssignment, run_shard, workspace_for
from resample_cli.jobs.drafts import Draft, Drafts
from resample_cli.jobs.job import Job
from resample_cli.jobs.result import Result
from resample_cli.planning.fingerprint import fingerprint


def build_store(
    dispatcher: Dispatcher, job: Job, assignment: Assignment, result: Result, drafts: Drafts
) -> None:
    if job.reader.is_sequential:
        raise ResampleError(
            "workers cannot read parts of a gzipped file; convert it first, as with "
            f"`resample pyramid {result.task.input} --levels 1`, or unzip it."
        )
    run = uuid.uuid4().hex
    with drafts.begin(job.path, assignment.settings.force) as draft:
        here = replace(assignment.settings, device="cpu")
        job.measure(workspace_for(here), job.path.parent)
        journal = Journal(draft.path.absolute(), _job_hash(job, assignment, run), run)
        stamps = _take_over(job, draft, journal)
        if stamps:
            result.warn(f"it resumed {draft.path}, where {len(stamps):,} shards were finished.")
        _run_levels(dispatcher, job, assignment, journal, stamps, draft, result)
        with writing(job.path):
            if len(resuming.intact_shards(job, draft.path, stamps)) < len(stamps):
                raise ResampleError(
                    f"finished shards in {draft.path} were removed or changed meanwhile; "
                    "run the same command to make them again."
                )
            job.output.complete(draft.path)
            journal.path.unlink()
        draft.publish()


def _take_over(job: Job, draft: Draft, journal: Journal) -> dict[int, str]:
    """Leave in the draft only the shards that can be trusted, and give the stamp of each."""
    if earlier := journal.left_by_earlier_runs():
        draft.keep()
    kept = resuming.worth_keeping(job, draft.path, earlier)
    stamps = {shard.number: shard.stamp for shard in kept}
    with writing(job.path):
        if not kept:
            draft.clear()
        journal.start(kept)
        if kept:
            resuming.remove_other_shards(job, draft.path, stamps)
        job.output.begin(draft.path)
    return stamps


def _run_levels(
    dispatcher: Dispatcher,
    job: Job,
    assignment: Assignment,
    journal: Journal,
    stamps: dict[int, str],
    draft: Draft,
    result: Result,
) -> None:
    """Each shard's stamp is added to `stamps`."""
    values = tuple(plan.values for plan in job.plans)

    def count_as_done(shard: resuming.Shard) -> None:
        result.advance(boxes.size_of(shard.box) * job.images[shard.level].dtype.itemsize)

    def due(level: int) -> Iterator[ShardAssignment]:
        for shard in resuming.shards_of(job, level):
            if shard.number in stamps:
                count_as_done(shard)
            else:
                yield ShardAssignment(assignment, journal, shard, values)

    is_resumed, devices = bool(stamps), set()
    for level in range(len(job.images)):
        watch, doubts = None, None
        for task, report in dispatcher.completed(run_shard, due(level)):
            if isinstance(report, Exception):
                raise report
            with writing(job.path):
                journal.add(report.finished)
            stamps[task.shard.number] = report.finished.stamp
            draft.keep()
            count_as_done(task.shard)
            devices.add(report.device)
            result.device = ",".join(sorted(devices))
            for warning in report.warnings:
                result.warn(warning)
            # What a reader says of the whole input holds only if every part bears it out.
            doubts = report.doubts if doubts is None else doubts & report.doubts
            watch = watch or report.watch
            watch.merge(report.watch)
        # The shards of an earlier run were not seen, so their labels would seem to have vanished.
        if watch and not is_resumed:
            watch.report(result.warn)
            for doubt in sorted(doubts or ()):
                result.warn(doubt)


def _job_hash(job: Job, assignment: Assignment, run: str) -> str:
    """All that decides the stored bytes: this program, the input as it is now, and the plans."""
    # These settings say how the work is shared out or begun, and may change between two tries.
    settings = replace(
        assignment.settings, threads=0, memory=0, cluster=None, force=False, skip_existing=False
    )
    task = assignment.task
    # A store's receipts cover the files that were read, and listing all of them may take hours.
    files = () if isinstance(job.reader, StoreReader) else job.reader.files
    inputs = [task, job.reader.image, [_stamp(path) for path in files]]
    if any(map(is_url, (task.input, *task.slices))) and not isinstance(job.reader, StoreReader):
        # Nothing would tell whether this input has changed, so no other run has the same job.
        inputs.append(run)
    return fingerprint((build.BUILD, inputs, job.plans, job.output.levels, settings))


def _stamp(path: Path) -> tuple[int, int]:
    """Changes with the size or the time of a file, or of any file in a store."""
    sizes = times = 0
    for status in map(Path.stat, files_under([path])):
        sizes, times = sizes + status.st_size, times + status.st_mtime_ns
    return sizes, times
