"""The files of a store, by their keys. A file is absent only where the store says so."""

import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.disk import files_under

WHOLE = slice(0, None)
ABSENT_STAMP = "absent"
REQUESTS_AT_ONCE = 10


class AccessDenied(ResampleError):
    """A server will not give a file. Many answer so for one that is not there."""


class StoreFiles(ABC):
    """Any thread may call these methods."""

    root: Path | None = None  # It is set where the store is a local folder.
    # Requests mostly wait, so a remote store has more threads of its own than the job would lend.
    pool: Executor | None = None

    @abstractmethod
    def read(self, key: str, span: slice = WHOLE) -> bytes | None:
        """That slice of the file's bytes, or None if the file is absent."""

    @abstractmethod
    def stamp(self, key: str) -> str | None:
        """A text that changes when the file does, or None if there is nothing to tell by."""

    def keys_under(self, prefix: str) -> Iterator[str]:
        """Nothing, unless listing is cheap."""
        return iter(())

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown(wait=False, cancel_futures=True)


class FolderFiles(StoreFiles):
    """A store on this machine."""

    root: Path

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, key: str, span: slice = WHOLE) -> bytes | None:
        path = self.root / key
        try:
            status = path.stat()
        except FileNotFoundError:
            self._refuse_dangling_link(key)
            return None
        if not stat.S_ISREG(status.st_mode):
            raise ResampleError(f"its {key} is no ordinary file; copy the store again.")
        start, stop, _ = span.indices(status.st_size)
        with path.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def stamp(self, key: str) -> str:
        try:
            status = (self.root / key).stat()
        except FileNotFoundError:
            return ABSENT_STAMP
        return f"{status.st_size} {status.st_mtime_ns}"

    def keys_under(self, prefix: str) -> Iterator[str]:
        return (
            path.relative_to(self.root).as_posix() for path in files_under([self.root / prefix])
        )

    def _refuse_dangling_link(self, key: str) -> None:
        for part in (Path(key), *Path(key).parents):
            if (self.root / part).exists():
                return
            if (self.root / part).is_symlink():
                raise ResampleError(
                    f"its {part} is a link that leads nowhere; fetch the store's content, "
                    "as with `git annex get` or `datalad get`."
                )
