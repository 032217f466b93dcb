"""Stores without shards on a cluster, whose scheduler and worker run on loopback."""

from unittest import mock

import pytest
from cluster_support import scheduler, wait_for_workers, worker
from files import save
from formats.zarr_support import checked, snapshot
from support import fail, random_array, succeed

from resample_cli.formats.ome_zarr.output import ZarrOutput

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with scheduler(folder) as (_, address), worker(address, folder):
        wait_for_workers(address, 1)
        yield address


@pytest.mark.parametrize(("lost_chunk", "kept"), [(None, 6), ("0/1/0/1/1", 2)])
def test_version_0_4_is_resumed(tmp_path, address, lost_chunk, kept):
    source = save(tmp_path / "a.nii", random_array((3, 4, 32, 32), "uint8"))
    command = "pyramid", source, "--ngff", 0.4, "--chunks", 16, "--device", "cpu", "-o"
    here, there = tmp_path / "here.ome.zarr", tmp_path / "there.ome.zarr"
    succeed(*command, here)
    with mock.patch.object(ZarrOutput, "complete", side_effect=OSError("a full disk")):
        assert "a full disk" in fail(*command, there, "--cluster", address)
    if lost_chunk:
        (tmp_path / "there.ome.zarr.partial" / lost_chunk).unlink()
    (warning,) = succeed(*command, there, "--cluster", address)["warnings"]
    assert f"where {kept} shards" in warning
    assert snapshot(there) == snapshot(here) and len(checked(there)[0]) == 2


def test_labels_are_attached_as_a_local_run_does(tmp_path, address):
    source = save(tmp_path / "a.nii", random_array((4, 32, 32), "uint8").astype("float32"))
    here, there = stores = tmp_path / "here.ome.zarr", tmp_path / "there.ome.zarr"
    for store in stores:
        succeed("pyramid", source, "--ngff", 0.4, "--levels", 3, "-o", store)
    command = "convert", source, "--device", "cpu", "-o"
    assert not succeed(*command, here / "labels/a", "--preview", tmp_path / "a.png")["warnings"]
    succeed(*command, there / "labels/a", "--cluster", address)
    assert snapshot(there) == snapshot(here) and len(checked(there / "labels/a")[0]) == 3
