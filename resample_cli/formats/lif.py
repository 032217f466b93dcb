"""Leica's LIF, which is only read. Its XML gives the step in bytes along each axis."""

from __future__ import annotations

import io
import itertools
import math
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.units import seconds_in, unit_named
from resample_cli.formats import microscopes
from resample_cli.formats.base import Layout, Reader, ReadOptions, Warn
from resample_cli.formats.image import Image
from resample_cli.formats.library_errors import damage_reported, damaged
from resample_cli.formats.overruled import overruled
from resample_cli.formats.series import pick_series
from resample_cli.formats.spacing import converted
from resample_cli.formats.strided import StridedArray

# E and L are the wavelengths of emission and of the laser, and M counts stage positions.
_LETTERS = dict(zip(range(1, 12), "XYZTERNQLMO", strict=True))
_COLOURS = {
    "Red": "FF0000",
    "Green": "00FF00",
    "Blue": "0000FF",
    "Gray": "FFFFFF",
    "Cyan": "00FFFF",
    "Magenta": "FF00FF",
    "Yellow": "FFFF00",
}
_RGB_TAGS = ["1", "2", "3"]
_DESCRIPTION = "Data/Image/ImageDescription"


class _LifAxis(NamedTuple):
    """One axis of an image, as the XML describes it."""

    length: int
    byte_step: int
    origin: float = 0
    step: float | None = None  # It is in `unit`.
    unit: str = ""

    def step_in(self, unit: str) -> float | None:
        return converted(self.step, unit_named(self.unit), unit)


class _LifSeries(NamedTuple):
    """One image at one of its stage positions."""

    element: Element
    axes: dict[str, _LifAxis]  # The slowest comes first.
    position: int
    is_tile: bool

    def length(self, axis: str) -> int:
        return self.axes[axis].length if axis in self.axes else 1


def open_reader(location: str, options: ReadOptions, warn: Warn) -> Reader:
    microscopes.require_extra("LIF", "liffile")
    from liffile import LifFile

    path = Path(location)
    with ExitStack() as opened, damage_reported("liffile"):
        file = opened.enter_context(io.FileIO(path))
        with LifFile(path) as header:
            every, blocks = _every_series(header.xml_element), header.memory_blocks
        series = every[_pick(every, options.series, warn)]
        block = blocks.get(series.element.findall("Memory")[0].attrib["MemoryBlockID"])
        if block is None or not 0 < block.offset <= os.fstat(file.fileno()).st_size - block.size:
            raise damaged("the image's pixels are not all there")
        reader = LifReader(file, range(block.offset, block.offset + block.size), series, every)
        reader.files = (path,)
        result = overruled(reader, options)
        opened.pop_all()
    return result


def _every_series(root: Element) -> list[_LifSeries]:
    """liffile's own list may leave out an image that has another's name."""
    every = []
    for element in root.iter("Element"):
        memory = element.find("Memory")
        if element.find(_DESCRIPTION) is None or memory is None or memory.get("Size") == "0":
            continue
        axes = _axes(element)
        positions = axes["M"].length if "M" in axes else 1
        if positions > int(memory.attrib["Size"]):
            raise damaged(f"its header claims {positions:,} positions")
        is_tile = positions > 1 and _is_mosaic(element, axes)
        every += [_LifSeries(element, axes, number, is_tile) for number in range(positions)]
    return every


def _axes(element: Element) -> dict[str, _LifAxis]:
    axes = {}
    for stated in element.findall(f"{_DESCRIPTION}/Dimensions/DimensionDescription"):
        length = int(stated.attrib["NumberOfElements"])
        letter = _LETTERS.get(int(stated.attrib["DimID"]), "U")
        if length == 1:
            continue
        if letter in axes:
            raise ResampleError("it has two axes of one kind; export it from LAS X as TIFF.")
        # The stated length runs from the first voxel's centre to the last one's.
        step = float(stated.get("Length", 0)) / (length - 1)
        origin, unit = float(stated.get("Origin", 0)), stated.get("Unit", "")
        axes[letter] = _LifAxis(length, int(stated.attrib["BytesInc"]), origin, step or None, unit)
    return dict(sorted(axes.items(), key=lambda item: -item[1].byte_step))


def _is_mosaic(element: Element, axes: dict[str, _LifAxis]) -> bool:
    """A mosaic and a list of positions are stored alike, but tiles touch each other."""
    tiles = element.findall("Data/Image/Attachment[@Name='TileScanInfo']/Tile")
    places = [(float(tile.get("PosX", 0)), float(tile.get("PosY", 0))) for tile in tiles]
    sides = (abs(axes[a].step_in("m") or 0) * axes[a].length for a in "XY" if a in axes)
    reach = 1.01 * max(sides, default=0)
    distances = sorted(itertools.starmap(math.dist, itertools.pairwise(places)))
    return bool(distances) and 0 < distances[len(distances) // 2] <= reach


def _pick(every: list[_LifSeries], asked: int | None, warn: Warn) -> int:
    if not every:
        raise ResampleError("it holds no image; raw FLIM data must be exported from LAS X.")
    whole = [number for number, series in enumerate(every) if not series.is_tile]
    if asked is None and not whole:
        raise ResampleError(
            "it is a mosaic whose tiles are not stitched; merge them in LAS X, or pick one with "
            f"--series 0 to {len(every) - 1}."
        )
    tiles = len(every) - len(whole)
    remark = f" ({tiles} are single tiles of a mosaic)" if tiles else ""
    return pick_series(len(every), asked, warn, whole[0] if whole else 0, remark)


def _channels(series: _LifSeries) -> list[list[Element]]:
    """The description of each channel's samples. A colour camera's are red, green and blue."""
    stated = series.element.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    stated.sort(key=lambda each: int(each.attrib["BytesInc"]))
    triples = [
        sorted(stated[first : first + 3], key=lambda each: each.get("ChannelTag", ""))
        for first in range(0, len(stated), 3)
    ]
    if all([each.get("ChannelTag") for each in triple] == _RGB_TAGS for triple in triples):
        return triples
    return [[each] for each in stated]


def _stored_type(sample: Element) -> np.dtype[Any]:
    size = next(size for size in (1, 2, 4, 8) if int(sample.attrib["Resolution"]) <= 8 * size)
    return np.dtype(f"<{'f' if sample.get('DataType') == '1' else 'u'}{size}")


def _dyes(element: Element, channels: list[list[Element]]) -> list[str]:
    dyes = [first.findtext("ChannelProperty[Key='DyeName']/Value", "") for first, *_ in channels]
    settings = element.find("Data/Image/Attachment[@Name='HardwareSetting']")
    # Unless scans follow each other, the channels are the active detectors in their order.
    if not any(dyes) and settings is not None and settings.find("LDM_Block_Sequential") is None:
        scan = "ATLConfocalSettingDefinition"
        bands = {
            b.get("Channel"): b.get("DyeName", "") for b in settings.iterfind(f"{scan}//MultiBand")
        }
        detectors = settings.findall(f"{scan}//Detector[@IsActive='1']")
        dyes = [bands.get(detector.get("Channel"), "") for detector in detectors]
    return [dye.removeprefix("Leica/") for dye in dyes]


def _describe(
    series: _LifSeries, axes: dict[str, _LifAxis], channels: list[list[Element]]
) -> Image:
    lengths = {letter: axis.length for letter, axis in axes.items()}
    dtype = np.result_type(*(_stored_type(sample) for samples in channels for sample in samples))
    sizes = (axes[letter].step_in("um") if letter in axes else None for letter in "XYZ")
    image = microscopes.micrograph(lengths | {"S": len(channels[0])}, dtype, sizes)
    if "T" in axes and (seconds := (axes["T"].step or 0) * (seconds_in(axes["T"].unit) or 0)) > 0:
        image = replace(image, frame_seconds=float(f"{seconds:.9g}"))
    if series.element.find("Data/Image/Attachment[@Name='TileScanInfo']") is not None:
        image = replace(image, metadata_only=(*image.metadata_only, "stage position"))
    if len(channels) == image.length("C"):
        colours = [_COLOURS.get(first.get("LUTName", "")) for first, *_ in channels]
        return microscopes.with_channels(image, _dyes(series.element, channels), colours)
    sweep = axes["C"]
    first = converted(sweep.origin, unit_named(sweep.unit), "nm")
    if not first or (step := sweep.step_in("nm")) is None:
        return image
    names = [f"{first + number * step:.5g} nm" for number in range(sweep.length)]
    return microscopes.with_channels(image, names, ())


def _image_axes(series: _LifSeries, channels: list[list[Element]]) -> dict[str, _LifAxis]:
    """With C in its place. A lone channel's sweep of wavelengths becomes its channels."""
    axes = {letter: axis for letter, axis in series.axes.items() if letter != "M"}
    if len(channels) == 1:
        sweep = next((letter for letter in "EL" if letter in axes), None)
        return {"C" if letter == sweep else letter: axis for letter, axis in axes.items()}
    first, second = (int(samples[0].attrib["BytesInc"]) for samples in channels[:2])
    axes["C"] = _LifAxis(len(channels), second - first)
    return dict(sorted(axes.items(), key=lambda item: -item[1].byte_step))


class LifReader(Reader):
    """Reads one series. Each sample of each channel is an array with its own start and type."""

    def __init__(
        self, file: io.FileIO, block: range, series: _LifSeries, every: list[_LifSeries]
    ) -> None:
        self._file, self._every = file, every
        channels = _channels(series)
        axes = _image_axes(series, channels)
        steps = {letter: axis.byte_step for letter, axis in axes.items()}
        if len(channels) > 1:
            steps["C"] = 0
        voxels = math.prod(axis.length for axis in axes.values())
        reach = sum((axes[letter].length - 1) * step for letter, step in steps.items())
        start = block.start + (series.position and series.position * series.axes["M"].byte_step)
        places = [
            [(start + int(each.attrib["BytesInc"]), _stored_type(each)) for each in samples]
            for samples in channels
        ]
        ends = (first + reach + kind.itemsize for samples in places for first, kind in samples)
        if voxels > len(block) or max(ends) > block.stop:
            raise damaged("its header claims more pixels than it holds")
        self.image = _describe(series, axes, channels)
        in_order = [steps.get(axis, 0) for axis in self.image.axes]
        self._arrays = [
            [StridedArray(file, first, in_order, kind) for first, kind in samples]
            for samples in places
        ]

    def read(self, box: Box, out: NDArray[Any], resources: Resources) -> None:
        parts = {0: box}
        if len(self._arrays) > 1:
            axis = self.image.axes.index("C")
            parts = {c: boxes.replaced(box, axis, range(c, c + 1)) for c in box[axis]}
        for channel, part in parts.items():
            for sample, array in enumerate(self._arrays[channel]):
                one = (*part[:-1], range(sample, sample + 1))
                array.read(one, out[boxes.slices(one, box)])

    def layout(self) -> Layout:
        shapes = [
            [series.length(axis) for axis in ("XYZ" if "Z" in series.axes else "XY")]
            for series in self._every
        ]
        return microscopes.layout_of(self.image, None, shapes)

    def close(self) -> None:
        self._file.close()
