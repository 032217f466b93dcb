"""A long batch's files run in forks, and a user cannot tell but by the speed."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from files import listing, load, save, start, wait_until
from support import random_array, run

from resample_cli.core.errors import ResampleError
from resample_cli.jobs import drafts, forked_files
from resample_cli.streaming import stream
from resample_cli.transforms.nodes import ImageNodes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

NAMES = [f"{number:02}.nii" for number in range(12)]
COMMAND = "up3d", "in", "--scale", 2, "-o", "new/out/", "--threads", 3, "--device", "cpu", "--json"


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    # Earlier tests leave idle threads in this process, which would forbid forks.
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.chdir(tmp_path)
    data = {name: random_array((3, 4, 5 + n), "int16") for n, name in enumerate(NAMES)}
    for name, voxels in data.items():
        save(Path("in", name), voxels)
    return data


@pytest.fixture
def publishers(monkeypatch):
    """Gives the id of the process that published each output."""
    publish = drafts.Draft.publish

    def signed(draft):
        Path(f"{draft.output.name}.pid").write_text(str(os.getpid()))
        publish(draft)

    monkeypatch.setattr(drafts.Draft, "publish", signed)
    return lambda: {path.stem: int(path.read_text()) for path in Path().glob("*.pid")}


def assert_all_doubled(outcome, inputs):
    assert outcome.code == 0, outcome.stderr
    assert [record["output"] for record in outcome.records] == [f"new/out/{n}" for n in NAMES]
    assert listing(Path("new/out")) == NAMES
    for record, data in zip(outcome.records, inputs.values(), strict=True):
        assert record["shape"] == [2 * length for length in data.shape[::-1]]
        expected = data.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        np.testing.assert_array_equal(load(record["output"]), expected)


def test_a_large_output_among_small_ones_stays_with_the_parent(monkeypatch, inputs, publishers):
    rule = forked_files._SMALL._replace(most_bytes=9 * inputs[NAMES[-2]].nbytes)
    monkeypatch.setattr(forked_files, "_CPU_RULES", [rule])
    assert_all_doubled(run(*COMMAND), inputs)
    assert [name for name, pid in publishers().items() if pid == os.getpid()] == NAMES[-1:]
    for pid in set(publishers().values()) - {os.getpid()}:
        assert not Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize(("threads", "forks"), [(7, 0), (8, 2)])
def test_larger_files_go_to_forks_only_with_many_threads(
    monkeypatch, tmp_path, publishers, threads, forks
):
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.chdir(tmp_path)
    data = random_array((70, 128, 128), "int16") // 4096
    for name in NAMES[:8]:
        save(Path("in", name), data)
    assert run(*COMMAND, "--threads", threads).code == 0
    assert len(set(publishers().values()) - {os.getpid()}) == forks
    for name in NAMES[:8]:
        expected = data.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        np.testing.assert_array_equal(load(f"new/out/{name}"), expected)


def test_more_memory_gives_each_fork_more(monkeypatch, tmp_path):
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.chdir(tmp_path)
    for name in NAMES[:8]:
        save(Path("in", name), np.zeros((70, 128, 128), "int16"))

    def noting(result, request, settings, workspace, *others):
        Path(f"{os.getpid()}.budget").write_text(str(workspace.budget.total))
        return True

    monkeypatch.setattr(forked_files, "run_task", noting)
    run(*COMMAND, "--threads", 8, "--memory", "2G")
    budgets = [int(path.read_text()) for path in Path().glob("*.budget")]
    assert budgets and all(512 << 20 < budget < 1 << 30 for budget in budgets)


SIGNS_EACH_OUTPUT = """
import os
from resample_cli.cli import main
from resample_cli.jobs.drafts import Draft

publish = Draft.publish
Draft.publish = lambda draft: (publish(draft), open(f"{os.getpid()}.pid", "w").close())
main()
"""


@pytest.mark.gpu
def test_forks_use_the_gpu(tmp_path):
    data = [random_array((3, 4, 5 + number), "int16") for number in range(60)]
    for number, voxels in enumerate(data):
        save(tmp_path / f"in/{number}.nii", voxels)
    words = [sys.executable, "-c", SIGNS_EACH_OUTPUT, *map(str, COMMAND), "--device", "cuda"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert {json.loads(line)["device"] for line in process.stdout} == {"cuda:0"}
    signers = {int(path.stem) for path in tmp_path.glob("*.pid")}
    assert signers and process.pid not in signers
    for number, voxels in enumerate(data):
        expected = voxels.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        np.testing.assert_array_equal(load(tmp_path / f"new/out/{number}.nii"), expected)


def test_the_files_of_forks_without_a_device_go_to_the_threads(monkeypatch, inputs, publishers):
    def refuse(device, threads):
        raise ResampleError("the card is taken")

    monkeypatch.setattr(forked_files, "open_backend", refuse)
    assert_all_doubled(run(*COMMAND), inputs)
    assert set(publishers().values()) == {os.getpid()}


@pytest.mark.parametrize("option", [("--memory", "100M"), ("--threads", 1)])
def test_no_forks_beyond_the_budget(inputs, publishers, option):
    assert_all_doubled(run(*COMMAND, *option), inputs)
    assert set(publishers().values()) == {os.getpid()}


def test_no_forks_beside_another_thread(monkeypatch, inputs, publishers):
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    assert_all_doubled(run(*COMMAND), inputs)
    assert set(publishers().values()) == {os.getpid()}


COUNTS_THREADS_AT_EACH_FORK = """
import os
from resample_cli.cli import main

os.register_at_fork(before=lambda: print("threads", len(os.listdir("/proc/self/task")), flush=True))
main()
"""


def test_forks_are_made_before_the_progress_bar_starts(inputs):
    terminal, stderr = pty.openpty()
    words = [sys.executable, "-c", COUNTS_THREADS_AT_EACH_FORK, *map(str, COMMAND)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        os.close(stderr)
        with suppress(OSError), open(terminal, "rb", 0) as screen:  # noqa: PTH123
            screen.read()
        lines = process.stdout.read().splitlines()
    assert [line for line in lines if line.startswith("threads")] == ["threads 1"] * 3


def test_a_system_that_refuses_to_fork(monkeypatch, inputs):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert_all_doubled(run(*COMMAND), inputs)


def test_the_files_of_forks_that_die_are_done_again(monkeypatch, inputs):
    parent, publish = os.getpid(), drafts.Draft.publish

    def fatal(draft):
        if os.getpid() != parent and draft.output.name > NAMES[3]:
            os.kill(os.getpid(), signal.SIGKILL)
        publish(draft)

    monkeypatch.setattr(drafts.Draft, "publish", fatal)
    assert_all_doubled(run(*COMMAND), inputs)


def test_faults_are_reported_and_leave_no_folder(inputs):
    for name in NAMES:
        Path("in", name).write_bytes(b"not an image")
    outcome = run(*COMMAND)
    assert outcome.code == 1
    assert ["NIfTI header" in record["error"] for record in outcome.records] == [True] * len(NAMES)
    assert not Path("new").exists()


@pytest.fixture
def long_batch(tmp_path):
    """In a process group of its own, caught after its first output."""
    source = save(tmp_path / "in/0.nii", random_array((40, 60, 60), "int16"))
    for number in range(1, 3000):
        source.with_stem(str(number)).symlink_to(source)
    command = "up3d", "in", "--scale", 2, "-o", "out/", "--threads", 3, "--device", "cpu", "-q"
    process = start(*command, cwd=tmp_path, start_new_session=True)
    try:
        wait_until((tmp_path / "out/0.nii").exists, process)
        yield process
    finally:
        process.kill()


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 130),
        (os.kill, signal.SIGKILL, -9),
    ],
)
def test_forks_end_with_the_command_and_leave_only_whole_files(
    tmp_path, long_batch, send, number, code
):
    send(long_batch.pid, number)
    _, stderr = long_batch.communicate(timeout=60)  # forks would hold its pipes open
    assert (long_batch.returncode, stderr) == (code, "")
    sizes = [path.stat().st_size for path in (tmp_path / "out").iterdir()]
    assert set(sizes) == {352 + 80 * 120 * 120 * 2} and len(sizes) < 3000


INTERRUPTED_IN_A_HOOK = """
import os, signal
from resample_cli.cli import main

def interrupt():
    if callable(handler := signal.getsignal(signal.SIGINT)):
        handler(signal.SIGINT, None)

os.register_at_fork(after_in_parent=interrupt)
main()
"""


def test_an_interrupt_while_forking_is_not_lost(tmp_path):
    source = save(tmp_path / "in/0.nii", random_array((40, 60, 60), "int16"))
    for number in range(1, 1000):
        source.with_stem(str(number)).symlink_to(source)
    words = [sys.executable, "-c", INTERRUPTED_IN_A_HOOK, *map(str, COMMAND)]
    process = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "")


@pytest.fixture
def small_forks(monkeypatch, inputs):
    """Each fork has a budget of 64 KiB, and any overshoot counts."""
    rule = forked_files._SMALL._replace(budget_bytes=64 << 10)
    monkeypatch.setattr(forked_files, "_CPU_RULES", [rule])
    monkeypatch.setattr(stream, "_NOTICEABLE_BYTES", 0)


def assert_only_the_parent_wrote(name, outcome, publishers):
    assert outcome.code == 0, outcome.stderr
    assert [own for own, pid in publishers().items() if pid == os.getpid()] == [name]
    assert "--memory" not in str([record["warnings"] for record in outcome.records])


def test_a_strip_too_large_for_a_fork_goes_to_the_threads(small_forks, publishers):
    data = random_array((200, 200), "uint16")
    tifffile.imwrite("in/strip.tif", data, compression="zlib", rowsperstrip=200)
    assert_only_the_parent_wrote("strip.tif", run("convert", "in", *COMMAND[4:]), publishers)
    np.testing.assert_array_equal(tifffile.imread("new/out/strip.tif"), data)


def test_a_tile_too_large_for_a_fork_goes_to_the_threads(small_forks, publishers):
    data = random_array((50, 50, 50), "int16")
    save(Path("in/cube.nii"), data)
    outcome = run("resize", "in", "--size", "1,1,1", "--method", "max", *COMMAND[4:])
    assert_only_the_parent_wrote("cube.nii", outcome, publishers)
    assert load("new/out/cube.nii").item() == data.max()
    assert listing(Path("new/out")) == [*NAMES, "cube.nii"]


@pytest.mark.parametrize(("side", "is_forked"), [(10, True), (20, False)])
def test_a_field_too_large_for_a_fork_is_read_once_for_all_threads(
    monkeypatch, small_forks, inputs, publishers, side, is_forked
):
    reads, blocks = [], ImageNodes.blocks
    monkeypatch.setattr(ImageNodes, "blocks", lambda *given: reads.append(1) or blocks(*given))
    field = nib.Nifti1Image(np.ones((side, side, side, 1, 3), np.float32), np.eye(4))
    field.header.set_intent(1006)
    nib.save(field, "field.nii")
    assert run("warp", "in", "-t", "field.nii", *COMMAND[4:]).code == 0
    assert {pid != os.getpid() for pid in publishers().values()} == {is_forked}
    assert len(reads) == (0 if is_forked else 1)
    for name, data in inputs.items():
        np.testing.assert_array_equal(load(f"new/out/{name}")[:2, :3, :4], data[1:, 1:, 1:5])


KILLED_WHILE_A_FORK_WORKS = """
import os, time
from resample_cli.cli import main
from resample_cli.jobs.job import Job

parent, run = os.getpid(), Job.run

def orphaned(*given):
    os.kill(parent, 9)
    while os.getppid() == parent:
        time.sleep(0.01)
    run(*given)

Job.run = orphaned
main()
"""


def test_forks_give_up_their_files_when_the_command_is_killed(inputs):
    words = [sys.executable, "-c", KILLED_WHILE_A_FORK_WORKS, *map(str, COMMAND)]
    process = subprocess.run(words, capture_output=True, timeout=120)
    assert process.returncode == -9
    assert list(Path("new/out").iterdir()) == []
