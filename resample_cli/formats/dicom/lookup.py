"""Tables that turn stored values into real ones or into colours."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels.processing import apply_color_lut
from pydicom.uid import ExplicitVRLittleEndian

from resample_cli.core.records import record
from resample_cli.formats.dicom.damage import damaged
from resample_cli.formats.dicom.elements import Elements
from resample_cli.formats.dicom.tags import Attribute

_PALETTES = (
    *(Attribute.RED_PALETTE, Attribute.GREEN_PALETTE, Attribute.BLUE_PALETTE),
    Attribute.SEGMENTED_RED_PALETTE,
    Attribute.SEGMENTED_GREEN_PALETTE,
    Attribute.SEGMENTED_BLUE_PALETTE,
)


@record
class Lookup:
    """A row of samples for each stored value from `first` on. Values past an end take that end."""

    first: int
    table: NDArray[Any]

    def applied_to(self, stored: NDArray[Any]) -> NDArray[Any]:
        return self.table.take(stored[..., 0].astype(np.int32) - self.first, axis=0, mode="clip")


def modality_lookup(elements: Elements, is_signed: bool) -> Lookup | None:
    if Attribute.LUT_DATA not in elements:
        return None
    count, first, _ = _descriptor(elements, Attribute.LUT_DESCRIPTOR, is_signed)
    return _modality_lookup(count, first, _little_endian(elements, Attribute.LUT_DATA))


def palette_lookup(elements: Elements, is_signed: bool) -> Lookup:
    tables = tuple((tag, _little_endian(elements, tag)) for tag in _PALETTES if tag in elements)
    return _palette_lookup(*_descriptor(elements, Attribute.PALETTE_DESCRIPTOR, is_signed), tables)


def _descriptor(elements: Elements, attribute: Attribute, is_signed: bool) -> tuple[int, int, int]:
    """The number of entries, the first stored value, and the bits of an entry."""
    values = elements.binary(attribute)
    if len(values) != 3:
        raise damaged("its lookup table is not described")
    first = elements.binary(attribute, "h" if is_signed else "H")[1]
    return int(values[0]) or 1 << 16, int(first), int(values[2])


def _little_endian(elements: Elements, attribute: Attribute) -> bytes:
    value = elements.values[attribute]
    words = np.frombuffer(value, f"{elements.byte_order}u2", len(value) // 2)
    return words.astype("<u2").tobytes()


# The files of a series repeat one table, of which these caches keep a single copy.
@lru_cache(maxsize=2)
def _modality_lookup(count: int, first: int, data: bytes) -> Lookup:
    if len(data) < count:
        raise damaged("its lookup table is too short")
    entries = np.frombuffer(data, "<u2" if len(data) >= 2 * count else "u1", count)
    return Lookup(first, entries.astype(np.uint16)[:, None])


@lru_cache(maxsize=2)
def _palette_lookup(
    count: int, first: int, bits: int, tables: tuple[tuple[Attribute, bytes], ...]
) -> Lookup:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.add_new(Attribute.PALETTE_DESCRIPTOR, "US", [count % (1 << 16), 0, bits])
    for tag, data in tables:
        dataset.add_new(tag, "OW", data)
    try:
        colours = apply_color_lut(np.arange(count), dataset).reshape(count, 3)
    except Exception:
        raise damaged("its palette cannot be read") from None
    # Most palettes hold colours of 8 bits in words of 16, and viewers expect them in bytes.
    high, low = np.divmod(colours.astype(np.uint16), 256)
    if bits == 8 and not high.any():
        colours = low.astype(np.uint8)
    elif not low.any() or (low == high).all():
        colours = high.astype(np.uint8)
    return Lookup(first, colours)
