"""What holds for all of NRRD, MetaImage, MGH and MRC, as other programs read them."""

import json
import pickle
import subprocess
import sys
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
import tifffile
from files import OBLIQUE, levels, load, nifti, save
from formats.outcomes import result_or_message
from formats.volume_support import (
    assert_same,
    convert,
    itk_load,
    itk_save,
    mgh_load,
    mrc_load,
    outside_load,
    read,
)
from support import INTEGERS, fail, random_array, succeed

from resample_cli.codecs.deflating import Strides
from resample_cli.codecs.framing import stream_encoder
from resample_cli.codecs.parallel import Resources

PLACED = [".nrrd", ".mha", ".mgz"]
ALL = [*PLACED, ".mrc"]
DATA = random_array((5, 6, 7), "int16")
SAMPLES = [
    *("nrrd/overlapping.seg.nrrd", "nrrd/dwi.nhdr", "nrrd/fiji_microns.nrrd"),
    *("nrrd/line_skip.nrrd", "meta/turned_30.mhd", "meta/two_channels.mha", "meta/compressed.mha"),
    *("mgh/aseg.mgz", "mgh/frames.mgz", "mrc/EMD-3001.map", "mrc/stack.mrcs"),
]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_real_file_and_its_copy_read_as_in_other_programs(samples, tmp_path, name):
    expected = json.loads((samples / "expected.json").read_text())[name]
    copy = succeed("convert", samples / name, "-o", f"{tmp_path}/")["output"]
    for path in (samples / name, copy):
        image, data = read(path)
        assert list(image.size_xyz) == expected["size_xyz"]
        others = {a: image.length(a) for a in image.axes if a not in "XYZ" and image.length(a) > 1}
        assert others == {a.replace("images", "T"): n for a, n in expected["other_axes"].items()}
        assert list(image.spacing) == pytest.approx(expected["spacing"])
        assert image.unit == expected["unit"]
        assert image.is_anatomical == (expected["affine_ras"] is not None)
        summary = [data.mean(dtype=float), data.min(), data.max()]
        assert summary == pytest.approx([expected[key] for key in ("mean", "min", "max")])
        weights = np.abs(data).reshape(image.shape)
        centroid = []
        for axis in map(image.axes.index, "XYZ"):
            along = weights.sum(tuple(set(range(weights.ndim)) - {axis}), float)
            centroid.append(along @ np.arange(len(along)) / along.sum())
        assert centroid == pytest.approx(expected["centroid_index"], abs=1e-5)
        if affine := expected["affine_ras"] or expected.get("affine_plain"):
            np.testing.assert_allclose(image.affine, affine, atol=2e-5)
            world = (image.affine @ [*centroid, 1])[:3]
            assert world == pytest.approx(expected["centroid_world"], abs=1e-4)
        assert pickle.loads(pickle.dumps(image)).metadata is not None


@pytest.mark.parametrize("extension", PLACED)
@pytest.mark.parametrize(
    "job",
    [
        "convert --crop 1:6 2:5 1:",
        "convert --orient PSL --crop-or-pad 9 4 8",
        "resize --spacing 1.3",
        "resize --deoblique",
        "up3d --scale 2",
    ],
)
def test_a_job_gives_what_it_gives_for_nifti(tmp_path, extension, job):
    command, *options = job.split()
    original = save(tmp_path / "a.nii", DATA.astype("float32"), OBLIQUE)
    expected = succeed(command, original, *options)["output"]
    convert(original, source := tmp_path / f"b{extension}")
    record = succeed(command, source, *options, "-o", output := tmp_path / f"c{extension}")
    data, affine = outside_load(output)
    np.testing.assert_allclose(data, load(expected), atol=1)
    np.testing.assert_allclose(affine, nib.load(expected).affine, atol=1e-4)
    assert record["warnings"] == [] and record["spacing"] == list(read(output)[0].spacing)


@pytest.mark.parametrize("reference_kind", [".nii", *PLACED])
@pytest.mark.parametrize("extension", [".nii", *PLACED])
def test_any_of_them_is_a_reference_for_any_other(tmp_path, extension, reference_kind):
    backwards = OBLIQUE @ [[0, -1, 0, 6], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
    convert(save(tmp_path / "a.nii", DATA, OBLIQUE), source := tmp_path / f"b{extension}")
    grid = save(tmp_path / "grid.nii", np.zeros((4, 7, 6), "uint8"), backwards)
    convert(grid, reference := tmp_path / f"reference{reference_kind}")
    output = tmp_path / f"c{extension}"
    succeed("resize", source, "--like", reference, "--method", "nearest", "-o", output)
    data, affine = outside_load(output)
    assert_same(data, DATA[1:].transpose(0, 2, 1)[:, ::-1])
    np.testing.assert_allclose(affine, backwards, atol=1e-4)


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
def test_a_reference_of_the_same_format_is_repeated_exactly(tmp_path, extension):
    grid = np.diag([0.1 + 0.2, 1 / 3, 2 / 7, 1])
    grid[:3, 3] = np.pi / 7
    reference = itk_save(tmp_path / f"grid{extension}", DATA, grid)
    source = itk_save(tmp_path / f"a{extension}", DATA, np.eye(4))
    output = succeed("resize", source, "--like", reference)["output"]
    assert_same(itk_load(output)[1], itk_load(reference)[1])


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", [*INTEGERS, "float32", "float64"])
def test_types_are_kept_both_ways(tmp_path, extension, dtype):
    data = random_array((3, 4, 5), dtype)
    source = itk_save(tmp_path / f"a{extension}", data, OBLIQUE, compress=dtype[0] == "u")
    output = tmp_path / f"b{extension}"
    assert convert(source, output) == ""
    assert_same(itk_load(output)[0], data)
    assert read(output)[0].is_compressed == (dtype[0] == "u")


@pytest.mark.parametrize(
    ("extension", "dtype", "stored"),
    [
        (".nrrd", "float16", "float32"),
        (".mha", "bool", "uint8"),
        (".mgz", "int8", "int16"),
        (".mgz", "int64", "int32"),
        (".mgh", "float64", "float32"),
        (".mrc", "uint8", "uint16"),
        (".mrc", "int32", "float32"),
    ],
)
def test_a_type_that_the_format_lacks_becomes_another(tmp_path, extension, dtype, stored):
    data = (DATA % 3 * 50).astype(dtype)
    output = tmp_path / f"b{extension}"
    assert f"has no {dtype}; writing {stored}" in convert(save(tmp_path / "a.tif", data), output)
    assert_same((mrc_load if extension == ".mrc" else outside_load)(output)[0], data.astype(stored))


def test_no_label_is_changed_by_a_narrower_type(tmp_path):
    source = save(tmp_path / "a.nii", np.full((2, 2, 2), 2**24 + 1, "int32"))
    assert "does not fit float32" in fail("convert", source, "--labels", "-o", tmp_path / "b.mrc")
    assert "MRC has no uint8" in fail(
        "convert", source, "--dtype", "uint8", "-o", tmp_path / "b.mrc"
    )


@pytest.mark.parametrize("extension", ALL)
def test_scaling_is_applied(tmp_path, extension):
    image = nifti(DATA)
    image.header.set_slope_inter(0.5, -10)
    image.to_filename(source := tmp_path / "a.nii")
    output = tmp_path / f"b{extension}"
    assert "real values are stored as float32" in convert(source, output)
    data = (mrc_load if extension == ".mrc" else outside_load)(output)[0]
    assert_same(data, DATA.astype("float32") / 2 - 10)


@pytest.mark.parametrize("extension", ALL)
def test_frames_go_there_and_back(tmp_path, extension):
    data = random_array((6, 3, 4, 5), "float32")
    image = nifti(data)
    image.header.set_zooms((1, 1, 1, 0.7))
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(source := tmp_path / "a.nii")
    warnings = convert(source, middle := tmp_path / f"b{extension}")
    convert(middle, picked := tmp_path / f"c{extension}", "--time", "1::2")
    convert(picked, back := tmp_path / "d.nii")
    assert_same(load(back), data[1::2])
    if extension == ".mrc":
        assert "interval" in warnings
        assert_same(mrc_load(picked)[0], data[1::2])
    else:
        assert warnings == "" and nib.load(back).header.get_zooms()[3] == pytest.approx(1.4)
        outside = outside_load(picked)[0]
        assert_same(np.moveaxis(outside, -1, 0) if extension == ".nrrd" else outside, data[1::2])


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
def test_frames_of_channels_in_micrometres(tmp_path, extension):
    data = random_array((2, 4, 3, 5, 6), "uint16")
    metadata = {"axes": "TZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(
        source := tmp_path / "a.tif", data, imagej=True, resolution=(4, 4), metadata=metadata
    )
    convert(source, output := tmp_path / f"b{extension}")
    assert_same(itk_load(output)[0], data.transpose(0, 1, 3, 4, 2))
    record = succeed("info", output)
    sizes = {"um": [0.25, 0.25, 2], "mm": [0.00025, 0.00025, 0.002]}
    assert (
        record["spacing"] == sizes["um" if extension == ".nrrd" else "mm"] == sizes[record["unit"]]
    )
    convert(output, back := tmp_path / "c.ome.zarr", "--channel", "2,0")
    assert_same(levels(back)[0], data[:, :, [2, 0]].transpose(0, 2, 1, 3, 4))


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("samples", [3, 4])
def test_colours_stay_colours(tmp_path, extension, samples):
    data = random_array((5, 6, samples), "uint8")
    alpha = ["unassalpha"] * (samples - 3)
    tifffile.imwrite(source := tmp_path / "a.tif", data, photometric="rgb", extrasamples=alpha)
    convert(source, output := tmp_path / f"b{extension}")
    assert_same(itk_load(output)[0], data)
    image = read(output)[0]
    assert (image.is_rgb, image.straight_alpha) == (True, 3 if samples == 4 else None)
    convert(output, green := tmp_path / f"c{extension}", "--channel", "1")
    assert_same(itk_load(green)[0], data[..., 1])


@pytest.mark.parametrize(("extension", "loader"), [(".mgz", mgh_load), (".mrc", mrc_load)])
def test_colours_become_frames_where_there_are_none(tmp_path, extension, loader):
    data = random_array((2, 5, 6, 3), "uint16")
    tifffile.imwrite(source := tmp_path / "a.tif", data, photometric="rgb")
    output = tmp_path / f"b{extension}"
    assert "through its samples" in convert(source, output)
    assert_same(loader(output)[0], np.moveaxis(data, -1, 0))


@pytest.mark.parametrize("extension", ALL)
def test_complex_values(tmp_path, extension):
    parts = random_array((3, 4, 5, 2), "float32")
    data = parts.view("complex64")[..., 0]
    warnings = convert(save(tmp_path / "a.nii", data), output := tmp_path / f"b{extension}")
    if extension == ".mgz":
        assert "complex parts" in warnings
        assert_same(mgh_load(output)[0], np.moveaxis(parts, -1, 0))
        return
    outside = (mrc_load if extension == ".mrc" else itk_load)(output)[0]
    assert_same(outside, parts if extension == ".mha" else data)
    assert_same(read(output)[1], data)


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("other", [".nrrd", ".mha", ".nii"])
def test_a_turned_plane_stays_where_itk_put_it(tmp_path, extension, other):
    affine = np.array([[1.6, -0.3, 0, 5], [1.2, 0.4, 0, -7], [0, 0, 1, 0], [0, 0, 0, 1]])
    source = itk_save(tmp_path / f"a{extension}", DATA[0], affine)
    convert(source, output := tmp_path / f"b{other}")
    data, written = itk_load(output)
    assert_same(data, DATA[0])
    np.testing.assert_allclose(written, affine, atol=1e-6)


@pytest.mark.parametrize("extension", PLACED)
def test_a_plane_that_is_tilted_in_space_becomes_one_slice(tmp_path, extension):
    convert(save(tmp_path / "a.nii", DATA[0], OBLIQUE), output := tmp_path / f"b{extension}")
    data, affine = outside_load(output)
    assert_same(data, DATA[:1])
    np.testing.assert_allclose(affine[:, [0, 1, 3]], OBLIQUE[:, [0, 1, 3]], atol=1e-5)


@pytest.mark.parametrize("extension", [".nrrd", ".seg.nrrd", ".mha"])
def test_labels_are_marked(tmp_path, extension):
    source = save(tmp_path / "a.nii", (DATA % 3 * 7).astype("uint8"))
    assert convert(source, output := tmp_path / f"b{extension}", "--labels") == ""
    assert succeed("resize", output, "--scale", 2)["method"] == "label"


@pytest.mark.parametrize("extension", ALL)
def test_a_given_voxel_size_leaves_the_first_centre(tmp_path, extension):
    affine = np.array([[2, 0, 0, 5], [0, 2, 0, 6], [0, 0, 2, 7], [0, 0, 0, 1.0]])
    convert(save(tmp_path / "a.nii", DATA, affine), source := tmp_path / f"b{extension}")
    convert(source, output := tmp_path / "c.nii", "--input-spacing", "1mm", "3mm", "4mm")
    np.testing.assert_allclose(nib.load(output).affine, affine @ np.diag([0.5, 1.5, 2, 1]))


@pytest.mark.parametrize("extension", ALL)
def test_axes_can_be_overruled(tmp_path, extension):
    convert(save(tmp_path / "a.nii", DATA), source := tmp_path / f"b{extension}")
    record = succeed("resize", source, "--axes", "TYX", "--scale", 2, "--method", "nearest")
    assert_same(read(record["output"])[1], DATA.repeat(2, 1).repeat(2, 2))
    assert "--orient" in fail("convert", source, "--axes", "XYZ")
    assert "--series 1" in fail("convert", source, "--series", 1)


def test_compression_is_chosen_or_refused(tmp_path):
    plain, packed = save(tmp_path / "a.nii", DATA), save(tmp_path / "a.nii.gz", DATA)
    for extension in (".nrrd", ".mha"):
        output = tmp_path / f"b{extension}"
        for source, options, is_raw in [
            (plain, [], True),
            (packed, [], False),
            (plain, ["--compress", "deflate"], False),
            (packed, ["--compress", "none"], True),
        ]:
            convert(source, output, *options)
            assert output.read_bytes().endswith(DATA.tobytes()) == is_raw
            assert_same(itk_load(output)[0], DATA)
    for name, codec, cure in [
        ("c.nrrd", "zstd", "deflate or none"),
        ("c.mha", "lzw", "deflate or none"),
        ("c.mgh", "deflate", "with -o"),
        ("c.mgz", "none", "with -o"),
        ("c.mrc", "deflate", "no compression"),
    ]:
        assert cure in fail("convert", plain, "--compress", codec, "-o", tmp_path / name)


def test_zlib_accepts_a_stream_of_many_blocks(tmp_path):
    data = np.concatenate([random_array(3 << 20, "uint8"), np.full(2 << 20, 255, "uint8")])
    with ThreadPoolExecutor(2) as pool:
        file, resources = (tmp_path / "a").open("wb"), Resources(pool, 2, 1 << 26)
        encoder = stream_encoder(file, b"start", Strides(1, 1, 1), resources, b"end", "zlib")
        encoder.write((), data)
        encoder.finish()
    assert zlib.decompress((tmp_path / "a").read_bytes()) == b"start" + data.tobytes() + b"end"


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("shape", [(3, 300, 320, 3), (700, 520, 2)])
def test_interleaved_channels_on_a_small_budget(tmp_path, extension, compress, shape):
    data = random_array(shape, "int16")
    source = itk_save(tmp_path / f"a{extension}", data, is_vector=True, compress=compress)
    small, large = tmp_path / f"b{extension}", tmp_path / f"c{extension}"
    convert(source, small, "--orient", "X,-Y", "--memory", "1M")
    convert(source, large, "--orient", "X,-Y")
    assert_same(itk_load(small)[0], data[..., ::-1, :, :])
    assert small.read_bytes() == large.read_bytes()
    convert(source, small, "--channel", "1", "--crop", "5:", ":-9", "--memory", "1M")
    assert_same(itk_load(small)[0], data[..., :-9, 5:, 1])


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.mha", "a.mgz", "a.mrc"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    options, peaks, slice_bytes = ("--memory", "12M", "--device", "cpu", "--force"), [], 4 << 20
    for slices in (2, 7):
        original = save(tmp_path / "in.nii.gz", np.zeros((2, 1, slices, 1024, 1024), "int16"))
        tracemalloc.start()
        succeed("convert", original, "-o", tmp_path / name, *options)
        succeed("resize", tmp_path / name, "--scale", "1/4", "1/4", 1, *options)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2 * slice_bytes


@pytest.mark.parametrize("extension", ALL)
def test_a_pyramid_and_a_preview(tmp_path, extension):
    data = random_array((4, 6, 8), "float32")
    convert(save(tmp_path / "a.nii.gz", data), source := tmp_path / f"b{extension}")
    record = succeed("pyramid", source, "--levels", 2)
    means = data.reshape(2, 2, 3, 2, 4, 2).mean((1, 3, 5))
    np.testing.assert_allclose(levels(record["output"])[1], means, atol=1e-6)
    succeed("resize", source, "--scale", 2, "--preview", picture := tmp_path / "p.png")
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.mgh", "a.mgz", "a.mrc"])
@pytest.mark.parametrize("origin", ["in.nii", "in.nii.gz"])
def test_damage_is_an_error(tmp_path, name, origin):
    convert(save(tmp_path / origin, random_array((9, 20, 30), "int16")), source := tmp_path / name)
    sound = source.read_bytes()
    broken = [b"", sound[:20], sound[: len(sound) // 2], sound[:-30], b"\x07" * len(sound)]
    if read(source)[0].is_compressed:
        broken += [sound[:-2], sound[:-900] + bytes(9) + sound[-891:]]
    for content in broken:
        source.write_bytes(content)
        assert result_or_message(source, ".nii") is None


@pytest.mark.parametrize("name", ["a.nrrd", "a.mgh", "a.mrc"])
def test_a_changed_header_gives_a_result_or_a_message(tmp_path, name):
    convert(save(tmp_path / "in.nii", DATA, OBLIQUE), source := tmp_path / name)
    sound, rng = source.read_bytes(), np.random.default_rng(1)
    header_bytes = {".nrrd": sound.find(b"\n\n"), ".mgh": 90, ".mrc": 224}[source.suffix]
    choices = list(b"0019-e.(), n\n") if source.suffix == ".nrrd" else [0, 1, 64, 127, 128, 255]
    results = []
    for _ in range(50):
        changed = np.frombuffer(sound, np.uint8).copy()
        changed[rng.integers(header_bytes, size=2)] = rng.choice(choices, 2)
        source.write_bytes(changed)
        results.append(result_or_message(source, source.suffix, scale=1))
    assert None in results and any(results)


def test_a_job_imports_only_its_own_format_s_library(tmp_path):
    convert(save(tmp_path / "a.nii", DATA), tmp_path / "a.mha")
    script = (
        "import sys; from resample_cli.cli.app import invoke;"
        "assert not invoke(['convert', 'a.mha', '-o', 'b.mha']);"
        "assert not {'nrrd', 'mrcfile', 'tifffile'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
