"""The record, inside a partial store, of whose it is and which shards are finished."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

_NAME = ".resample-job"
_ENTRY = np.dtype("<u8")


class Journal:
    """The job's fingerprint, then one entry for each finished shard: its number in the job."""

    def __init__(self, store: Path, fingerprint: str) -> None:
        self.path = store / _NAME
        self.header = f"{fingerprint}\n".encode()

    def is_there(self) -> bool:
        try:
            with self.path.open("rb") as file:
                return file.read(len(self.header)) == self.header
        except FileNotFoundError:
            return False

    def start(self) -> None:
        self.path.write_bytes(self.header)

    def finished(self) -> set[int]:
        entries = self.path.read_bytes()[len(self.header) :]
        return set(np.frombuffer(entries, _ENTRY, len(entries) // _ENTRY.itemsize).tolist())

    @contextmanager
    def appending(self) -> Iterator[BinaryIO]:
        size = self.path.stat().st_size
        # A killed client may have left half an entry.
        os.truncate(self.path, size - (size - len(self.header)) % _ENTRY.itemsize)
        with self.path.open("ab", buffering=0) as file:
            yield file

    @staticmethod
    def entry(number: int) -> bytes:
        return np.array(number, _ENTRY).tobytes()
