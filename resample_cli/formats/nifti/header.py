"""All that stands before the voxels, from bytes and back to bytes."""

from __future__ import annotations

import io
import math
import struct
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.base import Warn
from resample_cli.formats.raw import read_up_to

# What dim[1] to dim[7] stand for, unless the user says otherwise.
DIM_LETTERS = "XYZTCUV"
SPACE_UNITS = {1: "m", 2: "mm", 3: "um"}
_SPACE_BITS = 0b111  # of xyzt_units
AFNI_EXTENSION = 4
LABEL_INTENTS = (1002, 1003)
COLOUR_TYPES = {3: 128, 4: 2304}  # datatype for each count of 8-bit samples

_MOST_EXTENSION_BYTES = 64 << 20
_CIFTI_EXTENSION = 32
_CIFTI_INTENTS = range(3000, 3100)
# What NIfTI took over from Analyze, with SPM's scaling. The other bytes mean something else.
_ANALYZE_FIELDS = (
    *("dim", "datatype", "bitpix", "pixdim", "vox_offset", "scl_slope", "scl_inter"),
    *("cal_max", "cal_min", "descrip", "aux_file"),
)
_CUT_SHORT = "the file ends inside its header; copy or download it again."


class Extension(NamedTuple):
    """One record between the header and the voxels."""

    code: int
    content: bytes


@record
class Header:
    """The `metadata` of a NIfTI image."""

    fields: Nifti1Header  # or its subclass for NIfTI-2; in this machine's byte order
    # Kept as bytes, since nibabel strips their trailing zeros and decodes some of them.
    extensions: tuple[Extension, ...] = ()
    # These lie before the voxels but in no extension. MRIcron keeps label names there.
    loose_bytes: bytes = b""
    letters: str = DIM_LETTERS

    def copy(self) -> Header:
        return replace(self, fields=self.fields.copy())

    @property
    def is_nifti2(self) -> bool:
        return isinstance(self.fields, Nifti2Header)

    def as_nifti2(self) -> Header:
        fields = Nifti2Header()
        for name in set(fields.keys()) & set(self.fields.keys()) - {"sizeof_hdr", "magic"}:
            fields[name] = self.fields[name]
        return replace(self, fields=fields)

    def to_bytes(self) -> bytes:
        """The start of a single file, up to its first voxel."""
        records = b"".join(_record(extension) for extension in self.extensions)
        rest = struct.pack("?3x", bool(records)) + records
        rest += self.loose_bytes + bytes(-len(self.loose_bytes) % 16)
        fields = self.fields.copy()
        fields["magic"] = fields.single_magic
        fields["vox_offset"] = fields.sizeof_hdr + len(rest)
        return bytes(fields.binaryblock) + rest


def _record(extension: Extension) -> bytes:
    size = (8 + len(extension.content) + 15) // 16 * 16
    return (struct.pack("=ii", size, extension.code) + extension.content).ljust(size, b"\0")


class StoredHeader(NamedTuple):
    """A header as it was read, with how and where its voxels lie."""

    header: Header
    byte_order: str  # "<" or ">"
    data_offset: int


def read_header(stream: io.RawIOBase, is_pair: bool, warn: Warn) -> StoredHeader:
    stored = _read_fields(stream)
    if stored["magic"].item() not in (stored.single_magic, stored.pair_magic):
        if not is_pair or isinstance(stored, Nifti2Header):
            raise ResampleError("its header is damaged: it lacks NIfTI's signature.")
        stored = _from_analyze(stored, warn)
    offset = float(stored["vox_offset"])
    if not 0 <= offset < math.inf:
        raise ResampleError(f"its header is damaged: the voxels cannot start at byte {offset:g}.")
    end_of_flags = stored.sizeof_hdr + 4
    data_offset = int(offset) if is_pair else max(int(offset), end_of_flags)
    has_extensions = read_up_to(stream, 4)[:1] not in (b"", b"\0")
    extra_bytes = _MOST_EXTENSION_BYTES + 1 if is_pair else data_offset - end_of_flags
    extra = read_up_to(stream, min(extra_bytes, _MOST_EXTENSION_BYTES + 1))
    if len(extra) > _MOST_EXTENSION_BYTES:
        raise ResampleError(
            f"its header extensions pass the limit of {_MOST_EXTENSION_BYTES >> 20} MiB."
        )
    header = Header(
        stored.as_byteswapped("="),
        extensions=_split_extensions(extra, stored.endianness, warn) if has_extensions else (),
        loose_bytes=extra if not has_extensions and extra.rstrip(b"\0") else b"",
    )
    _refuse_cifti(header)
    return StoredHeader(header, stored.endianness, data_offset)


def _read_fields(stream: io.RawIOBase) -> Nifti1Header:
    start = read_up_to(stream, 4)
    if not start:
        raise ResampleError("the file is empty; copy or download it again.")
    for kind in (Nifti1Header, Nifti2Header):
        for byte_order in "<>":
            if start == struct.pack(f"{byte_order}i", kind.sizeof_hdr):
                block = start + read_up_to(stream, kind.sizeof_hdr - 4)
                if len(block) < kind.sizeof_hdr:
                    raise ResampleError(_CUT_SHORT)
                # nibabel's checks would log, and mend fields behind our back.
                return kind(block, byte_order, check=False)
    raise ResampleError(
        "it does not start with a NIfTI header; check that its extension matches its format."
    )


def _from_analyze(stored: Nifti1Header, warn: Warn) -> Nifti1Header:
    warn(
        "it is Analyze 7.5, which does not tell left from right; its voxels keep their order, "
        "and an SPM origin or .mat file is not used."
    )
    fields = Nifti1Header(endianness=stored.endianness)
    for name in _ANALYZE_FIELDS:
        fields[name] = stored[name]
    return fields


def _split_extensions(extra: bytes, byte_order: str, warn: Warn) -> tuple[Extension, ...]:
    extensions = []
    start = 0
    while start + 8 <= len(extra):
        size, code = struct.unpack_from(f"{byte_order}ii", extra, start)
        if not 8 <= size <= len(extra) - start:
            break
        extensions.append(Extension(code, extra[start + 8 : start + size]))
        start += size
    if extra[start:].strip(b"\0"):
        warn(f"header extension {len(extensions) + 1} is damaged; it and any after it are dropped.")
    return tuple(extensions)


def _refuse_cifti(header: Header) -> None:
    has_intent = header.is_nifti2 and int(header.fields["intent_code"]) in _CIFTI_INTENTS
    if has_intent or any(code == _CIFTI_EXTENSION for code, _ in header.extensions):
        raise ResampleError(
            "it is a CIFTI file, which holds surface and matrix data, not a grid of voxels; "
            "use wb_command -cifti-resample."
        )


def space_unit(fields: Nifti1Header) -> str | None:
    return SPACE_UNITS.get(int(fields["xyzt_units"]) & _SPACE_BITS)


def set_space_unit(fields: Nifti1Header, unit: str | None) -> None:
    """Any unit that NIfTI lacks is stated as unknown."""
    code = next((code for code, name in SPACE_UNITS.items() if name == unit), 0)
    fields["xyzt_units"] = int(fields["xyzt_units"]) & ~_SPACE_BITS | code


def sample_type(fields: Nifti1Header) -> tuple[np.dtype[Any], int]:
    """The type of one sample, and the samples in a voxel."""
    code = int(fields["datatype"])
    for samples, colour_code in COLOUR_TYPES.items():
        if code == colour_code:
            return np.dtype(np.uint8), samples
    try:
        dtype = fields.get_data_dtype()
    except KeyError:
        raise ResampleError(f"its header is damaged: {code} is no NIfTI data type.") from None
    if dtype.char not in "bBhHiIlLqQfdFD":
        name = fields.get_value_label("datatype")
        raise ResampleError(f"its data type, {name}, is not supported; convert it to another.")
    return np.dtype(dtype.name), 1
