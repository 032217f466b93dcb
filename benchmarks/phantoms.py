"""Files that compress like real scans: smooth tissue and noise inside a body, and 0 around it."""

import io
import itertools
import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mrcfile
import nibabel as nib
import numpy as np
import tifffile

Shape = tuple[int, ...]  # Z Y X, or T Z Y X

_BAND_VOXELS = 1 << 22


def bands(shape: Shape, dtype: str, seed: int = 0) -> Iterator[np.ndarray]:
    """Runs of rows in C order, so that an image of any size can be drawn."""
    *_, depth, height, width = shape
    rng = np.random.default_rng(seed)
    rows = min(height, _BAND_VOXELS // width)
    # One long run of noise, entered at random, is far quicker than drawing it all.
    spare = min(math.prod(shape), 1 << 22)
    noise = rng.standard_normal(rows * width + spare, np.float32) * 12
    x = np.linspace(-1, 1, width, dtype=np.float32)
    for index in np.ndindex(shape[:-2]):
        z = np.float32((2 * index[-1] + 1) / depth - 1)
        for start in range(0, height, rows):
            y = np.linspace(-1, 1, height, dtype=np.float32)[start : start + rows, None]
            band = 250 * np.sin(9 * y + 4 * z + seed) * np.cos(11 * x - 3 * z) + 700
            band += noise[rng.integers(spare) :][: band.size].reshape(band.shape)
            band *= (x / 0.9) ** 2 < 1 - (y / 0.8) ** 2 - 0.5 * z**2
            yield (band / 4 if dtype == "uint8" else band).astype(dtype)


def scan(
    path: Path, shape: Shape, dtype: str, spacing: Sequence[float] = (1, 1, 1), seed: int = 0
) -> Path:
    """Drawn once, and kept for later runs. `spacing` is X Y Z."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{path.name}")
    if path.suffix == ".tif":
        stored = shape[1:] if shape[0] == 1 else shape
        strips = (band.tobytes() for band in bands(shape, dtype, seed))
        with tifffile.TiffWriter(draft, bigtiff=np.prod(shape) > 1e9) as tiff:
            tiff.write(strips, shape=stored, dtype=dtype, photometric="minisblack")
    elif path.suffix == ".mrc":
        with mrcfile.new_mmap(draft, shape, mrcfile.utils.mode_from_dtype(np.dtype(dtype))) as mrc:
            mrc.voxel_size, left = tuple(spacing), mrc.data.reshape(-1, shape[-1])
            for band in bands(shape, dtype, seed):
                left[: len(band)], left = band, left[len(band) :]
    else:
        header = nib.Nifti1Header()
        header.set_data_shape(shape[::-1])
        header.set_data_dtype(dtype)
        header.set_qform(np.diag([*spacing, 1]), code=1)
        header.set_sform(np.diag([*spacing, 1]), code=1)
        header.write_to(start := io.BytesIO())
        parts = itertools.chain(
            [start.getvalue()], map(np.ndarray.tobytes, bands(shape, dtype, seed))
        )
        with draft.open("wb") as file:
            file.writelines(gzipped(parts) if path.suffix == ".gz" else parts)
    return draft.rename(path)


def gzipped(parts: Iterable[bytes]) -> Iterator[bytes]:
    """One member at zlib's level 1, made on several threads. Each part refers to the one before."""

    def deflated(before: bytes, part: bytes) -> bytes:
        deflater = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, zdict=before)
        return deflater.compress(part) + deflater.flush(zlib.Z_SYNC_FLUSH)

    yield zlib.compress(b"", wbits=31)[:10]
    before, crc, length, left = b"", 0, 0, iter(parts)
    with ThreadPoolExecutor() as pool:
        while group := list(itertools.islice(left, 32)):
            results = pool.map(deflated, [before, *group], group)
            for before in group:
                crc, length = zlib.crc32(before, crc), length + len(before)
            yield from results
    yield zlib.compress(b"", wbits=-zlib.MAX_WBITS) + struct.pack("<II", crc, length % 2**32)


def organs(path: Path, shape: Shape, spacing: Sequence[float], count: int) -> Path:
    """Overlapping ellipsoids with 100 places, whatever the `count` of labels they share."""
    if not path.exists():
        rng = np.random.default_rng(0)
        labels = np.zeros(shape, np.min_scalar_type(count))
        for number in range(100):
            centre, radii = rng.uniform(0.2, 0.8, 3) * shape, rng.uniform(0.05, 0.16, 3) * shape
            box = tuple(
                slice(int(c - r), int(c + r) + 1) for c, r in zip(centre, radii, strict=True)
            )
            axes = zip(np.ogrid[box], centre, radii, strict=True)
            labels[box][sum(((i - c) / r) ** 2 for i, c, r in axes) < 1] = 1 + number % count
        nib.save(nib.Nifti1Image(labels.T, np.diag([*spacing, 1])), path)
    return path


def field(path: Path, shape: Shape, spacing: Sequence[float], reach: float = 4) -> Path:
    """Smooth offsets of up to `reach` mm, stored as by ANTs. Like its own, they hardly pack."""
    if not path.exists():
        z, y, x = (
            index / length
            for index, length in zip(np.ogrid[tuple(map(slice, shape))], shape, strict=True)
        )
        waves = [np.sin(7 * x + 5 * y + n) * np.cos(9 * z - 4 * x * y + 2 * n) for n in range(3)]
        image = nib.Nifti1Image((np.float32(waves) * np.float32(reach))[:, None].T, None)
        image.set_qform(np.diag([*spacing, 1]), code=1)
        image.set_sform(np.diag([*spacing, 1]), code=1)
        image.header.set_intent("vector")
        nib.save(image, path)
    return path


def itk_matrices(path: Path, count: int, angle: float, middle: Sequence[float]) -> Path:
    """Each turns by up to `angle` about this point of RAS, and shifts by a millimetre or so."""
    rng, lines = np.random.default_rng(count), ["#Insight Transform File V1.0"]
    for number in range(count):
        turn = nib.eulerangles.euler2mat(*rng.uniform(-angle, angle, 3))
        lines += [
            f"#Transform {number}",
            "Transform: AffineTransform_double_3_3",
            "Parameters: " + " ".join(map(str, [*turn.ravel(), *rng.uniform(-1, 1, 3)])),
            "FixedParameters: " + " ".join(map(str, np.multiply(middle, (-1, -1, 1)))),
        ]
    path.write_text("\n".join([*lines, ""]))
    return path


HEAD_SHAPE = (189, 233, 197)


def registration(folder: Path) -> tuple[Path, Path]:
    """A head's field of 1 mm, and the matrix that follows it."""
    folder.mkdir(parents=True, exist_ok=True)
    warp = field(folder / "1Warp.nii.gz", HEAD_SHAPE, (1, 1, 1))
    return warp, itk_matrices(folder / "affine.txt", 1, 0.15, (98, 116, 94))


def series(folder: Path, volumes: int) -> tuple[Path, Path, Path]:
    """A functional run, a template of 2 mm, and a matrix for each volume."""
    return (
        scan(folder / f"bold{volumes}.nii", (volumes, 60, 96, 96), "int16", (2.1, 2.4, 3.2)),
        scan(folder / "template2.nii", (97, 115, 97), "uint8", (2, 2, 2)),
        itk_matrices(folder / f"motion{volumes}.tfm", volumes, 0.02, (98, 116, 94)),
    )
