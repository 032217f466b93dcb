"""SimpleITK's images as sources and results. Only a caller who holds one imports this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from resample_cli.core.affine import LPS
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Reader, ReadOptions, Warn, WriteOptions
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.memory import ArrayOutput, ArrayReader, with_real_values
from resample_cli.images.volume import as_read


class HeldSimpleITK:
    """An image of 2 to 4 dimensions, of which the fourth is time. Components are samples."""

    gpu: int | None = None

    def __init__(self, image: Any) -> None:
        self._image = image

    def __str__(self) -> str:
        return "the SimpleITK image"

    def open_reader(self, options: ReadOptions, warn: Warn) -> Reader:
        given, count = self._image, self._image.GetDimension()
        if count > 4 or "label" in given.GetPixelIDTypeAsString():
            raise ResampleError("it must have at most 4 dimensions, and be no label map; cast it.")
        rank, sizes, spacing = min(count, 3), given.GetSize(), given.GetSpacing()
        affine = np.eye(4)
        directions = np.reshape(given.GetDirection(), (count, count))
        affine[:rank, :rank] = (directions * spacing)[:rank, :rank]
        affine[:rank, 3] = given.GetOrigin()[:rank]
        array = sitk.GetArrayViewFromImage(given).reshape(*[1] * (3 - rank), *sizes[::-1], -1)
        image = Image(
            "TZYXS"[-array.ndim :],
            array.shape,
            array.dtype,
            rank,
            spacing=(*spacing[:rank], None)[:3],
            unit="mm",
            affine=LPS @ affine,
            is_anatomical=True,
            frame_seconds=spacing[3] if count == 4 else None,
        )
        return ArrayReader(as_read(image, options, warn), array)

    def plan_output(
        self, source: Image, grids: Sequence[OutputGrid], options: WriteOptions, warn: Warn
    ) -> ArrayOutput:
        images = [with_real_values(source, grid, options) for grid in grids]
        if images[0].dtype == np.float16:
            warn("SimpleITK has no float16, so the result is float32.")
            images = [replace(image, dtype=np.dtype(np.float32)) for image in images]
        return ArrayOutput(images)

    def result(self, image: Image, array: Any) -> Any:
        rank, samples = image.spatial_rank, image.length("S")
        shape = [*image.spatial_shape, *[image.length("T")] * ("T" in image.axes)]
        is_vector = samples > 1
        made = sitk.GetImageFromArray(
            array.reshape(*shape[::-1], *[samples] * is_vector), isVector=is_vector
        )
        affine = image.affine_in("mm")
        affine = np.eye(4) if affine is None else LPS @ affine
        steps, origin = np.eye(len(shape)), np.zeros(len(shape))
        steps[:rank, :rank], origin[:rank] = affine[:rank, :rank], affine[:rank, 3]
        if "T" in image.axes:
            steps[-1, -1], origin[-1] = image.frame_seconds or 1, self._image.GetOrigin()[-1]
        spacing = np.linalg.norm(steps, axis=0)
        if np.linalg.matrix_rank(steps) < len(shape):
            raise ResampleError("its plane leaves the two dimensions that SimpleITK gives it.")
        made.SetSpacing(spacing.tolist())
        made.SetDirection((steps / spacing).ravel().tolist())
        made.SetOrigin(origin.tolist())
        return made
