"""Types, layouts and metadata pass through, and damage is named."""

import gzip
import struct
from contextlib import closing

import nibabel as nib
import numpy as np
import pytest
from formats.nifti_support import (
    RGB,
    RGBA,
    doubled,
    ramp,
    read,
    resampled,
    save,
    stored_header,
    voxels,
)
from formats.outcomes import result_or_message
from hypothesis import given
from hypothesis import strategies as st
from support import INTEGERS, fail, random_array

from resample_cli.core import boxes
from resample_cli.formats import nifti
from resample_cli.formats.base import ReadOptions


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", [*INTEGERS, "f4", "f8", "c8", "c16", RGB, RGBA], ids=str)
def test_every_type_keeps_its_bits(tmp_path, dtype, order):
    dtype = np.dtype(dtype)
    data = random_array((3, 4, 5 * dtype.itemsize), "uint8").view(dtype)
    source = save(tmp_path / "a.nii.gz", data, order=order)
    output, _ = resampled("up3d", source, "--scale", 2)
    assert voxels(output).dtype == dtype
    assert voxels(output).tobytes() == doubled(data).tobytes()


@pytest.mark.parametrize(
    "shape", [(5,), (3, 4), (3, 4, 1), (3, 4, 2, 1), (3, 4, 2, 1, 3), (2, 3, 2, 2, 3, 2, 2)]
)
def test_every_rank_is_kept(tmp_path, shape):
    data = ramp(*shape)
    output, _ = resampled("up3d", save(tmp_path / "a.nii", data), "--scale", 2)
    spatial = [axis for axis, length in enumerate(shape[:3]) if length > 1]
    assert np.array_equal(voxels(output), doubled(data, spatial))


@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.Nifti2Pair])
@pytest.mark.parametrize(
    "names",
    [("a.hdr", "a.img"), ("a.HDR", "a.IMG"), ("a.hdr.gz", "a.img.gz"), ("a.hdr", "a.img.gz")],
)
def test_either_half_of_a_pair_opens_it(tmp_path, kind, names):
    pair = kind(ramp(3, 4, 5), np.eye(4))
    pair.header.extensions.append(nib.nifti1.Nifti1Extension(6, b"note"))
    pair.to_filename(tmp_path / "plain.hdr")
    for name, half in zip(names, ("plain.hdr", "plain.img"), strict=True):
        content = (tmp_path / half).read_bytes()
        (tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    for name in names:
        output, _ = resampled("up3d", tmp_path / name, "--scale", 2)
        assert np.array_equal(voxels(output), doubled(ramp(3, 4, 5)))
        assert nib.load(output).header.extensions[0].content == b"note"
    (tmp_path / names[1]).unlink()
    assert "a.img" in fail("up3d", tmp_path / names[0], "--scale", 2)


@pytest.mark.parametrize(("saved", "name"), [("a.nii.gz", "b.nii"), ("a.nii", "b.NII.GZ")])
def test_gzip_is_known_by_content(tmp_path, saved, name):
    source = save(tmp_path / saved).rename(tmp_path / name)
    assert np.array_equal(
        voxels(resampled("up3d", source, "--scale", 2)[0]), doubled(ramp(4, 4, 4))
    )


def test_only_the_grid_changes(tmp_path):
    kept = {
        "descrip": b"caf\xe9 <&>",
        "aux_file": b"lut",
        "intent_code": 3,
        "intent_p1": 12,
        "intent_name": b"t",
        "xyzt_units": 3 | 16,
        "toffset": 0.25,
        "dim_info": 57,
        "cal_min": -5,
        "cal_max": 90,
        "scl_slope": 0.1,
        "scl_inter": -1024,
        "slice_code": 1,
        "slice_end": 3,
        "slice_duration": 0.5,
    }
    binary = b"\x01" + bytes(39)
    extensions = [(6, b"comment"), (2, b"not DICOM"), (1234, binary)]
    pixdim = [1, 1, 1, 1, 2000, 5, 6, 7]
    source = save(
        tmp_path / "a.nii",
        ramp(4, 4, 4, 2),
        order=">",
        extensions=extensions,
        pixdim=pixdim,
        **kept,
    )
    output, warnings = resampled("up3d", source, "--scale", 2, 2)
    header = nib.Nifti1Header(output.read_bytes()[:348])
    assert not warnings
    assert {name: header[name] for name in kept} == kept
    assert header["pixdim"][4:].tolist() == pixdim[4:]
    for code, content in extensions:
        assert struct.pack("=i", code) + content in output.read_bytes()[: int(header["vox_offset"])]


def test_what_goes_stale_is_dropped_with_a_warning(tmp_path):
    extensions = [(4, b"<AFNI_attributes/>"), (6, b"note")]
    source = save(tmp_path / "a.nii", extensions=extensions, slice_code=1, slice_duration=0.5)
    output, warnings = resampled("up3d", source, "--scale", 2)
    header = stored_header(output)
    assert header.extensions.get_codes() == [6]
    assert header["slice_code"] == header["slice_duration"] == 0
    assert "AFNI" in warnings and "slice timing" in warnings


def test_text_between_header_and_voxels_is_kept(tmp_path):
    names = b"1\tputamen\n".ljust(32, b"\0")
    content = save(tmp_path / "a.nii", vox_offset=384).read_bytes()
    (tmp_path / "a.nii").write_bytes(content[:352] + names + content[352:])
    output, _ = resampled("up3d", tmp_path / "a.nii", "--scale", 2)
    assert output.read_bytes()[352:384] == names
    assert np.array_equal(voxels(output), doubled(ramp(4, 4, 4)))


def test_dtype_stores_real_values_and_gain_drops_the_display_range(tmp_path):
    data = np.full((4, 4, 2), 1000, "int16")
    source = save(tmp_path / "a.nii", data, scl_slope=2, scl_inter=-1024, cal_max=976)
    output, _ = resampled("upfirdn", source, "--filter", 1, "--gain", 3, "--dtype", "float32")
    header = stored_header(output)
    assert (header["scl_slope"], header["scl_inter"], header["cal_max"]) == (1, 0, 0)
    assert (voxels(output) == 2928).all()


@pytest.mark.parametrize(
    ("stated", "meant"), [((0, 5), (1, 0)), ((np.nan, np.nan), (1, 0)), ((2, np.nan), (2, 0))]
)
def test_unusable_scaling(tmp_path, stated, meant):
    source = save(tmp_path / "a.nii", scl_slope=stated[0], scl_inter=stated[1])
    header = stored_header(resampled("up3d", source, "--scale", 2)[0])
    assert (header["scl_slope"], header["scl_inter"]) == meant


def test_axes_turn_slices_into_time(tmp_path):
    source = save(tmp_path / "a.nii")
    output, _ = resampled("up3d", source, "--scale", 2, "--axes", "TYX")
    assert np.array_equal(voxels(output), doubled(ramp(4, 4, 4), (0, 1)))
    assert nib.load(output).header.get_zooms() == (0.5, 0.5, 1)


@pytest.mark.parametrize(
    "options", [("--axes", "YXZ"), ("--axes", "YX"), ("--axes", "TZYX"), ("--series", 1)]
)
def test_corrections_that_cannot_apply_are_named(tmp_path, options):
    assert options[0] in fail("up3d", save(tmp_path / "a.nii"), "--scale", 2, *options)


def test_compress_does_not_apply(tmp_path):
    _, warnings = resampled("up3d", save(tmp_path / "a.nii"), "--scale", 2, "--compress", "zstd")
    assert "--compress" in warnings


def patched(content, **fields):
    header = nib.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


HABITS = {
    "odd offset": lambda good: patched(good, vox_offset=353)[:352] + b"\0" + good[352:],
    "no offset": lambda good: patched(good, vox_offset=0),
    "blank fourth axis": lambda good: patched(good, dim=[4, 4, 4, 4, 0, 0, 0, 0]),
    "wrong bitpix": lambda good: patched(good, bitpix=8),
    "trailing bytes": lambda good: good + b"more",
    "several members": lambda good: gzip.compress(good[:99]) + gzip.compress(good[99:]),
    "zeros after gzip": lambda good: gzip.compress(good) + bytes(512),
    "a newline after gzip": lambda good: gzip.compress(good) + b"\n",
    "text after gzip": lambda good: gzip.compress(good) + b"not gzip, and longer than its header",
}


@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_odd_but_whole_files_are_read(tmp_path, habit):
    source = save(tmp_path / "a.nii")
    source.write_bytes(habit(source.read_bytes()))
    output, _ = resampled("up3d", source, "--scale", 2)
    assert np.array_equal(voxels(output).squeeze(), doubled(ramp(4, 4, 4)))


@pytest.mark.parametrize("order", "<>")
def test_analyze_is_read_as_a_nifti_with_no_place(tmp_path, order):
    header = nib.Spm2AnalyzeHeader(endianness=order)
    header.set_data_dtype("int16")
    image = nib.Spm2AnalyzeImage(ramp(3, 4, 5), np.diag([-2, 3, 4, 1]), header)
    image.header.set_slope_inter(0.5)
    image.header["origin"][:3] = 257, 258, 259  # where NIfTI has its form codes
    image.to_filename(tmp_path / "a.hdr")
    output, warnings = resampled("up3d", tmp_path / "a.img", "--scale", 2)
    new = stored_header(output)
    assert (new.get_zooms(), new["qform_code"], new["sform_code"]) == ((1, 1.5, 2), 0, 0)
    assert np.array_equal(nib.load(output).get_fdata(), doubled(ramp(3, 4, 5)) / 2)
    assert "left from right" in warnings


HUGE = [3, 32767, 32767, 32767, 1, 1, 1, 1]
DAMAGE = {
    "empty": (lambda _: b"", "empty"),
    "another format": (lambda _: b"II*\0" + bytes(999), "NIfTI header"),
    "cut header": (lambda good: good[:200], "inside its header"),
    "cut voxels": (lambda good: good[:-1], "cut short"),
    "cut gzip": (lambda good: gzip.compress(good)[:-40], "cut short"),
    "no gzip trailer": (lambda good: gzip.compress(good)[:-8], "cut short"),
    "sound gzip of a cut file": (lambda good: gzip.compress(good[:-1]), "cut short"),
    "bad crc": (lambda good: gzip.compress(good)[:-8] + struct.pack("<II", 1, len(good)), "CRC"),
    "bad crc before other bytes": (
        lambda good: gzip.compress(good)[:-8] + struct.pack("<II", 1, len(good)) + b"\n",
        "CRC",
    ),
    "huge claim": (lambda good: patched(good, dim=HUGE), "claims"),
    "huge claim in gzip": (lambda good: gzip.compress(patched(good, dim=HUGE)), "claims"),
    "negative length": (lambda good: patched(good, dim=[3, 4, -4, 4, 1, 1, 1, 1]), "dim"),
    "unknown type": (lambda good: patched(good, datatype=3), "data type"),
    "float128": (lambda good: patched(good, datatype=1536), "float128"),
    "bad offset": (lambda good: patched(good, vox_offset=np.nan), "damaged"),
    "no signature": (lambda good: patched(good, magic=b""), "signature"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named_and_leaves_nothing(tmp_path, damage, message):
    source = save(tmp_path / "a.nii")
    source.write_bytes(damage(source.read_bytes()))
    assert message in fail("up3d", source, "--scale", 2).replace(str(tmp_path), "")
    assert list(tmp_path.iterdir()) == [source]


def test_cifti_is_refused_by_name(tmp_path):
    source = save(tmp_path / "a.nii", kind=nib.Nifti2Header, intent_code=3001)
    assert "CIFTI" in fail("up3d", source, "--scale", 2)


ODD_BYTES = st.sampled_from([b"\0" * 4, b"\xff" * 4, b"\0\0\x80\x7f", b"\xff\xff\x7f\x7f", b"\1\0"])


@pytest.mark.filterwarnings("error")
@given(
    st.dictionaries(st.integers(10, 91), ODD_BYTES | st.binary(min_size=1, max_size=4), max_size=6),
    st.sampled_from([0.5, 3]),
    st.sampled_from([".nii", ".nii", ".tif"]),
)
def test_any_header_gives_a_result_or_a_message(tmp_path, caplog, edits, scale, extension):
    source = save(tmp_path / "a.nii", extensions=[(6, b"note")])
    content = bytearray(source.read_bytes())
    for word, value in edits.items():
        content[4 * word : 4 * word + len(value)] = value
    source.write_bytes(content)
    caplog.clear()
    record = result_or_message(source, extension, scale)
    assert not caplog.records
    if record and extension == ".nii":
        assert list(voxels(record["output"]).shape[:2]) == record["shape"][:2]


@given(st.data(), st.sampled_from(["a.nii", "a.nii.gz"]))
def test_boxes_may_skip_and_need_not_be_runs(tmp_path, data, name):
    volume = ramp(7, 6, 5, 4)
    source = save(tmp_path / name, volume, order=">")
    expected = volume.T[..., None]
    with closing(nifti.open_reader(str(source), ReadOptions(), pytest.fail)) as reader:
        block = boxes.contiguous_block(expected.shape, data.draw(st.integers(3, 900)))
        for run_of_voxels in list(boxes.cut(boxes.whole(expected.shape), block))[:8]:
            box = tuple(span[data.draw(st.integers(0, len(span) - 1)) :] for span in run_of_voxels)
            assert np.array_equal(read(reader, box), expected[boxes.slices(box)])
        reader.verify()
