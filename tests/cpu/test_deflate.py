"""Our own deflater, with zlib as the judge."""

import zlib

import numpy as np
import pytest

from resample_cli import native

LAST_BLOCK = b"\x03\x00"


def round_trip(core, data, strides, start=0):
    """Returns the size. The copies are exact, so that a sanitizer sees any overrun."""
    source, target = data.view(np.uint8).ravel().copy(), np.empty(4 * data.nbytes + 9999, np.uint8)
    size = core.deflate(source, start, strides, target)
    assert size is not None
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
    round_trip(backend.build, planes, planes.strides[::-1])
    misleading = (*rng.integers(1, [9, 70_000]), rng.integers(1000, 70_000))
    round_trip(backend.build, planes, misleading)
    start = rng.integers(planes.nbytes + 1)
    round_trip(backend.build, planes, (planes.itemsize, planes.strides[1], planes.nbytes), start)


def random_stretch(rng):
    """Bytes of one texture. Skewed counts make long codes, and periods make far matches."""
    length = int(2 ** rng.uniform(0, 16))
    match rng.integers(4):
        case 0:
            return rng.integers(0, rng.integers(1, 257), length, np.uint8)
        case 1:
            return rng.geometric(rng.uniform(0.01, 0.9), length).astype(np.uint8)
        case 2:
            return np.resize(rng.integers(0, 256, int(2 ** rng.uniform(0, 15.1)), np.uint8), length)
    count = length // 20 + 1
    return rng.integers(0, 256, count, np.uint8).repeat(
        rng.geometric(rng.uniform(0.005, 0.9), count)
    )


@pytest.mark.parametrize("seed", range(8))
def test_fuzzed_data_strides_and_targets(backend, seed):
    """Under the sanitizers, any byte read or written outside the two arrays ends the run."""
    rng = np.random.default_rng([seed, 1])
    for _ in range(40):
        data = np.concatenate([random_stretch(rng) for _ in range(rng.integers(1, 5))])
        voxel, row, plane = (int(2 ** rng.uniform(*bits)) for bits in ((0, 5), (0, 16), (6, 18)))
        if rng.random() < 0.3:
            data = np.tile(data[:plane], rng.integers(2, 4))
        data[rng.integers(len(data), size=rng.integers(4))] ^= 1
        start = int(rng.integers(len(data))) if len(data) <= plane and rng.random() < 0.5 else 0
        size = round_trip(backend.build, data, (voxel, row, plane), start)

        tight = np.empty(rng.integers(size + 600), np.uint8)
        outcome = backend.build.deflate(data, start, (voxel, row, plane), tight)
        assert outcome is None if len(tight) < size else outcome in (None, size)


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 66, 258, 259, 260, 261, 66_048, 200_000])
def test_one_run(backend, length):
    assert round_trip(backend.build, np.zeros(length, np.uint8), (1, 50, 1 << 20)) < 400


@pytest.mark.parametrize("row", [32_767, 32_768, 32_769])
def test_rows_at_the_edge_of_the_window(backend, row):
    plane = np.tile(np.random.default_rng(0).integers(0, 256, row, np.uint8), 4)
    size = round_trip(backend.build, plane, (1, row, plane.size))
    assert (size < 2 * row) == (row <= 32_768)


def test_bytes_so_rare_that_their_codes_must_be_cut(backend):
    fibonacci = [round(1.618**power) for power in range(22)]
    data = np.random.default_rng(0).permutation(np.arange(22, dtype=np.uint8).repeat(fibonacci))
    round_trip(backend.build, data, (40_000, 40_000, 1 << 20))


def test_every_instruction_set_writes_the_same_bytes(backend):
    rng = np.random.default_rng(0)
    runs = rng.integers(0, 9, 30_000, np.uint8).repeat(rng.geometric(0.3, 30_000))
    outputs = [np.zeros(len(runs), np.uint8) for _ in range(2)]
    for core, output in zip((backend.build, native.load("baseline")), outputs, strict=True):
        size = core.deflate(runs, 0, (1, 300, 60_000), output)
        output[size:] = 0
    assert outputs[0].any() and outputs[0].tobytes() == outputs[1].tobytes()


def test_a_small_target_is_refused_and_not_overrun(backend):
    planes = np.random.default_rng(0).integers(0, 256, (2, 1000), np.uint8).repeat(2, 0)
    strides = (1, 100, 1000)
    size = round_trip(backend.build, planes, strides)
    for capacity in range(0, size, 37):
        guarded = np.full(capacity + 64, 0xAA, np.uint8)
        assert backend.build.deflate(planes.ravel(), 0, strides, guarded[:capacity]) is None
        assert (guarded[capacity:] == 0xAA).all()


@pytest.mark.parametrize(("start", "strides"), [(-1, (1, 1, 1)), (0, (0, 1, 1)), (0, (1, 1, 0))])
def test_impossible_arguments(backend, start, strides):
    with pytest.raises(ValueError, match="cannot be negative"):
        backend.build.deflate(np.zeros(9, np.uint8), start, strides, np.empty(999, np.uint8))
