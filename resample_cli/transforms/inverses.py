"""`inv:`, which undoes matrices. A field's inverse is a file of its own."""

import os
import re
from dataclasses import replace
from pathlib import Path

from resample_cli.core.errors import ResampleError
from resample_cli.transforms.geometry import inverse
from resample_cli.transforms.links import Linear
from resample_cli.transforms.prefixes import INVERSE
from resample_cli.transforms.transform import Transform

# Each turns the name of a field into the one that its tool, or custom, gives its inverse.
_RENAMINGS = (
    (r"Inverse(?=Warp|Composite)", ""),
    (r"(?<!Inverse)(Warp|Composite)(?=\.)", r"Inverse\1"),
    (r"from-([^_.]+)_to-([^_.]+)", r"from-\2_to-\1"),
    (r"^iy_", "y_"),
    (r"^y_", "iy_"),
    (r"_(inv|inverse|backward)(?=\.)", ""),
    *((r"^([^.]+)(?=\.)", rf"\1_{word}") for word in ("inv", "inverse", "backward")),
    (r"^([a-z_]+?)2([a-z_]+?)(?=(_warp)?\.)", r"\g<2>2\1"),
)


def inverted(transform: Transform, path: Path) -> Transform:
    matrices = [link.matrices for link in transform.links if isinstance(link, Linear)]
    if len(matrices) < len(transform.links):
        beside = _inverse_beside(path)
        cure = f"give {beside}" if beside else "give the inverse that the registration wrote"
        raise ResampleError(
            f"it holds a field or a spline, and {INVERSE} undoes only matrices; leave that out, "
            f"and {cure}."
        )
    return replace(
        transform,
        links=tuple(Linear(inverse(each)) for each in reversed(matrices)),
        grid=transform.source_grid,
        source_grid=transform.grid,
        is_inverted=True,
    )


def _inverse_beside(path: Path) -> Path | None:
    names = (re.sub(pattern, other, path.name, count=1) for pattern, other in _RENAMINGS)
    places = (path.parent / name for name in names if name != path.name)
    return next(filter(os.path.lexists, places), None)
