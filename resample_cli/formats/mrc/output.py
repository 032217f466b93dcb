"""Plans an MRC file: its mode, its sections and its header."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.base import (
    Output,
    ReadOptions,
    Warn,
    WriteOptions,
    Writer,
    ignore,
    warn_of_losses,
)
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.mrc import cell
from resample_cli.formats.mrc import header as mrc
from resample_cli.formats.mrc.header import MrcHeader
from resample_cli.formats.mrc.reader import describe
from resample_cli.formats.mrc.statistics import UNKNOWN, DensityStatistics
from resample_cli.formats.raw_volume import VolumeOutput, WatchedWriter
from resample_cli.formats.volumes import axes, fitting, geometry

_VERSION = 20141
_LITTLE_ENDIAN_STAMP = (0x44, 0x44, 0, 0)
_STATISTICS = ("dmin", "dmax", "dmean", "rms")


class MrcOutput(VolumeOutput):
    """Its header gets the statistics of the voxels once they are written."""

    def __init__(self, image: Image, fields: NDArray[Any], is_planar: bool) -> None:
        super().__init__(image, fields.tobytes(), is_planar, byte_order="<")
        self._fields = fields.copy()
        self._statistics: DensityStatistics | None = None

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        writer, dtype = super().writer(path, level, resources), self.levels[level].image.dtype
        if dtype.kind == "c":
            return writer
        self._statistics = DensityStatistics(dtype)
        return WatchedWriter(writer, self._statistics.see)

    def complete(self, path: Path) -> None:
        if self._statistics is not None:
            _state_statistics(self._fields, self._statistics.result())
            raw.replace_start(path, len(self.start), self._fields.tobytes())


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    (grid,) = grids
    if options.compress not in (None, "none"):
        raise ResampleError("MRC has no compression; leave out --compress, and gzip the output.")
    old = source.metadata if isinstance(source.metadata, MrcHeader) else None
    image = geometry.in_unit(geometry.on_grid(source, grid), "angstrom", "MRC", warn)
    # IMOD's mode for colours is no part of the standard, so only a file that had it gets it.
    is_rgb = old is not None and image.is_rgb and options.dtype in (None, np.uint8)
    if not is_rgb:
        image = fitting.with_type(image, options.dtype, list(mrc.STANDARD_MODES), "MRC", warn)
    image = axes.with_order(image, axes.other_axes(image))
    if old is None:
        warn_of_losses(image, "MRC", warn)
    if image.is_labels:
        fitting.warn_of_unmarked_labels("MRC", warn)

    header = _new_header(old, warn)
    fields = header.fields
    fields["mode"] = mrc.RGB if is_rgb else mrc.STANDARD_MODES[image.dtype.name]
    is_planar = image.length("S") > 1 and not is_rgb
    _state_sections(fields, image, is_planar, options.extension, warn)
    if old is not None and fields["ispg"] == 1 and _keeps_crystal(old, source, grid):
        fields["ispg"] = old.fields["ispg"]
    else:
        cell.state_geometry(fields, image, warn)
        if old is not None and "space group" in source.metadata_only:
            warn(f"its space group, {old.fields['ispg']}, holds only in its old cell; dropping it.")
    stated = describe(header, options.extension, ReadOptions(), ignore)
    return MrcOutput(geometry.as_stated(image, stated), fields, is_planar)


def _new_header(old: MrcHeader | None, warn: Warn) -> MrcHeader:
    """All that depends neither on the grid nor on the type."""
    header = MrcHeader(np.zeros((), mrc.FIELDS) if old is None else old.fields.copy())
    fields, labels = header.fields, header.labels
    if fields["nsymbt"]:
        warn("its extended header describes the old sections or cell, and is dropped.")
        fields["nsymbt"] = fields["section_counts"] = 0
    if header.is_from_imod:
        fields["imod_flags"] = mrc.SIGNED_BYTES | mrc.STANDARD_ORIGIN | mrc.UNKNOWN_RMS_IS_NEGATIVE
    fields["map"], fields["machst"] = b"MAP ", _LITTLE_ENDIAN_STAMP
    fields["exttyp"], fields["nversion"] = b"", _VERSION
    fields["nlabl"], fields["label"] = len(labels), [*labels, *[b""] * (10 - len(labels))]
    _state_statistics(fields, UNKNOWN)
    return header


def _state_statistics(fields: NDArray[Any], values: Sequence[float]) -> None:
    for name, value in zip(_STATISTICS, values, strict=True):
        fields[name] = value


def _state_sections(
    fields: NDArray[Any], image: Image, is_planar: bool, extension: str, warn: Warn
) -> None:
    others = axes.other_axes(image)
    count = math.prod(image.length(axis) for axis in others + "S" * is_planar)
    width, height, depth = image.size_xyz
    axes.check_lengths([width, height, depth * count], "MRC")
    fields["nx"], fields["ny"], fields["nz"] = width, height, depth * count
    if is_planar or others not in ("", "T"):
        named = ", then ".join(["samples"] * is_planar + [f"axis {axis}" for axis in others])
        warn(f"MRC has only a stack beyond X, Y and Z, so that runs through its {named}.")
    if "T" in others and image.frame_seconds:
        warn("MRC cannot hold the interval between its frames.")
    if image.spatial_rank == 2 or (count > 1 and depth == 1):
        fields["ispg"] = 0
    elif count > 1:
        fields["ispg"] = mrc.VOLUME_STACK_GROUPS.start
    elif extension == mrc.STACK_EXTENSION:
        if depth > 1:
            warn(f"a {extension} is a stack, so its slices become separate images.")
        fields["ispg"] = 0
    else:
        fields["ispg"] = 1


def _keeps_crystal(old: MrcHeader, source: Image, grid: OutputGrid) -> bool:
    """A crystal's cell and symmetry hold while its voxels stay where the old header put them."""
    if old.fields["ispg"] not in range(2, 231) or old.is_from_imod or not old.is_modern:
        return False
    stated = describe(old, "", ReadOptions(), ignore).affine
    is_as_stated = stated is not None and bool((stated == source.affine).all())
    return is_as_stated and geometry.keeps_grid(source, grid)
