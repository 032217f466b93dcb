"""Build one store on a cluster, shard by shard, resuming where an equal job stopped."""

from __future__ import annotations

import math
import uuid
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError, writing
from resample_cli.formats.base import Level
from resample_cli.formats.disk import files_under
from resample_cli.jobs.cluster.connection import completed
from resample_cli.jobs.cluster.journal import Journal
from resample_cli.jobs.cluster.worker import Assignment, ShardAssignment, run_shard
from resample_cli.jobs.drafts import Draft, Drafts
from resample_cli.jobs.job import Job
from resample_cli.jobs.result import Result
from resample_cli.planning.fingerprint import fingerprint

if TYPE_CHECKING:
    from distributed import Client


def build_store(
    client: Client, job: Job, assignment: Assignment, result: Result, drafts: Drafts
) -> None:
    if job.reader.is_sequential:
        raise ResampleError(
            "workers cannot read parts of a gzipped file; convert it first, as with "
            f"`resample pyramid {result.task.input} --levels 1`, or unzip it."
        )
    job_hash = _job_hash(job, assignment)
    with drafts.begin(job.path, assignment.settings.force) as draft:
        journal = Journal(draft.path, job_hash)
        with writing(job.path):
            if not journal.is_there():
                draft.clear()
                journal.start()
            if finished := journal.finished():
                draft.keep()
            job.output.begin(draft.path)
        template = ShardAssignment(
            assignment, uuid.uuid4().hex, draft.path.absolute(), job_hash, 0, 0, ()
        )
        _run_levels(client, job, template, journal, finished, draft, result)
        with writing(job.path):
            job.output.complete(draft.path)
            journal.path.unlink()
        draft.publish()


def _run_levels(
    client: Client,
    job: Job,
    template: ShardAssignment,
    journal: Journal,
    finished: set[int],
    draft: Draft,
    result: Result,
) -> None:
    if finished:
        result.warn(f"it resumed {draft.path}, where {len(finished):,} shards were finished.")
    devices = set()
    with journal.appending() as entries:
        for level, image in enumerate(job.images):
            watch = None
            shards = _due_shards(job, replace(template, level=level), finished, result)
            for shard, report in completed(client, run_shard, shards):
                if isinstance(report, ResampleError):
                    raise report
                with writing(job.path):
                    entries.write(journal.entry(shard.number))
                draft.keep()
                result.advance(boxes.size_of(shard.box) * image.dtype.itemsize)
                devices.add(report.device)
                result.device = ",".join(sorted(devices))
                for warning in report.warnings:
                    result.warn(warning)
                watch = watch or report.watch
                watch.merge(report.watch)
            # Labels in shards of an earlier run were not seen, and would seem to have vanished.
            if watch and not finished:
                watch.report(result.warn)


def _due_shards(
    job: Job, template: ShardAssignment, finished: set[int], result: Result
) -> Iterator[ShardAssignment]:
    *finer, level = job.output.levels[: template.level + 1]
    first = sum(math.prod(boxes.block_counts(each.image.shape, _shard(each))) for each in finer)
    for number, box in enumerate(boxes.cut(boxes.whole(level.image.shape), _shard(level)), first):
        if number in finished:
            result.advance(boxes.size_of(box) * level.image.dtype.itemsize)
        else:
            yield replace(template, number=number, box=box)


def _shard(level: Level) -> tuple[int, ...]:
    return level.block or level.image.shape


def _job_hash(job: Job, assignment: Assignment) -> str:
    """All that decides the stored bytes: this program, the input as it is now, and the plans."""
    # These settings say how the work is shared out or begun, and may change between two tries.
    settings = replace(
        assignment.settings, threads=0, memory=0, cluster=None, force=False, skip_existing=False
    )
    inputs = (assignment.task, job.reader.image, [_stamp(path) for path in job.reader.files])
    return fingerprint((version("resample-cli"), inputs, job.plans, job.output.levels, settings))


def _stamp(path: Path) -> tuple[int, int]:
    """Changes with the size or the time of a file, or of any file in a store."""
    sizes = times = 0
    for status in map(Path.stat, files_under([path])):
        sizes, times = sizes + status.st_size, times + status.st_mtime_ns
    return sizes, times
