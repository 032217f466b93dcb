"""Damaged TIFFs get one message, and leave nothing behind."""

import math
import re
import struct
from contextlib import closing, suppress

import numpy as np
import pytest
import tifffile
from formats.outcomes import result_or_message
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fail, random_array, succeed

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.errors import ResampleError
from resample_cli.formats import tiff
from resample_cli.formats.base import ReadOptions, WriteOptions
from resample_cli.formats.grid import OutputGrid

STACK = random_array((5, 16, 16), "uint16")
NAMED = {"metadata": {"axes": "ZYX"}}
KINDS = {
    "plain": {"metadata": None},
    "shaped": {},
    "deflated": {"compression": "zlib", "rowsperstrip": 4},
    "tiled": {"compression": "lzw", "tile": (16, 16), "metadata": None, "bigtiff": True},
    "imagej": {"imagej": True, **NAMED},
    "one directory": {"imagej": True, "truncate": True, **NAMED},
    "ome": {"ome": True, **NAMED},
}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


def refusal(source):
    message = fail("up3d", source, "--scale", "2")
    assert source.name in message
    assert list(source.parent.iterdir()) == [source]
    return message


def overwrite(path, page=0, **tags):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[page].tags[name].overwrite(value)


def relink(path, page, target):
    """Make the page's successor another page, or (None) end the chain there."""
    with tifffile.TiffFile(path) as file:
        link = file.pages[page].offset + 2 + 12 * len(file.pages[page].tags)
        offset = 0 if target is None else file.pages[target].offset
    with path.open("r+b") as file:
        file.seek(link)
        file.write(struct.pack("<I", offset))


def read_all(path):
    with closing(tiff.open_reader(str(path), ReadOptions(), lambda _: None)) as reader:
        image = reader.image
        tiff.plan_output(
            image,
            [OutputGrid.of_source(image.size_xyz, np.eye(4))],
            WriteOptions(".tif"),
            lambda _: None,
        )
        assert image.nbytes < 1 << 26
        out = np.empty(image.shape, image.dtype)
        reader.read(boxes.whole(image.shape), out, Resources(None, 1, 1 << 20))
        return out


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"\x89PNG\r\n" * 9, "not start as")]
)
def test_other_content_is_named(source, content, cause):
    source.write_bytes(content)
    assert cause in refusal(source)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_file_is_refused_or_has_lost_nothing(source, kind):
    tifffile.imwrite(source, STACK, **KINDS[kind])
    content = source.read_bytes()
    for length in range(5, len(content), 29):
        source.write_bytes(content[:length])
        with suppress(ResampleError):
            np.testing.assert_array_equal(read_all(source)[..., 0], STACK)
    source.write_bytes(content[: len(content) // 2])
    assert "cut short" in refusal(source)


@pytest.mark.parametrize("kind", ["shaped", "imagej", "ome"])
@pytest.mark.parametrize("last", [0, 2])
def test_fewer_pages_than_described(source, kind, last):
    tifffile.imwrite(source, STACK, compression="zlib", **KINDS[kind])
    relink(source, last, None)
    assert "damaged" in refusal(source)


def test_directories_are_not_read_as_missing_planes(source):
    with tifffile.TiffWriter(source) as file:
        for plane in STACK[:2, :2, :2]:
            file.write(plane, description='{"shape": [5, 2, 2]}', metadata=None)
    assert "fewer planes" in refusal(source)


def test_a_long_loop_of_pages(source):
    tifffile.imwrite(source, np.zeros((150, 2, 2), "uint8"), metadata=None)
    relink(source, 149, 20)
    assert "loop" in refusal(source)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "zstd", "packbits", "jpeg"])
@pytest.mark.parametrize(
    "claim", [("ImageWidth",), ("ImageLength",), ("ImageLength", "RowsPerStrip")]
)
def test_a_header_that_claims_too_much(source, compression, claim):
    tifffile.imwrite(source, STACK[0].astype("uint8"), compression=compression, metadata=None)
    overwrite(source, **dict.fromkeys(claim, 2**31))
    with pytest.raises(ResampleError, match="damaged"):
        tiff.open_reader(str(source), ReadOptions(), pytest.fail)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("one directory", "=5", "=5000000000"),
        ("shaped", "[5,", "[5000000000,"),
        ("ome", '"5"', '"5000000000"'),
        ("ome", 'SizeX="16"', 'SizeX="32"'),
        ("ome", "<Pixels", "<Pixels <"),
    ],
)
def test_a_description_that_is_wrong(source, kind, old, new):
    tifffile.imwrite(source, STACK, **KINDS[kind])
    overwrite(source, ImageDescription=tifffile.tiffcomment(source).replace(old, new))
    assert "damaged" in refusal(source)


def test_a_flipped_bit_in_a_deflated_strip(source):
    tifffile.imwrite(source, STACK, **KINDS["deflated"])
    with tifffile.TiffFile(source) as file:
        position = file.pages[3].dataoffsets[1] + 40
    content = bytearray(source.read_bytes())
    content[position] ^= 1
    source.write_bytes(content)
    assert "damaged" in refusal(source)


def test_strips_that_were_never_written(source):
    tifffile.imwrite(source, STACK, **KINDS["deflated"])
    overwrite(source, page=4, StripOffsets=(0,) * 4, StripByteCounts=(0,) * 4)
    assert "never written" in refusal(source)


def test_an_unknown_codec_is_named(source):
    tifffile.imwrite(source, STACK[0])
    overwrite(source, Compression=32809)
    assert "THUNDERSCAN" in refusal(source)


GEO_TAGS = [
    (33550, "d", 3, (30, 20, 0)),
    (33922, "d", 6, (0, 0, 0, 1000, 5000, 0)),
    (34735, "H", 8, (1, 1, 0, 1, 3076, 0, 1, 9001)),
    (42113, "s", 0, "7"),
]
PLANES = {"PositionZ": [0, 1, 2, 3, 4]}
RICH_KINDS = {
    **KINDS,
    "map": {"metadata": None, "extratags": GEO_TAGS},
    "calibrated": {"imagej": True, "metadata": {"axes": "ZYX", "unit": "um", "xorigin": 12345}},
    "planes": {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 2, "Plane": PLANES}},
    "shaped with keys": {"metadata": {"axes": "ZYX", "spacing": 1.5, "unit": "um", "finterval": 2}},
}
OUTPUTS = st.sampled_from([".tif", ".tif", ".ome.tif", ".nii"])


@pytest.mark.filterwarnings("error")
@settings(max_examples=100)
@given(
    st.sampled_from(list(RICH_KINDS)),
    st.dictionaries(st.integers(0, 420), st.integers(0, 255), min_size=1, max_size=3),
    OUTPUTS,
)
def test_any_header_gives_a_result_or_a_message(source, kind, changes, extension):
    tifffile.imwrite(source, STACK, **RICH_KINDS[kind])
    content = bytearray(source.read_bytes())
    for position, value in changes.items():
        content[position] = value
    source.write_bytes(content)
    if (record := result_or_message(source, extension)) and extension != ".nii":
        assert tifffile.imread(record["output"]).size % math.prod(record["shape"]) == 0


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(
    st.sampled_from(["calibrated", "planes", "shaped with keys"]),
    st.integers(0, 99),
    st.sampled_from(["", "x", "0", "-1", "nan", "NaN", "1e999", "1e-320", "1e300", "2.5", "[]"]),
    OUTPUTS,
)
def test_any_number_in_a_description(source, kind, place, value, extension):
    tifffile.imwrite(source, STACK, **RICH_KINDS[kind])
    description = tifffile.tiffcomment(source)
    numbers = list(re.finditer(r'(?<=[=" \[])[\d.]+(?=["\n,\]}])', description))
    start, stop = numbers[place % len(numbers)].span()
    overwrite(source, ImageDescription=(description[:start] + value + description[stop:]).encode())
    result_or_message(source, extension)


@pytest.mark.parametrize("size", [1e308, 1e-200])
def test_an_absurd_voxel_size_can_be_corrected(source, size):
    tifffile.imwrite(source, STACK, imagej=True, metadata={"axes": "ZYX", "spacing": size})
    assert "--input-spacing" in refusal(source)
    assert succeed("up3d", source, "--scale", 2, "--input-spacing", 3)["spacing"] == [1.5] * 3


def test_damage_that_only_rewriting_meets(source):
    tifffile.imwrite(source, STACK, imagej=True, metadata={"axes": "ZYX", "xorigin": "left"})
    assert "damaged" in refusal(source)
