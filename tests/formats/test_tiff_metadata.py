"""Calibration and metadata of each kind of TIFF, and conversion."""

from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
import tifffile
from support import fail, random_array, succeed

TEXT = '[red] <&> "naïve" 細胞'
STACK = random_array((5, 8, 8), "uint16")


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


@pytest.fixture
def resample(tmp_path):
    """Run a command, and give the open output with the warnings."""
    files = []

    def run(*arguments, extension=".tif"):
        record = succeed(*arguments, "-o", tmp_path / f"out{len(files)}{extension}")
        files.append(tifffile.TiffFile(record["output"]))
        return files[-1], " ".join(record["warnings"])

    yield run
    for file in files:
        file.close()


def write_imagej(path, data=STACK, **metadata):
    metadata = {"axes": "ZYX", "spacing": 0.3, "unit": "um", **metadata}
    tifffile.imwrite(path, data, imagej=True, resolution=(10, 10), metadata=metadata)


def ome_pixels(file):
    return ElementTree.fromstring(file.ome_metadata).find("{*}Image/{*}Pixels")


def physical_sizes(file):
    pixels = ome_pixels(file)
    return [
        (float(pixels.get(f"PhysicalSize{axis}")), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "XYZ"
        if f"PhysicalSize{axis}" in pixels.attrib
    ]


def test_imagej_calibration_follows_the_grid(source, resample):
    write_imagej(source, xorigin=3, zorigin=1)
    file, warnings = resample("up3d", source, "--scale", "2")
    header = file.imagej_metadata
    assert (header["slices"], header["spacing"], header["unit"], warnings) == (10, 0.15, "um", "")
    assert file.pages[0].tags["XResolution"].value == (20, 1)
    assert (header["xorigin"], header["zorigin"]) == (6, 2)
    assert file.series[0].dataoffset is not None  # ImageJ reads a stack as one run


def test_imagej_leaves_out_a_slice_distance_of_one(source, resample):
    tifffile.imwrite(source, STACK, imagej=True, metadata={"axes": "ZYX", "unit": "\\u00B5m"})
    file, _ = resample("up3d", source, "--scale", "2")
    assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.5, "\\u00B5m")


@pytest.mark.parametrize(
    "unit", [b"\\u00B5m", b"micron", b"microns", b"\xb5m", b"\xc2\xb5m", b"\xce\xbcm"]
)
def test_every_spelling_of_a_micrometre(source, unit):
    description = b"ImageJ=1.53\nimages=5\nslices=5\nunit=" + unit + b"\nspacing=0.3\n"
    tifffile.imwrite(source, STACK, description=description, metadata=None, resolution=(10, 10))
    output = succeed("resize", source, "--spacing", "50nm")["output"]
    record = succeed("up3d", output, "--scale", "1", "--dry-run")
    assert (record["shape"], record["spacing"], record["unit"]) == ([16, 16, 30], [0.05] * 3, "um")


def test_there_and_back_by_like_restores_the_calibration(source, resample):
    metadata = {"axes": "ZYX", "spacing": 0.1499999999996362, "unit": "micron"}
    resolution = ((1476923, 50000),) * 2
    tifffile.imwrite(source, STACK, imagej=True, resolution=resolution, metadata=metadata)
    there, _ = resample("resize", source, "--scale", "0.7")
    back, _ = resample("resize", there.filehandle.path, "--like", source)
    assert back.series[0].shape == STACK.shape
    assert metadata.items() - back.imagej_metadata.items() == {("axes", "ZYX")}
    assert back.pages[0].tags["XResolution"].value == resolution[0]


def test_a_latin_1_description_stays_text(source, resample):
    tifffile.imwrite(source, STACK[0], description=b"caf\xe9 5\xb5m", metadata=None)
    assert resample("up3d", source, "--scale", "2")[0].pages[0].description == "café 5µm"


def test_a_hyperstack_keeps_its_display(source, resample):
    luts = list(random_array((2, 3, 256), "uint8"))
    kept = {"finterval": 250, "tunit": "ms", "mode": "composite", "Info": TEXT}
    kept["Ranges"] = (1.0, 9.0, 2.0, 8.0)
    data = random_array((2, 3, 2, 4, 4), "uint16")
    write_imagej(source, data, axes="TZCYX", LUTs=luts, Labels=["DAPI", "GFP"] * 6, **kept)
    file, warnings = resample("resize", source, "--scale", "2", "--method", "linear")
    header = file.imagej_metadata
    assert ({key: header[key] for key in kept}, warnings) == (kept, "")
    assert header["Labels"] == ["DAPI", "GFP"] * 12
    np.testing.assert_array_equal(header["LUTs"], luts)
    brighter, _ = resample("upfirdn", source, "--filter", "1,1", "--gain", "3")
    assert "Ranges" not in brighter.imagej_metadata


def test_slice_labels_and_drawings_do_not_go_stale(source, resample):
    write_imagej(source, Labels=list("abcde"), ROI=b"Iout" + bytes(60))
    flat, warnings = resample("up3d", source, "--scale", "2", "2")
    assert (flat.imagej_metadata["Labels"], "labels" in warnings) == (list("abcde"), False)
    deep, warnings = resample("up3d", source, "--scale", "2")
    assert not {"Labels", "ROI"} & set(deep.imagej_metadata)
    assert "slice labels" in warnings
    assert "selection" in warnings


def test_imagej_value_calibration_is_kept_or_applied(source, resample):
    write_imagej(source, cf=0, c0=-32768.0, c1=1.0)
    kept, _ = resample("up3d", source, "--scale", "1")
    assert kept.imagej_metadata["c0"] == -32768
    np.testing.assert_array_equal(kept.asarray(), STACK)
    real, _ = resample("up3d", source, "--scale", "1", "--dtype", "int16")
    assert "cf" not in real.imagej_metadata
    np.testing.assert_array_equal(real.asarray(), STACK.astype(int) - 32768)


@pytest.mark.parametrize(
    ("dtype", "kind"), [("float32", "imagej"), ("int32", "ome"), ("int64", "shaped")]
)
def test_the_voxel_size_survives_any_type(source, resample, dtype, kind):
    write_imagej(source)
    file, warnings = resample("up3d", source, "--scale", "2", "--dtype", dtype)
    assert (file.series[0].kind, file.series[0].axes, warnings) == (kind, "ZYX", "")
    record = succeed("up3d", file.filehandle.path, "--scale", "1", "--dry-run")
    assert (record["spacing"], record["unit"]) == ([0.05, 0.05, 0.15], "um")


def test_a_plain_file_keeps_its_tags_and_its_printed_size(source, resample):
    tags = [(274, "H", 1, 6), (315, "s", 0, TEXT.encode()), (33432, "s", 0, b"\xa9 in Latin-1")]
    how = {"resolution": (300, 150), "resolutionunit": "inch", "iccprofile": b"profile" * 9}
    tags.append((65000, "s", 0, "private"))
    tifffile.imwrite(
        source, STACK[0], description=TEXT.encode(), metadata=None, extratags=tags, **how
    )
    file, warnings = resample("up3d", source, "--scale", "2")
    page = file.pages[0]
    assert (page.resolution, page.resolutionunit, page.iccprofile) == (
        (600, 300),
        2,
        b"profile" * 9,
    )
    assert (page.description, page.tags[315].value, page.tags[274].value) == (TEXT, TEXT, 6)
    assert page.tags[33432].value == "© in Latin-1"
    assert "65000" in warnings


def test_an_uncalibrated_file_stays_so(source, resample):
    tifffile.imwrite(source, STACK, metadata={"note": TEXT, "unit": "counts", "voxel_size": [1, 2]})
    file, warnings = resample("up3d", source, "--scale", "2", "3", "1")
    assert (file.pages[0].resolution, file.pages[0].resolutionunit) == ((1, 1), 1)
    assert file.shaped_metadata == ({"shape": [5, 24, 16], "note": TEXT, "unit": "counts"},)
    assert "voxel_size" in warnings


def test_a_description_copied_by_an_editor_is_set_aside(source, resample):
    tifffile.imwrite(source, STACK[0], description='{"shape": [20, 30]}', metadata=None)
    file, warnings = resample("up3d", source, "--scale", "2")
    assert (file.asarray().shape, "does not fit" in warnings) == ((16, 16), True)


@pytest.mark.parametrize(
    ("given", "spacing", "unit"),
    [
        (["2"], [1, 1, 1], "um"),
        (["4", "6"], [2, 3, 0.15], "um"),
        (["40nm", "60nm"], [20, 30, 150], "nm"),
        (["1mm", "1mm", "3000um"], [0.5, 0.5, 1.5], "mm"),
    ],
)
def test_input_spacing_reaches_the_output(source, resample, given, spacing, unit):
    write_imagej(source)
    file, _ = resample("up3d", source, "--scale", "2", "--input-spacing", *given)
    sizes = [1 / n for n in file.pages[0].resolution] + [file.imagej_metadata["spacing"]]
    assert (sizes, file.imagej_metadata["unit"]) == (pytest.approx(spacing), unit)


@pytest.mark.parametrize("how", [{}, {"metadata": None}], ids=["shaped", "plain"])
def test_input_spacing_calibrates_a_bare_stack(source, resample, how):
    tifffile.imwrite(source, STACK, description="fixed cells", **how)
    file, _ = resample("up3d", source, "--scale", "2", "--input-spacing", "0.2um", "0.2um", "1um")
    header = file.imagej_metadata
    assert (header["spacing"], header["unit"], header["Info"]) == (0.5, "um", "fixed cells")
    assert file.pages[0].resolution == (10, 10)


def test_like_takes_the_calibration_of_the_reference(source, resample, tmp_path):
    write_imagej(source)
    metadata = {"axes": "ZYX", "spacing": 150, "unit": "nm"}
    reference = tmp_path / "reference.tif"
    fine = np.zeros((10, 16, 16), "uint8")
    tifffile.imwrite(reference, fine, imagej=True, resolution=(0.02, 0.02), metadata=metadata)
    file, _ = resample("resize", source, "--like", reference, "--method", "nearest")
    assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (150, "nm")
    np.testing.assert_array_equal(file.asarray(), STACK.repeat(2, 0).repeat(2, 1).repeat(2, 2))


OME = """<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1">
<Instrument ID="Instrument:0"/>
<Image ID="Image:0" Name="a &lt;b&gt; 細胞"><Pixels ID="Pixels:0" DimensionOrder="XYZCT"
 Type="uint16" SizeX="8" SizeY="8" SizeZ="2" SizeC="2" SizeT="1" PhysicalSizeX="0.5"
 PhysicalSizeY="0.5" PhysicalSizeZ="2000" PhysicalSizeZUnit="nm">
<Channel ID="Channel:0:0" Name="DAPI" EmissionWavelength="461"/>
<Channel ID="Channel:0:1" Name="GFP"/>
<TiffData IFD="2" PlaneCount="2"/><TiffData IFD="0" FirstC="1" PlaneCount="2"/>
<Plane TheZ="0" TheC="0" TheT="0" PositionZ="10" ExposureTime="3"/>
<Plane TheZ="1" TheC="0" TheT="0" PositionZ="12" ExposureTime="4"/>
</Pixels><ROIRef ID="ROI:0"/><AnnotationRef ID="Annotation:0"/><AnnotationRef ID="Annotation:1"/>
</Image><StructuredAnnotations><CommentAnnotation ID="Annotation:0"><Value>kept</Value>
</CommentAnnotation>
<MapAnnotation ID="Annotation:1" Namespace="openmicroscopy.org/PyramidResolution"/>
</StructuredAnnotations><ROI ID="ROI:0"/></OME>"""


def write_ome(path, data, xml):
    tifffile.imwrite(path, data, description=xml.encode(), metadata=None, photometric="minisblack")


def test_ome_xml_is_kept_and_brought_up_to_date(source, resample):
    write_ome(source, STACK[:4], OME)
    file, warnings = resample("up3d", source, "--scale", "2")
    expected = STACK[[[2, 2, 3, 3], [0, 0, 1, 1]]].repeat(2, 2).repeat(2, 3)
    np.testing.assert_array_equal(file.asarray(), expected)
    assert physical_sizes(file) == [(0.25, "µm"), (0.25, "µm"), (1, "µm")]
    root = ElementTree.fromstring(file.ome_metadata)
    assert root.find("{*}Image").get("Name") == "a <b> 細胞"
    assert root.find(".//{*}Channel").get("EmissionWavelength") == "461"
    planes = [
        tuple(float(plane.get(key)) for key in ("TheZ", "PositionZ", "ExposureTime"))
        for plane in root.findall(".//{*}Plane")
    ]
    assert planes == [(0, 9.5, 3), (1, 10.5, 3), (2, 11.5, 4), (3, 12.5, 4)]
    for kept in ("Instrument:0", "Annotation:0", "<Value>kept"):
        assert kept in file.ome_metadata
    for stale in ("ROI:0", "Annotation:1", "urn:uuid:1"):
        assert stale not in file.ome_metadata
    assert "ROIs" in warnings


def write_ome_set(folder, images, companion=False):
    """A file for each plane. `images` lists the planes of each image."""
    xml = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    body = ""
    for planes in images:
        body += f'<Image ID="Image:{planes[0]}"><Pixels DimensionOrder="XYZCT" Type="uint16" '
        body += f'SizeX="8" SizeY="8" SizeZ="{len(planes)}" SizeC="1" SizeT="1">'
        for z, n in enumerate(planes):
            body += f'<TiffData FirstZ="{z}" PlaneCount="1">'
            body += f'<UUID FileName="p{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        body += "</Pixels></Image>"
    if companion:
        (folder / "set.companion.ome").write_text(xml.format("set") + body + "</OME>")
        body = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:set"/>'
    for n in (n for planes in images for n in planes):
        write_ome(folder / f"p{n}.ome.tif", STACK[n], xml.format(n) + body + "</OME>")


@pytest.mark.parametrize("companion", [False, True])
def test_a_file_of_an_ome_set_gives_its_own_image(tmp_path, resample, companion):
    write_ome_set(tmp_path, [[0, 1], [2, 3, 4]], companion)
    command = ("up3d", tmp_path / "p3.ome.tif", "--scale", "1")
    np.testing.assert_array_equal(resample(*command)[0].asarray(), STACK[2:])
    np.testing.assert_array_equal(resample(*command, "--series", 0)[0].asarray(), STACK[:2])
    assert fail(*command, "--force", "-o", tmp_path / "p4.ome.tif")
    (tmp_path / "p4.ome.tif").unlink()
    assert "'p4.ome.tif', which is missing" in fail(*command)


def test_a_pyramid_gives_its_full_level(source, resample):
    with tifffile.TiffWriter(source, ome=True) as file:
        file.write(STACK, subifds=1, metadata={"axes": "ZYX"})
        file.write(STACK[:, ::2, ::2], subfiletype=1, photometric="minisblack")
    file, warnings = resample("up3d", source, "--scale", "1")
    assert (len(file.series[0].levels), warnings) == (1, "")
    np.testing.assert_array_equal(file.asarray(), STACK)


def test_the_ome_extension_gives_ome(source, resample):
    write_imagej(source, Info=TEXT + "\x01", Ranges=(0.0, 9.0))
    file, warnings = resample("up3d", source, "--scale", "2", extension=".ome.tif")
    assert physical_sizes(file) == [(0.05, "µm"), (0.05, "µm"), (0.15, "µm")]
    assert TEXT in ElementTree.fromstring(file.ome_metadata).find(".//{*}Description").text
    assert "display ranges" in warnings
    command = ("up3d", source, "--scale", "2", "--dtype", "int64")
    assert "--dtype" in fail(*command, "-o", source.with_name("wide.ome.tif"))


def write_geo(path, data, *tags, is_point=False, epsg=32633):
    keys = [1, 1, 0, 3, 1025, 0, 1, 1 + is_point, 3072, 0, 1, epsg, 3076, 0, 1, 9001]
    doubles = [(code, "s" if isinstance(v, str) else "d", len(v), v) for code, v in tags]
    tifffile.imwrite(path, data, metadata=None, extratags=[(34735, "H", 16, keys), *doubles])


NORTH_UP = [(33550, [30, 20, 0]), (33922, [2, 1, 0, 1060, 4980, 0])]


@pytest.mark.parametrize(("is_point", "corner"), [(False, (1000, 5000)), (True, (992.5, 5005))])
def test_a_map_stays_in_place(source, resample, is_point, corner):
    write_geo(source, STACK[0], *NORTH_UP, is_point=is_point)
    file, warnings = resample("up3d", source, "--scale", "2")
    tags = file.pages[0].tags
    assert (tags[33550].value, tags[33922].value) == ((15, 10, 0), (0, 0, 0, *corner, 0))
    assert (file.geotiff_metadata["ProjectedCSTypeGeoKey"], warnings) == (32633, "")


def test_a_turned_map_control_points_and_rpcs_follow(source, resample):
    write_geo(source, STACK[0], (34264, [6, 8, 0, 100, 8, -6, 0, 200, *[0] * 7, 1]))
    tags = resample("up3d", source, "--scale", "2")[0].pages[0].tags
    assert tags[34264].value == (3, 4, 0, 100, 4, -3, 0, 200, *[0] * 7, 1)
    rpc = [0, 0, 3.5, 3.5, 0, 0, 0, 4, 4, *[1] * 83]
    write_geo(source, STACK[0], (33922, [0, 0, 0, 5, 6, 0, 8, 4, 0, 7, 9, 0]), (50844, rpc))
    tags = resample("up3d", source, "--scale", "2", "3")[0].pages[0].tags
    assert tags[33922].value == (0, 0, 0, 5, 6, 0, 16, 12, 0, 7, 9, 0)
    assert tags[50844].value[:9] == pytest.approx((0, 0, 11.5, 7.5, 0, 0, 0, 12, 8))


def test_nodata_spreads_and_old_statistics_go(source, resample):
    items = '<Item name="STATISTICS_MEAN" sample="0">4</Item>', '<Item name="AREA">a &amp; b</Item>'
    gdal = (42112, f"<GDALMetadata>{''.join(items)}</GDALMetadata>")
    write_geo(source, np.array([[8, 8, -9999]] * 2, "int16"), *NORTH_UP, (42113, "-9999"), gdal)
    file, _ = resample("resize", source, "--scale", "2", "--method", "linear")
    assert file.asarray()[0].tolist() == [8, 8, 8, -9999, -9999, -9999]
    assert file.pages[0].nodata == -9999
    assert file.pages[0].tags[42112].value == f"<GDALMetadata>{items[1]}</GDALMetadata>"
    wide, _ = resample("resize", source, "--scale", "2", "--dtype", "float32")
    assert wide.asarray()[0].tolist() == [8, 8, 8, -9999, -9999, -9999]
    assert wide.pages[0].nodata == -9999
    assert "nodata" in fail("resize", source, "--scale", "2", "--dtype", "uint8")


def test_like_a_map_copies_its_transform(source, resample, tmp_path):
    write_geo(source, STACK[0], *NORTH_UP)
    window = [(33550, [30, 20, 0]), (33922, [0, 0, 0, 1090, 4960, 0])]
    write_geo(tmp_path / "window.tif", np.zeros((2, 5), "uint8"), *window, epsg=32634)
    file, warnings = resample("resize", source, "--like", tmp_path / "window.tif")
    np.testing.assert_array_equal(file.asarray(), STACK[0, 2:4, 3:8])
    assert file.pages[0].tags[33922].value == (0, 0, 0, 1090, 4960, 0)
    assert "not reprojected" in warnings


def test_empty_tiles_hold_nodata(source, resample):
    tiles = iter([np.ones((16, 16), "int16"), None])
    tags = [(42113, "s", 0, "-7")]
    tifffile.imwrite(source, tiles, shape=(16, 32), dtype="int16", tile=(16, 16), extratags=tags)
    file, _ = resample("up3d", source, "--scale", "1")
    assert file.asarray()[0].tolist() == [1] * 16 + [-7] * 16


def write_nifti(path, data, affine, unit="mm"):
    image = nibabel.Nifti1Image(data.T, affine)
    image.header.set_xyzt_units(unit, "msec")
    image.header["pixdim"][4] = 1500
    nibabel.save(image, path)


def test_from_nifti(tmp_path, resample):
    series = random_array((2, 3, 4, 5), "int16")
    write_nifti(tmp_path / "in.nii", series, np.diag([0.5, 0.25, 2, 1]), "micron")
    file, warnings = resample("up3d", tmp_path / "in.nii", "--scale", "1")
    header = file.imagej_metadata
    assert (header["spacing"], header["unit"], header["finterval"], warnings) == (2, "um", 1.5, "")
    assert (file.series[0].axes, file.pages[0].resolution) == ("TZYX", (2, 4))
    np.testing.assert_array_equal(file.asarray(), series)


def test_what_nifti_has_and_tiff_lacks_is_named(tmp_path, resample):
    image = nibabel.Nifti1Image(
        STACK.T, nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [9, 8, 7])
    )
    image.header.set_slope_inter(0.5, -10)
    nibabel.save(image, tmp_path / "in.nii")
    file, warnings = resample("up3d", tmp_path / "in.nii", "--scale", "1")
    assert all(word in warnings for word in ("slope", "orientation", "origin"))
    np.testing.assert_array_equal(file.asarray(), STACK.astype("float32") * 0.5 - 10, strict=True)


def test_to_nifti(source, tmp_path):
    write_imagej(source)
    image = nibabel.load(
        succeed("up3d", source, "--scale", "1", "-o", tmp_path / "o.nii")["output"]
    )
    assert image.header.get_zooms() == pytest.approx((0.1, 0.1, 0.3))
    assert image.header.get_xyzt_units()[0] == "micron"
    np.testing.assert_array_equal(np.asarray(image.dataobj).T, STACK)
