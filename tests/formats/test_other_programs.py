"""Files from other writers come through, and those programs read what we write."""

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from formats.nifti_support import affine, doubled, ramp, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow
from support import FLOATS, INTEGERS, random_array

COLOURS = random_array((19, 21, 3), "uint8")


def twice(source, *options):
    """The input with each pixel doubled in X and Y."""
    return resampled("up3d", source, "--scale", 2, 2, *options, name="out.tif")[0]


def program(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"no {name}")
    subprocess.run([name, *map(str, arguments)], check=True)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, None) for mode in ("L", "LA", "P", "PA", "RGBA", "CMYK", "LAB", "I", "F")),
        *((mode, "tiff_lzw") for mode in ("1", "P", "RGB", "I;16")),
        *(("1", "group3"), ("1", "group4"), ("L", "jpeg"), ("RGB", "packbits")),
    ],
)
def test_pillow(tmp_path, mode, compression):
    Pillow.fromarray(COLOURS).convert(mode).save(tmp_path / "a.tif", compression=compression)
    with Pillow.open(tmp_path / "a.tif") as old, Pillow.open(twice(tmp_path / "a.tif")) as new:
        assert (new.mode, new.getpalette()) == (old.mode, old.getpalette())
        np.testing.assert_array_equal(new, doubled(np.asarray(old), (0, 1)))


@pytest.mark.parametrize("samples", [1, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float32", "float64"])
def test_opencv(tmp_path, dtype, samples):
    cv2 = pytest.importorskip("cv2")
    data = random_array((9, 11, samples), dtype).squeeze()
    assert cv2.imwrite(tmp_path / "a.tif", data)
    for compress in ("none", "deflate", "lzw"):
        output = twice(tmp_path / "a.tif", "--compress", compress)
        np.testing.assert_array_equal(
            cv2.imread(output, cv2.IMREAD_UNCHANGED), doubled(data, (0, 1))
        )


def test_the_untagged_alpha_of_opencv_is_alpha(tmp_path):
    cv2 = pytest.importorskip("cv2")
    cv2.imwrite(tmp_path / "a.tif", np.array([[[0, 0, 200, 254], [9, 9, 9, 0]]] * 2, "uint8"))
    options = ("--size", 1, 1, "--method", "area")
    with Pillow.open(resampled("resize", tmp_path / "a.tif", *options, name="out.tif")[0]) as image:
        assert image.getpixel((0, 0)) == (200, 0, 0, 127)


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (3, {"tile": True, "tile_width": 16, "tile_height": 16, "pyramid": True}),
        (3, {"tile": True, "pyramid": True, "subifd": True, "compression": "deflate"}),
        (3, {"properties": True, "bigtiff": True}),
        (4, {"premultiply": True}),
        (5, {"compression": "lzw"}),
        (1, {"bitdepth": 2}),
        (1, {"bitdepth": 1, "miniswhite": True}),
    ],
    ids=str,
)
def test_libvips(tmp_path, bands, options):
    vips = pytest.importorskip("pyvips")
    data = random_array((40, 50, bands), "uint8")
    image = vips.Image.new_from_array(data, interpretation="srgb" if bands > 1 else "b-w")
    image.tiffsave(str(tmp_path / "a.tif"), **options)
    paths = tmp_path / "a.tif", twice(tmp_path / "a.tif")
    old, new = (vips.Image.new_from_file(str(path)) for path in paths)
    np.testing.assert_array_equal(new.numpy(), doubled(old.numpy(), (0, 1)))
    assert new.xres == pytest.approx(2 * old.xres)


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz", "a.hdr"])
@pytest.mark.parametrize("samples", [1, 3])
def test_simpleitk(tmp_path, name, samples):
    data = random_array((4, 5, 6, samples), "uint16").squeeze()
    image = sitk.GetImageFromArray(data, isVector=samples > 1)
    image.SetSpacing((0.5, 0.25, 2))
    sitk.WriteImage(image, tmp_path / name, useCompression=name != "a.hdr")
    output = "out.tif" if name == "a.tif" else "out.nii.gz"
    new = sitk.ReadImage(resampled("up3d", tmp_path / name, "--scale", 2, name=output)[0])
    np.testing.assert_array_equal(sitk.GetArrayFromImage(new), doubled(data))
    assert new.GetSpacing()[:2] == pytest.approx((0.25, 0.125))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.nii.gz", ("-strides", "3,-1,2")),
        ("b.nii", ("-config", "NIfTIAlwaysUseVer2", "1", "-datatype", "float32be")),
        ("b.img", ()),  # its vox_offset is 352, but its voxels start at 0
    ],
)
def test_from_mrtrix(tmp_path, name, options):
    source = save(
        tmp_path / "a.nii", ramp(5, 6, 7), sform=affine((1, 2, 3), (4, 5, 6), (0.1, 0, 0))
    )
    program("mrconvert", "-quiet", source, tmp_path / name, *options)
    output, _ = resampled("up3d", tmp_path / name, "--scale", 1)
    old, new = nib.load(source), nib.as_closest_canonical(nib.load(output))
    np.testing.assert_array_equal(new.get_fdata(), old.get_fdata())
    np.testing.assert_allclose(new.affine, old.affine, atol=1e-5)


@pytest.mark.parametrize(
    "command",
    [("mrgrid", "-quiet", "{0}", "pad", "-uniform", "0", "{1}"), ("niimath", "{0}", "{1}")],
    ids=lambda command: command[0],
)
def test_our_gzip_through_another_program_and_back(tmp_path, command):
    data = random_array((64, 64, 40), "int16")
    output, _ = resampled("up3d", save(tmp_path / "a.nii", data), "--scale", 2, name="b.nii.gz")
    copy = tmp_path / "copy.nii.gz"
    program(*(part.format(output, copy) for part in command))
    for image in map(nib.load, (copy, resampled("up3d", copy, "--scale", 1)[0])):
        np.testing.assert_array_equal(image.get_fdata(), doubled(data))
        np.testing.assert_allclose(image.affine, affine([0.5] * 3, [-0.25] * 3))


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(2, 40), st.integers(2, 40)),
    dtype=st.sampled_from([*INTEGERS, *FLOATS]),
    colour=st.sampled_from(["ZYX", "ZYXS", "ZSYX"]),
    codec=st.sampled_from([None, "zlib", "lzw", "zstd", "packbits", "lzma"]),
    cut=st.sampled_from([{}, {"rowsperstrip": 3}, {"tile": (16, 32)}]),
    flags=st.fixed_dictionaries({"bigtiff": st.booleans(), "byteorder": st.sampled_from("<>")}),
    predicts=st.booleans(),
)
def test_tifffile(tmp_path, shape, dtype, colour, codec, cut, flags, predicts):
    lengths = dict(zip("ZYXS", (*shape, 3), strict=True))
    data = random_array([lengths[axis] for axis in colour], dtype)
    tifffile.imwrite(
        tmp_path / "a.tif",
        data,
        photometric="rgb" if "S" in colour else "minisblack",
        planarconfig={"ZYXS": "contig", "ZSYX": "separate"}.get(colour),
        compression=codec,
        predictor=predicts and codec in ("zlib", "lzw", "zstd") and "int64" not in dtype,
        metadata={"axes": colour},
        **cut,
        **flags,
    )
    output = twice(tmp_path / "a.tif", "--memory", "1M")
    expected = doubled(data, (colour.index("Y"), colour.index("X")))
    np.testing.assert_array_equal(tifffile.imread(output), expected, strict=True)


@pytest.mark.parametrize("codec", ["jpeg2000", "jpegxl", "webp", "lerc", "png"])
def test_codecs_that_are_only_read(tmp_path, codec):
    tifffile.imwrite(tmp_path / "a.tif", COLOURS, compression=codec, tile=(16, 16))
    with Pillow.open(twice(tmp_path / "a.tif")) as image:
        np.testing.assert_array_equal(image, doubled(tifffile.imread(tmp_path / "a.tif"), (0, 1)))


@pytest.mark.parametrize("how", [{"metadata": None}, {"imagej": True}], ids=["plain", "imagej"])
def test_pages_appended_one_at_a_time(tmp_path, how):
    stack = random_array((5, 6, 7), "uint16")
    for plane in stack:
        tifffile.imwrite(tmp_path / "a.tif", plane, append="force", **how)
    output, warnings = resampled("up3d", tmp_path / "a.tif", "--scale", 2, name="out.tif")
    np.testing.assert_array_equal(tifffile.imread(output), doubled(stack))
    assert not warnings
