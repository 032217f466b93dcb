"""nvCOMP's compressors of batches, through its C interface."""

import ctypes
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Literal

Name = Literal["Gzip", "Zstd"]

# Level 2 packs scans 2% smaller at little over half the speed. Level 0 is a third larger.
_GZIP_LEVEL = 1


class NvcompFailed(Exception):
    """A call of nvCOMP gave a status other than success."""


class _Options(ctypes.Structure):
    """It is laid out alike for both formats. That of zstd must hold only zeros."""

    _fields_ = (("algorithm", ctypes.c_int), ("reserved", ctypes.c_char * 60))


@cache
def library() -> ctypes.CDLL | None:
    try:
        from nvidia.libnvcomp import load_library
    except ImportError:
        return None
    loaded: ctypes.CDLL | None = load_library()
    return loaded


class BatchCompressor:
    """One format. Streams and arrays are given by their addresses on the device."""

    def __init__(self, name: Name) -> None:
        self._name, self._options = name, _Options(_GZIP_LEVEL if name == "Gzip" else 0)

    def room_for(self, length: int) -> int:
        room = c_size_t()
        self._call("GetMaxOutputChunkSize", c_size_t(length), self._options, byref(room))
        return room.value

    def scratch_bytes(self, lengths: list[int], stream: int) -> int:
        scratch = c_size_t()
        sizes = map(c_size_t, (len(lengths), max(lengths)))
        total = c_size_t(sum(lengths))
        self._call("GetTempSize", *sizes, self._options, byref(scratch), total, c_void_p(stream))
        return scratch.value

    def start(
        self, lengths: list[int], table: list[int], scratch: int, scratch_bytes: int, stream: int
    ) -> None:
        """`table` has five arrays: inputs, their lengths, outputs, their sizes, and statuses."""
        inputs, input_sizes, outputs, sizes, statuses = map(c_void_p, table)
        self._call(
            "Async",
            *(inputs, input_sizes, c_size_t(max(lengths)), c_size_t(len(lengths))),
            *(c_void_p(scratch), c_size_t(scratch_bytes)),
            *(outputs, sizes, self._options, statuses, c_void_p(stream)),
        )

    def _call(self, suffix: str, *arguments: object) -> None:
        name = f"nvcompBatched{self._name}Compress{suffix}"
        if status := getattr(library(), name)(*arguments):
            raise NvcompFailed(f"{name} gave {status}")
