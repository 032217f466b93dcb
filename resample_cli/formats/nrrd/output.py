"""Plans a NRRD of one file."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError
from resample_cli.formats import raw
from resample_cli.formats.base import (
    Output,
    ReadOptions,
    Warn,
    WriteOptions,
    Writer,
    warn_of_losses,
)
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, Pick, tidy
from resample_cli.formats.nrrd import gradients, segments, space
from resample_cli.formats.nrrd.header import NrrdAxis, NrrdHeader, type_name
from resample_cli.formats.nrrd.reader import COLOUR_KINDS, UNKNOWN_KINDS, describe
from resample_cli.formats.raw_volume import VolumeOutput, WatchedWriter
from resample_cli.formats.volumes import axes, fitting, geometry, text_header

# Slicer describes each entry of a sequence in keys that name the axis by its number.
_OF_SEQUENCE = re.compile(r"axis [0-9]+ (index|item) .*|MultiVolume\..*")
_INDEX_VALUES = re.compile(r"axis [0-9]+ index (values|type)")


class NrrdOutput(VolumeOutput):
    """A header of text, and then the voxels."""

    def __init__(self, image: Image, header: NrrdHeader, interleaved_axes: int) -> None:
        start = header.to_bytes()
        super().__init__(
            image, start, is_start_plain=True, byte_order="<", interleaved_axes=interleaved_axes
        )
        self.header = header


class NewSegmentation(NrrdOutput):
    """Its header gets a segment for each label, once the voxels have shown which there are."""

    def writer(self, path: Path, level: int, resources: Resources) -> Writer:
        self._finder = segments.SegmentFinder(self.levels[level].image)
        return WatchedWriter(super().writer(path, level, resources), self._finder.see)

    def complete(self, path: Path) -> None:
        header = replace(self.header, keys={**self.header.keys, **self._finder.keys()})
        raw.replace_start(path, len(self.start), header.to_bytes())


def plan_output(
    source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
) -> Output:
    (grid,) = grids
    is_deflated = fitting.is_deflated(source, options, "NRRD")
    old = source.metadata if isinstance(source.metadata, NrrdHeader) else None
    is_segmentation = segments.names_segmentation(options.extension)
    image = geometry.on_grid(source, grid)
    donor = (grid.reference or source).metadata
    # ITK heeds no unit, so a body is in millimetres unless a NRRD has stated another.
    if image.is_anatomical and not (isinstance(donor, NrrdHeader) and "space" in donor.fields):
        image = geometry.in_unit(image, "mm", "NRRD", warn)
    image = fitting.with_type(image, options.dtype, fitting.WIDE_TYPES, "NRRD", warn)
    if is_segmentation:
        _check_segmentation(image)
    if old is None:
        kept = [fitting.LABEL_TABLE] * is_segmentation
        warn_of_losses(image, "NRRD", warn, kept)

    inner = _inner_axes(image, old, is_segmentation)
    slow = "".join(axis for axis in axes.other_axes(image) if axis not in inner)
    image = axes.with_order(image, slow, inner)
    stated_space = space.stated_space(image, old, is_segmentation, warn)
    spatial = "".join(letter for letter in "XYZ" if letter in stated_space.axes)
    letters = "S" * (image.length("S") > 1) + inner[::-1] + spatial + slow[::-1]
    stored = [NrrdAxis(2, "complex")] * (image.dtype.kind == "c")
    for letter in letters:
        if letter in stated_space.axes:
            stored.append(_with_notes(stated_space.axes[letter], letter, old, grid))
        else:
            stored.append(_other_axis(image, letter, old, is_segmentation, warn))
    fields = {
        "type": type_name(np.finfo(image.dtype).dtype if image.dtype.kind == "c" else image.dtype),
        "dimension": len(stored),
        "endian": "little",
        "encoding": "gzip" if is_deflated else "raw",
        **stated_space.fields,
        **_lasting_fields(old, options.keeps_values),
    }
    header = NrrdHeader(fields, stored, {}, old.comments if old else ())
    image = geometry.as_stated(image, describe(header, options.extension, ReadOptions())[0])

    keys = _picked_keys(old, source.picks, warn) if old else {}
    if not geometry.keeps_grid(source, grid):
        keys = segments.on_grid(keys, image)
    if "measurement frame" in fields or gradients.has_gradients(keys):
        header = space.with_turned_frame(header, source, image, grid, warn)
    if segments.has_segments(keys) and not (image.is_labels or is_segmentation):
        warn("the values are no longer labels, so its segments are left out.")
        keys = {key: value for key, value in keys.items() if not segments.owns(key)}
    has_segments = segments.has_segments(keys)
    is_marked_otherwise = (is_segmentation or has_segments) and not text_header.marks_labels(keys)
    needs_mark = image.is_labels and not is_marked_otherwise
    header = replace(header, keys=text_header.lasting_keys(keys, needs_mark))
    kind = NewSegmentation if is_segmentation and not has_segments else NrrdOutput
    return kind(image, header, len(inner))


def _check_segmentation(image: Image) -> None:
    if image.dtype.kind == "c" or image.length("S") > 1 or len(axes.other_axes(image)) > 1:
        raise ResampleError(
            "a .seg.nrrd holds layers of plain labels, and it has more than that; pick some with "
            "--channel or --time, or write a .nrrd."
        )


def _inner_axes(image: Image, old: NrrdHeader | None, is_segmentation: bool) -> str:
    """The axes that are to vary faster than X, the slowest first."""
    others = axes.other_axes(image)
    if is_segmentation:
        return others
    if old is not None:
        return "".join(axis for axis in others if old.letters.find(axis) < old.letters.find("Y"))
    return "C" * ("C" in others and image.length("S") == 1 and image.dtype.kind != "c")


def _with_notes(axis: NrrdAxis, letter: str, old: NrrdHeader | None, grid: OutputGrid) -> NrrdAxis:
    """With what the source said of the spatial axis that this one runs along, if there is one."""
    if old is None or letter not in "XYZ":
        return axis
    step = np.abs(grid.in_source[:3, "XYZ".index(letter)])
    own = old.axis("XYZ"[step.argmax()])
    if own is None or np.count_nonzero(step > 1e-6) > 1:
        return axis
    return axis._replace(
        kind="space" if own.kind == "space" else axis.kind,
        centering=own.centering if axis.direction is not None else axis.centering,
        thickness=own.thickness if math.isclose(step.max(), 1) else math.nan,
        label=own.label,
    )


def _other_axis(
    image: Image, letter: str, old: NrrdHeader | None, is_segmentation: bool, warn: Warn
) -> NrrdAxis:
    """ITK takes the kinds `time` and `domain` for axes in space, so time is a labelled `list`."""
    size, pick = image.length(letter), image.pick_of(letter)
    own = old.axis(letter) if old else None
    if is_segmentation:
        return NrrdAxis(size, "list")
    axis = NrrdAxis(size) if own is None else own._replace(size=size, direction=None)
    if pick is not None:
        axis = _picked_axis(axis, pick)
    is_unnamed = axis.kind.lower() in ("domain", "space", "time", *UNKNOWN_KINDS)
    if letter == "S" and (is_unnamed or pick or axis.kind.lower() in COLOUR_KINDS):
        return axis._replace(kind=fitting.colour_kind(image, "NRRD", warn))
    if letter == "T":
        axis = axis._replace(kind="list", label=axis.label or "time")
        if math.isnan(axis.spacing) and image.frame_seconds:
            axis = axis._replace(spacing=image.frame_seconds, unit="s")
    elif is_unnamed or (pick and axis.kind != "list"):
        axis = axis._replace(kind="vector" if letter == "C" else "list")
    return axis


def _picked_axis(axis: NrrdAxis, pick: Pick) -> NrrdAxis:
    if not isinstance(pick.indices, range):
        return axis._replace(spacing=math.nan, least=math.nan, most=math.nan)
    least = tidy(axis.least + pick.indices.start * axis.spacing)
    return axis._replace(spacing=tidy(axis.spacing * pick.indices.step), least=least, most=math.nan)


def _lasting_fields(old: NrrdHeader | None, keeps_values: bool) -> dict[str, object]:
    names = ("content", *(("sample units", "old min", "old max") if keeps_values else ()))
    return {name: old.fields[name] for name in names if old and name in old.fields}


def _picked_keys(old: NrrdHeader, picks: Sequence[Pick], warn: Warn) -> dict[str, str]:
    """The source's keys, for the layers or volumes that were selected."""
    keys = dict(old.keys)
    for pick in picks:
        if pick.length == 1 or pick.axis == "S":
            continue
        keys = gradients.picked(segments.picked(keys, pick.indices), pick.indices, warn)
        described = [key for key in keys if _OF_SEQUENCE.fullmatch(key)]
        kept = [key for key in described if _INDEX_VALUES.fullmatch(key) and len(pick.indices) > 1]
        for key in kept:
            if len(words := keys[key].split()) == pick.length:
                keys[key] = " ".join(words[index] for index in pick.indices)
        if dropped := set(described) - set(kept):
            warn("its keys for each frame of the whole sequence no longer hold, and are dropped.")
            keys = {key: value for key, value in keys.items() if key not in dropped}
    return keys
