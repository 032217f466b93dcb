"""How many threads a call on the CPU may use. Each call reads the number once, as it starts."""

import operator
import reprlib
from typing import SupportsIndex

from resample_cli.backends.choice import usable_cores

_chosen: int | None = None


def set_threads(n: SupportsIndex | None) -> None:
    """Let each later call use at most `n` threads, whichever thread makes it.

    None restores the default, which is one for each core that the process may use. Calls that are
    running keep their number, and no number changes a result.
    """
    global _chosen
    try:
        count = None if n is None else operator.index(n)
    except TypeError:
        raise TypeError(f"n is a whole number of threads or None, not {reprlib.repr(n)}.") from None
    if count is not None and count < 1:
        raise ValueError(f"n must be at least 1, or None for all cores, not {count}.")
    _chosen = count


def thread_count() -> int:
    """The number that a call starting now may use."""
    return _chosen or usable_cores()


def capped(threads: int) -> int:
    """Another library's number of threads, lowered to the one that `set_threads` was given."""
    return min(threads, _chosen or threads)
