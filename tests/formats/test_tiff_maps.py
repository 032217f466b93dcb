"""GeoTIFF's units and coordinate systems, and GDAL's nodata, scale and offset."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.tiff_support import rewritten
from support import fail, succeed

MODEL, GEOGRAPHIC, CITATION, PROJECTED, METHOD, UNIT, MERIDIAN = (
    1024,
    2048,
    1026,
    3072,
    3075,
    3076,
    3080,
)
UTM = {MODEL: 1, PROJECTED: 32633}
ONES = np.ones((4, 8), "int16")
FLT_MAX, DBL_MAX = np.finfo("float32").max, np.finfo("float64").max


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.tif"


def write_map(path, data=ONES, keys=UTM, nodata=None, items=None, **how):
    """A GeoTIFF 1.1 of pixels that are 10 units wide."""
    directory, doubles, words = [1, 1, 1, len(keys)], [0.0], "|"
    for key, value in sorted(keys.items()):
        if isinstance(value, float):
            directory += [key, 34736, 1, len(doubles)]
            doubles.append(value)
        elif isinstance(value, str):
            directory += [key, 34737, len(value) + 1, len(words)]
            words += f"{value}|"
        else:
            directory += [key, 0, 1, value]
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tags += [(34735, "H", len(directory), directory), (34736, "d", len(doubles), doubles)]
    texts = {34737: words, 42113: nodata, 42112: items and f"<GDALMetadata>{items}</GDALMetadata>"}
    tags += [(code, "s", 0, text) for code, text in texts.items() if text]
    tifffile.imwrite(path, data, metadata=None, extratags=tags, **how)
    return path


def tag(record, code):
    with tifffile.TiffFile(record["output"]) as file:
        return file.pages[0].tags.valueof(code)


@pytest.mark.parametrize(
    ("dtype", "said", "hole", "written"),
    [
        ("float32", "-3.40282e+38", -FLT_MAX, -FLT_MAX),
        ("float32", "-3.40282e+38", -3.40282e38, -FLT_MAX),
        ("float32", "3.403e+38", FLT_MAX, FLT_MAX),
        ("float32", "-3.4e+38", -3.4e38, np.float32(-3.4e38)),
        ("float64", "-3.40282e+38", -FLT_MAX, -FLT_MAX),
        ("float64", "-1.79769e+308", -DBL_MAX, -DBL_MAX),
        ("float64", "9.96921e+36", 9.969209968386869e36, 9.969209968386869e36),
    ],
)
def test_a_rounded_nodata_tag_finds_its_holes(source, dtype, said, hole, written):
    write_map(source, np.array([[8, 8, hole]] * 2, dtype), nodata=said)
    record = succeed("resize", source, "--scale", 2)
    assert tifffile.imread(record["output"])[0].tolist() == [8] * 3 + [float(written)] * 3
    assert float(tag(record, 42113)) == float(written)


@pytest.mark.parametrize(
    ("dtype", "said", "value"),
    [
        ("uint64", "18446744073709551615", 2**64 - 1),
        ("uint64", "1.8446744073709552e+19", 2**64 - 1),
        ("uint64", "18446744073709551614", 2**64 - 2),
        ("int64", "-9223372036854775807", 1 - 2**63),
        ("int16", "-9999.0", -9999),
    ],
)
def test_an_integer_nodata_is_exact(source, dtype, said, value):
    record = rewritten(write_map(source, np.array([[8, value]], dtype), nodata=said))
    assert tag(record, 42113) == str(value)
    assert tifffile.imread(record["output"]).tolist() == [[8, value]]


def scaling(band, scale, offset):
    return (
        f'<Item name="OFFSET" sample="{band}" role="offset">{offset}</Item>'
        f'<Item name="SCALE" sample="{band}" role="scale">{scale}</Item>'
    )


def test_scale_and_offset_are_slope_and_intercept(source):
    write_map(source, ONES * 849, items=scaling(0, 0.01, -5))
    nifti = nib.load(rewritten(source, name="out.nii")["output"])
    np.testing.assert_allclose(nifti.get_fdata(), 3.49, rtol=1e-6)
    kept = succeed("resize", source, "--scale", 2)
    assert (scaling(0, 0.01, -5) in tag(kept, 42112), kept["warnings"]) == (True, [])
    np.testing.assert_array_equal(tifffile.imread(kept["output"]), np.int16(849), strict=False)
    real = rewritten(source, "--dtype", "float32")
    assert "role" not in tag(real, 42112)
    np.testing.assert_allclose(tifffile.imread(real["output"]), 3.49, rtol=1e-6)


@pytest.mark.parametrize("options", [[], ["--dtype", "float32"]])
def test_bands_that_are_scaled_differently(source, options):
    items = scaling(0, 2, 0) + scaling(1, 3, 0)
    how = {"photometric": "minisblack", "planarconfig": "contig"}
    write_map(source, np.dstack([ONES] * 2), items=items, **how)
    record = rewritten(source, *options)
    assert items in tag(record, 42112) and (tifffile.imread(record["output"]) == 1).all()
    assert "scales and offsets" in rewritten(source, name="out.nii")["warnings"]


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        (UTM, 20),
        ({MODEL: 1, PROJECTED: 3857}, 20),
        ({MODEL: 1, PROJECTED: 2263}, 20 * 3937 / 1200),  # New York's is in US survey feet.
        ({MODEL: 1, PROJECTED: 2222}, 20 / 0.3048),  # Arizona's is in feet.
        ({MODEL: 1, PROJECTED: 32767, UNIT: 9002}, 20 / 0.3048),
    ],
)
def test_a_spacing_in_metres(source, keys, size):
    record = succeed("resize", write_map(source, keys=keys), "--spacing", "20m")
    assert tag(record, 33550)[:2] == pytest.approx((size, size), rel=1e-12)


@pytest.mark.parametrize("code", [2314, 15000, 32767], ids=["Clarke's feet", "unassigned", "own"])
def test_an_unknown_unit_is_not_taken_for_metres(source, code):
    write_map(source, keys={MODEL: 1, PROJECTED: code})
    assert "no stated unit" in fail("resize", source, "--spacing", "20m")


def test_input_spacing_overrules_degrees(source):
    write_map(source, keys={MODEL: 2, GEOGRAPHIC: 4326})
    record = succeed("resize", source, "--input-spacing", "30m", "--spacing", "60m")
    assert (record["shape"], record["unit"], tag(record, 33550)) == ([4, 2], "m", None)
    assert "georeferencing" in record["warnings"][0]


OWN = {MODEL: 1, PROJECTED: 32767, METHOD: 1, UNIT: 9001, MERIDIAN: 15.0, CITATION: "ours"}
IN_WORDS = {MODEL: 32767, UNIT: 9001, CITATION: "ESRI PE String = PROJCS[A]"}


@pytest.mark.parametrize("name", ["out.tif", "out.nii"])
@pytest.mark.parametrize(
    ("ours", "theirs", "warns"),
    [
        (OWN, OWN | {MERIDIAN: 21.0}, True),
        (OWN, OWN | {CITATION: "theirs"}, False),
        (OWN, UTM, True),
        (UTM, UTM | {UNIT: 9001, CITATION: "UTM 33N"}, False),
        (IN_WORDS, IN_WORDS | {CITATION: "ESRI PE String = PROJCS[B]"}, True),
    ],
)
def test_like_a_map_in_another_coordinate_system(source, ours, theirs, warns, name):
    like = write_map(source.with_name("like.tif"), keys=theirs)
    record = succeed(
        "resize", write_map(source, keys=ours), "--like", like, "-o", source.with_name(name)
    )
    assert sum("not reprojected" in warning for warning in record["warnings"]) == warns


@pytest.mark.parametrize("ending", [".tfw", ".TFW", ".tifw", ".wld"])
def test_a_world_file_is_pointed_out(source, ending):
    source.with_suffix(ending).write_text("10\n0\n0\n-10\n505\n895\n")
    tifffile.imwrite(source, ONES)
    assert "world file" in rewritten(source)["warnings"]
    assert rewritten(write_map(source))["warnings"] == ""
