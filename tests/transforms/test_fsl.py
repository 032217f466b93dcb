"""FSL's files give the positions that fslpy computes."""

import itertools

import nibabel as nib
import numpy as np
import pytest
from fsl.transform import flirt, fnirt, nonlinear
from scipy.interpolate import BSpline
from transforms import makers
from transforms.evaluate import all_indices, chain_of, everywhere, moved, read
from transforms.makers import fsl_image, random_matrix

from resample_cli.core.errors import ResampleError

each_handedness = pytest.mark.parametrize("signs", list(itertools.product((-1, 1), repeat=2)))


def by_flirt(matrix, source, reference):
    """From the reference's indices to the source's."""
    images = fsl_image(source), fsl_image(reference)
    return np.linalg.inv(flirt.fromFlirt(matrix, *images, "voxel", "voxel"))


def by_fnirt(path, source, reference, **options):
    field = fnirt.readFnirt(str(path), fsl_image(source), fsl_image(reference), **options)
    if isinstance(field, nonlinear.CoefficientField):
        field = field.asDeformationField()
    return field.transform(all_indices(field.shape[:3]), "voxel", "voxel")


def check(chain, wanted, volume=0):
    if wanted.shape == (4, 4):
        wanted = moved(wanted, all_indices(chain.reference.size_xyz))
    np.testing.assert_allclose(everywhere(chain, volume), wanted, atol=2e-5)


@each_handedness
def test_flirt(rng, tmp_path, pair, signs):
    images, matrix = pair(3, signs), random_matrix(rng)
    path = makers.save_matrices(tmp_path / "a.mat", matrix)
    chain = chain_of([f"fsl:{path}"], *images)
    check(chain, by_flirt(matrix, *images))
    np.testing.assert_allclose(chain.to_world[::-1], [nib.load(each).affine for each in images])
    check(chain_of([f"inv:fsl:{path}"], *images[::-1]), np.linalg.inv(by_flirt(matrix, *images)))
    with pytest.raises(ResampleError, match="give that image with --like"):
        chain_of([f"fsl:{path}"], images[0])
    with pytest.raises(ResampleError, match="cut short"):
        read(f"fsl:{makers.save_matrices(path, matrix[:3])}")


def test_fsl_goes_by_pixdim_in_any_unit(rng, tmp_path, pair):
    image = nib.load(pair()[0])
    image.header.set_xyzt_units("micron")
    image.header.set_zooms((2, 3, 4))
    image.header.set_qform(None, 0)
    nib.save(nib.Nifti1Image(np.asarray(image.dataobj), None, image.header), tmp_path / "odd.nii")
    images, matrix = [tmp_path / "odd.nii"] * 2, random_matrix(rng)
    path = makers.save_matrices(tmp_path / "a.mat", matrix)
    check(chain_of([f"fsl:{path}"], *images), by_flirt(matrix, *images))


@pytest.mark.parametrize("sign", [-1, 1])
def test_mcflirt(rng, tmp_path, sign):
    source = makers.random_image(rng, tmp_path / "bold.nii", (6, 5, 4), 11, handedness=sign)
    pushes, world = [random_matrix(rng) for _ in range(11)], nib.load(source).affine
    folder = makers.save_mcflirt(tmp_path / "mc.mat", pushes, source)
    stacked = tmp_path / "all.txt"
    stacked.write_text("\n".join(path.read_text() for path in sorted(folder.iterdir())))
    for argument in (f"fsl:{folder}", folder, f"fsl:{stacked}"):
        chain = chain_of([argument], source, volumes=11)
        for volume, push in enumerate(pushes):
            check(chain, np.linalg.inv(push @ world) @ world, volume)
        with pytest.raises(ResampleError, match=r"10 volumes, but .* matrices for 11"):
            chain_of([argument], source, volumes=10)
    assert len(read(folder).files) == 11
    (folder / "MAT_0010").write_text("1 0 0 0\n")
    with pytest.raises(ResampleError, match="as for MAT_0010, it ends after row 1"):
        read(folder)
    (folder / "MAT_0004").unlink()
    with pytest.raises(ResampleError, match="lacks MAT_0004"):
        read(folder)


@each_handedness
@pytest.mark.parametrize("intent, kind", [(2006, "relative"), (0, "relative"), (0, "absolute")])
def test_fields(rng, tmp_path, pair, signs, intent, kind):
    images, path = pair(3, signs), tmp_path / "warp.nii.gz"
    makers.random_fnirt_field(rng, path, images[1], intent, holds_positions=kind == "absolute")
    argument = path if intent else f"fsl:{path}"
    wanted = by_fnirt(path, *images, defType=kind, intent=2006)
    check(chain_of([argument], *images), wanted)
    check(chain_of([argument], images[0]), wanted)


@each_handedness
def test_coefficients(rng, tmp_path, pair, signs):
    source, reference = pair(3, signs)
    path = makers.random_fnirt_coefficients(rng, tmp_path / "coef.nii.gz", reference)
    # FSL reverses X of a right-handed image as it reads it. fslpy does not for coefficients, so it
    # is given the image that FSL would work on.
    step = -signs[1]
    nib.save(nib.load(reference).slicer[::step], tmp_path / "as_read.nii")
    wanted = by_fnirt(path, source, tmp_path / "as_read.nii")[::step]
    check(chain_of([path], source, reference), wanted)
    with pytest.raises(ResampleError, match="--like"):
        chain_of([path], source)


def test_quadratic_coefficients_and_a_knot_at_every_voxel(rng, tmp_path, pair):
    """fslpy reads neither. Knot k lies at voxel (k - 1) times the spacing, or at k for 1."""
    source, reference = pair(3, (-1, -1))
    path = makers.random_fnirt_coefficients(rng, tmp_path / "c.nii", reference, (3, 2, 1), 2009)
    image, curve = nib.load(path), BSpline.basis_element(np.arange(4) - 1.5, extrapolate=False)
    weights = [
        np.nan_to_num(curve(np.arange(length)[:, None] / step - np.arange(count) + (step > 1)))
        for length, count, step in zip((7, 6, 8), image.shape, (3, 2, 1), strict=False)
    ]
    offsets = np.einsum("xi,yj,zk,ijkc->xyzc", *weights, image.get_fdata())
    start = moved(by_flirt(image.get_sform(), source, reference), all_indices((7, 6, 8)))
    check(
        chain_of([path], source, reference), start + offsets / nib.load(source).header.get_zooms()
    )


@each_handedness
def test_a_chain_stays_in_fsls_millimetres(rng, tmp_path, pair, signs):
    (source, reference), premat = pair(3, signs), random_matrix(rng)
    between = makers.random_image(rng, tmp_path / "highres.nii", (5, 9, 6))
    warp = makers.random_fnirt_field(rng, tmp_path / "warp.nii", reference)
    path = makers.save_matrices(tmp_path / "premat.mat", premat)
    wanted = moved(by_flirt(premat, source, between), by_fnirt(warp, between, reference))
    check(chain_of([warp, f"fsl:{path}"], source), wanted)
    with pytest.raises(ResampleError, match=r"warp\.nii is FSL's and ras:.* is not"):
        chain_of([warp, f"ras:{path}"], source)
