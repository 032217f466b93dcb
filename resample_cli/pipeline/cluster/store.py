"""Build one OME-Zarr store on a cluster, shard by shard, resuming where an equal job stopped."""

from __future__ import annotations

import math
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dask.tokenize import tokenize

from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.pipeline.cluster.connection import completed
from resample_cli.pipeline.cluster.journal import Journal
from resample_cli.pipeline.cluster.worker import Order, ShardOrder, run_shard
from resample_cli.pipeline.job import StoreJob
from resample_cli.pipeline.publishing import Draft, writing
from resample_cli.pipeline.result import Result

if TYPE_CHECKING:
    from distributed import Client


def build_store(client: Client, job: StoreJob, order: Order, result: Result) -> None:
    if job.reader.is_sequential:
        raise ResampleError(
            "workers cannot read parts of a gzipped file; convert it first, as with "
            f"`resample pyramid {result.task.input} --levels 1`, or unzip it."
        )
    fingerprint = _fingerprint(job, order)
    with Draft(job.path, order.settings.force) as draft:
        journal = Journal(draft.path, fingerprint)
        with writing(job.path):
            if not journal.is_there():
                draft.clear()
                journal.start()
            if finished := journal.finished():
                draft.keep()
            job.output.create_arrays(draft.path)
        template = ShardOrder(order, uuid.uuid4().hex, draft.path.absolute(), fingerprint, 0, 0, ())
        _run_levels(client, job, template, journal, finished, draft, result)
        with writing(job.path):
            job.output.write_metadata(draft.path)
            journal.path.unlink()
        draft.publish()


def _run_levels(
    client: Client,
    job: StoreJob,
    template: ShardOrder,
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
    job: StoreJob, template: ShardOrder, finished: set[int], result: Result
) -> Iterator[ShardOrder]:
    *finer, level = job.output.levels[: template.level + 1]
    first = sum(math.prod(boxes.block_counts(each.image.shape, each.block)) for each in finer)
    for number, box in enumerate(boxes.cut(boxes.whole(level.image.shape), level.block), first):
        if number in finished:
            result.advance(boxes.size_of(box) * level.image.dtype.itemsize)
        else:
            yield replace(template, number=number, box=box)


def _fingerprint(job: StoreJob, order: Order) -> str:
    """All that decides the stored bytes: the input as it is now, and the plan."""
    settings = order.settings
    plans = [
        (recipe.build, recipe.index_maps, recipe.source_axes, recipe.covered, recipe.fill)
        for recipe in job.recipes
    ]
    levels = [level.metadata() for level in job.output.levels]
    inputs = (order.task.input, order.task.slices, [_stamp(path) for path in job.reader.files])
    return str(tokenize(inputs, plans, levels, settings.reading, settings.dtype, settings.device))


def _stamp(path: Path) -> tuple[int, int]:
    """Changes with the size or the time of a file, or of any file in a store."""
    sizes = times = 0
    for part in path.rglob("*") if path.is_dir() else [path]:
        status = part.stat()
        sizes, times = sizes + status.st_size, times + status.st_mtime_ns
    return sizes, times
