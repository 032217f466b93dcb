"""Small files for tests of commands, written and read by outside libraries. Arrays are ...ZYX."""

import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import tifffile
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from support import succeed

COMMAND = [sys.executable, "-m", "resample_cli"]
OBLIQUE = from_matvec(euler2mat(0.3, -0.2, 0.5) * (-0.7, 0.9, 2.5), (10.1, -20.2, 30.3))


def save(path, data, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, data, photometric="minisblack")
    else:
        nib.save(nifti(data, affine), path)
    return path


def nifti(data, affine=None):
    return nib.Nifti1Image(data.T, np.eye(4) if affine is None else affine, dtype=data.dtype)


def load(path):
    """As stored, before any scaling."""
    if Path(path).suffix == ".tif":
        return tifffile.imread(path)
    return np.array(nib.load(path).dataobj.get_unscaled()).T


def levels(path):
    import zarr

    group = zarr.open_group(path, mode="r")
    return [group[level["path"]][...] for level in group.attrs["ome"]["multiscales"][0]["datasets"]]


def resampled(*arguments):
    """The voxels that a command writes."""
    return load(succeed(*arguments, "--force")["output"])


def listing(folder):
    """All that a folder holds, hidden or not, at any depth."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def start(*arguments, **options):
    """The command as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def wait_until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)
