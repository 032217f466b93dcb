"""The options that `upfirdn` and `filter` share, and filters as users give them."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np

from resample_cli.cli import parsing
from resample_cli.cli.common import option
from resample_cli.cli.variadic import split
from resample_cli.core.curves import Floats
from resample_cli.core.errors import UsageError
from resample_cli.core.filters import FILTER_NAMES, checked_filter
from resample_cli.core.units import parse_number

FILTER = "Filter"

Up = Annotated[str, option(FILTER, "--up", "U...", "A whole factor for X and Y, or one for each.")]
Down = Annotated[str, option(FILTER, "--down", "D...", "Keep every D-th sample; given like --up.")]


def read_filter(text: str) -> str | Floats:
    if text in FILTER_NAMES:
        return text
    if re.fullmatch(r"([-+.,/\de\s]|nan|inf)*", text, re.IGNORECASE):
        taps = np.array([float(parse_number(word, "--filter")) for word in split(text)])
    elif Path(text).suffix.lower() == ".npy":
        taps = _load(text)
    else:
        raise UsageError(
            f"--filter takes a .npy file, numbers such as 1,3,3,1, or one of "
            f"{', '.join(FILTER_NAMES)}, not '{text}'."
        )
    with parsing.blaming(f"--filter {text}"):
        return checked_filter(taps)


def _load(path: str) -> Floats:
    try:
        # Mapping runs no pickle, and allocates nothing for a header that claims too much.
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise UsageError(f"cannot read --filter {path}: {error.strerror}.") from None
    except Exception:
        raise UsageError(
            f"--filter {path} is cut, pickled or no .npy file; "
            "save a plain array of numbers with numpy.save."
        ) from None
