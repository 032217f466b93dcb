import nibabel as nib
import numpy as np
import pytest
from files import OBLIQUE, nifti, save
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from support import random_array, run, succeed


def test_from_the_header_alone(tmp_path):
    image = nifti(random_array((2, 30, 40, 50), "int16"), np.diag([-0.5, 2, 3, 1]))
    image.header.set_slope_inter(2, -1024)
    nib.save(image, source := tmp_path / "a.nii.gz")
    source.write_bytes(source.read_bytes()[:2048])
    assert run("info", source).stdout.splitlines()[1:] == [
        "  shape          50x40x30",
        "  axes           T=2 Z=30 Y=40 X=50",
        "  type           int16, times 2 plus -1024",
        "  voxel size     0.5x2x3 mm",
        "  field of view  25x80x90 mm",
        "  orientation    LAS",
        "  size           2.0 KiB on disk, 234.4 KiB of voxels",
    ]
    record = succeed("info", source)
    assert (record["shape"], record["spacing"]) == ([50, 40, 30], [0.5, 2, 3])
    assert record["affine"] == image.affine.tolist()


def test_what_a_file_does_not_say_is_null_and_a_bad_one_fails_alone(tmp_path):
    save(tmp_path / "a.tif", np.ones((3, 4), np.uint8))
    (tmp_path / "b.tif").write_bytes(b"no image")
    outcome = run("info", tmp_path, "--json")
    good, bad = outcome.records
    assert outcome.code == 1 and good.keys() == bad.keys() and bad["status"] == "failed"
    assert [good[key] for key in ("shape", "spacing", "orientation")] == [[4, 3], None, None]


def test_what_people_look_for_before_they_choose(tmp_path):
    image = nifti(np.zeros((4, 5, 6, 7), np.uint8), from_matvec(euler2mat(x=np.radians(12)) * 2))
    image.set_qform(np.diag([2, 2, 2, 1]), code=1)
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4] = 750
    nib.save(image, source := tmp_path / "a.nii")
    record = succeed("info", source)
    assert record["oblique_degrees"] == pytest.approx(12, abs=1e-3)
    keys = "is_sheared", "forms_agree", "frame_seconds", "channel_names", "levels", "series"
    assert [record[key] for key in keys] == [False, False, 0.75, None, None, None]
    assert run("info", source).stdout.splitlines()[-3:] == [
        "  tilt           12 degrees",
        "  forms          qform and sform disagree; the sform is used",
        "  frames         0.75 s apart",
    ]
    gantry = save(tmp_path / "b.nii", np.ones((3, 3, 3)), np.eye(4) + np.diag([0, 0.3, 0], 1))
    assert succeed("info", gantry)["is_sheared"] is True


def test_a_part_is_described_as_convert_would_store_it(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((6, 5, 6, 7), np.uint8), OBLIQUE)
    save(tmp_path / "a_mask.nii", np.pad(np.ones((2, 3, 4), np.uint8), 1), OBLIQUE)
    part = "--crop-to", "{dir}/{stem}_mask{ext}", "--time", "::2"
    told = succeed("info", source, *part)
    stored = succeed("info", succeed("convert", source, *part)["output"])
    assert told["lengths"] == stored["lengths"] == {"T": 3, "Z": 2, "Y": 3, "X": 4}
    np.testing.assert_allclose(told["affine"], stored["affine"], atol=1e-5)
