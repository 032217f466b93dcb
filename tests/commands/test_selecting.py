"""Crops, masks, frames and channels, against nibabel's slicer and NumPy's indexing."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from files import OBLIQUE, load, nifti, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from support import fail, random_array, succeed

from resample_cli.formats import raw


@pytest.mark.parametrize(
    ("crop", "slices"),
    [
        ("2:9 1:4 3:5", np.s_[2:9, 1:4, 3:5]),
        (": -3: :-2", np.s_[:, -3:, :-2]),
        ("-8:-1 0:10", np.s_[-8:-1, :]),
        ("4:5,4:5,4:5", np.s_[4:5, 4:5, 4:5]),
    ],
)
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_crop_is_nibabels_slice(tmp_path, device, crop, slices, name):
    source = save(tmp_path / name, random_array((2, 9, 10, 11), "int16"), OBLIQUE)
    record = succeed("convert", source, "--crop", *crop.split(), "--device", device)
    result, expected = nib.load(record["output"]), nib.load(source).slicer[slices]
    assert record["method"] == "copy"
    np.testing.assert_array_equal(result.dataobj, expected.dataobj)
    np.testing.assert_allclose(result.affine, expected.affine, atol=1e-5)


@st.composite
def spans(draw, length=12):
    start = draw(st.integers(0, length - 2))
    return f"{start}:{draw(st.integers(start + 2, length))}"


@given(
    crop=st.tuples(spans(), spans(), spans()),
    job=st.sampled_from(
        [
            "resize --scale 1.7 --method spline",
            "resize --spacing 0.8 --method lanczos --orient LPS",
            "resize --size 3 --method area --crop-or-pad 5 --fill edge",
            "resize --deoblique --method cubic",
            "up3d --scale 1.5",
            "upfirdn --filter lanczos --up 2 --edge wrap",
        ]
    ),
)
def test_cropping_first_changes_nothing(tmp_path_factory, device, crop, job):
    folder = tmp_path_factory.mktemp("crop")
    # Every number of this affine is exact in a header, so the cropped file loses nothing.
    affine = from_matvec(np.array([[-4, 1, 0], [1, 4, 1], [0, -1, 8]]) / 4, (3, -2, 5))
    source = save(folder / "a.nii", random_array((12, 12, 12), "float32"), affine)
    part = succeed("convert", source, "--crop", *crop)["output"]
    command = *job.split(), "--device", device
    two = nib.load(succeed(*command, part, "-o", folder / "two.nii")["output"])
    one = nib.load(succeed(*command, source, "--crop", *crop, "-o", folder / "one.nii")["output"])
    np.testing.assert_array_equal(one.dataobj, two.dataobj)
    np.testing.assert_allclose(one.affine, two.affine, atol=1e-5)


def test_only_the_part_is_read(tmp_path, monkeypatch):
    source = save(tmp_path / "a.nii", np.zeros((40, 30, 100, 100), np.uint8))
    sizes, read_box = [], raw.read_box
    monkeypatch.setattr(raw, "read_box", lambda *a: sizes.append(a[-1].size) or read_box(*a))
    succeed("convert", source, "--crop", "5:15", "5:15", "3:5", "--time", "0:40:20")
    assert 0 < sum(sizes) < 2 * (2 * 2 * 10 * 100)  # Short gaps in rows are not worth a seek.


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--crop 0:12 : :", "its length along X is 11"),
        ("--crop : -11: :", "its length along Y is 10"),
        ("--crop : : 4:4", "selects nothing: its length along Z is 9"),
        ("--time 2", "its length in time is 2"),
        ("--time -3", "its length in time is 2"),
        ("--channel 1", "it has 1, counted from 0"),
    ],
)
def test_a_part_that_is_not_there(tmp_path, option, message):
    source = save(tmp_path / "a.nii", np.zeros((2, 9, 10, 11), np.uint8))
    assert message in fail("convert", source, *option.split())


@pytest.mark.parametrize(
    "option", ["--crop 0:4", "--crop 0:8:2 : :", "--time 0:4:0", "--time x", "--margin 2mm"]
)
def test_a_part_that_is_misspelled(tmp_path, option):
    source = save(tmp_path / "a.nii", np.zeros((9, 10, 11), np.uint8))
    assert option.split()[0] in fail("convert", source, *option.split(), code=2)


@pytest.mark.parametrize(
    ("time", "frames", "seconds"),
    [("1:6:2", np.s_[1:6:2], 5), ("-2:", np.s_[-2:], 2.5), ("3", 3, None), ("-1", -1, None)],
)
def test_frames(tmp_path, device, time, frames, seconds):
    image = nifti(data := random_array((7, 3, 4, 5), "int16"))
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = 2.5
    nib.save(image, source := tmp_path / "a.nii.gz")
    output = succeed("convert", source, "--time", time, "--device", device)["output"]
    np.testing.assert_array_equal(load(output), data[frames], strict=True)
    assert nib.load(output).header.get_zooms()[3:] == ((seconds,) if seconds else ())


@pytest.mark.parametrize(
    ("channel", "picked"),
    [("FITC BP", 1), ("488", 0), ("1", 2), ("0", 0), ("1,488,FITC BP", [2, 0, 1])],
)
def test_a_channels_name_beats_its_number(tmp_path, channel, picked):
    data, source = random_array((3, 4, 5, 6), "uint16"), tmp_path / "a.ome.tif"
    metadata = {"axes": "CZYX", "Channel": {"Name": ["488", "FITC BP", "1"]}}
    tifffile.imwrite(source, data, photometric="minisblack", metadata=metadata)
    result = resampled("convert", source, "--channel", channel, "-o", tmp_path / "b.nii")
    np.testing.assert_array_equal(result.squeeze(), data[picked])


def test_a_colour_is_a_channel_where_there_are_no_others(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", data := random_array((5, 6, 3), "uint8"))
    result = resampled("convert", source, "--channel", 1, "-o", tmp_path / "b.nii")
    np.testing.assert_array_equal(result.squeeze(), data[..., 1])


def masked(folder, shape, voxels, affine):
    mask = np.zeros(shape, np.float32)
    mask[0, 0, 0] = np.nan
    mask[tuple(np.transpose(voxels))[::-1]] = -0.5
    return save(folder / "mask.nii.gz", mask, affine)


@pytest.mark.parametrize(
    ("margin", "slices"),
    [
        ("0", np.s_[4:10, 3:6, 2:8]),
        ("1mm", np.s_[2:12, 1:8, 1:9]),
        ("7 0 2.5", np.s_[0:20, 3:6, 1:9]),
    ],
)
def test_a_mask_on_the_same_grid(tmp_path, margin, slices):
    source = save(tmp_path / "a.nii", random_array((12, 16, 20), "uint8"), OBLIQUE)
    mask = masked(tmp_path, (12, 16, 20), [(4, 5, 7), (9, 3, 2)], OBLIQUE)
    output = succeed("convert", source, "--crop-to", mask, "--margin", *margin.split())["output"]
    expected = nib.load(source).slicer[slices]
    np.testing.assert_array_equal(nib.load(output).dataobj, expected.dataobj)
    np.testing.assert_allclose(nib.load(output).affine, expected.affine, atol=1e-5)


def test_a_mask_on_another_grid_is_held_whole(tmp_path):
    source = save(tmp_path / "a.nii", data := random_array((30, 30, 30), "uint8"))
    affine, voxels = (
        from_matvec(euler2mat(0.4, 0.2) * (3, -2, 2), (6, 15, 8)),
        [(1, 1, 2), (4, 2, 3)],
    )
    mask = masked(tmp_path, (6, 6, 6), voxels, affine)
    corners = np.array(voxels)[:, None] + np.array(list(np.ndindex(2, 2, 2))) - 0.5
    holding = np.floor(apply_affine(affine, corners).reshape(-1, 3) + 0.5).astype(int)
    slices = tuple(map(slice, holding.min(axis=0), holding.max(axis=0) + 1))
    np.testing.assert_array_equal(resampled("convert", source, "--crop-to", mask).T, data.T[slices])


def test_masks_that_cannot_serve(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((4, 4, 4), np.uint8))
    empty = save(tmp_path / "empty.nii", np.zeros((4, 4, 4), np.uint8))
    far = save(
        tmp_path / "far.nii", np.ones((2, 2, 2), np.uint8), from_matvec(np.eye(3), (9, 0, 0))
    )
    assert "only zeros" in fail("convert", source, "--crop-to", empty)
    assert "wholly outside" in fail("convert", source, "--crop-to", far)
    assert "no such file" in fail("convert", source, "--crop-to", tmp_path / "gone.nii", code=2)
    assert "is the input" in fail("convert", source, "--crop-to", far, "-o", far, "--force")
