"""What a format of stores provides besides, so that a job can be stopped and resumed."""

from pathlib import Path
from typing import Protocol, runtime_checkable

from resample_cli.core.boxes import Box

# Each file that a reader asked for, with a text that changes when the file does. That is None
# where a server gives nothing to tell by.
Receipts = dict[str, str | None]


@runtime_checkable
class StoreReader(Protocol):
    """A `Reader` whose files may be too many to list, or lie on a server."""

    def new_receipts(self) -> Receipts:
        """Later reads fill these in, until the next call."""

    def is_unchanged(self, receipts: Receipts) -> bool:
        """Whether each of those files is known to be as it was."""


class StoreOutput(Protocol):
    """An `Output` whose blocks lie in files of their own."""

    def block_files(self, path: Path, level: int, block: Box) -> list[Path]:
        """Where the block is stored. A file that would hold only zeros is not written."""
