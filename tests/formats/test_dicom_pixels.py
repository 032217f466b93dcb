"""DICOM's encodings of pixels, its scaling, and what reading costs."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from files import save
from formats.dicom_support import ENCODERS, converted, item, values, write, write_series
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder
from support import random_array, succeed

from resample_cli.formats.dicom import pixels, surveying

VOLUME = random_array((3, 5, 7), "int16")
PLAIN = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
PYDICOMS_FILES = Path(pydicom.__file__).parent / "data" / "test_files"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_tiff(path):
    return tifffile.imread(succeed("convert", path, "-o", "out.tif", "--force")["output"])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16"])
@pytest.mark.parametrize("syntax", [*PLAIN, *ENCODERS])
def test_every_lossless_syntax_gives_the_values_back(syntax, dtype):
    volume = random_array((3, 5, 7), dtype)
    write("frames.dcm", volume, syntax, SpacingBetweenSlices=2)
    image = converted("frames.dcm", "--crop", "1:6", "2:", "1:")
    assert image.get_data_dtype() == dtype
    assert_array_equal(image.get_fdata().T, volume[1:, 2:, 1:6])


@pytest.mark.parametrize("syntax", [*PLAIN, *ENCODERS])
def test_bits_past_the_stored_ones_are_ignored(syntax):
    real = VOLUME >> 4
    write("signed.dcm", real[0] & 0x0FFF, syntax, BitsStored=12)
    assert_array_equal(values("signed.dcm"), real[0])
    write("overlaid.dcm", real[0].view("u2") | 0x4000, syntax, BitsStored=12)
    assert_array_equal(values("overlaid.dcm"), real[0] & 0x0FFF)


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_ge_s_private_syntax_has_big_endian_pixels(dtype):
    plane = random_array((4, 6), dtype)
    path = write("ge.dcm", plane.byteswap(), uid.ImplicitVRLittleEndian)
    path.write_bytes(path.read_bytes().replace(b"1.2.840.10008.1.2\0", b"1.2.840.113619.5.2"))
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path))[0], plane)
    assert_array_equal(values(path), plane)


def test_stored_bits_may_lie_high_in_their_words():
    assert_array_equal(values(write("a", VOLUME[0], BitsStored=12, HighBit=15)), VOLUME[0] >> 4)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
def test_frames_in_several_fragments_need_no_table(syntax):
    write("a.dcm", VOLUME, syntax, fragments=3, SpacingBetweenSlices=1)
    assert_array_equal(values("a.dcm"), VOLUME)


def test_a_frame_may_be_narrower_than_its_header_says():
    plane = random_array((5, 7), "uint8")
    data = encapsulate([ENCODERS[uid.JPEGLosslessSV1](plane)])
    write("a.dcm", plane.astype("u2"), uid.JPEGLosslessSV1, PixelData=data, BitsStored=8)
    assert_array_equal(values("a.dcm"), plane)


def test_a_frame_that_really_ends_in_mid_grey_is_whole():
    plane = np.full((16, 16), 1 << 15, "u2")
    assert_array_equal(values(write("a.dcm", plane, uid.JPEGLosslessSV1)), plane)
    grey = np.full((16, 16), 128, "u1")
    data = encapsulate([imagecodecs.jpeg8_encode(grey)])
    assert_array_equal(values(write("b.dcm", grey, uid.JPEGBaseline8Bit, PixelData=data)), grey)


@pytest.mark.parametrize("syntax", [*PLAIN, *ENCODERS])
def test_colours(syntax):
    picture = random_array((1, 6, 8, 3), "uint8")
    assert_array_equal(as_tiff(write("a.dcm", picture, syntax)), picture[0])


def test_colours_in_planes():
    picture = random_array((1, 6, 8, 3), "uint8")
    planes = picture.transpose(0, 3, 1, 2).tobytes()
    assert_array_equal(
        as_tiff(write("a", picture, PlanarConfiguration=1, PixelData=planes)), picture[0]
    )


@pytest.mark.parametrize(
    "name",
    [
        *("693_J2KI", "J2K_pixelrep_mismatch", "GDCMJ2K_TextGBR", "JPGExtended", "image_dfl"),
        *("MR_small_RLE", "MR_small_padded", "JPEGLSNearLossless_16", "SC_rgb_jls_lossy_line"),
        *("SC_rgb_dcmtk_+eb+cy+n1", "SC_rgb_jpeg_gdcm", "SC_jpeg_no_color_transform"),
        *("SC_ybr_full_422_uncompressed", "SC_rgb_small_odd_big_endian", "examples_palette"),
    ],
)
def test_other_writers_files_read_as_in_simpleitk(name):
    path = PYDICOMS_FILES / f"{name}.dcm"
    theirs = sitk.GetArrayFromImage(sitk.ReadImage(path))[0]
    assert_array_equal(as_tiff(path) if theirs.ndim == 3 else values(path), theirs)


def test_a_deflated_file_of_many_frames():
    dataset = pydicom.dcmread(write("plain.dcm", VOLUME, SpacingBetweenSlices=1))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as("deflated.dcm")
    assert_array_equal(values("deflated.dcm"), VOLUME)


def test_a_file_without_a_preamble_is_known_without_an_extension():
    dataset = pydicom.dcmread(write("a.dcm", VOLUME[0], uid.ImplicitVRLittleEndian))
    dataset.preamble = None
    del dataset.file_meta
    dataset.save_as("bare", implicit_vr=True)
    assert_array_equal(values("bare"), VOLUME[0])


def test_an_icon_is_not_the_image():
    icon = item(Rows=2, Columns=2, BitsAllocated=8, PixelData=encapsulate([b"abcd"]))
    icon["PixelData"].is_undefined_length, icon["PixelData"].VR = True, "OB"
    assert_array_equal(values(write("a", VOLUME[0], IconImageSequence=[icon])), VOLUME[0])


def test_floats():
    plane = random_array((5, 7), "float32")
    image = converted(write("map.dcm", plane, PixelData=None, FloatPixelData=plane.tobytes()))
    assert image.get_data_dtype() == np.float32
    assert_array_equal(image.get_fdata().T, plane)


def test_a_slope_for_each_slice_gives_real_values():
    slopes = np.array([0.5, 3, 0.001])
    write_series("s", VOLUME, RescaleSlope=slopes.__getitem__, RescaleIntercept=lambda z: z)
    image = converted("s")
    assert image.get_data_dtype() == np.float32
    expected = (VOLUME.T * slopes + np.arange(3)).astype(np.float32)
    assert_array_equal(image.get_fdata(), expected)


def test_slices_of_two_types_and_syntaxes_lose_nothing():
    planes = [VOLUME[0], VOLUME[1].view("u2"), VOLUME[2]]
    write_series("s", planes, syntax=[*PLAIN[1:], uid.JPEGLSLossless].__getitem__)
    assert_array_equal(values("s"), np.array(planes))


def test_a_modality_table_applies_and_a_window_does_not():
    table = item(LUTDescriptor=(3, 10, 16), LUTData=np.array([500, 7, 60000], "<u2").tobytes())
    table["LUTDescriptor"].VR, table["LUTData"].VR = "US", "OW"
    stored = np.array([[0, 10, 11, 12, 99]], "u2")
    write("a.dcm", stored, ModalityLUTSequence=[table], WindowCenter=5, WindowWidth=2)
    assert values("a.dcm").tolist() == [[500, 500, 7, 60000, 60000]]


def test_a_small_budget_changes_no_voxel():
    volume = random_array((6, 300, 400), "int16") >> 6
    write_series("s", volume, syntax=lambda z: uid.JPEGLosslessSV1 if z % 2 else PLAIN[0])
    options = "--orient", "Z,-Y,X", "--memory", "1M", "--threads", 2
    assert_array_equal(values("s", *options), volume.T[:, ::-1])


def test_slices_decode_side_by_side_and_only_those_that_are_selected(monkeypatch):
    write_series("s", random_array((6, 5, 7), "int16"), syntax=uid.JPEGLosslessSV1)
    both, decode, calls = threading.Barrier(2, timeout=60), pixels._decode, []

    def in_step(*arguments):
        calls.append(both.wait())
        return decode(*arguments)

    monkeypatch.setattr(pixels, "_decode", in_step)
    converted("s", "--crop", ":", ":", "1:5", "--threads", 2)
    assert len(calls) == 4


def test_headers_are_parsed_once_until_a_file_changes(monkeypatch):
    paths = write_series("s", VOLUME)
    parsed, parse = [], surveying.survey_file
    monkeypatch.setattr(surveying, "survey_file", lambda path: parsed.append(path) or parse(path))
    succeed("resize", "s", "--scale", 2, "--clip", "input", "--like", "s")
    assert len(parsed) == len(paths)
    write_series("s", VOLUME, RescaleSlope=3, RescaleIntercept=0)
    assert_allclose(values("s"), VOLUME * 3.0)


def test_pydicoms_own_decoders_are_left_as_they_were():
    values(write("a.dcm", VOLUME[0], uid.JPEGLosslessSV1))
    assert "imagecodecs" not in get_decoder(uid.JPEGLosslessSV1).available_plugins


def test_a_folder_of_nifti_does_not_import_pydicom_to_count_its_dicom():
    write_series("s", VOLUME, "{}")
    save(Path("s/a.nii"), VOLUME)
    command = [sys.executable, "-m", "resample_cli", "convert", "s"]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "(3 DICOM)" in said and "nibabel.nifti1" in said and "pydicom.uid" not in said
