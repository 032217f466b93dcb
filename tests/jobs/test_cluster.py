"""With a real scheduler and real worker processes, all on loopback."""

import multiprocessing
import os
import re
import shutil
import signal
import socket
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import distributed
import numpy as np
import psutil
import pytest
from cluster_support import scheduler, wait_for_workers, worker
from files import levels, listing, load, resampled, save, start, wait_until
from formats import zarr_support
from support import fail, random_array, run, succeed

from resample_cli import images
from resample_cli.formats.ome_zarr.output import ZarrOutput
from resample_cli.jobs.cluster.dispatch import Dispatcher
from resample_cli.jobs.cluster.journal import Journal
from resample_cli.jobs.cluster.worker import run_file

pytestmark = pytest.mark.xdist_group("cluster")

SHARDS = 48  # one for each time point


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with scheduler(folder) as (_, address), worker(address, folder), worker(address, folder):
        wait_for_workers(address, 2)
        yield address


def contents(store):
    return {str(p.relative_to(store)): p.read_bytes() for p in store.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    "job",
    [
        "resize --scale 0.8 1.2 1.1 --method lanczos",
        "pyramid --method label --levels 3",
        "convert --crop 9: : 1: --orient LPS --rescale 30% 90% --dtype int16",
        "resize --orient Y,X,-Z --scale 1.1 --crop-or-pad 140 1300 70 --method sum --fill 9",
        "upfirdn --filter cubic --up 3 --down 2 --edge wrap",
    ],
)
def test_a_store_equals_a_local_one(tmp_path, address, device, job):
    source = save(tmp_path / "a.nii", random_array((66, 130, 1100), "uint16") >> 14)
    command = *job.split(), source, "--device", device
    here = succeed(*command, "-o", tmp_path / "here/b.ome.zarr")
    there = succeed(*command, "-o", tmp_path / "there/b.ome.zarr", "--cluster", address)
    assert len([name for name in contents(tmp_path / "there") if "json" not in name]) > 3
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    assert there | {"seconds": 0, "output": 0} == here | {"seconds": 0, "output": 0}


def test_a_batch_of_files(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)  # the workers' folder is another
    names = [f"{n}.nii.gz" for n in range(24)]
    for seed, name in enumerate(names):
        save(tmp_path / name, random_array((4, 5, 6), "int16", seed))
    (tmp_path / names[5]).write_bytes(b"")
    save(tmp_path / "out" / names[7], np.ones((1, 1, 1)))
    command = "resize", "--scale", 1.5, "--device", "cpu"
    outcome = run(*command, *names, "-o", "out/", "--skip-existing", "--json", "--cluster", address)
    statuses = {record["input"]: record["status"] for record in outcome.records}
    expected = dict.fromkeys(names, "ok") | {names[5]: "failed", names[7]: "skipped"}
    assert outcome.code == 1 and list(statuses.items()) == list(expected.items())
    for name in names[8:]:
        np.testing.assert_array_equal(load(f"out/{name}"), resampled(*command, name))


@pytest.mark.parametrize("name", ["b.ome.zarr", "b.nii.gz"])
def test_a_warp_equals_a_local_one(tmp_path, monkeypatch, address, device, name):
    makers = pytest.importorskip("transforms.makers")
    monkeypatch.chdir(tmp_path)  # The workers' folder is another.
    rng = np.random.default_rng(0)
    makers.random_image(rng, "a.nii", (21, 18, 15), volumes=3)
    makers.random_image(rng, "like.nii.gz", (17, 19, 14))
    makers.save_itk(tmp_path / "field.nii.gz", makers.itk_field(rng))
    makers.save_itk(tmp_path / "more.h5", makers.itk_chain([makers.itk_field(rng)] * 2))
    makers.save_itk_series(tmp_path / "a.tfm", [makers.itk_matrix(rng) for _ in range(3)])
    chain = "-t", "field.nii.gz", "-t", "more.h5", "-t", "{stem}.tfm"
    command = "warp", "a.nii", "--like", "like.nii.gz", *chain, "--modulate", "--device", device
    here = succeed(*command, "-o", f"here/{name}")
    there = succeed(*command, "-o", f"there/{name}", "--cluster", address)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    assert there | {"seconds": 0, "output": 0} == here | {"seconds": 0, "output": 0}
    volumes = images.read(there["output"]).data
    assert volumes.shape == (3, 14, 19, 17) and all(each.std() > 10 for each in volumes)


def test_a_warp_is_resumed_only_under_the_same_field(tmp_path, address):
    makers = pytest.importorskip("transforms.makers")
    rng, field = np.random.default_rng(0), tmp_path / "field.nii"
    source = makers.random_image(rng, tmp_path / "a.nii", (9, 8, 7), volumes=3)
    makers.save_itk(field, makers.itk_field(rng))
    command = "warp", source, "-t", field, "--force", "-o", tmp_path / "b.ome.zarr"
    stopped_before_publishing(command, address)
    assert resumed(command, address) == 3
    stopped_before_publishing(command, address)
    makers.save_itk(field, makers.itk_field(rng))
    assert resumed(command, address) == 0


@pytest.mark.parametrize(
    "extension", [".nii.gz", ".ome.tif", ".tif", ".ome.zarr", ".nrrd", ".mha", ".mgz", ".mrc"]
)
def test_workers_get_the_partners_that_all_inputs_share(tmp_path, monkeypatch, address, extension):
    monkeypatch.chdir(tmp_path)
    data, mask = random_array((4, 5, 6), "int16"), np.zeros((4, 5, 6), np.uint8)
    mask[1:3, 2:4, 3:] = 1
    source, partner = f"a{extension}", f"mask{extension}"
    for name, voxels in ((source, data), (partner, mask)):
        succeed("convert", save(tmp_path / "plain.nii", voxels), "-o", name)
    options = "--like", partner, "--crop-to", partner, "--cluster", address, "-o", "b.nii"
    np.testing.assert_array_equal(resampled("resize", source, *options), data * mask)


def test_a_gzipped_input_must_be_converted_first(tmp_path, address):
    source = save(tmp_path / "a.nii.gz", np.ones((4, 4, 4)))
    assert "convert it first" in fail("pyramid", source, "--cluster", address)
    assert listing(tmp_path) == ["a.nii.gz"]


@pytest.fixture
def long_job(tmp_path):
    """A command, and its result from a local run."""
    source = save(tmp_path / "a.nii", random_array((SHARDS, 16, 64, 64), "uint16"))
    command = "resize", source, "--scale", 2, "--method", "cubic", "--device", "cpu"
    (expected,) = levels(succeed(*command, "-o", tmp_path / "local.ome.zarr")["output"])
    return (*command, "-o", tmp_path / "b.ome.zarr"), expected


def started_midway(command, address):
    """The client is stopped once a few shards are on record, so that it cannot finish."""
    record = command[-1].with_name("b.ome.zarr.partial") / ".resample-job"
    client = start(*command, "--cluster", address)
    wait_until(lambda: record.exists() and record.read_bytes().count(b"\n") > 4, client)
    client.send_signal(signal.SIGSTOP)
    assert not command[-1].exists()
    return client


def test_a_worker_killed_midway(tmp_path, address, long_job):
    command, expected = long_job
    with worker(address, tmp_path / "scratch") as victim:
        wait_for_workers(address, 3)
        victim.send_signal(signal.SIGSTOP)  # it is given shards, and never finishes them
        client = started_midway(command, address)
        with distributed.Client(address, set_as_default=False) as observer:
            assert any(observer.processing().values())
    client.send_signal(signal.SIGCONT)
    assert client.wait(120) == 0
    np.testing.assert_array_equal(levels(command[-1])[0], expected)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_client_killed_midway_resumes(tmp_path, address, long_job, number):
    command, _ = long_job
    client = started_midway(command, address)
    client.send_signal(number)
    client.send_signal(signal.SIGCONT)
    assert client.wait(120) in (-signal.SIGKILL, 130)
    (warning,) = succeed(*command, "--cluster", address)["warnings"]
    assert "resumed" in warning
    assert contents(command[-1]) == contents(tmp_path / "local.ome.zarr")
    assert {path.name for path in tmp_path.iterdir()} == {"a.nii", "b.ome.zarr", "local.ome.zarr"}


@pytest.mark.parametrize("change", ["method", "input", "release"])
def test_another_job_starts_afresh(tmp_path, address, long_job, change):
    command, _ = long_job
    client = started_midway(command, address)
    client.kill()
    client.wait()
    if change == "input":
        save(command[1], np.zeros((SHARDS, 16, 64, 64), np.uint16))  # its shards are not stored
    elif change == "release":
        # The first release began its journal with 32 hex digits. This one claims every shard.
        journal = tmp_path / "b.ome.zarr.partial/.resample-job"
        journal.write_bytes(
            b"0123456789abcdef" * 2 + b"\n" + np.arange(SHARDS, dtype="<u8").tobytes()
        )
    else:
        command += "--method", "linear"
    assert succeed(*command, "--cluster", address)["warnings"] == []
    succeed(*command, "-o", tmp_path / "local.ome.zarr", "--force")
    assert contents(tmp_path / "b.ome.zarr") == contents(tmp_path / "local.ome.zarr")


def test_a_resume_that_fails_keeps_the_finished_shards(address, long_job):
    command, _ = long_job
    client = started_midway(command, address)
    client.kill()
    client.wait()
    with mock.patch.object(ZarrOutput, "begin", side_effect=OSError("a full disk")):
        assert "a full disk" in fail(*command, "--cluster", address)
    assert "resumed" in succeed(*command, "--cluster", address)["warnings"][0]


def stopped_before_publishing(command, address):
    """The partial store of a run that made all its shards."""
    with mock.patch.object(ZarrOutput, "complete", side_effect=OSError("a full disk")):
        assert "a full disk" in fail(*command, "--cluster", address)
    return command[-1].with_name("b.ome.zarr.partial")


def pyramid_of(source, folder):
    return "pyramid", source, "--levels", 2, "--device", "cpu", "-o", folder / "b.ome.zarr"


def resumed(command, address):
    """How many shards the command keeps, on its way to what a local run makes."""
    record = succeed(*command, "--cluster", address)
    local = command[-1].with_name("local.ome.zarr")
    succeed(*command, "-o", local, "--force")
    assert contents(command[-1]) == contents(local)
    counts = re.findall(r"where (\d+) shards", " ".join(record["warnings"]))
    return int(counts[0]) if counts else 0


HARMS = {
    "none": (lambda draft: None, 6),
    "a shard is deleted": (lambda draft: (draft / "0/c/1/0/0/0").unlink(), 2),
    "a shard is cut": (lambda draft: os.truncate(draft / "0/c/1/0/0/0", 9), 2),
    "a shard is another's": (lambda draft: shutil.copy(*sorted(draft.glob("1/c/*/0/0/0"))[:2]), 5),
    "a level is deleted": (lambda draft: shutil.rmtree(draft / "0"), 0),
    "the journal is cut": (lambda draft: rewrite(draft, lambda text: text[:-5]), 5),
    "the journal is garbled": (lambda draft: rewrite(draft, lambda text: text + b"\xff[\n"), 0),
}


def rewrite(draft, change):
    journal = draft / ".resample-job"
    journal.write_bytes(change(journal.read_bytes()))


@pytest.mark.parametrize(("harm", "kept"), HARMS.values(), ids=HARMS)
def test_a_resume_keeps_only_shards_that_are_intact(tmp_path, address, harm, kept):
    data = random_array((3, 4, 32, 32), "uint8")
    data[1, :2] = 0  # Its shards are shorter than the others.
    command = pyramid_of(save(tmp_path / "a.nii", data), tmp_path)
    harm(stopped_before_publishing(command, address))
    assert resumed(command, address) == kept


def test_a_shard_deleted_during_the_run_is_not_published(tmp_path, address):
    command = pyramid_of(save(tmp_path / "a.nii", random_array((3, 4, 8, 8), "uint8")), tmp_path)
    add = Journal.add

    def add_and_delete(journal, shard):
        add(journal, shard)
        if shard.number == 1:
            (journal.store / "0/c/1/0/0/0").unlink()

    with mock.patch.object(Journal, "add", add_and_delete):
        assert "removed or changed" in fail(*command, "--cluster", address)
    assert resumed(command, address) == 2


@pytest.mark.parametrize(
    ("change", "kept"),
    [("none", 6), ("a value", 0), ("a chunk goes", 0), ("a chunk comes", 0), ("no etags", 0)],
)
def test_a_remote_input_is_resumed_only_if_unchanged(tmp_path, address, change, kept):
    data = random_array((3, 4, 8), "uint8")
    data[0] = 0
    source = zarr_support.save(tmp_path / "a.zarr", data, "tyx", chunks=(1, 4, 4), compressors=None)
    with zarr_support.serving(tmp_path) as server:
        server.has_etags = change != "no etags"
        command = pyramid_of(f"{server.url}/a.zarr", tmp_path)
        stopped_before_publishing(command, address)
        frame, value = {"a value": (1, 9), "a chunk goes": (2, 0), "a chunk comes": (0, 9)}.get(
            change, (0, 0)
        )
        zarr_support.zarr.open_array(source / "s0")[frame] = value
        assert resumed(command, address) == kept


def test_a_shard_that_is_not_on_record_is_not_left_in_place(tmp_path, address):
    data = random_array((3, 4, 8, 8), "uint8")
    data[1] = 0
    command = pyramid_of(save(tmp_path / "a.nii", data), tmp_path)
    draft = stopped_before_publishing(command, address)
    shutil.copytree(draft / "0/c/0", draft / "0/c/1")
    assert resumed(command, address) == 2


@pytest.mark.parametrize("stored", [0, 1])
def test_only_a_store_without_any_chunk_gets_that_warning(tmp_path, address, stored):
    data = np.zeros((6, 4, 4), "uint8")
    data[-1] = stored
    zarr_support.save(tmp_path / "a.zarr", data, "tyx", chunks=(1, 4, 4))
    with zarr_support.serving(tmp_path) as server:
        record = succeed(*pyramid_of(f"{server.url}/a.zarr", tmp_path), "--cluster", address)
    assert ["none of its chunks" in each for each in record["warnings"]] == [True] * (1 - stored)


def test_a_file_that_kills_workers_fails_alone(tmp_path, address):
    def deadly(order):
        if order.task.input.endswith("b.nii"):
            raise distributed.KilledWorker("b", SimpleNamespace(address="a worker"), 3)
        return run_file(order)

    sources = [save(tmp_path / f"{name}.nii", np.ones((2, 2, 2))) for name in "abc"]
    options = "--scale", 2, "-o", tmp_path / "{stem}/out.nii", "--cluster", address, "--json"
    with mock.patch("resample_cli.jobs.cluster.batch.run_file", deadly):
        records = run("up3d", *sources, *options).records
    assert [record["status"] for record in records] == ["ok", "failed", "ok"]
    assert "keep dying" in records[1]["error"] and not (tmp_path / "b").exists()


def test_tasks_are_submitted_in_a_bounded_window(address):
    numbers = iter(range(-(10**6), 0))
    with distributed.Client(address, set_as_default=False) as client:
        results = Dispatcher(client).completed(abs, numbers)
        assert all(value == -item for _, (item, value) in zip(range(50), results, strict=False))
        results.close()
    assert next(numbers) < 100 - 10**6


def test_an_unreachable_scheduler(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((4, 4, 4)))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"tcp://127.0.0.1:{mute.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in fail(
            "pyramid", source, "--cluster", address
        )
    assert listing(tmp_path) == ["a.nii"]


@pytest.mark.skipif(sys.platform != "linux", reason="lists another process's sockets")
def test_a_local_cluster_listens_on_loopback_and_leaves_no_process(long_job):
    command, expected = long_job
    client = started_midway(("resize", "--threads", 2, *command[1:]), "local")
    family = [psutil.Process(client.pid), *psutil.Process(client.pid).children(recursive=True)]
    sockets = [each for process in family for each in process.net_connections()]
    client.send_signal(signal.SIGCONT)
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    stdout, stderr = client.communicate(timeout=120)
    assert (client.returncode, stdout, stderr.count("\n")) == (0, f"{command[-1]}\n", 1), stderr
    np.testing.assert_array_equal(levels(command[-1])[0], expected)
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))


def test_ctrl_c_on_a_local_cluster_leaves_nothing_and_says_nothing(tmp_path):
    source = save(tmp_path / "a.nii", random_array((64, 256, 256), "int16"))
    options = "--scale", 4, "--method", "label", "--threads", 1, "--cluster", "local"
    client = start("resize", source, *options, "-o", tmp_path / "out/a.nii.gz")
    wait_until(lambda: any(tmp_path.glob("out/*.partial/data")), client)
    client.send_signal(signal.SIGINT)
    assert (*client.communicate(timeout=120), client.returncode) == ("", "", 130)
    assert listing(tmp_path) == ["a.nii"]


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_local_cluster_ends_its_own_processes_and_no_others(tmp_path, is_interrupted):
    def progress(share):
        if is_interrupted:
            raise KeyboardInterrupt

    def listening():
        return {each.laddr for each in psutil.Process().net_connections() if not each.raddr}

    source, before = save(tmp_path / "a.nii", np.ones((4, 4, 4))), listening()
    options = {"scale": 2, "cluster": "local", "threads": 1, "progress": progress}
    callers_own = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(600,))
    callers_own.start()
    try:
        with pytest.raises(KeyboardInterrupt) if is_interrupted else nullcontext():
            images.up3d(source, tmp_path / "b.ome.zarr", **options)
        wait_until(lambda: listening() <= before)
        assert multiprocessing.active_children() == [callers_own]
    finally:
        callers_own.kill()
        callers_own.join()
