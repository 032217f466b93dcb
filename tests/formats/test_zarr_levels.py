"""Levels and parts of a store as an input, and what `info` says of them."""

import os
import shutil

import nibabel as nib
import numpy as np
import pytest
from formats.nifti_support import affine, ramp, read, resampled, voxels
from formats.zarr_support import edited, open_reader, save, save_levels, serving, zarr
from support import fail, succeed

from resample_cli.formats.ome_zarr.store_files import FolderFiles

FULL = ramp(2, 4, 9, 12, dtype="uint16")
SMALL = FULL[..., ::4, ::4] + 1000
SHAPES = [[12, 9, 4], [6, 5, 4], [3, 3, 4]]


def pyramid(path, paths="012", **options):
    levels = (
        (FULL, [1, 3, 0.5, 0.5], [0, 30, 20, 10]),
        (FULL[..., ::2, ::2], [1, 3, 1, 1], [0, 30, 20.25, 10.25]),
        (SMALL, [1, 3, 2, 2], [0, 30, 20.75, 10.75]),
    )
    omero = {"omero": {"channels": [{"label": "a", "color": "00FF00"}, {"label": "b"}]}}
    units = None, *["micrometer"] * 3
    levels = dict(zip(paths, levels, strict=True))
    return save_levels(path, levels, "czyx", units, ome=omero, chunks=(1, 2, 3, 4), **options)


def assert_is_smallest(reader):
    image = reader.image
    assert np.array_equal(read(reader)[..., 0], SMALL)
    assert np.array_equal(image.affine, affine((2, 2, 3), (10.75, 20.75, 30)))
    assert (image.spacing, image.unit, image.channel_names) == ((2, 2, 3), "um", ("a", "b"))


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    ("paths", "tail"),
    [("012", "2"), (["a/x", "b/x", "c/x"], "c/x/"), (["a/x", "b/x", "c/x"], "c")],
)
def test_a_level_by_its_number_its_path_or_its_url(tmp_path, zarr_format, paths, tail):
    store = pyramid(tmp_path / "a b.zarr", paths, zarr_format=zarr_format)
    archive = shutil.make_archive(str(tmp_path / "all"), "zip", tmp_path, store.name)
    assert_is_smallest(open_reader(store, level=2))
    assert_is_smallest(open_reader(f"{store}/{tail}"))
    assert_is_smallest(open_reader(f"zip://a b.zarr/{tail}::{archive}"))
    with serving(tmp_path) as server:
        server.fault = lambda path: None if path.endswith("?sig=a/b") else 400
        assert_is_smallest(open_reader(f"{server.url}/a%20b.zarr/{tail}?sig=a/b"))


def test_a_level_as_an_input_and_as_a_reference(tmp_path):
    store = pyramid(tmp_path / "a.zarr")
    for arguments in [(store, "--input-level", 2), (store / "2",)]:
        output, _ = resampled("convert", *arguments, "--channel", "b", folder=tmp_path)
        assert np.array_equal(voxels(output), SMALL[1].T)
        assert np.array_equal(nib.load(output).affine, affine((2, 2, 3), (10.75, 20.75, 30)))
    record = succeed("resize", store, "--like", store / "1")
    assert (record["shape"], record["spacing"]) == (SHAPES[1], [1, 1, 3])
    store = store.rename(tmp_path / "b.ome.zarr")
    assert "would replace the input" in fail("convert", store / "2", "-o", store, "--force")


def test_the_default_output_lies_beside_the_store(tmp_path):
    store = pyramid(tmp_path / "a.zarr")
    assert succeed("pyramid", store / "2")["output"] == f"{tmp_path}/a_2_pyramid.ome.zarr"
    succeed("convert", store, "-o", store / "labels/b")
    output = succeed("convert", store / "labels/b")["output"]
    assert output == f"{tmp_path}/a_labels_b_convert.ome.zarr"


def test_a_level_that_is_not_there(tmp_path):
    store = pyramid(tmp_path / "a.zarr")
    assert "has 3 levels, 0 to 2" in fail("info", store, "--input-level", 3)
    assert "only level 0" in fail("info", save(tmp_path / "b.zarr"), "--input-level", 1)
    assert "names level 2" in fail("info", store / "2", "--input-level", 1)
    assert "has 3 levels" in fail("info", store / "7")
    with serving(tmp_path) as server:
        assert "has 3 levels" in fail("info", f"{server.url}/a.zarr/7")


def test_a_level_that_states_no_scale_is_measured_in_the_finest_voxels(tmp_path):
    store = save_levels(tmp_path / "a.zarr", {"0": (FULL,), "1": (SMALL,)}, "czyx", zarr_format=2)
    assert np.array_equal(open_reader(store / "1").image.affine, affine((4, 4, 1), (1.5, 1.5, 0)))


def test_info_gives_chunks_levels_and_series(tmp_path):
    store = tmp_path / "a.zarr"
    zarr.create_group(store, attributes={"ome": {"bioformats2raw.layout": 3}})
    save(store / "0")
    pyramid(store / "1", shards=(1, 2, 6, 8))
    record = succeed("info", store, "--series", 1, "--input-level", 1)
    assert (record["shape"], record["chunks"], record["levels"]) == (SHAPES[1], [4, 3, 2], SHAPES)
    assert record["series"] == [[11, 9, 5], SHAPES[0]]
    record = succeed("info", store / "1/2")
    assert (record["shape"], record["levels"], record["series"]) == (SHAPES[2], SHAPES, None)


def test_a_missing_level_does_not_hide_the_others(tmp_path):
    shutil.rmtree(pyramid(tmp_path / "a.zarr") / "1")
    record = succeed("info", tmp_path / "a.zarr")
    assert record["shape"] == SHAPES[0] and "level '1' is missing" in record["warnings"][0]


@pytest.mark.parametrize("name", ["zarr.json", "2/zarr.json", "labels/zarr.json", "2/c/0/0"])
def test_a_pipe_in_a_store_is_not_waited_on(tmp_path, name):
    store = pyramid(tmp_path / "a.zarr")
    shutil.rmtree(store / name, ignore_errors=True)
    (store / name).unlink(missing_ok=True)
    (store / name).parent.mkdir(exist_ok=True)
    os.mkfifo(store / name)
    assert name in fail("convert", store, "--input-level", 2)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {"shards": (16, 64, 64)}])
@pytest.mark.parametrize(
    "job", ["convert", "convert --orient Z,-Y,X", "resize --scale 1.5 --method spline", "pyramid"]
)
def test_the_cost_of_a_crop_does_not_depend_on_the_store(
    tmp_path, monkeypatch, job, layout, is_remote
):
    """The store is small at first, and then claims a petabyte."""
    data = ramp(16, 64, 64, dtype="uint16")
    store = save(tmp_path / "a.zarr", data, chunks=(8, 16, 16), **layout)
    keys, read_file = [], FolderFiles.read
    monkeypatch.setattr(FolderFiles, "read", lambda *a: keys.append(a[1]) or read_file(*a))
    counts, results = [], []
    with serving(tmp_path) as server:
        location = f"{server.url}/a.zarr" if is_remote else store
        for shape in data.shape, (50_000, 100_000, 100_000):
            with edited(store / "s0" / ("zarr.json" if "shards" in layout else ".zarray")) as array:
                array["shape"] = shape
            command, *options = *job.split(), "--crop", "20:40", "5:30", "2:7"
            output, _ = resampled(command, location, *options, name="b.ome.zarr", folder=tmp_path)
            counts.append(sum("s0/" in str(each) for each in server.requests or keys))
            results.append(zarr.open_array(output / "0")[...])
            keys.clear(), server.requests.clear()
    # The part touches four chunks. Besides, there are the array's metadata and a shard's index.
    assert counts[0] == counts[1] and 4 <= counts[1] <= 6
    assert np.array_equal(*results)
    if job == "convert":
        assert np.array_equal(results[1], data[2:7, 5:30, 20:40])


def test_a_blank_part_does_not_list_the_whole_store(tmp_path, monkeypatch):
    data = np.ones((4, 40, 40), np.uint8)
    data[:, :4, :4] = 0
    store = save(tmp_path / "a.zarr", data, zarr_format=2)
    listed, keys_under = [], FolderFiles.keys_under
    monkeypatch.setattr(
        FolderFiles, "keys_under", lambda *a: (listed.append(k) or k for k in keys_under(*a))
    )
    assert succeed("convert", store, "--crop", ":4", ":4")["warnings"] == []
    assert 1 <= len(listed) <= 3
