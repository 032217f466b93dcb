import bz2
import gzip
import os

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from files import OBLIQUE, load, save
from formats.volume_support import assert_same, convert, itk_load, itk_save, read
from support import fail, random_array, succeed

DATA = random_array((4, 3, 5), "int16")
STORED = DATA.astype(">i2").tobytes()
PLAIN = "type: short\ndimension: 3\nsizes: 5 3 4\nendian: big\n"
SPACE = "space: RAS\nspace origin: (1,2,3)\n"
STEPS = "(2,0,0) (0,2,0) (0,0,2)"


def write(path, fields, content=STORED):
    path.write_bytes(f"NRRD0005\n{fields}\n\n".encode() + content)
    return path


def with_list(path, data, fields="", kind="list"):
    """The last axis of `data` is the fastest, and is not spatial."""
    sizes = " ".join(map(str, data.shape[::-1]))
    start = f"type: {data.dtype}\ndimension: 4\nsizes: {sizes}\nendian: little\nencoding: raw\n"
    axes = f"kinds: {kind} space space space\nspace directions: none {STEPS}\n"
    return write(path, (start + SPACE + axes + fields).strip(), data.tobytes())


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ("encoding: RAW\nlineskip: 2\nbyte skip: 3", b"one\ntwo\nabc" + STORED),
        ("encoding: raw\nbyte skip: -1", b"anything" + STORED),
        ("encoding: gz\nline skip: 1\nbyte skip: 3", b"one\n" + gzip.compress(b"abc" + STORED)),
        ("encoding: gzip\nbyte skip: -1", gzip.compress(b"anything" + STORED)),
        ("encoding: gzip", gzip.compress(STORED[:33]) + gzip.compress(STORED[33:])),
        ("encoding: bzip2", bz2.compress(STORED)),
        ("encoding: hex", STORED.hex("\n", 35).upper().encode() + b"\n"),
        ("encoding: ascii", ",\n".join(map(str, DATA.flat)).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_encodings_and_skips(tmp_path, fields, content):
    assert_same(read(write(tmp_path / "a.nrrd", PLAIN + fields, content))[1], DATA)
    (tmp_path / "some data").write_bytes(content)
    detached = tmp_path / "a.nhdr"
    detached.write_text(f"NRRD0004\n{PLAIN}{fields}\ndata file: some data", newline="\r\n")
    assert_same(read(detached)[1], DATA)
    (tmp_path / "some data").write_bytes(content[:-12])
    assert "cut short" in fail("convert", detached)


def test_a_long_text_is_read_across_its_pieces(tmp_path):
    data = random_array((20, 30, 40), "float32")
    nrrd.write(str(path := tmp_path / "a.nrrd"), data, {"encoding": "ascii"}, index_order="C")
    assert_same(read(path)[1], data)


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize("names", ["s%02d.dat 9 3 -2", "LIST\ns09.dat\ns07.dat\ns05.dat\ns03.dat"])
def test_a_file_for_each_slice(tmp_path, encoding, names):
    for number, plane in zip((9, 7, 5, 3), DATA.astype(">i2"), strict=True):
        content = b"xx" + plane.tobytes()
        packed = gzip.compress(content) if encoding == "gzip" else content
        (tmp_path / f"s{number:02}.dat").write_bytes(packed)
    fields = f"{PLAIN}encoding: {encoding}\nbyte skip: 2\ndata file: {names}"
    source = write(tmp_path / "a.nhdr", fields, b"")
    convert(source, output := tmp_path / "b.nrrd", "--orient", "X,Y,-Z", "--crop", "1:", ":", "1:")
    assert_same(nrrd.read(str(output), index_order="C")[0], DATA[:0:-1, :, 1:])
    os.truncate(tmp_path / "s05.dat", 20)
    assert "cut short" in fail("convert", source)
    (tmp_path / "s05.dat").unlink()
    assert "s05.dat is missing" in fail("convert", source)


def test_a_data_file_is_neither_replaced_nor_a_pipe(tmp_path):
    source = write(tmp_path / "a.nhdr", f"{PLAIN}encoding: raw\ndata file: b.nrrd", b"")
    (data := tmp_path / "b.nrrd").write_bytes(STORED)
    assert "would replace the input" in fail("convert", source, "-o", data, "--force")
    data.unlink()
    os.mkfifo(data)
    assert "pipe" in fail("convert", source)


@pytest.mark.parametrize(
    ("space", "signs"),
    [("LPS", (-1, -1, 1)), ("right-anterior-superior", (1, 1, 1)), ("LAS", (-1, 1, 1))],
)
def test_spaces_of_a_body(tmp_path, space, signs):
    steps = "space directions: ( 0, 2, 0 )(1,0,1) (0,0,-3)\nspace origin: (4, 5, 6)"
    source = write(tmp_path / "a.nrrd", f"{PLAIN}encoding: raw\nspace: {space}\n{steps}")
    expected = np.diag([*signs, 1]) @ [[0, 1, 0, 4], [2, 0, 0, 5], [0, 1, -3, 6], [0, 0, 0, 1]]
    convert(source, copy := tmp_path / "b.nrrd")
    assert nrrd.read_header(str(copy))["space"] == space
    convert(copy, output := tmp_path / "c.nii")
    np.testing.assert_allclose(nib.load(output).affine, expected)


def test_another_space_is_no_body_s(tmp_path):
    fields = f'space: scanner-xyz\nspace directions: {STEPS}\nspace units: "µm" "µm" "mm"'
    source = write(tmp_path / "a.nrrd", f"{PLAIN}encoding: raw\n{fields}")
    for encoding in ("utf-8", "latin-1"):
        source.write_bytes(source.read_bytes().replace("µ".encode(), "µ".encode(encoding)))
        record = succeed("info", source)
        assert (record["spacing"], record["unit"]) == ([2, 2, 2000], "um")
        assert record["orientation"] is None


@pytest.mark.parametrize(
    ("fields", "spacing", "origin"),
    [
        ("spacings: 2 3 4\naxis mins: 10 20 30", (2, 3, 4), (11, 21.5, 32)),
        ("spacings: 2 3 4\naxismins: 10 20 30\ncenters: node cell node", (2, 3, 4), (10, 21.5, 30)),
        ("axis mins: 0 0 0\naxis maxs: 10 6 9\ncenters: cell node node", (2, 3, 3), (1, 0, 0)),
        ("spacings: 2 3 nan", (2, 3, None), (0, 0, 0)),
    ],
)
def test_older_geometry(tmp_path, fields, spacing, origin):
    source = write(tmp_path / "a.nrrd", f"{PLAIN}encoding: raw\n{fields}")
    output = tmp_path / "b.nrrd"
    assert convert(source, output) == ""
    for image, _ in map(read, (source, output)):
        assert image.spacing == spacing and tuple(image.affine[:3, 3]) == origin


def test_no_voxel_size_is_invented(tmp_path):
    assert convert(save(tmp_path / "a.tif", DATA), output := tmp_path / "b.nrrd") == ""
    assert not {"spacings", "space directions"} & nrrd.read_header(str(output)).keys()
    assert "--input-spacing" in fail("resize", output, "--spacing", 1)


def test_a_plane_of_a_micrograph_is_no_body_s(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", DATA[0], imagej=True, resolution=(2, 2))
    convert(source, output := tmp_path / "b.nrrd")
    assert sitk.ReadImage(output).GetOrigin() == (0.25, 0.25)
    image, _ = read(output)
    assert not image.is_anatomical and tuple(image.affine[:2, 3]) == (0.25, 0.25)


@pytest.mark.parametrize("place", range(4))
def test_an_axis_that_is_not_spatial_may_stand_anywhere(tmp_path, place):
    data = random_array((2, 4, 3, 5), "int16")
    directions = np.insert(np.eye(3), place, np.nan, axis=0)
    fields = {"space": "LPS", "space directions": directions}
    stored = np.moveaxis(data, 0, 3 - place)
    nrrd.write(str(source := tmp_path / "a.nrrd"), stored, fields, index_order="C")
    convert(source, copy := tmp_path / "b.nrrd", "--crop", "1:", "1:", "1:")
    assert_same(itk_load(copy)[0], np.moveaxis(data, 0, -1)[1:, 1:, 1:])
    convert(source, output := tmp_path / "c.nii", "--time" if place == 3 else "--channel", 1)
    assert_same(load(output), data[1])


def test_itk_s_four_dimensions_stay_so(tmp_path):
    image = sitk.GetImageFromArray(data := random_array((6, 4, 3, 5), "int16"), False)
    image.SetSpacing((1, 2, 3, 1.5))
    image.SetOrigin((4, 5, 6, 7))
    sitk.WriteImage(image, source := tmp_path / "a.nrrd")
    assert succeed("info", source)["frame_seconds"] == 1.5
    convert(source, output := tmp_path / "b.nrrd", "--time", "2::2")
    written = sitk.ReadImage(output)
    assert (written.GetSpacing(), written.GetOrigin()) == ((1, 2, 3, 3), (4, 5, 6, 10))
    assert_same(sitk.GetArrayFromImage(written), data[2::2])
    convert(source, output, "--time", "3")
    assert sitk.ReadImage(output).GetOrigin() == (4, 5, 6)
    convert(source, layers := tmp_path / "c.seg.nrrd", "--clip", 0, 3)
    assert_same(itk_load(layers)[0], np.moveaxis(data.clip(0, 3), 0, -1))


def test_fields_and_keys_that_still_hold_are_kept(tmp_path):
    lasting = [
        *("# Scanned on the café's bench", "content: a:=b", "sample units: HU"),
        *("Größe: in cm:= 5 \\n µm", "type:=phantom", "empty:="),
    ]
    per_axis = 'labels: "a \\"b\\"" "y" "z"\nthicknesses: nan 2 3\ncenterings: cell node cell'
    stale = ["min: -3", "srow_x:=1 0 0 0", "pixdim[1]:=2"]
    fields = [f"{PLAIN}{SPACE}encoding: raw\nspace directions: {STEPS}", per_axis, *lasting, *stale]
    source = write(tmp_path / "a.nrrd", "\n".join(fields))
    output = succeed("resize", source, "--orient", "Z,X,Y", "--scale", 1, 1, 2)["output"]
    with open(output, "rb") as file:  # noqa: PTH123
        lines = set(file.read().partition(b"\n\n")[0].decode().splitlines())
    assert set(lasting) <= lines and not set(stale) & lines
    assert {'labels: "z" "a \\"b\\"" "y"', "thicknesses: 3 nan nan"} <= lines
    assert "description, further header keys" in convert(source, tmp_path / "b.nii")


def test_a_kind_of_fixed_length_does_not_outlive_a_pick(tmp_path):
    data = random_array((4, 3, 5, 6), "float32")
    source = with_list(tmp_path / "a.nrrd", data, kind="3D-symmetric-matrix")
    convert(source, output := tmp_path / "b.nrrd")
    assert nrrd.read_header(str(output))["kinds"][0] == "3D-symmetric-matrix"
    convert(source, output, "--channel", "0,3,5")
    assert_same(itk_load(output)[0], data[..., [0, 3, 5]])


def test_the_times_of_a_sequence_follow_a_pick(tmp_path):
    keys = "axis 0 index type:=numeric\naxis 0 index values:=0 1.5 4 9"
    source = with_list(tmp_path / "a.nrrd", random_array((4, 3, 5, 4), "uint8"), keys)
    assert convert(source, output := tmp_path / "b.nrrd", "--channel", "1,3") == ""
    assert nrrd.read_header(str(output))["axis 0 index values"] == "1.5 9"


DIFFUSION = """measurement frame: (0,1,0) (-1,0,0) (0,0,1)
modality:=DWMRI
DWMRI_b-value:=4000
DWMRI_gradient_0000:=0 0 0
DWMRI_NEX_0000:=2
DWMRI_gradient_0002:=0.5 0 0
DWMRI_gradient_0003:=0 0.6 0.8"""


def diffusion_keys(path):
    header = nrrd.read_header(str(path))
    return {key.removeprefix("DWMRI_"): text for key, text in header.items() if "DWMRI_" in key}


def test_gradients_follow_the_picked_volumes(tmp_path):
    data = random_array((4, 3, 5, 4), "int16")
    source, output = with_list(tmp_path / "a.nrrd", data, DIFFUSION), tmp_path / "b.nrrd"
    convert(source, output, "--channel", "3,1", "--orient", "LPS")
    assert diffusion_keys(output) == {
        "b-value": "4000",
        "gradient_0000": "0 0.6 0.8",
        "gradient_0001": "0 0 0",
    }
    frames = [nrrd.read_header(str(path))["measurement frame"] for path in (source, output)]
    assert_same(*frames)
    # Half the strongest gradient has a quarter of its b-value.
    convert(source, output, "--axes", "ZYXT", "--time", "1:3")
    assert diffusion_keys(output) == {
        "b-value": "1000",
        "gradient_0000": "0 0 0",
        "gradient_0001": "1 0 0",
    }
    assert_same(itk_load(output)[0], data[..., 1:3])
    assert "dropped" in convert(source, output, "--channel", "2") and not diffusion_keys(output)
    volumes = tmp_path / "c.nii"
    assert "diffusion gradients" in convert(source, volumes, "--axes", "ZYXT")
    assert_same(load(volumes), np.moveaxis(data, -1, 0))


def test_the_measurement_frame_turns_with_the_body(tmp_path):
    source = with_list(tmp_path / "a.nrrd", random_array((4, 3, 5, 4), "int16"), DIFFUSION)
    # What the output shows to the right lay forwards in the input.
    np.savetxt(
        turn := tmp_path / "m.txt", [[0, -1, 0, 7], [1, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]
    )
    output = succeed("warp", source, "-t", f"ras:{turn}", "--method", "nearest")["output"]
    assert nrrd.read_header(output)["measurement frame"].tolist() == np.eye(3).tolist()
    assert diffusion_keys(output) == diffusion_keys(source)


def segments_of(path):
    header, segments = nrrd.read_header(str(path)), []
    while f"Segment{len(segments)}_ID" in header:
        prefix = f"Segment{len(segments)}_"
        segments.append({k.removeprefix(prefix): v for k, v in header.items() if prefix in k})
    return segments, header


def test_a_real_segmentation_on_a_new_grid(samples, tmp_path):
    source, output = samples / "nrrd/overlapping.seg.nrrd", tmp_path / "b.seg.nrrd"
    record = succeed("resize", source, "--scale", 2, 1, 3, "-o", output)
    assert (record["method"], record["warnings"]) == ("label", [])
    (old, _), (new, header) = segments_of(source), segments_of(output)
    assert new == [segment | {"Extent": "0 255 0 127 0 101"} for segment in old]
    assert header["kinds"] == ["list", "domain", "domain", "domain"]
    data, affine = itk_load(output)
    assert_same(data[1::3, :, ::2], itk_load(source)[0])
    parameters = header["Segmentation_ConversionParameters"]
    stated = parameters.split("Reference image geometry|")[1].split(";|")[0].split(";")
    assert [*map(float, stated)] == pytest.approx([*affine.flat, 0, 255, 0, 127, 0, 101])

    convert(source, output, "--channel", "1")
    kept = [segment | {"Layer": "0"} for segment in old if segment["Layer"] == "1"]
    assert kept and segments_of(output)[0] == kept
    assert_same(itk_load(output)[0], itk_load(source)[0][..., 1])


def test_an_older_segmentation_has_a_layer_for_each_segment(tmp_path):
    keys = [f"Segment{n}_{key}" for n in range(3) for key in (f"ID:=s{n}", "Extent:=1 2 1 2 1 2")]
    keys.append("Segmentation_ReferenceImageExtentOffset:=7 8 9")
    source = with_list(
        tmp_path / "a.nrrd", random_array((4, 3, 5, 3), "uint8") % 2, "\n".join(keys)
    )
    convert(source, output := tmp_path / "b.seg.nrrd", "--channel", "2,0", "--crop", "1:", ":")
    segments, header = segments_of(output)
    assert segments == [
        {"ID": "s0", "Extent": "0 3 0 2 0 3", "Layer": "1"},
        {"ID": "s2", "Extent": "0 3 0 2 0 3", "Layer": "0"},
    ]
    assert header["Segmentation_ReferenceImageExtentOffset"] == "0 0 0"


@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_a_new_segmentation_lists_the_labels_of_each_layer(tmp_path, compress):
    data = np.zeros((3, 400, 500, 2), "uint16")
    data[0, 0, 0, 0], data[2, -1, -1, 0], data[1, 200:, :, 1] = 300, 5, 5
    source = itk_save(tmp_path / "a.mha", data, OBLIQUE, is_vector=True)
    convert(source, output := tmp_path / "b.seg.nrrd", "--compress", compress, "--memory", "1M")
    segments, _ = segments_of(output)
    assert [(s["Layer"], s["LabelValue"]) for s in segments] == [
        ("0", "5"),
        ("0", "300"),
        ("1", "5"),
    ]
    assert len({segment["ID"] for segment in segments}) == 3
    assert {segment["Extent"] for segment in segments} == {"0 499 0 399 0 2"}
    assert_same(itk_load(output)[0], data)


def test_a_segmentation_has_three_axes_and_no_colours(tmp_path):
    convert(save(tmp_path / "a.tif", DATA[0] % 2), output := tmp_path / "b.seg.nrrd")
    assert_same(itk_load(output)[0], DATA[:1] % 2)
    tifffile.imwrite(picture := tmp_path / "c.tif", np.zeros((4, 5, 3), "uint8"), photometric="rgb")
    assert "--channel" in fail("convert", picture, "-o", tmp_path / "d.seg.nrrd")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("short", "block", "type, 'block', is not supported"),
        ("raw", "zrl", "encoding, 'zrl'"),
        ("endian: big\n", "", "'endian'"),
        ("5 3 4", "5 3", "2 values for 3 axes"),
        ("5 3 4", "5 0 4", "is no shape"),
        ("5 3 4", "5000000 3000000 4000000", "cut short"),
        ("(0,0,2)", "(2,2,0)", "in one plane"),
        ("(0,0,2)", "(0,0,x)", "is not understood"),
        ("(1,2,3)", "(1,2)", "differ in length"),
        ("dimension: 3", "dimension: 3\ndimension: 3", "twice"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    fields = f"{PLAIN}{SPACE}encoding: raw\nspace directions: {STEPS}".replace(old, new)
    assert message in fail("convert", write(tmp_path / "a.nrrd", fields))
