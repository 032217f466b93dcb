"""With a real scheduler and real worker processes, all on loopback."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import distributed
import numpy as np
import psutil
import pytest
from files import levels, listing, load, resampled, save, start, wait_until
from support import fail, random_array, run, succeed

from resample_cli.formats.ome_zarr.output import ZarrOutput
from resample_cli.jobs.cluster.connection import completed
from resample_cli.jobs.cluster.worker import run_file

pytestmark = pytest.mark.xdist_group("cluster")

SHARDS = 48  # one for each time point


@contextmanager
def dask(*arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def worker(address, folder):
    return dask("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", folder)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with dask("scheduler", "--port", 0, "--scheduler-file", file) as scheduler:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        address = json.loads(file.read_text())["address"]
        with worker(address, folder), worker(address, folder):
            wait_for_workers(address, 2)
            yield address


def wait_for_workers(address, count):
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=120)


def contents(store):
    return {str(p.relative_to(store)): p.read_bytes() for p in store.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    "job",
    [
        "resize --scale 0.8 1.2 1.1 --method lanczos",
        "pyramid --method label --levels 3",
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
    wait_until(
        lambda: record.exists() and len(record.read_bytes().partition(b"\n")[2]) > 24, client
    )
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
        results = completed(client, abs, numbers)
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
