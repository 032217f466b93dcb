"""Run the installed command on the example files, in an environment that has no extras."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import nibabel as nib
import numpy as np
import tifffile

import resample_cli
from resample_cli import native

CHECKOUT = Path(__file__).resolve().parents[1]


def resample(arguments: str, fails: bool = False) -> str:
    run = subprocess.run(["resample", *arguments.split()], capture_output=True, text=True)
    assert bool(run.returncode) == fails, run.stderr
    return run.stdout + run.stderr


def voxels(path: str) -> np.ndarray:
    return np.asarray(nib.load(path).dataobj)


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def check_the_package() -> None:
    package = Path(resample_cli.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    assert (package / "py.typed").is_file()
    assert contents(package / "kernels/cuda") == contents(CHECKOUT / "kernels/cuda")
    for instruction_set in native.instruction_sets():
        native.load(instruction_set)
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    assert resample("--version") == f"resample {project['version']}\n"


def check_the_headline_commands() -> None:
    resample("up3d scan.nii --scale 2 2 2")
    doubled = voxels("scan.nii").repeat(2, 0).repeat(2, 1).repeat(2, 2)
    np.testing.assert_array_equal(voxels("scan_up3d.nii"), doubled)

    resample("upfirdn img.tif --filter lanczos.npy --up 2")
    before, after = tifffile.imread("img.tif"), tifffile.imread("img_upfirdn.tif")
    assert after.shape == (2 * before.shape[0], 2 * before.shape[1])
    np.testing.assert_allclose(after.mean(), before.mean(), rtol=0.02)


def check_a_warp_by_one_voxel() -> None:
    # ITK's world is LPS, and NIfTI's is RAS.
    x, y, z = nib.load("scan.nii").affine[:3, 0] * (-1, -1, 1)
    Path("shift.tfm").write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: 1 0 0 0 1 0 0 0 1 {x} {y} {z}\nFixedParameters: 0 0 0\n"
    )
    resample("warp scan.nii -t shift.tfm -o shifted.nii.gz")
    np.testing.assert_array_equal(voxels("shifted.nii.gz")[:-1], voxels("scan.nii")[1:])


def check_that_missing_extras_are_named() -> None:
    assert "resample-cli[zarr]" in resample("pyramid scan.nii", fails=True)
    on_a_cluster = "up3d scan.nii --scale 2 --cluster local -o clustered.nii"
    assert "resample-cli[cluster]" in resample(on_a_cluster, fails=True)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for name in ("scan.nii", "img.tif", "lanczos.npy"):
        shutil.copy(CHECKOUT / "examples" / name, name)
    check_the_package()
    check_the_headline_commands()
    check_a_warp_by_one_voxel()
    check_that_missing_extras_are_named()
