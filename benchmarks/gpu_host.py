"""Whole commands on a machine with a GPU and many cores.

    python benchmarks/gpu_host.py FOLDER [devices] [series] [stages] [threads]

Times are medians of three runs, or of as many as the variable RUNS says.
FOLDER needs 20 GB, and the machine 32 GB of memory.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import phantoms
from processes import MIB, Command, header, measure, remove, resample, row

from resample_cli.backends.choice import open_backend, usable_cores
from resample_cli.codecs.parallel import Resources
from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.formats.base import Reader, ReadOptions, WriteOptions, ignore
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.table import extension_of, open_image, output_format

LARGE, CT, SMALL = (1024, 1024, 1024), (200, 512, 512), (60, 96, 96)
SMALL_FILES = 640
_SLAB_BYTES = 32 * MIB
_RUNS = int(os.environ.get("RUNS", 3))

# Inputs are 512x512x200 (ct, organs) or 1024^3 (large), all int16 but the uint8 labels.
DEVICE_JOBS = [
    "resize ct.nii.gz --spacing 1 --method cubic -o out.nii.gz",
    "resize organs.nii.gz --spacing 0.35 --method label -o out.nii.gz",
    "resize large.nii --scale 0.8 --method spline -o out.nii",
    "upfirdn large.nii --filter jinc --down 2 -o out.nii",
    "resize ct.nii --like turned.nii.gz -o out.nii",
    "resize ct.nii --like turned.nii.gz --method cubic -o out.nii",
    "resize small --scale 0.9 --method spline -o out/",
]
STAGE_JOBS = [
    "up3d large.nii --scale 2 2 1 -o out.nii",
    "resize large.nii --scale 2 2 1 --method cubic -o out.nii.gz",
    "resize large.nii.gz --scale 1.25 --method spline -o out.nii",
]
THREAD_JOBS = [
    "resize ct.nii --scale 2 2 4 --method lanczos -o out.nii.gz",
    "resize ct.nii --like turned.nii.gz --method cubic -o out.nii",
    "up3d small --scale 2 -o out/",
]


def make_inputs(folder: Path) -> None:
    if (folder / "turned.nii.gz").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        drawings = [
            pool.submit(phantoms.scan, folder / "large.nii", LARGE, "int16", (0.35, 0.35, 0.5)),
            pool.submit(phantoms.scan, folder / "ct.nii", CT, "int16", (0.7, 0.7, 2.5)),
            pool.submit(phantoms.organs, folder / "organs.nii.gz", CT, (0.7, 0.7, 2.5), 100),
        ]
        drawings += [
            pool.submit(phantoms.scan, folder / f"small/{n}.nii.gz", SMALL, "int16", seed=n)
            for n in range(SMALL_FILES)
        ]
        large, ct, *_ = (drawing.result() for drawing in drawings)
    for source in (large, ct):
        measure(resample("up3d", source, "--scale", 1, "--force", "-o", f"{source}.gz"))
    linear = nib.eulerangles.euler2mat(0.2, 0.1, 0.05) * 0.5
    affine = nib.affines.from_matvec(linear, (180, 180, 256) - linear @ (320, 320, 320))
    nib.save(nib.Nifti1Image(np.zeros((640,) * 3, np.uint8), affine), folder / "turned.nii.gz")


def command_for(job: str, folder: Path, *options: object) -> tuple[Command, Path]:
    names = ".nii", "small", "out"
    words = [f"{folder}/{w}" if any(name in w for name in names) else w for w in job.split()]
    return resample(*words, *options), Path(words[-1])


def timed(job: str, folder: Path, *options: object) -> tuple[float, dict]:
    """The seconds that the process took, and its first record."""
    runs = [timed_once(job, folder, *options) for _ in range(_RUNS)]
    return sorted(runs, key=lambda run: run[0])[_RUNS // 2]


def timed_once(job: str, folder: Path, *options: object) -> tuple[float, dict]:
    command, out = command_for(job, folder, *options, "--json")
    remove(out)
    start = time.perf_counter()
    report = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(report.stdout.splitlines()[0])


def side_by_side(jobs: list[str], folder: Path, at_once: int, *options: object) -> float:
    """The seconds that all took, each with an output of its own."""
    runs = [
        command_for(job.replace("-o out", f"-o out{number}"), folder, *options)
        for number, job in enumerate(jobs)
    ]
    run = partial(subprocess.run, capture_output=True, check=True)
    start = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, (list(map(str, command)) for command, _ in runs)))
    taken = time.perf_counter() - start
    for _, out in runs:
        remove(out)
    return taken


def devices(folder: Path) -> None:
    # Compiles the kernels, which CuPy then keeps on disk, as it does for a user.
    side_by_side(DEVICE_JOBS, folder, 4, "--device", "cuda")
    header("Job", "Threads", "CPU s", "GPU s", "auto takes", "auto s", "Over the better")
    for job in DEVICE_JOBS:
        for threads in (usable_cores(), 2):
            (cpu, _), (gpu, _), (auto, record) = (
                timed(job, folder, "--threads", threads, "--device", name)
                for name in ("cpu", "cuda", "auto")
            )
            times = f"{cpu:.2f}", f"{gpu:.2f}", record["device"], f"{auto:.2f}"
            row([f"`{job}`", threads, *times, f"{auto / min(cpu, gpu) - 1:+.0%}"])


def series(folder: Path) -> None:
    """A long series through a field and a matrix for each volume, on four cores."""
    (field, matrix), (source, like, motion) = (
        phantoms.registration(folder),
        phantoms.series(folder, 1000),
    )
    out, chain = folder / "out.nii", ("-t", field, "-t", matrix, "-t", motion)
    warp = resample(
        "warp", source, "--like", like, *chain, "--method", "spline", "-o", out, "--json"
    )
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:4]))
    header("1,000 volumes by spline, with --device", "Seconds", "Runs on")
    for device in ("cuda", "cpu", "cuda", "auto"):  # The first run compiles the kernels.
        remove(out)
        start = time.perf_counter()
        command = ["taskset", "-c", cores, *map(str, warp), "--device", device]
        record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        row([device, f"{time.perf_counter() - start:.2f}", record["device"]])
    remove(out)


def slabs_of(path: Path, resources: Resources) -> Iterator[tuple[Box, np.ndarray]]:
    """All in one buffer."""
    with closing(open_reader(path)) as reader:
        image = reader.image
        block = boxes.contiguous_block(image.shape, _SLAB_BYTES // image.dtype.itemsize)
        buffer = np.empty(block, image.dtype)
        for box in boxes.cut(boxes.whole(image.shape), block):
            slab = np.ndarray(boxes.shape_of(box), image.dtype, buffer)
            reader.read(box, slab, resources)
            yield box, slab


def open_reader(path: Path) -> Reader:
    return open_image(str(path), ReadOptions(), ignore)


def file_stages(source: Path, output: Path, pool: Executor) -> Callable[[], tuple[float, float]]:
    """A timer of reading the input alone, and of writing the finished output's voxels alone."""
    with closing(open_reader(output)) as reader:
        grid = OutputGrid.of_source(reader.image.size_xyz, np.eye(4))
        options = WriteOptions(extension_of(output))
        plan = output_format(output).load().plan_output(reader.image, [grid], options, ignore)
    resources = Resources(pool, usable_cores(), 128 * MIB)
    slabs = [(box, slab.copy()) for box, slab in slabs_of(output, resources)]

    def read() -> None:
        for _ in slabs_of(source, resources):
            pass

    def write() -> None:
        with closing(plan.writer(output, 0, resources)) as writer:
            for box, slab in slabs:
                writer.write(box, slab)
            writer.finish()

    return lambda: (timeit.timeit(read, number=1), timeit.timeit(write, output.unlink, number=1))


def stage_seconds(job: str, folder: Path) -> list[float]:
    """Reading alone, writing alone, the job and its process: in turns, as hosts drift."""
    source, out = folder / job.split()[1], folder / job.split()[-1]
    timed_once(job, folder, "--device", "cuda")  # also compiles the kernels
    turns = []
    with ThreadPoolExecutor(usable_cores()) as pool:
        alone = file_stages(source, out, pool)
        for _ in range(_RUNS):
            whole, record = timed_once(job, folder, "--device", "cuda")
            turns.append((*alone(), record["seconds"], whole))
    remove(out)
    return [statistics.median(column) for column in zip(*turns, strict=True)]


def stages(folder: Path) -> None:
    """`seconds` in the JSON leaves out the start of Python and of the GPU."""
    import cupy

    pinned = open_backend("cuda", 1).host_buffer(_SLAB_BYTES)
    on_gpu = cupy.asarray(pinned)
    start = time.perf_counter()
    for _ in range(100):
        on_gpu.get(out=pinned)
    print(f"\nPinned copies: {100 * _SLAB_BYTES / (time.perf_counter() - start) / 1e9:.0f} GB/s")
    header("Job", "Read alone s", "Write alone s", "Job s", "Share", "Process s", "Share")
    for job in STAGE_JOBS:
        *alone, own, whole = stage_seconds(job, folder)
        shares = [(f"{taken:.2f}", f"{max(alone) / taken:.0%}") for taken in (own, whole)]
        row([f"`{job}`", *(f"{stage:.2f}" for stage in alone), *shares[0], *shares[1]])


def threads(folder: Path) -> None:
    """The host's limit is a job's share of the time when each core runs a copy of its own."""
    counts = [count for count in (1, 2, 4, 8, 16) if count <= usable_cores()]
    header("Seconds on the CPU, by threads", *map(str, counts), "The host's limit")
    for job in THREAD_JOBS:
        times = [timed(job, folder, "--device", "cpu", "--threads", n)[0] for n in counts]
        most = counts[-1]
        limit = side_by_side([job] * most, folder, most, "--device", "cpu", "--threads", 1) / most
        row([f"`{job}`", *(f"{taken:.2f}" for taken in (*times, limit))])


if __name__ == "__main__":
    if sys.argv[2:] != ["series"]:
        make_inputs(Path(sys.argv[1]))
    parts = {part.__name__: part for part in (devices, series, stages, threads)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
