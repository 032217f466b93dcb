"""Each recipe's commands, as the page has them, do what it says."""

import re
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from files import OBLIQUE, levels, load, save
from formats import dicom_support
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from skimage.transform import resize
from support import random_array, run, succeed
from transforms import makers

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text("utf-8")
RECIPES = dict(re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", PAGE, re.M))
SLOPES = np.array([3.0, -2.0, 5.0])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def follow(title, *additions, without=""):
    """Run a recipe. Each addition goes on the end of one of its commands."""
    text = RECIPES[title].replace("\\\n", "")
    assert all(each in text for each in (*additions, without))
    commands = re.findall(r"^    resample (.*)", text.replace(without, ""), re.M)
    for command, addition in zip(commands, additions or [""] * len(commands), strict=True):
        outcome = run(*shlex.split(f"{command} {addition}"), "--force")
        assert outcome.code == 0, outcome.stderr


def grid(*spacing):
    return np.diag([*spacing, 1.0])


def centres(shape, affine):
    """Where each voxel lies. The shape and the result are in X Y Z order."""
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def depths(image, shape, affine):
    """How far each voxel of the image lies inside the outer centres of another grid, in voxels."""
    positions = centres(image.shape, np.linalg.inv(affine) @ image.affine)
    return np.minimum(positions, np.subtract(shape, 1) - positions).min(axis=-1)


def blobs(rng, shape, classes=4):
    return ndimage.gaussian_filter(rng.normal(size=(classes, *shape)), (0, 2, 2, 2)).argmax(0)


def training_case(rng, affine):
    image = save(Path("imagesTr/a_0000.nii.gz"), rng.integers(0, 999, (11, 20, 23), "i2"), affine)
    labels = save(Path("labelsTr/a.nii.gz"), blobs(rng, (11, 20, 23)).astype("u1"), affine)
    return image, labels


def test_every_recipe_is_tried():
    tried = re.findall(r'follow\(\s*"(.*?)"', Path(__file__).read_text("utf-8"))
    assert set(tried) == set(RECIPES)


@pytest.mark.parametrize("thickness", [2.1, 5])
def test_nnunet(rng, thickness):
    """nnU-Net resamples by scikit-image, and gives a voxel the label with the largest share."""
    image, labels = map(load, training_case(rng, grid(0.8, 0.8, thickness)))
    is_thick = thickness > 3 * 0.8
    by_axis = "--method spline,spline,nearest", "--method label,label,nearest"
    follow("A training set as nnU-Net prepares it", *by_axis * is_thick)
    shape = np.rint(np.multiply(image.shape, (thickness, 0.8, 0.8)) / 1.5).astype(int)

    def resized(data, order):
        how = {"mode": "edge", "anti_aliasing": False, "clip": False}
        if not is_thick:
            return resize(data.astype(float), shape, order, **how)
        planes = [resize(plane, shape[1:], order, **how) for plane in data.astype(float)]
        return resize(np.stack(planes), shape, 0, **how)

    expected = resized(image, 3).clip(image.min(), image.max())
    np.testing.assert_allclose(load("ready/images/a_0000.nii.gz"), expected, atol=0.1)
    shares = np.stack([resized(labels == label, 1) for label in range(4)])
    chosen = np.take_along_axis(shares, load("ready/labels/a.nii.gz")[None], 0)[0]
    np.testing.assert_allclose(chosen, shares.max(0), atol=1e-3)


def test_monai(rng):
    """This is MONAI's definition. The tests of other tools run MONAI itself."""
    sources = training_case(rng, grid(-0.83, -0.91, 2.17))
    follow("A training set as MONAI prepares it")
    results = "ready/images/a_0000.nii.gz", "ready/labels/a.nii.gz"
    for source, result, order in zip(sources, results, (1, 0), strict=True):
        turned, steps = nib.as_closest_canonical(nib.load(source)), 1.5 / np.r_[0.83, 0.91, 2.17]
        shape = tuple(np.rint(np.subtract(turned.shape, 1) / steps + 1).astype(int))
        expected = ndimage.affine_transform(
            turned.get_fdata(), steps, output_shape=shape, order=order, mode="nearest"
        )
        np.testing.assert_allclose(load(result).T, expected, atol=0.01)
        np.testing.assert_allclose(nib.load(result).affine, turned.affine @ grid(*steps), atol=1e-5)


def test_predictions_back(rng):
    image, labels = training_case(rng, OBLIQUE)
    prepared = "--orient", "PIR", "--spacing", 0.3, "--crop-or-pad", 96, "--method", "nearest"
    succeed("resize", labels, *prepared, "-o", "predictions/")
    follow("Predictions back on the native grid")
    np.testing.assert_array_equal(nib.load("native/a.nii.gz").affine, nib.load(image).affine)
    assert (load("native/a.nii.gz") == load(labels)).mean() > 0.995


def test_dicom():
    tilted, step = (1, 0, 0, 0, 0.96, -0.28), np.array([0, 0, 2.0])
    affine = dicom_support.affine_of(tilted, step)
    units = centres((40, 30, 12), affine) @ SLOPES
    dicom_support.write_series(
        "dicom",
        np.rint(units.T + 1024).astype("u2"),
        orientation=tilted,
        ImagePositionPatient=lambda z: (dicom_support.ORIGIN + z * step).tolist(),
        RescaleSlope=1,
        RescaleIntercept=-1024,
    )
    follow("DICOM to NIfTI at 1 mm")
    ct = nib.load("ct.nii.gz")
    np.testing.assert_allclose(ct.affine[:3, :3], np.diag([-1, -1, 1]), atol=1e-6)
    depth, expected = depths(ct, units.shape, affine), centres(ct.shape, ct.affine) @ SLOPES
    np.testing.assert_allclose(ct.get_fdata()[depth > 1], expected[depth > 1], atol=1)
    assert (depth > 1).mean() > 0.4 and set(ct.get_fdata()[depth < -1]) == {-1024}


def test_conforming():
    spot = OBLIQUE[:3, :3] @ (14, 20, 5) + OBLIQUE[:3, 3]
    distances = np.linalg.norm(centres((40, 36, 14), OBLIQUE) - spot, axis=-1)
    save(Path("t1.nii.gz"), (3000 * np.exp(-((distances / 4) ** 2))).astype("i2").T, OBLIQUE)
    follow("Conforming a T1")
    result = nib.load("conformed.mgz")
    data, coronal = np.asarray(result.dataobj), [[-1, 0, 0], [0, 0, 1], [0, -1, 0]]
    assert (data.shape, data.dtype) == ((256, 256, 256), np.uint8) and data.max() > 240
    np.testing.assert_allclose(result.affine[:3, :3], coronal, atol=1e-6)
    middle = np.average(np.nonzero(data), axis=1, weights=data[data > 0])
    np.testing.assert_allclose(apply_affine(result.affine, middle), spot, atol=0.1)


def test_an_atlas(rng):
    labels = 10 * blobs(rng, (21, 18, 15)).astype("u1")
    makers.save_nifti("atlas.nii.gz", labels, makers.random_affine(rng, labels.shape))
    makers.random_image(rng, "t1.nii.gz", (17, 19, 14))
    matrix, field = makers.itk_matrix(rng), makers.itk_field(rng)
    makers.save_itk(Path("0GenericAffine.mat"), matrix)
    makers.save_itk(Path("1InverseWarp.nii.gz"), field)
    follow("An atlas to a subject")
    images = sitk.ReadImage("atlas.nii.gz"), sitk.ReadImage("t1.nii.gz")
    chain = makers.itk_chain([matrix.GetInverse(), field])
    expected = sitk.GetArrayFromImage(sitk.Resample(*images, chain, sitk.sitkLabelLinear))
    assert expected.any() and (load("atlas_in_t1.nii.gz") == expected).mean() > 0.999


def test_a_series(rng):
    makers.random_image(rng, "bold.nii.gz", (12, 13, 11), volumes=3)
    makers.random_image(rng, "mni.nii.gz", (36, 40, 36))
    to_mni = makers.itk_chain([makers.itk_field(rng), makers.itk_matrix(rng)])
    coreg, *motions = (makers.itk_matrix(rng, "Euler") for _ in range(4))
    makers.save_itk(Path("to_mni.h5"), to_mni)
    makers.save_itk(Path("coreg.txt"), coreg)
    makers.save_itk_series(Path("motion.txt"), motions)
    follow("A series to a template")
    series, result = sitk.ReadImage("bold.nii.gz"), sitk.ReadImage("bold_mni.nii.gz")
    assert result.GetSpacing()[:3] == pytest.approx((2, 2, 2))
    for volume, motion in enumerate(motions):
        chain = makers.itk_chain([to_mni, coreg, motion])
        expected = sitk.Resample(series[..., volume], result[..., volume], chain)
        np.testing.assert_allclose(
            load("bold_mni.nii.gz")[volume], sitk.GetArrayFromImage(expected), atol=0.01
        )


def test_nan(rng):
    inside = blobs(rng, (12, 14, 16)) > 0
    save(Path("zstat.nii.gz"), np.where(inside, 3, np.nan).astype("f4"), grid(2, 2, 2))
    follow("A map with NaN")
    expected = np.where(np.kron(inside, np.ones((2, 2, 2))), 3, np.nan)
    np.testing.assert_allclose(load("zstat_1mm.nii.gz"), expected, rtol=1e-6)
    follow("A map with NaN", without="--nan ignore")
    assert np.isnan(load("zstat_1mm.nii.gz")).sum() > 1.2 * np.isnan(expected).sum()


def test_probabilities(rng):
    classes = np.moveaxis(np.eye(4, dtype="u1")[blobs(rng, (9, 12, 14))], -1, 0)
    save(Path("tissues.nii.gz"), classes, grid(0.7, 1.8, 3))
    follow("Probabilities")
    result = load("tissues_1mm.nii.gz")
    assert result.min() == 0 and result.max() < 1 + 1e-6 and (abs(result - 0.5) < 0.4).any()
    np.testing.assert_allclose(result.sum(axis=0), 1, atol=1e-6)


def test_counts(rng):
    counts = rng.poisson(3, (13, 21, 25)).astype("u1")
    save(Path("counts.nii.gz"), counts, grid(1.3, 1.3, 2.5))
    follow("Counts")
    result = load("counts_4mm.nii.gz")
    assert result.shape == (8, 7, 8) and result.sum() == pytest.approx(counts.sum(), rel=1e-6)


def test_a_dose():
    dicom_support.write_series("ct", np.zeros((12, 30, 40), "i2"))
    corner = dicom_support.ORIGIN + 1
    affine = grid(-1, -1, 1) @ from_matvec(3 * np.eye(3), corner)
    gray = centres((5, 6, 7), affine) @ SLOPES / 10
    dicom_support.write(
        "dose.dcm",
        np.rint(gray.T * 1000).astype("u4"),
        SOPClassUID="1.2.840.10008.5.1.4.1.1.481.2",
        Modality="RTDOSE",
        ImageOrientationPatient=dicom_support.AXIAL,
        ImagePositionPatient=corner.tolist(),
        PixelSpacing=(3, 3),
        GridFrameOffsetVector=tuple(range(0, 21, 3)),
        DoseGridScaling=0.001,
    )
    follow("A dose on its CT")
    dose = nib.load("dose.nii.gz")
    np.testing.assert_allclose(dose.affine, dicom_support.affine_of(), atol=1e-6)
    depth, expected = depths(dose, gray.shape, affine), centres(dose.shape, dose.affine) @ SLOPES
    np.testing.assert_allclose(dose.get_fdata()[depth > 0], expected[depth > 0] / 10, atol=2e-3)
    assert (depth > 0).mean() > 0.2 and set(dose.get_fdata()[depth < -0.6]) == {0}


def test_small_structures(rng):
    """Each ball lies in a cell of its own, at a random place between the voxels."""
    cells, within = np.divmod(np.indices((72, 72, 72)), 12)
    number = np.ravel_multi_index(cells, (6, 6, 6))
    distances = np.linalg.norm(within - rng.uniform(5, 7, (3, 216))[:, number], axis=0)
    balls = np.where(distances < 7 / 2, number + 1, 0).astype("u1")
    save(Path("nuclei.tif"), balls)
    follow("Small structures")
    stated = re.findall(r"(\d+)%", RECIPES["Small structures"])
    for name, percent in zip(("smooth.tif", "sharper.tif", "blocky.tif"), stated, strict=True):
        kept = 8 * np.bincount(load(name).ravel())[1:] / np.bincount(balls.ravel())[1:]
        assert 100 * np.median(kept) == pytest.approx(int(percent), abs=4)


def test_isotropic():
    stack = random_array((5, 2, 12, 14), "uint16")
    metadata = {"axes": "ZCYX", "spacing": 0.75, "unit": "um"}
    tifffile.imwrite("stack.tif", stack, imagej=True, resolution=(4, 4), metadata=metadata)
    follow("A stack made isotropic")
    with tifffile.TiffFile("isotropic.tif") as file:
        assert (file.imagej_metadata["spacing"], file.pages[0].resolution) == (0.25, (4, 4))
        expected = ndimage.zoom(stack * 1.0, (3, 1, 1, 1), order=1, mode="nearest", grid_mode=True)
        np.testing.assert_allclose(file.asarray(), expected, atol=0.51)


def test_a_slide():
    slide = random_array((520, 600, 3), "uint8")
    description = "Aperio Image Library v12.0.15\n600x520 (256x256) RGB|AppMag = 20|MPP = 0.5"
    tifffile.imwrite("slide.svs", slide, tile=(256, 256), description=description, metadata=None)
    follow("A slide for QuPath")
    with tifffile.TiffFile("slide.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        full, half, quarter = (level.asarray() for level in file.series[0].levels)
        assert file.pages[0].is_tiled and pixels["PhysicalSizeX"] == 0.5
    np.testing.assert_array_equal(full, slide)
    np.testing.assert_allclose(half, slide.reshape(260, 2, 300, 2, 3).mean((1, 3)), atol=0.5)
    assert quarter.shape == (130, 150, 3)


def test_a_folder_of_slices():
    import zarr

    volume = random_array((20, 140, 160), "uint16")
    for z, plane in enumerate(volume):
        save(Path(f"slices/z{z}.tif"), plane)
    follow("A folder of slices for napari")
    full, half = levels("brain.ome.zarr")
    np.testing.assert_array_equal(full, volume)
    np.testing.assert_allclose(half, volume.reshape(20, 70, 2, 80, 2).mean((2, 4)), atol=0.5)
    stored = zarr.open_group("brain.ome.zarr", mode="r").attrs["ome"]["multiscales"][0]["datasets"]
    scales = [level["coordinateTransformations"][0]["scale"] for level in stored]
    assert scales == [[2, 0.5, 0.5], [2, 1, 1]]


def test_low_counts(rng):
    photons = rng.poisson(0.1, (1200, 64)).astype("u1")
    save(Path("photons.tif"), photons)
    follow("Low counts in a pyramid")
    means = [level.mean() for level in levels("photons.ome.zarr")]
    assert len(means) > 1 and means == pytest.approx([photons.mean()] * len(means))
    follow("Low counts in a pyramid", without="--dtype float32")
    assert levels("photons.ome.zarr")[-1].mean() < photons.mean() / 10
