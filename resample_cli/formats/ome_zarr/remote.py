"""Stores behind a URL."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec

from resample_cli.core.errors import ResampleError
from resample_cli.formats.ome_zarr.damage import faults_explained
from resample_cli.formats.ome_zarr.store_files import (
    ABSENT_STAMP,
    REQUESTS_AT_ONCE,
    WHOLE,
    AccessDenied,
    FolderFiles,
    StoreFiles,
)

# fsspec's caches take a failed request for an absent file, and keep a reply that was cut. A job
# has a cache of its own, so the store behind them is read directly.
_CACHES = re.compile(r"^((simplecache|filecache|blockcache)::)+")
# Each service has its own names for a file's checksum and time.
_MARKS = ("etag", "crc", "mtime", "lastmodified", "last_modified")


def files_at(url: str) -> StoreFiles:
    url = _CACHES.sub("", url)
    files: StoreFiles
    try:
        if url.startswith(("http://", "https://")):
            from resample_cli.formats.ome_zarr.http import HttpFiles

            files = HttpFiles(url)
        else:
            system, path = fsspec.url_to_fs(url.rstrip("/"))
            if "local" in system.protocol:
                return FolderFiles(Path(path))
            files = _FsspecFiles(system, path)
    except ImportError as error:
        raise ResampleError(f"its URL needs a package that is not installed: {error}") from None
    files.pool = ThreadPoolExecutor(REQUESTS_AT_ONCE, "fetch")
    return files


class _FsspecFiles(StoreFiles):
    """A store in a bucket or an archive. Trying again is left to its fsspec package."""

    def __init__(self, system: Any, path: str) -> None:
        self._system = system
        self._prefix = path and f"{path.rstrip('/')}/"

    def read(self, key: str, span: slice = WHOLE) -> bytes | None:
        path = self._prefix + key
        with faults_explained(f"its file {key}"):
            try:
                return bytes(self._system.cat_file(path, start=span.start or None, end=span.stop))
            # Archives raise a KeyError for a member that they lack.
            except (FileNotFoundError, KeyError):
                return None
            except PermissionError as error:
                raise AccessDenied(
                    f"access to its file {key} is denied ({error}); check your credentials."
                ) from None

    def stamp(self, key: str) -> str | None:
        try:
            facts = self._system.info(self._prefix + key)
        except FileNotFoundError:
            return ABSENT_STAMP
        except OSError:
            return None
        marks = [str(facts[name]) for name in sorted(facts) if name.lower() in _MARKS]
        return " ".join([str(facts["size"]), *marks]) if marks else None
