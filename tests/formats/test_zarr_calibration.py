"""Units, scales, positions and colours, into a store and out of one."""

from fractions import Fraction

import numpy as np
import pytest
from formats.nifti_support import ramp, resampled
from formats.nifti_support import save as save_nifti
from formats.zarr_support import VOLUME, edited, open_reader, save, zarr
from support import fail, succeed

from resample_cli.core import units
from resample_cli.formats import ome_zarr
from resample_cli.formats.base import WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image

MICRONS = ["micrometer"] * 3
# As the OME-Zarr specification lists them.
LENGTHS = (
    "angstrom attometer centimeter decimeter exameter femtometer foot gigameter hectometer inch "
    "kilometer megameter meter micrometer mile millimeter nanometer parsec petameter picometer "
    "terameter yard yoctometer yottameter zeptometer zettameter"
)


def calibrated(
    folder, scale, unit_names=MICRONS, translation=None, names="zyx", key="unit", **rest
):
    steps = [{"type": "scale", "scale": scale}]
    if translation:
        steps.append({"type": "translation", "translation": translation})
    entry = {"datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    path = save(folder / "a.zarr", names=names, entry=entry, **rest)
    with edited(path / "zarr.json") as group:
        axes = group["attributes"]["ome"]["multiscales"][0]["axes"]
        for axis, unit in zip(axes, unit_names, strict=True):
            axis.update({key: unit} if unit else {})
    return path


def halved(source, *options):
    options = "--scale", "1/2", "--method", "area", *options
    return resampled("resize", source, *options, name="out.ome.zarr")


def stated(store):
    """The units, the scale and the translation."""
    (entry,) = zarr.open_group(store, mode="r").attrs["ome"]["multiscales"]
    scale, translation = entry["datasets"][0]["coordinateTransformations"]
    return [axis.get("unit") for axis in entry["axes"]], scale["scale"], translation["translation"]


def written(image, folder):
    grid = OutputGrid.of_source(image.size_xyz, np.eye(4))
    output = ome_zarr.plan_output(image, [grid], WriteOptions(".ome.zarr"), pytest.fail)
    output.begin(folder)
    output.complete(folder)
    return folder


def test_z_without_a_unit_stays_unknown(tmp_path):
    source = calibrated(tmp_path, [1, 0.5, 0.5], [None, *MICRONS[1:]], data=ramp(8, 8, 8))
    output, warnings = halved(source)
    assert stated(output)[:2] == ([None, *MICRONS[1:]], [2, 1, 1]) and not warnings
    assert succeed("info", output)["spacing"] == [1, 1, None]


def test_a_unit_that_is_not_understood_is_not_taken_as_another(tmp_path):
    source = calibrated(tmp_path, [3, 0.5, 0.5], ["cubit", *MICRONS[1:]])
    warnings = []
    assert open_reader(source, warnings.append).image.spacing == (0.5, 0.5, None)
    assert "'cubit'" in warnings[0] and "--input-spacing" in warnings[0]
    output, warnings = resampled(
        "up3d", source, "--scale", 1, "--input-spacing", 0.5, 0.5, 4, name="b.ome.zarr"
    )
    assert stated(output)[:2] == (MICRONS, [4, 0.5, 0.5]) and not warnings


@pytest.mark.parametrize("unit", [*LENGTHS.split(), "cubit"])
def test_a_unit_keeps_its_name(tmp_path, unit):
    image = open_reader(calibrated(tmp_path, [3, 2, 1], [unit] * 3)).image
    assert stated(written(image, tmp_path / "b"))[:2] == ([unit] * 3, [3, 2, 1])


@pytest.mark.parametrize(
    ("unit", "name", "size"), [("dm", "decimeter", 2), ("Mm", "megameter", 2), ("dam", "meter", 20)]
)
def test_a_unit_is_written_by_a_name_that_the_format_has(tmp_path, monkeypatch, unit, name, size):
    monkeypatch.setitem(units.METRES, "dam", Fraction(10))
    image = Image("ZYXS", (1, 2, 2, 1), VOLUME.dtype, 2, (2, 2, None), unit)
    assert stated(written(image, tmp_path))[:2] == ([name] * 2, [size] * 2)


@pytest.mark.parametrize(("unit", "seconds"), [("day", 172_800), ("picosecond", 2e-12)])
@pytest.mark.parametrize("key", ["unit", "units"])
def test_units_under_either_key(tmp_path, key, unit, seconds):
    names = [unit, *MICRONS[1:]]
    source = calibrated(tmp_path, [2, 3, 3], names, names="tyx", key=key)
    image = open_reader(source).image
    assert (image.unit, image.frame_seconds) == ("um", seconds)
    assert stated(written(image, tmp_path / "b"))[:2] == (names, [2, 3, 3])


def test_a_frame_interval_in_an_unknown_unit_is_named_when_it_is_lost(tmp_path):
    source = calibrated(tmp_path, [2, 3, 3], ["beat", *MICRONS[1:]], names="tyx")
    assert "frame interval" in resampled("up3d", source, "--scale", 1)[1]


def test_a_negative_scale_keeps_every_row_in_its_place(tmp_path):
    data = np.broadcast_to(np.arange(14.0, -1, -2)[:, None], (2, 8, 2))  # Each holds its own Y.
    source = calibrated(tmp_path, [1, -2, 1], translation=[0, 14, 0], data=data)
    output, warnings = halved(source)
    _, scale, translation = stated(output)
    assert (translation[1] + scale[1] * np.arange(4)).tolist() == [13, 9, 5, 1] and not warnings
    assert zarr.open_array(output / "0")[0, :, 0].tolist() == [13, 9, 5, 1]


def test_a_reference_lends_its_negative_scale(tmp_path):
    reference = calibrated(tmp_path, [1, -1, 1], ["millimeter"] * 3, [0, 3, 0], data=ramp(4, 4, 4))
    source = save_nifti(tmp_path / "b.nii", xyzt_units=2)
    output, warnings = resampled("resize", source, "--like", reference, name="c.ome.zarr")
    assert stated(output)[1:] == ([1, -1, 1], [0, 3, 0]) and "flipped" not in warnings
    assert np.array_equal(zarr.open_array(output / "0")[...], ramp(4, 4, 4).T[:, ::-1])


@pytest.mark.parametrize(
    ("scale", "translation", "cause"),
    [
        ([2, 2, 2], None, "scale, [2, 2, 2], has 3 numbers for 4 axes"),
        ([2], None, "has 1 numbers for 4 axes"),
        ([1, 2, 2, 2], [1, 1], "translation, [1, 1], has 2 numbers"),
        ([1, None, 2, 2], None, "scale is no list of numbers"),
        ([1, float("nan"), 2, 2], None, "not finite"),
        ([1, 1e200, 2, 2], None, "cannot be right"),
        ([1, 1e-200, 2, 2], None, "cannot be right"),
    ],
)
def test_a_senseless_scale_is_named_and_can_be_overruled(tmp_path, scale, translation, cause):
    source = calibrated(
        tmp_path,
        scale,
        [None, *MICRONS],
        translation,
        "czyx",
        data=ramp(2, 2, 2, 2),
        chunks=(2,) * 4,
    )
    message = fail("up3d", source, "--scale", 1)
    assert cause in message and "--input-spacing" in message
    output, _ = halved(source, "--input-spacing", "3um")
    assert stated(output)[:2] == ([None, *MICRONS], [1, 6, 6, 6])


@pytest.mark.parametrize(
    ("axes", "spacing"),
    [
        ([{"name": f"dim_{n}", "unit": "micrometer"} for n in range(3)], (1, 2, 3)),
        ([{"name": name, "type": "channel", "unit": "nanometer"} for name in "abc"], (1, 2, 3)),
        ([{"name": "t", "unit": "second"}, {"name": "c"}, {"name": "x"}], (None, None, None)),
        (["t", "c", "z", "y", "x"], (None, 2, 3)),
    ],
)
def test_axes_overrule_metadata_that_makes_no_image(tmp_path, axes, spacing):
    source = calibrated(tmp_path, [3, 2, 1])
    with edited(source / "zarr.json") as group:
        group["attributes"]["ome"]["multiscales"][0]["axes"] = axes
    assert "--axes" in fail("up3d", source, "--scale", 1)
    image = open_reader(source, axes="ZYX").image
    assert (image.size_xyz, image.spacing) == ((11, 9, 5), spacing)


@pytest.mark.parametrize("letters", ["YX", "YYX", "ZCX"])
def test_axes_must_suit_the_array(tmp_path, letters):
    assert "--axes" in fail("up3d", save(tmp_path / "a.zarr"), "--scale", 1, "--axes", letters)


@pytest.mark.parametrize(("translation", "origin"), [(None, "centre"), ([0, 0, 0], None)])
def test_an_origin_is_assumed_only_without_a_translation(tmp_path, translation, origin):
    source = calibrated(tmp_path, [2, 2, 2], translation=translation)
    assert open_reader(source).image.assumed_origin == origin


@pytest.mark.parametrize(
    ("colours", "expected"),
    [(["00ff00", "#0000FF"], ("00FF00", "0000FF")), (["00FF00", "sky"], ())],
)
def test_channel_colours_are_read(tmp_path, colours, expected):
    omero = {"channels": [{"color": colour} for colour in colours]}
    source = save(tmp_path / "a.zarr", VOLUME[:2], "cyx", ome={"omero": omero})
    assert open_reader(source).image.channel_colours == expected


@pytest.mark.parametrize("names", [(), ("GFP", "DAPI")])
def test_channel_colours_are_written(tmp_path, names):
    colours = "00FF00", "0000FF"
    image = Image(
        "CZYXS", (2, 1, 3, 3, 1), VOLUME.dtype, 2, channel_names=names, channel_colours=colours
    )
    group = zarr.open_group(written(image, tmp_path), mode="r")
    pytest.importorskip("ome_zarr_models.v05").Image.from_zarr(group)
    assert tuple(each["color"] for each in group.attrs["ome"]["omero"]["channels"]) == colours
