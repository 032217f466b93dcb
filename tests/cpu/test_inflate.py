"""Our own inflater, with zlib as the judge. Copies are exact, so a sanitizer sees any overrun."""

import zlib

import numpy as np
import pytest

WINDOW = 32 << 10


def random_stream(rng):
    parts = []
    for _ in range(rng.integers(1, 6)):
        values = rng.geometric(rng.uniform(0.01, 0.9), int(2 ** rng.uniform(0, 13)))
        parts.append(np.resize(values.astype("u1"), int(2 ** rng.uniform(0, 15))).tobytes())
    writer = zlib.compressobj(rng.integers(10), 8, -15, rng.integers(1, 10), rng.integers(5))
    return b"".join(parts), writer.compress(b"".join(parts)) + writer.flush()


def inflated(core, stored, room):
    """What comes out, and whether the stream ended."""
    source, place, content = np.frombuffer(stored, "u1").copy(), (0, 0), bytes(WINDOW)
    while len(content) < 1 << 20:
        symbols = np.empty(WINDOW + room, "u2")
        end, count, is_last = core.inflate(source, place, 1 << 40, symbols)
        resolved = np.empty(count, "u1")
        core.resolve(symbols[WINDOW:][:count], np.frombuffer(content[-WINDOW:], "u1"), resolved)
        content += resolved.tobytes()
        if is_last or end == place:
            break
        place = end
    return content[WINDOW:], is_last


@pytest.mark.parametrize("seed", range(10))
def test_streams_come_back_and_cuts_give_a_start(backend, seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        content, stored = random_stream(rng)
        assert inflated(backend.build, stored, 66_000) == (content, True)
        start, is_whole = inflated(backend.build, stored[: rng.integers(len(stored))], 66_000)
        assert content.startswith(start) and not is_whole


@pytest.mark.parametrize("seed", range(10))
def test_damaged_streams_give_what_zlib_does_where_it_takes_them(backend, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        stored = bytearray(random_stream(rng)[1])
        for place in rng.integers(min(len(stored), rng.choice([40, 1 << 20])), size=2):
            stored[place] ^= 1 << rng.integers(8)
        backend.build.find_block(np.frombuffer(stored, "u1").copy(), 1 << 40)
        inflated(backend.build, stored, int(rng.integers(1000)))
        ours, judge = (
            inflated(backend.build, stored, 66_000),
            zlib.decompressobj(-15, bytes(WINDOW)),
        )
        try:
            theirs = judge.decompress(stored, 1 << 20)
        except zlib.error:
            assert not ours[1]
        else:
            assert ours == (theirs, True) if judge.eof else not ours[1]


def test_a_block_is_found_at_any_bit(backend):
    writer = zlib.compressobj(1, 8, -15)
    noise = np.random.default_rng(0).geometric(0.1, 3000).astype("u1").tobytes()
    block = writer.compress(noise) + writer.flush(zlib.Z_SYNC_FLUSH)
    for shift in range(70):
        moved = (int.from_bytes(block, "little") << shift).to_bytes(len(block) + 9, "little")
        assert backend.build.find_block(np.frombuffer(moved, "u1"), 100) == shift
        assert backend.build.find_block(np.frombuffer(moved, "u1"), shift) is None
