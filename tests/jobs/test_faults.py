"""A fault gets one message, and leaves the folder as it was."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from files import COMMAND, levels, listing, load, resampled, save, start, wait_until
from support import fail, random_array, run, succeed

from resample_cli.backends.cpu import CpuBackend
from resample_cli.cli import paths
from resample_cli.core.errors import ResampleError
from resample_cli.jobs.drafts import Drafts

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory cap")


def limited(limit, amount):
    return lambda: resource.setrlimit(limit, (amount, amount))


def one_error(process, code=1):
    stdout, stderr = process.communicate(timeout=120)
    assert (process.returncode, stdout) == (code, ""), stderr
    assert stderr.startswith("error: ") and stderr.count("\n") == 1, stderr
    return stderr


@on_linux
@pytest.mark.parametrize(
    ("job", "code", "cause"),
    [
        ("up3d --scale 1e30", 2, "at most 4096"),
        ("up3d --scale 4096", 1, "its disk has"),
        ("up3d --size 16000000", 1, "limit of 1 PiB"),
        ("resize --size 16000000 16000000 1 -o b.nii.gz", 1, "at least"),
        ("resize --spacing 1nm", 1, "limit of 16,777,216"),
        ("resize --scale 1e-30", 1, "leaves nothing"),
        ("upfirdn --filter jinc --up 4096", 2, "limit of 1,048,576"),
        ("upfirdn --filter 1 --pad 16000000 --edge wrap", 1, "limit of 16,777,216"),
    ],
)
def test_absurd_requests_are_refused_under_a_memory_cap(tmp_path, job, code, cause):
    save(tmp_path / "a.nii", np.ones((20, 20, 20), np.int16))
    cap = limited(resource.RLIMIT_DATA, 400 << 20)
    assert cause in one_error(start(*job.split(), "a.nii", cwd=tmp_path, preexec_fn=cap), code)
    assert listing(tmp_path) == ["a.nii"]


def test_an_output_that_cannot_fit_is_refused_before_the_work(tmp_path, monkeypatch):
    source = save(tmp_path / "a.nii", np.ones((10, 10, 10), np.int16))
    usage = shutil.disk_usage(tmp_path)._replace(free=16351)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "needs 16,352 bytes" in fail("up3d", source, "--scale", 2, "-o", tmp_path / "new/b.nii")
    assert listing(tmp_path) == ["a.nii"]
    assert "needs" in succeed("up3d", source, "--scale", 2, "--dry-run")["warnings"][0]


@pytest.mark.parametrize("output", ["b.nii", "b.nii.gz", "b.tif", "b.ome.zarr"])
def test_a_write_that_fails_midway_keeps_the_old_output(tmp_path, output):
    source = save(tmp_path / "a.nii", random_array((64, 128, 128), "int16"))
    succeed("up3d", source, "--size", 2, "-o", tmp_path / output)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    command = "up3d", source, "--scale", 2, "-o", tmp_path / output, "--force"
    process = start(*command, preexec_fn=limited(resource.RLIMIT_FSIZE, 1 << 20))
    assert f"cannot write {tmp_path / output}" in one_error(process)
    assert contents() == before


def test_things_in_the_way_of_an_output(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    (tmp_path / "kept.ome.zarr" / "thesis").mkdir(parents=True)
    (tmp_path / "out" / "a.nii").mkdir(parents=True)
    before = listing(tmp_path)
    for output, cause in [
        ("a.nii/b.nii", "not a folder"),
        ("kept.ome.zarr", "no Zarr store"),
        ("out/", "is a folder"),
    ]:
        assert cause in fail("up3d", source, "--scale", 2, "--force", "-o", f"{tmp_path}/{output}")
    assert listing(tmp_path) == before


@pytest.fixture
def slow_batch(tmp_path):
    """A quick file, and one that would take minutes, caught while it is being written."""
    save(tmp_path / "quick.nii", np.ones((1, 1, 2), np.int16))
    save(tmp_path / "slow.nii", random_array((30, 30, 30), "int16"))
    command = "resize", "quick.nii", "slow.nii", "-o", "out/{stem}.nii.gz", "--device", "cpu"
    process = start(*command, "--scale", 120, "--threads", 1, cwd=tmp_path)
    try:
        wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob("out/.slow*/data")), process)
        yield process, command
    finally:
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_only_finished_outputs(tmp_path, slow_batch, number):
    process, _ = slow_batch
    process.send_signal(number)
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (130, "out/quick.nii.gz\n")
    assert "Traceback" not in stderr
    assert listing(tmp_path / "out") == ["quick.nii.gz"]


def test_after_a_kill_the_batch_resumes(tmp_path, monkeypatch, slow_batch):
    process, command = slow_batch
    monkeypatch.chdir(tmp_path)
    assert "another run is writing" in run(*command, "--scale", 2, "--skip-existing").stderr
    process.kill()
    process.communicate()
    assert not (tmp_path / "out/slow.nii.gz").exists()
    outcome = run(*command, "--scale", 2, "--skip-existing", "--json")
    assert [record["status"] for record in outcome.records] == ["skipped", "ok"]
    assert listing(tmp_path / "out") == ["quick.nii.gz", "slow.nii.gz"]


KILLED_BEFORE_A_RENAME = """
import itertools, os, shutil, sys
from resample_cli.cli import main

steps, fatal = itertools.count(), int(sys.argv.pop(1))

def mortal(function):
    def step(*arguments, **options):
        is_publishing = str(arguments[-1]).endswith(("b.nii", "b.ome.zarr", ".old"))
        if is_publishing and next(steps) == fatal:
            os.kill(os.getpid(), 9)
        return function(*arguments, **options)
    return step

os.rename, os.replace, shutil.rmtree = map(mortal, (os.rename, os.replace, shutil.rmtree))
main()
"""


@pytest.mark.parametrize(
    ("output", "step", "side"),
    [("b.nii", 0, 2), ("b.ome.zarr", 0, 2), ("b.ome.zarr", 1, 4), ("b.ome.zarr", 2, 4)],
)
def test_what_a_kill_leaves_while_replacing_is_cleared(tmp_path, monkeypatch, output, step, side):
    monkeypatch.chdir(tmp_path)
    command = "up3d", str(save(Path("a.nii"), np.ones((2, 2, 2)))), "-o", output, "--scale"
    succeed(*command, 1)
    killed = [sys.executable, "-c", KILLED_BEFORE_A_RENAME, str(step), *command, "2", "--force"]
    assert subprocess.run(killed).returncode == -9
    left = listing(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} & {".partial", ".old"}
    succeed(*command, 2, "--skip-existing", "--dry-run")
    assert listing(tmp_path) == left
    succeed(*command, 2, "--skip-existing")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nii", output]
    assert (levels(output)[0] if "zarr" in output else load(output)).shape == (side,) * 3


def test_skipping_leaves_a_living_runs_draft(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    with Drafts().begin(save(tmp_path / "a_up3d.nii", np.ones((2, 2, 2))), replaces=True) as draft:
        assert succeed("up3d", source, "--scale", 2, "--skip-existing")["status"] == "skipped"
        assert draft.folder.exists()


def make_socket(name):
    with socket.socket(socket.AF_UNIX) as own:
        own.bind(name)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("pipe", os.mkfifo),
        ("socket", make_socket),
        ("device", lambda name: Path(name).symlink_to("/dev/zero")),
    ],
)
def test_what_is_no_file_is_left_out_or_refused(tmp_path, monkeypatch, kind, make):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paths, "_WRITER_SECONDS", 0)
    save(Path("a.nii"), np.ones((2, 2, 2)))
    for name in "p.nii", "f.npy", "list.txt":
        make(name)
    assert succeed("info", ".")["input"] == "a.nii"
    up = "up3d", "a.nii", "--scale", 2
    assert f"it is a {kind}" in fail("info", "p.nii")
    assert f"it is a {kind}" in fail(*up, "p.nii", "--stack")
    assert f"is a {kind}" in fail(*up, "-o", "p.nii", "--skip-existing")
    assert f"it is a {kind}" in fail("resize", "a.nii", "--like", "p.nii", code=2)
    assert f"it is a {kind}" in fail("upfirdn", "a.nii", "--filter", "f.npy", code=2)
    assert ("NUL" if kind == "device" else kind) in fail(*up, "--files-from", "list.txt", code=2)


def test_a_list_may_come_through_a_pipe_whose_writer_is_slow(tmp_path, monkeypatch):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    os.mkfifo(pipe := tmp_path / "list")
    writer, set_blocking = os.open(pipe, os.O_RDWR), os.set_blocking

    def write_only_now(*arguments):
        os.write(writer, bytes(source))
        os.close(writer)
        set_blocking(*arguments)

    monkeypatch.setattr(paths, "_WRITER_SECONDS", 0)
    monkeypatch.setattr(os, "set_blocking", write_only_now)
    assert succeed("info", "--files-from", pipe)["input"] == str(source)


@pytest.mark.parametrize(
    "line",
    [
        "up3d a.nii --scale 2 -o LONG.nii",
        "up3d a.nii --scale 2 -o LONG/",
        "up3d a.nii --scale 2 -o new/LONG.nii",
        "up3d a.nii --scale 2 -o LONG.ome.zarr",
        "up3d a.nii --scale 2 --preview LONG.png",
        "filter box -o LONG.npy",
    ],
)
def test_a_name_that_the_system_refuses(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    save(Path("a.nii"), np.ones((2, 2, 2)))
    message = fail(*line.replace("LONG", "x" * 300).split())
    assert message.endswith("File name too long.\n") and message.count("\n") == 1
    assert listing(tmp_path) == ["a.nii"]


@pytest.mark.parametrize("option", ["-o shut/b.nii", "-o shut", "--preview shut/b.png"])
def test_a_folder_that_may_not_be_entered(tmp_path, monkeypatch, option):
    """The refusal is mocked, since root may enter anything."""
    monkeypatch.chdir(tmp_path)
    save(Path("a.nii"), np.ones((2, 2, 2)))
    Path("shut").mkdir()

    def refusing(function):
        def ask(path, **options):
            if "shut/" in str(path):
                raise PermissionError(13, "Permission denied", str(path))
            return function(path, **options)

        return ask

    for name in "stat", "lstat":
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    message = fail("up3d", "a.nii", "--scale", 2, *option.split())
    assert "cannot write shut/" in message and message.endswith("Permission denied.\n")


def test_a_working_folder_that_was_deleted(tmp_path, monkeypatch):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert "working folder was deleted" in fail("up3d", source, "--scale", 2, "-o", "b.nii")
    assert succeed("up3d", source, "--scale", 2)["shape"] == [4, 4, 4]


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("info --files-from - <&-", 2, "stdin, which is closed"),
        ("--help >/dev/full", 1, "cannot write to stdout"),
        ("--version >/dev/full", 1, "cannot write to stdout"),
    ],
)
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_a_standard_stream_that_is_no_use(line, code, cause):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen(["sh", "-c", f'"$@" {line}', "sh", *COMMAND], **pipes)
    assert cause in one_error(process, code)


def test_a_library_that_cannot_be_loaded():
    code = "import sys; sys.modules['typer'] = None; from resample_cli.cli import main; main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    assert "typer" in one_error(subprocess.Popen([sys.executable, "-c", code], **pipes))


@pytest.mark.parametrize("pool", ["job", "codec", "read", "write"])
def test_a_system_that_allows_no_more_threads(tmp_path, monkeypatch, pool):
    source, begin = save(tmp_path / "a.nii", np.ones((64, 64, 64))), threading.Thread.start

    def refusing(thread):
        if thread.name.startswith(pool):
            raise RuntimeError("can't start new thread")
        begin(thread)

    monkeypatch.setattr(threading.Thread, "start", refusing)
    message = fail("up3d", source, "--scale", 2, "--memory", "4M", "--device", "cpu")
    assert "ulimit -u" in message and message.count("\n") == 1
    assert listing(tmp_path) == ["a.nii"]


def test_a_closed_pipe_ends_quietly(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    read, write = os.pipe()
    os.close(read)
    process = start("up3d", source, "--scale", 2, "--quiet", stdout=write)
    os.close(write)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.parametrize(("stream", "code"), [("2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 1)])
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_a_stream_that_cannot_be_written(tmp_path, stream, code):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    command = ["sh", "-c", f'"$@" {stream}', "sh", *COMMAND, "up3d", source, "--scale", "2"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == code and "Traceback" not in process.stderr
    assert listing(tmp_path) == ["a.nii", "a_up3d.nii"]


def test_a_draft_that_changes_hands_is_not_shared(tmp_path, monkeypatch):
    draft = Drafts().begin(tmp_path / "a.nii", replaces=False)

    def remade_meanwhile(*_):
        draft.folder.rename(tmp_path / "old")
        draft.folder.mkdir()

    monkeypatch.setattr("fcntl.flock", remade_meanwhile)
    with pytest.raises(ResampleError, match="another run"), draft:
        pass
    assert draft.folder.exists()


def test_a_device_that_fills_up_gets_smaller_tiles(tmp_path, monkeypatch):
    refused = []

    def target_for(self, host):
        if host.nbytes > most:
            refused.append(host.nbytes)
            raise MemoryError
        return host

    monkeypatch.setattr(CpuBackend, "free_bytes", lambda self: 1 << 40)
    monkeypatch.setattr(CpuBackend, "target_for", target_for)
    data = random_array((32, 64, 64), "int16")
    command = "up3d", save(tmp_path / "a.nii", data), "--scale", 2, "--device", "cpu"
    most = 0
    assert "--device cpu" in fail(*command)
    assert listing(tmp_path) == ["a.nii"]
    most, refused = 300_000, []
    np.testing.assert_array_equal(resampled(*command)[::2, ::2, ::2], data)
    assert refused


@pytest.mark.gpu
def test_a_gpu_with_little_memory(tmp_path):
    import cupy

    data = random_array((64, 256, 256), "float32")
    source, pool = save(tmp_path / "a.nii", data), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.used_bytes() + (6 << 20))
    try:
        record = succeed("up3d", source, "--scale", 2, "--device", "cuda")
    finally:
        pool.set_limit(0)
    np.testing.assert_array_equal(load(record["output"])[1::2, ::2, 1::2], data)
