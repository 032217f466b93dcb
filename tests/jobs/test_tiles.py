"""Tiny tiles give the bytes of one tile, and the budget is kept."""

import re
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from files import listing, resampled, save
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from support import random_array, run, succeed

from resample_cli.codecs import gzip_stream

JOBS = [
    "up3d --scale 2",
    "up3d --scale 1.3 0.6 2.1",
    "upfirdn --filter lanczos --up 2",
    "upfirdn --filter jinc --up 3 --down 2 --edge reflect",
    "upfirdn --filter kaiser --down 2 2 2 --edge wrap",
    "resize --scale 1.7 0.4 1.2 --method cubic",
    "resize --scale 1.6 --method spline --dtype int16",
    "resize --scale 1.4 0.7 0.9 --method label",
    "resize --like flipped.nii --method lanczos --fill 3",
    "resize --like permuted.nii",
    "resize --like rotated.nii --method cubic",
    "resize --like rotated.nii --method label",
    "resize --like rotated.nii --method spline --fill edge",
    "resize --like rotated.nii --method lanczos --nan ignore --crop 2:-1 : 1:",
    "resize --size 4 3 1 --method lanczos --nan ignore --clip input",
    "resize --scale 0.7 --method sum --orient Y,-X,Z --crop-or-pad 20 --fill edge",
    "resize --scale 0.7 1.5 1 --method max",
    "convert --orient -Z,Y,X --crop-or-pad 14 22 15 --rescale 1% 99% --dtype uint8",
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    data = np.rint(random_array((2, 11, 18, 21), "float32") * 2) * 10.1
    save(folder / "a.nii", data)
    save(folder / "a.nii.gz", data)
    tifffile.imwrite(
        folder / "a.tif",
        data.swapaxes(0, 1),
        imagej=True,
        metadata={"axes": "ZCYX", "spacing": 1, "unit": "mm"},
        resolution=(1, 1),
        compression="zlib",
        rowsperstrip=5,
    )
    for name, matrix, origin in [
        ("flipped", np.diag([-1.1, 0.8, -0.9]), (19, -2, 11)),
        ("permuted", np.eye(3)[[2, 0, 1]] * 1.2, (0, 0.3, 0)),
        ("rotated", euler2mat(0.3, 0.2, -0.1) * (1.6, 0.9, 1), (1, -2, 2)),
    ]:
        save(folder / f"{name}.nii", np.zeros((12, 13, 14), np.uint8), from_matvec(matrix, origin))
    return folder


def tile_count(*arguments):
    return int(
        re.search(r"in ([\d,]+) tile", run(*arguments, "--dry-run").stderr)[1].replace(",", "")
    )


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.tif"])
def test_tiny_tiles_give_the_same_bytes(tmp_path, monkeypatch, inputs, device, name, job):
    monkeypatch.chdir(inputs)
    command = *job.split(), name, "--device", device, "--force"
    command += "-o", tmp_path / name.removesuffix(".gz"), *["--compress=none"] * ("tif" in name)
    tiny = "--memory", "24K", "--threads", 3
    assert tile_count(*command) == 1 and tile_count(*command, *tiny) >= 4
    whole = Path(succeed(*command, "--threads", 1)["output"]).read_bytes()
    record = succeed(*command, *tiny)
    assert record["device"].startswith(device)
    assert Path(record["output"]).read_bytes() == whole
    assert listing(tmp_path) == [Path(record["output"]).name]


@given(
    shape=st.tuples(*[st.integers(1, 14)] * 3),
    size=st.tuples(*[st.integers(1, 18)] * 3),
    method=st.sampled_from(["nearest", "linear", "lanczos", "area", "label"]),
    dtype=st.sampled_from(["uint8", "int16", "float32", "int64"]),
    memory=st.integers(1024, 20_000),
    names=st.tuples(*[st.sampled_from(["a.nii", "a.nii.gz", "a.tif"])] * 2),
)
def test_any_budget(tmp_path_factory, device, shape, size, method, dtype, memory, names):
    folder = tmp_path_factory.mktemp("any")
    source = save(folder / names[0], random_array((shape[0] + 1, *shape[1:]), dtype))
    command = "resize", source, "--size", *size, "--method", method, "--device", device
    command += "-o", folder / "out" / names[1]
    assert resampled(*command, "--memory", memory).tobytes() == resampled(*command).tobytes()


@pytest.mark.parametrize(
    "job", ["resize --scale 0.9 --method lanczos", "resize --like flipped.nii"]
)
def test_a_gzipped_input_is_inflated_once(tmp_path, monkeypatch, inputs, job):
    monkeypatch.chdir(inputs)
    counts, inflate = [], gzip_stream.Inflater.readinto

    def counting(self, buffer):
        counts.append(inflate(self, buffer))
        return counts[-1]

    monkeypatch.setattr(gzip_stream.Inflater, "readinto", counting)
    succeed(*job.split(), "a.nii.gz", "--memory", "16K", "--device", "cpu", "-o", f"{tmp_path}/")
    assert sum(counts) == (inputs / "a.nii").stat().st_size


def peak_bytes(*command):
    tracemalloc.start()
    try:
        succeed(*command)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.tif"])
@pytest.mark.parametrize("shape", [(96, 512, 512), (4096, 6144)])
def test_a_volume_is_never_held_whole(tmp_path, name, shape):
    source = save(tmp_path / name, np.zeros(shape, np.uint16))
    command = "resize", source, "--method", "cubic", "--memory", "16M", "--device", "cpu"
    succeed(*command, "--size", 64, "-o", tmp_path / "warm" / name)  # imports count too
    assert peak_bytes(*command, "--scale", 1.1) < 24 << 20


def test_many_threads_deflate_noise_within_the_budget(tmp_path):
    source = save(tmp_path / "a.nii", random_array((48, 512, 512), "uint16"))
    command = "resize", source, "--memory", "64M", "--threads", 16, "--device", "cpu"
    succeed(*command, "--size", 64, "-o", tmp_path / "warm.nii.gz")
    assert peak_bytes(*command, "--scale", 2, "-o", tmp_path / "out.nii.gz") < 64 << 20


def test_a_flipped_gzip_stream_spills_only_past_the_budget(tmp_path, monkeypatch, inputs):
    spills, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **where: spills.append(1) or make(**where)
    )
    command = "resize", inputs / "a.nii.gz", "--like", inputs / "flipped.nii", "-o", f"{tmp_path}/"
    succeed(*command)
    assert not spills
    succeed(*command, "--memory", "16K", "--force")
    assert spills == [1]
