"""Shrink a folder of slices that is larger than the memory budget.

Usage: python shrink_stack.py OUT_FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile

out = Path(sys.argv[1])

# Stands in for a microscope's output: 200 MiB of slices that say nothing of their voxel size.
slices = out / "slices"
slices.mkdir(parents=True, exist_ok=True)
cells = np.tile(tifffile.imread(Path(__file__).with_name("img.tif")), (8, 8))
for z in range(100):
    tifffile.imwrite(slices / f"z{z}.tif", np.roll(cells, z, axis=1))

source = [slices, "--stack", "--input-spacing", "0.25um", "0.25um", "1um"]
grid = ["--spacing", "2um", "--method", "area"]
output = ["-o", out / "small.ome.tif", "--force", "--memory", "32M"]
subprocess.run(["resample", "resize", *source, *grid, *output], check=True)
