"""A TIFF's metadata under crops, pads, turns, picks and new values."""

import json

import nibabel as nib
import numpy as np
import ome_types
import pytest
import tifffile
from files import OBLIQUE, save
from formats.test_tiff_maps import tag, write_map
from formats.tiff_support import imagej_header, numbered, write_pages
from support import random_array, succeed

from resample_cli.formats.base import ReadOptions
from resample_cli.formats.table import open_image
from resample_cli.jobs.result import Result

HYPERSTACK = random_array((4, 3, 3, 6, 8), "uint16")  # TZCYX
NAMES = ["DAPI", "GFP", "RFP"]
RAMP, DARK = np.arange(256, dtype="uint8"), np.zeros(256, "uint8")
LUTS = [
    np.stack(rows) for rows in ((DARK, DARK, RAMP), (DARK, RAMP, DARK), (RAMP, DARK, RAMP // 2))
]
LABELS = np.array([f"t{t} z{z} c{c}" for t, z, c in np.ndindex(4, 3, 3)]).reshape(4, 3, 3)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


def converted(source, options, name="out.tif", command="convert"):
    record = succeed(command, source, *options.split(), "-o", source.parent / name, "--force")
    return record | {"warnings": " ".join(record["warnings"])}


def write_imagej(path, **more):
    entries = {"axes": "TZCYX", "unit": "um", "spacing": 3, "finterval": 250, "tunit": "ms"}
    entries |= {"mode": "composite", "LUTs": LUTS, "Ranges": (0, 10, 1, 20, 2, 30), "min": 0}
    entries |= {"max": 10, "Labels": LABELS.ravel().tolist()}
    tifffile.imwrite(path, HYPERSTACK, imagej=True, resolution=(2, 1), metadata=entries | more)
    return path


def imagej_of(record):
    with tifffile.TiffFile(record["output"]) as file:
        return file.imagej_metadata, file.asarray()


def write_ome(path, unit="µm"):
    t, z, c = np.indices((4, 3, 3)).reshape(3, -1)
    planes = {"DeltaT": (2.0 * t).tolist(), "ExposureTime": (c + 1.0).tolist()}
    planes |= {"PositionZ": (7.0 + 3 * z).tolist(), "PositionX": [100.0] * 36}
    planes |= {
        "PositionY": [200.0] * 36,
        "PositionXUnit": [unit] * 36,
        "PositionYUnit": [unit] * 36,
    }
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 1.0, "PhysicalSizeZ": 3.0, "TimeIncrement": 2.0}
    channels = {"Name": NAMES, "Color": [65535, 16711935, -16776961], "Fluor": ["a", "b", "c"]}
    metadata = {"axes": "TZCYX", "Plane": planes, "Channel": channels, **sizes}
    tifffile.imwrite(path, HYPERSTACK, ome=True, photometric="minisblack", metadata=metadata)
    return path


def pixels_of(record):
    return ome_types.from_xml(tifffile.tiffcomment(record["output"])).images[0].pixels


def test_imagejs_luts_ranges_labels_and_interval_follow(source):
    record = converted(write_imagej(source), "--channel 2,0,2 --time 1::2 --crop : : 1:")
    header, data = imagej_of(record)
    np.testing.assert_array_equal(data, HYPERSTACK[1::2, 1:][:, :, [2, 0, 2]])
    np.testing.assert_array_equal(header["LUTs"], [LUTS[2], LUTS[0], LUTS[2]])
    assert (header["Ranges"], header["min"], header["max"]) == ((2, 30, 0, 10, 2, 30), 2, 30)
    assert header["Labels"] == LABELS[1::2, 1:][:, :, [2, 0, 2]].ravel().tolist()
    assert (header["finterval"], header["tunit"], record["warnings"]) == (500, "ms", "")


def test_a_lone_imagej_channel_has_its_lut_and_range_where_imagej_looks(source):
    record = converted(write_imagej(source), "--channel 1 --time 3")
    header, data = imagej_of(record)
    np.testing.assert_array_equal(data, HYPERSTACK[3, :, 1])
    np.testing.assert_array_equal(tag(record, 320) >> 8, LUTS[1])
    assert (header["min"], header["max"], header["Labels"]) == (1, 20, LABELS[3, :, 1].tolist())
    assert not {"channels", "frames", "mode", "LUTs", "Ranges"} & set(header)
    assert record["warnings"] == ""


def test_an_imagej_channel_keeps_its_name_and_colour_in_ome(source):
    write_imagej(source, Labels=NAMES * 12)
    record = converted(source, "--channel GFP", "out.ome.tif")
    (channel,) = pixels_of(record).channels
    assert (channel.name, channel.color.as_rgb_tuple()) == ("GFP", (0, 255, 0))
    assert "labels" not in record["warnings"] and "palette" not in record["warnings"]


def test_slice_labels_follow_a_flip_and_a_pad_but_not_a_reslice(source):
    write_imagej(source)
    record = converted(source, "--time 0 --channel 0 --orient X,Y,-Z --crop-or-pad 8 6 5")
    assert imagej_of(record)[0]["Labels"] == ["", *LABELS[0, ::-1, 0], ""]
    record = converted(source, "--orient X,Z,Y")
    assert "Labels" not in imagej_of(record)[0] and "slice labels" in record["warnings"]
    assert (imagej_of(record)[0]["spacing"], tag(record, 282), tag(record, 283)) == (
        1,
        (2, 1),
        (1, 3),
    )


@pytest.mark.parametrize(
    ("options", "origin"),
    [("--crop 2: 1: :", (1, -1, 0)), ("--orient Y,-X,Z", (0, 5, 0)), ("--orient Z,Y,X", (0, 0, 3))],
)
def test_imagejs_origin_stays_on_its_voxel(source, options, origin):
    header, _ = imagej_of(converted(write_imagej(source, xorigin=3), options))
    assert tuple(header.get(f"{axis}origin", 0) for axis in "xyz") == origin


def test_omes_channels_and_planes_follow(source):
    record = converted(write_ome(source), "--channel RFP,0,2 --time 1::2 --crop 2: 1: 1:")
    pixels = pixels_of(record)
    assert [(c.name, c.fluor) for c in pixels.channels] == [
        ("RFP", "c"),
        ("DAPI", "a"),
        ("RFP", "c"),
    ]
    assert len({channel.id for channel in pixels.channels}) == 3
    assert (pixels.time_increment, pixels.size_t, pixels.size_z, record["warnings"]) == (
        4,
        2,
        2,
        "",
    )
    found = {
        (p.the_t, p.the_z, p.the_c): (p.delta_t, p.position_z, p.exposure_time)
        for p in pixels.planes
    }
    assert len(pixels.planes) == 12 and found == {
        (t, z, c): (2 + 4 * t, 10 + 3 * z, (3, 1, 3)[c]) for t, z, c in np.ndindex(2, 2, 3)
    }
    assert {(plane.position_x, plane.position_y) for plane in pixels.planes} == {(101, 201)}
    np.testing.assert_array_equal(
        tifffile.imread(record["output"]), HYPERSTACK[1::2, 1:, :, 1:, 2:][:, :, [2, 0, 2]]
    )


def test_channels_that_are_read_as_samples_lose_their_colours(source):
    channels = {"Color": [65535, 16711935, -16776961]}
    how = {"ome": True, "photometric": "minisblack"}
    tifffile.imwrite(source, HYPERSTACK[0, 0], **how, metadata={"axes": "CYX", "Channel": channels})
    record = converted(source, "--axes SYX")
    (channel,) = pixels_of(record).channels
    assert channel.color.as_hex() == "#fff" and "their names and settings" in record["warnings"]
    converted(source, "--axes SYX --channel 1", "out.ome.zarr")
    group = json.loads((source.parent / "out.ome.zarr" / "zarr.json").read_text())
    assert "omero" not in group["attributes"]["ome"]


def test_ome_planes_that_cannot_follow_are_named(source):
    write_ome(source)
    record = converted(source, "--orient X,Z,Y")
    pixels = pixels_of(record)
    assert (pixels.physical_size_y, pixels.physical_size_z, pixels.planes) == (3, 1, [])
    assert "time and position" in record["warnings"]
    record = converted(source, "--orient Y,X,-Z --time 0 --channel 0")
    found = [(plane.position_x, plane.position_z) for plane in pixels_of(record).planes]
    assert found == [(None, 13), (None, 10), (None, 7)] and "PositionX" in record["warnings"]
    record = converted(write_ome(source, "reference frame"), "--crop 2: : :")
    assert {(p.position_x, p.position_y) for p in pixels_of(record).planes} == {(None, 200)}
    assert "PositionX" in record["warnings"]


def test_tifffiles_description_follows(source):
    entries = {"axes": "TZCYX", "channel_names": NAMES, "finterval": 2, "gains": [1, 2, 3], "by": 5}
    tifffile.imwrite(source, HYPERSTACK, photometric="minisblack", metadata=entries)
    record = converted(source, "--channel 1 --time ::3")
    expected = {"shape": [2, 3, 6, 8], "axes": "TZYX", "channel_names": ["GFP"], "finterval": 6}
    assert json.loads(tifffile.tiffcomment(record["output"])) == expected | {"by": 5}
    assert "gains" in record["warnings"]


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
@pytest.mark.parametrize(
    ("model", "alpha", "picked", "photometric", "extras"),
    [
        ("rgb", [2], [0, 1, 2], 2, ()),
        ("rgb", [2], [3], 1, ()),
        ("rgb", [1], [0, 1, 2, 0], 2, (0,)),
        ("rgb", [2], [2, 1, 0, 3], 1, (0, 0, 0)),
        ("separated", [], [0, 1, 2], 1, (0, 0)),
        ("minisblack", [2, 0, 0], [0, 1], 1, (2,)),
    ],
)
def test_samples_keep_only_the_meaning_that_holds(
    source, planar, name, model, alpha, picked, photometric, extras
):
    data, axis = random_array((4, 6, 8), "uint8") | 1, 0 if planar == "separate" else -1
    how = {"photometric": model, "extrasamples": alpha, "planarconfig": planar, "metadata": None}
    tifffile.imwrite(source, np.moveaxis(data, 0, axis), **how)
    record = converted(source, "--channel " + ",".join(map(str, picked)), name)
    with tifffile.TiffFile(record["output"]) as file:
        assert (file.pages[0].photometric, file.pages[0].extrasamples) == (photometric, extras)
        np.testing.assert_array_equal(file.asarray(), np.moveaxis(data[picked], 0, axis).squeeze())
    assert ("CMYK" in record["warnings"]) == (model == "separated")


def item(band, role, value):
    return f'<Item name="{role.upper()}" sample="{band}" role="{role}">{value}</Item>'


def write_bands(path):
    items = [item(band, "description", name) for band, name in enumerate(NAMES)]
    items += [item(0, "scale", 0.5), item(2, "scale", 4), item(2, "unittype", "K")]
    how = {"photometric": "minisblack", "planarconfig": "contig"}
    return write_map(path, random_array((4, 8, 3), "int16"), items="".join(items), **how)


def test_gdals_bands_are_renumbered(source):
    kept = [(1, "description", "DAPI"), (0, "description", "RFP"), (1, "scale", 0.5)]
    kept += [(0, "scale", 4), (0, "unittype", "K")]
    expected = f"<GDALMetadata>{''.join(item(*each) for each in kept)}</GDALMetadata>"
    assert tag(converted(write_bands(source), "--channel 2,0"), 42112) == expected


def test_rescaling_leaves_nothing_of_the_old_values(source):
    options = "--rescale 0 100 --dtype uint8"
    items = tag(converted(write_bands(source), options), 42112)
    assert "RFP" in items and "scale" not in items and "unittype" not in items
    header, _ = imagej_of(
        converted(write_imagej(source, cf=1, c0=1, c1=2, c2=3, vunit="K"), options)
    )
    assert "LUTs" in header and not {"min", "max", "Ranges", "cf", "c0", "vunit"} & set(header)
    tifffile.imwrite(source, numbered(1, "uint8")[0], colormap=random_array((3, 256), "uint16"))
    record = converted(source, options)
    assert (tag(record, 262), tag(record, 320), "palette" in record["warnings"]) == (1, None, True)


@pytest.mark.parametrize("intent", ["z score", "label"])
def test_rescaling_drops_a_niftis_intent(tmp_path, intent):
    image = nib.Nifti1Image(np.ones((2, 2, 2), "int16"), np.eye(4))
    image.header.set_intent(intent)
    nib.save(image, tmp_path / "a.nii")
    record = converted(tmp_path / "a.nii", "--rescale 0 5", "b.nii")
    assert nib.load(record["output"]).header["intent_code"] == 0 and intent in record["warnings"]


def map_matrix(record):
    """From (column, row, 1) to the map, as GeoTIFF defines it."""
    if tag(record, 33550) is None:
        assert tag(record, 33922) is None
        return np.reshape(tag(record, 34264), (4, 4))[:2, [0, 1, 3]]
    (width, height, _), (column, row, _, x, y, _) = tag(record, 33550), tag(record, 33922)
    return np.array([[width, 0, x - column * width], [0, -height, y + row * height]])


@pytest.mark.parametrize(
    "options",
    ["--crop 3: 1:", "--orient X,-Y", "--orient -Y,X --crop 1:7 1:", "--crop-or-pad 12 2"],
)
def test_each_pixel_stays_where_it_was_on_the_map(source, options):
    write_map(source, np.arange(1, 33, dtype="int16").reshape(4, 8))
    record = converted(source, options)
    data = tifffile.imread(record["output"])
    rows, columns = np.nonzero(data)
    old_rows, old_columns = np.divmod(data[rows, columns] - 1, 8)
    np.testing.assert_allclose(
        map_matrix(record) @ [columns + 0.5, rows + 0.5, np.ones(len(rows))],
        [505 + 10 * old_columns, 895 - 10 * old_rows],
    )
    assert record["warnings"] == ""


def test_a_references_map_with_a_further_spacing(source):
    like = write_map(source.with_name("like.tif"))
    record = converted(write_map(source), f"--like {like} --spacing 20", command="resize")
    np.testing.assert_array_equal(map_matrix(record), [[20, 0, 500], [0, -20, 900]])


def test_a_rotated_map_is_set_upright(source):
    turned = [6, 8, 0, 500, 8, -6, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1]
    tifffile.imwrite(source, np.ones((4, 8), "uint8"), extratags=[(34264, "d", 16, turned)])
    record = converted(source, "--deoblique", command="resize")
    matrix, (columns, rows) = map_matrix(record), record["shape"]
    np.testing.assert_allclose(np.sort(np.abs(matrix[:, :2])), [[0, 10], [0, 10]], atol=1e-9)
    np.testing.assert_allclose(matrix @ [columns / 2, rows / 2, 1], [540, 920])


def test_control_points_and_rpcs_follow_a_transposed_crop(source):
    rpcs = [0, 0, 3, 5, 0, 0, 0, 2, 4, 1, 1, 1, *range(80)]
    tags = [(33922, "d", 6, (5, 3, 0, 70, 80, 0)), (50844, "d", 92, rpcs)]
    tifffile.imwrite(source, np.ones((6, 8), "uint8"), extratags=tags)
    record = converted(source, "--crop 2: 1: --orient -Y,X")
    assert tag(record, 33922) == (3, 3, 0, 70, 80, 0)
    assert list(tag(record, 50844)) == [
        0,
        0,
        3,
        2,
        0,
        0,
        0,
        4,
        -2,
        1,
        1,
        1,
        *range(40, 80),
        *range(40),
    ]


def test_planes_across_a_map_have_no_place_on_it(source):
    record = converted(write_map(source, np.ones((5, 4, 8), "int16")), "--orient X,Z,Y")
    assert "georeferencing" in record["warnings"] and tag(record, 34735) is None


@pytest.mark.parametrize(
    "options", ["--crop 10: 1:", "--crop-or-pad 60", "--orient -X,Y", "--crop 9: 9: --spacing 4um"]
)
def test_a_corner_that_is_moved_on_purpose_gets_no_warning(source, options):
    save(source, np.ones((45, 45), "uint8"))
    assert (
        converted(
            source,
            f"--input-spacing 1um {options}",
            command="resize" if "spacing" in options else "convert",
        )["warnings"]
        == ""
    )


@pytest.mark.parametrize(("position", "kept"), [((0, 1), (0, 1)), ((3, 2), None)])
def test_a_position_on_the_page_does_not_outlive_a_crop(source, position, kept):
    tifffile.imwrite(source, numbered(1)[0], extratags=[(286, "2I", 1, position)])
    record = converted(source, "--crop 2: :")
    assert (tag(record, 286), "XPosition" in record["warnings"]) == (kept, kept is None)


def test_scanimages_channels_can_be_picked(source):
    settings = "SI.hChannels.channelSave = [1;2]\nSI.hStackManager.numSlices = 3"
    record = converted(write_pages(source, numbered(12), settings), "--channel 1 --time 1")
    assert tifffile.imread(record["output"])[:, 0, 0].tolist() == [7, 9, 11]


def sources(folder):
    volume = random_array((5, 6, 8), "uint16")
    tifffile.imwrite(folder / "plain.tif", volume, resolution=(20, 10), resolutionunit="centimeter")
    header = imagej_header(images=5, slices=5, unit="nm", spacing=4)
    return {
        "plain": folder / "plain.tif",
        "imagej": write_pages(folder / "imagej.tif", volume, header),
        "ome": write_ome(folder / "ome.tif"),
        "map": write_map(folder / "map.tif", volume),
        "nifti": save(folder / "oblique.nii", volume, OBLIQUE),
    }


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.nii"])
@pytest.mark.parametrize("kind", ["plain", "imagej", "ome", "map", "nifti"])
def test_the_planned_image_is_the_one_that_is_read_back(tmp_path, monkeypatch, kind, name):
    planned, describe = [], Result.describe
    monkeypatch.setattr(Result, "describe", lambda *a: planned.append(a[2]) or describe(*a))
    source = sources(tmp_path)[kind]
    for options in (
        "--crop 1: 2: 1: --scale 2",
        "--orient -Y,X,-Z --crop-or-pad 9",
        "--orient Z,X,Y",
        "--deoblique",
        f"--like {source} --scale 1/2",
    ):
        output = converted(source, options, name, "resize")["output"]
        reader = open_image(output, ReadOptions(), pytest.fail)
        reader.close()
        meant, found = planned[-1], reader.image
        assert (meant.is_anatomical, meant.unit, meant.dtype) == (
            found.is_anatomical,
            found.unit,
            found.dtype,
        )
        for size, read in zip(meant.spacing, found.spacing, strict=True):
            assert size in (None, pytest.approx(read))
        assert (meant.affine is None) == (found.affine is None)
        assert meant.affine is None or np.allclose(meant.affine, found.affine, atol=1e-5), options


def test_a_reslice_keeps_the_sizes_that_are_known(source):
    tifffile.imwrite(source, numbered(5), resolution=(20, 10), resolutionunit="centimeter")
    pixels = pixels_of(converted(source, "--orient X,Z,Y"))
    assert (pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z) == (
        0.05,
        None,
        0.1,
    )


def test_gradients_come_back_right_through_a_tiff(tmp_path):
    """The voxels keep their order while the determinant changes sign, so FSL's X is negated."""
    save(tmp_path / "a.nii", np.ones((2, 3, 4, 5), "int16"), np.diag([-2.0, 2, 2, 1]))
    (tmp_path / "a.bvec").write_text("0.6 0\n0.8 0\n0 1\n")
    converted(tmp_path / "a.nii", "--sidecars", "b.tif")
    converted(tmp_path / "b.tif", "--sidecars", "c.nii")
    assert np.linalg.det(nib.load(tmp_path / "c.nii").affine) > 0
    assert np.loadtxt(tmp_path / "c.bvec").tolist() == [[-0.6, 0], [0.8, 0], [0, 1]]
