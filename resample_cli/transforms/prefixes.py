"""The words before a transform's path, which say what its content cannot."""

import os
import re

from resample_cli.core.errors import ResampleError, UsageError

INVERSE, FSL, RAS, POSITIONS = "inv:", "fsl:", "ras:", "positions:"
_CONVENTIONS = ("", FSL, RAS, POSITIONS)
_RULE = f"{INVERSE} comes first, and then at most one of {FSL}, {RAS} and {POSITIONS}"
# One letter is a drive, and two slashes follow a URL's scheme.
_WORD = re.compile(r"[A-Za-z]{2,}:(?!//)")


def split_prefixes(text: str) -> tuple[str, str]:
    """The prefixes and the path. A name that only looks prefixed is kept if its file is there."""
    prefixes, path = "", text
    while not os.path.lexists(path) and (word := _WORD.match(path)):
        rest = path[word.end() :]
        if word[0] not in (INVERSE, *_CONVENTIONS) and not os.path.lexists(rest):
            break
        prefixes, path = prefixes + word[0], rest
    check_prefixes(prefixes)
    if not path:
        raise UsageError(f"--transform '{text}' names no file; put its path after any prefix.")
    if os.path.lexists(path):
        return prefixes, path
    if ants := re.fullmatch(r"\[\s*(.+?)\s*,\s*([01])\s*\]", path):
        spelled = (INVERSE if ants[2] == "1" else "") + ants[1]
        raise UsageError(f"--transform {text} is spelled as for ANTs; write {spelled}.")
    # A shell expands a tilde only at the start of a word.
    return prefixes, os.path.expanduser(path) if prefixes else path  # noqa: PTH111


def check_prefixes(prefixes: str) -> None:
    if prefixes.removeprefix(INVERSE) not in _CONVENTIONS:
        raise UsageError(f"--transform cannot begin with {prefixes}, as {_RULE}.")


def check_convention(given: str, what: str, fitting: str = "") -> None:
    """Refuse a prefix that contradicts a file which says itself `what` it is."""
    if given not in ("", fitting):
        raise ResampleError(f"it is {what}, which {given} does not describe; leave that out.")
