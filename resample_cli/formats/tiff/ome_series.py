"""Finding an OME image's planes, which may lie in several files."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tifffile import TiffPage

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn
from resample_cli.formats.series import pick_series
from resample_cli.formats.tiff.damage import damaged
from resample_cli.formats.tiff.directories import Directories, Page
from resample_cli.formats.tiff.ome import parse, remove, serialised
from resample_cli.formats.tiff.series import Series


class _Run(NamedTuple):
    """Planes that follow each other both in the image and in a file."""

    plane: int
    path: Path
    page: int
    length: int | None  # None: all of the file's pages


def choose_ome_series(file: Directories, asked: int | None, warn: Warn) -> Series | None:
    """None where the file's metadata is kept in another that is not there."""
    root = _parsed(file.tiff.pages.first.description)
    own_uuid = root.get("UUID")
    companions: tuple[Path, ...] = ()
    if (pointer := root.find("BinaryOnly")) is not None:
        companion = file.path.parent / pointer.get("MetadataFile", "")
        if not companion.is_file():
            warn(
                f"its OME metadata is in '{companion.name}', which is missing; only pages are read."
            )
            return None
        root, companions = _parsed(_xml_in(companion)), (companion,)
    images = [image for image in root.findall("Image") if image.find("Pixels/TiffData") is not None]
    if not images:
        raise damaged("its OME-XML lists no planes")
    holders = [
        {_path(data, file.path, own_uuid) for data in image.iterfind("Pixels/TiffData")}
        for image in images
    ]
    # Each file of a set describes all of the set's images; its own comes first.
    own = next((i for i, paths in enumerate(holders) if file.path in paths), 0)
    image = images[pick_series(len(images), asked, warn, default=own)]
    remove(root, [other for other in root.findall("Image") if other is not image])
    if any(element.tag.endswith("ModuloAlongZ") for element in root.iter()):
        warn("its Z axis also counts angles, tiles or phases; resample only X and Y.")
    return _series(file, root, own_uuid, companions)


def _parsed(xml: str | bytes) -> Element:
    try:
        return parse(xml)
    except ElementTree.ParseError as error:
        raise damaged(f"its OME-XML is not well formed: {error}") from error


def _xml_in(path: Path) -> str | bytes:
    if path.suffix.lower() in (".ome", ".xml"):
        return path.read_bytes()
    with closing(Directories(path)) as file:
        return file.tiff.pages.first.description


def _path(data: Element, own: Path, own_uuid: str | None) -> Path:
    uuid = data.find("UUID")
    # The UUID decides, as a file that was renamed still lists its old name.
    if uuid is None or (own_uuid and (uuid.text or "").strip() == own_uuid):
        return own
    return own.parent / uuid.get("FileName", own.name)


def _series(
    file: Directories, root: Element, own_uuid: str | None, companions: tuple[Path, ...]
) -> Series:
    pixels = root.findall("Image/Pixels")[0]
    entries = pixels.findall("TiffData")
    paths = [_path(data, file.path, own_uuid) for data in entries]
    if own_uuid is None and len(set(paths)) == 1 and not paths[0].exists():
        # The file was renamed, and has no UUID by which to recognise itself.
        paths = [file.path] * len(paths)
    for path in dict.fromkeys(paths):
        if not path.is_file():
            raise ResampleError(
                f"some of its planes are in '{path.name}', which is missing; copy it too."
            )
    home = paths.index(file.path) if file.path in paths else 0
    keyframe = _keyframe(file.sibling(paths[home]), int(entries[home].get("IFD", 0)))
    sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in "XYZCT"}
    if (sizes["X"], sizes["Y"]) != (keyframe.imagewidth, keyframe.imagelength):
        raise damaged(f"its OME-XML gives planes of {sizes['X']}x{sizes['Y']}, unlike its pages")
    sizes["C"] = max(1, sizes["C"] // keyframe.samplesperpixel)
    order = pixels.attrib["DimensionOrder"][:1:-1]
    runs = sorted(
        (_run(data, path, order, sizes) for data, path in zip(entries, paths, strict=True)),
        key=lambda run: run.plane,
    )
    pages = _pages(file, runs, math.prod(sizes[axis] for axis in order), keyframe)
    leading = [axis for axis in order if sizes[axis] != 1]
    shape = (*(sizes[axis] for axis in leading), *keyframe.shape)
    remove(pixels, entries)
    axes = "".join(leading) + keyframe.axes
    return Series("ome", axes, shape, keyframe, pages, serialised(root), companions)


def _keyframe(file: Directories, index: int) -> TiffPage:
    if not 0 <= index < len(file):
        raise damaged(f"its OME-XML lists page {index}, which '{file.path.name}' lacks")
    return file.keyframe(index)


def _run(data: Element, path: Path, order: str, sizes: dict[str, int]) -> _Run:
    plane = 0
    for axis in order:
        plane = plane * sizes[axis] + int(data.get(f"First{axis}", 0))
    count = int(data.get("PlaneCount") or data.get("NumPlanes") or "IFD" in data.attrib)
    return _Run(plane, path, int(data.get("IFD", 0)), count or None)


def _pages(own: Directories, runs: list[_Run], total: int, keyframe: TiffPage) -> Iterator[Page]:
    done = 0
    file = own
    try:
        for run in runs:
            if run.plane > done:
                break
            if run.path != file.path:
                if file is not own:
                    file.close()
                file = own if run.path == own.path else Directories(run.path)
            stop = min(total, run.plane + (run.length or len(file) - run.page))
            for index in range(run.page + done - run.plane, run.page + stop - run.plane):
                if not 0 <= index < len(file):
                    raise damaged(f"'{run.path.name}' lacks plane {done} of {total}")
                yield file.page(index, keyframe)
                done += 1
    finally:
        if file is not own:
            file.close()
    if done < total:
        raise damaged(f"its OME-XML does not say where plane {done} of {total} is")
