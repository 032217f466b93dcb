"""What the formats that hold pyramids share."""

import math
from collections.abc import Sequence

from resample_cli.core.errors import ResampleError


def levels_held(count: int) -> str:
    return f"{count} levels, 0 to {count - 1}" if count > 1 else "only level 0"


def check_level(asked: int, count: int) -> None:
    if asked >= count:
        raise ResampleError(f"--input-level {asked} is not there: it has {levels_held(count)}.")


def whole_factor(lengths: Sequence[tuple[int, int]], likely: int = 1) -> float | None:
    """The whole number by which a level was shrunk, given each axis's full and reduced length.

    Writers round each length up or down, so several may fit. `likely` is tried first.
    """
    full, reduced = max(lengths)
    for factor in (likely, 2 ** round(math.log2(full / reduced)), round(full / reduced)):
        if factor > 1 and all(abs(old / factor - new) < 1 for old, new in lengths):
            return float(factor)
    return None
