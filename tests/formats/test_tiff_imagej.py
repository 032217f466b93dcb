"""What we write opens rightly in ImageJ: by the tags, and in ImageJ itself if it is installed."""

import itertools
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from formats.tiff_support import imagej_header, numbered, ome_image, ome_xml, rewritten, write_pages
from support import random_array

from resample_cli.formats.tiff import opening, plan

IMAGEJ = Path("/usr/share/java/ij.jar")
HYPERSTACK = imagej_header(images=6, channels=2, slices=3, unit="um", spacing=2)
# For each file it prints the axes' lengths, the voxel size and each channel's brightest colour,
# and saves the pixels beside the file.
MACRO = """
setBatchMode(true);
paths = split(getArgument(), ",");
for (i = 0; i < paths.length; i++) {
    open(paths[i]);
    getDimensions(width, height, channels, slices, frames);
    getVoxelSize(x, y, z, unit);
    line = paths[i] + "," + frames + " " + slices + " " + channels + ",";
    line = line + x + " " + y + " " + z + ",";
    for (c = 1; c <= channels && bitDepth() != 24; c++) {
        if (channels > 1) Stack.setChannel(c);
        getLut(reds, greens, blues);
        line = line + reds[255] + " " + greens[255] + " " + blues[255] + " ";
    }
    print(line);
    saveAs("Raw Data", paths[i] + ".raw");
    close();
}
"""


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


@pytest.mark.parametrize(
    ("dtype", "samples", "stored", "asked", "predictor"),
    [
        ("uint16", 1, {}, ["--compress", "lzw"], 2),
        ("uint8", 3, {}, ["--compress", "lzw"], 2),
        ("uint16", 3, {}, ["--compress", "lzw"], 1),
        ("float32", 1, {}, ["--compress", "lzw"], 1),
        ("uint16", 1, {}, ["--compress", "zstd"], 1),
        ("uint8", 1, {"compression": "zlib"}, [], 1),
        ("float32", 1, {"compression": "zlib"}, [], 1),
        ("uint16", 1, {"compression": "lzw", "predictor": True}, ["--compress", "deflate"], 1),
        ("uint16", 1, {"compression": "lzw", "predictor": True}, ["--dtype", "float32"], 1),
        ("uint16", 1, {"compression": "zlib", "predictor": True}, [], 2),
        ("float32", 1, {"compression": "zlib", "predictor": True}, [], 3),
    ],
)
def test_no_predictor_is_added_that_imagej_misreads(
    source, dtype, samples, stored, asked, predictor
):
    data = random_array((5, 6, samples), dtype).squeeze()
    tifffile.imwrite(source, data, photometric="rgb" if samples > 1 else None, **stored)
    with tifffile.TiffFile(rewritten(source, *asked)["output"]) as file:
        assert file.pages[0].predictor == predictor
        np.testing.assert_array_equal(file.asarray(), data)


def past_the_classic_size(source, monkeypatch, is_one_directory):
    metadata = {"axes": "ZYX"}
    tifffile.imwrite(
        source, numbered(20), imagej=True, truncate=is_one_directory, metadata=metadata
    )
    with monkeypatch.context() as patch:
        patch.setattr(plan, "CLASSIC_BYTES", 2000)
        return rewritten(source, name="huge.tif")


@pytest.mark.parametrize("is_one_directory", [False, True])
def test_a_huge_stack_keeps_the_form_that_imagej_opens(source, monkeypatch, is_one_directory):
    record = past_the_classic_size(source, monkeypatch, is_one_directory)
    with tifffile.TiffFile(record["output"]) as file:
        assert (file.is_bigtiff, len(file.pages)) == (
            (False, 1) if is_one_directory else (True, 20)
        )
        assert ("BigTIFF" in record["warnings"]) == file.is_bigtiff
        np.testing.assert_array_equal(file.asarray(), numbered(20))


def in_colours(source, monkeypatch, colours):
    """A hyperstack that is written from an image of another format, which has these colours."""
    data = numbered(3 * len(colours)).reshape(3, -1, 6, 8)
    tifffile.imwrite(source, data, metadata={"axes": "ZCYX"}, photometric="minisblack")
    describe = opening.describe
    with monkeypatch.context() as patch:
        patch.setattr(
            opening,
            "describe",
            lambda *given: replace(describe(*given), metadata=None, channel_colours=colours),
        )
        return rewritten(source, name=f"colours{len(colours)}.tif")["output"]


def test_channel_colours_become_luts(source, monkeypatch):
    with tifffile.TiffFile(in_colours(source, monkeypatch, ("00FF00", "0080FF"))) as file:
        header = file.imagej_metadata
    assert [lut[:, -1].tolist() for lut in header["LUTs"]] == [[0, 255, 0], [0, 128, 255]]
    assert (header["LUTs"][0][1].tolist(), header["mode"]) == (list(range(256)), "composite")


@pytest.mark.parametrize("order", ["XYCZT", "XYZCT"])
def test_an_imagej_header_beside_ome_xml_is_kept_or_named(source, order):
    xml = ome_xml(ome_image(order=order, SizeC=2, SizeZ=3))
    record = rewritten(write_pages(source, numbered(6), HYPERSTACK + xml))
    with tifffile.TiffFile(record["output"]) as file:
        assert (file.is_ome, file.is_imagej) == (True, order == "XYCZT")
        assert ("its ImageJ header" in record["warnings"]) != file.is_imagej


def opened_in_imagej(paths, folder):
    """For each path: the lengths of T, Z and C, the voxel size, the colours, and the pixels."""
    if not (IMAGEJ.exists() and shutil.which("xvfb-run")):
        pytest.skip("no ImageJ, or no xvfb-run")
    (folder / "look.ijm").write_text(MACRO)
    java = ["java", f"-Duser.home={folder}", "-cp", IMAGEJ, "ij.ImageJ", "-batch"]
    command = ["xvfb-run", "-a", *java, folder / "look.ijm", ",".join(map(str, paths))]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    rows = {path: parts for path, *parts in (line.split(",") for line in printed.splitlines())}
    return {
        path: (
            *([float(number) for number in part.split()] for part in rows[str(path)]),
            Path(f"{path}.raw").read_bytes(),
        )
        for path in paths
    }


def test_imagej_reads_the_pixels(source):
    expected = {}
    types = [("uint8", 1), ("uint16", 1), ("float32", 1), ("uint8", 3), ("uint16", 3)]
    kinds = [{"metadata": None}, {"ome": True}, {"imagej": True}]
    for (dtype, samples), kind, codec in itertools.product(
        types, kinds, ["none", "deflate", "lzw"]
    ):
        is_deep_colour = (dtype, samples) == ("uint16", 3)
        if is_deep_colour and "imagej" in kind:
            continue
        data = random_array((1 if is_deep_colour else 2, 9, 11, samples), dtype)
        tifffile.imwrite(source, data.squeeze(), photometric="rgb" if samples > 1 else None, **kind)
        output = rewritten(source, "--compress", codec, name=f"{len(expected)}.tif")["output"]
        expected[output] = data
    for path, (*_, pixels) in opened_in_imagej(expected, source.parent).items():
        assert pixels == expected[path].astype(expected[path].dtype.newbyteorder(">")).tobytes(), (
            path
        )


def test_imagej_reads_axes_sizes_and_colours(source, monkeypatch):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    write_pages(source, numbered(6), HYPERSTACK + ome_xml(ome_image(SizeC=2, SizeZ=3, **sizes)))
    stacks = [rewritten(source, name="both.tif")["output"]]
    write_pages(source, numbered(6), HYPERSTACK, resolution=(20000, 20000), resolutionunit=3)
    stacks.append(rewritten(source, "--compress", "deflate")["output"])
    huge = past_the_classic_size(source, monkeypatch, is_one_directory=True)["output"]
    two = in_colours(source, monkeypatch, ("00FF00", "0080FF"))
    one = in_colours(source, monkeypatch, ("FF0000",))
    seen = opened_in_imagej([*stacks, huge, two, one], source.parent)
    for path in stacks:
        lengths, voxel, _, pixels = seen[path]
        assert (lengths, voxel) == ([1, 3, 2], [0.5, 0.5, 2]), path
        assert pixels == numbered(6).astype(">u2").tobytes(), path
    assert seen[huge][3] == numbered(20).astype(">u2").tobytes()
    assert (seen[two][2], seen[one][2]) == ([0, 255, 0, 0, 128, 255], [255, 0, 0])
