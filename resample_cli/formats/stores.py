"""What a format of stores provides besides, so that jobs can be resumed and labels attached."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from resample_cli.core.boxes import Box
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image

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


class Host(NamedTuple):
    """An image that labels are attached to."""

    levels: tuple[Image, ...]  # The finest comes first.
    version: str  # Its labels are written with this as `WriteOptions.ngff`.


class HostFormat(Protocol):
    """The module of a format whose images hold labels. `output` is the path of such labels."""

    def read_host(self, output: Path, warn: Warn) -> Host:
        """It raises if they could not be attached."""

    def attaching(self, draft: Path, output: Path) -> AbstractContextManager[None]:
        """The caller renames the draft within this context, and its end lists the labels."""
