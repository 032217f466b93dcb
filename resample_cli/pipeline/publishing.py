"""Outputs are built under another name and renamed when whole, so a failure harms nothing."""

from __future__ import annotations

import fcntl
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from resample_cli.core.errors import ResampleError

STORE_EXTENSION = ".ome.zarr"

# What this process has made and may have to take back.
_unfinished: set[Path] = set()
_made_folders: list[Path] = []


@contextmanager
def writing(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResampleError(f"cannot write {what}: {error.strerror or error}.") from error


def free_disk_bytes(path: Path) -> int:
    path = path.absolute()
    while not os.path.isdir(path):  # noqa: PTH112
        path = path.parent
    return shutil.disk_usage(path).free


def is_store_name(path: Path) -> bool:
    return path.name.lower().endswith(STORE_EXTENSION)


def store_draft(store: Path) -> Path:
    return store.with_name(f"{store.name}.partial")


class Draft:
    """A locked folder beside the output, which is the store itself or holds the file.

    Its name is fixed, so the next run clears what a killed one left, and the lock keeps two
    living runs apart.
    """

    def __init__(self, output: Path, replaces: bool) -> None:
        self.output = output
        self.replaces = replaces
        if is_store_name(output):
            self.folder = self.path = store_draft(output)
        else:
            # Cut short, as the output's name may already be as long as a name can be.
            tag = zlib.crc32(os.fsencode(output.name))
            self.folder = output.with_name(f".{output.name[:40]}-{tag:08x}.partial")
            self.path = self.folder / "data"

    def __enter__(self) -> Draft:
        with writing(self.output):
            make_folders(self.output.parent)
            self.folder.mkdir(exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        if not self._take_lock():
            os.close(self._lock)
            raise ResampleError(f"another run is writing {self.output}; wait for it.")
        _unfinished.add(self.folder)
        return self

    def _take_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have removed the folder since it was opened.
            return os.path.samestat(os.fstat(self._lock), self.folder.stat())
        except (BlockingIOError, FileNotFoundError):
            return False
        except OSError:
            return True  # some network file systems have no locks

    def keep(self) -> None:
        """Leave the draft behind on failure, to be resumed."""
        _unfinished.discard(self.folder)

    def clear(self) -> None:
        with writing(self.output):
            for entry in self.folder.iterdir():
                _remove(entry)

    def publish(self) -> None:
        with writing(self.output):
            exists = os.path.lexists(self.output)
            if exists and not self.replaces:
                raise ResampleError(f"{self.output} appeared meanwhile; --force replaces it.")
            if exists and self.path == self.folder:
                self._swap_stores()
            else:
                self.path.replace(self.output)
        if self.path == self.folder:
            self.keep()  # the name is free again, and may soon be another run's

    def _swap_stores(self) -> None:
        """A folder cannot be renamed over another, so the old store steps aside first."""
        old = self.output.with_name(f".{self.output.name}.{os.getpid()}.old")
        self.output.rename(old)
        try:
            self.path.rename(self.output)
        except OSError:
            old.rename(self.output)
            raise
        _unfinished.add(old)
        _remove(old)
        _unfinished.discard(old)

    def __exit__(self, *exception: object) -> None:
        if self.folder in _unfinished:
            try:
                self.folder.rmdir()  # after success; a tenth of the calls that rmtree makes
            except OSError:
                shutil.rmtree(self.folder, ignore_errors=True)
            _unfinished.discard(self.folder)
        os.close(self._lock)


def publish_file(path: Path, save: Callable[[BinaryIO], object], replaces: bool) -> None:
    """For a small file that is written in one go."""
    with Draft(path, replaces) as draft:
        with writing(path), draft.path.open("wb") as file:
            save(file)
        draft.publish()


def clean_up() -> None:
    """Remove drafts whose threads have not ended, and folders that were made for nothing."""
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)
    while _made_folders:
        with suppress(OSError):
            _made_folders.pop().rmdir()


def make_folders(folder: Path) -> None:
    if folder.is_dir():
        return
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    _made_folders.extend(reversed(missing))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise ResampleError(f"{folder} is a file, not a folder; write elsewhere.") from None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
