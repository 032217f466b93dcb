"""What people ask about an image, worked out from its header."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from resample_cli.formats.image import Image, tidy


def field_of_view(image: Image) -> list[float | None] | None:
    pairs = list(zip(image.size_xyz, image.spacing, strict=True))[: image.spatial_rank]
    extents = [None if step is None else tidy(length * step) for length, step in pairs]
    return extents if any(extents) else None


def orientation(image: Image) -> str | None:
    """The side of the body that each axis points to most, such as RAS."""
    if image.affine is None or not image.is_anatomical:
        return None
    from nibabel.orientations import aff2axcodes

    return "".join(code or "?" for code in aff2axcodes(np.asarray(image.affine)))


def bytes_on_disk(files: Sequence[Path]) -> int | None:
    """None for an image that lies elsewhere."""
    parts = (part for path in set(files) for part in (path.rglob("*") if path.is_dir() else [path]))
    return sum(part.stat().st_size for part in parts if part.is_file()) or None
