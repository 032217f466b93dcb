"""Opens a NRRD, and works out what its axes are."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import seconds_in
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.nrrd import gradients, segments, space
from resample_cli.formats.nrrd.header import NrrdAxis, NrrdHeader, parse_header
from resample_cli.formats.series import pick_series
from resample_cli.formats.table import extension_of
from resample_cli.formats.volumes import axes, geometry, text_header
from resample_cli.formats.volumes.data_files import (
    AT_THE_END,
    DataFiles,
    Encoding,
    numbered_names,
    open_data,
)
from resample_cli.formats.volumes.fitting import LABEL_TABLE
from resample_cli.formats.volumes.text_header import damaged, quoted

UNKNOWN_KINDS = ("???", "none")
COLOUR_KINDS = {"rgb-color": 3, "rgba-color": 4}

_ENCODINGS: dict[str, Encoding] = {
    "raw": "raw",
    "hex": "hex",
    "gz": "deflate",
    "gzip": "deflate",
    "bz2": "bzip2",
    "bzip2": "bzip2",
    "txt": "text",
    "text": "text",
    "ascii": "text",
}


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    pick_series(1, options.series, warn)
    path = Path(location)
    header, header_bytes = text_header.read_header(path, parse_header)
    image, stored_axes = describe(header, extension_of(location), options)
    return open_data(path, _data_files(header, header_bytes), image, stored_axes)


def describe(header: NrrdHeader, extension: str, options: ReadOptions) -> tuple[Image, str]:
    """The image, and the order of its axes in the file."""
    dtype, first = header.dtype, header.axes[0]
    is_segmentation = segments.names_segmentation(extension) or segments.has_segments(header.keys)
    is_complex = (first.kind.lower(), first.size, dtype.kind) == ("complex", 2, "f")
    stored = header.axes[is_complex:]
    shape = [axis.size for axis in reversed(stored)]
    own_letters = letters_of(stored, is_segmentation)
    letters = axes.relabelled(own_letters[::-1], shape, options.axes)
    dtype = np.promote_types(dtype, np.complex64) if is_complex else dtype
    image, stored_axes = axes.image_of(letters, shape, dtype)
    header = replace(header, letters=" " * is_complex + letters[::-1])

    is_labels = is_segmentation or text_header.marks_labels(header.keys)
    is_rgb = letters[-1] == own_letters[0] == "S"
    image = replace(
        segments.with_label_table(space.placed(image, header), header.keys),
        is_labels=is_labels,
        is_rgb=is_rgb,
        straight_alpha=3 if is_rgb and first.size == 4 and not is_labels else None,
        is_compressed=_encoding(header) in ("deflate", "bzip2"),
        metadata=header,
        metadata_only=_metadata_only(header),
    )
    return geometry.corrected(image, options.spacing), stored_axes


def letters_of(stored: Sequence[NrrdAxis], is_segmentation: bool) -> str:
    """The fastest first. A list of whole volumes counts as frames, and all else as channels."""
    spatial = [number for number in range(len(stored)) if _is_spatial(stored, number)][:3]
    if not spatial:
        raise ResampleError("none of its axes is spatial, so it is no image.")
    letters, spare = "", axes.spare_letters()
    for number, axis in enumerate(stored):
        kind = axis.kind.lower()
        is_time = kind == "time" or axis.label.lower() in ("t", "time") or seconds_in(axis.unit)
        is_list = kind in ("list", "domain", "space", *UNKNOWN_KINDS) and not is_segmentation
        if number in spatial:
            choices = "XYZ"
        elif number == 0 and COLOUR_KINDS.get(kind) == axis.size:
            choices = "S"
        elif axis.size == 1:
            choices = ""
        else:
            choices = "T" if is_time or (is_list and number > spatial[-1]) else "C"
        letters += next((each for each in choices if each not in letters), "") or next(spare)
    return letters


def _is_spatial(stored: Sequence[NrrdAxis], number: int) -> bool:
    axis = stored[number]
    if any(each.direction is not None for each in stored):
        return axis.direction is not None and axis.kind.lower() != "time"
    if axis.kind.lower() not in UNKNOWN_KINDS:
        return axis.kind.lower() in ("domain", "space")
    # An old header marks a voxel's components only by giving them no spacing.
    later_spacings = sum(not math.isnan(each.spacing) for each in stored[number + 1 :])
    return not math.isnan(axis.spacing) or later_spacings < 2


def _metadata_only(header: NrrdHeader) -> tuple[str, ...]:
    keys = header.keys
    others = {k: v for k, v in keys.items() if not (segments.owns(k) or gradients.owns(k))}
    parts = {
        LABEL_TABLE: segments.has_segments(keys),
        "diffusion gradients": gradients.has_gradients(keys),
        "measurement frame": "measurement frame" in header.fields,
        "description": header.comments or {"content", "sample units"} & header.fields.keys(),
        "further header keys": text_header.has_own_keys(others),
    }
    return tuple(name for name, is_present in parts.items() if is_present)


def _encoding(header: NrrdHeader) -> Encoding:
    name = header.fields["encoding"].lower()
    if name not in _ENCODINGS:
        raise ResampleError(
            f"its encoding, {quoted(name)}, is not supported; save it as gzip with `unu save`."
        )
    return _ENCODINGS[name]


def _data_files(header: NrrdHeader, header_bytes: int) -> DataFiles:
    fields, encoding = header.fields, _encoding(header)
    names: list[str] = []
    if (name := fields.get("data file")) is not None:
        is_list = name.split()[:1] == ["LIST"]
        names = (list(header.listed_files) if is_list else numbered_names(name)) or [name]
    byte_order = {"little": "<", "big": ">"}.get(fields.get("endian", "").lower())
    if byte_order is None and header.dtype.itemsize > 1 and encoding != "text":
        raise damaged("its field 'endian' must be little or big")
    lines, skipped = fields.get("line skip", 0), fields.get("byte skip", 0)
    if not (0 <= lines < 2**62 and AT_THE_END <= skipped < 2**62):
        raise damaged("its 'line skip' or 'byte skip' is no count")
    return DataFiles(
        names, encoding, byte_order or "=", 0 if names else header_bytes, lines, skipped
    )
