"""Trees of folders, globs, and a partner for each input."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from files import listing, load, save, start
from support import fail, run, succeed

from resample_cli.backends import choice
from resample_cli.core.errors import ResampleError
from resample_cli.requests.grids import GridOptions
from resample_cli.requests.resize import Resize

DATA = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
UP = "up3d", "--scale", 2


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        save(Path(name), DATA)


def outputs(*arguments):
    outcome = run(*arguments)
    assert outcome.code == 0, outcome.stderr
    return outcome.stdout.splitlines()


def inputs(*arguments):
    return [record["input"] for record in run("info", *arguments, "--json").records]


def test_a_tree_is_mirrored_less_hidden_folders_and_the_insides_of_stores():
    make("in/a.nii", "in/{stem}/deep/a.nii", "in/.git/b.nii", "in/x.nii/c.tif")
    succeed("pyramid", "in/a.nii", "-o", "in/s/p.ome.zarr")
    succeed("pyramid", "in/a.nii", "-o", "in/s/q.ome.zarr")
    Path("in/s/q.ome.zarr").rename("in/s/q.ome.zarr.partial")
    make("in/s/p.ome.zarr/d.nii", "in/s/q.ome.zarr.partial/d.nii")
    names = ["a.nii", "s/p.ome.zarr", "x.nii/c.tif", "{stem}/deep/a.nii"]
    assert inputs("in", "--recursive") == [f"in/{name}" for name in names]
    assert outputs(*UP, "in", "--recursive", "-o", "out/") == [f"out/{name}" for name in names]
    assert load("out/{stem}/deep/a.nii").shape == (4, 6, 8)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), ["in/a_up3d.nii", "in/s/a_up3d.nii"]),
        (("-o", "in/out/"), ["in/out/a.nii", "in/out/s/a.nii"]),
        (("-o", "in/out/{dir}/"), ["in/out/in/a.nii", "in/out/in/s/a.nii"]),
        (("-o", "{dir}/2x/{stem}.tif"), ["in/2x/a.tif", "in/s/2x/a.tif"]),
    ],
)
def test_a_second_run_does_not_take_the_first_ones_outputs(options, expected):
    make("in/a.nii", "in/s/a.nii")
    for _ in range(2):
        assert outputs(*UP, "in", "--recursive", "--force", *options) == expected


def test_the_output_folder_is_not_entered_under_any_name():
    make("in/a.nii", "in/out/from_a_deleted_input.nii")
    Path("link").symlink_to("in/out")
    assert outputs(*UP, "in", "--recursive", "-o", "link/") == ["link/a.nii"]


def test_links_to_folders_are_followed_unless_they_loop():
    make("in/s/a.nii", "elsewhere/b.nii", "outside.nii")
    links = {"s/up": "..", "s/far_up": "../..", "self": "self", "t": "../elsewhere"}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    Path("elsewhere/back").symlink_to("../in")
    assert inputs("in", "--recursive") == ["in/s/a.nii", "in/t/b.nii"]


def test_a_folder_that_cannot_be_listed_fails_alone(monkeypatch):
    make("in/shut/a.nii", "in/z.nii")
    iterdir = Path.iterdir

    def refusing(folder):
        if folder.name == "shut":
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", refusing)
    outcome = run(*UP, "in", "--recursive")
    assert outcome[:2] == (1, "in/z_up3d.nii\n")
    assert "in/shut: cannot list it: Permission denied" in outcome.stderr


def test_globs_pick_from_folders_by_name():
    make("in/a_dwi.nii", "in/a_T1w.nii", "in/a_bold.nii", "in/x_dwi.nii/b.nii", "named.nii")
    Path("in/a_dwi.json").write_text("{}")
    globs = "--include", "*_dwi*", "--include", "*_T[12]w.nii"
    assert inputs("in", "named.nii", "--recursive", *globs) == [
        "in/a_T1w.nii",
        "in/a_dwi.nii",
        "named.nii",
    ]
    assert "no images that match --include; --recursive" in fail(*UP, "in", "--include", "b.nii")
    assert "name alone" in fail(*UP, "in", "--include", "in/*", code=2)


@pytest.mark.parametrize("source", ["../raw/a.nii", "here/../../raw/a.nii", "/"])
def test_dir_never_leads_out_of_the_folder_before_it(tmp_path, monkeypatch, source):
    make("raw/a.nii", "work/here/b.nii")
    monkeypatch.chdir("work")
    below = "raw"
    if source == "/":
        source, below = tmp_path / "raw/a.nii", tmp_path.relative_to("/") / "raw"
    patterns = "-o", "out/{dir}/{stem}{ext}", "--preview", "qc/{dir}/{stem}.png"
    assert succeed(*UP, source, *patterns)["output"] == f"out/{below}/a.nii"
    assert Path("qc", below, "a.png").exists()
    succeed(*UP, source, "-o", "{dir}/beside{ext}")
    assert listing(tmp_path / "raw") == ["a.nii", "beside.nii"]


def make_pairs(count):
    """Each label map's image is one voxel wider than the last."""
    for number in range(count):
        make(f"labels/{number}.nii")
        save(Path(f"images/{number}_0000.nii"), np.zeros((2, 3, 5 + number), np.uint8))
    return "resize", "labels", "--like", "images/{stem}_0000{ext}", "-o", "out/", "--json"


def assert_each_has_its_partners_grid(numbers):
    assert listing(Path("out")) == [f"{number}.nii" for number in numbers]
    for number in numbers:
        padded = np.pad(DATA, [(0, 0), (0, 0), (0, 1 + number)])
        np.testing.assert_array_equal(load(f"out/{number}.nii"), padded)


def test_each_input_finds_its_partner_and_one_without_fails_alone():
    command = make_pairs(3)
    Path("images/1_0000.nii").unlink()
    outcome = run(*command, "--preview", "qc/0.png")
    assert outcome.code == 1 and Path("qc/0.png").exists()
    assert "--like images/1_0000.nii: there is no such file" in outcome.records[1]["error"]
    assert_each_has_its_partners_grid([0, 2])


def test_partners_and_sidecars_in_forks():
    command = make_pairs(8)
    Path("labels/7.json").write_text("{}")
    process = start(*command, "--threads", 2, "--device", "cpu", "--sidecars")
    assert process.wait(120) == 0, process.communicate()
    process.communicate()
    Path("out/7.json").unlink()
    assert_each_has_its_partners_grid(range(8))


def test_the_device_is_chosen_from_the_partners_grid(monkeypatch):
    save(Path("a.nii"), np.zeros((9, 9, 9), np.float32))
    save(Path("a_ref.nii"), np.zeros((9, 9, 9), np.uint8), np.eye(4) + np.eye(4, k=1) / 4)
    header = nib.load("a_ref.nii").header
    header.set_data_shape((1000, 1000, 1000))
    header["vox_offset"] = 352
    with Path("a_ref.nii").open("r+b") as file:
        file.write(header.binaryblock)
        file.truncate(352 + 1000**3)
    asked = []
    monkeypatch.setattr(choice, "has_cupy", lambda: True)
    monkeypatch.setattr(
        choice, "gpu_or_cpu", lambda threads: asked.append(threads) or choice.open_backend("cpu", 1)
    )
    succeed("resize", "a.nii", "--like", "{stem}_ref.nii", "--threads", 1, "--dry-run")
    assert asked == [1]


def test_a_stacks_partner_is_named_after_its_folder():
    for number in range(2):
        save(Path(f"s/{number}.nii"), DATA[number : number + 1])
    save(Path("refs/s.nii"), np.zeros((2, 3, 5), np.uint8))
    record = succeed("resize", "s/", "--stack", "--like", "refs/{stem}{ext}")
    np.testing.assert_array_equal(load(record["output"])[..., :4], DATA)


def test_no_output_replaces_its_inputs_partner():
    make("a.nii", "refs/a.nii")
    command = "resize", "a.nii", "--like", "refs/{stem}.nii", "--dtype", "uint8", "--force"
    assert "is the input refs/a.nii" in fail(*command, "-o", "refs/")
    assert load("refs/a.nii").dtype == DATA.dtype


def test_no_output_replaces_another_inputs_partner():
    make("a.nii", "a_x.nii", "refs/a.nii", "refs/a_x.nii")
    command = "resize", "a.nii", "a_x.nii", "--like", "refs/{stem}.nii", "--force"
    outcome = run(*command, "-o", "refs/{stem}_x.nii")
    assert outcome[:2] == (1, "refs/a_x_x.nii\n")
    assert "a.nii: its output refs/a_x.nii is the input refs/a_x.nii" in outcome.stderr


def test_a_shared_partner_is_opened_once_before_anything_runs(monkeypatch):
    make("a.nii", "b.nii", "ref{1}.nii")
    assert "--like gone.nii: there is no" in fail("resize", "a.nii", "--like", "gone.nii", code=2)
    assert "--like knows" in fail("resize", "a.nii", "--like", "{name}.nii", code=2)
    opened, open_partner = [], Resize._open_partner
    monkeypatch.setattr(
        Resize, "_open_partner", lambda *given: opened.append(given[2]) or open_partner(*given)
    )
    assert len(outputs("resize", "a.nii", "b.nii", "--like", "ref{1}.nii")) == 2
    assert opened == ["ref{1}.nii"]


def test_opening_partners_leaves_the_request_as_it_was():
    nib.save(nib.Nifti1Pair(DATA, np.eye(4)), "ref.hdr")
    os.mkfifo("pipe.nii")
    request = Resize(GridOptions(), like="{stem}.hdr")
    assert set(request.with_partners({"--like": "ref.hdr"}).files) == {"ref.hdr", "ref.img"}
    assert (request.partners, request.files) == ({"--like": "{stem}.hdr"}, ())
    with pytest.raises(ResampleError, match=r"--like pipe\.nii: it is a pipe"):
        request.with_partners({"--like": "pipe.nii"})


@pytest.mark.parametrize("extension", [".nii", ".ome.zarr"])
def test_partners_and_sidecars_on_workers_with_another_working_folder(tmp_path, extension):
    distributed = pytest.importorskip("distributed")
    options = {"dashboard_address": None, "host": "127.0.0.1", "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        Path("client").mkdir()
        os.chdir("client")
        command = (*make_pairs(2), "--sidecars", "--cluster", cluster.scheduler_address)
        command = (*command, "-o", "out/{stem}" + extension)
        for name in "labels/0.json", "labels/1.json", "out/1.json":
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(name)
        first = run(*command).records
        second = run(*command, "--skip-existing").records
    assert first[0]["shape"] == [5, 3, 2] and "out/1.json exists" in first[1]["error"]
    assert [(r["status"], r["shape"]) for r in second] == [
        ("skipped", [5, 3, 2]),
        ("ok", [6, 3, 2]),
    ]
    assert Path("out/0.json").read_text() == "labels/0.json"
    assert Path("out/1.json").read_text() == "out/1.json"
