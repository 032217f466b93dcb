"""The records of ITK's text files, and of its binary ones, which are in MATLAB 4's format."""

import re
import struct
from collections.abc import Iterator
from itertools import islice

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Matrix
from resample_cli.transforms.itk import HeldParameters, ItkRecord
from resample_cli.transforms.stated_numbers import numbers, shown
from resample_cli.transforms.whole_files import CUT_SHORT, MOST_RECORDS, check_record_count

# It holds a type, rows, columns, whether there is an imaginary part, and the name's length.
_VARIABLE = struct.Struct("<5I")
_TYPES = {0: "<f8", 10: "<f4"}
_LISTS = ("Parameters", "FixedParameters")


def text_records(text: str) -> list[ItkRecord]:
    check_record_count(text.count("Transform:"))
    entries: list[tuple[str, dict[str, Matrix]]] = []
    for line in re.finditer(r"^[^\S\n]*([^#\s][^:\n]*):?(.*)", text, re.MULTILINE):
        key = line[1].strip()
        if key == "Transform":
            entries.append((line[2].strip(), {}))
        elif key in _LISTS and entries and key not in entries[-1][1]:
            entries[-1][1][key] = numbers(line[2], f"its {key}")
        else:
            raise ResampleError(f"its line '{shown(line[0])}' is out of place, {CUT_SHORT}")
    records = []
    for name, lists in entries:
        parameters, fixed = (lists.get(key, np.empty(0)) for key in _LISTS)
        records.append(ItkRecord(name, HeldParameters(parameters), fixed))
    return records


def is_binary(start: bytes) -> bool:
    """Whether it begins with a variable's type, and then has the rest of that or is cut in it."""
    pattern = rb"[\0\n]\0{3}(.{8}\0{4}.\0{3}[A-Za-z]|.{0,16}\Z)"
    return re.match(pattern, start, re.DOTALL) is not None


def binary_records(content: bytes) -> list[ItkRecord]:
    """A variable that is named for its class is followed by one named `fixed`."""
    variables = list(islice(_variables(content), 2 * MOST_RECORDS + 2))
    check_record_count(len(variables) // 2)
    if "Transform" not in variables[0][0]:
        raise ResampleError(
            "it is a MATLAB file that ITK did not write, which is not read; save its matrix as "
            "text, and say what it is with a prefix."
        )
    if len(variables) % 2 or any(name != "fixed" for name, _ in variables[1::2]):
        raise ResampleError(f"it lacks a transform's fixed parameters, {CUT_SHORT}")
    pairs = zip(variables[::2], variables[1::2], strict=True)
    return [ItkRecord(name, HeldParameters(values), fixed) for (name, values), (_, fixed) in pairs]


def _variables(content: bytes) -> Iterator[tuple[str, Matrix]]:
    damaged = ResampleError(f"it ends inside a record, {CUT_SHORT}")
    end = 0
    while end < len(content):
        name_start = end + _VARIABLE.size
        if name_start > len(content):
            raise damaged
        code, rows, columns, is_complex, name_length = _VARIABLE.unpack_from(content, end)
        if code not in _TYPES or is_complex:
            raise ResampleError(f"one of its records holds no real numbers, {CUT_SHORT}")
        start = name_start + name_length
        end = start + rows * columns * np.dtype(_TYPES[code]).itemsize
        if end > len(content):
            raise damaged
        values = np.frombuffer(content, _TYPES[code], rows * columns, start)
        yield content[name_start:start].rstrip(b"\0").decode("latin-1"), values.astype(np.float64)
