"""Splitting a run of pages, files or volumes into the axes that `--axes` gives lengths to."""

from __future__ import annotations

import math
from collections.abc import Mapping

from resample_cli.core.errors import ResampleError


def split_run(letters: str, lengths: Mapping[str, int], count: int, items: str) -> tuple[int, ...]:
    """A length for each letter. `items` says what there are `count` of, such as pages."""
    given = math.prod(lengths.get(letter, 1) for letter in letters)
    unknown = [letter for letter in letters if letter not in lengths]
    if len(unknown) > 1:
        raise ResampleError(
            f"--axes splits its {count} {items} into {letters}, and only one length can be worked "
            f"out; put a number after all but one of {', '.join(unknown)}."
        )
    if count % given if unknown else count != given:
        fault = "do not divide by" if unknown else "are not"
        spelled = "".join(f"{letter}{lengths[letter]}" for letter in letters if letter in lengths)
        raise ResampleError(
            f"its {count} {items} {fault} the {given} that {spelled or 'no axis'} in --axes stands "
            "for; check the lengths."
        )
    return tuple(lengths.get(letter, count // given) for letter in letters)
