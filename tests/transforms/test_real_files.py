"""Real tools' files give those tools' own results."""

import csv

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from transforms.evaluate import all_indices, chain_of, everywhere, image_at, moved, positions, read
from transforms.makers import save_nifti

from resample_cli.core.errors import ResampleError


@pytest.fixture
def folder(samples, monkeypatch):
    monkeypatch.chdir(samples / "transforms")
    return samples / "transforms"


def test_every_listed_case(folder):
    with (folder / "index.tsv").open() as file:
        cases = list(csv.reader(file, delimiter="\t"))[1:]
    assert len(cases) >= 13
    for source, reference, arguments, expected, tool in cases:
        found = everywhere(chain_of(arguments.split(), source, reference))
        voxels = nib.load(source).get_fdata()
        last = np.array(voxels.shape) - 1
        is_inside = ((found >= -0.5) & (found < last + 0.5)).all(axis=-1)
        result = np.zeros(is_inside.shape)
        result[is_inside] = map_coordinates(voxels, found[is_inside].T, order=1, mode="nearest")
        error = np.abs(result - nib.load(expected).get_fdata())
        if tool.startswith(("elastix", "NiftyReg")):
            # Their rules for the outer half voxel are not ours.
            error = error[((found >= 0) & (found <= last)).all(axis=-1)]
        assert not np.isnan(found).any() and error.size > 5000, arguments
        assert error.max() < 1e-3, arguments


@pytest.mark.parametrize(
    "argument, grid",
    [
        ("ants/1Warp.nii.gz", "ants/1Warp.nii.gz"),
        ("ants/Composite.h5", "ants/1Warp.nii.gz"),
        ("ants/InverseComposite.h5", "moving.nii.gz"),
        ("ants/b_2BSpline.txt", "moving.nii.gz"),
        ("elastix/TransformParameters.2.txt", "fixed.nii.gz"),
        ("inv:elastix/TransformParameters.1.txt", "moving.nii.gz"),
        ("positions:mrtrix/warp.nii.gz", "mrtrix/warp.nii.gz"),
        ("niftyreg/cpp.nii.gz", "moving.nii.gz"),
    ],
)
def test_the_grid_without_a_reference(folder, argument, grid):
    found, wanted = chain_of([argument], "moving.nii.gz").reference, image_at(grid)
    assert found.size_xyz == wanted.size_xyz
    np.testing.assert_allclose(found.affine, wanted.affine, atol=1e-4)


def test_fnirts_files_are_one_map(folder):
    def through(*arguments):
        return everywhere(chain_of(arguments, "fsl/src.nii.gz", "fsl/ref.nii.gz"))

    dense = through("fsl/displacementfield.nii.gz")
    np.testing.assert_allclose(through("fsl/coefficientfield.nii.gz"), dense, atol=1e-4)
    # The matrix is added to the offsets, so the rest of the map is the field without it.
    rest = through("fsl/displacementfield_no_premat.nii.gz")
    rest -= through("fsl:fsl/src2ref.mat", "inv:fsl:fsl/src2ref.mat")
    np.testing.assert_allclose(through("fsl:fsl/src2ref.mat") + rest, dense, atol=1e-4)


@pytest.mark.parametrize("name", ["bold", "scanner"])
def test_freesurfers_files_are_one_map(folder, tmp_path, name):
    stem = f"freesurfer/from-fsnative_to-{name}_mode-image"
    lta = read(f"{stem}.lta")
    source, reference = (
        save_nifti(tmp_path / f"{index}.nii", np.zeros((*grid.size_xyz,), np.uint8), grid.affine)
        for index, grid in enumerate((lta.source_grid, lta.grid))
    )
    others = [f"{stem}.tfm", f"fsl:{stem}.fsl"] + [f"{stem}_type-ras2ras.lta"] * (name == "bold")
    points = all_indices((2, 2, 2)) * 255
    wanted = positions(chain_of([f"{stem}.lta"], source).links, points)
    for argument in others:
        found = positions(chain_of([argument], source, reference).links, points)
        np.testing.assert_allclose(found, wanted, atol=2e-3, err_msg=argument)


def test_a_matrix_for_each_volume(folder):
    text = (folder / "ants/motion.tfm").read_text()
    rows = [line.split()[1:] for line in text.splitlines() if line.startswith("Parameters")]
    chain = chain_of(["ants/motion.tfm"], "moving.nii.gz", volumes=len(rows))
    for volume, row in enumerate(np.array(rows, float)):
        lps = moved(chain.to_world[0], np.array([3.0, 4, 5])) * (-1, -1, 1)
        found = moved(chain.to_world[1], positions(chain.links, [3, 4, 5], volume))
        np.testing.assert_allclose(found * (-1, -1, 1), row[:9].reshape(3, 3) @ lps + row[9:])


@pytest.mark.parametrize(
    "argument, words",
    [
        ("inv:ants/1Warp.nii.gz", "ants/1InverseWarp.nii.gz"),
        ("inv:ants/InverseComposite.h5", "ants/Composite.h5"),
        ("niftyreg/affine.txt", "fsl:.*ras:"),
        ("mrtrix/warp.nii.gz", "fsl:.*positions:"),
    ],
)
def test_refusals(folder, argument, words):
    with pytest.raises(ResampleError, match=words):
        read(argument)
