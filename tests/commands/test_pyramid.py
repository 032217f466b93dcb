import numpy as np
import pytest
import reference
import zarr
from files import levels, save
from ome_zarr_models.v05.image import Image
from support import fail, random_array, run, succeed

from resample_cli.formats.raw_volume import VolumeReader


def placements(store):
    (multiscale,) = Image.from_zarr(zarr.open_group(store, mode="r")).ome_attributes.multiscales
    pairs = [level.coordinateTransformations for level in multiscale.datasets]
    return [(list(scale.scale), list(shift.translation)) for scale, shift in pairs]


def test_each_level_is_the_block_mean_and_an_odd_slice_stands_alone(tmp_path, device):
    data = random_array((5, 8, 7), "float32")
    record = succeed(
        "pyramid", save(tmp_path / "a.nii.gz", data), "--levels", 4, "--device", device
    )
    assert (record["output"], record["method"]) == (f"{tmp_path}/a_pyramid.ome.zarr", "area")
    for level in levels(record["output"]):
        np.testing.assert_allclose(level, data, atol=1e-6)
        even = np.pad(data, [(0, n % 2) for n in data.shape], "edge")
        data = even.reshape([k for n in even.shape for k in (n // 2, 2)]).mean(axis=(1, 3, 5))
    assert level.shape == (1, 1, 1)


def test_the_finest_axes_halve_first_and_levels_lie_over_each_other(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((8, 32, 32), np.uint8), np.diag([1, 1, 4, 1]))
    store = succeed("pyramid", source, "--levels", 4)["output"]
    assert [level.shape for level in levels(store)] == [
        (8, 32, 32),
        (8, 16, 16),
        (8, 8, 8),
        (4, 4, 4),
    ]
    assert placements(store) == [
        ([4, 1, 1], [0, 0, 0]),
        ([4, 2, 2], [0, 0.5, 0.5]),
        ([4, 4, 4], [0, 1.5, 1.5]),
        ([8, 8, 8], [2, 3.5, 3.5]),
    ]


def test_by_default_the_last_level_is_the_first_to_fit_a_chunk(tmp_path):
    store = succeed("pyramid", save(tmp_path / "a.tif", np.ones((70, 4100), np.uint8)))["output"]
    arrays = sorted(zarr.open_group(store, mode="r").array_values(), key=lambda array: -array.size)
    fits = [all(np.less_equal(array.shape, array.chunks)) for array in arrays]
    assert len(fits) > 1 and fits == [False] * (len(fits) - 1) + [True]


def test_labels_vote(tmp_path, device):
    data = np.random.default_rng(0).choice(np.array([0, 7, 90], np.uint8), (6, 8, 10))
    options = "--levels", 2, "--method", "label", "--device", device
    full, half = levels(succeed("pyramid", save(tmp_path / "a.nii", data), *options)["output"])
    np.testing.assert_array_equal(full, data)
    np.testing.assert_array_equal(half, reference.resize(data, (3, 4, 5), "label"))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_the_input_is_read_once_on_a_small_budget(tmp_path, monkeypatch, name):
    counts, read = [], VolumeReader.read
    monkeypatch.setattr(VolumeReader, "read", lambda *a: counts.append(a[2].size) or read(*a))
    data = random_array((150, 140, 300), "uint8")
    store = succeed("pyramid", save(tmp_path / name, data), "--memory", "1M")["output"]
    assert sum(counts) == data.size
    np.testing.assert_array_equal(levels(store)[0], data)


def test_too_many_levels(tmp_path):
    assert "--levels" in fail(
        "pyramid", save(tmp_path / "a.nii", np.ones((2, 2, 2))), "--levels", 3
    )


def test_each_levels_size_is_reported(tmp_path):
    command = "pyramid", save(tmp_path / "a.nii", np.ones((5, 8, 11), np.uint8)), "--levels", 3
    assert "3 levels (11x8x5, 6x4x3, 3x2x2)" in run(*command).stderr
    for again in ("--force", "--skip-existing"):
        assert succeed(*command, again)["levels"] == [[11, 8, 5], [6, 4, 3], [3, 2, 2]]
