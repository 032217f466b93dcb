"""A table is taken for a filter only if that filter rebuilds it."""

from dataclasses import replace

import numpy as np
import pytest

from resample_cli.backends.cuda.polyphase import as_polyphase
from resample_cli.core.grid import AxisGrid
from resample_cli.core.resize import axis_table
from resample_cli.core.upfirdn import FilterAxis

WEIGHTS = np.array([1.0, 2, 0, 4, 5, 6, 7])


@pytest.mark.parametrize(("up", "down"), [(1, 1), (2, 1), (1, 3), (3, 2), (5, 4)])
@pytest.mark.parametrize("pad", [-4, 0, 3, 20])
def test_a_filter_and_its_adjoint(up, down, pad):
    table = FilterAxis(400, len(WEIGHTS), up, down, pad, 5).table(WEIGHTS)
    found, adjoint = as_polyphase(table), as_polyphase(table.transposed())
    assert (found.weights.tolist(), *found[1:]) == (WEIGHTS.tolist(), up, down, pad)
    assert (adjoint.weights.tolist(), *adjoint[1:]) == (WEIGHTS[::-1].tolist(), down, up, 6 - pad)


def test_edges_that_are_renormalised():
    assert as_polyphase(axis_table(AxisGrid.for_size(100, 200, "center"), "cubic", True)) is None


def test_one_missing_tap():
    table = FilterAxis(400, len(WEIGHTS)).table(WEIGHTS)
    weights = table.weights.copy()
    weights[17, 3] = 0
    assert as_polyphase(replace(table, weights=weights)) is None
