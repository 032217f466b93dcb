"""TIFF under makers' names. The files are built as each maker's format is documented."""

import io
import re
import struct

import imagecodecs
import numpy as np
import ome_types
import pytest
import tifffile
from files import load
from PIL import Image as Pillow
from support import fail, random_array, succeed

SLIDE = random_array((130, 200, 3), "uint8")
LABEL = random_array((20, 20, 3), "uint8")
TILED = {"tile": (32, 32), "metadata": None}
STRIPS = {"metadata": None}
QUARTER_MICRON = {"resolution": (40000, 40000), "resolutionunit": "centimeter"}


def converted(source, *options):
    """The voxels and the OME pixels of the default output, and the warnings."""
    record = succeed("convert", source, "--force", *options)
    assert record["output"] == str(source.with_name("in_convert.ome.tif"))
    pixels = ome_types.from_xml(tifffile.tiffcomment(record["output"])).images[0].pixels
    assert pixels.physical_size_x_unit.value == "µm"
    assert not any("--series" in warning for warning in record["warnings"])
    return load(record["output"]), pixels


def channels_of(pixels):
    return [(channel.name, channel.color.as_rgb_tuple()) for channel in pixels.channels]


def write_aperio(path):
    head = "Aperio Image Library v12\r\n"
    with tifffile.TiffWriter(path) as file:
        file.write(SLIDE, description=f"{head}200x130|AppMag = 40|MPP = 0.25", **TILED)
        file.write(SLIDE[::3, ::3], description=f"{head}200x130 -> 67x44|MPP = 0.25", **STRIPS)
        file.write(SLIDE[:-2:4, ::4], description=f"{head}200x130 -> 50x32", **TILED)
        file.write(LABEL, description=f"{head}label 20x20", subfiletype=1, **STRIPS)
        file.write(SLIDE[::5, ::5], description=f"{head}macro 40x26", subfiletype=9, **STRIPS)


def write_ventana(path):
    xmp = b'<Metadata><iScan Magnification="40" ScanRes="0.25"/></Metadata>'
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(
            LABEL, description="Label_Image", extratags=[(700, "B", len(xmp), xmp)], **STRIPS
        )
        file.write(SLIDE, description="level=0 mag=40 quality=95", **TILED)
        file.write(SLIDE[:-2:4, ::4], description="level=1 mag=10 quality=95", **TILED)


def write_leica(path):
    image = '<image><pixels>{}</pixels><view sizeX="{}" sizeY="{}"/></image>'
    macro = image.format('<dimension r="0" ifd="0"/>', 9000000, 9000000)
    main = image.format('<dimension r="0" ifd="1"/><dimension r="1" ifd="2"/>', 50000, 32500)
    slide = f'<collection sizeX="9000000" sizeY="9000000">{macro}{main}</collection>'
    xml = '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(LABEL, description=f"{xml}{slide}</scn>", **TILED)
        file.write(SLIDE, **TILED, **QUARTER_MICRON)
        file.write(SLIDE[:-2:4, ::4], **TILED)


def qpi(kind, inside=""):
    root = "PerkinElmer-QPI-ImageDescription"
    description = (
        f'<?xml version="1.0" encoding="utf-16"?>\r\n<{root}><ImageType>{kind}</ImageType>'
    )
    return {"description": f"{description}{inside}</{root}>", "software": "PerkinElmer-QPI"}


def write_brightfield_qpi(path):
    with tifffile.TiffWriter(path) as file:
        file.write(SLIDE, **qpi("FullResolution"), **TILED, **QUARTER_MICRON)
        file.write(SLIDE[::3, ::3], **qpi("Thumbnail"), **STRIPS)
        file.write(SLIDE[:-2:4, ::4], **qpi("ReducedResolution"), subfiletype=1, **STRIPS)
        file.write(LABEL, **qpi("Label"), **STRIPS)


SLIDES = {
    ".svs": write_aperio,
    ".bif": write_ventana,
    ".scn": write_leica,
    ".qptiff": write_brightfield_qpi,
}


@pytest.mark.parametrize("extension", SLIDES)
def test_a_slide_is_its_specimen_at_each_level(tmp_path, extension):
    SLIDES[extension](source := tmp_path / f"in{extension}")
    info = succeed("info", source)
    assert (info["levels"], info["series"]) == ([[200, 130], [50, 32]], None)
    for level, (expected, size) in enumerate([(SLIDE, 0.25), (SLIDE[:-2:4, ::4], 1)]):
        data, pixels = converted(source, "--input-level", level)
        np.testing.assert_array_equal(data, expected)
        assert (pixels.physical_size_x, pixels.physical_size_y) == (size, size)
    assert "2 levels" in fail("info", source, "--input-level", 2)


def test_a_philips_slide_whose_levels_are_padded(tmp_path):
    level = (
        '<DataObject ObjectType="PixelDataRepresentation"><Attribute Name="DICOM_PIXEL_SPACING">'
        "&quot;{0}&quot; &quot;{0}&quot;</Attribute></DataObject>"
    )
    levels = level.format(0.00025) + level.format(0.0005)
    xml = f'<?xml version="1.0"?><DataObject><Array>{levels}</Array></DataObject>'
    with tifffile.TiffWriter(source := tmp_path / "in.tiff") as file:
        file.write(SLIDE[:96, :160], description=xml, software="Philips DP v1.0", **TILED)
        file.write(SLIDE[:64, :96], subfiletype=1, **TILED)
        file.write(LABEL, description="Macro", **STRIPS)
    record = succeed("convert", source, "--input-level", 1)
    np.testing.assert_array_equal(tifffile.imread(record["output"]), SLIDE[:48, :80])
    assert (record["spacing"], record["unit"]) == ([0.5, 0.5], "um")


def test_a_slides_label_is_read_only_when_it_is_named(tmp_path):
    write_aperio(source := tmp_path / "in.svs")
    record = succeed("convert", source, "--series", 2)
    np.testing.assert_array_equal(load(record["output"]), LABEL)
    assert record["spacing"] is None


@pytest.mark.parametrize(
    ("filters", "names"), [(["DAPI", "Cy5"], ["DAPI", "Cy5"]), (["Cy5", "Cy5"], ["CD3", "CD8"])]
)
def test_a_qptiffs_channels(tmp_path, filters, names):
    data, colours = random_array((2, 64, 96), "uint16"), [(0, 0, 255), (255, 128, 0)]
    said = [
        f"<Name>{name}</Name><Color>{r},{g},{b}</Color><Biomarker>{marker}</Biomarker>"
        for name, (r, g, b), marker in zip(filters, colours, ["CD3", "CD8"], strict=True)
    ]
    with tifffile.TiffWriter(source := tmp_path / "in.qptiff") as file:
        for plane, inside in zip(data, said, strict=True):
            file.write(plane, **qpi("FullResolution", inside), **TILED, **QUARTER_MICRON)
        file.write(LABEL, **qpi("Thumbnail"), **STRIPS)
        for plane, inside in zip(data, said, strict=True):
            file.write(plane[::2, ::2], **qpi("ReducedResolution", inside), **TILED)
    found, pixels = converted(source, "--input-level", 1)
    np.testing.assert_array_equal(found, data[:, ::2, ::2])
    assert channels_of(pixels) == list(zip(names, colours, strict=True))


def write_hamamatsu(path, pages):
    """Each page is one JPEG with restart markers. Links have 8 bytes, and values a high half."""
    content, link = bytearray(b"II*\0" + bytes(8)), 4

    def stored(data):
        content.extend(data)
        return len(content) - len(data)

    for jpeg, (height, width), magnification in pages:
        scan = jpeg.index(b"\xff\xda")
        starts = [
            scan + 14,
            *(scan + m.end() for m in re.finditer(rb"\xff[\xd0-\xd7]", jpeg[scan:])),
        ]
        resolution = stored(struct.pack("<II", 1000 * abs(magnification), 1))
        tags = {256: width, 257: height, 259: 7, 262: 6, 273: stored(jpeg), 277: 3, 278: height}
        tags |= {279: len(jpeg), 296: 3, 65420: 1}
        entries = [(code, 4, 1, value) for code, value in tags.items()]
        entries += [
            (258, 3, 3, stored(struct.pack("<3H", 8, 8, 8))),
            (271, 2, 10, stored(b"Hamamatsu\0")),
        ]
        entries += [(282, 5, 1, resolution), (283, 5, 1, resolution)]
        entries += [(65421, 11, 1, int.from_bytes(struct.pack("<f", magnification), "little"))]
        entries += [(65426, 4, len(starts), stored(np.array(starts, "<u4").tobytes()))]
        struct.pack_into("<Q", content, link, len(content))
        content += struct.pack("<H", len(entries))
        content += b"".join(struct.pack("<HHII", *entry) for entry in sorted(entries))
        link = stored(bytes(8 + 4 * len(entries)))
    path.write_bytes(content)


def test_a_hamamatsu_slide(tmp_path):
    pages = []
    for data, magnification in (
        (SLIDE[:128, :192], 40),
        (SLIDE[:32, :48], 10),
        (LABEL[:16, :16], -1),
    ):
        how = {"subsampling": 0, "restart_marker_blocks": 2}
        Pillow.fromarray(data).save(jpeg := io.BytesIO(), "JPEG", **how)
        pages.append((jpeg.getvalue(), data.shape[:2], magnification))
    write_hamamatsu(source := tmp_path / "in.ndpi", pages)
    for level, size in enumerate((0.25, 1)):
        data, pixels = converted(source, "--input-level", level, "--crop", "20:", "10:")
        np.testing.assert_array_equal(data, imagecodecs.jpeg_decode(pages[level][0])[10:, 20:])
        assert pixels.physical_size_x == size


def write_zeiss(path, data, names, colours, **how):
    """`data` is PTZCYX. Each plane is followed by a thumbnail."""
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    info["MagicNumber"], info["StructureSize"], info["ScanType"] = 0x0400494C, info.nbytes, 6
    for key, length in zip(["P", "Time", "Z", "Channels", "Y", "X"], data.shape, strict=True):
        info[f"Dimension{key}"] = length
    info["VoxelSizeX"], info["VoxelSizeY"], info["VoxelSizeZ"] = 2e-7, 2e-7, 1.5e-6
    info["TimeIntervall"], info["OffsetChannelColors"] = 2.5, 0xABCDEF01
    with tifffile.TiffWriter(path) as file:
        for number, plane in enumerate(data.reshape(-1, *data.shape[3:])):
            tags = [] if number else [(34412, "B", info.nbytes, info.tobytes())]
            file.write(plane.squeeze(), extratags=tags, metadata=None, **how)
            file.write(LABEL, subfiletype=1, metadata=None)
    spelled = b"".join(struct.pack("<I", len(name) + 1) + name.encode() + b"\0" for name in names)
    rgba = b"".join(bytes([*colour, 0]) for colour in colours)
    head = struct.pack(
        "<6I", 24 + len(rgba + spelled), len(names), len(names), 24, 24 + len(rgba), 0
    )
    content = path.read_bytes()
    content = content.replace(struct.pack("<I", 0xABCDEF01), struct.pack("<I", len(content)))
    path.write_bytes(content + head + rgba + spelled)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_zeiss_stack_has_channels_and_a_series_for_each_position(tmp_path, compression):
    data, source = random_array((2, 4, 5, 3, 6, 8), "uint8"), tmp_path / "in.lsm"
    names, colours = ["Ch1", "Ch2", "T PMT"], [(0, 255, 0), (255, 0, 64), (255, 255, 255)]
    how = {"photometric": "rgb", "planarconfig": "separate", "compression": compression}
    write_zeiss(source, data, names, colours, **how)
    assert succeed("info", source)["series"] == [[8, 6, 5]] * 2
    found, pixels = converted(source, "--series", 1)
    np.testing.assert_array_equal(found, data[1])
    assert channels_of(pixels) == list(zip(names, colours, strict=True))
    assert (pixels.physical_size_x, pixels.physical_size_z, pixels.time_increment) == (
        0.2,
        1.5,
        2.5,
    )


def test_a_zeiss_palette_does_not_make_labels(tmp_path):
    data, source = random_array((1, 1, 2, 1, 6, 8), "uint8"), tmp_path / "in.lsm"
    green = np.outer([0, 257, 0], np.arange(256)).astype("uint16")
    write_zeiss(source, data, ["Ch1"], [(0, 255, 0)], colormap=green)
    assert not succeed("info", source)["labels"]
    assert channels_of(converted(source)[1]) == [("Ch1", (0, 255, 0))]


def test_a_metamorph_time_series(tmp_path):
    """For each plane, UIC2 has a distance, and the day and the millisecond of two times."""
    planes, source = random_array((3, 6, 8), "uint16"), tmp_path / "in.stk"
    times = [n for t in (1000, 1250, 1500) for n in (0, 1, 2451545, t, 2451545, t)]
    tags = [(33628, "I", 2, [0, 0]), (33629, "2I", 9, times)]
    tifffile.imwrite(source, planes[0], metadata=None, extratags=tags)
    with tifffile.TiffFile(source) as file:
        uic2 = file.pages[0].tags[33629].offset
    content = bytearray(source.read_bytes() + planes[1:].tobytes())
    struct.pack_into("<I", content, uic2 + 4, 3)
    source.write_bytes(content)
    record = succeed("convert", source, "--time", "1:")
    np.testing.assert_array_equal(load(record["output"]), planes[1:])
    assert succeed("info", record["output"])["frame_seconds"] == 0.25
