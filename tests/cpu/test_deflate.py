"""The core's deflater, with zlib as the judge."""

import zlib

import numpy as np
import pytest

from resample_cli import native

LAST_BLOCK = b"\x03\x00"


def round_trip(core, data, strides, start=0):
    """Returns the size. The copies are exact, so that a sanitizer sees any overrun."""
    source, target = data.view(np.uint8).ravel().copy(), np.empty(2 * data.nbytes + 9999, np.uint8)
    size = core.deflate(source, start, strides, target)
    inflater = zlib.decompressobj(-15, zdict=source[:start].tobytes())
    assert inflater.decompress(target[:size].tobytes() + LAST_BLOCK) == source[start:].tobytes()
    assert inflater.eof
    return size


def random_planes(rng):
    """Runs of every length along rows, down columns and through planes."""
    dtype = rng.choice(["u1", "u2", "u4", "u8"])
    planes = rng.integers(0, rng.choice([2, 9, 255]), (3, *rng.integers(1, 30, 2))).astype(dtype)
    for axis, longest in enumerate([2, rng.choice([1, 4]), rng.choice([1, 3, 20, 300])]):
        planes = planes.repeat(rng.integers(1, longest + 1, planes.shape[axis]), axis)
    return planes


@pytest.mark.parametrize("seed", range(60))
def test_planes_come_back(backend, seed):
    rng = np.random.default_rng(seed)
    planes = random_planes(rng)
    round_trip(backend.core, planes, planes.strides[::-1])
    misleading = (*rng.integers(1, [9, 70_000]), rng.integers(1000, 70_000))
    round_trip(backend.core, planes, misleading)
    start = rng.integers(planes.nbytes + 1)
    round_trip(backend.core, planes, (planes.itemsize, planes.strides[1], planes.nbytes), start)


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 66, 258, 259, 260, 261, 66_048, 200_000])
def test_one_run(backend, length):
    assert round_trip(backend.core, np.zeros(length, np.uint8), (1, 50, 1 << 20)) < 400


@pytest.mark.parametrize("row", [32_767, 32_768, 32_769])
def test_rows_at_the_edge_of_the_window(backend, row):
    plane = np.tile(np.random.default_rng(0).integers(0, 256, row, np.uint8), 4)
    size = round_trip(backend.core, plane, (1, row, plane.size))
    assert (size < 2 * row) == (row <= 32_768)


def test_bytes_so_rare_that_their_codes_must_be_cut(backend):
    fibonacci = [round(1.618**power) for power in range(22)]
    data = np.random.default_rng(0).permutation(np.arange(22, dtype=np.uint8).repeat(fibonacci))
    round_trip(backend.core, data, (40_000, 40_000, 1 << 20))


def test_every_instruction_set_writes_the_same_bytes(backend):
    rng = np.random.default_rng(0)
    runs = rng.integers(0, 9, 30_000, np.uint8).repeat(rng.geometric(0.3, 30_000))
    outputs = [np.zeros(len(runs), np.uint8) for _ in range(2)]
    for core, output in zip((backend.core, native.load("baseline")), outputs, strict=True):
        size = core.deflate(runs, 0, (1, 300, 60_000), output)
        output[size:] = 0
    assert outputs[0].any() and outputs[0].tobytes() == outputs[1].tobytes()


def test_a_small_target_is_refused_and_not_overrun(backend):
    planes = np.random.default_rng(0).integers(0, 256, (2, 1000), np.uint8).repeat(2, 0)
    strides = (1, 100, 1000)
    size = round_trip(backend.core, planes, strides)
    for capacity in range(0, size, 37):
        guarded = np.full(capacity + 64, 0xAA, np.uint8)
        assert backend.core.deflate(planes.ravel(), 0, strides, guarded[:capacity]) is None
        assert (guarded[capacity:] == 0xAA).all()


@pytest.mark.parametrize(("start", "strides"), [(-1, (1, 1, 1)), (0, (0, 1, 1)), (0, (1, 1, 0))])
def test_impossible_arguments(backend, start, strides):
    with pytest.raises(ValueError, match="cannot be negative"):
        backend.core.deflate(np.zeros(9, np.uint8), start, strides, np.empty(999, np.uint8))
