"""Bad files of every format in one batch, in a process with little memory."""

import gzip
import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import tifffile
from formats.nifti_support import save

CAPPED = """
import os, resource, runpy
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each of its threads reserves memory
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
runpy.run_module("resample_cli", run_name="__main__")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_bad_files_are_refused_and_the_rest_is_done(tmp_path):
    good = save(tmp_path / "whole.nii").read_bytes()
    header = nib.Nifti1Header(good[:348])
    header.set_data_shape((3000, 3000, 3000))
    (tmp_path / "claims.nii").write_bytes(header.binaryblock + good[348:])
    (tmp_path / "crc.nii.gz").write_bytes(gzip.compress(good)[:-8] + bytes(8))
    (tmp_path / "empty.tif").touch()
    (tmp_path / "nifti.tif").write_bytes(good)
    tifffile.imwrite(tmp_path / "claims.tif", np.zeros((8, 8), "uint8"), metadata=None)
    with tifffile.TiffFile(tmp_path / "claims.tif", mode="r+") as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[name].overwrite(200_000)
    options = ["--scale", "2", "-o", "out/", "--json", "--device", "cpu", "--threads", "2"]
    command = [sys.executable, "-c", CAPPED, "up3d", ".", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = {r["input"]: r["error"] for r in map(json.loads, done.stdout.splitlines())}
    assert (done.returncode, errors.pop("whole.nii")) == (1, None)
    causes = {"claims.nii": "header claims", "claims.tif": "header claims", "crc.nii.gz": "CRC"}
    causes |= {"empty.tif": "is empty", "nifti.tif": "start as a TIFF"}
    for name, cause in causes.items():
        assert cause in errors[name]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["whole.nii"]
