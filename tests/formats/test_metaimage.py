import gzip
import re
import zlib

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from files import OBLIQUE, load, save
from formats.outcomes import result_or_message
from formats.volume_support import assert_same, convert, itk_load, itk_save, read
from support import fail, random_array, succeed

from resample_cli.codecs.streams import PIECE_BYTES

DATA = random_array((4, 3, 5), "int16")
STORED = DATA.tobytes()
START = "ObjectType = Image\nNDims = 3\nDimSize = 5 3 4\nElementType = MET_SHORT\n"


def write(path, keys="", content=STORED, data_file="LOCAL", start=START):
    path.write_bytes(f"{start}{keys}\nElementDataFile = {data_file}\n".encode() + content)
    return path


def keys_of(path):
    text = path.read_bytes().partition(b"ElementDataFile")[0].decode()
    return dict(line.split(" = ") for line in text.splitlines())


@pytest.mark.parametrize("name", ["a.mha", "a.mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_an_oblique_volume_from_itk(tmp_path, name, compress):
    source = itk_save(tmp_path / name, DATA, OBLIQUE, compress=compress)
    convert(source, output := tmp_path / "b.nii")
    assert_same(load(output), DATA)
    np.testing.assert_allclose(nib.load(output).affine, OBLIQUE, atol=1e-5)
    convert(source, copy := tmp_path / "c.mha")
    assert keys_of(copy)["AnatomicalOrientation"] == keys_of(source)["AnatomicalOrientation"]


@pytest.mark.parametrize(
    ("keys", "content"),
    [
        ("ElementByteOrderMSB = True", DATA.astype(">i2").tobytes()),
        ("BinaryDataByteOrderMSB: true", DATA.astype(">i2").tobytes()),
        ("HeaderSize = -1", b"anything" + STORED),
        ("CompressedData = True", zlib.compress(STORED)),
        ("CompressedData = True", gzip.compress(STORED)),
        ("BinaryData = False", " ".join(f"{value:e}" for value in DATA.flat).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ways_to_store_voxels(tmp_path, keys, content):
    assert_same(read(write(tmp_path / "a.mha", keys, content))[1], DATA)
    (tmp_path / "100% data.raw").write_bytes(content)
    assert_same(read(write(tmp_path / "b.mha", keys, b"", "100% data.raw"))[1], DATA)


def test_pieces_of_the_file_and_of_its_content_may_end_together(tmp_path):
    """Zeros shrink, and the rest is stored as it is, so some count of zeros lines the two up."""
    noise = random_array(PIECE_BYTES + 1000, "uint8").tobytes()
    storing = zlib.compressobj(0, wbits=-15)
    ending = storing.compress(noise) + storing.flush()
    for zeros in range(40, 80):
        voxels, deflating = bytes(zeros) + noise, zlib.compressobj()
        opening = deflating.compress(bytes(zeros)) + deflating.flush(zlib.Z_FULL_FLUSH)
        content = opening + ending + zlib.adler32(voxels).to_bytes(4)
        start = f"NDims = 2\nDimSize = {len(voxels)} 1\nElementType = MET_UCHAR\n"
        source = write(tmp_path / "a.mha", "CompressedData = True", content, start=start)
        assert read(source)[1].tobytes() == voxels


@pytest.mark.parametrize("names", ["s.%03d 1 4 1", "s.%03d", "LIST 2D\ns.001\ns.002\ns.003\ns.004"])
def test_a_file_for_each_slice(tmp_path, names):
    for number, plane in enumerate(DATA, 1):
        (tmp_path / f"s.{number:03}").write_bytes(b"head" + plane.tobytes())
    assert_same(read(write(tmp_path / "a.mhd", "HeaderSize = 4", b"", names))[1], DATA)


@pytest.mark.parametrize(
    "keys",
    [
        "Position = 1 2 3\nOrientation = 0 1 0 -1 0 0 0 0 1\nElementSize = 2 3 4",
        "Origin = 1 2 3\nRotation = 0 0 1 1 0 0 0 1 0\nElementSize = 9 9 9\nElementSpacing = 2 3 4",
        "AnatomicalOrientation = LPS\nElementSpacing = 2 3 4",
        "",
    ],
)
def test_synonyms_and_defaults_are_itk_s(tmp_path, keys):
    source = write(tmp_path / "a.mha", keys)
    np.testing.assert_allclose(read(source)[0].affine, itk_load(source)[1])


def test_a_long_is_four_bytes(tmp_path):
    data, start = DATA.astype("int32"), START.replace("SHORT", "LONG")
    assert_same(read(write(tmp_path / "a.mha", "", data.tobytes(), start=start))[1], data)


def test_the_compressed_size_is_stated(tmp_path):
    convert(save(tmp_path / "a.nii.gz", DATA), output := tmp_path / "b.mha")
    stream = output.read_bytes().partition(b"LOCAL\n")[2]
    assert int(keys_of(output)["CompressedDataSize"]) == len(stream)
    assert zlib.decompress(stream) == STORED


def test_keys_that_still_hold_are_kept(tmp_path):
    lasting = {
        "Modality": "MET_MOD_CT",
        "0010|1030": "70 kg: gewogen, größer",
        "DistanceUnits": "um",
        "ElementToIntensityFunctionSlope": "0.5",
        "ElementToIntensityFunctionOffset": "-3.0",
    }
    stale = {"ElementMax": "9", "dim[1]": "5", "ITK_original_spacing": "1 1 1"}
    source = write(
        tmp_path / "a.mha", "\n".join(f"{k} = {v}" for k, v in (lasting | stale).items())
    )
    record = succeed("resize", source, "--spacing", "500nm", "-o", output := tmp_path / "b.mha")
    assert record["shape"] == [10, 6, 8]
    assert lasting.items() <= keys_of(output).items() and not stale.keys() & keys_of(output).keys()
    real = tmp_path / "c.nii"
    assert "further header keys" in convert(source, real)
    assert_same(nib.load(real).get_fdata().T, DATA / 2 - 3)


def test_the_fourth_axis_follows_a_pick(tmp_path):
    image = sitk.GetImageFromArray(random_array((6, 4, 3, 5), "int16"), False)
    image.SetOrigin((1, 2, 3, 4))
    sitk.WriteImage(image, source := tmp_path / "a.mha")
    assert succeed("info", source)["frame_seconds"] is None
    convert(source, output := tmp_path / "b.mha", "--time", "1::3")
    written = sitk.ReadImage(output)
    assert (written.GetOrigin(), written.GetSpacing()) == ((1, 2, 3, 5), (1, 1, 1, 3))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= Image", "= Tube", "'Tube' object"),
        ("MET_SHORT", "MET_STRING", "not supported"),
        ("5 3 4", "5 3", "fewer than 3"),
        ("5 3 4", "5 -3 4", "whole number from 1"),
        ("5 3 4", "5 3 400000000000", "cut short"),
        ("NDims = 3\n", "", "lacks NDims"),
        ("NDims = 3\n", "NDims = 3\nOffset = 1 nan 2\n", "3 finite numbers"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    assert message in fail("convert", write(tmp_path / "a.mha", start=START.replace(old, new)))


WORDS = [
    *("", "0", "1", "2", "-1", "4", "17", "1e308", "1e-320", "nan", "-inf", "9" * 30, "2.5", "x"),
    *("True", "LIST", "%d", "%5d 1 0 0", "a\0b", "=", "\n", "٣", "MET_DOUBLE", "complex", "."),
]
KEYS = [
    *("NDims", "DimSize", "HeaderSize", "CompressedData", "BinaryData", "ElementKind", "Offset"),
    *("ElementNumberOfChannels", "ElementSpacing", "ElementDataFile", "DistanceUnits"),
    "ElementToIntensityFunctionSlope",
]


@pytest.mark.filterwarnings("error")
def test_fuzzed_headers_give_a_result_or_a_message(tmp_path):
    source = itk_save(tmp_path / "a.mha", DATA, OBLIQUE)
    sound, rng, results = source.read_bytes()[: -len(STORED)].decode(), np.random.default_rng(0), []
    for _ in range(250):
        words = re.split(r"(\s+)", sound)
        for _ in range(rng.integers(1, 3)):
            word = WORDS[rng.integers(len(WORDS))]
            if rng.random() < 0.6:
                words[rng.integers(len(words))] = word
            else:
                words.insert(
                    -7, f"\n{rng.choice(KEYS)} = {' '.join([word] * rng.choice([1, 3]))}\n"
                )
        source.write_bytes("".join(words).encode() + STORED)
        results.append(result_or_message(source, ".mha", scale=1))
    assert 25 < results.count(None) < 225
