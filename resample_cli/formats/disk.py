"""Questions about the file system."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path


def free_disk_bytes(path: Path) -> int:
    """On the disk where `path` is, or would be."""
    path = path.absolute()
    while not os.path.isdir(path):  # noqa: PTH112
        path = path.parent
    return shutil.disk_usage(path).free


def real_path(path: str | Path) -> str:
    return os.path.realpath(path)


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
