"""One gzip member on several threads, with zlib as the writer and the judge."""

import gzip
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from files import load, save
from isal import igzip
from support import fail, succeed

from resample_cli.codecs import gzip_spans
from resample_cli.codecs.gzip_spans import SpanInflater
from resample_cli.codecs.gzip_stream import Inflater
from resample_cli.codecs.parallel import Resources
from resample_cli.codecs.streams import ReadAhead
from resample_cli.core.errors import ResampleError

RNG = np.random.default_rng(0)
SCAN = RNG.normal(700, 12, 300_000).astype("int16").tobytes()
MIXED = b"".join([SCAN, bytes(900_000), RNG.bytes(150_000), b"abc" * 50_000, SCAN[::-1]])


def deflated(data, *settings, flush_every=1 << 30):
    writer = zlib.compressobj(*settings)
    parts = (data[start : start + flush_every] for start in range(0, len(data), flush_every))
    return (
        b"".join(writer.compress(p) + writer.flush(zlib.Z_SYNC_FLUSH) for p in parts)
        + writer.flush()
    )


def with_every_field(stored):
    header = stored[:3] + b"\x1e" + stored[4:10] + b"\x03\x00\x00\x01\x00name\x00comment\x00"
    return header + zlib.crc32(header).to_bytes(4, "little")[:2] + stored[10:]


@pytest.fixture
def opened(tmp_path):
    with ThreadPoolExecutor(3) as pool, (tmp_path / "a.gz").open("w+b", 0) as file:
        streams = []

        def opened(stored, span_bytes=20_000):
            file.seek(0), file.truncate(), file.write(b"before" + stored), file.seek(6)
            streams.append(SpanInflater(Inflater(file), Resources(pool, 3, 1), 4, span_bytes))
            return streams[-1]

        yield opened
        for stream in streams:
            stream.close()


WRITERS = {
    "level 1": lambda: gzip.compress(MIXED, 1),
    "level 6": lambda: gzip.compress(MIXED, 6),
    "stored": lambda: gzip.compress(MIXED, 0),
    "fixed codes": lambda: deflated(MIXED, 1, 8, 31, 8, zlib.Z_FIXED),
    "no matches": lambda: deflated(MIXED, 1, 8, 31, 8, zlib.Z_HUFFMAN_ONLY),
    "tiny blocks": lambda: deflated(MIXED, 1, 8, 31, 1),
    "flushed": lambda: deflated(MIXED, 1, 8, 31, flush_every=7001),
    "ISA-L": lambda: igzip.compress(MIXED, 2),
    "a long header": lambda: with_every_field(gzip.compress(MIXED, 1)),
}


@pytest.mark.parametrize("span_bytes", [3000, 100_000])
@pytest.mark.parametrize("writer", WRITERS)
def test_any_writers_member_is_inflated_without_help(opened, writer, span_bytes):
    stream = opened(WRITERS[writer](), span_bytes)
    assert stream.read(5) + stream.read(1_000_001) + stream.readall() == MIXED
    assert stream.successor is None and stream.tell() == len(MIXED)


def test_nearly_every_guess_counts(opened, monkeypatch):
    mended, inflate = [], SpanInflater._inflate
    monkeypatch.setattr(SpanInflater, "_inflate", lambda *a: mended.append(1) or inflate(*a))
    assert opened(gzip.compress(SCAN * 4, 1), 100_000).readall() == SCAN * 4
    assert len(mended) <= 1


def test_blocks_inside_a_stored_block_are_not_believed(opened):
    inner = gzip.compress(SCAN, 1)
    assert opened(gzip.compress(inner, 0)).readall() == inner


@pytest.mark.parametrize(
    ("stored", "content"),
    [
        (gzip.compress(SCAN, 1) + gzip.compress(b"more"), SCAN + b"more"),
        (gzip.compress(b"") + gzip.compress(SCAN, 1), SCAN),
        (gzip.compress(SCAN, 1) + b"stray bytes", SCAN),
        (igzip.compress(MIXED * 2, 0), MIXED * 2),
    ],
    ids=["two members", "an empty one first", "stray bytes", "one huge block"],
)
def test_what_is_unusual_is_handed_over(opened, stored, content):
    stream = opened(stored)
    assert stream.readall() == content and stream.successor is not None


@pytest.mark.parametrize("end", [30, 100_000, -20, -9, -8, -4, -1])
def test_a_cut_is_found(opened, end):
    with pytest.raises(ResampleError, match="cut short"):
        opened(gzip.compress(SCAN, 1)[:end]).verify()


@pytest.mark.parametrize("seed", range(40))
def test_a_flipped_bit_is_found_or_harmless(opened, seed):
    rng, stored = np.random.default_rng(seed), bytearray(gzip.compress(SCAN[:200_000], 1))
    stored[rng.choice([rng.integers(10, 80), rng.integers(10, len(stored)), -3, -6])] ^= (
        1 << seed % 8
    )
    try:
        expected = gzip.decompress(stored)
    except (OSError, EOFError, zlib.error):
        with pytest.raises(ResampleError, match="gzip data is"):
            opened(bytes(stored)).verify()
    else:
        assert opened(bytes(stored)).readall() == expected


def test_reading_ahead_changes_no_byte(opened):
    stream = ReadAhead(opened(gzip.compress(MIXED * 3, 1)), 5 << 20, lambda: True)
    assert stream.tell() == 0 and stream.seek(1000) == 1000
    assert stream.readall() == (MIXED * 3)[1000:]


def test_a_command_takes_it_for_a_large_file(tmp_path, monkeypatch):
    made, init = [], SpanInflater.__init__
    monkeypatch.setattr(SpanInflater, "__init__", lambda *a: made.append(1) or init(*a))
    monkeypatch.setattr(gzip_spans, "_LEAST_FILE_BYTES", 1 << 20)
    data = RNG.normal(700, 12, (40, 200, 200)).astype("int16")
    source, output = save(tmp_path / "a.nii.gz", data), tmp_path / "b.nii"
    command = "convert", source, "-o", output, "--force", "--device", "cpu", "--threads"
    succeed(*command, 2)
    assert not made
    succeed(*command, 4, "--crop", ":", "3:", "7:30")
    np.testing.assert_array_equal(load(output), data[7:30, 3:])
    assert made
    source.write_bytes(source.read_bytes()[:-5] + bytes(5))
    assert "gzip data is damaged" in fail(*command, 4)
