"""An output in STORE/labels/NAME is attached to that image."""

from pathlib import Path

import numpy as np
import pytest
import reference
from files import save, start
from formats.nifti_support import affine
from formats.zarr_support import checked, edited, placements, save_levels, snapshot, zarr
from support import fail, random_array, run, succeed

from resample_cli.formats.ome_zarr.output import ZarrOutput

MASK = np.random.default_rng(0).choice(np.array([0, 7, 90], np.uint8), (4, 8, 12))
IMAGE = random_array(MASK.shape, "uint16")
LEVELS = {
    "s0": (IMAGE, [3, 0.5, 0.5], [30, 20, 10]),
    "s1": (IMAGE[:, ::2, ::2], [3, 1, 1], [30, 20.25, 10.25]),
    "s2": (IMAGE[::2, ::4, ::4], [6, 2, 2], [31.5, 20.75, 10.75]),
}
GRID = affine((0.5, 0.5, 3), (10, 20, 30))


@pytest.fixture(params=[2, 3])
def store(tmp_path, request):
    path = tmp_path / "image.ome.zarr"
    return save_levels(path, LEVELS, units=["millimeter"] * 3, zarr_format=request.param)


@pytest.fixture
def mask(tmp_path):
    return save(tmp_path / "mask.nii.gz", MASK, GRID)


def names_in(store):
    attributes = zarr.open_group(store / "labels", mode="r").attrs
    return attributes.get("ome", attributes)["labels"]


def attached(store, name):
    """The labels' levels and attributes, once ome-zarr-models has accepted them and the store."""
    checked(store)
    arrays, ome = checked(store / "labels" / name)
    assert name in names_in(store) and ome["image-label"]["source"] == {"image": "../../"}
    assert arrays[0].metadata.zarr_format == zarr.open_group(store, mode="r").metadata.zarr_format
    return [array[...] for array in arrays], ome


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("pyramid", "mask"),
        ("convert", "mask.ome.zarr"),
        ("resize --like STORE", "mask.zarr"),
        ("up3d --scale 1", "mask.v2"),
    ],
)
def test_labels_get_every_level_of_their_image(store, mask, job, name):
    before = snapshot(store)
    arguments = [store if word == "STORE" else word for word in job.split()]
    assert succeed(*arguments, mask, "-o", store / "labels" / name)["warnings"] == []
    (full, half, least), ome = attached(store, name)
    assert np.array_equal(full, MASK) and full.dtype == MASK.dtype
    assert np.array_equal(half, reference.resize(MASK, (4, 4, 6), "label"))
    assert np.array_equal(least, reference.resize(half, (2, 2, 3), "label"))
    assert placements(ome) == placements(checked(store)[1])
    assert before.items() <= snapshot(store).items()
    left = {path.name for path in (store / "labels").iterdir()}
    assert left - {"zarr.json", ".zgroup", ".zattrs"} == {name}


def test_the_store_itself_may_be_the_input(store):
    succeed("convert", store, "--clip", 0, 1, "-o", store / "labels/a")
    succeed("resize", store / "labels/a/1", "--like", store, "-o", store / "labels/b")
    assert np.array_equal(attached(store, "a")[0][0], IMAGE.clip(0, 1))
    assert attached(store, "b")[0][0].shape == IMAGE.shape and names_in(store) == ["a", "b"]
    output = store / "labels/a"
    assert "would replace the input" in fail("convert", output / "1", "-o", output, "--force")


def test_warped_labels_are_attached(store, mask, tmp_path):
    np.savetxt(shift := tmp_path / "shift.txt", affine(origin=(1, 0, 0)))
    succeed("warp", mask, "-t", f"ras:{shift}", "--like", store, "-o", store / "labels/a")
    full, _, _ = attached(store, "a")[0]
    assert np.array_equal(full[..., :-2], MASK[..., 2:]) and not full[..., -2:].any()


def test_a_coarser_mask_is_voted_onto_the_image(store, tmp_path):
    small = save(tmp_path / "a.nii", MASK[:, :4, :6], affine((1, 1, 3), (10.25, 20.25, 30)))
    assert succeed("resize", small, "--like", store, "-o", store / "labels/a")["method"] == "label"
    assert np.array_equal(attached(store, "a")[0][1], MASK[:, :4, :6])


@pytest.mark.parametrize(
    ("name", "level", "warning"),
    [("a.tif", 0, None), ("a.tif", 1, None), ("a.nii", 0, "voxel for voxel")],
)
def test_a_mask_of_a_levels_shape_lies_on_it(store, tmp_path, name, level, warning):
    source = save(tmp_path / name, MASK[:, :: level + 1, :: level + 1])
    warnings = succeed("convert", source, "-o", store / "labels/a")["warnings"]
    assert [warning in each for each in warnings] == [True] * bool(warning)
    assert placements(attached(store, "a")[1])[0] == placements(checked(store)[1])[level]


def test_a_part_stays_where_it_was_though_it_has_a_levels_shape(store, mask):
    record = succeed("convert", mask, "--crop", "6:", "4:", "-o", store / "labels/a")
    assert "not on the grid" in record["warnings"][0]
    levels, ome = attached(store, "a")
    assert [level.shape for level in levels] == [(4, 4, 6), (4, 2, 3), (2, 1, 2)]
    assert placements(ome)[:2] == [([3, 0.5, 0.5], [30, 22, 13]), ([3, 1, 1], [30, 22.25, 13.25])]


def test_the_labels_of_a_flipped_scan_lie_over_its_pyramid(tmp_path):
    grid, store = affine((-1, 1, 1), (5, 6, 7)), tmp_path / "ct.ome.zarr"
    succeed("pyramid", save(tmp_path / "ct.nii", IMAGE[:3, :7], grid), "--levels", 4, "-o", store)
    source = save(tmp_path / "a.nii", MASK[:3, :7], grid)
    assert succeed("convert", source, "-o", store / "labels/a")["warnings"] == []
    levels, ome = attached(store, "a")
    alone, _ = checked(succeed("pyramid", source, "--labels", "--levels", 4)["output"])
    assert all(map(np.array_equal, levels, alone))
    assert placements(ome) == placements(checked(store)[1])


@pytest.mark.parametrize("scale", [2, 1])
def test_an_image_that_rounds_down_and_states_no_translation(tmp_path, scale):
    """A scale of 1 belies the shapes, as some writers' do."""
    data = MASK[0, :4, :5].repeat(2, 0).repeat(2, 1)[:, :9]
    levels = {"0": (data, [1, 1]), "1": (data[::2, :8:2], [scale, scale])}
    store = save_levels(tmp_path / "a.zarr", levels, "yx")
    succeed("convert", save(tmp_path / "a.tif", data), "-o", store / "labels/a")
    (_, half), ome = attached(store, "a")
    assert half.shape == (4, 4) and np.array_equal(half[:, :2], MASK[0, :4, :2])
    assert placements(ome)[1] == (([2, 2], [0, 0]) if scale == 2 else ([2, 2.25], [0.5, 0.625]))


def test_frames_take_the_images_times(tmp_path):
    levels = {"0": (IMAGE, [5, 1, 1], [60, 0, 0])}
    store = save_levels(tmp_path / "a.zarr", levels, "tyx", ["minute"])
    succeed("convert", save(tmp_path / "a.tif", MASK), "--axes", "TYX", "-o", store / "labels/a")
    _, ome = attached(store, "a")
    assert placements(ome) == [([5, 1, 1], [60, 0, 0])]
    assert ome["multiscales"][0]["axes"][0]["unit"] == "minute"


def test_floats_become_integers_unless_they_are_no_labels(store, tmp_path):
    source = save(tmp_path / "a.nii", MASK.astype("float64"), GRID)
    succeed("pyramid", source, "-o", store / "labels/a")
    full = attached(store, "a")[0][0]
    assert full.dtype == np.int32 and np.array_equal(full, MASK)
    source = save(tmp_path / "b.nii", MASK / 100, GRID)
    assert "label" in fail("pyramid", source, "-o", store / "labels/b")


def test_existing_labels_are_kept_or_replaced_as_asked(store, mask):
    command = "convert", mask, "-o", store / "labels/a"
    succeed(*command)
    zarr.open_group(store / "labels").attrs["note"] = "kept"
    succeed("convert", mask, "-o", store / "labels/b")
    assert "--force" in fail(*command)
    assert succeed(*command, "--skip-existing")["status"] == "skipped"
    succeed(*command, "--force", "--dtype", "uint16")
    assert attached(store, "a")[0][0].dtype == np.uint16 and names_in(store) == ["a", "b"]
    assert zarr.open_group(store / "labels").attrs["note"] == "kept"


def test_a_batch_and_other_runs_attach_side_by_side(tmp_path):
    store, names = save_levels(tmp_path / "a.zarr", LEVELS), [f"m{n:02}" for n in range(24)]
    for number, name in enumerate(names):
        save(tmp_path / str(number % 2) / f"{name}.nii.gz", MASK + number, GRID)
    options = "-o", f"{store}/labels/", "--threads", 4, "--device", "cpu"
    runs = [start("convert", tmp_path / folder, *options) for folder in "01"]
    assert [each.communicate() and each.returncode for each in runs] == [0, 0]
    assert sorted(names_in(store)) == names
    assert np.array_equal(zarr.open_array(store / "labels/m23/0"), MASK + 23)


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("step", ["writing", "renaming", "listing"])
def test_a_failure_leaves_the_store_as_it_was(store, mask, monkeypatch, has_labels, step):
    if has_labels:
        succeed("convert", mask, "-o", store / "labels/old")
    before, replace = snapshot(store), Path.replace

    def broken(*_):
        raise OSError("a full disk")

    def replace_or_break(path, target):
        is_due = target.parent.name == "labels" and (target.name == "a") == (step == "renaming")
        return (broken if is_due else replace)(path, target)

    if step == "writing":
        monkeypatch.setattr(ZarrOutput, "complete", broken)
    monkeypatch.setattr(Path, "replace", replace_or_break)
    assert "a full disk" in fail("convert", mask, "-o", store / "labels/a")
    assert snapshot(store) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--levels 2", "as many levels as their image, 3"),
        ("--dtype float32", "must be integers"),
        ("--rescale 0 1", "--rescale"),
        ("--ngff 0.4", "which is 0.5"),
        ("--sidecars", "--sidecars"),
    ],
)
def test_options_that_labels_cannot_follow(tmp_path, mask, options, cause):
    store = save_levels(tmp_path / "a.zarr", LEVELS)
    (tmp_path / "mask.json").write_text("{}")
    before = snapshot(store)
    assert cause in fail("pyramid", mask, *options.split(), "-o", store / "labels/a")
    assert run("pyramid", mask, "--dry-run", "-o", store / "labels/a").code == 0
    assert snapshot(store) == before


def test_only_an_image_takes_labels(tmp_path, mask):
    def refusal(store, name="a"):
        return fail("convert", mask, "-o", tmp_path / store / "labels" / name)

    assert "write the image first" in refusal("missing.zarr")
    zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    store = save_levels(tmp_path / "a.zarr/0", LEVELS)
    assert "a.zarr/0/labels/NAME" in refusal("a.zarr")
    assert "keeps the name" in refusal(store, "zarr.json")
    succeed("convert", mask, "-o", store / "labels/a")
    attached(store, "a")
    with edited(save_levels(tmp_path / "b.zarr", LEVELS, zarr_format=2) / ".zattrs") as old:
        old["multiscales"][0]["version"] = "0.3"
    assert "OME-Zarr 0.3" in refusal("b.zarr")


def test_an_ordinary_folder_named_labels_is_no_store(tmp_path, mask):
    assert succeed("convert", mask, "-o", f"{tmp_path}/labels/")["output"].endswith("mask.nii.gz")
    assert "must end in" in fail("convert", mask, "-o", tmp_path / "labels/a", code=2)


@pytest.mark.filterwarnings("ignore")
def test_consolidated_metadata_is_left_and_named(store, mask):
    zarr.consolidate_metadata(store)
    before = snapshot(store)
    (warning,) = succeed("convert", mask, "-o", store / "labels/a")["warnings"]
    assert "consolidate_metadata" in warning and before.items() <= snapshot(store).items()
    zarr.consolidate_metadata(store)
    assert np.array_equal(zarr.open_group(store, mode="r")["labels/a/0"], MASK)
