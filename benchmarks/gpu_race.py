"""Race an earlier release's CPU path from file to file, on a machine with a GPU and 16 cores.

    python benchmarks/gpu_race.py FOLDER EARLIER [large] [small]

EARLIER is that release's `resample` command. Times are medians of three runs in turn, or of as many
as the variable RUNS says. FOLDER needs 15 GB.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import phantoms
from processes import Command, header, remove, resample, row, size_mib

_RUNS = int(os.environ.get("RUNS", 3))
_CTS, _FEW, _MANY = 32, 100, 500
_JOBS = [
    ("resize stack.tif --scale 1 1 3 --method cubic --compress deflate -o out.tif", (4, 16)),
    ("resize cts --spacing 1 --method spline -o out/", (4, 16)),
    ("resize large.nii.gz --scale 0.5 --method lanczos -o out.nii.gz", (16,)),
]


class Run(NamedTuple):
    seconds: float
    busy_cores: float
    device: str
    mib: float


def make_inputs(folder: Path) -> None:
    ct = (200, 512, 512), "int16", (0.7, 0.7, 2.5)
    # Each has a shape of its own, so that no kernel can serve two. One axis's table still may.
    shapes = [(56 + number % 8, 92 + number // 8 % 8, 92 + number // 64) for number in range(_MANY)]
    scans = [
        ("large.nii.gz", (1024,) * 3, "int16"),
        ("stack.tif", (256, 2048, 2048), "uint16"),
        *((f"cts/{number}.nii.gz", *ct, number) for number in range(4)),
        *((f"many/{n}.nii.gz", shape, "int16", (1, 1, 1), n) for n, shape in enumerate(shapes)),
    ]
    with ProcessPoolExecutor() as pool:
        for drawing in [pool.submit(phantoms.scan, folder / name, *rest) for name, *rest in scans]:
            drawing.result()
    for number in range(4, _CTS):
        shutil.copy(folder / f"cts/{number % 4}.nii.gz", folder / f"cts/{number}.nii.gz")
    (folder / "few").mkdir(exist_ok=True)
    for number in range(0, _MANY, _MANY // _FEW):
        shutil.copy(folder / f"many/{number}.nii.gz", folder / "few")


def run(command: Command, job: str, cores: int, folder: Path) -> Run:
    output = folder / job.split()[-1]
    remove(output)
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    words = ["taskset", "-c", allowed, *map(str, command), *job.split(), "--json"]
    busy, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    report = subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout
    seconds = time.perf_counter() - start
    busy = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - busy
    return Run(
        seconds, busy / seconds, json.loads(report.splitlines()[0])["device"], size_mib(output)
    )


def in_turns(entries: list[tuple[Command, str]], cores: int, folder: Path) -> list[Run]:
    turns = [[run(*entry, cores, folder) for entry in entries] for _ in range(_RUNS)]
    return [statistics.median_low(runs) for runs in zip(*turns, strict=True)]


def on(device: str, job: str) -> str:
    return job.replace(" -o ", f" --device {device} -o ")


def large(folder: Path, earlier: Command) -> None:
    header("Job", "Cores", "Earlier s", "auto s", "Takes", "Lead", "Busy cores", "Size")
    for job, counts in _JOBS:
        run(resample(), job, max(counts), folder)  # This compiles the kernels.
        for cores in counts:
            old, new = in_turns([(earlier, on("cpu", job)), (resample(), job)], cores, folder)
            times = f"{old.seconds:.2f}", f"{new.seconds:.2f}", new.device
            busy = f"{old.busy_cores:.1f}, {new.busy_cores:.1f}"
            lead, size = f"{old.seconds / new.seconds:.2f}x", f"{new.mib / old.mib:.2f}x"
            row([f"`{job}`", cores, *times, lead, busy, size])


def small(folder: Path, earlier: Command) -> None:
    """The difference between a long batch and a short one leaves out the start."""
    header("Cores", "One more small file: CPU ms", "GPU ms")
    jobs = [f"resize {name} --scale 0.9 --method spline -o out/" for name in ("few", "many")]
    run(resample(), on("cuda", jobs[1]), 16, folder)
    for cores in (4, 16):
        entries = [(resample(), on(device, job)) for device in ("cpu", "cuda") for job in jobs]
        times = [each.seconds for each in in_turns(entries, cores, folder)]
        gaps = (1000 * (times[at + 1] - times[at]) / (_MANY - _FEW) for at in (0, 2))
        row([cores, *(f"{gap:.1f}" for gap in gaps)])


if __name__ == "__main__":
    TABLES = {table.__name__: table for table in (large, small)}
    make_inputs(Path(sys.argv[1]))
    for table in sys.argv[3:] or TABLES:
        TABLES[table](Path(sys.argv[1]), [sys.argv[2]])
