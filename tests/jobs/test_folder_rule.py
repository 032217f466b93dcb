"""Which of a folder's images it means, and how files that belong together become one input."""

import os
from pathlib import Path

import pytest
from files import listing, load, save
from formats.dicom_support import write, write_series
from numpy.testing import assert_array_equal
from pydicom import uid
from support import fail, random_array, run, succeed

from resample_cli.jobs.folders import Search
from resample_cli.jobs.inputs import find_inputs

VOLUME = random_array((3, 4, 5), "int16")
SCOUT = {"ImageType": ("ORIGINAL", "PRIMARY", "LOCALIZER")}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def found(*locations, **search):
    tasks = find_inputs(locations, Search(**search))
    return [task.input for task in tasks], [text for task in tasks for text in task.warnings]


def outputs(*arguments):
    outcome = run(*arguments)
    assert outcome.code == 0, outcome.stderr
    return outcome.stdout.splitlines()


def test_the_first_formats_then_dicom_then_the_others():
    touch("in/a.nii", "in/b.btf", "in/c.nrrd", "in/d.svs", "in/e.png", "in/notes.txt", "in/README")
    slices = write_series("in", VOLUME, "IM{}")
    names, (warning,) = found("in")
    assert names == ["in/a.nii", "in/b.btf"]
    assert "6 other images in in were left out (3 DICOM, 1 NRRD, 1 PNG, 1 TIFF)" in warning
    for name in names:
        Path(name).unlink()
    names, (warning,) = found("in")
    assert names == ["in"] and "3 other images" in warning
    for path in slices:
        path.unlink()
    assert found("in") == (["in/c.nrrd", "in/d.svs", "in/e.png"], [])


def test_dicom_without_an_image_does_not_outrank_the_others():
    touch("in/a.nrrd")
    write("in/DICOMDIR", VOLUME[0], SOPClassUID=uid.MediaStorageDirectoryStorage, PixelData=None)
    assert found("in") == (["in/a.nrrd"], [])


def test_one_warning_reaches_the_screen_and_json_even_if_its_input_fails():
    touch("in/a.nii", "in/a.png", "in/s/b.png")
    save(Path("in/s/b.nii"), VOLUME)
    for command in "info", "convert":
        outcome = run(command, "in", "--recursive", "--json")
        assert outcome.stderr.count("left out") == 1
        assert [len(record["warnings"]) for record in outcome.records] == [1, 0]
        assert "2 other images" in outcome.records[0]["warnings"][0]


def test_include_picks_from_any_format_and_among_dicom_files():
    touch("in/a1.nii", "in/a2.mrc", "in/b.png")
    write_series("in", VOLUME, "a{}.dcm")
    assert found("in", include=("a*",)) == (["in", "in/a1.nii", "in/a2.mrc"], [])
    record = succeed("convert", "in", "--include", "a[12].dcm")
    assert_array_equal(load(record["output"]), VOLUME[1:])


def test_include_picks_a_series_by_its_folder():
    for name in "t1", "t2":
        write_series(f"in/{name}_axial", VOLUME)
    assert found("in", recursive=True, include=("t1*",)) == (["in/t1_axial"], [])


def test_a_detached_header_and_its_data_are_one_input():
    names = ["a.mhd", "a.img", "b.seg.nhdr", "b.seg.raw.gz", "c.MHD", "c.ZRAW"]
    touch(*(f"in/{name}" for name in names))
    headers = ["in/a.mhd", "in/b.seg.nhdr", "in/c.MHD"]
    assert found("in") == found(*(f"in/{name}" for name in names)) == (headers, [])


@pytest.mark.parametrize("name", ["{}", "IM.00{}", "1.2.840.{}", "{}.DCM", "i{}.img", "{}.MR"])
def test_dicom_files_are_known_under_any_name(name):
    paths = write_series("in", VOLUME, name)
    os.mkfifo("in/pipe")
    assert_array_equal(load(succeed("convert", "in")["output"]), VOLUME)
    assert succeed("convert", paths[0])["output"].endswith("_convert.nii.gz")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), ["in/a/ct_convert.nii.gz", "in/b/x_convert.nii", "in/v1.2_convert.nii.gz"]),
        (("-o", "out/"), ["out/a/ct.nii.gz", "out/b/x.nii", "out/v1.2.nii.gz"]),
        (("-o", "out/{dir}/{stem}.tif"), ["out/in/a/ct.tif", "out/in/b/x.tif", "out/in/v1.2.tif"]),
    ],
)
def test_each_folder_of_a_tree_is_judged_by_itself(options, expected):
    for folder in "in/a/ct", "in/b", "in/v1.2":
        write_series(folder, VOLUME)
    save(Path("in/b/x.nii"), VOLUME)
    write("in/a/scout/1.dcm", VOLUME[0], **SCOUT)
    for _ in range(2):
        assert outputs("convert", "in", "--recursive", "--force", *options) == expected


def test_a_series_is_named_after_its_folder_however_that_is_spelled(tmp_path):
    write_series("ct", VOLUME)
    assert outputs("convert", "ct/") == ["ct_convert.nii.gz"]
    assert outputs("convert", "ct", "--recursive", "-o", "out/") == ["out/ct.nii.gz"]
    os.chdir("ct")
    assert outputs("convert", ".", "--force") == [str(tmp_path.resolve() / "ct_convert.nii.gz")]


@pytest.mark.parametrize("options", [("--preview", "ct/qc.png"), ("--stack",)])
def test_outputs_inside_the_folder_do_not_change_what_it_means(options):
    write_series("ct", VOLUME)
    for _ in range(2):
        record = succeed("convert", "ct", "-o", "ct/volume.nii", "--force", *options)
        assert (record["input"], record["warnings"]) == ("ct", [])


def test_a_folder_with_nothing_else_means_its_scout_or_the_one_series_below():
    write("disc/p/scout/1.dcm", VOLUME[0], **SCOUT)
    write_series("disc/p/ct", VOLUME)
    assert succeed("info", "disc/p/scout")["shape"] == [5, 4]
    assert_array_equal(load(succeed("resize", "disc", "--like", "disc")["output"]), VOLUME)
    write_series("disc/q/ct", VOLUME)
    assert "--recursive" in fail("info", "disc")


def test_named_slices_join_by_series_and_whole_files_stay_apart():
    first = write_series("in", VOLUME, "a{}.dcm")
    second = write_series("in", VOLUME[:2], "b{}.dcm", SeriesNumber=2)
    whole = [write(f"in/{name}.dcm", VOLUME[0]) for name in ("front", "side")]
    outputs("convert", first[0], *second, *whole, *first[1:], "-o", "out/")
    assert listing(Path("out")) == ["a3.nii.gz", "b2.nii.gz", "front.nii.gz", "side.nii.gz"]
    assert_array_equal(load("out/a3.nii.gz"), VOLUME)
    record = succeed("convert", *second, *first, "-o", "one.nii")
    assert_array_equal(load("one.nii"), VOLUME)
    assert "--series" in record["warnings"][0]


def test_stack_goes_by_position_and_overlooks_series_uids():
    paths = write_series("in", VOLUME, SeriesInstanceUID=lambda z: f"1.2.{z}")
    for inputs in ["in"], paths:
        assert_array_equal(load(succeed("convert", *inputs, "--stack")["output"]), VOLUME)


def test_no_output_replaces_a_slice():
    paths = write_series("ct", VOLUME)
    before = paths[1].read_bytes()
    os.link(paths[1], "twin.nii")
    assert "would replace" in fail("convert", "ct", "-o", "twin.nii", "--force")
    assert paths[1].read_bytes() == before
