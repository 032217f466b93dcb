"""The examples and the README's commands run, and the manual's links and options exist."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from files import load
from support import run, succeed

from resample_cli.cli.app import COMMANDS
from resample_cli.formats.table import OUTPUT_EXTENSIONS

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def shell(*command, cwd=None):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["README.md", "scripts/demo"])
def test_commands(tmp_path, name):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out"))
    lines = re.findall(
        r"^(?:    )?((?:find .*\| )?resample .*)", (ROOT / name).read_text("utf-8"), re.M
    )
    assert len(lines) >= 2
    for line in lines:
        assert shell("sh", "-c", line, cwd=tmp_path)


def test_a_dataset_to_1_mm(tmp_path):
    shell(EXAMPLES / "dataset_to_1mm.sh", tmp_path)
    image, labels = (nib.load(tmp_path / kind / "b.nii.gz") for kind in ("images", "labels"))
    assert image.shape == labels.shape == (168, 204, 160)
    assert image.header.get_zooms() == (1, 1, 1) and (image.affine == labels.affine).all()
    assert (
        np.unique(labels.dataobj).tolist() == np.unique(load(EXAMPLES / "labels.nii.gz")).tolist()
    )


def test_a_shell_pipeline(tmp_path):
    lines = shell(EXAMPLES / "pipeline.sh", tmp_path).splitlines()
    assert sorted(json.loads(line)["shape"] for line in lines) == [[112, 136, 64], [256, 256]]


def test_a_stack_shrunk(tmp_path):
    shell(sys.executable, EXAMPLES / "shrink_stack.py", tmp_path)
    shutil.rmtree(tmp_path / "slices")
    record = succeed("info", tmp_path / "small.ome.tif")
    assert (record["shape"], record["spacing"], record["unit"]) == ([128, 128, 50], [2, 2, 2], "um")


def test_links():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_and_the_help_name_the_same_options(command):
    offered = options_in(run(command, "--help").stdout.split("Examples:")[0])
    assert offered <= options_in((ROOT / "docs" / "commands.md").read_text("utf-8"))
    for page in PAGES:
        text = page.read_text("utf-8").replace("\\\n", "")
        for line in re.findall(rf"resample {command} [^`|\n]*", text):
            assert options_in(line) <= offered, f"{page.name}: {line}"


def test_the_listed_extensions_are_those_that_are_written():
    text = (ROOT / "docs" / "batches.md").read_text("utf-8")
    table = text.split("| Format | Extension |")[1].split("\n\n")[0]
    assert sorted(re.findall("`(.*?)`", table)) == list(OUTPUT_EXTENSIONS)
