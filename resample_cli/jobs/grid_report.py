"""An image's grid, as reports give it."""

from collections.abc import Sequence
from typing import Any

from resample_cli.formats.image import Image


def shapes_text(shapes: Sequence[Sequence[int]]) -> str:
    return ", ".join("x".join(map(str, shape)) for shape in shapes)


def lengths_text(lengths: Sequence[float | None], unit: str | None) -> str:
    numbers = "x".join("?" if length is None else f"{length:.5g}" for length in lengths)
    return f"{numbers} {unit}" if unit else numbers


def grid_text(image: Image) -> str:
    spacing = image.spacing[: image.spatial_rank]
    voxel = f" ({lengths_text(spacing, image.unit)})" if any(spacing) else ""
    return shapes_text([image.spatial_shape]) + voxel


def grid_fields(image: Image | None) -> dict[str, Any]:
    if image is None:
        return dict.fromkeys(("shape", "spacing", "unit", "dtype"))
    spacing = image.spacing[: image.spatial_rank]
    return {
        "shape": image.spatial_shape,
        "spacing": list(spacing) if any(spacing) else None,
        "unit": image.unit,
        "dtype": image.dtype.name,
    }
