"""Finding an OME image's planes, which may lie in several files."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tifffile import TiffPage

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn
from resample_cli.formats.disk import special_kind
from resample_cli.formats.library_errors import damaged
from resample_cli.formats.tiff.damage import Misfit
from resample_cli.formats.tiff.directories import Directories, Page
from resample_cli.formats.tiff.metadata import positive
from resample_cli.formats.tiff.ome_index import OmeIndex
from resample_cli.formats.tiff.ome_sets import xml_in
from resample_cli.formats.tiff.ome_xml import remove, serialised
from resample_cli.formats.tiff.series import Contents, LazyPages, Series, series_of, shortened


class _Run(NamedTuple):
    """Planes that follow each other both in the image and in a file."""

    plane: int
    path: Path
    page: int
    length: int | None  # None: all of the file's pages


def first_member(companion: Path) -> Path:
    """A file of pixels that a file of OME metadata describes."""
    try:
        files = [file for each in OmeIndex(companion, xml_in(companion)).holders for file in each]
    except Misfit as misfit:
        raise damaged(misfit.reason) from misfit
    if not files or companion in files:
        raise ResampleError("it names no TIFF files that hold its planes; give those instead.")
    return _present(next((file for file in files if file.is_file()), files[0]))


def _present(path: Path) -> Path:
    if kind := special_kind(path):
        raise ResampleError(
            f"some of its planes are in '{path.name}', which is a {kind}, not a file; "
            "save its contents to a file first."
        )
    if not path.is_file():
        raise ResampleError(
            f"some of its planes are in '{path.name}', which is missing; copy it too."
        )
    return path


def ome_contents(
    file: Directories, xml: str, companion: Path | None, warn: Warn
) -> Contents | None:
    """None where the XML does not say which pages are which planes."""
    index = OmeIndex(companion, xml_in(companion)) if companion else OmeIndex(file.path, xml)
    if not index.images:
        cause = (
            f"its OME metadata is in '{index.companion.name}', which is "
            f"{'not a file' if index.companion.exists() else 'missing'}"
            if index.companion and not index.companion.is_file()
            else "its OME-XML lists no planes"
        )
        warn(f"{cause}; only pages are read.")
        return None
    own = [number for number, files in enumerate(index.holders) if file.path in files]
    listed = {page for number in own for page in _own_pages(file, index, index.images[number])}
    images = [partial(_series, file, index, image, warn) for image in index.images]
    # Each file of a set describes all of the set's images; its own comes first. One that holds
    # none of them only points to the others, and its page is a placeholder.
    contents = Contents(images, listed, own[0]) if own else Contents(images, range(len(file)))
    return replace(contents, shapes=[_spatial_shape(image) for image in index.images])


def _spatial_shape(image: Element) -> list[int]:
    """Only a report shows this, so a size that is damaged counts as 1."""
    pixels = image.findall("Pixels")[0]
    x, y, z = (int(positive(pixels.get(f"Size{axis}")) or 1) for axis in "XYZ")
    return [x, y, z] if z > 1 else [x, y]


def _own_pages(file: Directories, index: OmeIndex, image: Element) -> Iterator[int]:
    """The pages of this file that belong to the image."""
    for data, path in index.entries(image):
        if path == file.path and (first := _integer(data, "IFD")) < len(file):
            count = _plane_count(data) or math.prod(_sizes(image, file.keyframe(first)).values())
            yield from range(len(file))[first : first + count]


def _sizes(image: Element, keyframe: TiffPage) -> dict[str, int]:
    """The axes that count planes, slowest first."""
    pixels = image.findall("Pixels")[0]
    sizes = {axis: _integer(pixels, f"Size{axis}", "") for axis in "ZCT"}
    sizes["C"] = max(1, sizes["C"] // keyframe.samplesperpixel)
    order = pixels.get("DimensionOrder", "")[:1:-1]
    if sorted(order) != sorted(sizes) or min(sizes.values()) < 1:
        raise Misfit("its OME-XML gives no order or no length for Z, C and T")
    return {axis: sizes[axis] for axis in order}


def _integer(element: Element, key: str, default: str = "0") -> int:
    value = element.get(key, default).strip()
    if not value.isdecimal() or len(value) > 20:
        raise Misfit(f"its OME-XML has '{value}' for {key}")
    return int(value)


def _runs(index: OmeIndex, image: Element, sizes: dict[str, int]) -> list[_Run]:
    runs = []
    for data, path in index.entries(image):
        plane = 0
        for axis, size in sizes.items():
            plane = plane * size + _integer(data, f"First{axis}")
        runs.append(_Run(plane, path, _integer(data, "IFD"), _plane_count(data)))
    return sorted(runs, key=lambda run: run.plane)


def _plane_count(data: Element) -> int | None:
    """None stands for all of a file's pages."""
    default = data.get("NumPlanes") or str(int("IFD" in data.attrib))
    return _integer(data, "PlaneCount", default) or None


def _series(file: Directories, index: OmeIndex, image: Element, warn: Warn) -> Series:
    entries = index.entries(image)
    for path in dict.fromkeys(path for _, path in entries):
        _present(path)
    data, home = next((entry for entry in entries if entry[1] == file.path), entries[0])
    keyframe = _keyframe(file.sibling(home), _integer(data, "IFD"))
    pixels = image.findall("Pixels")[0]
    width, height = (_integer(pixels, f"Size{axis}") for axis in "XY")
    if (width, height) != (keyframe.imagewidth, keyframe.imagelength):
        raise Misfit(f"its OME-XML gives planes of {width}x{height}, unlike its pages")
    sizes = _sizes(image, keyframe)
    runs = _runs(index, image, sizes)
    planned = math.prod(sizes.values())
    if (held := _planes_held(file, runs, planned)) < planned:
        sizes = shortened(sizes, held, warn)
        _forget_the_rest(pixels, sizes)
    root = index.root
    remove(root, [other for other in root.findall("Image") if other is not image])
    remove(pixels, pixels.findall("TiffData"))
    if any(element.tag.endswith("ModuloAlongZ") for element in root.iter()):
        warn("its Z axis also counts angles, tiles or phases; resample only X and Y.")
    planes = math.prod(sizes.values())
    runs = _needed(runs, planes)
    series = series_of("ome", sizes, keyframe, _pages(file, runs, planes, keyframe))
    files = [*([index.companion] if index.companion else []), *(run.path for run in runs)]
    return replace(series, xml=serialised(root), files=tuple(files))


def _keyframe(file: Directories, index: int) -> TiffPage:
    if index >= len(file):
        raise Misfit(f"its OME-XML lists page {index}, which '{file.path.name}' lacks")
    return file.keyframe(index)


def _planes_held(own: Directories, runs: list[_Run], total: int) -> int:
    """How many planes there are before the first that is not listed, or that no page holds.

    Writers fill their files in order, so only the last ones are opened to count their pages.
    """
    reach, joined = 0, []
    for run in runs:
        if run.plane > reach or run.plane >= total:
            break
        joined.append(run)
        reach = max(reach, run.plane + (run.length or total))
    for run in reversed(joined):
        file = own.member(run.path)
        if run.page < len(file):
            held = min(reach, total, run.plane + len(file) - run.page)
            if held < total and file.has_unlinked_page():
                raise damaged(f"'{file.path.name}' lacks plane {held} of {total}")
            return held
        reach = run.plane
    return 0


def _forget_the_rest(pixels: Element, sizes: dict[str, int]) -> None:
    """Take out what the XML says of planes and channels that were planned but are not read."""
    planes = [
        plane
        for plane in pixels.findall("Plane")
        if any(_integer(plane, f"The{axis}") >= size for axis, size in sizes.items())
    ]
    remove(pixels, [*planes, *pixels.findall("Channel")[sizes["C"] :]])


def _pages(own: Directories, runs: list[_Run], total: int, keyframe: TiffPage) -> LazyPages:
    """`runs` are those that hold a plane which none before them does."""
    starts = [run.plane for run in runs]

    def located(plane: int) -> Page:
        run = runs[max(bisect_right(starts, plane) - 1, 0)]
        if not 0 <= plane - run.plane < (run.length or total):
            raise damaged(f"its OME-XML does not say where plane {plane} of {total} is")
        file, index = own.member(run.path), run.page + plane - run.plane
        if index >= len(file):
            raise damaged(f"'{run.path.name}' lacks plane {plane} of {total}")
        return file.page(index, keyframe)

    return LazyPages(total, located)


def _needed(runs: list[_Run], total: int) -> list[_Run]:
    """Less those that only repeat planes. One of no stated length reaches as far as the next."""
    needed, reach = [], 0
    for run in runs:
        if reach < (end := run.plane + (run.length or 1)) and run.plane < total:
            needed.append(run)
            reach = end
    return needed
