"""Peak memory and time on large files with --memory 128M, and on a tenth of the data.

    python benchmarks/memory.py FOLDER

FOLDER needs 16 GB. The peer loads the same 2 GB stack whole.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import phantoms
import psutil
import tifffile
from processes import MIB, header, measure, peer, remove, repeated, resample, row, size_mib

RESIZE = "resize", "--scale", 0.8, "--method", "cubic"

# The name, the shape, the shape with a tenth of the data, the type and the job.
CASES = [
    ("stack.tif", (1000, 1024, 1024), (100, 1024, 1024), "uint16", RESIZE),
    ("plane.tif", (1, 24576, 24576), (1, 7772, 7772), "uint16", RESIZE),
    ("series.nii.gz", (500, 72, 128, 128), (50, 72, 128, 128), "int16", RESIZE),
    ("bytes.tif", (600, 1024, 1024), (60, 1024, 1024), "uint8", ("up3d", "--scale", 2)),
]


def check_doubled(source: Path, output: Path) -> None:
    """The last planes lie past 2^32 voxels."""
    for plane in (0, 550, 599):
        expected = tifffile.imread(source, key=plane).repeat(2, 0).repeat(2, 1)
        assert np.array_equal(tifffile.imread(output, key=2 * plane + 1), expected)


def batch_peak_mib(folder: Path) -> float:
    """A batch has child processes, so this samples their sum, with shared pages counted once."""
    for number in range(200):
        phantoms.scan(folder / f"small/{number}.nii.gz", (60, 96, 96), "int16", seed=number)
    out, peak = folder / "out-small", 0
    command = resample("up3d", folder / "small", "--scale", 2, "--memory", "128M", "-o", f"{out}/")
    process = psutil.Popen([*map(str, command), "--quiet"], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children()
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.005)
    assert process.returncode == 0
    remove(out)
    return peak / MIB


def main(folder: Path) -> None:
    header("Input", "Job", "Output MiB", "Peak MiB", "Seconds", "A tenth: peak MiB", "Seconds")
    for name, *shapes, dtype, job in CASES:
        out, cells = folder / f"out-{name}", []
        for label, shape in zip(("large", "tenth"), shapes, strict=True):
            source = phantoms.scan(folder / f"{label}-{name}", shape, dtype)
            command = resample(*job, source, "--memory", "128M", "--device", "cpu", "-o", out)
            cost = repeated(command, out, 3)
            if label == "large":
                cells.append(f"{size_mib(out):.0f}")
                if job[0] == "up3d":
                    check_doubled(source, out)
            cells += [f"{cost.peak_mib:.0f}", f"{cost.seconds:.2f}"]
        remove(out)
        size = "x".join(map(str, shapes[0][::-1]))
        row([f"{name}, {size} {dtype}", " ".join(map(str, job)), *cells])

    peak = f"{batch_peak_mib(folder):.0f}"
    row(["200 files, 96x96x60 int16", "up3d --scale 2", "", peak, "", "", ""])

    out = folder / "out-peer.tif"
    command = peer("simpleitk", folder / "large-stack.tif", out, "sitkLinear", 819, 819, 800)
    cost = measure(command, out)
    cells = [f"{size_mib(out):.0f}", f"{cost.peak_mib:.0f}", f"{cost.seconds:.2f}"]
    row(["stack.tif", "SimpleITK, linear", *cells, "", ""])
    remove(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
