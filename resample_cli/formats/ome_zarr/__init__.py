"""OME-Zarr: versions up to 0.5 are read, and 0.5 is written.

The libraries of the `zarr` extra are imported only by the calls that need them.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from resample_cli.core.errors import ResampleError
from resample_cli.formats import is_store
from resample_cli.formats.base import Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.image import Image, Regrid
from resample_cli.formats.ome_zarr.chunking import chunk_shape

if TYPE_CHECKING:
    from resample_cli.formats.ome_zarr.output import ZarrOutput

__all__ = ["chunk_shape", "is_store", "open_reader", "plan_levels", "plan_output"]


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    _require_extra()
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


def _require_extra() -> None:
    if not all(find_spec(name) for name in ("zarr", "numcodecs", "google_crc32c")):
        raise ResampleError("OME-Zarr needs an extra: pip install 'resample-cli[zarr]'.")
