"""`--axes` with lengths, which split a run of pages, files or volumes."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from files import load, save
from formats.tiff_support import numbered, ome_image, ome_xml, plane_numbers, rewritten, write_pages
from support import fail, random_array, succeed

GREY = {"photometric": "minisblack"}
WRITERS = {
    "plain": lambda path, data: write_pages(path, data),
    "shaped": lambda path, data: tifffile.imwrite(path, data.reshape(2, 6, 6, 8), **GREY),
    "series": lambda path, data: [tifffile.imwrite(path, plane, append=True) for plane in data],
    "imagej": lambda path, data: tifffile.imwrite(path, data.reshape(3, 4, 6, 8), imagej=True),
    "one directory": lambda path, data: tifffile.imwrite(path, data, imagej=True, truncate=True),
    "ome": lambda path, data: tifffile.imwrite(path, data, ome=True, compression="zlib"),
    "ome of too few": lambda path, data: write_pages(path, data, ome_xml(ome_image(SizeZ=5))),
    "scanimage": lambda path, data: write_pages(path, data, "SI.hChannels.channelSave = [1;2;3]"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_pages_are_split(tmp_path, kind):
    WRITERS[kind](source := tmp_path / "in.tif", numbered(12))
    for axes, letters, shape in (("ZC2YX", "ZC", (6, 2)), ("T2ZC2YX", "TZC", (2, 3, 2))):
        found = plane_numbers(rewritten(source, "--axes", axes))
        assert found == (letters, np.arange(12).reshape(shape).tolist())
    found = plane_numbers(rewritten(source, "--axes", "C3ZYX", "--channel", 1))
    assert found[1] == [4, 5, 6, 7]


def test_colour_pages_are_split(tmp_path):
    tifffile.imwrite(source := tmp_path / "in.tif", data := random_array((6, 5, 7, 3), "uint8"))
    record = rewritten(source, "--axes", "T2ZYXS", "--time", 1)
    np.testing.assert_array_equal(load(record["output"]), data[3:])
    assert "ZC2YXS" in fail("info", source, "--axes", "T2Z3CYX")


@pytest.mark.parametrize("name", ["in.tif", "in.nii"])
@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ("TZ5YX", ["12", "5", "divide"]),
        ("T3Z5YX", ["12", "15"]),
        ("TC2ZYX", ["one length", "T, Z"]),
    ],
)
def test_lengths_that_cannot_be(tmp_path, name, axes, words):
    message = fail("convert", save(tmp_path / name, numbered(12)), "--axes", axes)
    assert all(word in message.partition(name)[2] for word in words), message


def test_a_niftis_volumes_are_split_and_written_with_time_fourth(tmp_path):
    source = save(tmp_path / "in.nii", data := random_array((6, 3, 4, 5), "int16"))
    record = succeed("convert", source, "--axes", "TC2ZYX")
    np.testing.assert_array_equal(
        load(record["output"]), data.reshape(3, 2, 3, 4, 5).swapaxes(0, 1)
    )
    record = succeed("convert", source, "--axes", "C2TZYX", "--channel", 1, "--force")
    np.testing.assert_array_equal(load(record["output"]), data[3:])
    assert "6 volumes do not divide by the 4" in fail("info", source, "--axes", "TC4ZYX")


def test_a_niftis_slices_are_split(tmp_path):
    source = save(tmp_path / "in.nii", data := random_array((12, 4, 5), "int16"))
    output = nib.load(succeed("convert", source, "--axes", "T3ZYX")["output"])
    np.testing.assert_array_equal(np.asarray(output.dataobj).T, data.reshape(3, 4, 4, 5))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_files_are_split_and_each_channel_keeps_its_name(tmp_path, compression):
    data = random_array((5, 2, 60, 70), "uint16")
    for z, c in np.ndindex(5, 2):
        metadata = {"Channel": {"Name": ["DAPI", "GFP"][c]}}
        tifffile.imwrite(
            tmp_path / f"z{z}_c{c}.tif",
            data[z, c],
            ome=True,
            metadata=metadata,
            compression=compression,
        )
    command = "convert", *tmp_path.glob("*.tif"), "--stack", "-o", tmp_path / "out/a.tif", "--force"
    record = succeed(*command, "--axes", "ZC2YX", "--memory", "64K")
    np.testing.assert_array_equal(load(record["output"]), data)
    assert succeed("info", record["output"])["channel_names"] == ["DAPI", "GFP"]
    assert record["warnings"] == []
    record = succeed(*command, "--axes", "ZC2YX", "--channel", "GFP", "--crop", "3:", ":", "1:")
    np.testing.assert_array_equal(load(record["output"]), data[1:, 1, :, 3:])
    assert succeed("info", record["output"])["channel_names"] == ["GFP"]
    assert "count as --axes does" in succeed(*command, "--axes", "C2ZYX")["warnings"][0]
    assert "10 files do not divide by the 3" in fail(*command, "--axes", "ZC3YX")


@pytest.mark.parametrize(("axes", "shape"), [("ZC2YX", (6, 2)), ("T2ZCYX", (2, 3, 2))])
def test_a_slices_own_pages_are_not_counted_among_the_files(tmp_path, axes, shape):
    for number, pair in enumerate(numbered(12).reshape(6, 2, 6, 8)):
        write_pages(tmp_path / f"s{number}.tif", pair)
    record = succeed("convert", tmp_path, "--stack", "--axes", axes, "-o", tmp_path / "out/a.tif")
    assert plane_numbers(record)[1] == np.arange(12).reshape(shape).tolist()
