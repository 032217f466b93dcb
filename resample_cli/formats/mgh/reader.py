"""Reads an MGH file's header, and the footer that follows its voxels."""

import io
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from nibabel.freesurfer.mghformat import (
    DATA_OFFSET,
    data_type_codes,
    footer_dtype,
    header_dtype,
    hf_dtype,
)
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats import raw
from resample_cli.formats.base import Reader, ReadOptions, Warn
from resample_cli.formats.image import Image, Matrix, tidy
from resample_cli.formats.mgh.tags import COLOUR_TABLE, FooterTag, split_tags, table_entries
from resample_cli.formats.nifti.rounding import decimal
from resample_cli.formats.raw_volume import VolumeReader, check_size, content_of
from resample_cli.formats.series import pick_series
from resample_cli.formats.volumes import axes, geometry
from resample_cli.formats.volumes.fitting import LABEL_TABLE, palette_of

# Since FreeSurfer 7.4, the bytes above the version's lowest say what the values are.
_LABEL_INTENT = 1

_MOST_FOOTER_BYTES = 64 << 20
# FreeSurfer takes a file that states no directions as coronal: left, inferior, anterior.
_CORONAL = ((-1, 0, 0), (0, 0, -1), (0, 1, 0))


@record
class MghHeader:
    """The `metadata` of an MGH image."""

    fields: NDArray[Any]  # one record of nibabel's type for the header and the footer
    tags: tuple[FooterTag, ...] = ()
    has_all_tags: bool = True

    @property
    def marks_labels(self) -> bool:
        return bool(table_entries(self.tags)) or int(self.fields["version"]) >> 8 == _LABEL_INTENT

    def unmarked(self) -> "MghHeader":
        fields = self.fields.copy()
        fields["version"] &= 0xFF
        return MghHeader(fields, tuple(tag for tag in self.tags if tag.code != COLOUR_TABLE))


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    pick_series(1, options.series, warn)
    with ExitStack() as on_failure:
        file = on_failure.enter_context(io.FileIO(location))
        header = _read_header(file)
        file.seek(0)
        content = content_of(file)
        image, stored_axes = describe(header, options, content is not file, warn)
        files = (Path(location),)
        reader = VolumeReader(image, files, file, content, DATA_OFFSET, ">", stored_axes)
        on_failure.pop_all()
    return reader


def _read_header(file: io.FileIO) -> MghHeader:
    """The footer tells labels from intensities, so a gzipped file is inflated to reach it."""
    content = content_of(file)
    start = raw.read_up_to(content, header_dtype.itemsize)
    if len(start) < header_dtype.itemsize:
        raise ResampleError("the file ends inside its header; copy or download it again.")
    fields = np.frombuffer(start, header_dtype)[0]
    if fields["version"] & 0xFF != 1:
        raise ResampleError(
            "it does not start with an MGH header; check that its extension matches its format."
        )
    if fields["dims"].min() < 1:
        raise ResampleError(f"its header is damaged: {fields['dims'].tolist()} is no shape.")
    end = DATA_OFFSET + math.prod(fields["dims"].tolist()) * _sample_type(fields).itemsize
    check_size(end, file, content, "the file")
    content.seek(end - 1)
    raw.read_exactly(content, memoryview(bytearray(1)))
    footer = raw.read_up_to(content, footer_dtype.itemsize).ljust(footer_dtype.itemsize, b"\0")
    tags = split_tags(raw.read_up_to(content, _MOST_FOOTER_BYTES))
    return MghHeader(np.frombuffer(start + footer, hf_dtype).reshape(()), *tags)


def _sample_type(fields: Any) -> np.dtype[Any]:
    code = int(fields["type"])
    if code not in data_type_codes.value_set("code"):
        raise ResampleError(
            f"its data type, number {code}, is not supported; convert it with mri_convert."
        )
    return cast("np.dtype[Any]", data_type_codes.numpy_dtype[code]).newbyteorder("=")


def describe(
    header: MghHeader, options: ReadOptions, is_compressed: bool, warn: Warn
) -> tuple[Image, str]:
    """The image, and the order of its axes in the file."""
    fields = header.fields
    shape = fields["dims"].tolist()[::-1]
    letters = axes.relabelled("TZYX", shape, options.axes)
    image, stored_axes = axes.image_of(letters, shape, _sample_type(fields))
    with np.errstate(all="ignore"):
        image = _placed(image, fields, letters[::-1], warn)
    entries = table_entries(header.tags)
    milliseconds = decimal(fields["tr"])
    is_timed = "T" in image.axes and 0 < milliseconds < math.inf
    parts = {
        LABEL_TABLE: entries,
        "scan parameters": any(fields[name] for name in ("flip_angle", "te", "ti"))
        or (milliseconds and not is_timed),
        "FreeSurfer tags": any(tag.code != COLOUR_TABLE for tag in header.tags),
    }
    image = replace(
        image,
        unit="mm",
        is_anatomical=True,
        frame_seconds=tidy(milliseconds / 1000) if is_timed else None,
        is_labels=header.marks_labels,
        palette=palette_of({each.label: [part / 255 for part in each.colour] for each in entries}),
        label_names=tuple((each.label, each.name) for each in entries),
        is_compressed=is_compressed,
        metadata=header,
        metadata_only=tuple(name for name, is_present in parts.items() if is_present),
    )
    return geometry.corrected(image, options.spacing), stored_axes


def _placed(image: Image, fields: Any, letters: str, warn: Warn) -> Image:
    """`letters` come fastest first. The header states where index size / 2 lies."""
    sizes = np.abs(_decimals(fields["delta"]))
    directions, middle = _decimals(fields["Mdc"]), _decimals(fields["Pxyz_c"])
    if fields["goodRASFlag"] <= 0:
        warn("it states no orientation, so it is taken as FreeSurfer does: coronal, about 0.")
        directions, middle = np.array(_CORONAL, float), np.zeros(3)
        sizes = np.where((sizes > 0) & (sizes < math.inf), sizes, 1)
    steps = directions * sizes[:, None]
    origin = middle - fields["dims"][:3] / 2 @ np.nan_to_num(steps, posinf=0, neginf=0)
    stored = [letters.find(axis, 0, 3) for axis in "XYZ"]
    image = geometry.with_steps(image, [steps[n] if n >= 0 else None for n in stored], origin)
    # The stated sizes count, even where the directions are not of unit length.
    pairs = zip(image.spacing, stored, strict=True)
    return replace(image, spacing=tuple(size and float(sizes[n]) for size, n in pairs))


def _decimals(values: NDArray[Any]) -> Matrix:
    return np.array([decimal(value) for value in values.flat]).reshape(values.shape)
