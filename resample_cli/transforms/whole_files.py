"""Transforms' files that are read whole, and their limits."""

from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats import disk

MOST_BYTES = 64 << 20
MOST_RECORDS = 1 << 16
CUT_SHORT = "so it is cut short or damaged; copy or write it again."


def read_bytes(path: Path) -> bytes:
    disk.check_not_special(path)
    if path.stat().st_size > MOST_BYTES:
        raise ResampleError(
            f"it passes the limit of {MOST_BYTES >> 20} MiB for a transform that is read whole; "
            "save a dense field as NIfTI or HDF5."
        )
    return path.read_bytes()


def read_text(path: Path) -> str:
    """Its lines end in LF. Bytes that are no UTF-8 survive, as they may be part of a path."""
    text = read_bytes(path).decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_record_count(count: int) -> None:
    if count > MOST_RECORDS:
        raise ResampleError(f"it holds more than the limit of {MOST_RECORDS:,} transforms.")
