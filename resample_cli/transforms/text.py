"""The limits of files that are read whole, and the numbers in text."""

import re
from pathlib import Path

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats import disk
from resample_cli.formats.image import Matrix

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


def shown(text: str) -> str:
    """A piece of a file, short and safe enough to quote."""
    return repr(text[:60])[1:-1] + "..." * (len(text) > 60)


def numbers(text: str, what: str) -> Matrix:
    """They are taken one by one, since a list of millions would outgrow the memory."""
    return np.fromiter((_number(word[0], what) for word in re.finditer(r"\S+", text)), np.float64)


def _number(word: str, what: str) -> float:
    try:
        # Some builds of FSL write their matrices in hexadecimal.
        return float.fromhex(word) if "0x" in word else float(word)
    except (ValueError, OverflowError):
        raise ResampleError(
            f"'{shown(word)}' in {what} is not a number such as -1.5; correct it or, if the file "
            "is cut short, copy it again."
        ) from None


def counted(values: Matrix, count: int, what: str) -> Matrix:
    """The values, if there are that many and all are finite."""
    if len(values) != count:
        raise ResampleError(
            f"it has {len(values):,} numbers for {what}, not {count:,}, {CUT_SHORT}"
        )
    if not np.isfinite(values).all():
        raise ResampleError(
            f"a number in {what} is not finite; the registration may have failed, so run it again."
        )
    return values
