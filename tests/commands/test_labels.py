import nibabel as nib
import numpy as np
import pytest
import reference
from files import load, nifti, resampled, save
from support import fail, random_array, succeed


def patches(labels, dtype):
    return np.random.default_rng(0).choice(np.array(labels, dtype), (3, 4, 5)).repeat(3, 2)


@pytest.mark.parametrize("size", [(7, 9, 20), (2, 3, 6), (6, 8, 30)])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32"])
def test_follows_the_definition(tmp_path, device, size, dtype):
    data = patches([0, 3, 100, 7], dtype) - (2 if dtype != "uint16" else 0)
    options = "--size", *size[::-1], "--method", "label", "--device", device
    result = resampled("resize", save(tmp_path / "a.nii", data), *options)
    np.testing.assert_array_equal(result, reference.resize(data, size, "label"), strict=True)


@pytest.mark.parametrize("method", ["nearest", "label"])
def test_labels_that_no_float32_holds(tmp_path, device, method):
    source = save(tmp_path / "a.nii", patches([16777217, 614454277], "uint32"))
    result = resampled("resize", source, "--scale", 1.7, "--method", method, "--device", device)
    assert set(result.flat) == {16777217, 614454277}


@pytest.mark.parametrize("memory", ["1K", "1G"])
def test_labels_that_vanish_are_named(tmp_path, memory):
    data = np.zeros((16, 16, 16), np.int16)
    data[8:] = 5
    data[1, 2, 3], data[9, 9, 9] = 17, -4
    command = "resize", save(tmp_path / "a.nii", data), "--method", "label", "--memory", memory
    assert succeed(*command, "--scale", "1/4")["warnings"] == [
        "labels vanish on the new grid: -4, 17."
    ]
    assert succeed(*command, "--scale", 3, "--force")["warnings"] == []


@pytest.mark.parametrize("place", [(1, 1, 1), (9, 253, 509)])
def test_a_lone_label_is_noticed_anywhere_in_a_large_tile(tmp_path, place):
    data = np.zeros((12, 256, 512), np.int32)
    data[place] = 70_000
    command = "resize", save(tmp_path / "a.nii", data), "--method", "label", "--scale", "1/4"
    assert succeed(*command)["warnings"] == ["labels vanish on the new grid: 70000."]


def test_a_file_that_declares_labels_defaults_to_label(tmp_path):
    image = nifti(patches([0, 10, 300], "int16"))
    image.header.set_intent("label")
    nib.save(image, source := tmp_path / "a.nii")
    record = succeed("resize", source, "--scale", 1.5)
    assert (record["method"], set(load(record["output"]).flat)) == ("label", {0, 10, 300})
    for command in ("resize", "up3d"):
        message = fail(command, source, "--scale", 2, "--dtype", "uint8", "--force")
        assert "label 300 does not fit uint8" in message


def warns_of_labels(source, *options):
    record = succeed("resize", source, "--scale", 0.9, *options)
    return any("give --labels" in warning for warning in record["warnings"])


def test_undeclared_labels_get_a_warning(tmp_path):
    labels = save(tmp_path / "labels.nii", patches([0, 1, 2], "float32"))
    assert warns_of_labels(labels)
    assert not warns_of_labels(labels, "--method", "linear", "--force")
    assert not warns_of_labels(save(tmp_path / "noise.nii", random_array((9, 9, 9), "uint8")))


@pytest.mark.parametrize(
    ("name", "are_labels"),
    [
        ("nifti/ct_abdomen_3mm_labels.nii.gz", True),
        ("tiff/nuclei3d_labels.tif", True),
        ("nifti/ct_abdomen_3mm.nii.gz", False),
        ("nifti/t1_mni152_1mm.nii.gz", False),
        ("tiff/nuclei3d.tif", False),
        ("tiff/gray_packbits.tif", False),
        ("tiff/ij_cyx_palette_luts.tif", False),
    ],
)
def test_real_labels_are_told_from_real_images(tmp_path, samples, name, are_labels):
    assert warns_of_labels(samples / name, "-o", f"{tmp_path}/") == are_labels


def test_blending_declared_labels_gets_a_warning(tmp_path):
    image = nifti(np.eye(4, dtype=np.uint8))
    image.header.set_intent("label")
    image.to_filename(source := tmp_path / "a.nii")
    (warning,) = succeed("resize", source, "--scale", 2, "--method", "cubic")["warnings"]
    assert "--method label" in warning


@pytest.mark.parametrize(("method", "count"), [("linear", 1), ("area", 1), ("nearest", 0)])
def test_a_pyramid_warns_once_if_it_blends_declared_labels(tmp_path, method, count):
    source = save(tmp_path / "a.nii", patches([0, 1, 2], "uint8"))
    record = succeed("pyramid", source, "--labels", "--levels", 3, "--method", method)
    assert sum("this method blends" in warning for warning in record["warnings"]) == count


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        (".nii", ".nii"),
        (".nii", ".ome.zarr"),
        (".nii", ".nrrd"),
        (".nrrd", ".nrrd"),
        (".seg.nrrd", ".nrrd"),
        (".mha", ".mha"),
        (".seg.nrrd", ".mgz"),
    ],
)
@pytest.mark.parametrize(
    ("job", "are_labels"),
    [
        ("resize --scale 2 --method nearest --dtype float32", True),
        ("resize --scale 2 --method linear", True),
        ("resize --scale 2 --method linear --dtype float32", False),
        ("upfirdn --filter linear --up 2 --dtype float32", False),
        ("resize --scale 1/3 --method sum", False),
        ("convert --rescale 0 2 --dtype uint8", False),
    ],
)
def test_only_labels_stay_marked_as_labels(tmp_path, stored, written, job, are_labels):
    plain = save(tmp_path / "plain.nii", patches([0, 1, 2], "uint8"))
    succeed("convert", plain, "--labels", "-o", source := tmp_path / f"a{stored}")
    command, *options = job.split()
    succeed(command, source, *options, "-o", output := tmp_path / f"b{written}")
    assert succeed("info", output)["labels"] == are_labels
