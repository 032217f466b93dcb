"""The copy that turns a tile, against NumPy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import random_array


@given(
    shape=st.tuples(st.integers(1, 3), *[st.integers(1, 70)] * 3, st.integers(1, 3)),
    order=st.permutations(range(4)),
    steps=st.tuples(*[st.sampled_from([1, -1])] * 4),
    dtype=st.sampled_from(["uint8", "uint16", "uint32", "uint64", "complex128"]),
    margin=st.integers(0, 1),
)
def test_any_turn_is_numpys(backend, shape, order, steps, dtype, margin):
    source = random_array(shape, dtype).transpose(*order, 4)
    source = source[tuple(slice(None, None, step) for step in steps)]
    padding = [(margin, margin)] * 4 + [(0, 0)]
    target = np.pad(np.zeros_like(source, order="C"), padding)
    inside = tuple(slice(margin, margin + length) for length in source.shape[:-1])
    backend.build.rearrange(source, target[inside], 2)
    np.testing.assert_array_equal(target, np.pad(source, padding))
