"""Help, and what is refused before any input is read."""

import re
import shlex
import subprocess
from importlib.metadata import version

import numpy as np
import pytest
from files import COMMAND, listing, save
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fail, run

from resample_cli.cli.app import COMMANDS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *[(f"up3d --scale {bad}", "--scale") for bad in ("0", "-2", "nan", "inf", "1/0", "two")],
        ("up3d --scale 1 2 3 4", "at most three"),
        ("up3d --size 2.5", "whole numbers"),
        ("up3d --size 0", "--size"),
        ("up3d", "one of --scale, --size"),
        ("up3d --scale 2 --size 2", "together"),
        ("up3d --scale 2 --dtype half", "--dtype"),
        ("up3d --scale 2 --device gpu", "cuda:N"),
        ("up3d --scale 2 --memory lots", "512M"),
        ("up3d --scale 2 --threads 0", "--threads"),
        ("up3d --scale 2 --force --skip-existing", "not both"),
        ("up3d --scale 2 -o b.gif", ".nii.gz"),
        ("up3d --scale 2 -o {name}.nii", "{stem}"),
        ("up3d --scale 2 --files-from gone.txt", "gone.txt"),
        ("up3d --scale 2 --preview b.jpg", ".png"),
        ("upfirdn --filter gauss", "lanczos"),
        ("upfirdn --filter gone.npy", "gone.npy"),
        ("upfirdn --filter 1,nan", "finite"),
        ("upfirdn --filter 1 --up 0", "--up"),
        ("upfirdn --filter 1 --down -1", "--down"),
        ("upfirdn --filter 1 --pad 1 2 3", "X0 X1 Y0 Y1"),
        ("upfirdn --filter 1 --gain inf", "--gain"),
        ("upfirdn --filter 1 --edge mirror", "reflect"),
        ("resize --spacing 0", "above 0"),
        ("resize --spacing 1furlong", "1mm"),
        ("resize --spacing 1 --align corners", "--spacing"),
        ("resize --scale 2 --fill 1", "--like"),
        ("resize --scale 2 --method sinc", "lanczos"),
        ("resize --scale 2 --method label,linear", "alone"),
        ("pyramid -o b.nii", ".ome.zarr"),
        ("pyramid --levels 0", "--levels"),
    ],
)
def test_bad_usage(line, cause):
    command, *options = line.split()
    assert cause in fail(command, "a.nii", *options, code=2)


OPTIONS = {
    "up3d": ["--scale", "--size", "--dtype", "--memory", "--axes", "--input-spacing", "--series"],
    "upfirdn --filter=cubic": ["--filter", "--up", "--down", "--pad", "--gain", "--edge"],
    "resize --scale=2": ["--method", "--align", "--compress", "--scale", "--device"],
    "resize": ["--spacing", "--size", "--like"],
}
words = st.one_of(
    st.sampled_from(["2", "3", "0.5", "1/3", "-1", "1mm", "iso", "same", "label", "1e99", "ZYX"]),
    st.text("0123456789.,/-+e mun²٣\t", max_size=6),
    st.text(max_size=4),
)


@settings(max_examples=300)
@given(st.sampled_from(list(OPTIONS)), st.data())
def test_any_option_text_gets_a_plan_or_a_message(tmp_path_factory, command, data):
    folder = tmp_path_factory.getbasetemp() / "options"
    source = folder / "a.nii" if folder.exists() else save(folder / "a.nii", np.ones((3, 4, 5)))
    option = st.tuples(st.sampled_from(OPTIONS[command]), st.lists(words, min_size=1, max_size=3))
    chosen = data.draw(st.lists(option, min_size=1, max_size=2))
    arguments = [word for name, values in chosen for word in (name, *values)]
    outcome = run(*command.split(), source, "--dry-run", *arguments)
    assert outcome.code in (0, 1, 2) and not re.search(r"unexpected \w+:", outcome.stderr)
    assert outcome.code == 0 or "rror" in outcome.stderr
    assert listing(folder) == ["a.nii"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_examples_whose_options_exist(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    outcome = run(command, "--help")
    options, examples = outcome.stdout.split("Examples:")
    lines = [shlex.split(line) for line in examples.splitlines() if line.strip()]
    assert outcome.code == 0 and len(lines) >= 2
    for line in lines:
        assert command in line
        assert all(word in options for word in line if word.startswith("--"))


@pytest.mark.parametrize(
    ("command", "most_used"),
    [
        ("resize", "--spacing --scale --size --like --method --labels --output"),
        ("convert", "--output"),
        ("warp", "--transform --like --spacing --method --labels --output"),
        ("up3d", "--scale --size --output"),
        ("upfirdn", "--filter --up --down --output"),
        ("pyramid", "--levels --method --labels --output"),
    ],
)
def test_help_starts_with_the_most_used_options(command, most_used):
    narrow = ["env", "COLUMNS=80", *COMMAND, command, "--help"]
    text = subprocess.run(narrow, capture_output=True, text=True, check=True).stdout
    first_screen = "\n".join(text.splitlines()[:24])
    listed = re.findall(r"^\W[ *]{1,4}(--[\w-]+)", first_screen, re.M)
    assert listed[: len(most_used.split())] == most_used.split()
    assert "…" not in text
    examples = text.split("Examples:")[1].strip().splitlines()
    assert all("resample " in line for line in examples), "an example is wrapped"


def test_version():
    assert run("--version") == (0, f"resample {version('resample-cli')}\n", "")


def test_completion():
    variables = {"_RESAMPLE_COMPLETE": "complete_bash", "COMP_CWORD": "2"}
    command = [
        "env",
        *map("=".join, variables.items()),
        "COMP_WORDS=resample resize --sp",
        *COMMAND,
    ]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "--spacing\n"
