"""What people ask about an image, worked out from its header."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from resample_cli.formats.disk import files_under
from resample_cli.formats.image import Image, tidy


def field_of_view(image: Image) -> list[float | None] | None:
    pairs = list(zip(image.size_xyz, image.spacing, strict=True))[: image.spatial_rank]
    extents = [None if step is None else tidy(length * step) for length, step in pairs]
    return extents if any(extents) else None


def bytes_on_disk(files: Sequence[Path]) -> int | None:
    """None for an image that lies elsewhere."""
    return sum(file.stat().st_size for file in files_under(set(files))) or None


def shape_text(image: Image) -> str:
    return "x".join(map(str, image.size_xyz[: image.spatial_rank]))


def lengths_text(lengths: Sequence[float | None], unit: str | None) -> str:
    numbers = "x".join("?" if length is None else f"{length:.5g}" for length in lengths)
    return f"{numbers} {unit}" if unit else numbers


def grid_text(image: Image) -> str:
    spacing = image.spacing[: image.spatial_rank]
    return shape_text(image) + (f" ({lengths_text(spacing, image.unit)})" if any(spacing) else "")


def grid_fields(image: Image | None) -> dict[str, Any]:
    if image is None:
        return dict.fromkeys(("shape", "spacing", "unit", "dtype"))
    spacing = image.spacing[: image.spatial_rank]
    return {
        "shape": list(image.size_xyz[: image.spatial_rank]),
        "spacing": list(spacing) if any(spacing) else None,
        "unit": image.unit,
        "dtype": image.dtype.name,
    }
