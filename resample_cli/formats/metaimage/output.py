"""Plans a MetaImage of one file."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from resample_cli.core.affine import LPS_SIGNS
from resample_cli.formats import raw
from resample_cli.formats.base import Output, ReadOptions, Warn, WriteOptions, warn_of_losses
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.metaimage.header import (
    DATA_KEY,
    KIND_KEY,
    SCALING_KEYS,
    TYPE_NAMES,
    MetaHeader,
)
from resample_cli.formats.metaimage.reader import axis_steps, describe
from resample_cli.formats.raw_volume import VolumeOutput
from resample_cli.formats.volumes import axes, fitting, geometry, text_header
from resample_cli.formats.volumes.text_header import spelled

_NAME = "MetaImage"
_SIZE_KEY = "CompressedDataSize"
_SIZE_DIGITS = 20


class MetaOutput(VolumeOutput):
    """ITK reads wrong voxels unless the header has the compressed size, so room is left for it."""

    def __init__(self, image: Image, keys: dict[str, str], interleaved_axes: int) -> None:
        super().__init__(
            image,
            _as_bytes(keys),
            is_start_plain=True,
            framing="zlib",
            byte_order="<",
            interleaved_axes=interleaved_axes,
        )
        self._keys = keys

    def complete(self, path: Path) -> None:
        if _SIZE_KEY in self._keys:
            size = str(path.stat().st_size - len(self.start)).ljust(_SIZE_DIGITS)
            raw.replace_start(path, len(self.start), _as_bytes(self._keys | {_SIZE_KEY: size}))


def _as_bytes(keys: dict[str, str]) -> bytes:
    return "".join(f"{key} = {value}\n" for key, value in keys.items()).encode()


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    (grid,) = grids
    is_deflated = fitting.is_deflated(source, options, _NAME)
    old = source.metadata if isinstance(source.metadata, MetaHeader) else None
    image = geometry.on_grid(source, grid)
    # ITK heeds neither a unit nor a scaling, so only a header that had them gets them.
    is_own_unit = isinstance((grid.reference or source).metadata, MetaHeader)
    states_unit = is_own_unit and not image.is_unit_assumed and image.unit in ("um", "cm")
    if not states_unit:
        image = geometry.in_unit(image, "mm", _NAME, warn)
    if old is None or options.dtype is not None:
        image = fitting.with_type(image, options.dtype, fitting.WIDE_TYPES, _NAME, warn)
    if old is None:
        warn_of_losses(image, _NAME, warn)

    image, later, inner = _arranged(image, warn)
    keys = {
        "ObjectType": "Image",
        "NDims": str(image.spatial_rank + len(later)),
        "BinaryData": "True",
        "BinaryDataByteOrderMSB": "False",
        "CompressedData": str(is_deflated),
        **({_SIZE_KEY: " " * _SIZE_DIGITS} if is_deflated else {}),
        **_geometry_keys(image, later, old, warn),
        **({"DistanceUnits": str(image.unit)} if states_unit else {}),
        **text_header.lasting_keys(old.free_keys if old else {}, image.is_labels),
        "DimSize": " ".join(map(str, [*image.spatial_shape, *map(image.length, later)])),
        **_element_keys(image, inner, warn),
        DATA_KEY: "LOCAL",
    }
    stated, _ = describe(MetaHeader(keys), ReadOptions())
    return MetaOutput(geometry.as_stated(image, stated), keys, len(inner))


def _arranged(image: Image, warn: Warn) -> tuple[Image, str, str]:
    """The image in the file's order, the axes after Z from the fastest on, and any before X.

    The fourth axis is time, and a voxel's channels can hold only one thing.
    """
    others = axes.other_axes(image)[::-1]
    inner = "C" * ("C" in others and image.length("S") == 1 and image.dtype.kind != "c")
    later = "".join(sorted(others.replace(inner, ""), key=lambda axis: axis != "T"))
    if unnamed := later.replace("T", ""):
        warn(f"{_NAME} cannot say what its axis {' and '.join(unnamed)} is; it follows Z.")
    image = geometry.with_rank(image, may_be_flat=not later)
    return axes.with_order(image, later[::-1], inner), later, inner


def _geometry_keys(image: Image, later: str, old: MetaHeader | None, warn: Warn) -> dict[str, str]:
    rank, is_placed = image.spatial_rank, image.affine is not None
    affine = geometry.stated_affine(image, _NAME, warn)
    in_lps = affine[:3] * (LPS_SIGNS[:, None] if is_placed else 1)
    spacing = [_length(step) for step in in_lps[:rank, :rank].T]
    directions = np.eye(rank + len(later))
    directions[:rank, :rank] = (in_lps[:rank, :rank] / spacing).T
    steps = [_later_step(image, axis, old) for axis in later]
    keys = {
        "TransformMatrix": spelled(directions.flat),
        "Offset": spelled([*in_lps[:rank, 3], *(offset for _, offset in steps)]),
        "ElementSpacing": spelled([*spacing, *(step for step, _ in steps)]),
    }
    nearest = np.abs(directions).argmax(axis=1)
    if sorted(nearest) == [0, 1, 2] and not later:
        # Each letter is the side that an axis comes from.
        sides = (("RL", "AP", "IS")[n][int(directions[i, n] < 0)] for i, n in enumerate(nearest))
        keys["AnatomicalOrientation"] = "".join(sides)
    return keys


def _length(step: Matrix) -> float:
    """A tilted step's length is rounded, since its last digits are only those of a root."""
    length = math.hypot(*step)
    return length if np.count_nonzero(step) == 1 else float(f"{length:.12g}")


def _later_step(image: Image, axis: str, old: MetaHeader | None) -> tuple[float, float]:
    """The spacing and the offset along an axis that is not spatial."""
    if old is None or axis not in old.letters:
        return (image.frame_seconds if axis == "T" else None) or 1.0, 0.0
    step, offset = axis_steps(old)[axis]
    pick = image.pick_of(axis)
    if pick is not None and isinstance(pick.indices, range):
        return tidy(step * pick.indices.step), tidy(offset + step * pick.indices.start)
    return step, offset


def _element_keys(image: Image, inner: str, warn: Warn) -> dict[str, str]:
    dtype, channels, kind = image.dtype, image.length(inner or "S"), None
    if dtype.kind == "c":
        if channels > 1:
            warn(f"{_NAME} has no complex samples, so each becomes two channels.")
        dtype, channels, kind = np.finfo(dtype).dtype, 2 * channels, "complex" * (channels == 1)
    elif channels > 1:
        kind = fitting.colour_kind(image, _NAME, warn)
    keys = {
        KIND_KEY: kind or "",
        "ElementNumberOfChannels": str(channels) * (channels > 1),
        "ElementType": TYPE_NAMES[dtype.name],
    }
    if (image.slope, image.intercept) != (1, 0):
        keys |= dict(zip(SCALING_KEYS, map(repr, (image.slope, image.intercept)), strict=True))
    return {key: value for key, value in keys.items() if value}
