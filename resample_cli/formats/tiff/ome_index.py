"""The images in a file's OME-XML, and the file in which each of their planes lies."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from resample_cli.core.records import cached_property
from resample_cli.formats.tiff.damage import Misfit
from resample_cli.formats.tiff.ome_sets import is_companion, xml_in
from resample_cli.formats.tiff.ome_xml import parse


class OmeIndex:
    """The OME-XML of the file at `path`, or that of the companion that it points to."""

    def __init__(self, path: Path, xml: str | bytes) -> None:
        self.path = path
        self.root = _parsed(xml)
        self._own_uuid = None if is_companion(path) else self.root.get("UUID")
        self.companion = path if is_companion(path) else None
        if (pointer := self.root.find("BinaryOnly")) is not None:
            self.companion = path.parent / pointer.get("MetadataFile", "")
            if self.companion.is_file():
                self.root = _parsed(xml_in(self.companion))
        self.images = [
            image for image in self.root.findall("Image") if image.findall("Pixels/TiffData")
        ]

    @cached_property
    def holders(self) -> list[list[Path]]:
        """The files of each image."""
        return [
            list(dict.fromkeys(path for _, path in self.entries(image))) for image in self.images
        ]

    def entries(self, image: Element) -> list[tuple[Element, Path]]:
        """The image's TiffData elements, each with its file."""
        found = image.findall("Pixels/TiffData")
        # Bio-Formats gives a count of 0 to a plane that was never written.
        found = [data for data in found if data.get("PlaneCount") != "0"] or found
        paths = [self._path(data) for data in found]
        is_lone = self._own_uuid is None and not is_companion(self.path) and len(set(paths)) == 1
        if is_lone and not paths[0].exists():
            # The file was renamed, and has no UUID by which to recognise itself.
            paths = [self.path] * len(paths)
        return list(zip(found, paths, strict=True))

    def _path(self, data: Element) -> Path:
        uuid = data.find("UUID")
        # The UUID decides, as a file that was renamed still lists its old name.
        if uuid is None or (self._own_uuid and (uuid.text or "").strip() == self._own_uuid):
            return self.path
        return self.path.parent / uuid.get("FileName", self.path.name)


def _parsed(xml: str | bytes) -> Element:
    try:
        return parse(xml)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Misfit(f"its OME-XML is not well formed: {error}") from error
