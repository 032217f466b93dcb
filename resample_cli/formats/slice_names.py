"""The order of slices' files, and what their names show to be amiss."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn
from resample_cli.formats.table import split_extension

_MOST_GAPS_NAMED = 5
_DIGITS = re.compile(r"([0-9]+)")


def natural_key(path: str) -> tuple[list[str | int], str]:
    parts = _DIGITS.split(split_extension(path)[0].casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path


def report_numbering(ordered: Sequence[str], lengths: Sequence[int], warn: Warn) -> None:
    for path, following in pairwise(ordered):
        if path == following:
            raise ResampleError(f"the slice '{path}' is named twice; name each once.")
    stems = [split_extension(path)[0].casefold() for path in ordered]
    numbers = [[int(n) for n in _DIGITS.findall(stem)] for stem in stems]
    varying = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    counts, long = [len(set(column)) for column in varying], [n for n in lengths if n > 1]
    if len({_DIGITS.sub("0", stem) for stem in stems}) > 1 or (counts[1:] and counts != long):
        expected = "count as --axes does" if long[1:] else "differ in just one number"
        warn(
            f"the slices' names do not {expected}, so check that they are one "
            f"volume, from '{Path(ordered[0]).name}' to '{Path(ordered[-1]).name}'."
        )
        numbered = [row[-1] for row in numbers if row]
    else:
        numbered = list(varying[0]) if varying else []
    gaps = [
        str(low + 1) if high - low == 2 else f"{low + 1} to {high - 1}"
        for low, high in pairwise(numbered)
        if high - low > 1
    ]
    if gaps:
        named = ", ".join(gaps[:_MOST_GAPS_NAMED]) + (", ..." if gaps[_MOST_GAPS_NAMED:] else "")
        warn(
            f"the slices' numbering has gaps (missing: {named}); "
            "those present are stacked as if evenly spaced."
        )
