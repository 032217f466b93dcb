"""3D Slicer's keys, which name the labels of a segmentation and say where each lies."""

import colorsys
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.affine import LPS
from resample_cli.formats.image import Image
from resample_cli.formats.volumes.axes import other_axes
from resample_cli.formats.volumes.fitting import palette_of
from resample_cli.formats.volumes.text_header import spelled

_OF_SEGMENT = re.compile(r"Segment([0-9]{1,9})_(.*)")
_OFFSET = "Segmentation_ReferenceImageExtentOffset"
_PARAMETERS = "Segmentation_ConversionParameters"
_REFERENCE = re.compile(r"(?<=Reference image geometry\|)[^|&]*")
# Past this many, the values are hardly labels. Slicer lists them itself where a header does not.
_MOST_SEGMENTS = 10_000
_RUN_SAMPLES = 1 << 18

Segment = dict[str, str]


def names_segmentation(extension: str) -> bool:
    return extension.startswith(".seg.")


def has_segments(keys: Mapping[str, str]) -> bool:
    return "Segment0_ID" in keys or "Segment0_Name" in keys


def owns(key: str) -> bool:
    return key.startswith("Segmentation_") or _OF_SEGMENT.fullmatch(key) is not None


def _segments(keys: Mapping[str, str]) -> dict[int, Segment]:
    segments: dict[int, Segment] = {}
    for match in filter(None, map(_OF_SEGMENT.fullmatch, keys)):
        segments.setdefault(int(match[1]), {})[match[2]] = keys[match[0]]
    return dict(sorted(segments.items()))


def _with_segments(keys: Mapping[str, str], segments: Sequence[Segment]) -> dict[str, str]:
    """Slicer stops at the first number that is missing, so they are counted anew."""
    return {
        f"Segment{number}_{name}": value
        for number, segment in enumerate(segments)
        for name, value in segment.items()
    } | {key: value for key, value in keys.items() if not _OF_SEGMENT.fullmatch(key)}


def with_label_table(image: Image, keys: Mapping[str, str]) -> Image:
    """With its labels' names and colours, unless a label means different things in two layers."""
    segments = list(_segments(keys).values())
    try:
        labels = [int(segment.get("LabelValue", "1")) for segment in segments]
        colours = [np.reshape(each["Color"].split(), 3).astype(float).tolist() for each in segments]
    except (KeyError, ValueError):
        return image
    if len(set(labels)) < len(labels):
        return image
    names = tuple(zip(labels, (segment.get("Name", "") for segment in segments), strict=True))
    palette = palette_of(dict(zip(labels, colours, strict=True)))
    return replace(image, label_names=names, palette=palette)


def picked(keys: Mapping[str, str], layers: Sequence[int]) -> dict[str, str]:
    """Only the segments in these layers. An older file has a layer for each segment."""
    kept = []
    for number, segment in _segments(keys).items():
        old = segment.get("Layer", str(number)).strip()
        news = [new for new, layer in enumerate(layers) if str(layer) == old]
        kept += [segment | {"Layer": str(new)} for new in news[:1]]
    return _with_segments(keys, kept)


def on_grid(keys: Mapping[str, str], image: Image) -> dict[str, str]:
    """Slicer crops each segment to its stated extent, so that becomes the whole new grid."""
    extent = {"Extent": _extent(image, " ")}
    moved = _with_segments(keys, [segment | extent for segment in _segments(keys).values()])
    if _OFFSET in keys:
        moved[_OFFSET] = "0 0 0"
    if _PARAMETERS in keys:
        moved[_PARAMETERS] = _REFERENCE.sub(_reference_geometry(image), keys[_PARAMETERS])
    return moved


def _extent(image: Image, between: str) -> str:
    return between.join(f"0{between}{length - 1}" for length in image.size_xyz)


def _reference_geometry(image: Image) -> str:
    """Slicer takes a world that is no body's as LPS, and states this matrix in RAS."""
    affine = np.eye(4) if image.affine is None else image.affine
    in_ras = affine if image.is_anatomical else LPS @ affine
    return f"{spelled(in_ras.flat, ';')};{_extent(image, ';')};"


class SegmentFinder:
    """Notes the labels in each layer of a new segmentation, as its voxels are written."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._plane = image.length("X") * image.length("Y")
        self._labels: list[set[int]] = [
            set() for _ in range(image.length(other_axes(image) or "C"))
        ]
        self._position = 0

    def see(self, slab: NDArray[Any]) -> None:
        """Slabs follow each other, and the layers take turns plane by plane."""
        left = slab.reshape(-1)
        while len(left) and not self._has_too_many:
            plane, within = divmod(self._position, self._plane)
            count = _RUN_SAMPLES if len(self._labels) == 1 else self._plane - within
            run, left = np.split(left, [min(count, _RUN_SAMPLES)])
            changes = np.append(run[1:][run[1:] != run[:-1]], run[:1])
            found = np.unique(changes[np.isfinite(changes)]).tolist()
            self._labels[plane % len(self._labels)].update(map(int, found))
            self._position += len(run)

    @property
    def _has_too_many(self) -> bool:
        return sum(map(len, self._labels)) > _MOST_SEGMENTS

    def keys(self) -> dict[str, str]:
        if self._has_too_many:
            return {}
        found = [
            (n, label) for n, labels in enumerate(self._labels) for label in sorted(labels - {0})
        ]
        names = dict(self._image.label_names)
        segments = [
            {
                "ID": f"Segment_{number + 1}",
                "Name": " ".join(names.get(label, f"Label {label}").replace("\\", "\\\\").split()),
                "Color": spelled(round(float(part), 6) for part in self._colour(label)),
                "LabelValue": str(label),
                "Layer": str(layer),
                "Extent": _extent(self._image, " "),
                "Tags": "",
            }
            for number, (layer, label) in enumerate(found)
        ]
        geometry = f"Reference image geometry|{_reference_geometry(self._image)}|&"
        general = {
            "Segmentation_MasterRepresentation": "Binary labelmap",
            "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
            _PARAMETERS: geometry,
            _OFFSET: "0 0 0",
        }
        return _with_segments(general, segments)

    def _colour(self, label: int) -> Sequence[float]:
        """Without a palette, hues step by the golden ratio, which keeps neighbours apart."""
        palette = self._image.palette
        if palette is not None and 0 <= label < len(palette):
            return list(palette[label])
        return colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.6, 0.9)
