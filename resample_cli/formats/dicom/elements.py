"""The listed elements of a data set, as raw bytes that are converted only when asked for.

pydicom's generator parses the elements. Its `Dataset` is left out: making one for every item of
every sequence takes most of a header's time, and its warnings quote the values that it checks.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO, NamedTuple

from pydicom.filereader import data_element_generator
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from resample_cli.formats.dicom.damage import CUT_SHORT, FileFault, damaged
from resample_cli.formats.dicom.tags import Attribute, ItemList, Macro, PixelTag

UNDEFINED_LENGTH = 0xFFFF_FFFF
_CHARACTER_SET = 0x0008_0005
_LAST_META_TAG = 0x0002_FFFF
_ITEM, _SEQUENCE_END = (0xFFFE, 0xE000), (0xFFFE, 0xE0DD)
_ATTRIBUTES = list(map(int, Attribute))
_NO_ATTRIBUTES = [_CHARACTER_SET]  # To pydicom, an empty list stands for all.
_MACROS, _PIXEL_TAGS = frozenset(map(int, Macro)), frozenset(map(int, PixelTag))
_KEPT_SEQUENCES = _MACROS | frozenset(map(int, ItemList))
# A tag of 0 is how a run of zeros reads.
_STOPS = _KEPT_SEQUENCES | _PIXEL_TAGS | {_CHARACTER_SET, 0}


class ElementHead(NamedTuple):
    """An element up to its value."""

    tag: int
    vr: str | None
    length: int


class Elements:
    """The values of a data set or of one item. One that is empty counts as missing."""

    def __init__(self, byte_order: str) -> None:
        self.byte_order = byte_order
        self.values: dict[int, bytes] = {}
        self.lists: dict[int, list[Elements]] = {}

    def __contains__(self, attribute: Attribute) -> bool:
        return attribute in self.values

    def overruled_by(self, other: Elements) -> Elements:
        merged = Elements(self.byte_order)
        merged.values, merged.lists = self.values | other.values, self.lists
        return merged

    def text(self, attribute: Attribute) -> str:
        return self.values.get(attribute, b"").strip(b" \0").decode("latin-1")

    def numbers(self, attribute: Attribute) -> tuple[float, ...]:
        """Of a decimal string that voxels or their places depend on."""
        text = self.text(attribute)
        if not text.strip("\\ "):
            return ()
        try:
            # Some writers follow their locale, and put a comma for the point.
            numbers = tuple(map(float, text.replace(",", ".").split("\\")))
        except ValueError:
            numbers = (math.nan,)
        if not all(abs(number) < 1e30 for number in numbers):
            raise damaged(f"its {_spelled(attribute)} is no number")
        return numbers

    def number(self, *attributes: Attribute) -> float | None:
        """The first that is given, for a purpose that can do without one that is garbled."""
        for attribute in attributes:
            if attribute in self.values:
                try:
                    return self.numbers(attribute)[0]
                except (FileFault, IndexError):
                    continue
        return None

    def binary(self, attribute: Attribute, code: str = "H") -> tuple[float, ...]:
        """`code` is the type of each value, as `struct` spells it."""
        value = self.values.get(attribute, b"")
        layout = f"{self.byte_order}{len(value) // struct.calcsize('=' + code)}{code}"
        return struct.unpack_from(layout, value)

    def integer(self, attribute: Attribute, default: int = 0, code: str = "H") -> int:
        return int((*self.binary(attribute, code), default)[0])


def _spelled(attribute: Attribute) -> str:
    return attribute.name.title().replace("_", "")


class ElementReader:
    """Reads one data set from where a stream stands."""

    def __init__(self, stream: BinaryIO, byte_order: str, may_be_explicit: bool = True) -> None:
        self.elements = Elements(byte_order)
        self._stream, self._byte_order = stream, byte_order
        self._end = stream.tell()  # The last element that was met claims to end here.
        self._halted_at: ElementHead | None = None
        self._is_meta = False
        # Files lie about this, and the items of an unknown sequence are implicit in any file.
        vr = stream.read(6)[4:]
        stream.seek(self._end)
        self._is_implicit = not (may_be_explicit and vr.isalpha() and vr.isupper())

    def read_meta(self) -> Elements:
        """The group that comes before the data set proper, if there is one."""
        self._is_meta = True
        self._read_run(_ATTRIBUTES)
        return self.elements

    def read_to_pixels(self, size: int) -> ElementHead | None:
        """The stream is left at the value of the pixels' element. None if the file has none."""
        for head in self._halts(_ATTRIBUTES):
            if head.tag in _PIXEL_TAGS:
                return head
            self._take(head, keeps=True)
        if self._end != size:
            raise FileFault(CUT_SHORT)
        return None

    def _read_item(self, keeps: bool) -> Elements:
        for head in self._halts(_ATTRIBUTES if keeps else _NO_ATTRIBUTES):
            self._take(head, keeps)
        return self.elements

    def _halts(self, wanted: list[int]) -> Iterator[ElementHead]:
        """Each element that is not left to pydicom, with the stream at its value."""
        while head := self._read_run(wanted):
            is_long = not self._is_implicit and head.vr in EXPLICIT_VR_LENGTH_32
            self._stream.read(12 if is_long else 8)
            yield head

    def _read_run(self, wanted: list[int]) -> ElementHead | None:
        self._halted_at = None
        is_little = self._byte_order == "<"
        for element in data_element_generator(
            self._stream,
            self._is_implicit,
            is_little,
            self._must_halt,
            specific_tags=wanted,
        ):
            if element.value:
                self.elements.values[int(element.tag)] = element.value
        return self._halted_at

    def _must_halt(self, tag: int, vr: str | None, length: int) -> bool:
        tag = int(tag)  # pydicom's own type of tag compares slowly.
        if tag in _STOPS or length == UNDEFINED_LENGTH or (self._is_meta and tag > _LAST_META_TAG):
            self._halted_at = ElementHead(tag, vr, length)
            return True
        self._end = self._stream.tell() + length
        return False

    def _take(self, head: ElementHead, keeps: bool) -> None:
        if head.tag == head.length == 0:
            raise damaged("its header runs into zeros")
        keeps = keeps and head.tag in _KEPT_SEQUENCES
        stream, is_delimited = self._stream, head.length == UNDEFINED_LENGTH
        self._end = stream.tell() + head.length
        if is_delimited or keeps:
            items = list(self._items(keeps, None if is_delimited else self._end))
            self._end = stream.tell()
            if keeps and head.tag not in _MACROS:
                self.elements.lists[head.tag] = items
            elif items:
                self.elements.values |= items[0].values
        else:
            stream.seek(self._end)

    def _items(self, keeps: bool, end: int | None) -> Iterator[Elements]:
        """Step through a sequence. It yields nothing unless it `keeps`."""
        stream = self._stream
        while end is None or stream.tell() < end:
            group, number, length = struct.unpack(f"{self._byte_order}HHL", stream.read(8))
            if (group, number) == _SEQUENCE_END:
                return
            if (group, number) != _ITEM:
                raise damaged("a sequence in its header is broken")
            is_delimited = length == UNDEFINED_LENGTH
            if not (keeps or is_delimited):
                stream.seek(stream.tell() + length)
                continue
            source = stream if is_delimited else BytesIO(stream.read(length))
            item = ElementReader(source, self._byte_order, not self._is_implicit)._read_item(keeps)
            if keeps:
                yield item
