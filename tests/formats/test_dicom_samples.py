"""Real DICOM, against what SimpleITK and dcm2niix read in it."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from formats.dicom_support import converted, values
from numpy.testing import assert_allclose, assert_array_equal
from support import fail, succeed


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def expected(samples):
    return json.loads((samples / "expected.json").read_text())


def assert_is_read_as(image, reading):
    real = image.get_fdata().reshape(*reading["size_xyz"], *reading["other_axes"].values())
    found = real.mean(), real.min(), real.max()
    assert_allclose(found, [reading[key] for key in ("mean", "min", "max")], rtol=1e-6, atol=1e-3)
    weights = np.abs(real).reshape(*reading["size_xyz"], -1).sum(axis=-1)
    centroid = (np.indices(weights.shape) * weights).sum(axis=(1, 2, 3)) / weights.sum()
    assert_allclose(centroid, reading["centroid_index"], atol=1e-4)
    if reading["affine_ras"]:
        assert_allclose(image.affine, reading["affine_ras"], atol=5e-5)
        assert_allclose((image.affine @ [*centroid, 1])[:3], reading["centroid_world"], atol=1e-3)
    if "frame_seconds" in reading:
        assert_allclose(image.header.get_zooms()[3], reading["frame_seconds"], rtol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        *("ct_axial/", "ct_tilt/", "mr_oblique/", "mr_time/", "pet_slopes/"),
        *("cr_monochrome1", "mr_jpeg2000.dcm", "mr_oblique_enhanced.dcm"),
    ],
)
def test_values_and_places(samples, expected, name):
    assert_is_read_as(converted(samples / "dicom" / name), expected[f"dicom/{name}"])


def test_echoes_of_magnitude_and_phase(samples, expected):
    names = ["M_FFE echo 1", "PHASE MAP echo 1", "M_FFE echo 2", "PHASE MAP echo 2"]
    for number, name in enumerate(names):
        image = converted(samples / "dicom/mr_echoes", "--series", number)
        assert_is_read_as(image, expected["dicom/mr_echoes/"]["images"][name])


def test_uneven_slices_and_a_mosaic_are_refused(samples):
    assert "from 1.14 to 7.38 mm" in fail(
        "convert", samples / "dicom/ct_tilt_uneven", "-o", "a.nii"
    )
    assert "mosaic" in fail("info", samples / "dicom/mr_mosaic_jpeg_lossless.dcm")


def test_a_scanners_lossless_jpeg(samples, tmp_path):
    original = samples / "dicom/mr_mosaic_jpeg_lossless.dcm"
    (tmp_path / "tiles.dcm").write_bytes(original.read_bytes().replace(b"MOSAIC", b"TILED "))
    assert_array_equal(values("tiles.dcm"), sitk.GetArrayFromImage(sitk.ReadImage(original))[0])


def test_a_tree_has_one_input_beside_its_scout(samples):
    record = succeed("convert", samples / "dicom/ct_axial", "--recursive", "-o", "out/")
    assert (record["output"], record["warnings"]) == ("out/S2010.nii.gz", [])
