"""Which input goes to which output, and what is said about it."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest
from files import levels, listing, load, save
from support import fail, random_array, run, succeed

DATA = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
UP = "up3d", "--scale", 2


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        save(Path(name), DATA)


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ((), "in/a.b_up3d.nii.gz"),
        (("-o", "new/deep/x.tif"), "new/deep/x.tif"),
        (("-o", "out/"), "out/a.b.nii.gz"),
        (("-o", "."), "a.b.nii.gz"),
        (("-o", "out/{dir}/{stem}_2x{ext}"), "out/in/a.b_2x.nii.gz"),
        (("-o", "{stem}.nii"), "a.b.nii"),
    ],
)
def test_names(options, output):
    make("in/a.b.nii.gz")
    assert run(*UP, "in/a.b.nii.gz", *options)[:2] == (0, f"{output}\n")
    assert load(output).shape == (4, 6, 8)


def test_the_record_and_the_line():
    save(Path("a.nii"), DATA, np.diag([1, 2, 3, 1]))
    outcome = run(*UP, "a.nii", "--json", "--device", "cpu")
    (record,) = outcome.records
    assert record.pop("seconds") > 0
    assert record == {
        "input": "a.nii",
        "output": "a_up3d.nii",
        "status": "ok",
        "shape": [8, 6, 4],
        "spacing": [0.5, 1, 1.5],
        "unit": "mm",
        "dtype": "int16",
        "method": "nearest",
        "device": "cpu",
        "warnings": [],
        "error": None,
    }
    assert "4x3x2 (1x2x3 mm) -> 8x6x4 (0.5x1x1.5 mm), int16, nearest on cpu" in outcome.stderr
    assert run(*UP, "a.nii", "--quiet", "--force") == (0, "a_up3d.nii\n", "")


def test_a_dry_run_tells_the_same_and_writes_nothing(tmp_path):
    make("a.nii")
    command = "resize", "a.nii", "--spacing", 0.7, "-o", "out/b.tif"
    planned = succeed(*command, "--dry-run")
    assert "6x4x3 (0.7x0.7x0.7 mm)" in (line := run(*command, "--dry-run").stderr)
    assert "144 B of voxels in 1 tile" in line
    assert listing(tmp_path) == ["a.nii"]
    assert planned | {"seconds": 0} == succeed(*command) | {"seconds": 0}


def test_a_failure_lets_the_rest_finish_in_order():
    names = [f"{n}.nii" for n in range(30)]
    make(*names)
    Path("3.nii").write_bytes(b"")
    Path("17.nii").unlink()
    outcome = run(*UP, *names, "-o", "out/", "--json")
    assert outcome.code == 1
    assert [record["input"] for record in outcome.records] == names
    failed = [record["input"] for record in outcome.records if record["status"] == "failed"]
    assert failed == ["3.nii", "17.nii"]
    assert listing(Path("out")) == sorted(set(names) - set(failed))
    assert len({tuple(record) for record in outcome.records}) == 1


def test_an_existing_output():
    make("a.nii", "a_up3d.nii")
    assert "--force" in fail(*UP, "a.nii")
    assert succeed(*UP, "a.nii", "--skip-existing")["status"] == "skipped"
    assert load("a_up3d.nii").shape == DATA.shape
    assert succeed(*UP, "a.nii", "--force")["status"] == "ok"
    assert load("a_up3d.nii").shape == (4, 6, 8)


def test_a_folder_means_its_images_less_hidden_files_and_own_outputs():
    make("in/b.tif", "in/a.nii", "in/._a.nii", "in/deeper/c.nii")
    Path("in/notes.txt").write_text("no image")
    for _ in range(2):
        assert run(*UP, "in", "--force")[:2] == (0, "in/a_up3d.nii\nin/b_up3d.tif\n")


@pytest.mark.parametrize(
    "text",
    ["a b.nii\né.nii\n", "a b.nii \r\né.nii", "\ufeffa b.nii\n\n  \né.nii\n", "a b.nii\ré.nii\r"],
)
def test_lists_as_people_save_them(text):
    make("a b.nii", "é.nii")
    Path("list.txt").write_bytes(text.encode())
    expected = 0, "out/a b.nii\nout/é.nii\n"
    assert run(*UP, "--files-from", "list.txt", "-o", "out/")[:2] == expected
    assert (
        run(*UP, "--files-from", "-", "-o", "out/", "--force", stdin=text.encode())[:2] == expected
    )


def test_an_empty_list_is_no_work_and_utf_16_is_named():
    assert run(*UP, "--files-from", "-") == (0, "", "")
    Path("list.txt").write_text("a.nii\n", "utf-16")
    assert "UTF-8" in fail(*UP, "--files-from", "list.txt", code=2)


@pytest.mark.parametrize("name", ["[red]a[/red].nii", "<&> é.nii", "{stem}.nii", "-5.nii"])
def test_names_stay_text(name):
    make(name)
    outcome = run(*UP, "-o", "out/", "--json", "--", name)
    assert outcome.records[0]["input"] == name and name in outcome.stderr
    assert Path("out", Path(name).name).exists()


def test_control_characters_do_not_reach_the_terminal():
    assert r"\x1b[2J.nii" in fail(*UP, "\x1b[2J.nii")


def test_the_longest_name():
    make(name := "é" * 125 + ".nii")
    assert succeed(*UP, name, "-o", "out/")["output"] == f"out/{name}"


def test_two_inputs_for_one_output(tmp_path):
    make("x/a.nii", "y/a.nii", "y/b.nii")
    outcome = run(*UP, "x", "y", "-o", "out/", "--force")
    assert outcome[:2] == (1, "out/b.nii\n")
    assert "x/a.nii: it and y/a.nii would both be written to out/a.nii" in outcome.stderr
    assert "--stack" in fail(*UP, "y", "-o", "one.nii", code=2)


def test_an_input_named_twice_is_done_once():
    make("a.nii")
    assert run(*UP, "a.nii", "./a.nii")[:2] == (0, "a_up3d.nii\n")


@pytest.mark.parametrize("output", ["a.nii", "./", "soft.nii", "hard.nii", "loop/a.nii", "b.nii"])
def test_an_output_is_never_an_input(output):
    make("a.nii", "b.nii")
    Path("soft.nii").symlink_to("a.nii")
    Path("loop").symlink_to(".")
    os.link("a.nii", "hard.nii")
    before = Path("a.nii").read_bytes()
    like = "resize", "--like", "b.nii"
    assert "is the input" in fail(*like, "a.nii", "-o", output, "--force")
    assert Path("a.nii").read_bytes() == before == Path("b.nii").read_bytes()


def test_outputs_get_the_usual_permissions():
    make("a.nii")
    assert Path(succeed(*UP, "a.nii")["output"]).stat().st_mode == Path("a.nii").stat().st_mode


@pytest.mark.parametrize("extension", [".nii.gz", ".tif", ".ome.zarr"])
def test_a_batch_of_many_small_files(extension):
    """Each then runs in the buffers of the file before."""
    volumes = [random_array((3 + 5 * n % 7, 70, 90), "int16", n) for n in range(9)]
    for number, volume in enumerate(volumes):
        save(Path(f"in/{number}.nii.gz"), volume)
    options = "--threads", 2, "--device", "cpu", "--json"
    records = run(*UP, "in", "-o", "out/{stem}" + extension, *options).records
    for record, volume in zip(records, volumes, strict=True):
        expected = volume.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        out = record["output"]
        np.testing.assert_array_equal(levels(out)[0] if "zarr" in out else load(out), expected)


@pytest.mark.parametrize(
    "inside", ["b.ome.zarr/c.nii", "b.ome.zarr.partial/c.nii", ".b.ome.zarr.7.old/c.nii"]
)
@pytest.mark.parametrize("role", ["input", "other input", "reference"])
def test_a_store_never_replaces_what_the_run_reads(inside, role):
    make("b.nii")
    succeed("pyramid", "b.nii", "-o", "b.ome.zarr")
    before = save(Path(inside), DATA).read_bytes()
    command = {
        "input": ("pyramid", inside, "-o", "b.ome.zarr"),
        "other input": ("pyramid", "b.nii", inside, "-o", "{stem}.ome.zarr"),
        "reference": ("resize", "b.nii", "--like", inside, "-o", "b.ome.zarr"),
    }[role]
    record = run(*command, "--force", "--json").records[0]
    assert f"would replace the input {inside}" in record["error"]
    assert Path(inside).read_bytes() == before


def test_an_unknown_placeholder_in_a_preview():
    make("a.nii")
    assert "--preview knows" in run(*UP, "a.nii", "--preview", "{name}.png").stderr


def test_a_stacks_output_may_replace_an_earlier_volume_but_no_slice():
    slices = {save(Path(f"s/s{n}.tif"), DATA[0] + n): DATA[0] + n for n in range(7)}
    command = "resize", "s/", "--stack", "--scale", 1, "--force", "-o"
    Path("link.tif").symlink_to("s/s5.tif")
    for output in "s/s5.tif", "s/s0.tif", "link.tif":
        assert "is the input s/s" in fail(*command, output)
    for _ in range(2):
        np.testing.assert_array_equal(
            load(succeed(*command, "s/volume.tif")["output"]), [*slices.values()]
        )
    Path("s/volume.tif").unlink()
    Path("s/s5.tif").write_bytes(b"a slice that is cut short")
    assert "is the input s/s5.tif" in fail(*command, "s/s5.tif")


@pytest.mark.parametrize(("flag", "status"), [("--force", "ok"), ("--skip-existing", "skipped")])
@pytest.mark.parametrize("objects", [("same", "same"), ("same", "other")])
def test_links_to_one_object_are_separate_inputs_and_outputs(flag, status, objects):
    """git-annex keeps files of equal content so."""
    make("annex/same.nii", "annex/other.nii", "annex/old.nii")
    Path("annex/old.nii").chmod(0o444)
    Path("in").mkdir()
    for name, target in zip("ab", objects, strict=True):
        Path(f"in/{name}.nii").symlink_to(f"../annex/{target}.nii")
        Path(f"in/{name}_up3d.nii").symlink_to("../annex/old.nii")
    records = run(*UP, "in", flag, "--json").records
    assert [(r["input"], r["status"]) for r in records] == [
        ("in/a.nii", status),
        ("in/b.nii", status),
    ]
    assert load("annex/old.nii").shape == DATA.shape
    if flag == "--force":
        assert Path("in/b_up3d.nii").lstat().st_mode == stat.S_IFREG | 0o644


@pytest.mark.parametrize(
    ("output", "mode"), [("b.nii", 0o600), ("b.tif", 0o664), ("b.ome.zarr", 0o750)]
)
def test_force_keeps_who_may_read_an_output(output, mode):
    make("a.nii")
    succeed(*UP, "a.nii", "-o", output)
    Path(output).chmod(mode)
    if os.getuid() == 0:
        os.chown(output, 1234, 5678)
    before = Path(output).stat()
    succeed(*UP, "a.nii", "-o", output, "--force")
    after = Path(output).stat()
    assert after.st_ino != before.st_ino
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )
