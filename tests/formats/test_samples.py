"""Every real file through every command, read back by other programs.

No back end writes headers, so SimpleITK reads only those from the CPU.
"""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.nifti_support import grid_matrix, voxels
from support import fail, succeed


def plain(array):
    """With a colour's samples as a last axis."""
    return np.stack([array[name] for name in array.dtype.names], -1) if array.dtype.names else array


def assert_near(got, expected, name):
    """Equal but for rounding. Sums near float32's largest number may or may not overflow."""
    is_float = got.dtype.kind == "f"
    rtol = max(1e-5, np.finfo(got.dtype).eps) if is_float else 0
    got, expected = (np.clip(array.astype(float), -1e30, 1e30) for array in (got, expected))
    largest = np.abs(expected[np.abs(expected) < 1e30]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol, 1e-5 * largest if is_float else 1, err_msg=name)


@pytest.fixture
def through(device, tmp_path):
    """Run a command on the device. A GPU's output must match the CPU's."""

    def run(source, command, extension, load):
        def on(device):
            output = tmp_path / f"{device}{extension}"
            options = (*command[1:], "-o", output, "--force", "--device", device)
            record = succeed(command[0], source, *options)
            assert record["device"].startswith(device)
            return output, record["method"]

        output, method = on(device)
        if device != "cpu":
            got, expected = plain(load(output)), plain(load(on("cpu")[0]))
            if method in ("nearest", "label"):
                assert got.tobytes() == expected.tobytes(), source
            else:
                assert_near(got, expected, source.name)
        return output, method

    return run


def halved(array, axes):
    """Linear halving, of the outputs from 1 on whose four taps all lie within the array."""
    for axis in axes:
        rows = np.moveaxis(array, axis, 0).astype(float)
        rows = (rows[1:-3:2] + 3 * rows[2:-2:2] + 3 * rows[3:-1:2] + rows[4::2]) / 8
        array = np.moveaxis(rows, 0, axis)
    return array


def interpolated(array, axes):
    """Linear doubling, of every other output from 1 on: those a quarter past an input."""
    for axis in axes:
        rows = np.moveaxis(array, axis, 0).astype(float)
        array = np.moveaxis(0.75 * rows[:-1] + 0.25 * rows[1:], 0, axis)
    return array


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        (("up3d", "--scale", 2, 1), (0.5, 1, 1)),
        (("upfirdn", "--filter", "linear", "--down", 2), (2, 2, 1)),
        (("resize", "--scale", 0.5, 0.5), (2, 2, 1)),
    ],
    ids=["up3d", "upfirdn", "resize"],
)
def test_nifti_files_change_only_their_grid(samples, device, through, command, steps):
    sources = [path for path in sorted((samples / "nifti").iterdir()) if "cifti" not in path.name]
    assert sources
    for source in sources:
        output, method = through(source, command, ".nii", voxels)
        old, new = nib.load(source), nib.load(output)
        assert new.shape == (*np.floor_divide(old.shape[:2], steps[:2]), *old.shape[2:]), source
        assert new.get_data_dtype() == old.get_data_dtype().newbyteorder("="), source
        assert (new.dataobj.slope, new.dataobj.inter) == (old.dataobj.slope, old.dataobj.inter)
        assert new.header.extensions == old.header.extensions, source
        for form in ("get_qform", "get_sform"):
            (before, code), (after, new_code) = (getattr(i, form)(coded=True) for i in (old, new))
            assert new_code == code, source
            assert not code or np.allclose(after, before @ grid_matrix(steps), atol=1e-4), source
        middle = (..., old.shape[-1] // 2) if old.ndim > 2 else ...
        before, after = (plain(voxels(path)[middle]) for path in (source, output))
        if method == "nearest":
            np.testing.assert_array_equal(after, before.repeat(2, 0), source.name)
        elif method == "label":
            assert np.isin(after, before).all(), source
        else:
            expected = halved(before, (0, 1))
            assert_near(after[1:, 1:][: len(expected), : expected.shape[1]], expected, source.name)
        if device == "cpu" and not isinstance(old.header, nib.Nifti2Header):
            before, after = itk_header(source), itk_header(output)
            spacing = np.multiply(before.GetSpacing()[:2], steps[:2])
            assert np.allclose(after.GetSpacing()[:2], spacing), source


def itk_header(path):
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def test_cifti_is_refused_by_name(samples, tmp_path):
    (source,) = (samples / "nifti").glob("cifti*")
    assert "a CIFTI file" in fail("up3d", source, "--scale", 2, "-o", tmp_path / "out.nii")


def itk_size(path):
    import SimpleITK as sitk

    try:
        return sitk.ReadImage(str(path)).GetSize()[:2]
    except RuntimeError:
        return None


@pytest.mark.parametrize(
    ("command", "letters"),
    [
        (("up3d", "--scale", 2), "QZYX"),
        (("upfirdn", "--filter", "1,3,3,1", "--up", 2), "YX"),
        (("resize", "--scale", 2), "QZYX"),
    ],
    ids=["up3d", "upfirdn", "resize"],
)
def test_tiff_files_change_only_their_grid(samples, device, through, command, letters):
    sources = sorted((samples / "tiff").glob("*.tif"))
    assert sources
    for source in sources:
        output, method = through(source, command, ".tif", tifffile.imread)
        with tifffile.TiffFile(source) as before, tifffile.TiffFile(output) as after:
            for flag in ("is_imagej", "is_ome", "is_shaped", "is_geotiff"):
                assert getattr(after, flag) == getattr(before, flag), source
            old, new = before.series[0], after.series[0]
            assert (new.axes, new.dtype) == (old.axes, old.dtype), source
            assert meaning(new.keyframe) == meaning(old.keyframe), source
            check_doubling(old, new, letters, method, source.name)
        if device == "cpu" and (size := itk_size(source)):
            assert itk_size(output) == (2 * size[0], 2 * size[1]), source


def meaning(page):
    """The tags that say what samples stand for. A lone sample has no planar configuration."""
    is_decoded_to_rgb = page.photometric == tifffile.PHOTOMETRIC.YCBCR
    return (
        tifffile.PHOTOMETRIC.RGB if is_decoded_to_rgb else page.photometric,
        page.samplesperpixel > 1 and page.planarconfig,
        page.bitspersample,
        [alpha for alpha in page.extrasamples if alpha != tifffile.EXTRASAMPLE.UNSPECIFIED],
        page.iccprofile,
        page.tags.valueof("Orientation"),
    )


def check_doubling(old, new, letters, method, name):
    axes = [axis for axis, letter in enumerate(old.axes) if letter in letters]
    before, after = old.asarray(), new.asarray()
    assert after.shape == tuple(n * (1 + (i in axes)) for i, n in enumerate(old.shape)), name
    if method == "nearest":
        for axis in axes:
            before = before.repeat(2, axis)
        np.testing.assert_array_equal(after, before, name)
    elif method == "label":
        assert np.isin(after, before).all(), name
    else:
        after = after[tuple(np.s_[1:-1:2] if i in axes else np.s_[:] for i in range(old.ndim))]
        expected = interpolated(before, axes)
        if "GDAL_NODATA" in old.keyframe.tags:
            nodata = before.dtype.type(float(old.keyframe.tags["GDAL_NODATA"].value))
            expected[interpolated(before == nodata, axes) > 0] = nodata
        if old.keyframe.extrasamples == (tifffile.EXTRASAMPLE.UNASSALPHA,):
            weighted = interpolated(before[..., :-1] * before[..., -1:].astype(float), axes)
            expected[..., :-1] = weighted / np.maximum(expected[..., -1:], 1e-9)
        assert_near(after, expected, name)
