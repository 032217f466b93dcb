"""Recognise tap tables that repeat one filter, as upfirdn's do, for filter2d.cu to apply."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.taps import TapTable

MOST_UP = 8
MOST_TAPS = 128


class Polyphase(NamedTuple):
    """One axis of a Filter2D."""

    weights: NDArray[np.float64]
    up: int
    down: int
    pad: int


def as_polyphase(table: TapTable) -> Polyphase | None:
    """The filter that gives exactly this table, edges included, if there is one."""
    low, high = len(table) // 4, 3 * len(table) // 4
    advance = int(table.first[high] - table.first[low])
    step = Fraction(advance, max(high - low, 1)).limit_denominator(MOST_UP)
    if step <= 0 or table.width > MOST_TAPS or not table.count.any():
        return None
    up, down = step.denominator, step.numerator
    outputs, taps = np.nonzero(table.weights)
    places = (table.first[outputs] + taps) * up - outputs * down
    pad, length = -int(places.min()), int(np.ptp(places)) + 1
    if length > MOST_TAPS:
        return None
    weights, found = np.zeros(length), table.weights[outputs, taps]
    weights[places + pad] = found
    if not np.array_equal(weights[places + pad], found):
        return None

    # The filter must also have no tap inside the input that the table lacks.
    starts = np.arange(len(table)) * down - pad
    positions = (starts + place for place in np.flatnonzero(weights))
    hits = sum(
        np.count_nonzero((at % up == 0) & (at >= 0) & (at < table.source_length * up))
        for at in positions
    )
    return Polyphase(weights, up, down, pad) if hits == len(found) else None
