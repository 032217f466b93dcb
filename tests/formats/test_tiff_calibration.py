"""Voxel sizes, units and colours are carried over or spoken of, and never guessed in silence."""

import struct

import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.tiff_support import (
    imagej_header,
    numbered,
    ome_image,
    ome_xml,
    rewritten,
    write_pages,
)
from support import fail, random_array, succeed

from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.table import open_image


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


def image_of(path):
    reader = open_image(str(path), ReadOptions(), ignore)
    reader.close()
    return reader.image


def write_ome(path, z, z_unit):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": z}
    image = ome_image(SizeZ=4, PhysicalSizeZUnit=z_unit, **sizes)
    return write_pages(path, numbered(4), ome_xml(image))


@pytest.mark.parametrize(
    ("z", "unit"), [(2e-5, "dm"), (2e-12, "Mm"), (2e9, "fm"), (2e4, "Å"), (2 / 25.4, "thou")]
)
def test_each_axis_of_an_ome_tiff_has_its_own_unit(source, z, unit):
    output = succeed("resize", write_ome(source, z, unit), "--scale", "1/2")["output"]
    pixels = tifffile.xml2dict(tifffile.tiffcomment(output))["OME"]["Image"]["Pixels"]
    assert (pixels["PhysicalSizeZ"], pixels["PhysicalSizeZUnit"]) == (pytest.approx(4), "µm")


@pytest.mark.parametrize("unit", ["pixel", "reference frame", "furlong"])
@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_a_unit_that_is_not_understood_is_not_taken_as_another(source, kind, unit):
    write_ome(source, 2, unit)
    if kind == "imagej":
        header = imagej_header(images=4, slices=4, unit="um", zunit=unit, spacing=2)
        write_pages(source, numbered(4), header, resolution=(2, 2), resolutionunit=1)
    record = rewritten(source)
    assert (record["spacing"], "along Z is in" in record["warnings"]) == ([0.5, 0.5, None], True)
    record = rewritten(source, "--input-spacing", "1um", "1um", "3um")
    assert (record["spacing"], record["warnings"]) == ([1, 1, 3], "")


def test_input_spacing_does_not_lend_its_unit_to_other_axes(source):
    write_pages(source, numbered(4), imagej_header(images=4, slices=4, unit="furlong", spacing=2))
    assert rewritten(source, "--input-spacing", "1um", "1um")["spacing"] == [1, 1, None]


@pytest.mark.parametrize(
    ("unit", "tag", "size", "is_doubted"),
    [("um", 3, 0.5, False), ("um", 2, 5e-5, False), ("micron", 3, 5e-5, True)],
)
def test_an_imagej_unit_with_tags_in_centimetres(source, unit, tag, size, is_doubted):
    """The sizes are those that ImageJ 1.53 shows."""
    header = imagej_header(images=4, slices=4, unit=unit, spacing=2)
    write_pages(source, numbered(4), header, resolution=(20000, 20000), resolutionunit=tag)
    assert image_of(rewritten(source)["output"]).spacing == (size, size, 2)
    assert bool(image_of(source).spacing_doubt) == is_doubted


@pytest.mark.parametrize(
    ("unit", "seconds"), [("\\u00B5s", 250e-6), ("ns", 250e-9), ("beat", None)]
)
def test_an_imagej_frame_interval(source, unit, seconds):
    write_pages(source, numbered(4), imagej_header(images=4, frames=4, finterval=250, tunit=unit))
    record = rewritten(source, name="out.nii")
    assert nib.load(record["output"]).header["pixdim"][4] == pytest.approx(seconds or 1)
    assert ("frame interval in 'beat'" in record["warnings"]) == (seconds is None)


def metaseries(state="on", unit="um"):
    properties = [
        ("state", "bool", state),
        ("x", "float", 0.645),
        ("y", "float", 0.645),
        ("units", "string", unit),
    ]
    inside = "".join(
        f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
        for name, kind, value in properties
    )
    description = f"<MetaData><PlaneInfo>{inside}</PlaneInfo></MetaData>"
    return {"description": description, "software": "MetaSeries"}


APERIO = "Aperio Image Library v12\n8x6 (256x256) JPEG/RGB Q=30|AppMag = 20|MPP = 0.4990"
ZEISS_SEM = "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 2.5 nm\r\n"
FEI = "[Scan]\r\nPixelWidth=3.5e-009\r\nPixelHeight=3.5e-009\r\n"
DPI_72 = {"resolution": (72, 72), "resolutionunit": "inch"}


@pytest.mark.parametrize(
    ("how", "size", "unit"),
    [
        (metaseries(), 0.645, "um"),
        (metaseries(state="off"), 1 / 72, "inch"),
        (metaseries(unit="pixel"), 1 / 72, "inch"),
        ({"description": APERIO}, 0.499, "um"),
        ({"description": APERIO.replace("0.4990", "unknown")}, 1 / 72, "inch"),
        ({"extratags": [(34118, "s", 0, ZEISS_SEM)]}, 2.5, "nm"),
        ({"extratags": [(34682, "s", 0, FEI)]}, 3.5, "nm"),
    ],
)
def test_a_makers_pixel_size_beats_the_resolution_tags(source, how, size, unit):
    write_pages(source, numbered(1), **how, **DPI_72)
    halved = image_of(succeed("resize", source, "--scale", "1/2")["output"])
    assert (halved.spacing[:2], halved.unit) == (pytest.approx((2 * size,) * 2), unit)


def test_the_tags_of_a_zeiss_lsm_stack(source):
    """Each plane is followed by its thumbnail, and sizes are in metres."""
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    info["MagicNumber"], info["StructureSize"] = 0x0400494C, info.nbytes
    for key, length in {"X": 8, "Y": 6, "Z": 3, "Channels": 1, "Time": 1}.items():
        info[f"Dimension{key}"] = length
    info["VoxelSizeX"], info["VoxelSizeY"], info["VoxelSizeZ"] = 2e-7, 2e-7, 1.5e-6
    tags = [(34412, "B", info.nbytes, info.tobytes())]
    with tifffile.TiffWriter(source) as file:
        for plane in numbered(3):
            file.write(plane, extratags=tags, metadata=None)
            file.write(
                np.zeros((3, 2, 2), "uint8"), photometric="rgb", subfiletype=1, metadata=None
            )
    record = rewritten(source)
    assert (record["spacing"], record["unit"]) == ([0.2, 0.2, 1.5], "um")
    np.testing.assert_array_equal(tifffile.imread(record["output"]), numbered(3))


def test_the_tags_of_a_metamorph_stack(source):
    """UIC1 lists pairs of a key and a value or its offset, and UIC2 six numbers for each plane."""
    planes = numbered(3)
    uic1, uic2 = (33628, "I", 8, [0] * 8), (33629, "2I", 9, [3, 2, 2451545, 0, 2451545, 0] * 3)
    tifffile.imwrite(source, planes[0], metadata=None, extratags=[uic1, uic2], **DPI_72)
    with tifffile.TiffFile(source) as file:
        first, second = (file.pages[0].tags[code] for code in (33628, 33629))
    content = bytearray(source.read_bytes() + planes[1:].tobytes())
    end = len(content)
    content += struct.pack("<3I3s", 645, 1000, 3, b"um")
    struct.pack_into("<8I", content, first.valueoffset, 3, 1, 4, end, 5, end, 6, end + 8)
    struct.pack_into("<I", content, first.offset + 4, 4)
    struct.pack_into("<I", content, second.offset + 4, 3)
    source.write_bytes(content)
    record = rewritten(source)
    assert (record["spacing"], record["unit"]) == ([0.645, 0.645, 1.5], "um")
    np.testing.assert_array_equal(tifffile.imread(record["output"]), planes)


@pytest.mark.parametrize(
    ("resolution", "unit", "dpi"),
    [
        (72, "inch", 72),
        (96, "inch", 96),
        (118.11, "centimeter", 300),
        (28.35, "centimeter", 72),
        (73, "inch", None),
        (72, "centimeter", None),
    ],
)
def test_a_default_resolution_is_doubted(source, resolution, unit, dpi):
    write_pages(source, numbered(1), resolution=(resolution,) * 2, resolutionunit=unit)
    doubt = image_of(source).spacing_doubt
    assert f"{dpi} dpi" in doubt if dpi else doubt is None
    assert rewritten(source)["warnings"] == ""


@pytest.mark.parametrize(
    ("metadata", "options", "warns"),
    [
        ({"spacing": 2}, [], True),
        ({"spacing": 2}, ["--axes", "CYX"], False),
        ({"spacing": 2, "mode": "composite"}, [], False),
        ({"spacing": 2, "axes": "ZYX"}, [], False),
        ({}, [], False),
    ],
)
def test_slices_that_are_filed_as_channels(source, metadata, options, warns):
    tifffile.imwrite(source, numbered(5), imagej=True, metadata=metadata)
    assert ("--axes ZYX" in rewritten(source, *options)["warnings"]) == warns


def greys(levels, rest=0):
    return np.tile(np.r_[levels, [rest] * (256 - len(levels))].astype("uint16"), (3, 1))


RAMP = np.linspace(0, 65535, 89)


@pytest.mark.parametrize(
    ("colormap", "method"),
    [
        (greys(RAMP), "linear"),
        (greys(RAMP, rest=65535), "linear"),
        (greys(RAMP[::-1]), "linear"),
        (greys(RAMP[:64].repeat(4)), "linear"),
        (greys(np.random.default_rng(0).permutation(RAMP)), "label"),
        (greys([0, 30000, 65535]), "label"),
        (greys(RAMP) * [[1], [1], [0]], "label"),
    ],
    ids=["padded", "padded white", "falling", "stepped", "shuffled", "a mask", "yellow"],
)
def test_a_ramp_of_greys_is_intensities(source, colormap, method):
    tifffile.imwrite(source, numbered(2, "uint8"), colormap=colormap.astype("uint16"))
    assert succeed("resize", source, "--scale", 2)["method"] == method


@pytest.mark.parametrize("name", ["out.nii", "out.ome.zarr"])
@pytest.mark.parametrize(
    ("description", "lost"),
    [
        (
            ome_xml(ome_image('<TiffData/><Plane TheZ="0" TheC="0" TheT="0" PositionX="9"/>')),
            "plane positions",
        ),
        (imagej_header(unit="um", xorigin=-3), "origin"),
    ],
    ids=["ome", "imagej"],
)
def test_a_position_that_is_left_out_is_named(source, description, lost, name):
    assert lost in rewritten(write_pages(source, numbered(1), description), name=name)["warnings"]
    assert rewritten(source)["warnings"] == ""


def lut(red, green, blue):
    return np.outer([red, green, blue], np.arange(256)).astype("uint8")


def test_colours_and_names_pass_from_imagej_to_ome(source):
    metadata = {"axes": "ZCYX", "LUTs": [lut(0, 1, 0), lut(1, 0, 1)], "Labels": ["GFP", "細胞"] * 3}
    tifffile.imwrite(source, random_array((3, 2, 6, 8), "uint8"), imagej=True, metadata=metadata)
    assert image_of(source).channel_colours == ("00FF00", "FF00FF")
    record = rewritten(source, name="out.ome.tif")
    pixels = tifffile.xml2dict(tifffile.tiffcomment(record["output"]))["OME"]["Image"]["Pixels"]
    channels = [(channel["Name"], channel["Color"]) for channel in pixels["Channel"]]
    assert channels == [("GFP", 0x00FF00FF), ("細胞", 0xFF00FFFF - 2**32)]
    assert record["warnings"] == ""
    assert image_of(record["output"]).channel_colours == ("00FF00", "FF00FF")
    assert "colours" in rewritten(source, name="out.nii")["warnings"]


def test_a_lut_of_many_colours_is_named_as_lost(source):
    metadata = {"axes": "CYX", "LUTs": [lut(0, 0, 1), random_array((3, 256), "uint8")]}
    tifffile.imwrite(source, numbered(2), imagej=True, metadata=metadata)
    assert image_of(source).channel_colours == ("0000FF", "FFFFFF")
    assert "LUTs" in rewritten(source, name="out.ome.tif")["warnings"]


def test_channels_of_another_format_make_a_hyperstack(source):
    data = random_array((2, 3, 6, 8), "uint16")
    sizes = {f"PhysicalSize{axis}": 0.5 for axis in "XYZ"}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes}
    tifffile.imwrite(source, data, ome=True, photometric="minisblack", metadata=metadata)
    store = source.parent / "a.ome.zarr"
    rewritten(source, name=store.name)
    with tifffile.TiffFile(rewritten(store)["output"]) as file:
        assert (file.series[0].kind, file.series[0].axes) == ("imagej", "ZCYX")
        assert file.imagej_metadata["Labels"] == ["DAPI", "GFP"] * 3
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.5, "um")
        np.testing.assert_array_equal(file.asarray(), data.swapaxes(0, 1))


def test_angstroms_on_the_command_line(source):
    write_pages(source, numbered(1), imagej_header(unit="nm"), resolution=(2, 2), resolutionunit=1)
    assert succeed("resize", source, "--spacing", "10A", "10A")["shape"] == [4, 3]
    assert "lengths such as" in fail("resize", source, "--spacing", "10B", code=2)
