"""Turning, straightening, aligning and padding, against the programs that people use for them."""

import itertools

import nibabel as nib
import numpy as np
import pytest
from files import OBLIQUE, load, nifti, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from nibabel.eulerangles import euler2mat
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy import ndimage
from support import fail, random_array, succeed

ORIENTATIONS = [
    "".join(letters)
    for pairs in itertools.permutations(["LR", "PA", "IS"])
    for letters in itertools.product(*pairs)
]
SHEARED = from_matvec(np.array([[-0.5, 0, 0], [0, 0.48, 0], [0, -0.14, 2]]), (9, -7, 3))


def reoriented(image, letters):
    return image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(letters)))


@pytest.mark.parametrize("letters", ORIENTATIONS[::5])
def test_orient_is_nibabels(tmp_path, device, letters):
    source = save(tmp_path / "a.nii.gz", random_array((2, 5, 6, 7), "float32"), OBLIQUE)
    result = nib.load(succeed("convert", source, "--orient", letters, "--device", device)["output"])
    expected = reoriented(nib.load(source), letters)
    assert "".join(nib.aff2axcodes(result.affine)) == letters
    np.testing.assert_array_equal(result.dataobj, expected.dataobj)
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-5)
    np.testing.assert_allclose(result.header.get_zooms(), expected.header.get_zooms(), atol=1e-6)


@given(
    letters=st.sampled_from(ORIENTATIONS),
    shape=st.tuples(*[st.integers(1, 40)] * 3),
    dtype=st.sampled_from(["uint8", "int16", "float32", "int64", "complex128"]),
    memory=st.sampled_from(["4K", "64K", "1G"]),
)
def test_turning_there_and_back_changes_no_byte(
    tmp_path_factory, device, letters, shape, dtype, memory
):
    folder = tmp_path_factory.mktemp("turn")
    image = nifti(random_array(shape, dtype), from_matvec(np.diag([-0.5, 0.75, 2]), (9, -7, 3)))
    image.header.set_dim_info(0, 1, 2)
    nib.save(image, source := folder / "a.nii")
    options = "--memory", memory, "--device", device
    there = succeed("convert", source, "--orient", letters, *options)["output"]
    np.testing.assert_array_equal(nib.load(there).dataobj, reoriented(image, letters).dataobj)
    succeed("convert", there, "--orient", "LAS", *options, "-o", folder / "back.nii")
    assert (folder / "back.nii").read_bytes() == source.read_bytes()


def test_a_reslice_takes_voxel_sizes_along(tmp_path, device):
    source = save(tmp_path / "a.tif", data := random_array((5, 6, 7), "uint16"))
    options = "--axes", "ZYX", "--input-spacing", "1um", "2um", "3um", "--device", device
    record = succeed("convert", source, "--orient", "X,-Z,Y", *options)
    np.testing.assert_array_equal(load(record["output"]), data[::-1].swapaxes(0, 1))
    assert succeed("info", record["output"])["spacing"] == [1, 3, 2]
    assert "X,Z,Y" in fail("convert", source, "--orient", "RAS", "-o", tmp_path / "b.tif")


@pytest.mark.parametrize("text", ["RAR", "RA", "X,X,Z", "X", "XYZT"])
def test_an_orientation_that_is_none(tmp_path, text):
    source = save(tmp_path / "a.nii", np.ones((3, 3, 3)))
    assert "--orient takes" in fail("convert", source, "--orient", text, code=2)


def test_sizes_follow_the_output_and_methods_the_input(tmp_path, device):
    source = save(tmp_path / "a.nii", random_array((5, 6, 7), "float32"), OBLIQUE)
    method = "--method", "cubic,linear,nearest", "--device", device
    plain = resampled("resize", source, "--size", 9, 10, 11, *method)
    turned = resampled("resize", source, "--orient", "Z,X,Y", "--size", 11, 9, 10, *method)
    np.testing.assert_allclose(turned, plain.transpose(1, 2, 0), atol=1e-5)


@pytest.mark.parametrize("affine", [OBLIQUE, SHEARED])
@pytest.mark.parametrize("letters", [None, "LIA"])
def test_deoblique_is_the_smallest_upright_grid(tmp_path, device, affine, letters):
    sitk = pytest.importorskip("SimpleITK")
    source = save(tmp_path / "a.nii", data := random_array((9, 20, 22), "float32"), affine)
    options = "--deoblique", *["--orient", letters] * bool(letters), "--no-antialias", "--fill", 9
    output = succeed("resize", source, *options, "--device", device)["output"]
    result, turned = nib.load(output), reoriented(nib.load(source), letters or "LAS")

    assert np.count_nonzero(result.affine[:3, :3]) == 3
    assert nib.aff2axcodes(result.affine) == nib.aff2axcodes(turned.affine)
    np.testing.assert_allclose(voxel_sizes(result.affine), voxel_sizes(turned.affine), rtol=1e-6)
    matrix = np.linalg.inv(result.affine) @ affine
    corners = apply_affine(matrix, np.array(list(np.ndindex(2, 2, 2))) * data.shape[::-1] - 0.5)
    np.testing.assert_allclose(corners.mean(axis=0), (np.array(result.shape) - 1) / 2, atol=1e-4)
    np.testing.assert_array_equal(np.ceil(np.ptp(corners, axis=0) - 1e-3), result.shape)

    # ITK reads no sheared header, so the input's affine is given to it as the transform.
    back = np.linalg.inv(matrix)
    transform = sitk.AffineTransform(back[:3, :3].ravel(), back[:3, 3])
    grid = sitk.Image(result.shape, sitk.sitkFloat32)
    expected = sitk.Resample(sitk.GetImageFromArray(data), grid, transform, sitk.sitkLinear, 9)
    np.testing.assert_allclose(load(output), sitk.GetArrayFromImage(expected), atol=1e-3)


def test_deoblique_leaves_an_upright_image_alone(tmp_path):
    affine = from_matvec(np.eye(3)[[2, 0, 1]] * (-0.7, 0.9, 2.5), (1, 2, 3))
    source = save(tmp_path / "a.nii", random_array((5, 6, 7), "float32"), affine)
    succeed("resize", source, "--deoblique", "--method", "spline", "-o", tmp_path / "b.nii")
    assert (tmp_path / "b.nii").read_bytes() == source.read_bytes()


def test_all_steps_together_interpolate_once(tmp_path, device):
    source = save(tmp_path / "a.nii", data := random_array((9, 20, 22), "float32"), OBLIQUE)
    options = "--deoblique", "--orient", "LIA", "--spacing", "0.6mm", "--crop-or-pad", 24
    result = nib.load(
        succeed("resize", source, *options, "--method", "spline", "--device", device)["output"]
    )
    assert result.shape == (24, 24, 24) and nib.aff2axcodes(result.affine) == tuple("LIA")
    matrix = np.linalg.inv(nib.load(source).affine) @ result.affine
    positions = apply_affine(matrix, np.moveaxis(np.indices(result.shape), 0, -1))
    inside = (np.abs(positions - (10.5, 9.5, 4)) < np.array((11, 10, 4.5)) - 1e-3).all(axis=-1)
    exact = ndimage.map_coordinates(data.T, positions[inside].T, float, order=3, mode="nearest")
    assert 0.3 < inside.mean() < 1
    np.testing.assert_allclose(result.get_fdata()[inside], exact, atol=1e-3)


@pytest.mark.parametrize("sizing", ["--spacing 0.8", "--scale 1/2", "--size 5 9 4"])
def test_the_grid_that_an_option_makes_of_a_reference(tmp_path, device, sizing):
    source = save(tmp_path / "a.nii", random_array((9, 20, 22), "float32"), OBLIQUE)
    affine = OBLIQUE @ from_matvec(euler2mat(0.2) * (2, 2, 0.5), (2, 1, 1))
    like = save(tmp_path / "reference.nii", np.zeros((10, 9, 8), np.uint8), affine)
    made = succeed("resize", like, *sizing.split())["output"]
    options = "--device", device, "--no-antialias", "-o"
    one = succeed("resize", source, "--like", like, *sizing.split(), *options, tmp_path / "1.nii")
    two = succeed("resize", source, "--like", made, *options, tmp_path / "2.nii")
    np.testing.assert_allclose(load(one["output"]), load(two["output"]), atol=1e-3)
    np.testing.assert_allclose(nib.load(one["output"]).affine, nib.load(made).affine, atol=1e-5)


@pytest.mark.parametrize(("method", "mode"), [("linear", "bilinear"), ("nearest", "nearest")])
@pytest.mark.parametrize("spacing", [(1.13, 1.13, 1.13), (0.31, 2.03, 3.47), (5.9, 0.9, 0.77)])
def test_align_origin_is_monais_spacing(tmp_path, device, method, mode, spacing):
    monai = pytest.importorskip("monai")
    source = save(tmp_path / "a.nii", data := random_array((9, 20, 22), "float32"), OBLIQUE)
    options = "--align", "origin", "--no-antialias", "--method", method, "--device", device
    result = nib.load(succeed("resize", source, "--spacing", *spacing, *options)["output"])
    tensor = monai.data.MetaTensor(data.T[None].copy(), affine=OBLIQUE)
    expected = monai.transforms.Spacing(spacing, mode=mode)(tensor)
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-4)
    np.testing.assert_allclose(result.get_fdata(), expected[0], atol=1e-4)


@pytest.mark.parametrize(("length", "spacing", "count"), [(6, 2, 4), (8, 2, 4), (2, 2, 2)])
def test_align_origin_rounds_half_to_even(tmp_path, length, spacing, count):
    source = save(tmp_path / "a.nii", np.arange(length, dtype=np.float32).reshape(1, 1, -1))
    result = resampled(
        "resize", source, "--spacing", spacing, "--align", "origin", "--no-antialias"
    )
    assert result.ravel().tolist() == np.minimum(np.arange(count) * spacing, length - 1).tolist()


@pytest.mark.parametrize("has_thick_slices", [False, True])
def test_align_edges_is_how_nnunet_resamples(tmp_path, device, has_thick_slices):
    resize = pytest.importorskip("skimage.transform").resize
    data = np.sign(random_array((9, 20, 22), "float64")) * 100
    source = save(tmp_path / "a.nii", data, np.diag([0.8, 0.8, 5, 1]))
    method = "spline,spline,nearest" if has_thick_slices else "spline"
    options = "--align", "edges", "--method", method, "--no-antialias", "--clip", "input"
    record = succeed("resize", source, "--spacing", 0.7, 1.3, 2.2, *options, "--device", device)

    shape = np.rint(np.multiply(data.shape, (5, 0.8, 0.8)) / (2.2, 1.3, 0.7)).astype(int)
    as_nnunet = {"order": 3, "mode": "edge", "anti_aliasing": False}
    if has_thick_slices:
        planes = np.stack([resize(plane, shape[1:], **as_nnunet) for plane in data])
        expected = resize(planes, shape, **as_nnunet | {"order": 0})
    else:
        expected = resize(data, shape, **as_nnunet)
    np.testing.assert_allclose(load(record["output"]), expected, atol=0.02)
    np.testing.assert_allclose(np.multiply(record["spacing"], shape[::-1]), (17.6, 16, 45), 1e-6)


@pytest.mark.parametrize(
    ("length", "fill", "expected"),
    [
        (2, "7", [2, 3]),
        (3, "7", [2, 3, 4]),
        (8, "-7", [-7, 1, 2, 3, 4, 5, -7, -7]),
        (9, "edge", [1, 1, 1, 2, 3, 4, 5, 5, 5]),
    ],
)
def test_crop_or_pad(tmp_path, device, length, fill, expected):
    source = save(tmp_path / "a.nii", np.array([[[1, 2, 3, 4, 5]]], np.int16), OBLIQUE)
    options = "--crop-or-pad", length, "--fill", fill, "--device", device
    result = nib.load(succeed("convert", source, *options)["output"])
    assert result.get_fdata().ravel().tolist() == expected
    stays = apply_affine(result.affine, (expected.index(3), 0, 0))
    np.testing.assert_allclose(stays, apply_affine(OBLIQUE, (2, 0, 0)), atol=1e-5)


@given(shape=st.tuples(*[st.integers(2, 9)] * 3), more=st.tuples(*[st.integers(0, 5)] * 3))
def test_padding_and_cropping_back_loses_nothing(tmp_path_factory, shape, more):
    source = save(tmp_path_factory.mktemp("pad") / "a.nii", random_array(shape, "int16"))
    padded = succeed("convert", source, "--crop-or-pad", *np.add(shape, more)[::-1])["output"]
    back = nib.load(succeed("convert", padded, "--crop-or-pad", *shape[::-1])["output"])
    np.testing.assert_array_equal(back.dataobj, nib.load(source).dataobj)
    np.testing.assert_array_equal(back.affine, np.eye(4))


@pytest.mark.parametrize("fill", ["-1024", "edge"])
def test_padding_comes_after_the_new_spacing(tmp_path, device, fill):
    source = save(tmp_path / "a.nii", random_array((9, 20, 22), "int16"), OBLIQUE)
    command = "resize", source, "--orient", "RAS", "--spacing", "1.5mm", "--device", device
    plain = resampled(*command)
    assert plain.shape == (15, 12, 10)
    padding = {"mode": "edge"} if fill == "edge" else {"constant_values": -1024}
    expected = np.pad(plain[3:11], [(0, 0), (2, 3), (1, 1)], **padding)
    result = resampled(*command, "--crop-or-pad", 12, 17, 8, "--fill", fill)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("align", "spacing"), [("center", "3mm"), ("origin", "1.4mm")])
@pytest.mark.parametrize("method", ["linear", "label"])
def test_there_and_back_loses_no_slice(tmp_path, device, align, spacing, method):
    source = save(tmp_path / "a.nii", np.ones((126, 126, 16), np.uint8), np.diag([0.7] * 3 + [1]))
    options = "--method", method, "--device", device
    there = succeed("resize", source, "--spacing", spacing, "--align", align, *options)["output"]
    assert resampled("resize", there, "--like", source, *options).all()
    assert not resampled("resize", there, "--like", source, *options, "--fill", 0).all()


def test_a_reference_that_is_only_wider_is_filled(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((1, 1, 4), np.uint8))
    like = save(tmp_path / "reference.nii", np.ones((1, 1, 5), np.uint8))
    assert resampled("resize", source, "--like", like).ravel().tolist() == [1, 1, 1, 1, 0]
    assert resampled("resize", source, "--like", like, "--fill", "edge").all()


@pytest.mark.parametrize("method", ["nearest", "linear", "spline", "label"])
def test_fill_edge_on_a_rotated_grid(tmp_path, device, method):
    source = save(tmp_path / "a.nii", np.full((9, 20, 22), 5, np.int16), OBLIQUE)
    options = "--deoblique", "--crop-or-pad", 40, "--method", method, "--device", device
    assert (resampled("resize", source, *options, "--fill", "edge") == 5).all()
    assert set(np.unique(resampled("resize", source, *options))) == {0, 5}


def test_a_coarse_rotated_grid_takes_no_more_samples_than_there_are_voxels(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((20, 20, 20), np.float32), np.diag([1e-3] * 3 + [1]))
    like = save(tmp_path / "b.nii", np.zeros((2, 2, 2)), from_matvec(euler2mat(0.3, 0.2) * 3))
    assert resampled("resize", source, "--like", like).ravel().tolist() == pytest.approx(
        [1, 0, 0, 0, 0, 0, 0, 0]
    )


def test_a_comma_separates_axes_but_may_be_meant_as_a_point(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((10, 10, 10), np.uint8))
    record = succeed("resize", source, "--spacing", "1,5mm")
    assert record["spacing"] == [1, 5, 1] and "1.5mm" in record["warnings"][0]
    assert "write 0.5" in fail("resize", source, "--scale", "0,5", code=2)
    assert not succeed("resize", source, "--spacing", "2,2", "--force")["warnings"]


@pytest.mark.parametrize(("components", "warns"), [(1, False), (3, True), (6, True)])
def test_vectors_are_not_turned(tmp_path, components, warns):
    source = save(tmp_path / "a.nii", np.ones((components, 1, 3, 4, 5), np.float32))
    warnings = succeed("convert", source, "--orient", "LPS")["warnings"]
    assert ["vectors" in warning for warning in warnings] == [True] * warns
