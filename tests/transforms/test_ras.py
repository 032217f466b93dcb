"""Files in RAS: bare matrices, MRtrix's, FreeSurfer's, NiftyReg's and SPM's."""

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from transforms import makers
from transforms.evaluate import all_indices, chain_of, everywhere, image_at, moved, positions, read
from transforms.makers import random_matrix, save_nifti

from resample_cli.core.errors import ResampleError
from resample_cli.transforms.chain import resolve, transform_of


def check(chain, images, pull):
    """`pull` is a matrix or a function from the reference's RAS to the source's."""
    source, reference = (nib.load(path) for path in images)
    points = moved(reference.affine, all_indices(reference.shape[:3]))
    points = pull(points) if callable(pull) else moved(pull, points)
    wanted = moved(np.linalg.inv(source.affine), points)
    np.testing.assert_allclose(everywhere(chain), wanted, atol=2e-5)


@pytest.mark.parametrize("rows", [3, 4])
def test_matrices(rng, tmp_path, pair, rows):
    images, pull, other = pair(), random_matrix(rng), random_matrix(rng)
    np.savetxt(tmp_path / "bare.txt", pull[:rows])
    np.savetxt(tmp_path / "mrtrix.txt", other[:rows], header="centre: 1 2 3")
    arguments = [f"ras:{tmp_path / 'bare.txt'}", f"inv:{tmp_path / 'mrtrix.txt'}"]
    check(chain_of(arguments, *images), images, np.linalg.inv(other) @ pull)


def test_a_matrix_from_python(rng, pair):
    images, pull = pair(), random_matrix(rng)
    check(resolve([transform_of(pull)], *map(image_at, images), 1, pytest.fail), images, pull)
    for wrong in (np.eye(3), np.zeros((4, 4)), pull.T, pull * np.nan, pull * 1j):
        with pytest.raises(ResampleError):
            transform_of(wrong)


@pytest.mark.parametrize("kind", [0, 1])
def test_lta(rng, tmp_path, pair, kind):
    images, push = pair(), random_matrix(rng)
    path = makers.save_lta(tmp_path / "a.lta", push, *images, kind)
    check(chain_of([path], images[0]), images, np.linalg.inv(push))
    check(chain_of([f"inv:{path}"], images[1]), images[::-1], push)
    warnings = []
    chain_of([path], images[1], warnings=warnings)
    chain_of([f"inv:{path}"], images[0], warnings=warnings)
    assert [text.split("way, ")[1] for text in warnings] == [
        "write inv: before its path.",
        "leave out inv:.",
    ]
    # Between two images on one grid, neither way is suspect.
    chain_of([makers.save_lta(path, push, images[0], images[0], kind)], images[0])


def test_an_lta_without_geometry(rng, tmp_path, pair):
    images, push = pair(), random_matrix(rng)
    path = makers.save_lta(tmp_path / "a.lta", push, *images)
    path.write_text(path.read_text("utf-8").replace("valid = 1", "valid = 0"), "utf-8")
    check(chain_of([path], images[0]), [images[0]] * 2, np.linalg.inv(push))
    path.write_text(path.read_text("utf-8").replace("= 1 # a", "= 0 # a"), "utf-8")
    with pytest.raises(ResampleError, match="maps voxels"):
        read(path)


@pytest.mark.parametrize(
    "prefix, axes, header, holds_positions",
    [
        ("positions:", (3,), {}, True),
        ("positions:", (1, 3), {}, True),
        ("positions:", (1, 3), {"intent": 1007}, True),
        ("", (1, 3), {"intent": 1007, "name": "Mapping"}, True),
        ("", (1, 3), {"intent": 1007, "name": "NREG_TRANS"}, True),
        ("", (1, 3), {"intent": 1007, "name": "NREG_TRANS", "parameters": (1, 0, 0)}, False),
        ("", (1, 3), {"intent": 1006}, False),
    ],
)
def test_dense_fields(rng, tmp_path, pair, prefix, axes, header, holds_positions):
    images, size = pair(), np.array([5, 6, 4])
    values = rng.uniform(-9, 9, (*size, 3)).astype(np.float32)
    grid = makers.random_affine(rng, size, extent=30)
    path = save_nifti(tmp_path / "f.nii.gz", values.reshape(*size, *axes), grid, **header)

    def pull(points):
        at = moved(np.linalg.inv(grid), points)
        is_inside = ((at >= -0.5) & (at <= size - 0.5)).all(axis=-1, keepdims=True)
        assert 0.1 < is_inside.mean() < 0.9
        found = [map_coordinates(each.T, at.T, order=1, mode="nearest") for each in values.T]
        if holds_positions:
            return np.where(is_inside, np.transpose(found), np.nan)
        return points + is_inside * np.transpose(found)

    check(chain_of([f"{prefix}{path}"], *images), images, pull)
    assert chain_of([f"{prefix}{path}"], images[0]).reference.size_xyz == (5, 6, 4)


def test_a_position_that_is_nan_gives_the_fill(rng, tmp_path, pair):
    values = np.ones((4, 4, 4, 1, 3), np.float32)
    values[1, 2, 3] = np.nan
    path = save_nifti(tmp_path / "y_t1.nii", values, np.eye(4), 1007, "Mapping")
    found = everywhere(chain_of([path], pair()[0]))
    assert np.argwhere(np.isnan(found).any(axis=-1)).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("rank", [2, 3])
def test_niftyregs_grid_holds_to_the_references_outer_corners(rng, tmp_path, rank):
    """A cubic spline whose control points are an affine map's values is that map."""
    images = [
        makers.random_image(rng, tmp_path / name, (9, 9, 9)[:rank]) for name in ("a.nii", "b.nii")
    ]
    source, reference = (nib.load(path).affine for path in images)
    pull, to_voxels = random_matrix(rng), np.eye(4)
    to_voxels[:rank] = np.c_[4 * np.eye(3), [-4] * 3][:rank]
    if rank == 2:
        pull[2], pull[:2, 2] = (0, 0, 1, 0), 0
    points = moved(pull @ reference @ to_voxels, all_indices((*[5] * rank, 1)[:3]))
    values = points[..., None, :rank].astype(np.float32)
    path = save_nifti(
        tmp_path / "c.nii", values, reference @ to_voxels, 1007, "NREG_TRANS", (2, 0, 0)
    )
    chain, corners = chain_of([path], *images), all_indices((2, 2, rank - 1)) * 9 - 0.5
    wanted = moved(np.linalg.inv(source) @ pull @ reference, corners)[..., :rank]
    np.testing.assert_allclose(positions(chain.links, corners)[..., :rank], wanted, atol=1e-4)
    assert np.isnan(positions(chain.links, [[-9, 0, 0]])).any()
