"""Images of any format and rank meet a transform where their headers say."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from transforms import makers
from transforms.evaluate import all_indices, chain_of, everywhere, image_at, moved, read

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import ignore
from resample_cli.planning.world import index_matrix
from resample_cli.transforms.chain import resolve, transform_of

IDENTITY = [transform_of(np.eye(4))]


def micrograph(path, shape, sizes_um):
    names = (f"PhysicalSize{axis}" for axis in "XYZ")
    metadata = {"axes": "ZYX"[-len(shape) :], **dict(zip(names, sizes_um, strict=False))}
    tifffile.imwrite(path, np.zeros(shape, "u1"), ome=True, metadata=metadata)
    return image_at(path)


@pytest.mark.parametrize(
    "shapes, sizes",
    [
        (((5, 6, 7), (6, 8, 9)), ((1, 2, 3), (0.5, 0.7, 2))),
        (((5, 6, 7), (5, 8, 9)), ((1, 2), (0.5, 0.7, 2))),
        (((6, 7), (8, 9)), ((1, 2), (0.5, 0.7))),
    ],
)
def test_the_identity_is_what_like_does(tmp_path, shapes, sizes):
    images = list(map(micrograph, (tmp_path / "a.tif", tmp_path / "b.tif"), shapes, sizes))
    (link,) = resolve(IDENTITY, *images, 1, pytest.fail).links
    np.testing.assert_allclose(link.matrices[0], index_matrix(*images, ignore), atol=1e-12)


def test_a_matrix_is_in_mm_whatever_the_images_unit(tmp_path):
    image, shift = micrograph(tmp_path / "a.tif", (5, 6, 7), (2, 2, 4)), np.eye(4)
    shift[:3, 3] = 0.008
    chain = resolve([transform_of(shift)], image, None, 1, pytest.fail)
    assert chain.reference is image
    np.testing.assert_allclose(everywhere(chain), all_indices((7, 6, 5)) + np.array([4, 4, 2]))
    np.testing.assert_allclose(np.diag(chain.to_world[0]), (0.002, 0.002, 0.004, 1))


def test_itks_files_warn_of_images_that_itk_reads_otherwise(rng, tmp_path, pair):
    transform = read(makers.save_itk(tmp_path / "t.mat", makers.itk_matrix(rng)))
    image, warnings = micrograph(tmp_path / "a.tif", (5, 6, 7), (2, 2, 4)), []
    chain = resolve([transform], image, None, 1, warnings.append)
    np.testing.assert_allclose(chain.to_world[1], image.affine_in("mm"))
    resolve([transform], replace(image, is_anatomical=True), None, 1, warnings.append)
    assert len(warnings) == 2
    assert "left and back" in warnings[0] and "only for NIfTI" in warnings[1]


def test_a_missing_voxel_size(rng, tmp_path):
    tifffile.imwrite(tmp_path / "bare.tif", np.zeros((5, 6, 7), "u1"))
    bare, whole = (
        image_at(tmp_path / "bare.tif"),
        micrograph(tmp_path / "a.tif", (5, 6, 7), (1, 1, 1)),
    )
    unspaced = micrograph(tmp_path / "b.tif", (5, 6, 7), (1, 1))
    tilt = [transform_of(makers.random_matrix(rng))]
    for images, words in [
        ((bare, None), "it has no position"),
        ((whole, bare), "the reference has no position"),
        ((unspaced, None), "it has no slice spacing"),
        ((whole, unspaced), "the reference has no slice spacing"),
        ((replace(whole, unit="degree"), whole), "cannot be converted"),
    ]:
        with pytest.raises(ResampleError, match=f"{words}.*--input-spacing"):
            resolve(tilt, *images, 1, ignore)


def test_doubts_are_voiced(tmp_path, pair):
    image, warnings = image_at(pair()[0]), []
    unplaced = replace(image, affine=None, assumed_origin="centre", metadata=None)
    resolve(IDENTITY, unplaced, None, 1, warnings.append)
    small = micrograph(tmp_path / "a.tif", (5, 6, 7), (1, 1, 1))
    resolve(IDENTITY, replace(small, unit=None), small, 1, warnings.append)
    assert len(warnings) == 2
    assert "no position is stated for it" in warnings[0] and "names no unit" in warnings[1]


def test_a_reference_of_one_plane_cuts_a_volume(rng, tmp_path, pair):
    source, pull, affine = (
        pair()[0],
        makers.random_matrix(rng),
        makers.random_affine(rng, (6, 5, 1)),
    )
    plane = makers.save_nifti(tmp_path / "plane.nii", np.zeros((6, 5), "f4"), affine)
    chain = chain_of([f"ras:{makers.save_matrices(tmp_path / 'm.txt', pull)}"], source, plane)
    wanted = moved(np.linalg.inv(image_at(source).affine) @ pull @ affine, all_indices((6, 5, 1)))
    np.testing.assert_allclose(everywhere(chain), wanted, atol=1e-5)
    assert np.linalg.norm(chain.to_world[0][:3, 2]) == pytest.approx(min(image_at(source).spacing))


def test_a_2d_transform_needs_planes(rng, tmp_path, pair):
    flat = makers.save_itk(tmp_path / "2.mat", makers.itk_matrix(rng, "Euler", 2))
    solid = makers.save_itk(tmp_path / "3.mat", makers.itk_matrix(rng))
    volume, plane = pair()[0], makers.random_image(rng, tmp_path / "plane.nii", (5, 6))
    upright = makers.save_nifti(
        tmp_path / "u.nii", np.zeros((5, 6), "f4"), np.eye(4)[:, [0, 2, 1, 3]]
    )
    for arguments, images, words in [
        ([flat], [volume], "it has 7 slices.*--axes TYX"),
        ([flat], [plane, volume], "the reference has 7 slices"),
        ([flat, solid], [plane], "is 2-D and .* is 3-D"),
        ([flat], [upright], "stands upright"),
    ]:
        with pytest.raises(ResampleError, match=words):
            chain_of(arguments, *images)
    chain = resolve([read(flat)], image_at(volume, axes="TYX"), None, 7, pytest.fail)
    assert not everywhere(chain)[..., 2].any()


def test_the_chain_is_told(rng, tmp_path, pair, monkeypatch):
    images = pair()
    monkeypatch.chdir(tmp_path)
    members = [makers.itk_field(rng), makers.itk_matrix(rng), makers.itk_spline(rng)]
    makers.save_itk(tmp_path / "c.h5", makers.itk_chain(members))
    makers.save_lta(tmp_path / "a.lta", np.eye(4), *images[::-1])
    makers.save_itk_series(tmp_path / "m.tfm", [makers.itk_matrix(rng)] * 3)
    assert chain_of(["c.h5", "inv:a.lta", "m.tfm"], *images, volumes=3).told == (
        "c.h5: ITK field of offsets on 7x6x5 nodes, then matrix, then cubic B-spline of offsets on "
        "8x7x6 nodes",
        "inv:a.lta: FreeSurfer matrix, inverted, for a grid of 7x6x8",
        "m.tfm: ITK matrices, one for each of 3 volumes",
    )
