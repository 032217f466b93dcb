"""Which back end runs, and what a job imports."""

import gzip
import math
import os
import re
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from files import listing, save, start
from support import backend_for, run, succeed

from resample_cli.backends import choice


def imports_of(source):
    process = start("resize", source, "--scale", 2, env=os.environ | {"PYTHONVERBOSE": "1"})
    imported = set(re.findall(r"^import '([\w.]+)'", process.communicate()[1], re.MULTILINE))
    assert process.returncode == 0 and "numpy" in imported
    return imported


@pytest.mark.parametrize(("name", "other"), [("a.nii.gz", "tifffile"), ("a.tif", "nibabel")])
def test_a_small_job_imports_nothing_heavy(tmp_path, name, other):
    source = save(tmp_path / name, np.ones((8, 8, 8), np.uint8))
    heavy = {"cupy", "torch", "zarr", "distributed", "matplotlib", "rich.progress", other}
    assert imports_of(source) & heavy == set()


def test_reading_a_store_does_not_import_cupy(tmp_path):
    pytest.importorskip("cupy")
    store = succeed("pyramid", save(tmp_path / "a.nii", np.ones((8, 8, 8), np.uint8)))["output"]
    assert imports_of(store) & {"zarr", "cupy"} == {"zarr"}


HIDES_AND_IMPORTS = """
import sys
from resample_cli.cli.imports import hide_unwanted_packages

hide_unwanted_packages()
import {0}
assert "scipy" not in sys.modules
import scipy.ndimage, nibabel, numpy
assert nibabel.load and numpy.add.reduce.__doc__
"""


@pytest.mark.parametrize("library", ["cupy", "nibabel"])
def test_a_package_is_hidden_only_for_the_length_of_one_import(library):
    pytest.importorskip(library)
    code = HIDES_AND_IMPORTS.format(library)
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_cuda_without_a_gpu_is_an_error_and_no_fallback(tmp_path):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    process = start("up3d", source, "--scale", 2, "--device", "cuda", env=hidden)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (1, "") and re.search("driver|CuPy", stderr)
    assert listing(tmp_path) == ["a.nii"]


def test_devices_lists_what_device_accepts(tmp_path, device):
    names = [record["device"] for record in run("devices", "--json").records]
    name = next(name for name in names if name.startswith(device))
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2)))
    assert succeed("up3d", source, "--scale", 2, "--device", name)["device"] == name


@pytest.fixture
def asked(monkeypatch):
    """Gains an item when a GPU is asked for."""
    asked = []
    monkeypatch.setattr(choice, "has_cupy", lambda: True)
    monkeypatch.setattr(choice, "gpu_or_cpu", lambda n: asked.append(n) or backend_for("cpu"))
    return asked


@pytest.mark.parametrize(
    ("job", "takes_gpu"),
    [
        ("up3d --scale 2", False),
        ("up3d --scale 60", False),  # large, but bound by the disk
        ("upfirdn --filter jinc --up 2", False),
        ("upfirdn --filter jinc --up 100 --down 99 --pad 100000", True),
    ],
)
def test_auto_weighs_the_work_against_the_start_up(tmp_path, asked, job, takes_gpu):
    source = save(tmp_path / "a.nii", np.ones((200, 32, 32), np.uint8))
    succeed(*job.split(), source, "--threads", 2, "--dry-run")
    assert bool(asked) == takes_gpu


def save_sparse(path, shape, affine):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(np.int16)
    header.set_sform(affine, 1)
    with path.open("wb") as file:
        header.write_to(file)
        file.truncate(352 + 2 * math.prod(shape))


@pytest.mark.parametrize(
    ("job", "takes_gpu"),
    [
        ("resize ct.nii --like turned.nii --threads 16", False),
        ("resize ct.nii --like turned.nii --threads 2", True),
        ("resize ct.nii --like turned.nii --method cubic --threads 16", True),
        ("resize large.nii --scale 0.8 --method spline --threads 16", False),
        ("resize large.nii --scale 0.8 --method spline --threads 2", True),
        ("upfirdn large.nii --filter jinc --down 2 --threads 2", False),
    ],
)
def test_auto_takes_the_measured_winner(tmp_path, monkeypatch, asked, job, takes_gpu):
    """The jobs of docs/performance.md that lie nearest the break-even."""
    monkeypatch.setattr(choice, "usable_cores", lambda: 16)
    monkeypatch.chdir(tmp_path)
    turned = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2, 0.1, 0.05) / 2)
    save_sparse(tmp_path / "turned.nii", (640, 640, 640), turned)
    save_sparse(tmp_path / "ct.nii", (512, 512, 200), np.diag([0.7, 0.7, 2.5, 1]))
    save_sparse(tmp_path / "large.nii", (1024, 1024, 1024), np.eye(4))
    succeed(*job.split(), "--dry-run")
    assert bool(asked) == takes_gpu


@pytest.mark.parametrize(("cores", "takes_gpu"), [(4, True), (16, False)])
def test_auto_keeps_a_batch_of_cts_on_many_cores(tmp_path, monkeypatch, asked, cores, takes_gpu):
    monkeypatch.setattr(choice, "usable_cores", lambda: cores)
    save_sparse(plain := tmp_path / "ct.nii", (512, 512, 200), np.diag([0.7, 0.7, 2.5, 1]))
    packed = gzip.compress(plain.read_bytes(), 1)
    (folder := tmp_path / "cts").mkdir()
    for number in range(32):
        (folder / f"{number}.nii.gz").write_bytes(packed)
    job = "--spacing", 1, "--method", "spline", "--threads", cores, "--dry-run"
    assert run("resize", folder, *job).code == 0 and bool(asked) == takes_gpu


def test_auto_keeps_many_small_files_on_the_cpu(tmp_path, asked):
    first = save(tmp_path / "0.nii.gz", np.ones((60, 96, 96), np.int16))
    for number in range(1, 640):
        (tmp_path / f"{number}.nii.gz").write_bytes(first.read_bytes())
    job = "--scale 0.9 --method spline --threads 2 --dry-run"
    assert run("resize", tmp_path, *job.split()).code == 0 and not asked
