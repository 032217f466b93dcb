"""A store's metadata follows the part that is selected, and the grid that is asked for."""

from contextlib import closing

import files
import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.nifti_support import affine, ramp, resampled
from formats.nifti_support import save as save_nifti
from formats.zarr_support import checked, open_reader, placements, save_levels
from support import random_array, succeed

from resample_cli.formats import ome_zarr
from resample_cli.formats.base import ReadOptions, WriteOptions, ignore
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.table import open_image

DATA = ramp(6, 3, 4, 5, 8, dtype="uint16")
UNITS = "minute", None, *["micrometer"] * 3
CHANNELS = [
    {"label": name, "color": colour, "active": is_active, "window": window}
    for name, colour, is_active, window in (
        ("DAPI", "0000FF", True, {"min": 0, "max": 4095, "start": 10, "end": 100}),
        ("GFP", "00FF00", False, {"min": 0, "max": 4095, "start": 20, "end": 900}),
        ("RFP", "FF0000", True, {"min": 0, "max": 4095, "start": 300, "end": 3000}),
    )
]
WHOLE_BYTE = {"min": 0, "max": 255, "start": 0, "end": 255}


@pytest.fixture
def store(tmp_path):
    levels = {"0": (DATA, [2, 1, 3, 0.5, 0.25], [100, 0, 30, 20, 10])}
    omero = {"channels": CHANNELS, "rdefs": {"defaultT": 4, "defaultZ": 2, "model": "color"}}
    return save_levels(tmp_path / "a.zarr", levels, "tczyx", UNITS, ome={"omero": omero})


def written(command, source, options="", *more, name="out.ome.zarr"):
    """The finest level's voxels, OME's attributes, and the warnings."""
    output, warnings = resampled(command, source, *options.split(), *more, name=name)
    arrays, ome = checked(output)
    return arrays[0][...], ome, warnings


def units(ome):
    return {axis["name"]: axis.get("unit") for axis in ome["multiscales"][0]["axes"]}


def test_a_part_stays_where_and_when_it_was(store):
    data, ome, warnings = written("convert", store, "--crop 2:6 1: 1:4 --time 1::2 --channel 2,0,2")
    assert np.array_equal(data, DATA[1::2, [2, 0, 2], 1:4, 1:, 2:6]) and not warnings
    assert placements(ome) == [([4, 1, 3, 0.5, 0.25], [102, 0, 33, 20.5, 10.5])]
    assert tuple(units(ome).values()) == UNITS
    assert ome["omero"]["channels"] == [CHANNELS[2], CHANNELS[0], CHANNELS[2]]
    assert ome["omero"]["rdefs"] == {"defaultT": 1, "defaultZ": 1, "model": "color"}


def test_an_axis_of_one_entry_is_dropped_and_its_channel_is_shown(store):
    data, ome, _ = written("convert", store, "--time 3 --channel GFP")
    assert np.array_equal(data, DATA[3, 1]) and list(units(ome)) == list("zyx")
    assert ome["omero"]["channels"] == [CHANNELS[1] | {"active": True}]
    assert ome["omero"]["rdefs"]["defaultT"] == 0


def test_a_pad_starts_before_the_input(store):
    data, ome, _ = written("convert", store, "--crop-or-pad 12 3 8")
    assert np.array_equal(data[..., 2:6, :, 2:10], DATA[..., 1:4, :])
    assert placements(ome)[0][1] == [100, 0, 24, 20.5, 9.5]
    assert ome["omero"]["rdefs"]["defaultZ"] == 4


def test_a_flip_mirrors_the_voxels_within_their_range(store):
    data, ome, warnings = written("convert", store, "--orient X,-Y,-Z --crop : 1:4 :")
    assert np.array_equal(data, DATA[..., ::-1, 3:0:-1, :])
    assert placements(ome) == [([2, 1, 3, 0.5, 0.25], [100, 0, 30, 20.5, 10])]
    assert ome["omero"]["rdefs"]["defaultZ"] == 1 and "does not lie over its input" in warnings


def test_a_reslice_takes_each_axis_along_and_can_be_undone(store):
    data, ome, warnings = written("convert", store, "--orient Z,X,-Y")
    assert np.array_equal(data, DATA.transpose(0, 1, 3, 4, 2)[:, :, ::-1])
    assert placements(ome) == [([2, 1, 0.5, 0.25, 3], [100, 0, 20, 10, 30])]
    assert "defaultZ" not in ome["omero"]["rdefs"] and "default slice" in warnings
    turned = store.with_name("out.ome.zarr")
    data, ome, _ = written("convert", turned, "--orient Y,-Z,X", name="back.ome.zarr")
    assert np.array_equal(data, DATA) and placements(ome) == placements(checked(store)[1])


def test_units_and_a_negative_scale_follow_their_axes(tmp_path):
    levels = {"0": (DATA[0, 0], [1, -2, 3], [0, 14, 5])}
    source = save_levels(tmp_path / "a.zarr", levels, units=(None, "meter", "meter"))
    _, ome, _ = written("convert", source, "--orient -Y,Z,X")
    assert placements(ome) == [([3, 1, -2], [5, 0, 14])]
    assert units(ome) == {"z": "meter", "y": None, "x": "meter"}


def test_an_image_without_a_position_turns_without_a_warning(tmp_path):
    source = files.save(tmp_path / "a.tif", DATA[0, 0, 0])
    data, ome, warnings = written("convert", source, "--orient -Y,X")
    assert np.array_equal(data, np.rot90(DATA[0, 0, 0], -1)) and not warnings
    assert placements(ome) == [([1, 1], [0, 0])]


def test_a_scan_that_is_straightened_to_ras_is_placed_exactly(tmp_path):
    source = save_nifti(tmp_path / "a.nii", ramp(9, 8, 7), sform=files.OBLIQUE, xyzt_units=2)
    options = "--deoblique --orient RAS --spacing 1.5"
    scan = nib.load(resampled("resize", source, *options.split())[0])
    data, ome, warnings = written("resize", source, options)
    ((scale, translation),) = placements(ome)
    np.testing.assert_allclose(affine(scale[::-1], translation[::-1]), scan.affine, atol=1e-5)
    assert np.array_equal(data.T, scan.dataobj) and "rotated" not in warnings


def test_a_reference_with_another_spacing(store):
    grid = affine((0.5, 1, 6), (10.125, 20.25, 31.5))
    reference = save_nifti(store.with_name("r.nii"), ramp(4, 2, 2), sform=grid, xyzt_units=3)
    data, ome, _ = written("resize", store, "--spacing 0.25um 0.5um 3um --like", reference)
    assert np.array_equal(data, DATA[..., :4, :])
    assert placements(ome) == placements(checked(store)[1])


@pytest.mark.parametrize("grid", [affine((-1, 2, 3), (4, 5, 6)), files.OBLIQUE])
def test_the_levels_of_a_flipped_or_tilted_scan_lie_over_each_other(tmp_path, grid):
    _, ome, _ = written("pyramid", save_nifti(tmp_path / "a.nii", sform=grid), "--levels 4")
    edges = [np.subtract(shift, np.divide(scale, 2)) for scale, shift in placements(ome)]
    np.testing.assert_allclose(edges, [edges[0]] * 4)


@pytest.mark.parametrize("unit", [0, 2])
@pytest.mark.parametrize("grid", [np.eye(4), affine((-1, 2, 3), (4, 5, 6)), files.OBLIQUE])
@pytest.mark.parametrize("matrix", [np.eye(4), affine((2, -1, 1), (0.5, 3, 0))[:, [1, 0, 2, 3]]])
def test_the_planned_image_is_the_one_that_is_read_back(tmp_path, grid, matrix, unit):
    path = save_nifti(tmp_path / "a.nii", sform=grid, scl_slope=2, scl_inter=1, xyzt_units=unit)
    with closing(open_image(str(path), ReadOptions(), ignore)) as reader:
        grids = [OutputGrid.of_source((4, 2, 4), matrix)]
        output = ome_zarr.plan_output(reader.image, grids, WriteOptions(".ome.zarr"), ignore)
    output.begin(tmp_path / "b")
    output.complete(tmp_path / "b")
    planned, found = output.levels[0].image, open_reader(tmp_path / "b").image
    for field in ("affine", "is_anatomical", "spacing", "unit", "dtype", "slope", "intercept"):
        assert np.array_equal(getattr(planned, field), getattr(found, field)), field


def test_gradients_point_the_same_way_after_a_trip_through_a_store(tmp_path):
    source = save_nifti(tmp_path / "a.nii", ramp(4, 4, 4, 2), sform=affine((-2, 2, 2)))
    vectors = np.array([[0.6, 1], [0.8, 0], [0, 0]])
    np.savetxt(tmp_path / "a.bvec", vectors)
    store, _ = resampled("convert", source, "--sidecars", name="b.ome.zarr")
    back, _ = resampled("convert", store, "--sidecars", name="c.nii")
    # No voxel has moved, and FSL negates X now that the determinant is positive.
    assert np.linalg.det(nib.load(back).affine) > 0
    np.testing.assert_allclose(np.loadtxt(tmp_path / "c.bvec"), vectors * [[-1], [1], [1]])


def test_frames_of_another_format_keep_their_times(tmp_path):
    source = tmp_path / "a.ome.tif"
    tifffile.imwrite(source, DATA[:, 0, 0], metadata={"axes": "TYX", "TimeIncrement": 0.7})
    _, ome, _ = written("convert", source, "--time 2::3")
    ((scale, translation),) = placements(ome)
    assert (units(ome)["t"], scale[0], translation[0]) == ("second", 2.1, 1.4)


def test_selected_samples_keep_their_colours(tmp_path):
    data = random_array((5, 6, 3), "uint8")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb")
    stored, ome, _ = written("convert", tmp_path / "a.tif", "--channel 2,0")
    assert np.array_equal(stored, data.transpose(2, 0, 1)[[2, 0]])
    assert [channel["color"] for channel in ome["omero"]["channels"]] == ["0000FF", "FF0000"]
    assert np.array_equal(written("convert", tmp_path / "a.tif", "--channel 1")[0], data[..., 1])


def test_colours_of_channels_without_names_follow_them(tmp_path):
    luts = np.zeros((3, 3, 256), np.uint8)
    luts[0, 1] = luts[1, 2] = luts[2, :2] = np.arange(256)
    metadata = {"axes": "CYX", "LUTs": list(luts), "mode": "composite"}
    tifffile.imwrite(tmp_path / "a.tif", DATA[0, :, 0], imagej=True, metadata=metadata)
    _, ome, _ = written("convert", tmp_path / "a.tif", "--channel 2,0")
    assert [channel["color"] for channel in ome["omero"]["channels"]] == ["FFFF00", "00FF00"]


def test_a_scale_along_channels_does_not_outlive_their_order(tmp_path):
    levels = {"0": (DATA[0, :, 0], [10, 1, 1], [400, 0, 0])}
    source = save_levels(tmp_path / "a.zarr", levels, "cyx", ["nanometer"])
    _, ome, warnings = written("convert", source, "--channel 2,0")
    assert placements(ome) == [([1, 1, 1], [0, 0, 0])] and "channel axis" in warnings


def test_rescaling_leaves_no_stale_window(store):
    _, ome, warnings = written("convert", store, "--rescale 1% 99% --dtype uint8")
    assert ome["omero"]["channels"] == [each | {"window": WHOLE_BYTE} for each in CHANNELS]
    assert "display windows" in warnings


def test_windows_are_cut_to_a_narrower_type(store):
    _, ome, _ = written("convert", store, "--dtype uint8")
    windows = [channel["window"] for channel in ome["omero"]["channels"]]
    assert [(each["start"], each["end"], each["max"]) for each in windows] == [
        (10, 100, 255),
        (20, 255, 255),
        (0, 255, 255),
    ]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("job", "is_marked"),
    [
        ("convert --labels", True),
        ("pyramid --labels", True),
        ("pyramid --method label", True),
        ("resize --scale 2 --method label,label,nearest", True),
        ("resize --scale 2 --method nearest", False),
        ("resize --scale 2 --labels --method linear --dtype float32", False),
    ],
)
def test_labels_say_so(tmp_path, job, is_marked, dtype):
    source = save_nifti(tmp_path / "a.nii", ramp(4, 4, 4, dtype=dtype))
    command, options = job.split(maxsplit=1)
    _, ome, warnings = written(command, source, options)
    assert ("image-label" in ome) == is_marked
    assert ("integer labels" in warnings) == (is_marked and dtype == "float32")


def test_rescaled_labels_are_labels_no_more(tmp_path):
    label = {"image-label": {"colors": [{"label-value": 1, "rgba": [1, 2, 3, 4]}]}}
    source = save_levels(tmp_path / "a.zarr", {"0": (DATA[0, 0], [1, 1, 1])}, ome=label)
    assert succeed("info", source)["labels"]
    assert "image-label" not in written("convert", source, "--rescale 0 9 --dtype uint8")[1]
