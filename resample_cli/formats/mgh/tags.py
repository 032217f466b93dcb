"""The records that end an MGH file, which nibabel does not read."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from resample_cli.formats.image import Image

COLOUR_TABLE = 1
WARP_TAGS = range(10, 15)
PHASE_DIRECTION = 41
FRAME_RECORDS = 42

_OLD_TRANSFORM = 30  # Its length has 4 bytes, where others have 8.
_TABLE_VERSION = -2
_NO_FILE = b"none\0"


class FooterTag(NamedTuple):
    """One record, kept as the file has it."""

    code: int
    stored: bytes  # all of it, with its code and its length

    @property
    def content(self) -> bytes:
        return self.stored[12:]


class TableEntry(NamedTuple):
    """One label of a colour table."""

    label: int
    name: str
    colour: Sequence[int]  # red, green and blue, from 0 to 255


def split_tags(data: bytes) -> tuple[tuple[FooterTag, ...], bool]:
    """The records that can be told apart, and whether they are all that there is."""
    tags: list[FooterTag] = []
    start = 0
    while any(data[start : start + 4]):
        try:
            (code,) = struct.unpack_from(">i", data, start)
            if code == COLOUR_TABLE:
                _, end = _colour_table(data, start + 4)
            else:
                _, end = _counted(data, start + 4, ">i" if code == _OLD_TRANSFORM else ">q")
        except struct.error:
            return tuple(tags), False
        tags.append(FooterTag(code, data[start:end]))
        start = end
    return tuple(tags), True


def table_entries(tags: Sequence[FooterTag]) -> list[TableEntry]:
    return next((_colour_table(t.stored, 4)[0] for t in tags if t.code == COLOUR_TABLE), [])


def _counted(data: bytes, start: int, length_format: str = ">i") -> tuple[bytes, int]:
    """The bytes that follow their own length, and where they end."""
    (length,) = struct.unpack_from(length_format, data, start)
    start += struct.calcsize(length_format)
    if not 0 <= length <= len(data) - start:
        raise struct.error
    return data[start : start + length], start + length


def _colour_table(data: bytes, at: int) -> tuple[list[TableEntry], int]:
    """Its entries and its end. It states no length, so it must be walked through.

    The old form starts with its count and lists every label. The new one numbers its entries.
    """
    (count,) = struct.unpack_from(">i", data, at)
    is_numbered = count == _TABLE_VERSION
    if count <= 0 and not is_numbered:
        raise struct.error
    _, at = _counted(data, at + (8 if is_numbered else 4))
    if is_numbered:
        (count,), at = struct.unpack_from(">i", data, at), at + 4
    entries = []
    for label in range(count):
        if is_numbered:
            (label,), at = struct.unpack_from(">i", data, at), at + 4
        name, at = _counted(data, at)
        colour, at = struct.unpack_from(">4i", data, at)[:3], at + 16
        entries.append(TableEntry(label, name.partition(b"\0")[0].decode(errors="replace"), colour))
    return entries, at


def colour_table_of(image: Image) -> FooterTag | None:
    """From the names and colours that another format gave to its labels."""
    if not image.label_names or image.palette is None:
        return None
    names = {0: "Unknown"} | dict(image.label_names)
    stored = struct.pack(">4i", COLOUR_TABLE, _TABLE_VERSION, max(names) + 1, len(_NO_FILE))
    stored += _NO_FILE + struct.pack(">i", len(names))
    for label, name in sorted(names.items()):
        text = name.encode() + b"\0"
        colour = (image.palette[label] * 255).round().astype(int)
        stored += struct.pack(f">2i{len(text)}s4i", label, len(text), text, *colour, 0)
    return FooterTag(COLOUR_TABLE, stored)
