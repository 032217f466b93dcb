"""Race from a CT series in DICOM to a 1 mm .nii.gz, after checking that all did the same job.

    python benchmarks/dicom.py FOLDER [SYNTAX...]

Needs the extra `benchmark`, and `dcm2niix` on the PATH. For two cores, use `taskset -c 0,1`.
"""

import argparse
import shlex
import sys
from pathlib import Path

import imagecodecs
import nibabel as nib
import numpy as np
import phantoms
import pydicom
from file_race import NIIMATH, difference
from processes import Command, Cost, header, measure, remove, resample, row, size_mib, typical
from pydicom import uid
from pydicom.encaps import encapsulate

SYNTAXES = {"plain": uid.ExplicitVRLittleEndian, "lossless-jpeg": uid.JPEGLosslessSV1}
SIDE, SPACING = 512, (0.7, 0.7, 1.25)
# When it shrinks, niimath ripples a background that is not 0, which takes most of this.
_TOLERANCE = 0.25

# It runs as a process of its own, which imports nothing else.
_SIMPLEITK = """
import sys
import SimpleITK as sitk
folder, target, *size = sys.argv[1:]
image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
size = [int(n) for n in size]
middle = image.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in image.GetSize()])
origin = [centre - (n - 1) / 2 for centre, n in zip(middle, size)]
result = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, origin, (1, 1, 1))
sitk.WriteImage(result, target, compressionLevel=1)
"""


def ct_series(folder: Path, syntax: uid.UID, count: int) -> Path:
    """Under a scanner's whole header, from pydicom's example. Drawn once, and kept."""
    if folder.exists():
        return folder
    draft = folder.with_name(f"draft-{folder.name}")
    draft.mkdir(parents=True, exist_ok=True)
    dataset = pydicom.examples.ct
    del dataset.DataSetTrailingPadding
    dataset.Rows = dataset.Columns = SIDE
    dataset.PixelSpacing, dataset.SliceThickness = list(SPACING[:2]), SPACING[2]
    dataset.SpacingBetweenSlices, dataset.file_meta.TransferSyntaxUID = SPACING[2], syntax
    for z, plane in enumerate(phantoms.bands((count, SIDE, SIDE), "int16")):
        dataset.InstanceNumber, dataset.SOPInstanceUID = z + 1, uid.generate_uid()
        dataset.ImagePositionPatient = [-180, -180, SPACING[2] * z]
        dataset.PixelData = plane.tobytes()
        if syntax.is_encapsulated:
            options = {"lossless": True, "predictor": 1, "bitspersample": 16}
            dataset.PixelData = encapsulate([imagecodecs.jpeg8_encode(plane.view("u2"), **options)])
        dataset.save_as(draft / f"IM{z:04}.dcm", enforce_file_format=True)
    return draft.rename(folder)


def commands_for(series: Path, out: Path, count: int) -> dict[str, Command]:
    """Ours first. Each writes into the folder of `out`, which is removed before every run."""
    old = np.array([SIDE, SIDE, count])
    size = np.rint(old * SPACING).astype(int)
    work = out.parent
    steps = [
        ["dcm2niix", "-b", "n", "-z", "n", "-f", "whole", "-o", work, series],
        [NIIMATH, work / "whole.nii", "-gz", 1, "-resize", *size / old, 1, out, "-odt", "short"],
    ]
    itk = [sys.executable, "-c", _SIMPLEITK, series, out, *size]

    def in_a_new_folder(*commands: Command) -> Command:
        lines = (shlex.join(map(str, words)) for words in (["mkdir", work], *commands))
        return ["sh", "-c", " && ".join(lines)]

    return {
        "resample": in_a_new_folder(resample("resize", series, "--spacing", "1mm", "-o", out)),
        "SimpleITK": in_a_new_folder(itk),
        "dcm2niix + niimath": in_a_new_folder(*steps),
    }


def real_values(path: Path) -> np.ndarray:
    """In one orientation, as dcm2niix flips the rows."""
    return nib.as_closest_canonical(nib.load(path)).get_fdata(dtype=np.float32)


def run_race(name: str, folder: Path, count: int, runs: int) -> None:
    series = ct_series(folder / f"ct-{name}-{count}", SYNTAXES[name], count)
    out = folder / "out" / "ct.nii.gz"
    commands = commands_for(series, out, count)
    costs: dict[str, list[Cost]] = {tool: [] for tool in commands}
    notes = {}
    for turn in range(runs):  # The tools take turns, so that a busy moment hits all alike.
        for tool, command in commands.items():
            costs[tool].append(measure(command, out.parent))
            if turn > 0:
                continue
            if tool == "resample":
                ours, note = real_values(out), ""
            else:
                apart = difference(ours, real_values(out), are_labels=False)
                note = f"differs by {apart:.2%}" + ", past the tolerance" * (apart > _TOLERANCE)
            notes[tool] = f"{size_mib(out):.1f}", note
    remove(out.parent)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for generated inputs and for outputs")
    parser.add_argument("syntaxes", nargs="*", default=SYNTAXES, help=", ".join(SYNTAXES))
    parser.add_argument("--slices", type=int, default=400)
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    header("Series", "Tool", "Seconds", "Times ours", "Peak MiB", "Output MiB", "Check")
    for name in arguments.syntaxes:
        run_race(name, arguments.folder, arguments.slices, arguments.runs)


if __name__ == "__main__":
    main()
