import nibabel as nib
import numpy as np
from files import nifti, save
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
