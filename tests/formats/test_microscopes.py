"""ND2, LIF and Imaris: real files against other programs' readings, and what those files lack."""

import shutil
import sys
from importlib.util import find_spec

import h5py
import nd2
import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.microscope_files import (
    lif_image,
    position_loop,
    state,
    time_loop,
    write_imaris,
    write_lif,
    write_nd2,
    write_old_nd2,
    z_loop,
)
from formats.outcomes import result_or_message
from formats.readings import check_reading, damaged_copies, expected_of, read
from support import fail, random_array, succeed

from resample_cli.core.errors import ResampleError


@pytest.mark.parametrize("name", ["zstack.nd2", "sweep.lif", "minimal.ims"])
def test_real_files(samples, tmp_path, name):
    path, expected = samples / "vendor" / name, expected_of(samples, f"vendor/{name}")
    for series, wanted in enumerate(expected.get("images", {0: expected}).values()):
        image, voxels, _ = read(path, series=series)
        check_reading(image, voxels, wanted)
        if "affine_plain" in wanted:
            np.testing.assert_allclose(image.affine, wanted["affine_plain"], atol=1e-6)
        output = succeed("convert", path, "--series", series, "-o", f"{tmp_path}/", "--force")
        assert output["output"].endswith(".ome.tif")
        np.testing.assert_array_equal(tifffile.imread(output["output"]), voxels.squeeze())
        again = read(output["output"])[0]
        assert (again.spacing, again.unit) == (image.spacing, "um")
        assert again.channel_names == tuple(wanted.get("channel_names", image.channel_names))


def test_a_sweep_of_wavelengths_is_channels(samples):
    record = succeed("info", samples / "vendor/sweep.lif", "--series", 2, "--channel", "555 nm,0")
    assert record["lengths"] == {"T": 2, "C": 2, "Z": 11, "Y": 64, "X": 64}
    assert record["channel_names"] == ["555 nm", "550 nm"]
    assert record["series"] == [[64, 64], [64, 64], [64, 64, 11]]
    assert record["frame_seconds"] == pytest.approx(80.90872, abs=0.01)  # Its XML's CycleTime.


@pytest.mark.parametrize(("name", "library"), [("a.nd2", "nd2"), ("a.lif", "liffile")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    assert find_spec(library) is None
    (tmp_path / name).touch()
    assert "pip install 'resample-cli[microscopy]'" in fail("convert", tmp_path / name)


@pytest.mark.parametrize("compression", [2, 0])
def test_nd2_with_every_loop(tmp_path, compression):
    stored = random_array((2, 3, 4, 6, 7, 3), "uint16")  # T, position, Z, Y, X and C
    loops = [time_loop(2, 1500.0), position_loop(3), z_loop(4, -2.0)]
    channels = [("DAPI", 0xFF0000), ("488", 0x00FF00), ("Cy5 & <far>", 0x0080FF)]
    frames = stored.reshape(-1, 6, 7, 3)
    path = write_nd2(tmp_path / "a.nd2", frames, loops, channels, compression=compression)
    image, voxels, _ = read(path, series=2)
    np.testing.assert_array_equal(voxels[..., 0], np.moveaxis(stored[:, 2], -1, 2))
    assert (image.axes, image.spacing, image.frame_seconds) == ("TZCYXS", (0.25, 0.25, 2), 1.5)
    assert succeed("info", path)["series"] == [[7, 6, 4]] * 3

    with nd2.ND2File(path) as file:
        np.testing.assert_array_equal(file.asarray(), np.moveaxis(stored, -1, 3))

    record = succeed("convert", path, "--series", 1, "--channel", "2,DAPI", "--crop", "1:5", "2:")
    assert "acquisition settings, stage position" in record["warnings"][0]
    with tifffile.TiffFile(record["output"]) as file:
        assert "operator" not in file.ome_metadata
        wanted = np.moveaxis(stored[:, 1, :, 2:, 1:5][..., [2, 0]], -1, 2)
        np.testing.assert_array_equal(file.asarray(), wanted)
    again = read(record["output"])[0]
    assert again.channel_names == ("Cy5 & <far>", "DAPI")
    assert (again.channel_colours, again.frame_seconds) == (("FF8000", "0000FF"), 1.5)


@pytest.mark.parametrize("compression", [2, 0])
def test_nd2_colour_is_stored_blue_first(tmp_path, compression):
    rgb = random_array((1, 5, 7, 3), "uint8")
    path = write_nd2(tmp_path / "a.nd2", rgb[..., ::-1].copy(), pixel=None, compression=compression)
    image, voxels, _ = read(path)
    np.testing.assert_array_equal(voxels, rgb)
    assert (image.is_rgb, image.spacing, image.spatial_rank) == (True, (None, None, None), 2)


def test_nd2_of_the_oldest_kind(tmp_path):
    frames = random_array((3, 8, 9, 2), "uint16")
    image, voxels, _ = read(write_old_nd2(tmp_path / "a.nd2", frames, 0.5, 2.0))
    np.testing.assert_array_equal(voxels[..., 0], np.moveaxis(frames, -1, 1))
    assert (image.spacing, image.channel_names) == ((0.5, 0.5, 2), ("GFP", "GFP"))


def test_nd2_that_was_stopped_early_and_one_that_lacks_a_frame(tmp_path):
    frames, loops = random_array((7, 4, 4, 1), "uint16"), [time_loop(5, 10.0), z_loop(3, 1.0)]
    _, voxels, warnings = read(write_nd2(tmp_path / "a.nd2", frames, loops))
    np.testing.assert_array_equal(voxels, frames[:6].reshape(2, 3, 4, 4, 1))
    assert "2 whole frames of the 5" in warnings
    for missing in (2, 6):
        path = write_nd2(tmp_path / "b.nd2", frames, [z_loop(7, 1.0)], missing=[missing])
        assert f"plane {missing} is missing" in fail("convert", path)
    path = write_nd2(tmp_path / "c.nd2", frames, compression=1)
    assert "lossy" in fail("info", path)


def test_axes_and_spacing_overrule_the_file(tmp_path):
    frames = random_array((6, 4, 5, 1), "uint16")
    path = write_nd2(tmp_path / "a.nd2", frames, [time_loop(2, 10.0), z_loop(3, 1.0)])
    image, voxels, _ = read(path, axes="ZCYX")
    assert (image.axes, image.spacing, image.frame_seconds) == ("ZCYXS", (0.25, 0.25, None), None)
    np.testing.assert_array_equal(voxels, frames.reshape(2, 3, 4, 5, 1))
    np.testing.assert_array_equal(read(path, axes="TYZX")[1], voxels.swapaxes(1, 2))
    record = succeed("info", path, "--axes", "ZTYX", "--input-spacing", 1, 2, 3)
    assert (record["shape"], record["spacing"], record["unit"]) == ([5, 4, 2], [1, 2, 3], "um")
    assert "the file stores 4: TZYX" in fail("info", path, "--axes", "ZYX")


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX", "TYCZX"])
def test_lif_in_any_order(tmp_path, axes):
    stored = random_array((2, 2, 2, 5, 6), "uint16")
    channels = [{"LUTName": "Green", "dye": "Leica/EGFP"}, {"LUTName": "Glow", "dye": "mCherry"}]
    steps = {"X": 1e-7, "Y": 2e-7, "Z": -5e-7, "T": 2.5}
    first = lif_image(np.zeros((3, 4), "uint8"), "YX")
    path = write_lif(tmp_path / "a.lif", first, lif_image(stored, axes, steps, channels))
    image, voxels, _ = read(path, series=1)
    np.testing.assert_array_equal(
        voxels[..., 0], stored.transpose(*map(axes.index, image.axes[:-1]))
    )
    assert (image.spacing, image.frame_seconds) == ((0.1, 0.2, 0.5), 2.5)
    assert (image.channel_names, image.channel_colours) == (
        ("EGFP", "mCherry"),
        ("00FF00", "FFFFFF"),
    )
    assert read(path)[0].spacing == (None, None, None)


def test_lif_colour_with_padded_rows(tmp_path):
    rgb = random_array((4, 8, 3), "uint8")
    channels = [{"ChannelTag": tag} for tag in (3, 2, 1)]
    stored = lif_image(rgb[..., ::-1].copy(), "YXC", channels=channels, width=7)
    image, voxels, _ = read(write_lif(tmp_path / "a.lif", stored))
    assert image.is_rgb
    np.testing.assert_array_equal(voxels[0], rgb[:, :7])


def test_lif_mosaics_and_positions(tmp_path):
    stored = random_array((3, 10, 10), "uint8")

    def spaced(metres):
        tiles = "".join(f'<Tile PosX="{n * metres}" PosY="0"/>' for n in range(3))
        more = f'<Attachment Name="TileScanInfo">{tiles}</Attachment>'
        return lif_image(stored, "MYX", {"X": 1e-6, "Y": 1e-6}, more=more)

    mosaic = write_lif(tmp_path / "mosaic.lif", spaced(9e-6))
    assert "not stitched" in fail("convert", mosaic)
    np.testing.assert_array_equal(read(mosaic, series=2)[1].squeeze(), stored[2])
    merged = write_lif(tmp_path / "both.lif", spaced(9e-6), lif_image(stored[1] // 2, "YX"))
    _, voxels, warnings = read(merged)
    np.testing.assert_array_equal(voxels.squeeze(), stored[1] // 2)
    assert "only number 3 is read" in warnings and "3 are single tiles" in warnings
    assert "--series 0 to 2." in read(write_lif(tmp_path / "apart.lif", spaced(1e-3)))[2]


@pytest.mark.parametrize(
    "storage",
    [
        {"chunks": None},
        {},
        {"compression": "gzip", "shuffle": True},
        {"compression": "gzip", "fletcher32": True},
        {"compression": 32004},
        {"compression": 32004, "shuffle": True},
    ],
    ids=str,
)
def test_imaris_without_its_padding(tmp_path, storage):
    stored = random_array((2, 2, 5, 11, 13), "uint16")
    _, voxels, warnings = read(write_imaris(tmp_path / "a.ims", [stored], **storage))
    np.testing.assert_array_equal(voxels[..., 0], stored)
    assert not warnings


def test_imaris_levels_places_and_channels(tmp_path):
    full = random_array((3, 2, 4, 10, 12), "uint8")
    half = full[..., ::2, ::2]
    path = write_imaris(tmp_path / "a.ims", [full, half], (10, -20, 5), (16, -10, 17))
    with h5py.File(path, "a") as file:
        info = file["DataSetInfo"]
        state(info["Image"], Unit="nm")
        state(info.create_group("Channel 0"), Name="Aktin µ\0", Color="1.000 0.500 0.000")
        state(info.create_group("Channel 1"), Name="(name not specified)")
        times = ["2020-01-01 23:59:58.000", "2020-01-02 00:00:00.500", "2020-01-02 00:00:03.000"]
        state(info.create_group("TimeInfo"), **{f"TimePoint{t + 1}": times[t] for t in range(3)})
    image, voxels, _ = read(path, level=1)
    np.testing.assert_array_equal(voxels[..., 0], half)
    assert (image.spacing, image.unit, image.frame_seconds) == ((1, 2, 3), "nm", 2.5)
    assert image.affine[:3, 3].tolist() == [10.5, -19, 6.5]
    assert (image.channel_names, image.channel_colours) == (("Aktin µ", ""), ("FF8000", "FFFFFF"))
    record = succeed("info", path)
    assert (record["levels"], record["chunks"]) == ([[12, 10, 4], [6, 5, 4]], [8, 8, 4])
    assert "2 levels, 0 to 1" in fail("info", path, "--input-level", 2)
    output = succeed("convert", path, "--input-level", 1, "-o", tmp_path / "a.nii")["output"]
    np.testing.assert_allclose(nib.load(output).affine[:3, 3], [0.0105, -0.019, 0.0065], rtol=1e-6)


def test_imaris_as_a_reference(tmp_path):
    stored = random_array((1, 1, 6, 8, 10), "uint8")
    whole = write_imaris(tmp_path / "whole.ims", [stored], (100, 200, 0), (120, 216, 18))
    part = write_imaris(
        tmp_path / "part.ims", [stored[..., :2, :3, :4]], (104, 202, 3), (112, 208, 9)
    )
    output = succeed("resize", whole, "--like", part)["output"]
    np.testing.assert_array_equal(tifffile.imread(output), stored[0, 0, 1:3, 1:4, 2:6])


def test_imaris_with_parts_that_are_not_there(tmp_path):
    stored = random_array((3, 1, 4, 8, 16), "uint8")
    path = write_imaris(tmp_path / "a.ims", [stored], compression="gzip")
    frame = "DataSet/ResolutionLevel 0/TimePoint 1"
    shutil.copy(path, tmp_path / "beside.ims")
    with h5py.File(path, "a") as file:
        file[f"{frame}/Channel 0/Data"].id.write_direct_chunk((0, 0, 8), b"no deflate")
    assert "damaged" in fail("convert", path)
    with h5py.File(path, "a") as file:
        del file[f"{frame}/Channel 0/Data"]
        file.create_dataset(f"{frame}/Channel 0/Data", (4, 8, 16), "uint8", chunks=(4, 8, 8))
    assert "never written, and are read as 0" in read(path)[2]
    with h5py.File(path, "a") as file:
        del file[frame]
    with pytest.raises(ResampleError, match="TimePoint 1"):
        read(path)
    with h5py.File(path, "a") as file:
        file[frame] = h5py.ExternalLink("beside.ims", frame)
    np.testing.assert_array_equal(read(path)[1][..., 0], stored[:, 0])
    (tmp_path / "beside.ims").unlink()
    assert "beside.ims" in fail("info", path)


def small_file(folder, extension):
    stored = random_array((3, 6, 8), "uint16")
    if extension == ".nd2":
        return write_nd2(folder / "a.nd2", stored[..., None], [z_loop(3, 1.0)])
    if extension == ".lif":
        return write_lif(folder / "a.lif", lif_image(stored, "ZYX", dict.fromkeys("XYZ", 1e-6)))
    return write_imaris(folder / "a.ims", [stored[None, None]], compression="gzip")


@pytest.mark.parametrize("extension", [".nd2", ".lif", ".ims"])
def test_a_cut_file_is_an_error(tmp_path, extension):
    path = small_file(tmp_path, extension)
    data = path.read_bytes()
    for length in (0, 20, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        assert result_or_message(path, ".ome.tif") is None


@pytest.mark.parametrize("extension", [".nd2", ".lif"])
def test_any_damage_gives_a_result_or_a_message(tmp_path, extension):
    copies = damaged_copies(small_file(tmp_path, extension))
    assert None in [result_or_message(path, ".ome.tif") for path in copies]
