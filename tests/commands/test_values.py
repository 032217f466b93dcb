"""Totals, maxima, holes, clipping and rescaling, against their definitions in NumPy."""

import nibabel as nib
import numpy as np
import pytest
import reference
import tifffile
from files import OBLIQUE, levels, load, nifti, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from support import INTEGERS, fail, random_array, succeed

SHAPES = st.tuples(*[st.integers(1, 12)] * 3)


def scaled(path, data, slope, intercept):
    image = nifti(data)
    image.header.set_slope_inter(slope, intercept)
    nib.save(image, path)
    return path


def real(record):
    return nib.load(record["output"]).get_fdata().T


def geotiff(path, data, nodata):
    tifffile.imwrite(path, data, extratags=[(42113, "s", 0, nodata, True)], resolution=(1, 1))
    return path


@given(shape=SHAPES, size=SHAPES, dtype=st.sampled_from(["uint8", "int32", "float32"]))
def test_a_sum_keeps_the_total(tmp_path_factory, device, shape, size, dtype):
    data = np.abs(random_array(shape, "float64") * 40).astype(dtype)
    source = scaled(tmp_path_factory.mktemp("sum") / "a.nii", data, 2, 5)
    record = succeed("resize", source, "--size", *size[::-1], "--method", "sum", "--device", device)
    assert (record["dtype"], record["warnings"]) == (
        "float64" if dtype == "int32" else "float32",
        [],
    )
    exact = reference.resize(data * 2.0 + 5, size, "area") * data.size / np.prod(size)
    np.testing.assert_allclose(real(record), exact, rtol=1e-5)
    assert real(record).sum() == pytest.approx((data * 2.0 + 5).sum(), rel=1e-5)


def test_a_sum_says_what_it_leaves_out(tmp_path):
    source = save(tmp_path / "a.tif", np.ones((4, 5), np.uint8))
    record = succeed("resize", source, "--scale", "1/2", "--method", "sum", "--dtype", "uint16")
    np.testing.assert_array_equal(
        load(record["output"]), np.full((2, 2), 4, np.uint16), strict=True
    )
    assert ["along X, so the sum" in warning for warning in record["warnings"]] == [True]


def test_a_sum_onto_a_wider_grid_keeps_the_rim(tmp_path, device):
    source = save(tmp_path / "a.nii", np.ones((1, 1, 4), np.uint8))
    like = save(tmp_path / "b.nii", np.ones((1, 1, 4)), from_matvec(np.diag([3, 1, 1]), (-1, 0, 0)))
    result = resampled("resize", source, "--like", like, "--method", "sum", "--device", device)
    assert result.ravel().tolist() == [1, 3, 0, 0]


@given(shape=SHAPES, size=SHAPES, dtype=st.sampled_from([*INTEGERS, "float32", "float64"]))
def test_a_maximum_is_the_largest_voxel_overlapped(tmp_path_factory, device, shape, size, dtype):
    source = save(tmp_path_factory.mktemp("max") / "a.nii", data := random_array(shape, dtype))
    options = "--size", *size[::-1], "--method", "max", "--device", device
    result = resampled("resize", source, *options)
    np.testing.assert_array_equal(result, reference.largest(data, size), strict=True)


def test_a_maximum_of_half_floats(tmp_path, device):
    data = random_array((6, 40), "float16")
    tifffile.imwrite(source := tmp_path / "a.tif", data)
    result = resampled("resize", source, "--scale", 0.5, "--method", "max", "--device", device)
    np.testing.assert_array_equal(result, data.reshape(3, 2, 20, 2).max(axis=(1, 3)), strict=True)


def test_a_maximum_is_of_real_values(tmp_path, device):
    source = scaled(tmp_path / "a.nii", data := random_array((4, 4, 4), "int16"), -2, 1)
    record = succeed("resize", source, "--size", 2, "--method", "max", "--device", device)
    np.testing.assert_array_equal(real(record), reference.largest(data * -2.0 + 1, (2, 2, 2)))


def test_pyramids_of_totals_and_maxima(tmp_path, device):
    source = save(tmp_path / "a.nii", data := random_array((7, 9, 10), "uint8"))
    command = "pyramid", source, "--levels", 3, "--device", device, "--force", "--method"
    assert [level.sum() for level in levels(succeed(*command, "sum")["output"])] == [data.sum()] * 3
    padded = np.pad(data, [(0, 1), (0, 3), (0, 2)])
    np.testing.assert_array_equal(
        levels(succeed(*command, "max")["output"])[2], reference.largest(padded, (2, 3, 3))
    )


@pytest.mark.parametrize("method", ["sum", "max", "area"])
def test_methods_that_need_aligned_axes(tmp_path, method):
    source = save(tmp_path / "a.nii", np.ones((4, 4, 4)), OBLIQUE)
    assert "rotated" in fail("resize", source, "--deoblique", "--method", method)


def test_labels_in_thick_slices(tmp_path, device):
    source = save(tmp_path / "a.nii", data := random_array((4, 9, 10), "uint8") % 4)
    options = "--size", 7, 13, 9, "--method", "label,label,nearest", "--device", device
    expected = reference.resize(reference.resize(data, (13, 7), "label"), (9, 13, 7), "nearest")
    np.testing.assert_array_equal(resampled("resize", source, *options), expected)


def test_labels_are_voted_on_and_marked(tmp_path):
    source = save(tmp_path / "a.nii", data := random_array((6, 6, 6), "uint8") % 4 * 10)
    record = succeed("resize", source, "--size", 4, "--labels")
    assert record["method"] == "label"
    assert nib.load(record["output"]).header.get_intent()[0] == "label"
    np.testing.assert_array_equal(load(record["output"]), reference.resize(data, [4] * 3, "label"))


def test_a_long_mean_is_exact(tmp_path, device):
    source = save(tmp_path / "a.tif", np.full((1, 30_000), 65001, np.uint16))
    options = "--size", 1, 1, "--method", "area", "--device", device
    assert resampled("resize", source, *options).item() == 65001


def without_holes(data, size, method):
    """The rule of --nan ignore."""
    holes = np.isnan(data)
    plain = "linear" if method in ("cubic", "lanczos", "spline") else method
    with np.errstate(invalid="ignore"):
        rest = reference.resize(np.nan_to_num(data), size, plain)
        rest /= reference.resize(~holes, size, plain)
    own = reference.resize(data, size, method)
    return np.where(
        reference.resize(holes, size, "nearest"), np.nan, np.where(own == own, own, rest)
    )


@pytest.mark.parametrize("method", ["linear", "area", "cubic", "lanczos", "spline"])
@pytest.mark.parametrize("size", [(7, 9, 61), (15, 8, 20), (1, 2, 3)])
def test_nan_can_be_ignored(tmp_path, device, method, size):
    data = random_array((60, 10, 44), "float32")
    data[:9, :3, :5] = data[50, 7, 9] = np.nan
    command = "resize", save(tmp_path / "a.nii", data), "--size", *size[::-1], "--method", method
    record = succeed(*command, "--nan", "ignore", "--device", device)
    assert not record["warnings"]
    np.testing.assert_allclose(load(record["output"]), without_holes(data, size, method), atol=1e-5)


@pytest.mark.parametrize("method", ["linear", "cubic", "spline"])
def test_nan_stays_where_nearest_has_it_on_a_rotated_grid(tmp_path, device, method):
    data = np.full((9, 20, 22), 3, np.float32)
    data[random_array(data.shape, "uint8") < 9] = np.nan
    command = "resize", save(tmp_path / "a.nii", data, OBLIQUE), "--deoblique", "--device", device
    result = resampled(*command, "--method", method, "--nan", "ignore")
    np.testing.assert_allclose(result, resampled(*command, "--method", "nearest"), atol=1e-4)


def test_nan_that_spreads_is_named(tmp_path, device):
    source = save(tmp_path / "a.nii", np.pad(np.ones((8, 8, 8), "f4"), 4, constant_values=np.nan))
    command = "resize", source, "--scale", "1/2", "--device", device, "--force"
    record = succeed(*command)
    assert np.nansum(load(record["output"])) == 8
    assert ["--nan ignore" in warning for warning in record["warnings"]] == [True]
    assert np.nansum(resampled(*command, "--nan", "ignore")) == 64
    assert not succeed(*command, "--method", "area")["warnings"]


@pytest.mark.parametrize(
    ("value", "dtype", "is_lost"),
    [(np.nan, "int16", True), (np.nan, "float64", False), (0, "int16", False)],
)
def test_nan_that_a_type_cannot_hold_is_named(tmp_path, device, value, dtype, is_lost):
    data = np.ones((3, 4, 5), np.float32)
    data[1, 2, 3] = value
    record = succeed(
        "convert", save(tmp_path / "a.nii", data), "--dtype", dtype, "--device", device
    )
    assert ("NaN is lost" in str(record["warnings"])) == is_lost


def test_nodata_is_treated_as_nan_is(tmp_path, device):
    data = random_array((9, 12), "uint8").astype(np.int16)
    data[2:5, 3:6] = -9999
    options = "--size", 5, 7, "--nan", "ignore", "--device", device
    result = resampled("resize", geotiff(tmp_path / "a.tif", data, "-9999"), *options)
    exact = without_holes(np.where(data < 0, np.nan, data), (7, 5), "linear")
    reference.assert_rounds_to(result, np.nan_to_num(exact, nan=-9999))


def test_data_never_becomes_nodata(tmp_path, device):
    source = geotiff(tmp_path / "a.tif", np.array([[0, 0.2, 7], [0, 0.2, 7]], np.float32), "0")
    options = "--scale", 1, "--method", "nearest", "--dtype", "uint8", "--device", device
    assert resampled("resize", source, *options)[0].tolist() == [0, 1, 7]


@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -9999), ("uint64", 2**64 - 1)])
def test_outside_is_nodata(tmp_path, device, dtype, nodata):
    source = geotiff(tmp_path / "a.tif", np.array([[5, nodata], [6, 7]], dtype), str(nodata))
    result = resampled("convert", source, "--crop-or-pad", 4, 2, "--device", device)
    assert result.tolist() == [[nodata, 5, nodata, nodata], [nodata, 6, 7, nodata]]


@pytest.mark.parametrize(
    ("clip", "bounds"), [("-20 50.5", (-20, 50.5)), ("0 inf", (0, None)), ("input", (-195, 205))]
)
def test_clipping_is_of_real_values(tmp_path, device, clip, bounds):
    data = (np.sign(random_array((5, 6, 7), "float32")) * 100).astype(np.int16)
    options = "--size", 11, "--method", "lanczos", "--dtype", "float32", "--device", device
    source = scaled(tmp_path / "a.nii", data, -2, 5)
    result = resampled("resize", source, *options, "--clip", *clip.split())
    exact = reference.resize(data * -2.0 + 5, [11] * 3, "lanczos")
    np.testing.assert_allclose(result, np.clip(exact, *bounds), atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [(None, 0, 1), ("uint8", 0, 255), ("int16", -32768, 32767)]
)
def test_rescaling_fills_the_type(tmp_path, device, dtype, low, high):
    source = scaled(tmp_path / "a.nii", data := random_array((5, 6, 7), "int16"), 0.125, -1024)
    options = "--rescale", -1000, 400, *["--dtype", dtype] * bool(dtype), "--device", device
    record = succeed("convert", source, *options)
    assert (record["dtype"], record["warnings"]) == (dtype or "float32", [])
    exact = np.interp(data * 0.125 - 1024, (-1000, 400), (low, high))
    reference.assert_rounds_to(load(record["output"]), exact)
    np.testing.assert_array_equal(real(record), load(record["output"]))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float32", "float64"])
@pytest.mark.parametrize("memory", ["16K", "1G"])
def test_percentiles_are_of_each_channels_selected_data(tmp_path, device, dtype, memory):
    data = random_array((3, 4, 5, 16, 17), dtype)
    data[1] //= 4
    if dtype.startswith("float"):
        data[..., 3, 3], data[..., 4, 4] = np.nan, np.inf
    options = "--time", "1:3", "--crop", "2:15", ":", "--memory", memory, "--device", device
    source = save(tmp_path / "a.nii.gz", data)
    result = resampled("convert", source, "--rescale", "2.5%", "99%", *options)
    for part, rescaled in zip(data[:, 1:3, ..., 2:15], result, strict=True):
        bounds = np.percentile(part[np.isfinite(part)], (2.5, 99), method="lower").astype(float)
        np.testing.assert_allclose(rescaled, np.interp(part, bounds, (0, 1)), atol=1e-6)


def test_a_pyramid_is_rescaled_once(tmp_path, device):
    source = save(tmp_path / "a.nii", data := random_array((4, 6, 8), "uint16"))
    options = "--levels", 2, "--rescale", "0%", "100%", "--dtype", "uint8", "--device", device
    full, half = levels(succeed("pyramid", source, *options)["output"])
    reference.assert_rounds_to(full, np.interp(data, (data.min(), data.max()), (0, 255)))
    reference.assert_rounds_to(half, reference.resize(full, (2, 3, 4), "area"))


@pytest.mark.parametrize(
    "options",
    ["--clip 5 1", "--clip 5", "--rescale 3 3", "--rescale 0% 101%", "--rescale 0 1 --labels"],
)
def test_bounds_that_make_no_sense(tmp_path, options):
    source = save(tmp_path / "a.nii", np.ones((3, 3, 3)))
    assert options.split()[0] in fail("convert", source, *options.split(), code=2)


@pytest.mark.parametrize(("value", "warnings"), [(255, []), (256, ["25% of its values"])])
def test_saturation_is_counted(tmp_path, device, value, warnings):
    source = save(tmp_path / "a.nii", np.tile(np.array([0, 9, 255, value], np.uint16), (6, 5, 1)))
    record = succeed("convert", source, "--dtype", "uint8", "--memory", "1K", "--device", device)
    assert [warning[:17] for warning in record["warnings"]] == warnings
    assert all("--rescale" in warning for warning in record["warnings"])


def test_ringing_past_a_scaled_range_is_named(tmp_path, device):
    data = np.repeat(np.array([[[0, 255]]], np.uint8), 8, axis=2)
    options = "--scale", 2, "--method", "cubic", "--device", device
    (warning,) = succeed("resize", scaled(tmp_path / "a.nii", data, 2, -9), *options)["warnings"]
    exact = reference.resize(data, (32,), "cubic")
    share = np.mean((exact < -0.5) | (exact > 255.5))
    assert warning.startswith(f"{100 * share:.3g}% ") and "--dtype float32" in warning
    assert not succeed("resize", save(tmp_path / "b.nii", data), *options)["warnings"]
