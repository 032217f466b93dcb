"""Peak memory and time on large files, and on the jobs whose cost might not follow their size.

    python benchmarks/memory.py FOLDER [large] [hard] [sweep]

FOLDER needs 16 GB. The peer loads the same 2 GB stack whole.
"""

import itertools
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import phantoms
import psutil
import tifffile
from processes import MIB, Cost, header, measure, peer, remove, repeated, resample, row, size_mib

RESIZE = "resize", "--scale", 0.8, "--method", "cubic"

# The name, the shape, the shape with a tenth of the data, the type and the job.
CASES = [
    ("stack.tif", (1000, 1024, 1024), (100, 1024, 1024), "uint16", RESIZE),
    ("plane.tif", (1, 24576, 24576), (1, 7772, 7772), "uint16", RESIZE),
    ("series.nii.gz", (500, 72, 128, 128), (50, 72, 128, 128), "int16", RESIZE),
    ("bytes.tif", (600, 1024, 1024), (60, 1024, 1024), "uint8", ("up3d", "--scale", 2)),
]

# The name, the shape and the job. Jobs that are to be compared stand next to each other.
STACK, CUBE = ("large-stack.tif", (1000, 1024, 1024)), ("cube.nii", (600, 600, 600))
HARD_CASES = [
    (*STACK, "convert --memory 128M"),
    (*STACK, "convert --orient X,Z,Y --memory 128M"),
    (*STACK, "convert --orient Z,Y,X --memory 128M"),
    (*STACK, "convert --orient Y,-X,Z --memory 128M"),
    (*STACK, "convert --crop 400:528 400:528 400:528 --memory 128M"),
    (*STACK, "resize --scale 1/4 --method area --memory 128M"),
    ("tomogram.mrc", STACK[1], "resize --scale 1/4 --method area --memory 128M"),
    (*STACK, "resize --scale 1/25 --method spline --memory 1G"),
    (*STACK, "resize --scale 1/100 --method lanczos --memory 1G"),
    (*CUBE, "resize --scale 1/20 --method lanczos --memory 1G"),
    (*CUBE, "resize --scale 1/20 --method lanczos --memory 64M"),
    ("strip.tif", (1, 100, 200_000), "resize --scale 2 --method spline --memory 64M"),
    ("line.tif", (1, 1, 4_000_000), "resize --scale 2 --method spline --memory 64M"),
]
SWEPT_METHODS = ("nearest", "linear", "lanczos", "spline", "area", "max", "label")
SWEPT_SCALES, SWEPT_BUDGETS = ("0.7", "1/3", "1/7", "1/20", "1/100", "1/600"), ("1G", "16M")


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


def large_files(folder: Path) -> None:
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


def cost_of(source: Path, job: str, out: Path, runs: int = 3) -> Cost:
    cost = repeated(resample(*job.split(), source, "--device", "cpu", "-o", out), out, runs)
    remove(out)
    return cost


def hard_jobs(folder: Path) -> None:
    header("Input", "Job", "Peak MiB", "Seconds")
    for name, shape, job in HARD_CASES:
        source = phantoms.scan(folder / name, shape, "uint16")
        axes = " --axes ZYX" if name == STACK[0] else ""
        cost = cost_of(source, job + axes, folder / f"out-{name}")
        size = "x".join(map(str, shape[::-1]))
        row([f"{name}, {size}", job, f"{cost.peak_mib:.0f}", f"{cost.seconds:.2f}"])

    whole = phantoms.scan(folder / "thin.tif", (1000, 512, 512), "uint16")
    slices = folder / "slices"
    slices.mkdir(exist_ok=True)
    for number, plane in enumerate(tifffile.memmap(whole)):
        tifffile.imwrite(slices / f"{number}.tif", plane)
    for source, job in ((whole, "pyramid --axes ZYX"), (slices, "pyramid --stack")):
        cost = cost_of(source, job, folder / "out.ome.zarr")
        row(["512x512x1000", job, f"{cost.peak_mib:.0f}", f"{cost.seconds:.2f}"])


def sweep(folder: Path) -> None:
    """A cliff shows as a cell that is far above its neighbours."""
    sources = (folder / CUBE[0], folder / f"{CUBE[0]}.gz")
    header("Input", "Method", "Memory", *(f"{scale}: seconds, MiB" for scale in SWEPT_SCALES))
    for path, method, budget in itertools.product(sources, SWEPT_METHODS, SWEPT_BUDGETS):
        source = phantoms.scan(path, CUBE[1], "uint16")
        if method == "label":
            source = phantoms.organs(path.with_name(f"labels-{path.name}"), CUBE[1], (1, 1, 1), 100)
        jobs = (f"resize --scale {s} --method {method} --memory {budget}" for s in SWEPT_SCALES)
        costs = (cost_of(source, job, folder / "out.nii", runs=1) for job in jobs)
        row([source.name, method, budget, *(f"{c.seconds:.1f}, {c.peak_mib:.0f}" for c in costs)])


if __name__ == "__main__":
    TABLES = {"large": large_files, "hard": hard_jobs, "sweep": sweep}
    for table in sys.argv[2:] or TABLES:
        TABLES[table](Path(sys.argv[1]))
