"""Filters as users give them: by name, as numbers, or in a file."""

import re
from pathlib import Path

import numpy as np

from resample_cli.core.curves import Floats
from resample_cli.core.errors import UsageError
from resample_cli.core.filters import FILTER_NAMES, checked_filter
from resample_cli.core.units import parse_number
from resample_cli.formats.disk import check_not_special
from resample_cli.requests import parsing


def read_filter(text: str | Floats) -> str | Floats:
    if not isinstance(text, str):
        with parsing.blaming("--filter"):
            return checked_filter(text)
    if text in FILTER_NAMES:
        return text
    if re.fullmatch(r"([-+.,/\de\s]|nan|inf)*", text, re.IGNORECASE):
        taps = np.array([float(parse_number(word, "--filter")) for word in parsing.split(text)])
    elif Path(text).suffix.lower() == ".npy":
        with parsing.blaming(f"--filter {text}"):
            check_not_special(text)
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
