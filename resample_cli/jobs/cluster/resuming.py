"""Which of an earlier run's shards can be kept. A missing one would pass for background."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Level, Reader
from resample_cli.formats.stores import Receipts, StoreOutput, StoreReader
from resample_cli.jobs.cluster.journal import FinishedShard
from resample_cli.jobs.job import Job
from resample_cli.planning.fingerprint import fingerprint

_TAIL_BYTES = 32


class Shard(NamedTuple):
    """One task's part of a store."""

    number: int  # The shards of all levels are counted in one sequence.
    level: int
    box: Box

    def files(self, job: Job, draft: Path) -> list[Path]:
        return cast("StoreOutput", job.output).block_files(draft, self.level, self.box)

    def stamp(self, job: Job, draft: Path) -> str:
        """It changes when one of the shard's files is removed, cut or replaced."""
        return fingerprint((self.number, [_size_and_tail(f) for f in self.files(job, draft)]))[:16]


def _size_and_tail(path: Path) -> tuple[int, str] | None:
    """A shard ends in a checksum. Its time would not do, since a copy has another."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _TAIL_BYTES))
        return size, file.read().hex()
    return None


def shards_of(job: Job, level: int) -> Iterator[Shard]:
    *finer, own = job.output.levels[: level + 1]
    first = sum(math.prod(boxes.block_counts(each.image.shape, _block(each))) for each in finer)
    for number, box in enumerate(boxes.cut(boxes.whole(own.image.shape), _block(own)), first):
        yield Shard(number, level, box)


def _block(level: Level) -> tuple[int, ...]:
    return level.block or level.image.shape


def intact_shards(job: Job, draft: Path, stamps: dict[int, str]) -> set[int]:
    """Those that are still as they were written, up to the first level that lacks one.

    A coarser level may have been made from the gap.
    """
    intact = set()
    for level in range(len(job.images)):
        is_whole = True
        for shard in shards_of(job, level):
            if shard.number in stamps and stamps[shard.number] == shard.stamp(job, draft):
                intact.add(shard.number)
            else:
                is_whole = False
        if not is_whole:
            break
    return intact


def worth_keeping(job: Job, draft: Path, earlier: list[FinishedShard]) -> list[FinishedShard]:
    if not (earlier and _is_input_unchanged(job.reader, earlier)):
        return []
    intact = intact_shards(job, draft, {shard.number: shard.stamp for shard in earlier})
    return [shard for shard in earlier if shard.number in intact]


def _is_input_unchanged(reader: Reader, earlier: list[FinishedShard]) -> bool:
    receipts: Receipts = {}
    for shard in earlier:
        if any(receipts.setdefault(key, stamp) != stamp for key, stamp in shard.receipts.items()):
            return False
    return not isinstance(reader, StoreReader) or reader.is_unchanged(receipts)


def remove_other_shards(job: Job, draft: Path, kept: Collection[int]) -> None:
    """Nothing vouches for them, and a shard that turns out blank would not replace its file."""
    for level in range(len(job.images)):
        for shard in shards_of(job, level):
            if shard.number not in kept:
                for file in shard.files(job, draft):
                    file.unlink(missing_ok=True)
