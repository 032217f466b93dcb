import gzip
import io
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from formats.nifti_support import doubled, voxels

from resample_cli.codecs import deflating
from resample_cli.codecs.deflating import Strides
from resample_cli.codecs.framing import stream_encoder
from resample_cli.codecs.gzip_stream import Inflater, inflated
from resample_cli.codecs.parallel import Resources
from resample_cli.core.errors import ResampleError
from resample_cli.formats.raw import read_exactly

MIB = 1 << 20
FLAT = Strides(1, 1, 1)
RNG = np.random.default_rng(0)
MIXED = RNG.bytes(MIB + 5) + bytes(2 * MIB) + RNG.integers(0, 9, 2 * MIB, np.uint8).tobytes()


def deflated(data, piece=1 << 30, threads=2, scratch_bytes=64 * MIB, head=b"", strides=FLAT):
    file = io.BytesIO()
    file.close = lambda: None
    with ThreadPoolExecutor(threads) as pool:
        deflater = stream_encoder(file, head, strides, Resources(pool, threads, scratch_bytes))
        for start in range(0, len(data), piece):
            reused = np.frombuffer(data[start : start + piece], np.uint8).copy()
            deflater.write((), reused)
            reused[:] = 0xAA
        deflater.finish()
    return file.getvalue()


@pytest.mark.parametrize(
    "length", [0, 1, 2, MIB - 1, MIB, MIB + 1, MIB + 2, 2 * MIB, 2 * MIB + 1, len(MIXED)]
)
def test_zlib_reads_one_member(length):
    member = zlib.decompressobj(31)
    assert member.decompress(deflated(MIXED[:length])) == MIXED[:length]
    assert member.eof and not member.unused_data


@pytest.mark.parametrize("piece", [99_991, MIB, 3 * MIB + 1])
@pytest.mark.parametrize(("threads", "scratch_bytes"), [(1, 0), (3, 5 * MIB), (16, 256 * MIB)])
def test_bytes_depend_on_the_data_alone(piece, threads, scratch_bytes):
    assert deflated(MIXED, piece, threads, scratch_bytes) == deflated(MIXED)


def test_bytes_do_not_depend_on_where_the_compressor_lies():
    inputs = np.random.default_rng(0).integers(0, 3, (8, 600), np.uint8)
    outputs = np.empty((8, deflating.room_for(600)), np.uint8)
    results, displacers = set(), []
    for _ in range(12_000):
        vars(deflating._isal).clear()
        displacers.append(np.empty(80 << 10, np.uint8))  # takes the place of the last one
        parts = map(deflating.deflate_bytes, inputs, outputs)
        results.add(b"".join(part.data for part in parts))
    assert len(results) == 1


@pytest.mark.parametrize("plane_bytes", [100, 32 << 10, 70_001, MIB + 3, 2 * MIB])
def test_planes_that_repeat_or_nearly_do(plane_bytes):
    planes = RNG.integers(0, 9, (3, plane_bytes), np.uint8)[[0, 0, 1, 1, 1, 1, 2, 2, 0]]
    planes[5, -2] += 1
    planes = np.tile(planes, (1 + MIB // planes.size, 1))
    data, options = planes.tobytes(), {"head": b"header", "strides": Strides(1, 100, plane_bytes)}
    stored = deflated(data, **options)
    assert zlib.decompress(stored, 31) == b"header" + data
    assert deflated(data, 999_983, 1, 0, **options) == stored


@pytest.mark.parametrize(("threads", "scratch_bytes"), [(1, 0), (3, 5 * MIB), (16, 256 * MIB)])
def test_labels_between_noise_and_smooth_planes(threads, scratch_bytes):
    """Each kind suits another deflater, and the choice must not depend on the threads."""
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 99, (12, 32, 32)).repeat(9, 1).repeat(9, 2)
    noise = rng.integers(0, 1 << 16, labels.shape)
    smooth = np.add.outer(np.arange(12), np.add.outer(np.arange(288), np.arange(288)))
    data = np.concatenate([labels, noise, smooth] * 4).astype("u2").tobytes()
    strides = Strides.of((288, 288, 1), 2)
    stored = deflated(data, 999_983, threads, scratch_bytes, strides=strides)
    assert zlib.decompress(stored, 31) == data
    assert stored == deflated(data, strides=strides)
    assert len(stored) <= 1.15 * len(zlib.compress(data, 1))


@pytest.mark.parametrize(
    "name", ["t1_mni152_1mm", "ct_abdomen_3mm", "ct_abdomen_3mm_labels", "float64_3d"]
)
def test_size_is_within_15_percent_of_zlib_level_1(samples, name):
    scan = voxels(samples / "nifti" / f"{name}.nii.gz")
    middle = scan[..., scan.shape[2] // 2 :][..., :12]
    half_again = middle[np.ix_(*(np.arange(side * 3 // 2) * 2 // 3 for side in middle.shape))]
    for volume in (scan, doubled(middle), half_again):
        data = volume.tobytes("F")
        stored = deflated(data, strides=Strides.of((*volume.shape[1::-1], 1), volume.itemsize))
        assert len(stored) <= 1.15 * len(zlib.compress(data, 1))


TAILS = [b"", bytes(100), b"\n", b"\0\0ab", b"nine more", b"not gzip, and longer than its header"]


@pytest.mark.parametrize("tail", TAILS)
def test_members_are_read_as_one_stream(tail):
    members = [gzip.compress(part, 1) for part in (MIXED[:7], b"", MIXED[7:])]
    inflater = Inflater(io.BytesIO(b"".join(members) + tail))
    for start, length in [(3, 100), (2 * MIB + 1, 2 * MIB)]:
        inflater.seek(start)
        read_exactly(inflater, view := memoryview(bytearray(length)))
        assert view == MIXED[start : start + length]
    inflater.verify()


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("last", [b"", b"a", bytes(70_000), MIXED[:300]], ids=len)
def test_stray_bytes_after_the_last_member_are_passed_over(last, tail):
    stored = gzip.compress(b"first") + bytes(3) + gzip.compress(last) + tail
    assert inflated(stored) == Inflater(io.BytesIO(stored)).readall() == b"first" + last


@pytest.mark.parametrize("content", [bytes(500), MIXED[:60], MIXED[-200:]], ids=len)
def test_a_last_member_that_is_cut_anywhere_gives_no_wrong_byte(content):
    first, last = gzip.compress(b"first"), gzip.compress(content)
    for length in range(3, len(last)):
        inflater, seen = Inflater(io.BytesIO(first + last[:length])), b""
        with pytest.raises(ResampleError, match="cut short"):
            while byte := inflater.read(1):
                seen += byte
        assert (b"first" + content).startswith(seen)
        with pytest.raises(ValueError, match="cut short"):
            inflated(first + last[:length])


def test_nothing_is_inflated_twice():
    inflater = Inflater(io.BytesIO(gzip.compress(bytes(10))))
    inflater.seek(5)
    with pytest.raises(io.UnsupportedOperation):
        inflater.seek(4)


@pytest.mark.parametrize("position", [10, 5000, -8, -1])
def test_a_flipped_bit_is_found(position):
    stored = bytearray(gzip.compress(MIXED[-20_000:]))
    stored[position] ^= 2
    with pytest.raises(ResampleError, match="gzip data is"):
        Inflater(io.BytesIO(stored)).verify()
