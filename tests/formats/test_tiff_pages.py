"""Every page of a TIFF is read or accounted for, and a whole file is not called damaged."""

import struct

import numpy as np
import pytest
import tifffile
from formats.tiff_support import (
    imagej_header,
    numbered,
    ome_image,
    ome_xml,
    plane_numbers,
    rewritten,
    write_pages,
)
from support import fail, random_array, succeed


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "description",
    [
        imagej_header(images=4, slices=4),
        imagej_header(images=4, channels=2, frames=2),
        ome_xml(ome_image(SizeZ=4)),
        ome_xml(ome_image('<TiffData IFD="0" PlaneCount="4"/>', SizeT=4)),
    ],
    ids=["imagej", "hyperstack", "ome", "ome with a count"],
)
def test_pages_that_a_description_leaves_out(source, description, compression):
    write_pages(source, numbered(10), description, compression=compression)
    record = rewritten(source)
    assert np.ravel(plane_numbers(record)[1]).tolist() == [0, 1, 2, 3]
    assert "only 4 of its 10 pages" in record["warnings"]
    assert plane_numbers(rewritten(source, "--series", 1))[1] == [4, 5, 6, 7, 8, 9]
    record = rewritten(source, "--axes", "ZYX")
    assert (plane_numbers(record), record["warnings"]) == (("Z", list(range(10))), "")


def test_a_thumbnail_is_not_a_missed_page(source):
    write_pages(source, numbered(4), imagej_header(images=4, slices=4))
    tifffile.imwrite(
        source, np.zeros((2, 2), "uint8"), append="force", subfiletype=1, metadata=None
    )
    record = rewritten(source)
    assert (plane_numbers(record), record["warnings"]) == (("Z", [0, 1, 2, 3]), "")


def test_more_images_than_the_axes_of_an_imagej_header_hold(source):
    write_pages(source, numbered(6), imagej_header(images=6, channels=2, slices=2))
    record = rewritten(source)
    assert plane_numbers(record) == ("Z", [0, 1, 2, 3, 4, 5])
    assert "as ImageJ does" in record["warnings"]


def test_one_directory_with_only_a_count_of_images(source):
    tifffile.imwrite(source, numbered(5), imagej=True, truncate=True, metadata={"axes": "ZYX"})
    tifffile.tiffcomment(source, imagej_header(images=5))
    assert plane_numbers(rewritten(source)) == ("Z", [0, 1, 2, 3, 4])


EACH_FRAME = "".join(f'<TiffData IFD="{t}" FirstT="{t}" PlaneCount="1"/>' for t in range(10))
TIMES = "".join(f'<Plane TheZ="0" TheC="0" TheT="{t}" DeltaT="{t}"/>' for t in range(10))
UNWRITTEN = "".join(f'<TiffData FirstT="{t}" PlaneCount="0"/>' for t in range(4, 10))


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize(
    ("description", "pages", "expected"),
    [
        (ome_xml(ome_image(SizeT=10)), 4, ("T", [0, 1, 2, 3])),
        (ome_xml(ome_image(EACH_FRAME + TIMES, SizeT=10)), 4, ("T", [0, 1, 2, 3])),
        (ome_xml(ome_image('<TiffData PlaneCount="10"/>', SizeZ=10)), 4, ("Z", [0, 1, 2, 3])),
        (
            ome_xml(ome_image('<TiffData PlaneCount="4"/>' + UNWRITTEN, SizeT=10)),
            4,
            ("T", [0, 1, 2, 3]),
        ),
        (ome_xml(ome_image(SizeC=2, SizeT=10)), 5, ("TC", [[0, 1], [2, 3]])),
        (ome_xml(ome_image(SizeC=2, SizeZ=5, SizeT=10)), 4, ("ZC", [[0, 1], [2, 3]])),
        (imagej_header(images=20, channels=2, frames=10), 5, ("TC", [[0, 1], [2, 3]])),
        (imagej_header(images=50, slices=50), 1, ("", 0)),
    ],
    ids=range(8),
)
def test_a_whole_file_that_ends_early(source, description, pages, expected, compression):
    write_pages(source, numbered(pages), description, compression=compression)
    record = rewritten(source)
    assert plane_numbers(record) == expected
    assert f"they end after {pages}" in record["warnings"]
    assert ("the first 4" in record["warnings"]) == (pages == 5)
    assert 'TheT="4"' not in tifffile.tiffcomment(record["output"])


def test_one_page_saved_from_a_shaped_stack(source):
    write_pages(source, numbered(1), '{"shape": [5, 6, 8]}')
    record = rewritten(source)
    assert (record["shape"], "is ignored" in record["warnings"]) == ([8, 6], True)


@pytest.mark.parametrize(
    "description",
    [
        ome_xml(ome_image(SizeZ=3, SizeX=16)),
        ome_xml(ome_image("<TiffData", SizeZ=3)),
        imagej_header(images=3, slices="many"),
        '{"shape": [5, 6, 8]}',
    ],
    ids=["another size", "not XML", "no number", "another shape"],
)
def test_axes_overrule_a_description_that_does_not_fit(source, description):
    write_pages(source, numbered(3), description)
    message = fail("up3d", source, "--scale", 1)
    assert "--axes" in message and "file is damaged" not in message
    record = rewritten(source, "--axes", "TYX")
    assert plane_numbers(record) == ("T", [0, 1, 2])
    assert "description is ignored" in record["warnings"]


HYPERSTACK = imagej_header(images=6, channels=2, slices=3, unit="um", spacing=2)


@pytest.mark.parametrize(
    ("before", "after"), [(HYPERSTACK, ""), ("\ufeff", "\n"), ("", "\nsaved on Monday")]
)
def test_ome_xml_amid_other_text(source, before, after):
    xml = ome_xml(
        ome_image(SizeC=2, SizeZ=3, PhysicalSizeX=0.5, PhysicalSizeY=0.5, PhysicalSizeZ=2)
    )
    record = rewritten(write_pages(source, numbered(6), before + xml + after))
    assert plane_numbers(record) == ("ZC", [[0, 1], [2, 3], [4, 5]])
    assert (record["spacing"], record["unit"], record["warnings"]) == ([0.5, 0.5, 2], "um", "")


def test_an_imagej_header_stands_in_for_what_the_xml_lacks(source):
    xml = ome_xml(ome_image(SizeC=2, SizeZ=3))
    write_pages(source, numbered(6), HYPERSTACK + xml, resolution=(4, 4), resolutionunit=1)
    assert rewritten(source)["spacing"] == [0.25, 0.25, 2]
    stale = ome_xml(ome_image(SizeX=99))
    record = rewritten(write_pages(source, numbered(6), HYPERSTACK + stale))
    assert plane_numbers(record) == ("ZC", [[0, 1], [2, 3], [4, 5]])
    assert "99x6" in record["warnings"]
    assert "OME" not in tifffile.tiffcomment(record["output"])


def test_ome_xml_that_lists_no_planes(source):
    record = rewritten(write_pages(source, numbered(3), ome_xml(ome_image("<MetadataOnly/>"))))
    assert (plane_numbers(record)[1], "only pages" in record["warnings"]) == ([0, 1, 2], True)


TWO_CHANNELS = "SI.hChannels.channelSave = [1;2]\n"


@pytest.mark.parametrize(
    "where",
    [
        {"software": TWO_CHANNELS, "bigtiff": True},
        {"description": "frameNumbers = 1\nscanimage.SI.hChannels.channelSave = [1 3]\n"},
        {"description": "Frame Number = 1\nscanimage.SI4.channelsSave = [1;2]\n"},
        {"description": "state.configPath=''\rstate.acq.numberOfChannelsSave=2\r"},
    ],
    ids=["2016", "2015", "4", "3"],
)
def test_scanimage_channels_are_kept_apart(source, where):
    write_pages(
        source,
        np.tile([150, 950], 8).astype("int16")[:, None, None] + np.zeros((6, 8), "int16"),
        **where,
    )
    record = succeed("resize", source, "--scale", "1/2")
    assert plane_numbers(record) == ("ZC", [[150, 950]] * 4)


def test_scanimage_settings_in_the_block_after_the_header(source):
    settings = TWO_CHANNELS.encode() + b"\0"
    with tifffile.TiffWriter(source, bigtiff=True) as file:
        file.filehandle.write(struct.pack("<4I", 0x07030301, 3, len(settings), 0) + settings)
        file.write(numbered(4), software="SI.", metadata=None, photometric="minisblack")
    with tifffile.TiffFile(source) as file:
        assert file.scanimage_metadata["FrameData"] == {"SI.hChannels.channelSave": [[1], [2]]}
    assert plane_numbers(rewritten(source)) == ("ZC", [[0, 1], [2, 3]])


@pytest.mark.parametrize(
    ("settings", "axes", "shape", "warning"),
    [
        ({"hStackManager.numSlices": 1}, "TC", (6, 2), ""),
        ({"hStackManager.numSlices": 3, "hStackManager.enable": "false"}, "TC", (6, 2), ""),
        ({"hStackManager.numSlices": 3, "hFastZ.enable": "true"}, "TZC", (2, 3, 2), ""),
        ({"hStackManager.numSlices": 3, "hStackManager.framesPerSlice": 2}, "ZTC", (3, 2, 2), ""),
        (
            {
                "hStackManager.numSlices": 6,
                "hStackManager.framesPerSlice": 8,
                "hScan2D.logAverageFactor": 8,
            },
            "ZC",
            (6, 2),
            "",
        ),
        (
            {"hStackManager.numSlices": 2, "hFastZ.enable": "true", "hFastZ.numFramesPerVolume": 3},
            "ZC",
            (6, 2),
            "only X and Y",
        ),
    ],
)
def test_scanimage_frames_and_slices(source, settings, axes, shape, warning):
    software = TWO_CHANNELS + "".join(f"SI.{key} = {value}\n" for key, value in settings.items())
    record = rewritten(write_pages(source, numbered(12), software=software))
    assert plane_numbers(record) == (axes, np.arange(12).reshape(shape).tolist())
    assert warning in record["warnings"] and bool(warning) == bool(record["warnings"])
    assert plane_numbers(rewritten(source, "--axes", "ZYX")) == ("Z", list(range(12)))


def test_scanimage_stopped_between_two_channels(source):
    record = rewritten(write_pages(source, numbered(5), software=TWO_CHANNELS))
    assert plane_numbers(record)[1] == [[0, 1], [2, 3]]
    assert "only 1 of its 2 channels" in record["warnings"]


def test_metamorph_tags_on_each_page_of_a_stack(source):
    write_pages(source, numbered(3), extratags=[(33628, "I", 2, (0, 0))])
    assert plane_numbers(rewritten(source))[1] == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize(
    ("samples", "how", "options"),
    [
        (4, {"photometric": "rgb"}, ["--axes", "YXC"]),
        (4, {"photometric": "rgb", "metadata": {"axes": "YXC"}}, []),
        (2, {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, ["--axes", "YXC"]),
    ],
)
def test_samples_that_are_named_as_channels_have_no_alpha(source, dtype, samples, how, options):
    data = (random_array((4, 8, samples), "uint8") // 4 * 16).astype(dtype)
    tifffile.imwrite(source, data, **how)
    halve = ("--scale", "1/2", "--method", "area")
    record = succeed("resize", source, *halve, *options)
    assert record["warnings"] == []
    means = data.reshape(2, 2, 4, 2, samples).mean((1, 3))
    np.testing.assert_array_equal(tifffile.imread(record["output"]), means)
    again = tifffile.imread(succeed("resize", record["output"], *halve)["output"])
    np.testing.assert_array_equal(again, means.reshape(1, 2, 2, 2, samples).mean((1, 3)))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_an_alpha_that_may_be_a_channel_is_pointed_out(source, dtype):
    tifffile.imwrite(source, np.ones((4, 8, 4), dtype), photometric="rgb")
    assert ("--axes YXC" in rewritten(source)["warnings"]) == (dtype != "uint8")
    assert rewritten(source, "--axes", "YXS")["warnings"] == ""
