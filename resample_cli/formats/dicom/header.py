"""One file's header, up to the element that holds its pixels."""

from __future__ import annotations

import mmap
import os
import struct
import zlib
from io import BytesIO
from typing import BinaryIO, NamedTuple, cast

from pydicom import config, uid

from resample_cli.formats.dicom.damage import CUT_SHORT, FileFault, damaged
from resample_cli.formats.dicom.elements import ElementHead, ElementReader, Elements
from resample_cli.formats.dicom.tags import Attribute

_PREAMBLE_BYTES = 128
_MAGIC = b"DICM"
_BIG_ENDIAN_START = b"\0\x08"
# A file without a preamble begins with the group 0, 2 or 8.
_BARE_STARTS = (b"\0\0", b"\x02\0", b"\x08\0", _BIG_ENDIAN_START)
# The standard's name for each class of object that has pixels holds one of these words.
_PIXEL_CLASS_WORDS = ("Image", "Dose", "Segmentation", "Map", "Volume")


class FileHeader(NamedTuple):
    """What was read of a file, and where that ended."""

    elements: Elements
    syntax: str
    pixels: ElementHead
    # These count the bytes of the inflated content, if the syntax deflates the whole file.
    offset: int
    size: int


class NoPixels(NamedTuple):
    """A whole file without pixels, such as an index, a report or a treatment plan."""

    is_of_image_class: bool


def read_header(file: BinaryIO) -> FileHeader | NoPixels:
    size = os.fstat(file.fileno()).st_size
    if not size:
        raise FileFault("is empty; copy or download it again.")
    # A map is read and stepped through without a system call for each element.
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as mapped:
        stream, stored_class = cast(BinaryIO, mapped), ""
        try:
            meta = _read_meta(stream)
            stored_class = standard_name(meta.text(Attribute.STORED_CLASS))
            may_have_pixels = any(word in stored_class for word in _PIXEL_CLASS_WORDS)
            if "Storage" in stored_class and not may_have_pixels:
                return NoPixels(False)
            header = _read_data_set(stream, meta.text(Attribute.TRANSFER_SYNTAX), size)
        except (ValueError, struct.error, zlib.error, RecursionError):
            raise damaged("its header is cut short or garbled") from None
    return header or NoPixels("Image" in stored_class)


def standard_name(text: str) -> str:
    """Of a UID that the standard defines, and else nothing, so it is safe to print."""
    name = uid.UID(text, config.IGNORE).name
    return "" if name == text.strip() else name


def inflated_content(file: BinaryIO) -> bytes:
    """All that follows the meta group, in a file that is deflated as a whole."""
    try:
        _read_meta(file)
        return zlib.decompress(file.read(), -zlib.MAX_WBITS)
    except zlib.error:
        raise FileFault(CUT_SHORT) from None


def _read_meta(stream: BinaryIO) -> Elements:
    start = stream.read(_PREAMBLE_BYTES + len(_MAGIC))
    if start[_PREAMBLE_BYTES:] != _MAGIC:
        if not start.startswith(_BARE_STARTS):
            raise FileFault("is not DICOM; copy it again, or leave it out.")
        stream.seek(0)
    return ElementReader(stream, "<").read_meta()


def _read_data_set(stream: BinaryIO, syntax: str, size: int) -> FileHeader | None:
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        stream.seek(0)
        content = inflated_content(stream)
        stream, size = BytesIO(content), len(content)
    start = stream.tell()
    if len(first_group := stream.read(2)) < 2:
        raise FileFault(CUT_SHORT)
    stream.seek(start)
    if not syntax:
        is_big = first_group == _BIG_ENDIAN_START
        syntax = uid.ExplicitVRBigEndian if is_big else uid.ExplicitVRLittleEndian
    reader = ElementReader(stream, ">" if syntax == uid.ExplicitVRBigEndian else "<")
    pixels = reader.read_to_pixels(size)
    return pixels and FileHeader(reader.elements, str(syntax), pixels, stream.tell(), size)
