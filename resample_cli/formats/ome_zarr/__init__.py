"""OME-Zarr: versions up to 0.5 are read, and 0.5 is written.

The libraries of the `zarr` extra are imported only by the calls that need them.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.image import Image, Regrid
from resample_cli.formats.ome_zarr.chunking import chunk_shape

if TYPE_CHECKING:
    from resample_cli.formats.ome_zarr.output import ZarrOutput

__all__ = ["chunk_shape", "open_reader", "plan_levels", "plan_output"]


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    _require_extra()
    # zarr imports CuPy where it is installed, which takes a second, for buffers that we never use.
    with _hidden("cupy"):
        from resample_cli.formats.ome_zarr.opening import open_image

    return open_image(location, options, warn)


def plan_output(source: Image, regrid: Regrid, options: WriteOptions, warn: Warn) -> ZarrOutput:
    return plan_levels(source, [regrid], options, warn)


def plan_levels(
    source: Image, regrids: Sequence[Regrid], options: WriteOptions, warn: Warn
) -> ZarrOutput:
    """Plan a store with a level for each regrid, finest first. Each maps its level to `source`."""
    _require_extra()
    from resample_cli.formats.ome_zarr.output import plan_store

    return plan_store(source, regrids, options, warn)


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules.get(module) is None:
            sys.modules.pop(module, None)


def _require_extra() -> None:
    if not all(find_spec(name) for name in ("zarr", "numcodecs", "google_crc32c")):
        raise ResampleError("OME-Zarr needs an extra: pip install 'resample-cli[zarr]'.")
