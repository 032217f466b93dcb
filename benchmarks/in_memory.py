"""Race `images.resize` against the libraries that people hold their images in.

    python benchmarks/in_memory.py FOLDER

A CT of 512x512x200 and its labels go to 1.5 mm. Each peer gets its own kind of image, already in
memory, and we are timed on each of those kinds. Needs the extra `benchmark`.
"""

import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import monai
import nibabel as nib
import numpy as np
import phantoms
import SimpleITK as sitk
import torch
import torchio
from file_race import CT_SHAPE, CT_SPACING
from processes import header, row

from resample_cli import images

SPACING = 1.5
# These are SimpleITK's interpolator, MONAI's mode and TorchIO's name. For labels the peers get
# their fastest, which is nearest, although ours votes.
METHODS = {
    "linear": (sitk.sitkLinear, "bilinear", "linear"),
    "spline": (sitk.sitkBSpline, 3, "bspline"),
    "label": (sitk.sitkNearestNeighbor, "nearest", "nearest"),
    "nearest": (sitk.sitkNearestNeighbor, "nearest", "nearest"),
}


def seconds(function: Callable[[], Any]) -> float:
    first = timeit.timeit(function, number=1)
    return first if first > 5 else statistics.median(timeit.repeat(function, number=1, repeat=7))


def race(name: str, path: Path, method: str, dtype: str) -> None:
    loaded = nib.load(path)
    data = np.asarray(loaded.dataobj, dtype)
    tensor = torch.from_numpy(np.ascontiguousarray(data))[None]
    itk = sitk.Cast(sitk.ReadImage(path), sitk.GetImageFromArray(data[:2, :2]).GetPixelID())
    resize = partial(images.resize, spacing=SPACING, method=method, antialias=False)
    grid = resize(itk)
    in_itk, in_monai, in_torchio = METHODS[method]
    theirs = sitk.GetArrayFromImage(sitk.Resample(itk, grid, sitk.Transform(), in_itk))
    apart = np.abs(sitk.GetArrayViewFromImage(grid) - theirs.astype(np.float32)) > 1
    if apart.mean() > 0.02:
        raise SystemExit(f"{apart.mean():.1%} of our result differs from SimpleITK's")

    kinds = nib.Nifti1Image(data, loaded.affine), itk, images.Volume(tensor, "CXYZ", loaded.affine)
    ours = [seconds(partial(resize, image)) for image in kinds]
    kind = torchio.LabelMap if name == "labels" else torchio.ScalarImage
    peers = [
        partial(sitk.Resample, itk, grid, sitk.Transform(), in_itk),
        partial(
            monai.transforms.Spacing([SPACING] * 3, mode=in_monai, dtype=np.float32),
            monai.data.MetaTensor(tensor, affine=loaded.affine),
        ),
        partial(torchio.Resample(SPACING, in_torchio), kind(tensor=tensor, affine=loaded.affine)),
    ]
    others = list(map(seconds, peers))
    times = (f"{1000 * each:.0f}" for each in (*ours, *others))
    row([name, dtype, method, *times, f"{min(others) / ours[0]:.1f}x"])


def main(folder: Path) -> None:
    ct = phantoms.scan(folder / "ct.nii.gz", CT_SHAPE, "int16", CT_SPACING)
    labels = phantoms.organs(folder / "organs.nii.gz", CT_SHAPE, CT_SPACING, 100)
    ours = (f"Ours on {kind}" for kind in ("nibabel's", "SimpleITK's", "a CXYZ tensor"))
    header("Milliseconds", "Type", "Method", *ours, "SimpleITK", "MONAI", "TorchIO", "Lead")
    for dtype in ("int16", "float32"):
        for method in ("linear", "spline"):
            race("CT", ct, method, dtype)
    for method in ("label", "nearest"):
        race("labels", labels, method, "uint8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
