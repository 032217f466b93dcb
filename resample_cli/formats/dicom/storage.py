"""How a file stores its pixels, and where each frame lies."""

from __future__ import annotations

import math
import struct
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydicom import uid
from pydicom.encaps import parse_basic_offsets, parse_fragments

from resample_cli.core.records import record
from resample_cli.formats.dicom.damage import CUT_SHORT, FileFault, damaged
from resample_cli.formats.dicom.decoders import CODECS
from resample_cli.formats.dicom.elements import UNDEFINED_LENGTH
from resample_cli.formats.dicom.header import FileHeader, standard_name
from resample_cli.formats.dicom.lookup import Lookup, modality_lookup, palette_lookup
from resample_cli.formats.dicom.tags import Attribute, PixelTag

_MOST_FRAMES = 200_000
_ITEM_HEAD_BYTES = 8
_FLOAT_TYPES: dict[int, str] = {PixelTag.FLOATS: "f4", PixelTag.DOUBLES: "f8"}
_COLOUR_MODELS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
# GE's private syntax has a little-endian header, but big-endian pixels.
_BIG_ENDIAN_SYNTAXES = (uid.ExplicitVRBigEndian, "1.2.840.113619.5.2")


class PixelEncoding(NamedTuple):
    """All that it takes to turn a frame's bytes into samples."""

    syntax: str
    is_encapsulated: bool
    shape: tuple[int, int, int]  # It counts rows, columns and samples.
    dtype: np.dtype[Any]
    bits_allocated: int
    bits_stored: int
    high_bit: int
    photometric: str
    is_planar: bool
    is_in_words: bool  # A big-endian file then swaps even its samples of 8 bits.
    lookup: Lookup | None

    @property
    def frame_bits(self) -> int:
        """As stored plainly."""
        rows, columns, samples = self.shape
        stored_samples = 2 if self.photometric == "YBR_FULL_422" else samples
        return rows * columns * stored_samples * self.bits_allocated

    @property
    def is_big_endian(self) -> bool:
        return self.syntax in _BIG_ENDIAN_SYNTAXES

    @property
    def is_in_deflated_file(self) -> bool:
        return self.syntax == uid.DeflatedExplicitVRLittleEndian

    @property
    def is_plain(self) -> bool:
        """Whether a frame lies in the file as an array in this machine's order."""
        return (
            not (self.is_encapsulated or self.is_big_endian or self.is_in_deflated_file)
            and self.bits_allocated > 1
            and not (self.is_planar or self.photometric.startswith("YBR"))
        )

    @property
    def served_shape(self) -> tuple[int, ...]:
        return (*self.shape[:2], self.lookup.table.shape[1]) if self.lookup else self.shape

    @property
    def served_dtype(self) -> np.dtype[Any]:
        return self.lookup.table.dtype if self.lookup else self.dtype


@record
class PixelStorage:
    """The pixels of one file."""

    path: str
    encoding: PixelEncoding
    frame_count: int
    # Plain frames follow each other from the one offset. Of encapsulated frames, these are the
    # start of each one's first item, and the end of the last.
    offsets: tuple[int, ...]
    # Why they cannot be read. That matters only if their series is the one that is chosen.
    refusal: str | None = None


def storage_of(path: str, file: BinaryIO, header: FileHeader) -> PixelStorage:
    encoding = _encoding(header)
    count = int((*header.elements.numbers(Attribute.NUMBER_OF_FRAMES), 1)[0]) or 1
    try:
        _check_is_readable(header, encoding, count)
        if encoding.is_encapsulated:
            return PixelStorage(path, encoding, count, _frame_offsets(file, header, count))
        _check_length(header, encoding, count)
        return PixelStorage(path, encoding, count, (header.offset,))
    except FileFault as fault:
        return PixelStorage(
            path, encoding, count if 0 < count <= _MOST_FRAMES else 1, (), str(fault)
        )


def _encoding(header: FileHeader) -> PixelEncoding:
    elements, integer = header.elements, header.elements.integer
    samples = integer(Attribute.SAMPLES_PER_PIXEL, 1)
    allocated = integer(Attribute.BITS_ALLOCATED)
    is_signed = integer(Attribute.PIXEL_REPRESENTATION) == 1
    sample_bytes = allocated // 8 if allocated in (16, 32, 64) else 1
    float_type = _FLOAT_TYPES.get(header.pixels.tag)
    stored = allocated if float_type else min(integer(Attribute.BITS_STORED) or 64, allocated)
    high_bit = integer(Attribute.HIGH_BIT)
    is_encapsulated = header.pixels.length == UNDEFINED_LENGTH
    # A codec gives its values from the lowest bit, wherever they once lay in their words.
    if is_encapsulated or not stored <= high_bit < allocated:
        high_bit = stored - 1
    photometric = elements.text(Attribute.PHOTOMETRIC_INTERPRETATION)
    if samples > 1:
        lookup = None
    elif photometric == "PALETTE COLOR" and Attribute.SEGMENTATION_TYPE not in elements:
        lookup = palette_lookup(elements, is_signed)
    else:
        lookup = modality_lookup(elements, is_signed)
    if samples == 1 and photometric != "MONOCHROME1":
        photometric = "MONOCHROME2"
    return PixelEncoding(
        header.syntax,
        is_encapsulated,
        (integer(Attribute.ROWS), integer(Attribute.COLUMNS), samples),
        np.dtype(float_type or f"{'ui'[is_signed and allocated > 1]}{sample_bytes}"),
        allocated,
        stored,
        high_bit,
        photometric,
        samples > 1 and integer(Attribute.PLANAR_CONFIGURATION) == 1,
        header.pixels.vr == "OW",
        lookup,
    )


def _check_is_readable(header: FileHeader, encoding: PixelEncoding, count: int) -> None:
    rows, columns, samples = encoding.shape
    if not (rows and columns and samples and count > 0):
        raise damaged("its header gives its pixels no shape")
    if count > _MOST_FRAMES:
        raise FileFault(f"claims over {_MOST_FRAMES:,} frames, the most that are read from one.")
    if Attribute.TOTAL_PIXEL_MATRIX_COLUMNS in header.elements and count > 1:
        raise FileFault(
            "holds the tiles of a whole slide, which are not put together; "
            "convert it to OME-TIFF first, as with Bio-Formats."
        )
    if encoding.is_encapsulated and encoding.syntax not in CODECS:
        lacking = f"the compression '{standard_name(encoding.syntax) or 'private or unknown'}'"
    elif encoding.bits_allocated not in (1, 8 * encoding.dtype.itemsize):
        lacking = f"samples of {encoding.bits_allocated} bits"
    elif samples > 1 and (samples != 3 or encoding.photometric not in _COLOUR_MODELS):
        lacking = "a colour model other than RGB or full YCbCr"
    else:
        return
    raise FileFault(f"has {lacking}, which cannot be read; export it again, plain and standard.")


def _check_length(header: FileHeader, encoding: PixelEncoding, count: int) -> None:
    needed, stated = math.ceil(count * encoding.frame_bits / 8), header.pixels.length
    if header.offset + min(needed, stated) > header.size:
        raise FileFault(CUT_SHORT)
    # Writers pad the pixels a little, but half a frame more shows that the shape is wrong.
    if not needed <= stated < needed + max(encoding.frame_bits // 16, 4):
        raise damaged(f"its pixels take {stated:,} bytes, but its header calls for {needed:,}")


def _frame_offsets(file: BinaryIO, header: FileHeader, count: int) -> tuple[int, ...]:
    try:
        file.seek(header.offset)
        parse_basic_offsets(file)
        fragments = parse_fragments(file)[1]
        file.seek(fragments[-1])
        end = fragments[-1] + _ITEM_HEAD_BYTES + struct.unpack("<4xL", file.read(8))[0]
    except (ValueError, IndexError, struct.error):
        raise damaged("its compressed pixels are cut short or garbled") from None
    if end > header.size:
        raise FileFault(CUT_SHORT)
    if count == 1:
        return fragments[0], end
    if len(fragments) > count:
        # Tables of offsets are optional and often wrong, but each frame opens with one marker.
        openings = [_opening(file, offset) for offset in fragments]
        fragments = [at for at, its in zip(fragments, openings, strict=True) if its == openings[0]]
    if len(fragments) != count:
        raise damaged(f"it holds {len(fragments):,} of the {count:,} frames in its header")
    return (*fragments, end)


def _opening(file: BinaryIO, fragment: int) -> bytes:
    file.seek(fragment + _ITEM_HEAD_BYTES)
    return file.read(3)
