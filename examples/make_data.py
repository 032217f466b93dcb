"""Draw the example images beside this file: a head, its labels, some cells and a filter."""

import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import tifffile

HERE = Path(__file__).parent


def head(shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Intensities and labels: scalp, skull, grey and white matter, and two ventricles."""
    fine = 3  # drawn finer and averaged, so that borders are partial volumes as in a scan
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, n * fine) for n in shape), indexing="ij")
    radius = np.sqrt((x / (0.88 - 0.08 * y)) ** 2 + (y / 0.94) ** 2 + (z / 0.92) ** 2)
    folds = np.sin(13 * abs(x) + 2 * np.sin(7 * z)) * np.sin(12 * y + 2 * np.cos(6 * x))
    labels = np.zeros(x.shape, np.uint8)
    for label, inside in enumerate(
        [
            radius < 1,
            radius < 0.92,
            radius < 0.84,
            radius < 0.62 + 0.15 * folds,
            ((abs(x) - 0.06 - 1.2 * y**2) / 0.08) ** 2 + (y / 0.36) ** 2 + (z / 0.24) ** 2 < 1,
        ],
        start=1,
    ):
        labels[inside] = label
    values = np.array([0, 780, 110, 520, 880, 190])[labels]
    blocks = values.reshape(shape[0], fine, shape[1], fine, shape[2], fine).mean(axis=(1, 3, 5))
    noise = np.random.default_rng(0).normal(0, 10, shape) * (blocks > 0)
    return (blocks + noise).astype(np.int16), labels[1::fine, 1::fine, 1::fine]


def cells(side: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:side, :side]
    light = np.full((side, side), 200.0)
    for row, column, radius, brightness in rng.uniform(
        (0, 0, 5, 1000), (side, side, 11, 3000), (24, 4)
    ):
        distance = np.hypot(y - row, x - column) / radius
        light += brightness * (
            np.exp(-(((distance - 1) * 5) ** 2)) + 0.6 * np.exp(-6 * distance**2)
        )
    return rng.poisson(light).astype(np.uint16)


def main() -> None:
    shape, spacing = (56, 68, 32), np.array([3, 3, 5])
    affine = nib.affines.from_matvec(np.diag(spacing), -spacing * (np.array(shape) - 1) / 2)
    for name, data in zip(("scan.nii", "labels.nii.gz"), head(shape), strict=True):
        image = nib.Nifti1Image(data, affine)
        image.set_qform(affine, code=1)
        image.header.set_xyzt_units("mm")
        nib.save(image, HERE / name)
    tifffile.imwrite(
        HERE / "img.tif", cells(128), imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    command = ["resample", "filter", "lanczos", "--up", "2", "-o", "lanczos.npy", "--force"]
    subprocess.run(command, cwd=HERE, check=True)


if __name__ == "__main__":
    main()
