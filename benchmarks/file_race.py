"""Race whole processes from file to file, after checking that they did the same job.

    python benchmarks/file_race.py FOLDER [JOB...]

Needs the extra `benchmark`, and `mrgrid` (MRtrix3) and `vips` (libvips) on the PATH.
"""

import argparse
import subprocess
import sys
import zlib
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import phantoms
import SimpleITK as sitk
import tifffile
from processes import Command, Cost, header, measure, peer, remove, resample, row, size_mib, typical

# The binary itself, without the Python script that the package puts in front of it.
NIIMATH = files("niimath") / "bin" / "niimath"
CT_SHAPE, CT_SPACING, CT_SIZE = (200, 512, 512), (0.7, 0.7, 2.5), (358, 358, 500)
_ENOUGH_SECONDS = 10  # a slow peer is not run again after this much


class Race(NamedTuple):
    commands: dict[str, Command]  # ours first
    tolerance: float  # for `difference`
    are_labels: bool = False


def nifti_peers(source: Path, out: Path, size: tuple[int, ...], kind: str) -> dict[str, Command]:
    factors = np.divide(size, nib.load(source).shape)
    mrgrid, niimath, itk = {
        "nearest": ("nearest", 0, "sitkNearestNeighbor"),
        "cubic": ("cubic", 4, "sitkBSpline"),
    }[kind]
    regrid = "regrid", "-size", ",".join(map(str, size)), "-interp", mrgrid, "-datatype", "int16"
    zipped = "-gz", int(out.suffix == ".gz")
    return {
        "mrgrid": ["mrgrid", source, *regrid, out],
        "niimath": [NIIMATH, source, *zipped, "-resize", *factors, niimath, out, "-odt", "short"],
        "SimpleITK": peer("simpleitk", source, out, itk, *size),
    }


def nearest(folder: Path, out: Path) -> Race:
    # Given a.nii.gz, ITK and niimath read the voxels of an a.nii beside it.
    name = "zipped.nii.gz" if out.suffix == ".gz" else "plain.nii"
    source = phantoms.scan(folder / name, (176, 256, 256), "int16")
    commands = {
        "resample": resample("up3d", source, "--scale", 2, "-o", out),
        "nibabel + repeat": peer("nibabel_repeat", source, out),
    }
    return Race(commands | nifti_peers(source, out, (512, 512, 352), "nearest"), 0)


def cubic(folder: Path, out: Path) -> Race:
    source = phantoms.scan(folder / "ct.nii.gz", CT_SHAPE, "int16", CT_SPACING)
    commands = {
        "resample": resample("resize", source, "--spacing", 1, "--method", "cubic", "-o", out),
        "nibabel + SciPy": peer("scipy_cubic", source, out, *CT_SIZE),
    }
    return Race(commands | nifti_peers(source, out, CT_SIZE, "cubic"), 0.1)


def labels(folder: Path, out: Path) -> Race:
    source = phantoms.organs(folder / "organs.nii.gz", CT_SHAPE, CT_SPACING, 100)
    commands = {
        "resample": resample("resize", source, "--spacing", 1, "--method", "label", "-o", out),
        "PyTorch one-hot": peer("torch_one_hot", source, out, *CT_SIZE),
        "SimpleITK": peer("simpleitk", source, out, "sitkLabelLinear", *CT_SIZE),
    }
    return Race(commands, 0.01, are_labels=True)


def lanczos(folder: Path, out: Path) -> Race:
    source = phantoms.scan(folder / "slide.tif", (1, 4096, 4096), "uint16")
    commands = {
        "resample": resample("upfirdn", source, "--filter", "lanczos", "--up", 2, "-o", out),
        "OpenCV": peer("opencv_lanczos", source, out),
        "libvips": ["vips", "resize", source, out, 2, "--kernel", "lanczos3"],
    }
    return Race(commands, 0.1)


def batch(folder: Path, out: Path) -> Race:
    source = folder / "batch"
    for number in range(40):
        phantoms.scan(source / f"{number}.nii.gz", (60, 96, 96), "int16", seed=number)
    commands = {
        "resample": resample("up3d", source, "--scale", 2, "-o", f"{out}/"),
        "nibabel + repeat": peer("nibabel_folder", source, out),
    }
    return Race(commands, 0)


JOBS: dict[str, tuple[Callable[[Path, Path], Race], str]] = {
    "nearest-gz": (nearest, "out.nii.gz"),
    "nearest": (nearest, "out.nii"),
    "cubic": (cubic, "out.nii.gz"),
    "labels": (labels, "out.nii.gz"),
    "lanczos": (lanczos, "out.tif"),
    "batch": (batch, "out"),
}


def voxels(path: Path) -> np.ndarray:
    if path.is_dir():
        return np.stack([voxels(part) for part in sorted(path.iterdir())])
    return tifffile.imread(path) if path.suffix == ".tif" else np.asarray(nib.load(path).dataobj).T


def difference(ours: np.ndarray, theirs: np.ndarray, are_labels: bool) -> float:
    """The share of other labels, or the RMS difference over the spread. Kernels differ a little."""
    if ours.shape != theirs.shape:
        raise SystemExit(f"a peer wrote the shape {theirs.shape}, not {ours.shape}")
    if are_labels:
        return float((ours != theirs).mean())
    return float(np.sqrt(np.square(theirs - ours.astype(np.float32)).mean()) / ours.std())


def check_gzip(path: Path) -> str:
    """One member, which every peer reads."""
    inflater = zlib.decompressobj(wbits=31)
    content = inflater.decompress(path.read_bytes())
    assert inflater.eof and not inflater.unused_data
    data, copy = voxels(path), path.with_name("copy.nii")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), data)
    for command in (
        ["mrconvert", "-quiet", "-force", path, copy],
        [NIIMATH, path, "-gz", "0", copy],
    ):
        subprocess.run(command, check=True)
        assert np.array_equal(voxels(copy), data)
    return f"{path.stat().st_size / len(zlib.compress(content, 1)):.2f} of zlib level 1"


COLUMNS = "Job", "Tool", "Seconds", "Times ours", "Peak MiB", "Output MiB", "Check"


def run_race(name: str, race: Race, out: Path, runs: int) -> None:
    costs: dict[str, list[Cost]] = {tool: [] for tool in race.commands}
    notes = {}
    for turn in range(runs):  # in turns, so that a busy moment hits all alike
        for tool, command in race.commands.items():
            if sum(cost.seconds for cost in costs[tool]) < _ENOUGH_SECONDS:
                costs[tool].append(measure(command, out))
            if turn > 0:
                continue
            if tool == "resample":
                ours, note = voxels(out), check_gzip(out) if out.suffix == ".gz" else ""
            else:
                apart = difference(ours, voxels(out), race.are_labels)
                note = f"differs by {apart:.2%}" + ", past the tolerance" * (apart > race.tolerance)
            notes[tool] = f"{size_mib(out):.1f}", note
    remove(out)
    for tool, tried in costs.items():
        cost = typical(tried)
        ratio = cost.seconds / typical(costs["resample"]).seconds
        row(
            [
                name,
                tool,
                f"{cost.seconds:.3f}",
                f"{ratio:.1f}",
                f"{cost.peak_mib:.0f}",
                *notes[tool],
            ]
        )


def start_up(folder: Path) -> None:
    source, out = phantoms.scan(folder / "tiny.nii", (8, 8, 8), "int16"), folder / "out.nii"
    commands = (
        resample("up3d", source, "--scale", 2, "-o", out),
        [sys.executable, "-c", "import nibabel, typer"],
    )
    turns = [[measure(command, out) for command in commands] for _ in range(31)]
    ours, bare = (typical(costs).seconds for costs in zip(*turns, strict=True))
    remove(out)
    print(f"\nA tiny file: {ours:.3f} s, {ours / bare:.2f} times `import nibabel, typer`.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for generated inputs and for outputs")
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    header(*COLUMNS)
    for name in arguments.jobs:
        prepare, out_name = JOBS[name]
        out = arguments.folder / out_name
        run_race(name, prepare(arguments.folder, out), out, arguments.runs)
    start_up(arguments.folder)


if __name__ == "__main__":
    main()
