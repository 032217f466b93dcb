"""The lines `Key = value`, and what the standard keys hold."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.volumes.axes import MOST_AXES
from resample_cli.formats.volumes.text_header import damaged, quoted

DATA_KEY = "ElementDataFile"
# The format does not say what a voxel's channels are. This free key does, in NRRD's words.
KIND_KEY = "ElementKind"
SCALING_KEYS = ("ElementToIntensityFunctionSlope", "ElementToIntensityFunctionOffset")
TYPE_NAMES = {
    "int8": "MET_CHAR",
    "uint8": "MET_UCHAR",
    "int16": "MET_SHORT",
    "uint16": "MET_USHORT",
    "int32": "MET_INT",
    "uint32": "MET_UINT",
    "float32": "MET_FLOAT",
    "float64": "MET_DOUBLE",
    "int64": "MET_LONG_LONG",
    "uint64": "MET_ULONG_LONG",
}

_TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()} | {
    "MET_LONG": "int32",
    "MET_ULONG": "uint32",
    "MET_ASCII_CHAR": "int8",
}
_SYNONYMS = {
    **dict.fromkeys(("Position", "Origin"), "Offset"),
    **dict.fromkeys(("Orientation", "Rotation"), "TransformMatrix"),
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}
# These describe one file's grid or storage, so an output states its own or none.
_STANDARD_KEYS = {
    *("ObjectType", "NDims", "DimSize", "ElementType", "ElementNumberOfChannels", KIND_KEY),
    *("BinaryData", "BinaryDataByteOrderMSB", "CompressedData", "CompressedDataSize"),
    *("TransformMatrix", "Offset", "CenterOfRotation", "AnatomicalOrientation", "DistanceUnits"),
    *("ElementSpacing", "ElementSize", "ElementOrigin", "ElementDirection", "SequenceID"),
    *("ElementMin", "ElementMax", "ElementNBits", "HeaderSize", DATA_KEY, *SCALING_KEYS),
}


@record
class MetaHeader:
    """The `metadata` of a MetaImage."""

    keys: Mapping[str, str]
    listed_files: tuple[str, ...] = ()
    letters: str = ""  # those of the image's axes that DimSize counts, fastest first

    @property
    def free_keys(self) -> dict[str, str]:
        return {key: value for key, value in self.keys.items() if key not in _STANDARD_KEYS}

    @property
    def size(self) -> list[int]:
        rank = self.integer("NDims", least=1)
        if rank > MOST_AXES:
            raise damaged(f"it has {rank} axes")
        words = self._required("DimSize").split()[:rank]
        if len(words) < rank:
            raise damaged(f"DimSize has fewer than {rank} lengths")
        return [_integer("DimSize", word, least=1) for word in words]

    @property
    def dtype(self) -> np.dtype[Any]:
        name = self._required("ElementType")
        if (dtype := _TYPES.get(name.removesuffix("_ARRAY"))) is None:
            raise ResampleError(f"its type, {quoted(name)}, is not supported; convert it first.")
        return np.dtype(dtype)

    def is_true(self, key: str, default: bool = False) -> bool:
        return self.keys[key][:1] in ("T", "t", "1") if key in self.keys else default

    def integer(self, key: str, least: int, default: int | None = None) -> int:
        if default is not None and key not in self.keys:
            return default
        return _integer(key, self._required(key), least)

    def numbers(self, key: str, count: int) -> list[float] | None:
        """None if the key is not there. Further numbers are passed over, as ITK does."""
        if key not in self.keys:
            return None
        try:
            numbers = [float(word) for word in self.keys[key].split()[:count]]
        except ValueError:
            numbers = []
        if len(numbers) < count or not all(map(math.isfinite, numbers)):
            raise damaged(f"{key} should be {count} finite numbers, not {quoted(self.keys[key])}")
        return numbers

    def _required(self, key: str) -> str:
        if key not in self.keys:
            raise damaged(f"it lacks {key}")
        return self.keys[key]


def _integer(key: str, word: str, least: int) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}(\.0*)?", word) or int(word.split(".")[0]) < least:
        raise damaged(f"{key} should be a whole number from {least}, not {quoted(word)}")
    return int(word.split(".")[0])


def parse_header(lines: Iterator[str]) -> MetaHeader:
    """No line is taken after the one that names the data, unless that announces a list."""
    keys: dict[str, str] = {}
    for line in filter(str.strip, lines):
        # ITK takes a colon for the equals sign too, though it writes keys that hold one.
        key, sign, value = line.partition("=" if "=" in line else ":")
        if not (sign and key.strip() and key.strip().isprintable()):
            if not keys:
                break
            raise damaged(f"the line {quoted(line)} is no `Key = value`")
        key, value = key.strip(), value.strip()
        keys[_SYNONYMS.get(key, key)] = value
        if key == DATA_KEY:
            is_list = value.split()[:1] == ["LIST"]
            return MetaHeader(keys, tuple(filter(None, map(str.strip, lines))) if is_list else ())
    if keys:
        raise damaged(f"it ends before {DATA_KEY}")
    raise ResampleError(
        "it does not start with a MetaImage header; check that its extension matches its format."
    )
