"""The numbers that a file states, read from its text and checked."""

import re

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Matrix
from resample_cli.transforms.whole_files import CUT_SHORT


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
