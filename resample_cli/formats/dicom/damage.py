"""Faults of one file, in words that give away nothing of the file or of its name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from resample_cli.core.errors import ResampleError

CUT_SHORT = "is cut short; copy or download it again."
# Scanners also name files after the patient, a date or a UID. A mere counter is safe to repeat.
_COUNTER = re.compile(
    r"(i|im|ima|img|image|slice|file|s|ct|mr|pt)?([-_.]?0*\d{1,4})([-_.]0*\d{1,4})?(\.dcm|\.ima)?",
    re.IGNORECASE,
)


class FileFault(Exception):
    """What is wrong with a file, as a sentence that lacks its subject."""


def damaged(what: str) -> FileFault:
    return FileFault(f"is damaged: {what}; copy or export it again.")


@contextmanager
def blaming(path: str, among: Sequence[str]) -> Iterator[None]:
    """The system's errors hold the file's name, so they are worded anew and not chained."""
    try:
        yield
    except FileFault as fault:
        raise ResampleError(f"{_subject(path, among)} {fault}") from None
    except OSError as error:
        if len(among) == 1:
            raise OSError(error.errno, error.strerror) from None
        raise ResampleError(f"cannot read {_subject(path, among)}: {error.strerror}.") from None


def _subject(path: str, among: Sequence[str]) -> str:
    if len(among) == 1:
        return "the file"
    if _COUNTER.fullmatch(name := Path(path).name):
        return f"its file {name}"
    return f"its file {sorted(among).index(path) + 1} of {len(among)} (in order of name)"
