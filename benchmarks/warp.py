"""Race `warp` against the tools that it replaces, and show its memory on large files.

    python benchmarks/warp.py FOLDER [head] [series] [large]

Needs the extra `benchmark`, and `antsApplyTransforms` on the PATH. FOLDER needs 10 GB.
"""

import sys
from pathlib import Path

import phantoms
from file_race import COLUMNS, Race, run_race
from processes import header, peer, remove, repeated, resample, row

_RUNS = 5
# ANTs does not normalise its Lanczos, and SciPy blends the input's outer half voxel with zeros.
_TOLERANCE = 0.06
_IN_ANTS = {
    "linear": "Linear",
    "spline": "BSpline",
    "lanczos": "LanczosWindowedSinc",
    "label": "GenericLabel",
}


def head(folder: Path) -> None:
    field, matrix = phantoms.registration(folder)
    scan = phantoms.scan(folder / "head.nii.gz", phantoms.HEAD_SHAPE, "float32")
    atlas = phantoms.organs(folder / "atlas.nii.gz", phantoms.HEAD_SHAPE, (1, 1, 1), 100)
    out, chain = folder / "out.nii", ("-t", field, "-t", matrix)
    header(*COLUMNS)
    for method, theirs in _IN_ANTS.items():
        source = atlas if method == "label" else scan
        ants = "antsApplyTransforms", "-d", 3, "--float", 1, "-i", source, "-r", scan, "-n", theirs
        commands = {
            "resample": resample(
                "warp", source, "--like", scan, *chain, "--method", method, "-o", out
            ),
            "ANTs": [*ants, *chain, "-o", out],
        }
        run_race(f"head, {method}", Race(commands, _TOLERANCE, method == "label"), out, _RUNS)


def series(folder: Path) -> None:
    source, like, motion = phantoms.series(folder, 100)
    files, out = (*phantoms.registration(folder), motion), folder / "out.nii"
    ours = "warp", source, "--like", like, *(word for file in files for word in ("-t", file))
    header(*COLUMNS)
    for method, tool in (("linear", "SimpleITK"), ("spline", "SciPy")):
        commands = {
            "resample": resample(*ours, "--method", method, "-o", out),
            tool: peer(f"{tool.lower()}_series", source, out, like, *files),
        }
        run_race(f"series, {method}", Race(commands, _TOLERANCE), out, _RUNS)


def large(folder: Path) -> None:
    stack = phantoms.scan(folder / "large-stack.tif", (1000, 1024, 1024), "uint16")
    coarse = phantoms.field(folder / "coarse.nii.gz", (33, 33, 33), (32, 32, 32), reach=20)
    like = phantoms.scan(folder / "large-grid.nii", (500, 512, 512), "uint8", (2, 2, 2))
    source, template, motion = phantoms.series(folder, 1000)
    field, matrix = phantoms.registration(folder)
    options = "--axes", "ZYX", "--input-spacing", "1mm", "--like", like, "--spacing", 1
    jobs = {
        "2 GB stack, coarse field": (stack, *options, "-t", coarse),
        "1,000 volumes": (source, "--like", template, "-t", field, "-t", matrix, "-t", motion),
    }
    header("With --memory 256M", "Method", "Peak MiB", "Seconds")
    for name, arguments in jobs.items():
        for method in ("linear", "spline"):
            out = folder / f"out{arguments[0].suffix}"
            command = resample(
                "warp", *arguments, "--method", method, "--memory", "256M", "-o", out
            )
            cost = repeated([*command, "--device", "cpu"], out, 1)
            remove(out)
            row([name, method, f"{cost.peak_mib:.0f}", f"{cost.seconds:.1f}"])


if __name__ == "__main__":
    TABLES = {table.__name__: table for table in (head, series, large)}
    for table in sys.argv[2:] or TABLES:
        TABLES[table](Path(sys.argv[1]))
