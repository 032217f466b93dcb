import itertools

import nibabel as nib
import numpy as np
import pytest
import reference
import tifffile
from files import OBLIQUE, load, nifti, resampled, save
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from support import fail, random_array, succeed


def grid_file(folder, shape, affine):
    return save(folder / "reference.nii", np.zeros(shape, np.uint8), affine)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])
def test_turning_axes_moves_voxels_and_changes_none(tmp_path, device, order, flips):
    image = nifti(random_array((2, 5, 6, 7), "float32"), OBLIQUE)
    turned = image.as_reoriented(np.array([order, flips]).T)
    nib.save(image, source := tmp_path / "a.nii.gz")
    nib.save(turned, like := tmp_path / "reference.nii")
    record = succeed("resize", source, "--like", like, "--method", "spline", "--device", device)
    np.testing.assert_array_equal(load(record["output"]), load(like))
    assert record["warnings"] == []


@pytest.mark.parametrize("method", ["nearest", "cubic", "lanczos", "area", "label"])
def test_a_flipped_finer_grid_is_the_flipped_result(tmp_path, device, method):
    data = np.random.default_rng(0).integers(0, 4, (5, 6, 7)).astype(np.float32)
    like = grid_file(
        tmp_path, (15, 18, 21), from_matvec(-np.eye(3) / 3, np.array([19, 16, 13]) / 3)
    )
    options = "--like", like, "--method", method, "--device", device
    result = resampled("resize", save(tmp_path / "a.nii", data), *options)
    exact = reference.resize(data, (15, 18, 21), method)
    np.testing.assert_allclose(result, np.flip(exact), atol=1e-4)


@pytest.mark.parametrize("there", [("--spacing", 1.1), ("--scale", 0.37), ("--size", 31, 5, 8)])
def test_there_and_back_restores_the_grid(tmp_path, there):
    image = nifti(random_array((9, 10, 11), "int16"), OBLIQUE)
    image.set_qform(OBLIQUE, code=1)
    nib.save(image, source := tmp_path / "a.nii")
    back = succeed("resize", succeed("resize", source, *there)["output"], "--like", source)
    assert nib.load(back["output"]).header.binaryblock == nib.load(source).header.binaryblock


def test_fill_begins_at_the_outer_edges(tmp_path, device):
    source = save(tmp_path / "a.nii", np.array([[[10, 20, 30]]], np.int16))
    like = grid_file(tmp_path, (1, 1, 9), from_matvec(np.diag([0.5, 1, 1]), (-1, 0, 0)))
    result = resampled("resize", source, "--like", like, "--fill", -7, "--device", device)
    assert result.ravel().tolist() == [-7, 10, 10, 15, 20, 25, 30, -7, -7]


@pytest.mark.parametrize("rotation", [np.eye(3), euler2mat(0.4)])
def test_a_reference_far_away(tmp_path, rotation):
    like = grid_file(tmp_path, (3, 3, 3), from_matvec(rotation, (500, 0, 0)))
    source = save(tmp_path / "a.nii", np.ones((4, 4, 4), np.float32))
    record = succeed("resize", source, "--like", like, "--fill", "nan")
    assert np.isnan(load(record["output"])).all()
    assert "wholly outside" in record["warnings"][-1]


def test_units_are_converted(tmp_path):
    data = random_array((4, 6, 8), "float32")
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 250}
    source = tmp_path / "a.tif"
    tifffile.imwrite(source, data, imagej=True, resolution=(1 / 250, 1 / 250), metadata=metadata)
    like = grid_file(tmp_path, (2, 3, 4), from_matvec(np.eye(3) / 2, (0.25, 0.25, 0.25)))
    result = resampled("resize", source, "--like", like, "--method", "area")
    np.testing.assert_allclose(result, data.reshape(2, 2, 3, 2, 4, 2).mean((1, 3, 5)), atol=1e-6)


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic", "label"])
@pytest.mark.parametrize(("steps", "subsamples"), [((0.8, 1, 0.6), 1), ((2.2, 1.9, 1.6), 2)])
def test_a_rotated_grid_follows_the_definition(tmp_path, device, method, steps, subsamples):
    data = np.random.default_rng(0).integers(0, 5, (8, 9, 10)).astype(np.float32)
    like = grid_file(tmp_path, (5, 6, 7), from_matvec(euler2mat(0.3, 0.2, -0.1) * steps, (1, 0, 2)))
    options = "--like", like, "--method", method, "--fill", 9, "--device", device
    result = resampled("resize", save(tmp_path / "a.nii", data), *options)
    matrix = nib.load(like).affine[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
    exact = reference.warp(data, matrix, (5, 6, 7), method, (subsamples,) * 3, fill=9)
    np.testing.assert_allclose(result, exact, atol=1e-5)


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize("turn", [np.eye(3), np.diag([-1, 1, -1]), euler2mat(0.4, 0.1, -0.3)])
def test_agrees_with_simpleitk_in_world_coordinates(tmp_path, device, method, turn):
    sitk = pytest.importorskip("SimpleITK")
    source = save(tmp_path / "a.nii", random_array((9, 20, 22), "float32"), OBLIQUE)
    linear = euler2mat(0.3, -0.2, 0.5) @ turn * (1.13, 0.57, 1.31)
    middle = OBLIQUE[:3] @ (10.3, 9.6, 4.1, 1)
    like = grid_file(tmp_path, (20, 30, 16), from_matvec(linear, middle - linear @ (8, 15, 10)))
    options = "--method", method, "--no-antialias", "--fill", 50, "--device", device
    result = resampled("resize", source, "--like", like, *options)
    interpolator = sitk.sitkLinear if method == "linear" else sitk.sitkNearestNeighbor
    images = sitk.ReadImage(source), sitk.ReadImage(like)
    expected = sitk.GetArrayFromImage(sitk.Resample(*images, sitk.Transform(), interpolator, 50))
    assert 0.1 < (expected == 50).mean() < 0.9
    np.testing.assert_allclose(result, expected, atol=1e-3)


def test_refusals(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((4, 4, 4)))
    bare = save(tmp_path / "bare.tif", np.ones((4, 4)))
    like = grid_file(tmp_path, (3, 3, 3), OBLIQUE)
    assert "rotated" in fail("resize", source, "--like", like, "--method", "area")
    assert "--align" in fail("resize", source, "--like", like, "--align", "center", code=2)
    assert "no position" in fail("resize", source, "--like", bare, code=2)
    assert "no position" in fail("resize", bare, "--like", like)
    assert "no such file" in fail("resize", source, "--like", tmp_path / "gone.nii", code=2)
    assert "is the input" in fail("resize", source, "--like", like, "-o", like, "--force")


@pytest.mark.parametrize(
    ("fill", "shift", "reads"), [(0, 2, "100"), (0, 0, None), (301, 2, None), ("nan", 2, "100")]
)
def test_a_fill_past_the_stored_range_is_named(tmp_path, fill, shift, reads):
    image = nifti(np.ones((4, 4, 4), np.uint8))
    image.header.set_slope_inter(2, 100)
    nib.save(image, source := tmp_path / "a.nii")
    like = grid_file(tmp_path, (4, 4, 4), from_matvec(np.eye(3), (shift, 0, 0)))
    warnings = succeed("resize", source, "--like", like, "--fill", fill)["warnings"]
    assert [f"read {reads};" in warning for warning in warnings] == ([True] if reads else [])


@pytest.mark.parametrize("thickness", [1, 9])
def test_a_plane_as_the_reference_of_a_volume(tmp_path, thickness):
    data = random_array((5, 6, 7), "float32")
    source = save(tmp_path / "a.nii", data, OBLIQUE)
    like = grid_file(tmp_path, (6, 7), OBLIQUE @ from_matvec(np.diag([1, 1, thickness]), (0, 0, 3)))
    output = nib.load(succeed("resize", source, "--like", like)["output"])
    np.testing.assert_array_equal(output.get_fdata().squeeze().T, data[3])
    np.testing.assert_array_equal(output.affine, nib.load(like).affine)


@pytest.mark.parametrize(("grid", "warns"), [("--spacing 10", True), ("--size 5", False)])
def test_a_shift_that_tiff_cannot_record(tmp_path, grid, warns):
    """45 pixels of 1 become 5 of 10, which overhang by 2.5 on each side."""
    source = save(tmp_path / "a.tif", random_array((45, 45), "uint16"))
    warnings = succeed("resize", source, "--input-spacing", "1um", *grid.split())["warnings"]
    assert ["starts 2.5 input pixels" in warning for warning in warnings] == [True] * warns


@pytest.mark.parametrize("heights", [(100, 97, 94, 91), (100, 97, 94, 50)])
def test_stacked_slices_keep_their_places(tmp_path, heights):
    for number, z in enumerate(heights):
        affine = from_matvec(np.diag([0.5, 0.5, 3]), (1, 2, z))
        save(tmp_path / f"slices/s{number}.nii", np.full((1, 3, 3), z, np.int16), affine)
    record = succeed("up3d", tmp_path / "slices", "--stack", "--scale", 1, "-o", tmp_path / "v.nii")
    if heights[-1] == 91:
        assert nib.load(record["output"]).affine[2].tolist() == [0, 0, -3, 100]
    assert any("no even stack" in each for each in record["warnings"]) == (heights[-1] != 91)
