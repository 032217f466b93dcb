"""`Volume`: an array with the names of its axes and its place in the world."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.core.units import unit_named
from resample_cli.formats.base import Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image, tidy
from resample_cli.formats.memory import ArrayOutput, ArrayReader, with_real_values
from resample_cli.formats.series import pick_series
from resample_cli.formats.spacing import checked, with_spacing
from resample_cli.library.arrays import adopt, import_cupy, to_host


@dataclass(frozen=True, eq=False)
class Volume:
    """Real values, on the CPU or a GPU, and where they stand. The array is not copied.

    Args:
        data: A NumPy or CuPy array, or a PyTorch tensor.
        axes: A letter for each of its axes, in its order. X and Y must be there. Z is the third
            in space, T time, C channels, and S the samples of a colour. TorchIO and MONAI have
            "CXYZ".
        affine: A 4x4 matrix from the indices (x, y, z) to RAS. Without one, the voxels have no
            size and no position.
        unit: The affine's, such as "mm" or "um".
    """

    data: Any
    axes: str = "ZYX"
    affine: Any = None
    unit: str | None = "mm"
    # A result remembers what else was known of it, such as that it holds labels.
    _known: Image | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if not hasattr(self.data, "__dlpack_device__"):
            raise ResampleError(f"`data` must be an array, not a {type(self.data).__name__}.")
        object.__setattr__(self, "axes", _checked_axes(self.axes, self.data.ndim))
        if self.affine is not None:
            object.__setattr__(self, "affine", _checked_affine(self.affine))
        if self.unit is not None:
            object.__setattr__(self, "unit", unit_named(self.unit) or self.unit)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The voxel size along X, Y and any Z."""
        if self.affine is None:
            return None
        sizes = np.linalg.norm(self.affine[:3, : 2 + ("Z" in self.axes)], axis=0)
        return tuple(map(tidy, sizes))


def _checked_axes(axes: str, count: int) -> str:
    letters = str(axes).upper()
    is_named = letters.isascii() and letters.isalpha() and {"X", "Y"} <= set(letters)
    if not is_named or not len(set(letters)) == len(letters) == count:
        raise ResampleError(
            f"`axes` must have a different letter for each of the array's {count} axes, X and Y "
            f'among them, such as "{"TCZYX"[-max(count, 2) :]}", not {axes!r}.'
        )
    return letters


def _checked_affine(given: Any) -> Any:
    try:
        affine = np.array(to_host(given, "affine"), np.float64)
    except (TypeError, ValueError):
        affine = np.empty(0)
    if (
        affine.shape != (4, 4)
        or not np.isfinite(affine).all()
        or affine[3].tolist() != [0, 0, 0, 1]
    ):
        raise ResampleError("`affine` must be a 4x4 matrix of finite numbers that ends in 0 0 0 1.")
    if np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise ResampleError("`affine` is singular; give each of its first three columns a length.")
    return affine


def as_read(image: Image, options: ReadOptions, warn: Warn) -> Image:
    """An array's image, under what the caller says about it."""
    pick_series(1, options.series, warn)
    if options.axes:
        raise ResampleError("--axes is for files; name an array's axes in a Volume.")
    if image.dtype.kind not in "biufc" or image.dtype.char in "gG" or 0 in image.shape:
        raise ResampleError(
            f"it must hold numbers, but is an array of {image.dtype} of shape {image.shape[:-1]}."
        )
    return checked(with_spacing(image, options.spacing))


class HeldVolume:
    """A `Volume` as a source, and as the kind of a result."""

    def __init__(self, volume: Volume | None) -> None:
        """With None, there is no source, and results have the axes that their file had."""
        self._volume, self.gpu = volume, None
        if volume is not None:
            try:
                self._array, self.gpu = adopt(volume.data, "data")
            except TypeError as error:
                raise ResampleError(str(error)) from None

    def __str__(self) -> str:
        return "the Volume"

    def open_reader(self, options: ReadOptions, warn: Warn) -> Reader:
        volume, array = self._volume, self._array
        assert volume is not None
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        axes = "".join(axis for axis in volume.axes if axis not in "ZYXS") + "ZYXS"
        turned = array.transpose([volume.axes.index(axis) for axis in axes if axis in volume.axes])
        array = turned[tuple(slice(None) if axis in volume.axes else None for axis in axes)]
        image = volume._known
        if image is None or not np.array_equal(image.affine, volume.affine):  # type: ignore[arg-type]
            image = Image(
                axes,
                array.shape,
                array.dtype,
                spatial_rank=2 + ("Z" in volume.axes),
                spacing=(*(volume.spacing or ()), None, None, None)[:3],
                unit=None if volume.affine is None else volume.unit,
                affine=volume.affine,
                is_anatomical=volume.affine is not None,
                is_rgb=array.shape[-1] in (3, 4),
                straight_alpha=3 if array.shape[-1] == 4 else None,
            )
        image = replace(image, axes=axes, shape=array.shape)
        return ArrayReader(as_read(image, options, warn), array)

    def plan_output(
        self, source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
    ) -> ArrayOutput:
        images = [with_real_values(source, grid, options) for grid in grids]
        return ArrayOutput(images, np.empty if self.gpu is None else self._on_its_gpu)

    def _on_its_gpu(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        with self._array.device:
            return import_cupy().empty(shape, dtype)

    def result(self, image: Image, array: Any) -> Volume:
        """Its array is a view in the source's order of axes, so that nothing is copied."""
        given = self._volume.axes if self._volume else ""
        is_there = {"Z": image.spatial_rank == 3, "S": image.length("S") > 1 or "S" in given}
        present = [axis for axis in image.axes if is_there.get(axis, True)]
        array = array[tuple(slice(None) if axis in present else 0 for axis in image.axes)]
        # A Z that is new goes beside Y, on the side away from X.
        beside_y = given.find("Y") + (0.5 if given.find("X") < given.find("Y") else -0.5)
        axes = sorted(present, key=lambda a: given.index(a) if a in given else beside_y)
        array = array.transpose([present.index(axis) for axis in axes])
        torch = sys.modules.get("torch")
        if self._volume and torch and isinstance(self._volume.data, torch.Tensor):
            array = torch.from_dlpack(array)
        volume = Volume(array, "".join(axes), image.affine, image.unit)
        object.__setattr__(volume, "_known", image)
        return volume
