"""CZI. Its library needs Python 3.12, under which `.ci/newer-python` runs these tests."""

import sys

import numpy as np
import pytest
import tifffile
from formats.microscope_files import write_czi
from formats.outcomes import result_or_message
from formats.readings import check_reading, damaged_copies, expected_of, read
from support import fail, random_array, succeed

IS_OLD = sys.version_info < (3, 12)
needs_czifile = pytest.mark.skipif(IS_OLD, reason="czifile needs Python 3.12")
either_storage = pytest.mark.parametrize("is_compressed", [False, True])
XML = """
<Scaling><Items>
  <Distance Id="X"><Value>1e-7</Value></Distance><Distance Id="Y"><Value>2e-7</Value></Distance>
  <Distance Id="Z"><Value>5e-7</Value></Distance>
</Items></Scaling>
<Information><User>the operator</User><Image><Dimensions>
  <Channels><Channel Name="GFP"/><Channel Name="GFP"><Color>#FF0000FF</Color></Channel></Channels>
  <T><Positions><Interval><Increment>2.5</Increment></Interval></Positions></T>
</Dimensions></Image></Information>
"""


def planes(stored, axes, **more):
    indices = np.ndindex(stored.shape[: len(axes)])
    return [(stored[index], dict(zip(axes, index, strict=True)) | more) for index in indices]


def test_what_is_lacking_is_named(tmp_path, monkeypatch):
    path = write_czi(tmp_path / "a.czi", [(np.ones((2, 2), "uint8"), {})])
    monkeypatch.setitem(sys.modules, "czifile", None)
    message = fail("info", path)
    assert "pip install 'resample-cli[microscopy]'" in message
    assert ("Python 3.12" in message) == IS_OLD


@needs_czifile
def test_the_czifile_of_2019_is_refused(tmp_path, monkeypatch):
    (tmp_path / "czifile-2019.7.2.dist-info").mkdir()
    (tmp_path / "czifile-2019.7.2.dist-info/METADATA").write_text("Version: 2019.7.2\n")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "a.czi").touch()
    assert "a newer czifile than 2019.7.2" in fail("info", tmp_path / "a.czi")


@needs_czifile
def test_a_real_file(samples):
    path = samples / "vendor/two_scenes.czi"
    for series, wanted in expected_of(samples, "vendor/two_scenes.czi")["images"].items():
        check_reading(*read(path, series=int(series))[:2], wanted)
    assert succeed("info", path)["series"] == [[251, 251, 2]] * 2


@needs_czifile
@either_storage
def test_scenes_frames_and_channels(tmp_path, is_compressed):
    stored = random_array((2, 3, 4, 5, 6), "uint16")
    subblocks = planes(stored, "CTZ", S=4, X=-100, Y=70)[::-1]
    subblocks += [(np.ones((2, 3), "uint16"), {"S": 1, "T": 0, "Z": 0})]
    path = write_czi(tmp_path / "a.czi", subblocks, XML, is_compressed)
    image, voxels, _ = read(path, series=1)
    np.testing.assert_array_equal(voxels[..., 0], np.moveaxis(stored, 0, 2))
    assert succeed("info", path)["series"] == [[3, 2], [6, 5, 4]]
    output = succeed("convert", path, "--series", 1)["output"]
    with tifffile.TiffFile(output) as file:
        np.testing.assert_array_equal(file.asarray(), voxels[..., 0])
        assert "operator" not in file.ome_metadata
    for each in (image, read(output)[0]):
        assert (each.spacing, each.unit, each.frame_seconds) == ((0.1, 0.2, 0.5), "um", 2.5)
        assert (each.channel_names, each.channel_colours) == (("GFP",) * 2, ("FFFFFF", "0000FF"))


@needs_czifile
@either_storage
def test_colour_is_stored_blue_first(tmp_path, is_compressed):
    rgb = random_array((9, 7, 3), "uint8")
    image, voxels, _ = read(
        write_czi(tmp_path / "a.czi", [(rgb[..., ::-1], {})], "", is_compressed)
    )
    assert (image.is_rgb, image.spacing) == (True, (None, None, None))
    np.testing.assert_array_equal(voxels[0], rgb)


@needs_czifile
@either_storage
def test_channels_of_two_types_keep_their_values(tmp_path, is_compressed):
    narrow, wide = random_array((4, 5), "uint8"), random_array((4, 5), "uint16")
    path = write_czi(tmp_path / "a.czi", [(narrow, {}), (wide, {"C": 1})], "", is_compressed)
    np.testing.assert_array_equal(read(path)[1].squeeze(), [narrow, wide])


@needs_czifile
@either_storage
@pytest.mark.parametrize("top", [0, 3])
def test_a_mosaic_is_stitched_with_the_higher_tile_on_top(tmp_path, is_compressed, top):
    left, right = random_array((2, 6, 8), "uint8")
    tiles = [(right, {"X": 55, "Y": top, "M": 1}), (left, {"X": 50, "M": 0})]
    _, voxels, warnings = read(write_czi(tmp_path / "a.czi", tiles, "", is_compressed))
    wanted = np.zeros((6 + top, 13), "uint8")
    wanted[:6, :8], wanted[top:, 5:] = left, right
    np.testing.assert_array_equal(voxels.squeeze(), wanted)
    assert ("gaps" in warnings) == bool(top)


@needs_czifile
def test_what_is_missing_is_not_made_up(tmp_path):
    stored = random_array((3, 2, 4, 5), "uint8")
    every = planes(stored, "TZ")
    _, voxels, warnings = read(write_czi(tmp_path / "stopped.czi", every[:-1]))
    np.testing.assert_array_equal(voxels[..., 0], stored[:2])
    assert "2 whole frames of the 3" in warnings
    path = write_czi(tmp_path / "hole.czi", every[:3] + every[4:])
    assert "plane T=1 Z=1 is missing" in fail("convert", path)
    output = succeed("convert", path, "--time", 2)["output"]
    np.testing.assert_array_equal(tifffile.imread(output), stored[2])
    path = write_czi(tmp_path / "set.czi", every[:4] + planes(stored[2], "Z", T=2, part=1))
    assert "one of several files" in fail("info", path)
    assert "one place" in fail("info", write_czi(tmp_path / "heap.czi", planes(stored[0], "M")))


@needs_czifile
@either_storage
def test_any_damage_gives_a_result_or_a_message(tmp_path, is_compressed):
    subblocks = planes(random_array((3, 4, 5), "uint8") // 64, "Z")
    path = write_czi(tmp_path / "a.czi", subblocks, "", is_compressed)
    results = [result_or_message(copy, ".ome.tif") for copy in damaged_copies(path)]
    assert results[::5] == [None] * 5  # These are the ones that were cut.
