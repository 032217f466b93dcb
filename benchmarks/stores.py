"""OME-Zarr: a 4 GB volume beside other libraries, on Dask workers, and the plan for 10 TB.

python benchmarks/stores.py FOLDER [peers] [workers] [tasks] [plan]
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import phantoms
import zarr
from processes import header, measure, peer, remove, repeated, resample, row, size_mib

from resample_cli.jobs.cluster.connection import connected
from resample_cli.jobs.cluster.dispatch import Dispatcher

SHAPE, SIZE, LEVELS = (512, 2048, 2048), (1229, 1229, 307), 5
LINEAR = "resize", "--size", *SIZE, "--no-antialias"  # as the peers have no antialiasing


def volume(folder: Path) -> Path:
    store = folder / "volume.ome.zarr"
    if not store.exists():
        stack = phantoms.scan(folder / "volume.tif", SHAPE, "uint16")
        options = "--levels", 1, "--input-spacing", "1um", "--compress", "zstd"
        measure(resample("pyramid", stack, *options, "-o", store))
        stack.unlink()
    return store


def middle(store: Path, level: int) -> np.ndarray:
    path = "0"
    if (group := store / "zarr.json").exists():  # dask-image writes a bare array
        (multiscale,) = json.loads(group.read_text())["attributes"]["ome"]["multiscales"]
        path = multiscale["datasets"][level]["path"]
    array = zarr.open_array(store / path, mode="r")
    return array[array.shape[0] // 2].astype(np.float32)


def peers(folder: Path) -> None:
    source, out = volume(folder), folder / "out.ome.zarr"
    ours = source, "--device", "cpu", "-o", out
    zstd = "--compress", "zstd"  # which is what the peers write
    races = {
        "pyramid": {
            "resample": resample("pyramid", "--levels", LEVELS, *ours),
            "resample, zstd": resample("pyramid", "--levels", LEVELS, *ours, *zstd),
            "ngff-zarr, Dask block mean": peer(
                "ngff_pyramid", source, out, "dask_bin_shrink", LEVELS
            ),
            "ngff-zarr, ITK block mean": peer(
                "ngff_pyramid", source, out, "itkwasm_bin_shrink", LEVELS
            ),
            "dask-image Gaussian, by ngff-zarr": peer(
                "ngff_pyramid", source, out, "dask_image_gaussian", LEVELS
            ),
        },
        "resize": {
            "resample": resample(*LINEAR, *ours),
            "resample, zstd": resample(*LINEAR, *ours, *zstd),
            "ngff-zarr": peer("ngff_resize", source, out, *SIZE),
            "dask-image": peer("dask_image_resize", source, out, *SIZE),
        },
    }
    header("Job", "Tool", "Seconds", "Times ours", "Peak MiB", "Output MiB", "RMS difference")
    for job, commands in races.items():
        for tool, command in commands.items():
            cost = repeated(command, out, 3 if tool.startswith("resample") else 1)
            plane = middle(out, 1 if job == "pyramid" else 0)
            if tool == "resample":
                our_cost, our_plane = cost, plane
            apart = np.sqrt(np.square(plane - our_plane).mean()) / our_plane.std()
            times = f"{cost.seconds:.1f}", f"{cost.seconds / our_cost.seconds:.1f}"
            row([job, tool, *times, f"{cost.peak_mib:.0f}", f"{size_mib(out):.0f}", f"{apart:.2%}"])
    remove(out)


def workers(folder: Path) -> None:
    """The job's own seconds leave out the start of the workers."""
    source, out = volume(folder), folder / "out.ome.zarr"
    counts = (1, 2, 4, 8)
    header("Job", *(f"{count} workers" for count in counts), "No cluster, 8 threads")
    for name, job in {"pyramid": ["pyramid"], "resize": LINEAR}.items():
        cells = []
        for options in [
            *(("--cluster", "local", "--threads", n) for n in counts),
            ("--threads", 8),
        ]:
            remove(out)
            command = resample(*job, source, *options, "--device", "cpu", "-o", out, "--json")
            report = subprocess.run(list(map(str, command)), capture_output=True, check=True)
            cells.append(f"{json.loads(report.stdout)['seconds']:.1f} s")
        row([name, *cells])
    remove(out)


def tasks(folder: Path, count: int = 3000) -> None:
    """Tasks that do nothing show how many shards the client and the scheduler can hand out."""
    with connected("local", 1) as client:
        start = time.perf_counter()
        done = sum(1 for _ in Dispatcher(client).completed(abs, range(count)))
        print(f"\nEmpty tasks a second: {done / (time.perf_counter() - start):.0f}")


def plan(folder: Path) -> None:
    """A store with no chunks on disk reads as zeros, and plans like any other."""
    store = folder / "huge.ome.zarr"
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [30, 8, 8]}]}
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    group = zarr.create_group(store, attributes={"ome": ome}, overwrite=True)
    shape = (5_000, 25_000, 40_000)
    group.create_array(
        "0", shape=shape, chunks=(64,) * 3, dtype="uint16", dimension_names=list("zyx")
    )
    header("--dry-run on 10 TB", "Seconds", "Peak MiB")
    for job in ("pyramid", "resize --spacing 20nm --method lanczos"):
        cost = repeated(resample(*job.split(), store, "--dry-run"), None, 3)
        row([job, f"{cost.seconds:.2f}", f"{cost.peak_mib:.0f}"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, workers, tasks, plan)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
