"""Files of one slice each, as one volume."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from support import fail, random_array, succeed

from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.formats.base import ReadOptions
from resample_cli.formats.stack import open_stack
from resample_cli.formats.tiff import directories


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "slices").mkdir()
    return tmp_path / "slices"


def write_slices(folder, volume, numbers=None, **how):
    paths = [folder / f"s{number}.tif" for number in numbers or range(1, len(volume) + 1)]
    for path, plane in zip(paths, volume, strict=True):
        tifffile.imwrite(path, plane, **how)
    return [str(path) for path in paths]


def open_files():
    return len(list(Path("/dev/fd").iterdir()))


def command(folder, *arguments):
    return "up3d", folder, "--stack", "--scale", "1", *arguments, "-o", folder.parent / "out.tif"


@pytest.mark.parametrize(
    ("shape", "how", "axes"),
    [
        ((12, 5, 6), {}, "ZYX"),
        ((3, 5, 6), {"metadata": None}, "IYX"),
        ((12, 5, 6, 3), {"photometric": "rgb", "compression": "lzw"}, "ZYXS"),
        ((12, 2, 5, 6), {"imagej": True, "metadata": {"axes": "CYX"}}, "ZCYX"),
        ((12, 5, 6), {"ome": True}, "ZYX"),
    ],
)
def test_slices_are_stacked_in_natural_order(folder, shape, how, axes):
    volume = random_array(shape, "uint8")
    write_slices(folder, volume, **how)
    record = succeed(*command(folder))
    assert record["warnings"] == []
    with tifffile.TiffFile(record["output"]) as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray(), volume)


def test_gaps_are_reported(folder):
    write_slices(folder, np.zeros((4, 5, 6), "uint8"), [1, 3, 4, 10])
    (warning,) = succeed(*command(folder))["warnings"]
    assert "missing: 2, 5 to 9" in warning


@pytest.mark.parametrize("numbers", [["1_c1", "1_c2", "2_c1", "2_c2"], [-2, -1, 0, 1]])
def test_names_that_do_not_simply_count_are_reported(folder, numbers):
    write_slices(folder, np.zeros((4, 5, 6), "uint8"), numbers)
    (warning,) = succeed(*command(folder))["warnings"]
    assert "one number" in warning


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (np.zeros((5, 7), "uint8"), "7x5"),
        (np.zeros((5, 6), "uint16"), "uint16"),
        (np.zeros((5, 6, 3), "uint8"), "S=3"),
        (np.zeros((2, 5, 6), "uint8"), "itself a stack"),
        (None, "empty"),
    ],
)
def test_a_slice_that_does_not_belong_is_named(folder, odd, cause):
    write_slices(folder, np.zeros((4, 5, 6), "uint8"))
    (folder / "s3.tif").write_bytes(b"")
    if odd is not None:
        tifffile.imwrite(folder / "s3.tif", odd)
    message = fail(*command(folder))
    assert "s3.tif" in message
    assert cause in message
    assert not (folder.parent / "out.tif").exists()


PALETTES = [{"colormap": random_array((3, 256), "uint16", seed)} for seed in (0, 1)]


@pytest.mark.parametrize(("usual", "odd"), [PALETTES, ({}, {"photometric": "miniswhite"})])
def test_a_slice_of_other_colours_is_named(folder, usual, odd):
    volume = np.zeros((4, 5, 6), "uint8")
    write_slices(folder, volume, **usual)
    succeed(*command(folder))
    tifffile.imwrite(folder / "s3.tif", volume[0], **odd)
    assert "s3.tif': its palette or colour model" in fail(*command(folder, "--force"))


def test_the_slice_distance_is_asked_for_and_taken(folder):
    how = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
    write_slices(folder, np.zeros((4, 5, 6), "uint8"), **how)
    assert "--input-spacing" in succeed(*command(folder))["warnings"][0]
    record = succeed(*command(folder, "--force", "--input-spacing", "0.25", "0.25", "3"))
    with tifffile.TiffFile(record["output"]) as file:
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (3, "um")


def test_axes_name_the_pages_of_each_slice(folder):
    volume = random_array((4, 2, 5, 6), "uint8")
    write_slices(folder, volume)
    with tifffile.TiffFile(succeed(*command(folder, "--axes", "ZCYX"))["output"]) as file:
        assert file.series[0].axes == "CZYX"
        np.testing.assert_array_equal(file.asarray(), volume.swapaxes(0, 1))


def test_slices_may_be_nifti(folder):
    volume = random_array((4, 5, 6), "int16")
    for z, plane in enumerate(volume):
        nibabel.save(nibabel.Nifti1Image(plane.T, np.eye(4)), folder / f"s{z}.nii.gz")
    output = succeed("up3d", folder, "--stack", "--scale", "1", "-o", folder.parent / "o.nii")[
        "output"
    ]
    np.testing.assert_array_equal(np.asarray(nibabel.load(output).dataobj).T, volume)


@pytest.mark.parametrize("threads", [1, 3])
def test_bands_of_many_slices_hold_few_files_open(folder, threads):
    volume = random_array((100, 6, 5), "uint8")
    paths = write_slices(folder, volume, compression="zlib", rowsperstrip=4)
    out = np.empty((100, 2, 5, 1), "uint8")
    before = open_files()
    with (
        ThreadPoolExecutor(threads) as pool,
        closing(open_stack(paths, ReadOptions(), pytest.fail)) as reader,
    ):
        for box in boxes.cut(boxes.whole(reader.image.shape), out.shape):
            reader.read(box, out, Resources(pool, threads, 1 << 20))
            np.testing.assert_array_equal(out[..., 0], volume[boxes.slices(box[:3])])
            assert open_files() - before < 40
    assert sorted(map(str, reader.files)) == sorted(paths)


@pytest.mark.parametrize(
    ("how", "parses"),
    [
        ({}, 1),
        ({"compression": "zlib", "rowsperstrip": 2, "datetime": True, "byteorder": ">"}, 1),
        ({"compression": "lzw", "tile": (16, 16), "bigtiff": True}, 1),
        ({"ome": True}, 70),  # Each file's XML has a UUID of its own.
    ],
)
def test_no_slice_is_parsed_twice_and_twins_not_at_all(folder, monkeypatch, how, parses):
    volume = random_array((70, 6, 5), "uint16") >> np.arange(70, dtype="uint16")[:, None, None] % 16
    paths = write_slices(folder, volume, **how)
    parsed = []

    def counted(*arguments, **options):
        parsed.append(arguments)
        return tifffile.TiffFile(*arguments, **options)

    monkeypatch.setattr(directories, "TiffFile", counted)
    with closing(open_stack(paths, ReadOptions(), pytest.fail)) as reader:
        for box in boxes.cut(boxes.whole(reader.image.shape), (64, 2, 5, 1)):
            out = np.empty(boxes.shape_of(box), "uint16")
            reader.read(box, out, Resources(None, 1, 1 << 20))
            np.testing.assert_array_equal(out[..., 0], volume[boxes.slices(box[:3])])
    assert len(parsed) == parses


def test_slices_that_are_stored_in_different_ways(folder):
    volume = random_array((5, 6, 5), "uint16")
    ways = [{}, {"byteorder": ">"}, {"compression": "zlib"}, {"rowsperstrip": 1}, {"software": "x"}]
    for z, how in enumerate(ways):
        tifffile.imwrite(folder / f"s{z}.tif", volume[z], **how)
    np.testing.assert_array_equal(tifffile.imread(succeed(*command(folder))["output"]), volume)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_cut_twin_is_found_before_anything_is_written(folder, compression):
    write_slices(folder, random_array((4, 5, 6), "uint8"), compression=compression)
    (folder / "s3.tif").write_bytes((folder / "s3.tif").read_bytes()[:-9])
    assert "s3.tif': the file is damaged" in fail(*command(folder, "--dry-run"))


def test_what_a_slice_has_of_its_own_is_pointed_out(folder):
    write_slices(folder, np.zeros((3, 5, 6), "uint8"), resolution=(10, 10))
    nodata = [(42113, "s", 0, "7")]
    tifffile.imwrite(
        folder / "s2.tif", np.zeros((5, 6), "uint8"), resolution=(9, 9), extratags=nodata
    )
    size, holes = succeed(*command(folder))["warnings"]
    assert "s2.tif': its pixel size" in size and "s2.tif': its nodata value" in holes
    assert succeed(*command(folder, "--force", "--input-spacing", "1um"))["warnings"] == [holes]
