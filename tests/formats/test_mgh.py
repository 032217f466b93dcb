import gzip
import struct

import nibabel as nib
import nrrd
import numpy as np
import pytest
from files import OBLIQUE, load, save
from formats.volume_support import assert_same, convert, mgh_load, read
from support import fail, random_array, succeed

DATA = random_array((5, 4, 3), "int16")
LABELS = (DATA % 3).astype("uint8")


def write(path, data=DATA, tags=b"", **fields):
    image = nib.MGHImage(data.T, OBLIQUE)
    content = bytearray(image.to_bytes())
    end = image.header.get_footer_offset()
    for name, value in fields.items():
        image.header[name] = value
    content[:90], content[end:] = image.header.binaryblock[:90], image.header.binaryblock[90:]
    path.write_bytes(content + tags)
    return path


def tag(code, content):
    return struct.pack(">iq", code, len(content)) + content


def text(word):
    return struct.pack(">i", len(word) + 1) + word + b"\0"


def tags_of(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".mgz" else path.read_bytes()
    return content[nib.load(path).header.get_footer_offset() + 20 :]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32"])
@pytest.mark.parametrize("name", ["b.mgh", "b.mgz"])
def test_types_are_kept(tmp_path, dtype, name):
    data = random_array((2, 5, 4, 3), dtype)
    output = tmp_path / name
    assert convert(write(tmp_path / "a.mgh", data), output) == ""
    assert_same(mgh_load(output)[0], data)
    np.testing.assert_allclose(mgh_load(output)[1], OBLIQUE, atol=1e-5)


def test_a_reference_s_header_is_repeated_exactly(tmp_path):
    reference = write(tmp_path / "grid.mgh")
    source = save(tmp_path / "a.nii", DATA, OBLIQUE)
    succeed("resize", source, "--like", reference, "-o", output := tmp_path / "b.mgh")
    assert output.read_bytes()[:284] == reference.read_bytes()[:284]


def test_without_an_orientation_it_is_coronal_and_keeps_its_voxel_size(tmp_path):
    source = write(tmp_path / "a.mgh", goodRASFlag=0, delta=(1, 2, 3))
    assert "coronal" in convert(source, output := tmp_path / "b.mgh")
    assert nib.aff2axcodes(nib.load(output).affine) == ("L", "I", "A")
    assert nib.load(output).header.get_zooms() == (1, 2, 3)


def test_the_footer_may_be_missing(tmp_path):
    source = write(tmp_path / "a.mgh")
    source.write_bytes(source.read_bytes()[:-20])
    assert_same(read(source)[1], DATA)


def test_the_footer_is_kept_as_far_as_it_holds(tmp_path):
    lasting = struct.pack(">i", 30) + text(b"old.xfm") + tag(3, b"mri_convert a b\0")
    tags = lasting + tag(41, b"ROW\0") + tag(42, b"\1" * 40)
    parameters = {"tr": 2000, "flip_angle": 0.25, "te": 3.5, "ti": 900, "dof": 7}
    source = write(tmp_path / "a.mgh", np.stack([DATA] * 4), tags, **parameters)
    succeed("resize", source, "--scale", 2, "-o", output := tmp_path / "b.mgz")
    header = nib.load(output).header
    assert {name: header[name] for name in parameters} == parameters and tags_of(output) == tags
    assert header["fov"] == pytest.approx(12.5)
    warnings = convert(source, output, "--time", "::2", "--orient", "Y,X,Z")
    assert "phase-encoding direction and records of each frame" in warnings
    assert tags_of(output) == lasting and nib.load(output).header["tr"] == 4000
    assert "scan parameters, FreeSurfer tags" in convert(source, other := tmp_path / "c.nrrd")
    assert b"mri_convert" not in other.read_bytes()


def test_a_damaged_tag_is_left_out(tmp_path):
    source = write(tmp_path / "a.mgh", tags=tag(3, b"one\0") + tag(3, b"another\0")[:-3])
    assert "tag 2" in convert(source, output := tmp_path / "b.mgh")
    assert tags_of(output) == tag(3, b"one\0")


def test_an_old_colour_table_marks_labels(tmp_path):
    entries = [text(name) + struct.pack(">4i", 255, 0, 51, 0) for name in (b"a", b"b", b"c")]
    tags = struct.pack(">2i", 1, 3) + text(b"lut.txt") + b"".join(entries) + tag(3, b"x\0")
    source = write(tmp_path / "a.mgh", LABELS, tags)
    record = succeed("resize", source, "--scale", 2, "-o", output := tmp_path / "b.mgz")
    assert record["method"] == "label" and tags_of(output) == tags
    assert read(source)[0].label_names == ((0, "a"), (1, "b"), (2, "c"))


def test_a_version_that_says_labels(tmp_path):
    source = write(tmp_path / "a.mgh", LABELS, version=0x101)
    record = succeed("resize", source, "--scale", 2)
    assert (record["method"], record["warnings"]) == ("label", [])
    assert succeed("info", record["output"])["labels"]


def test_real_labels_keep_their_table_and_pass_it_to_slicer_and_back(samples, tmp_path):
    source, part = samples / "mgh/aseg.mgz", tmp_path / "a.mgz"
    convert(source, part, "--crop", "100:140", "120:130", "120:130")
    assert tags_of(part) == tags_of(source)
    segmentation = tmp_path / "b.seg.nrrd"
    assert "names" not in convert(part, segmentation)
    header = nrrd.read_header(str(segmentation))
    assert (header["Segment0_LabelValue"], header["Segment0_Name"]) == (
        "2",
        "Left-Cerebral-White-Matter",
    )
    assert [round(float(part) * 255) for part in header["Segment0_Color"].split()] == [245] * 3
    back = tmp_path / "c.mgz"
    assert convert(segmentation, back) == ""
    entry = struct.pack(">i", 2) + text(b"Left-Cerebral-White-Matter") + struct.pack(">i", 245) * 3
    assert entry in tags_of(back) and entry in tags_of(source)
    assert_same(load(back), load(part))


def test_labels_without_a_table_cannot_be_marked(tmp_path):
    assert "--labels" in convert(save(tmp_path / "a.nii", LABELS), tmp_path / "b.mgz", "--labels")


def test_an_unknown_type_is_named(tmp_path):
    assert "number 6" in fail("convert", write(tmp_path / "a.mgh", type=6))
