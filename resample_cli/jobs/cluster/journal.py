"""The record, inside a partial store, of whose it is and which shards are finished."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from resample_cli.core.records import record
from resample_cli.formats.stores import Receipts

_NAME = ".resample-job"


class FinishedShard(NamedTuple):
    """What a later run needs in order to tell whether a shard still holds."""

    number: int  # The shards of all levels are counted in one sequence.
    stamp: str  # This is of the files that it was written to.
    receipts: Receipts  # These are of the input's files that it was made from.

    def line(self) -> bytes:
        return f"{json.dumps(self)}\n".encode()


@record
class Journal:
    """A line that names the job and its present run, and then one for each finished shard."""

    store: Path
    fingerprint: str
    run: str

    @property
    def path(self) -> Path:
        return self.store / _NAME

    @property
    def _header(self) -> bytes:
        return f"{self.fingerprint} {self.run}\n".encode()

    def is_ours(self) -> bool:
        """False once another run has taken the store over."""
        try:
            with self.path.open("rb") as file:
                return file.readline() == self._header
        except FileNotFoundError:
            return False

    def left_by_earlier_runs(self) -> list[FinishedShard]:
        """Nothing, unless the journal there is sound and of the same job."""
        try:
            with self.path.open("rb") as file:
                if not file.readline().startswith(f"{self.fingerprint} ".encode()):
                    return []
                # A killed client may have left half a line.
                entries = (json.loads(line) for line in file if line.endswith(b"\n"))
                return [FinishedShard(int(n), stamp, dict(read)) for n, stamp, read in entries]
        except (OSError, ValueError, TypeError):
            return []

    def start(self, finished: Iterable[FinishedShard]) -> None:
        fresh = self.path.with_suffix(".new")
        with fresh.open("wb") as file:
            file.write(self._header)
            file.writelines(shard.line() for shard in finished)
        fresh.replace(self.path)

    def add(self, shard: FinishedShard) -> None:
        with self.path.open("ab") as file:
            file.write(shard.line())
