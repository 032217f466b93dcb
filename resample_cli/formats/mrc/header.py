"""The 1024 bytes that start an MRC file: mrcfile's record, with the fields that IMOD adds."""

import math
from typing import Any, NamedTuple

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record

HEADER_BYTES = 1024
STACK_EXTENSION = ".mrcs"
VOLUME_STACK_GROUPS = range(401, 631)

BYTES, SHORT_COMPLEX, RGB, NIBBLES = 0, 3, 16, 101
STANDARD_MODES = {"int8": 0, "uint16": 6, "int16": 1, "float16": 12, "float32": 2, "complex64": 4}
# These are the types that the modes are served in.
MODE_TYPES = {mode: name for name, mode in STANDARD_MODES.items()} | {
    SHORT_COMPLEX: "complex64",
    RGB: "uint8",
    NIBBLES: "uint8",
}

# These are the bits of IMOD's flags.
SIGNED_BYTES, STANDARD_ORIGIN, UNKNOWN_RMS_IS_NEGATIVE, PACKED_BYTES = 1, 4, 8, 16

_IMOD_STAMP = 1146047817
# The standard leaves these bytes free. IMOD's fields are named so that their bytes are swapped too.
_IMOD_FIELDS = [
    *(("unused1", "V16"), ("section_counts", "i2", 2), ("unused2", "V20")),
    *(("imod_stamp", "i4"), ("imod_flags", "i4"), ("series", "i2", 6), ("tilt_angles", "f4", 6)),
]
FIELDS = np.dtype(
    [new for old in HEADER_DTYPE.descr for new in (_IMOD_FIELDS if old[0] == "extra2" else [old])]
).newbyteorder("<")


@record
class MrcHeader:
    """The `metadata` of an MRC image."""

    fields: NDArray[Any]  # one record of `FIELDS`, which are little-endian

    @property
    def is_from_imod(self) -> bool:
        return bool(self.fields["imod_stamp"] == _IMOD_STAMP)

    def has_flag(self, flag: int) -> bool:
        return self.is_from_imod and bool(self.fields["imod_flags"] & flag)

    @property
    def is_modern(self) -> bool:
        """Before the year 2000 there was no signature, and other things stood by the origin."""
        return bool(self.fields["map"].item().startswith(b"MAP"))

    @property
    def labels(self) -> list[bytes]:
        counted = self.fields["label"][: max(0, int(self.fields["nlabl"]))]
        return [label for label in counted.tolist() if label.strip()]

    def numbers(self, *names: str) -> list[int]:
        return [int(self.fields[name]) for name in names]


class StoredFields(NamedTuple):
    """A header as it was read, with the byte order of its file."""

    header: MrcHeader
    byte_order: str


def parse_header(start: bytes) -> StoredFields:
    """Programs set the machine stamp wrongly, so the byte order is the one that makes sense."""
    if len(start) < HEADER_BYTES:
        raise ResampleError("the file ends inside its header; copy or download it again.")
    readings = []
    for byte_order in "<>":
        fields = np.frombuffer(start, FIELDS.newbyteorder(byte_order)).reshape(())  # type: ignore[arg-type]
        header = MrcHeader(fields.astype(FIELDS))
        mode, *size = header.numbers("mode", "nx", "ny", "nz")
        if mode in MODE_TYPES and min(size) > 0 and fields["nsymbt"] >= 0:
            readings.append((math.prod(size), StoredFields(header, byte_order)))
    if readings:
        return min(readings, key=lambda reading: reading[0])[1]
    if header.is_modern:
        raise ResampleError(
            "its header is damaged, or its mode is none of "
            f"{', '.join(map(str, sorted(MODE_TYPES)))}; export it again."
        )
    raise ResampleError(
        "it does not start with an MRC header; check that its extension matches its format."
    )
