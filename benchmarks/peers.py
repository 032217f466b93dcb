"""Other libraries' ways to do the benchmarks' jobs: `peers.py NAME INPUT OUTPUT [VALUE...]`.

Each imports only what it needs, keeps the input's type, and uses all cores where it can.
"""

import os
import sys
from collections.abc import Callable
from typing import Any


def _with_nibabel(source: str, target: str, resize: Callable[[Any], Any]) -> None:
    """`resize` sees the voxels in their stored order, Z Y X."""
    import nibabel as nib
    import numpy as np

    image = nib.load(source)
    data = resize(np.asarray(image.dataobj).T).T
    steps = np.divide(image.shape, data.shape)
    affine = image.affine @ nib.affines.from_matvec(np.diag(steps), (steps - 1) / 2)
    nib.save(nib.Nifti1Image(data, affine, image.header), target)


def nibabel_repeat(source: str, target: str) -> None:
    _with_nibabel(source, target, lambda data: data.repeat(2, 2).repeat(2, 1).repeat(2, 0))


def nibabel_folder(source: str, target: str) -> None:
    os.mkdir(target)  # noqa: PTH102
    for name in os.listdir(source):  # noqa: PTH208
        nibabel_repeat(f"{source}/{name}", f"{target}/{name}")


def scipy_cubic(source: str, target: str, *size: str) -> None:
    import numpy as np
    from scipy.ndimage import zoom

    def resize(data: Any) -> Any:
        factors = np.array(size[::-1], int) / data.shape
        return zoom(data, factors, order=3, mode="nearest", grid_mode=True, prefilter=False)

    _with_nibabel(source, target, resize)


def torch_one_hot(source: str, target: str, *size: str) -> None:
    """One label at a time with a running maximum, as all at once would not fit in memory."""
    import torch

    def resize(data: Any) -> Any:
        labels, shape = torch.from_numpy(data)[None, None], [int(n) for n in size[::-1]]
        best, winners = torch.zeros(1, 1, *shape), torch.zeros(1, 1, *shape, dtype=labels.dtype)
        for label in labels.unique():
            score = torch.nn.functional.interpolate(
                (labels == label).float(), shape, mode="trilinear"
            )
            winners.masked_fill_(score > best, label)
            torch.maximum(best, score, out=best)
        return winners[0, 0].numpy()

    _with_nibabel(source, target, resize)


def simpleitk(source: str, target: str, interpolator: str, *size: str) -> None:
    import SimpleITK as sitk

    image, lengths = sitk.ReadImage(source), [int(n) for n in size]
    steps = [n / m for n, m in zip(image.GetSize(), lengths, strict=True)]
    origin = image.TransformContinuousIndexToPhysicalPoint([(step - 1) / 2 for step in steps])
    spacing = [old * step for old, step in zip(image.GetSpacing(), steps, strict=True)]
    grid = origin, spacing, image.GetDirection()
    result = sitk.Resample(image, lengths, sitk.Transform(), getattr(sitk, interpolator), *grid)
    sitk.WriteImage(result, target, compressionLevel=1)


def opencv_lanczos(source: str, target: str) -> None:
    import cv2

    image = cv2.imread(source, cv2.IMREAD_UNCHANGED)
    result = cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4)
    cv2.imwrite(target, result, [cv2.IMWRITE_TIFF_COMPRESSION, 1])


def _ngff_image(source: str) -> Any:
    import ngff_zarr

    return ngff_zarr.from_ngff_zarr(source).images[0]


def _save_ngff(target: str, image: Any, factors: list[int], method: str) -> None:
    import ngff_zarr

    multiscales = ngff_zarr.to_multiscales(
        image, factors, ngff_zarr.Methods(method), chunks=(64, 256, 256), cache=False
    )
    ngff_zarr.to_ngff_zarr(target, multiscales, version="0.5")


def ngff_pyramid(source: str, target: str, method: str, levels: str) -> None:
    _save_ngff(target, _ngff_image(source), [2**n for n in range(1, int(levels))], method)


def dask_image_resize(source: str, target: str, *size: str) -> None:
    import dask.array
    import numpy as np
    from dask_image.ndinterp import affine_transform

    data, shape = dask.array.from_zarr(f"{source}/0"), tuple(int(n) for n in size[::-1])
    steps = np.divide(data.shape, shape)
    options = {"order": 1, "mode": "nearest", "output_chunks": (64, 256, 256)}
    result = affine_transform(data, np.diag(steps), (steps - 1) / 2, shape, **options)
    result.to_zarr(f"{target}/0")


def ngff_resize(source: str, target: str, *size: str) -> None:
    import dask.array
    import ngff_zarr

    image, shape = _ngff_image(source), [int(n) for n in size[::-1]]
    steps = {d: n / m for d, n, m in zip(image.dims, image.data.shape, shape, strict=True)}
    grid = ngff_zarr.NgffImage(
        dask.array.zeros(shape, dtype=image.data.dtype, chunks=(64, 256, 256)),
        image.dims,
        {d: image.scale[d] * step for d, step in steps.items()},
        {d: image.translation[d] + image.scale[d] * (step - 1) / 2 for d, step in steps.items()},
    )
    identity = ngff_zarr.v06.zarr_metadata.Identity()
    _save_ngff(target, ngff_zarr.resample(identity, grid, image), [], "dask_bin_shrink")


def _read_itk_matrices(path: str) -> list[Any]:
    import SimpleITK as sitk

    with open(path) as file:  # noqa: PTH123
        rows = [list(map(float, line.split()[1:])) for line in file if "Parameters" in line]
    pairs = zip(rows[::2], rows[1::2], strict=True)
    return [sitk.AffineTransform(numbers[:9], numbers[9:], centre) for numbers, centre in pairs]


def _shared_transform(field: str, matrix: str) -> Any:
    import SimpleITK as sitk

    offsets = sitk.DisplacementFieldTransform(sitk.ReadImage(field, sitk.sitkVectorFloat64))
    return sitk.CompositeTransform([sitk.ReadTransform(matrix), offsets])


def simpleitk_series(
    source: str, target: str, like: str, field: str, matrix: str, motion: str
) -> None:
    import SimpleITK as sitk

    series, grid = sitk.ReadImage(source), sitk.ReadImage(like)
    # The shared part becomes one field on the output's grid, so that no volume pays for it twice.
    where = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    offsets = sitk.TransformToDisplacementField(
        _shared_transform(field, matrix), sitk.sitkVectorFloat64, *where
    )
    shared = sitk.DisplacementFieldTransform(offsets)
    volumes = [
        sitk.Resample(series[..., number], grid, sitk.CompositeTransform([own, shared]))
        for number, own in enumerate(_read_itk_matrices(motion))
    ]
    sitk.WriteImage(sitk.JoinSeries(volumes), target)


def scipy_series(source: str, target: str, like: str, field: str, matrix: str, motion: str) -> None:
    """As fMRIPrep does it: the shared coordinates once, and then volumes on a pool of threads."""
    from concurrent.futures import ThreadPoolExecutor

    import nibabel as nib
    import numpy as np
    import SimpleITK as sitk
    from nibabel.affines import apply_affine, from_matvec
    from scipy.ndimage import map_coordinates

    series, grid, lps = nib.load(source), sitk.ReadImage(like), np.diag([-1, -1, 1, 1])
    where = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    offsets = sitk.TransformToDisplacementField(
        _shared_transform(field, matrix), sitk.sitkVectorFloat64, *where
    )
    points = sitk.GetArrayFromImage(sitk.PhysicalPointSource(sitk.sitkVectorFloat64, *where))
    points += sitk.GetArrayViewFromImage(offsets)

    def resampled(volume: Any, own: Any) -> Any:
        in_world = from_matvec(np.reshape(own.GetMatrix(), (3, 3)), own.TransformPoint((0, 0, 0)))
        at = apply_affine(np.linalg.inv(series.affine) @ lps @ in_world, points)
        return map_coordinates(volume, np.moveaxis(at, -1, 0)[::-1], order=3, mode="grid-constant")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        volumes = list(
            pool.map(resampled, np.asarray(series.dataobj).T, _read_itk_matrices(motion))
        )
    nib.save(nib.Nifti1Image(np.stack(volumes).T, nib.load(like).affine), target)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
