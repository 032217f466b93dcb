"""OME-Zarr: versions up to 0.5 are read, and 0.4 and 0.5 are written.

The libraries of the `zarr` extra are imported only by the calls that need them.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Output, Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr.chunking import chunk_zyx
from resample_cli.formats.stores import Host


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    _require_extra()
    from resample_cli.formats.ome_zarr.opening import open_store

    return open_store(location, options, warn)


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    _require_extra()
    from resample_cli.formats.ome_zarr.output import plan_store

    return plan_store(source, grids, options, warn)


def chunk_xyz(image: Image, options: WriteOptions) -> tuple[int, int, int]:
    return chunk_zyx(image, options.chunks)[::-1]


def read_host(output: Path, warn: Warn) -> Host:
    _require_extra()
    from resample_cli.formats.ome_zarr.labels import host_of

    return host_of(output, warn)


def attaching(draft: Path, output: Path) -> AbstractContextManager[None]:
    from resample_cli.formats.ome_zarr.labels import listed_as_labels

    return listed_as_labels(draft, output)


def _require_extra() -> None:
    if not all(find_spec(name) for name in ("zarr", "numcodecs", "google_crc32c")):
        raise ResampleError("OME-Zarr needs an extra: pip install 'resample-cli[zarr]'.")
