from fractions import Fraction

import nibabel as nib
import numpy as np
import pytest
import reference
from files import load, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, fail, random_array, succeed


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_every_type_keeps_its_bits(tmp_path, device, dtype):
    # Random bits, so floats include NaNs with payloads and denormals.
    data = random_array((3, 5, 7), f"u{np.dtype(dtype).itemsize}").view(dtype)
    result = resampled("up3d", save(tmp_path / "a.tif", data), "--scale", 2, "--device", device)
    assert result.dtype == dtype
    assert result.tobytes() == data.repeat(2, 0).repeat(2, 1).repeat(2, 2).tobytes()


@pytest.mark.parametrize("scale", [["2"], ["2", "2", "2"], ["2,2,2"], ["4/2"], ["2.0, 2", "2"]])
def test_spellings_of_a_scale(tmp_path, scale):
    source = save(tmp_path / "a.nii", np.zeros((2, 3, 4), np.uint8))
    assert succeed("up3d", "--scale", *scale, source)["shape"] == [8, 6, 4]


def test_values_are_in_x_y_z_order(tmp_path):
    source = save(tmp_path / "a.nii", np.zeros((2, 3, 4), np.uint8))
    assert resampled("up3d", source, "--scale", 1, 2, 5).shape == (10, 6, 4)
    assert resampled("up3d", source, "--scale", 3, 2).shape == (2, 6, 12)
    assert resampled("up3d", source, "--size", 9, 8, 7).shape == (7, 8, 9)


def test_one_value_leaves_an_axis_of_one_and_time_alone(tmp_path):
    source = save(tmp_path / "a.nii", np.zeros((5, 1, 3, 4), np.uint8))
    assert resampled("up3d", source, "--scale", 2).shape == (5, 1, 6, 8)


def test_more_values_than_axes(tmp_path):
    source = save(tmp_path / "a.tif", np.zeros((3, 4), np.uint8))
    assert "only X and Y" in fail("up3d", source, "--scale", 2, 2, 2)


@given(
    shape=st.tuples(*[st.integers(3, 12)] * 3),
    scale=st.tuples(*[st.fractions(Fraction(1, 3), 4, max_denominator=9)] * 3),
)
def test_any_scale_follows_the_rule_and_stays_in_place(tmp_path_factory, device, shape, scale):
    """Each voxel holds its own indices, so the mean error of its position can be read off."""
    folder = tmp_path_factory.mktemp("any")
    data = np.indices(shape, np.int16)
    record = succeed("up3d", save(folder / "a.nii", data), "--scale", *scale, "--device", device)
    result = load(record["output"])
    np.testing.assert_array_equal(result, reference.up3d(data, scale=scale[::-1]))
    middle = nib.load(record["output"]).affine @ (*(np.array(record["shape"]) - 1) / 2, 1)
    np.testing.assert_allclose(middle[:3], result.mean(axis=(1, 2, 3))[::-1], atol=1e-5)


def test_rounding_does_not_mislead(tmp_path):
    source = save(tmp_path / "a.tif", np.arange(200, dtype=np.uint8).reshape(2, 100))
    assert resampled("up3d", source, "--scale", 0.29, 1).shape == (2, 29)
    assert resampled("up3d", source, "--scale", 1.1, 1).shape == (2, 110)
    assert resampled("up3d", source, "--scale", 1, 41)[:, 0].tolist() == [0] * 41 + [100] * 41


def test_dtype_rounds_half_to_even_and_saturates(tmp_path, device):
    source = save(tmp_path / "a.tif", np.array([[-3, 0.5, 1.5, 2.5, 300, np.nan]], np.float32))
    result = resampled("up3d", source, "--scale", 1, "--dtype", "uint8", "--device", device)
    assert result.tolist() == [[0, 0, 2, 2, 255, 0]]
