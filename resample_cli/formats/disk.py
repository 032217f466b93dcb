"""Questions about the file system."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from resample_cli.core.errors import ResampleError

_SPECIAL_KINDS = {
    stat.S_IFIFO: "pipe",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "device",
    stat.S_IFBLK: "device",
}


def is_folder(path: str | Path) -> bool:
    """False if the system will not say, where `Path.is_dir` would raise."""
    return os.path.isdir(path)  # noqa: PTH112


def is_taken(path: Path) -> bool:
    """Whether anything has this name, even a broken link. It raises if the system will not say."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def special_kind(path: str | Path) -> str | None:
    """What it is, if it exists and is neither a file nor a folder. Opening one may never end."""
    try:
        return _SPECIAL_KINDS.get(stat.S_IFMT(os.stat(path).st_mode))  # noqa: PTH116
    except OSError:
        return None


def check_not_special(path: str | Path) -> None:
    if kind := special_kind(path):
        raise ResampleError(f"it is a {kind}, not a file; save its contents to a file first.")


def nearest_folder(path: Path) -> Path:
    """The folder itself or, if it is yet to be made, the nearest above it."""
    path = path.absolute()
    while not is_folder(path):
        path = path.parent
    return path


def free_disk_bytes(path: Path) -> int:
    """On the disk where `path` is, or would be."""
    return shutil.disk_usage(nearest_folder(path)).free


def real_path(path: str | Path) -> str:
    return os.path.realpath(path)


def place_of(path: str | Path, real: Callable[[str | Path], str] = real_path) -> Path:
    """The same for every way to one entry of a folder. Two links to one file are two places."""
    path = Path(path)
    return Path(real(path.parent), path.name)


def identity(path: str | Path, real: Callable[[str | Path], str] = real_path) -> object:
    """The same for every name of one file, hard links too."""
    try:
        status = os.stat(real(path))  # noqa: PTH116
    except OSError:
        return real(path)
    return status.st_dev, status.st_ino


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """The files themselves, and all that lie in the folders."""
    for path in paths:
        yield from (
            part for part in (path.rglob("*") if path.is_dir() else [path]) if part.is_file()
        )
