"""Axes, colour and sample types, through the command line."""

import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow
from support import FLOATS, INTEGERS, fail, random_array, run, succeed

PHOTOMETRIC = tifffile.PHOTOMETRIC
COMMANDS = [
    ("up3d", "--scale", "2"),
    ("upfirdn", "--filter", "1,3,3,1", "--up", "2"),
    ("resize", "--scale", "2"),
]


def doubled(data, axes):
    for axis, letter in enumerate(axes):
        data = data.repeat(2, axis) if letter in "ZYX" else data
    return data


@pytest.fixture
def through(tmp_path):
    """Write `data` as told, double it, and give the output's series with the warnings."""
    files = []

    def resample(data, *arguments, command=COMMANDS[0], **how):
        source, target = tmp_path / "in.tif", tmp_path / f"out{len(files)}.tif"
        tifffile.imwrite(source, data, **how)
        record = succeed(command[0], source, *command[1:], *arguments, "-o", target)
        files.append(tifffile.TiffFile(target))
        return files[-1].series[0], " ".join(record["warnings"])

    yield resample
    for file in files:
        file.close()


@pytest.mark.parametrize("slices", [3, 4])
@pytest.mark.parametrize("how", [{}, {"metadata": None}], ids=["shaped", "plain"])
def test_a_few_grey_slices_stay_grey(through, slices, how):
    data = random_array((slices, 2, 2), "uint8")
    command = ("up3d", "--scale", "2", "2")
    series, _ = through(data, command=command, photometric="minisblack", **how)
    assert (series.keyframe.photometric, series.keyframe.samplesperpixel) == (1, 1)
    np.testing.assert_array_equal(series.asarray(), doubled(data, "-YX"))


def test_slices_that_tifffile_marked_as_colours_are_pointed_out(through):
    data = random_array((3, 6, 7), "float32")
    how = {"photometric": "rgb", "planarconfig": "separate"}  # its default for such a shape
    assert "--axes ZYX" in through(data, **how)[1]
    assert through(data, metadata={"axes": "SYX"}, **how)[1] == ""
    assert through(data, "--axes", "ZYX", **how)[1] == ""


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "complex64"])
@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_every_type_is_kept(through, dtype, compress):
    data = random_array((2, 5, 6), dtype)
    series, warnings = through(data, "--compress", compress)
    assert (series.dtype, warnings) == (dtype, "")
    np.testing.assert_array_equal(series.asarray(), doubled(data, "ZYX"))


@pytest.mark.parametrize(
    ("stored", "asked", "code"),
    [
        (None, [], 1),
        ("lzw", [], 5),
        ("zstd", [], 50000),
        ("packbits", [], 8),
        ("zlib", ["--compress", "none"], 1),
        (None, ["--compress", "lzw"], 5),
    ],
)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_compression_follows_the_input_or_the_option(through, stored, asked, code, dtype):
    data = random_array((9, 11), dtype)
    series, _ = through(data, *asked, compression=stored)
    assert series.keyframe.compression == code
    with Pillow.open(series.parent.filehandle.path) as image:
        np.testing.assert_array_equal(np.asarray(image), doubled(data, "YX"))


@pytest.mark.parametrize(
    ("shape", "how", "axes", "written"),
    [
        ((5, 6, 7), {}, "ZYX", "ZYX"),
        ((5, 6, 7), {}, "TYX", "TYX"),
        ((5, 6, 7), {"metadata": None}, "CYX", "CYX"),
        ((5, 6, 7), {"metadata": None}, "ZYX", "ZYX"),
        ((5, 6, 7), {"imagej": True}, "ZYX", "ZYX"),
        ((5, 6, 7), {"ome": True, "metadata": {"axes": "CYX"}}, "zyx", "ZYX"),
        ((3, 6, 7), {"photometric": "rgb", "planarconfig": "separate"}, "ZYX", "ZYX"),
        ((3, 6, 7), {"photometric": "minisblack"}, "SYX", "SYX"),
        ((6, 7, 3), {"photometric": "rgb"}, "YXZ", "ZYX"),
        ((6, 7, 2), {}, "YXC", "YXC"),
        ((2, 5, 6, 7), {}, "ZCYX", "ZCYX"),
        ((2, 5, 6, 7), {"imagej": True}, "CZYX", "ZCYX"),
    ],
)
def test_axes_are_relabelled(through, shape, how, axes, written):
    data = random_array(shape, "uint8")
    series, _ = through(data, "--axes", axes, **how)
    axes = axes.upper()
    assert series.axes == written
    assert (series.keyframe.photometric == PHOTOMETRIC.RGB) == ("S" in axes)
    expected = doubled(data, axes).transpose([axes.index(axis) for axis in written])
    np.testing.assert_array_equal(series.asarray(), expected)


@pytest.mark.parametrize("axes", ["YX", "TZYX", "ZZX", "KYX", "TZC"])
def test_wrong_axes_are_refused(tmp_path, axes):
    tifffile.imwrite(tmp_path / "in.tif", np.zeros((5, 6, 7), "uint8"))
    outcome = run("up3d", tmp_path / "in.tif", "--scale", "2", "--axes", axes)
    assert outcome.code in (1, 2)
    assert "--axes" in outcome.stderr


def test_unnamed_axes_are_guessed_aloud_and_not_passed_on(through):
    data = random_array((2, 5, 6, 7), "uint8")
    series, warnings = through(data)
    assert (series.axes, "--axes" in warnings) == ("QQYX", True)
    np.testing.assert_array_equal(series.asarray(), doubled(data, "-ZYX"))


@pytest.mark.parametrize(("shape", "axes"), [((5, 6, 7, 1), "ZYX-"), ((1, 5, 6, 7), "-ZYX")])
def test_axes_of_length_one_stay(through, shape, axes):
    data = random_array(shape, "uint8")
    np.testing.assert_array_equal(through(data)[0].asarray(), doubled(data, axes))


def test_a_stack_one_pixel_wide_reads_back(through):
    data = random_array((5, 8, 2), "uint8")
    command = ("up3d", "--size", "1", "8", "5")
    series, _ = through(data, command=command, imagej=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(series.asarray(), data[..., :1])


@pytest.mark.parametrize(("name", "output"), [("a.btf", ".tif"), ("a.OME.BTF", ".ome.tif")])
def test_the_bigtiff_extension_is_read(tmp_path, name, output):
    data = random_array((5, 6), "uint8")
    tifffile.imwrite(tmp_path / name, data, bigtiff=True)
    succeed("up3d", tmp_path / name, "--scale", "2")
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / f"a_up3d{output}"), doubled(data, "YX")
    )


def test_several_series(tmp_path):
    planes = random_array((3, 4, 5), "uint8")
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        for plane in planes:
            file.write(plane)
    command = ("up3d", tmp_path / "in.tif", "--scale", "1", "--force", "-o", tmp_path / "out.tif")
    for arguments, expected in [
        ([], planes[0]),
        (["--series", 2], planes[2]),
        (["--axes", "ZYX"], planes),
    ]:
        warnings = succeed(*command, *arguments)["warnings"]
        assert ["--series" in warning for warning in warnings] == ([] if arguments else [True])
        np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), expected)
    assert "0 to 2" in fail(*command, "--series", 3)


def test_one_odd_page_in_a_long_stack_is_not_taken_for_a_slice(tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        for index in range(12):
            file.write(np.full((4, 5), index, "uint16" if index == 4 else "uint8"), metadata=None)
    record = succeed("up3d", tmp_path / "in.tif", "--scale", "1")
    assert "--series" in record["warnings"][0]
    assert list(tifffile.imread(record["output"])[:, 0, 0]) == [0, 1, 2, 3, *range(5, 12)]


@pytest.mark.parametrize(("alpha", "red"), [("unassalpha", 200), ("assocalpha", 100)])
def test_a_clear_pixel_lends_no_colour(through, alpha, red):
    data = np.array([[[200, 0, 0, 254], [0, 0, 0, 0]]] * 2, "uint8")
    command = ("resize", "--size", "1", "1", "--method", "area")
    series, _ = through(data, command=command, photometric="rgb", extrasamples=[alpha])
    assert series.asarray().ravel().tolist() == [red, 0, 0, 127]
    assert series.keyframe.extrasamples == (tifffile.EXTRASAMPLE[alpha.upper()],)


@pytest.mark.parametrize(
    ("photometric", "samples"), [("miniswhite", 1), ("separated", 4), ("minisblack", 5)]
)
def test_the_meaning_of_samples_is_kept(through, photometric, samples):
    data = random_array((6, 7, samples), "uint8").squeeze()
    planar = {"planarconfig": "contig"} if samples > 1 else {}
    series, _ = through(data, photometric=photometric, **planar)
    assert series.keyframe.photometric.name.lower() == photometric
    np.testing.assert_array_equal(series.asarray(), doubled(data, "YX"))


def test_jpeg_becomes_lossless_rgb(through, tmp_path):
    series, _ = through(random_array((32, 32, 3), "uint8"), photometric="rgb", compression="jpeg")
    assert (series.keyframe.photometric, series.keyframe.compression) == (PHOTOMETRIC.RGB, 8)
    np.testing.assert_array_equal(
        series.asarray(), doubled(tifffile.imread(tmp_path / "in.tif"), "YX")
    )


def test_a_palette_means_labels(through):
    data = np.array([[0, 200], [200, 0]], "uint8")
    colormap = random_array((3, 256), "uint16")
    series, _ = through(data, command=COMMANDS[2], colormap=colormap)
    assert set(series.asarray().ravel()) == {0, 200}
    np.testing.assert_array_equal(series.keyframe.colormap, colormap)
    wide, _ = through(data, "--dtype", "uint16", colormap=colormap)
    assert wide.keyframe.colormap.shape == (3, 65536)
    np.testing.assert_array_equal(wide.keyframe.colormap[:, :256], colormap)
    real, warnings = through(data, "--dtype", "float32", colormap=colormap)
    assert (real.keyframe.photometric, "palette" in warnings) == (PHOTOMETRIC.MINISBLACK, True)


@pytest.mark.parametrize("imagej", [False, True], ids=["grey ramp", "imagej"])
def test_a_palette_for_display_does_not(through, imagej):
    colormap = np.tile(np.arange(256, dtype="uint16") * 257, (3, 1))
    colormap[0] *= not imagej
    data = np.array([[0, 200], [0, 200]], "uint8")
    command = (*COMMANDS[2], "--method", "linear")
    explicit, _ = through(data, command=command, colormap=colormap, imagej=imagej)
    default, _ = through(data, command=COMMANDS[2], colormap=colormap, imagej=imagej)
    assert default.asarray()[0].tolist() == explicit.asarray()[0].tolist() == [0, 50, 150, 200]
    np.testing.assert_array_equal(default.keyframe.colormap, colormap)


def test_one_bit_stays_one_bit(through):
    data = random_array((9, 11), "uint8") > 127
    series, _ = through(data)
    assert (series.keyframe.bitspersample, series.keyframe.photometric) == (1, 0)
    np.testing.assert_array_equal(series.asarray(), doubled(data, "YX"))
    np.testing.assert_array_equal(
        through(data, "--dtype", "uint8")[0].asarray(), doubled(data, "YX")
    )


@pytest.mark.parametrize("bits", [2, 4, 12])
def test_packed_samples_keep_their_depth_and_saturate(through, tmp_path, bits):
    top, row = 2**bits - 1, "0" * 3 * bits + "1" * 4 * bits
    row += "0" * (-len(row) % 8)
    packed = np.frombuffer(int(row, 2).to_bytes(len(row) // 8) * 3, "uint8").reshape(3, -1)
    source = tmp_path / "packed.tif"
    tifffile.imwrite(source, packed, metadata=None)
    with tifffile.TiffFile(source, mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(7)
        file.pages[0].tags["BitsPerSample"].overwrite(bits)
    command = ("resize", source, "--scale", "2", "--method", "lanczos", "--force")
    wide = tifffile.imread(succeed(*command, "--dtype", "uint16")["output"])
    with tifffile.TiffFile(succeed(*command)["output"]) as file:
        assert file.pages[0].bitspersample == bits
        np.testing.assert_array_equal(file.asarray(), np.minimum(wide, top))
    assert (wide[0, 0], wide[0, -1], wide.max() > top) == (0, top, bits > 2)
