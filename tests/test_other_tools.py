"""Both sides of each line in the page on other tools give the same image."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.dicom_support import OBLIQUE, write_series
from nibabel.affines import apply_affine
from scipy import ndimage
from support import succeed
from transforms import makers

PAGE = (Path(__file__).parents[1] / "docs" / "other-tools.md").read_text("utf-8")
ROWS = re.findall(r"^\| `.*", PAGE, re.M)
IMAGEJ = Path("/usr/share/java/ij.jar")
IMAGES = {"image": "in.nii", "mask": "mask.nii", "ref": "ref.nii", "upright": "upright.nii"}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    """Noise shows any other weight. The reference is coarser, so that smoothing would show too."""
    monkeypatch.chdir(tmp_path)
    rng, shape = np.random.default_rng(0), (31, 29, 24)
    affine = makers.random_affine(rng, shape, handedness=-1)
    labels = ndimage.gaussian_filter(rng.normal(size=(5, *shape)), (0, 1, 1, 1)).argmax(0)
    noise = rng.uniform(0, 100, shape).astype("f4")
    makers.save_nifti("in.nii", noise, affine)
    makers.save_nifti("upright.nii", noise, np.diag([-0.83, -0.91, 2.17, 1]))
    makers.save_nifti("mask.nii", labels.astype("u1"), affine)
    makers.random_image(rng, "ref.nii", (15, 14, 13), handedness=-1)
    makers.save_itk(Path("affine.mat"), makers.itk_matrix(rng))
    makers.save_itk(Path("warp.nii"), makers.itk_field(rng))
    tifffile.imwrite("in.tif", rng.uniform(0, 100, (48, 60)).astype("f4"), metadata=None)
    write_series("dicom", rng.integers(0, 100, (4, 6, 8), "i2"), orientation=OBLIQUE)


def read(path):
    """Voxels in X Y Z order, and their affine if the format has one."""
    if Path(path).suffix == ".tif":
        return tifffile.imread(path).T, None
    image = nib.load(path)
    return image.get_fdata(), image.affine


def by_program(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"no {command[0]}")
    subprocess.run(command, check=True)
    (output,) = Path().glob("out.[nt]i*")
    return read(output)


def by_imagej(macro):
    if not IMAGEJ.exists():
        pytest.skip("no ImageJ")
    Path("a.ijm").write_text(f'open("in.tif"); {macro}; saveAs("Tiff", "out.tif");')
    # ImageJ needs a display even for a macro that shows nothing.
    return by_program("xvfb-run", "-a", "java", "-jar", IMAGEJ, "-batch", "a.ijm")


def by_library(expression):
    name = expression.partition(".")[0]
    library = pytest.importorskip(name)

    def evaluated(**names):
        return eval(expression, {name: library, **names})

    def on_images(load):
        return evaluated(**{key: load(path) for key, path in IMAGES.items()})

    match name:
        case "SimpleITK":
            library.WriteImage(on_images(library.ReadImage), "out.nii")
        case "nibabel":
            pytest.importorskip("nibabel.processing")
            on_images(library.load).to_filename("out.nii")
        case "torchio":
            on_images(library.ScalarImage).save("out.nii")
        case "monai":
            result = on_images(library.transforms.LoadImage(ensure_channel_first=True))
            return result[0].numpy(), result.affine.numpy()
        case "torch":
            return evaluated(batch=library.tensor(read("in.nii")[0])[None, None])[0, 0], None
        case "scipy":
            return evaluated(volume=read("in.nii")[0]), None
        case _:
            pytest.importorskip("PIL.Image")
            return np.asarray(evaluated(plane=tifffile.imread("in.tif"))).T, None
    return read("out.nii")


def by_their_tool(line):
    if line.startswith("run("):
        return by_imagej(line)
    return by_library(line) if "(" in line else by_program(*shlex.split(line))


def distances_from_the_edge(source, output):
    """For each voxel of the output, in the input's voxels."""
    (before, old), (after, new) = read(source), read(output)
    indices = np.moveaxis(np.indices(after.shape), 0, -1)
    if old is None:
        positions = (indices + 0.5) * before.shape / after.shape - 0.5
    else:
        positions = apply_affine(np.linalg.inv(old) @ new, indices)
    return np.minimum(positions + 0.5, np.subtract(before.shape, 0.5) - positions).min(axis=-1)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.split("`")[1])
def test_the_same_result(row):
    theirs, ours, rim = re.fullmatch(r"\| `(.*?)`.* \| `(.*?)` \| (\d*) ?\|", row).groups()
    expected, affine = by_their_tool(theirs)
    arguments = shlex.split(ours)
    output = "ours.tif" if "in.tif" in arguments else "ours.nii"
    succeed(*arguments, "-o", output)
    result, our_affine = read(output)
    assert result.shape == expected.shape
    if affine is not None:
        np.testing.assert_allclose(our_affine, affine, atol=1e-4)
    compared = np.ones(result.shape, bool)
    if rim:
        compared = distances_from_the_edge(arguments[1], output) >= int(rim)
    assert np.count_nonzero(result[compared]) > 100
    np.testing.assert_allclose(result[compared], np.asarray(expected)[compared], atol=0.05)


def test_monai_moves_the_grid_of_a_tilted_scan():
    expected, affine = by_library("monai.transforms.Spacing(1.5)(image)")
    succeed("resize", "in.nii", "--spacing", 1.5, "--align", "origin", "-o", "origin.nii")
    moved = np.linalg.solve(read("origin.nii")[1], affine)[:3, 3]
    assert 0.01 < abs(moved).max() < 1
    makers.save_nifti("theirs.nii", expected, affine)
    options = "--like", "theirs.nii", "--no-antialias", "--fill", "edge"
    succeed("resize", "in.nii", *options, "-o", "ours.nii")
    np.testing.assert_allclose(read("ours.nii")[0], expected, atol=0.05)
