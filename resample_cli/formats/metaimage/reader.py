"""Opens a MetaImage, whose world is ITK's: LPS, in millimetres."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.core.affine import LPS_SIGNS
from resample_cli.core.errors import ResampleError
from resample_cli.core.units import unit_named
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.metaimage.header import (
    DATA_KEY,
    KIND_KEY,
    SCALING_KEYS,
    MetaHeader,
    parse_header,
)
from resample_cli.formats.series import pick_series
from resample_cli.formats.volumes import axes, geometry, text_header
from resample_cli.formats.volumes.data_files import (
    AT_THE_END,
    DataFiles,
    Encoding,
    numbered_names,
    open_data,
)


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    pick_series(1, options.series, warn)
    path = Path(location)
    header, header_bytes = text_header.read_header(path, parse_header)
    image, stored_axes = describe(header, options)
    return open_data(path, _data_files(header, header_bytes), image, stored_axes)


def describe(header: MetaHeader, options: ReadOptions) -> tuple[Image, str]:
    """The image, and the order of its axes in the file."""
    if (kind := header.keys.get("ObjectType", "Image")) != "Image":
        raise ResampleError(f"it holds a {text_header.quoted(kind)} object, not an image.")
    size, dtype = header.size, header.dtype
    channels = header.integer("ElementNumberOfChannels", least=1, default=1)
    meaning = header.keys.get(KIND_KEY)
    if meaning == "complex" and channels == 2 and dtype.kind == "f":
        dtype, channels = np.promote_types(dtype, np.complex64), 1
    # ITK writes a colour picture as three channels of bytes, and says no more.
    is_rgb = (meaning, channels) in (("RGB-color", 3), ("RGBA-color", 4)) or (
        meaning is None and channels == 3 and dtype == np.uint8
    )
    inner = ("S" if is_rgb else "C") * (channels > 1)
    later = ("" if inner == "C" else "C") + "".join(axes.spare_letters())
    shape = [*size[::-1], *[channels] * len(inner)]
    letters = axes.relabelled(f"XYZT{later}"[: len(size)][::-1] + inner, shape, options.axes)
    image, stored_axes = axes.image_of(letters, shape, dtype)
    header = replace(header, letters=letters[: len(size)][::-1])

    is_rgb = is_rgb and "S" in letters
    is_labels = text_header.marks_labels(header.keys)
    unit = unit_named(header.keys.get("DistanceUnits", ""))
    (slope,), (intercept,) = (header.numbers(key, 1) or [0.0] for key in SCALING_KEYS)
    interval = axis_steps(header).get("T", (1, 0))[0]
    image = replace(
        _placed(image, header),
        unit=unit or "mm",
        is_unit_assumed=unit is None,
        is_anatomical=True,
        # A step of 1 is what programs write where they know none.
        frame_seconds=interval if 0 < interval != 1 else None,
        slope=slope or 1.0,
        intercept=intercept,
        is_labels=is_labels,
        is_rgb=is_rgb,
        straight_alpha=3 if is_rgb and channels == 4 and not is_labels else None,
        is_compressed=header.is_true("CompressedData"),
        metadata=header,
        metadata_only=("further header keys",) * text_header.has_own_keys(header.free_keys),
    )
    return geometry.corrected(image, options.spacing), stored_axes


def axis_steps(header: MetaHeader) -> dict[str, tuple[float, float]]:
    """The spacing and the offset that the header gives for each letter."""
    rank = len(header.letters)
    spacing = header.numbers("ElementSpacing", rank) or header.numbers("ElementSize", rank)
    pairs = zip(
        spacing or [1.0] * rank, header.numbers("Offset", rank) or [0.0] * rank, strict=True
    )
    return dict(zip(header.letters, pairs, strict=True))


def _placed(image: Image, header: MetaHeader) -> Image:
    rank = len(header.letters)
    spacing, offset = np.array(list(axis_steps(header).values())).T
    # Each row is the direction of one axis. ITK takes a matrix of zeros for the identity.
    stated = np.reshape(
        header.numbers("TransformMatrix", rank * rank) or np.eye(rank), (rank, rank)
    )
    directions = stated if stated.any() else np.eye(rank)
    with np.errstate(over="ignore"):
        in_world = np.pad([*directions * spacing[:, None], offset], ((0, 0), (0, 3)))[:, :3]
    *steps, origin = in_world * LPS_SIGNS
    by_letter = dict(zip(header.letters, steps, strict=True))
    is_placed = "Offset" in header.keys
    return geometry.with_steps(image, [*map(by_letter.get, "XYZ")], origin if is_placed else None)


def _data_files(header: MetaHeader, header_bytes: int) -> DataFiles:
    name = header.keys[DATA_KEY]
    names: list[str] = []
    if name.split()[:1] == ["LIST"]:
        names = list(header.listed_files) or [""]
    elif name.upper() != "LOCAL":
        names = numbered_names(name, default_count=header.size[-1]) or [name]
    encoding: Encoding = "deflate" if header.is_true("CompressedData") else "raw"
    if not header.is_true("BinaryData", default=True):
        encoding = "text"
    byte_order = ">" if header.is_true("BinaryDataByteOrderMSB") else "<"
    data = DataFiles(names, encoding, byte_order, start=0 if names else header_bytes)
    stated_start = header.integer("HeaderSize", least=AT_THE_END, default=0)
    if stated_start != AT_THE_END:
        return data._replace(start=max(data.start, stated_start))
    return data._replace(skipped_bytes=AT_THE_END) if encoding == "raw" else data
