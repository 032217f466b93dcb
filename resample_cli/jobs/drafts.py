"""Outputs are built under another name and renamed when whole, so a failure harms nothing."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import stat
import zlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from operator import methodcaller
from pathlib import Path
from typing import BinaryIO

from resample_cli.core.errors import ResampleError, writing
from resample_cli.formats.table import names_a_store
from resample_cli.jobs.attaching import attaching

_SET_ASIDE = re.compile(r"\.(.+)\.\d+\.old", re.DOTALL)


class Drafts:
    """What one runner has made on disk, and may have to take back."""

    def __init__(self) -> None:
        self.unfinished: set[Path] = set()
        self._made_folders: list[Path] = []
        # A folder is searched once, however many stores it holds.
        self._set_aside: dict[Path, dict[Path, Path]] = {}

    def begin(self, output: Path, replaces: bool) -> Draft:
        return Draft(self, output, replaces)

    def remove_abandoned(self, output: Path) -> None:
        """Remove what a killed process left of this output. What a living run holds stays."""
        draft = self.begin(output, replaces=False)
        if os.path.lexists(draft.folder) or self.old_copies(output):
            with suppress(ResampleError), draft:
                draft.remove_old_copies()

    def old_copies(self, output: Path) -> list[Path]:
        """The stores that killed processes had set aside to make way for this one."""
        if not names_a_store(output):
            return []
        if (folder := output.parent) not in self._set_aside:
            found = {old: store_set_aside_as(old) for old in folder.glob(".*.old")}
            self._set_aside[folder] = {old: store for old, store in found.items() if store}
        return [old for old, store in self._set_aside[folder].items() if store == output]

    def make_folders(self, folder: Path) -> None:
        if folder.is_dir():
            return
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        self._made_folders.extend(reversed(missing))
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except FileExistsError:
            raise ResampleError(f"{folder} is a file, not a folder; write elsewhere.") from None

    def publish_file(self, path: Path, save: Callable[[BinaryIO], object], replaces: bool) -> None:
        """For a small file that is written in one go."""
        with self.begin(path, replaces) as draft:
            draft.write(save)
            draft.publish()

    def publish_together(
        self, first: Draft | None, contents: Mapping[Path, bytes], replaces: bool
    ) -> None:
        """A finished draft, and small files that go with it. All are written before any shows."""
        with ExitStack() as stack:
            drafts = [first] if first else []
            for path, content in contents.items():
                drafts.append(stack.enter_context(self.begin(path, replaces)))
                drafts[-1].write(methodcaller("write", content))
            for draft in drafts:
                draft.publish()

    def clean_up(self) -> None:
        """Remove drafts whose threads have not ended, and folders that were made for nothing."""
        for folder in list(self.unfinished):
            shutil.rmtree(folder, ignore_errors=True)
        while self._made_folders:
            with suppress(OSError):
                self._made_folders.pop().rmdir()


def store_draft(store: Path) -> Path:
    return store.with_name(f"{store.name}.partial")


def store_set_aside_as(path: Path) -> Path | None:
    """The store that had this name while it was being replaced, if it is such a name."""
    match = _SET_ASIDE.fullmatch(path.name)
    return path.parent / match[1] if match else None


class Draft:
    """A locked folder beside the output, which is the store itself or holds the file.

    Its name is fixed, so the next run clears what a killed one left, and the lock keeps two
    living runs apart.
    """

    def __init__(self, owner: Drafts, output: Path, replaces: bool) -> None:
        self._owner = owner
        self.output = output
        self.replaces = replaces
        if names_a_store(output):
            self.folder = self.path = store_draft(output)
        else:
            # Cut short, as the output's name may already be as long as a name can be.
            tag = zlib.crc32(os.fsencode(output.name))
            self.folder = output.with_name(f".{output.name[:40]}-{tag:08x}.partial")
            self.path = self.folder / "data"

    def __enter__(self) -> Draft:
        with writing(self.output):
            self._owner.make_folders(self.output.parent)
            self.folder.mkdir(exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        if not self._take_lock():
            os.close(self._lock)
            raise ResampleError(f"another run is writing {self.output}; wait for it.")
        self._owner.unfinished.add(self.folder)
        return self

    def _take_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have removed the folder since it was opened.
            return os.path.samestat(os.fstat(self._lock), self.folder.stat())
        except (BlockingIOError, FileNotFoundError):
            return False
        except OSError:
            return True  # Some network file systems have no locks.

    def keep(self) -> None:
        """Leave the draft behind on failure, to be resumed."""
        self._owner.unfinished.discard(self.folder)

    def clear(self) -> None:
        with writing(self.output):
            for entry in self.folder.iterdir():
                _remove(entry)

    def write(self, save: Callable[[BinaryIO], object]) -> None:
        self.clear()
        with writing(self.output), self.path.open("wb") as file:
            save(file)

    def remove_old_copies(self) -> None:
        """While the output is missing, an old copy is all that is left of it, and stays."""
        for old in self._owner.old_copies(self.output):
            if os.path.lexists(self.output):
                with suppress(OSError):
                    _remove(old)

    def publish(self) -> None:
        with writing(self.output), attaching(self.path, self.output):
            exists = os.path.lexists(self.output)
            if exists and not self.replaces:
                raise ResampleError(f"{self.output} appeared meanwhile; --force replaces it.")
            if exists:
                _hand_on_access(self.output, self.path)
            if exists and self.path == self.folder:
                self._swap_stores()
            else:
                self.path.replace(self.output)
        if self.path == self.folder:
            self.keep()  # The draft's name is free again, and may soon be another run's.
            self.remove_old_copies()

    def _swap_stores(self) -> None:
        """A folder cannot be renamed over another, so the old store steps aside first."""
        old = self.output.with_name(f".{self.output.name}.{os.getpid()}.old")
        self.output.rename(old)
        try:
            self.path.rename(self.output)
        except OSError:
            old.rename(self.output)
            raise
        self._owner.unfinished.add(old)
        _remove(old)
        self._owner.unfinished.discard(old)

    def __exit__(self, *exception: object) -> None:
        if self.folder in self._owner.unfinished:
            try:
                # After a success it is empty, and this takes a tenth of rmtree's system calls.
                self.folder.rmdir()
            except OSError:
                shutil.rmtree(self.folder, ignore_errors=True)
            self._owner.unfinished.discard(self.folder)
        os.close(self._lock)


def _hand_on_access(old: Path, new: Path) -> None:
    """Give a new output the mode, group and owner of the old one, as far as the system allows."""
    with suppress(OSError):
        status = old.stat()
        # A link's target may be read-only as an archive's files are, and a store is yet to move.
        stays_writable = old.is_symlink() or new.is_dir()
        new.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR * stays_writable)
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
