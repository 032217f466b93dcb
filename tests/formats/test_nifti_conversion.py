"""NIfTI from and to TIFF."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from formats.nifti_support import (
    RGB,
    RGBA,
    affine,
    doubled,
    ramp,
    resampled,
    save,
    stored_header,
    voxels,
)
from support import random_array


def hyperstack(path, data, axes, unit="um", **metadata):
    metadata = {"axes": axes, "unit": unit, "spacing": 0.3, **metadata}
    tifffile.imwrite(path, data, imagej=True, resolution=(10, 5), metadata=metadata)
    return path


def test_a_hyperstack_keeps_its_axes_and_calibration(tmp_path):
    data = ramp(2, 3, 4, 5, 6, dtype="uint16")
    source = hyperstack(tmp_path / "a.tif", data, "TZCYX", finterval=1.5)
    output, _ = resampled("up3d", source, "--scale", 2)
    header = nib.load(output).header
    assert np.array_equal(voxels(output), doubled(data.transpose(4, 3, 1, 0, 2)))
    assert np.allclose(header.get_zooms()[:4], (0.05, 0.1, 0.15, 1.5))
    assert header.get_xyzt_units() == ("micron", "sec")
    for form in (header.get_qform(coded=True)[0], header.get_sform(coded=True)[0]):
        assert np.allclose(form, affine((0.05, 0.1, 0.15), (0.025, 0.05, 0.075)))


@pytest.mark.parametrize(
    ("unit", "stored", "factor"), [("nm", "micron", 1e-3), ("cm", "mm", 10), ("inch", "mm", 25.4)]
)
def test_units_become_ones_that_nifti_has(tmp_path, unit, stored, factor):
    source = hyperstack(tmp_path / "a.tif", ramp(3, 5, 6, dtype="uint8"), "ZYX", unit)
    header = stored_header(resampled("up3d", source, "--scale", 1)[0])
    assert header.get_xyzt_units()[0] == stored
    assert np.allclose(header.get_zooms(), np.multiply((0.1, 0.2, 0.3), factor), atol=0)


@pytest.mark.parametrize("dtype", [RGB, RGBA], ids=["rgb", "rgba"])
def test_8_bit_colour_stays_colour(tmp_path, dtype):
    data = random_array((5, 6, dtype.itemsize), "uint8")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb")
    output, warnings = resampled("up3d", tmp_path / "a.tif", "--scale", 1)
    assert np.array_equal(voxels(output), data.view(dtype)[..., 0].T)
    assert "--input-spacing" in warnings


@pytest.mark.parametrize("name", ["out.nii", "out.nii.gz"])
def test_other_samples_become_the_fifth_axis(tmp_path, name):
    data = random_array((2, 150, 160, 3), "uint16")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb")
    output, warnings = resampled("up3d", tmp_path / "a.tif", "--scale", 2, name=name)
    assert np.array_equal(voxels(output), doubled(data.transpose(2, 1, 0, 3))[:, :, :, None])
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(output)), doubled(data))
    assert "axis of their own" in warnings


@pytest.mark.parametrize(("dtype", "stored"), [("bool", "uint8"), ("float16", "float32")])
def test_types_that_nifti_lacks_are_widened(tmp_path, dtype, stored):
    data = (ramp(5, 6) % 3).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="minisblack")
    output, warnings = resampled("up3d", tmp_path / "a.tif", "--scale", 1)
    assert voxels(output).dtype == stored and stored in warnings
    assert np.array_equal(voxels(output), data.T)


def test_channel_names_are_missed_aloud(tmp_path):
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", ramp(2, 5, 6), metadata=metadata)
    output, warnings = resampled("up3d", tmp_path / "a.ome.tif", "--scale", 1)
    assert nib.load(output).shape == (6, 5, 1, 1, 2)
    assert "DAPI, GFP" in warnings


def test_like_a_tiff_takes_its_grid_and_unit(tmp_path):
    reference = hyperstack(tmp_path / "ref.tif", ramp(3, 5, 6, dtype="uint8"), "ZYX")
    source = save(tmp_path / "a.nii", np.full((4, 4, 4), 7, "uint8"), descrip=b"kept")
    output, _ = resampled("resize", source, "--like", reference)
    image = nib.load(output)
    assert np.array_equal(voxels(output), np.full((6, 5, 3), 7))
    assert np.allclose(image.affine, affine((0.1, 0.2, 0.3), (0.05, 0.1, 0.15)))
    assert (image.header.get_xyzt_units()[0], image.header["descrip"]) == ("micron", b"kept")


def test_through_tiff_and_back(tmp_path):
    data = ramp(6, 5, 3, 2, dtype="uint16")
    pixdim = [1, 0.5, 0.25, 2, 800, 1, 1, 1]
    source = save(
        tmp_path / "a.nii", data, sform=affine((0.5, 0.25, 2)), pixdim=pixdim, xyzt_units=3 | 16
    )
    there, _ = resampled("up3d", source, "--scale", 1, name="there.tif")
    back, _ = resampled("up3d", there, "--scale", 1)
    assert np.array_equal(voxels(back), data)
    assert np.allclose(stored_header(back).get_zooms(), (0.5, 0.25, 2, 0.8))
    assert stored_header(back).get_xyzt_units() == ("micron", "sec")
