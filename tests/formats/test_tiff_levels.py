"""Reading a TIFF's levels and layout, and writing a pyramid."""

import tracemalloc

import nibabel as nib
import numpy as np
import ome_types
import pytest
import tifffile
from files import load, save
from formats.test_tiff_maps import tag, write_map
from formats.test_tiff_parts import map_matrix
from formats.tiff_support import imagej_header, write_pages
from support import fail, random_array, succeed

from resample_cli.formats.tiff import plan

GREY = {"photometric": "minisblack"}


def at_level(source, level, *options, name="level.tif"):
    output = source.with_name(name)
    return succeed("convert", source, "--input-level", level, *options, "-o", output, "--force")


def levels_of(path):
    with tifffile.TiffFile(path) as file:
        assert len(file.series) == 1
        return [level.asarray() for level in file.series[0].levels]


def halved(data):
    """The mean of each 2x2 block of the last two axes. An odd row or column stands alone."""
    even = np.pad(data, [(0, 0)] * (data.ndim - 2) + [(0, n % 2) for n in data.shape[-2:]], "edge")
    return sum(even[..., y::2, x::2] / 4 for y in (0, 1) for x in (0, 1))


@pytest.mark.parametrize("slices", [3, 12])
def test_subifds_are_levels_with_their_own_voxel_size(tmp_path, slices):
    data, source = random_array((slices, 2, 67, 45), "uint16"), tmp_path / "in.ome.tif"
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3}
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["a", "b"]}, **sizes}
    with tifffile.TiffWriter(source) as file:
        file.write(data, subifds=2, tile=(32, 16), metadata=metadata, **GREY)
        file.write(data[..., ::2, ::2], subfiletype=1, compression="zlib", **GREY)
        file.write(data[..., :-3:8, :-5:8], subfiletype=1, **GREY)
    info = succeed("info", source)
    assert info["levels"] == [[45, 67, slices], [23, 34, slices], [5, 8, slices]]
    assert (info["chunks"], info["series"], info["warnings"]) == ([16, 32, 1], None, [])
    record = at_level(source, 1, "--channel", "b")
    np.testing.assert_array_equal(load(record["output"]), data[:, 1, ::2, ::2])
    assert (record["spacing"], record["warnings"]) == ([1, 0.5, 3], [])
    coarse = nib.load(at_level(source, 2, name="level.nii")["output"])
    np.testing.assert_allclose(coarse.affine[:3], [[4, 0, 0, 2], [0, 2, 0, 1], [0, 0, 3, 1.5]])
    assert "3 levels" in fail("info", source, "--input-level", 3)


def test_an_overview_spans_the_whole_map(tmp_path):
    source = write_map(tmp_path / "in.tif", np.ones((21, 41), "uint8"), nodata="7")
    overview = random_array((11, 21), "uint8")
    how = {"append": "force", "metadata": None}
    tifffile.imwrite(source, np.ones((21, 41), bool), subfiletype=4, photometric=4, **how)
    tifffile.imwrite(source, overview, subfiletype=1, **how)
    record = at_level(source, 1, "--series", 0, "--crop", "1:", ":")
    np.testing.assert_array_equal(load(record["output"]), overview[:, 1:])
    expected = [[410 / 21, 0, 500 + 410 / 21], [0, -210 / 11, 900]]
    np.testing.assert_allclose(map_matrix(record), expected)
    assert tag(record, 42113) == "7"


def test_tags_that_count_pixels_follow_a_level(tmp_path):
    source = write_pages(
        tmp_path / "in.tif",
        [np.ones((8, 12), "uint8")],
        imagej_header(unit="um", xorigin=6),
        extratags=[(33922, "d", 6, (10, 4, 0, 70, 80, 0))],
    )
    tifffile.imwrite(source, np.ones((4, 6), "uint8"), subfiletype=1, append="force", metadata=None)
    record = at_level(source, 1)
    assert "xorigin=3.0" in tag(record, 270) and tag(record, 33922) == (5, 2, 0, 70, 80, 0)


def test_real_pyramids(samples, tmp_path):
    for name in ("geo_cog_pyramid.tif", "ome_pyramid_subifd.ome.tif"):
        source, output = samples / "tiff" / name, tmp_path / name
        with tifffile.TiffFile(source) as file:
            expected = [level.asarray() for level in file.series[0].levels]
        assert len(succeed("info", source)["levels"]) == len(expected) > 1
        succeed("convert", source, "--input-level", len(expected) - 1, "-o", output)
        np.testing.assert_array_equal(load(output), expected[-1])


def test_strips_and_series_are_reported(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "in.ome.tif") as file:
        file.write(np.ones((5, 20, 30), "uint8"), rowsperstrip=4, metadata={"axes": "ZYX"})
        file.write(np.ones((7, 9), "uint8"))
    info = succeed("info", source)
    assert (info["chunks"], info["levels"]) == ([30, 4, 1], None)
    assert info["series"] == [[30, 20, 5], [9, 7]]
    assert "only level 0" in fail("info", source, "--input-level", 1)


def test_what_is_no_level_or_no_image_does_not_stop_a_report(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "in.tif") as file:
        file.write(np.ones((7, 9), "uint8"))
        file.write(np.arange(5.0))
    assert succeed("info", source)["series"] == [[9, 7], [5, 1]]
    write_pages(source, [np.ones((7, 9), "uint8")], extratags=[(65000, "I", 1, 1 << 20)])
    stale = source.read_bytes().replace((65000).to_bytes(2, "little"), (330).to_bytes(2, "little"))
    source.write_bytes(stale)
    assert succeed("info", source)["levels"] is None


def test_a_pyramid_halves_only_x_and_y(tmp_path, device):
    data, source = random_array((2, 9, 2, 31, 530), "float32"), tmp_path / "in.tif"
    entries = {"axes": "TZCYX", "unit": "um", "spacing": 0.1, "Labels": ["a", "b"] * 18}
    tifffile.imwrite(source, data, imagej=True, resolution=(2, 1), metadata=entries)
    command = "pyramid", source, "-o", tmp_path / "out.ome.tif", "--device", device
    assert succeed(*command, "--dry-run")["levels"] == [[530, 31, 9], [265, 16, 9], [133, 8, 9]]
    record = succeed(*command)
    found = levels_of(record["output"])
    assert len(found) == 3 and record["warnings"] == []
    for number, level in enumerate(found):
        np.testing.assert_allclose(level, data, atol=1e-6)
        own = at_level(tmp_path / "out.ome.tif", number)
        np.testing.assert_array_equal(load(own["output"]), level)
        assert own["spacing"] == [0.5 * 2**number, 2**number, 0.1]
        data = halved(data)
    pixels = ome_types.from_xml(tifffile.tiffcomment(record["output"])).images[0].pixels
    assert ([c.name for c in pixels.channels], pixels.physical_size_x) == (["a", "b"], 0.5)
    with tifffile.TiffFile(record["output"]) as file:
        assert [len(page.subifds) for page in file.pages] == [2] * 36
        pages = [file.pages[35], *file.pages[35].pages]
        assert [(p.subfiletype, p.is_tiled, p.compression) for p in pages] == [
            (int(level > 0), True, 8) for level in range(3)
        ]
        assert [page.resolution[0] for page in pages] == [20000, 10000, 5000]


@pytest.mark.parametrize(
    ("planar", "compress"),
    [("contig", "none"), ("contig", "lzw"), ("separate", "deflate"), ("separate", "zstd")],
)
def test_colour_stays_colour_whatever_the_budget(tmp_path, planar, compress):
    data, axis = random_array((3, 300, 520), "uint8"), 0 if planar == "separate" else -1
    how = {"photometric": "rgb", "planarconfig": planar, "metadata": None}
    tifffile.imwrite(source := tmp_path / "in.tif", np.moveaxis(data, 0, axis), **how)
    outputs = [tmp_path / "a.ome.tif", tmp_path / "b.ome.tif"]
    for output, memory in zip(outputs, ("1G", "256K"), strict=True):
        succeed("pyramid", source, "-o", output, "--memory", memory, "--compress", compress)
    first, second = ([np.moveaxis(each, axis, 0) for each in levels_of(path)] for path in outputs)
    np.testing.assert_equal(first, second)
    np.testing.assert_array_equal(first[0], data)
    np.testing.assert_array_equal(first[2], np.rint(halved(np.rint(halved(data)))))
    assert tag({"output": outputs[1]}, 262) == 2


@pytest.mark.parametrize("dtype", ["bool", "int32"])
def test_labels_and_a_lone_level_are_tiled_too(tmp_path, dtype):
    small = random_array((10, 15), "uint8").astype(dtype) & np.ones((), dtype)
    source = save(tmp_path / "in.tif", small.repeat(2, 0).repeat(2, 1))
    command = "pyramid", source, "--labels", "-o", tmp_path / "out.ome.tif", "--force"
    assert tag(succeed(*command), 322) == 32
    np.testing.assert_array_equal(levels_of(succeed(*command, "--levels", 2)["output"])[1], small)
    assert "6 levels" in fail(*command, "--levels", 7)


def test_a_pyramid_that_might_pass_the_limit_is_bigtiff(tmp_path, monkeypatch):
    source = save(tmp_path / "in.nii", data := random_array((2, 40, 300), "float32"))
    for limit, is_big in ((2**32, False), (150_000, True)):
        monkeypatch.setattr(plan, "CLASSIC_BYTES", limit)
        output = succeed("pyramid", source, "-o", tmp_path / "out.ome.tif", "--force")["output"]
        with tifffile.TiffFile(output) as file:
            assert file.is_bigtiff == is_big
        np.testing.assert_allclose(levels_of(output)[1], halved(data), atol=1e-6)


def test_a_wide_slide_takes_less_memory_than_one_row_of_tiles(tmp_path):
    shape, source = (256, 64 * 1024), tmp_path / "in.tif"
    tiles = (np.full((256, 256), 9, "uint8") for _ in range(256))
    tifffile.imwrite(source, tiles, shape=shape, dtype="uint8", tile=(256, 256), compression="zlib")
    command = "pyramid", source, "-o", tmp_path / "out.ome.tif", "--memory", "4M", "--force"
    succeed(*command, "--crop", ":600", ":", "--device", "cpu")
    tracemalloc.start()
    try:
        record = succeed(*command, "--device", "cpu")
        assert tracemalloc.get_traced_memory()[1] < shape[0] * shape[1] * 3 // 4
    finally:
        tracemalloc.stop()
    assert tifffile.imread(record["output"], level=8).tolist() == [[9] * 256]
