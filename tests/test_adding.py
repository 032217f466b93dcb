"""A filter is one row of `CURVES`, as the architecture page says."""

import subprocess
import sys

import numpy as np
from files import load, save
from support import random_array

# The lists of methods are made as their modules load, so the row goes in before those do.
WITH_A_NEW_ROW = """
import numpy as np
from resample_cli.core.curves import CURVES, Curve
CURVES["lanczos4"] = Curve(lambda x: np.sinc(x) * np.sinc(x / 4), 4)

import resample_cli
from resample_cli import images
from resample_cli.cli.app import invoke
shift = np.eye(4)
shift[0, 3] = 0.25
np.savetxt("shifts.txt", np.vstack([shift, shift]))
for job in (
    "resize --scale 2 1 1 --method lanczos4 -o resize.nii",
    "warp -t ras:shifts.txt --method lanczos4 -o warp.nii",
    "upfirdn --up 2 1 --filter lanczos4 -o upfirdn.nii",
):
    assert invoke([*job.split(), "a.nii", "--device", "cpu"]) == 0
row = images.read("a.nii").data[0, 0]
np.save("resize.npy", resample_cli.resize(row, scale=[2], method="lanczos4"))
along_rows = [[1, 0, 0], [0, 1, 0.25], [0, 0, 1]]
np.save("affine.npy", resample_cli.affine(row, along_rows, method="lanczos4"))
"""


def test_a_new_curve_serves_every_command_and_function(tmp_path):
    row = random_array((20,), "float64")
    save(tmp_path / "a.nii", np.tile(row, (2, 2, 1, 1)))
    subprocess.run([sys.executable, "-c", WITH_A_NEW_ROW], cwd=tmp_path, check=True)

    distances = np.arange(5, 15)[:, None] + 0.25 - np.arange(20)
    weights = np.sinc(distances) * np.sinc(distances / 4) * (np.abs(distances) < 4)
    a_quarter_past = weights @ row / weights.sum(axis=1)
    doubled = (
        load(tmp_path / "resize.nii"),
        load(tmp_path / "upfirdn.nii"),
        np.load(tmp_path / "resize.npy"),
    )
    shifted = load(tmp_path / "warp.nii"), np.load(tmp_path / "affine.npy")
    for result in (*(each[..., 1::2] for each in doubled), *shifted):
        np.testing.assert_allclose(result.reshape(-1, 20)[0, 5:15], a_quarter_past, atol=1e-9)
