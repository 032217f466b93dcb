"""What one `--transform` becomes, whichever tool wrote it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from resample_cli.core.records import record
from resample_cli.formats.image import Image
from resample_cli.transforms.links import Link

# Points are in RAS mm, or else in FSL's mm. ITK's are turned into RAS too, but ITK has a rule of
# its own for placing images.
Space = Literal["ras", "itk", "fsl"]


@record
class Transform:
    """A map from points nearer the output to points nearer the input, with what its file states."""

    links: tuple[Link, ...]  # The first acts first.
    tool: str
    space: Space = "ras"
    is_2d: bool = False
    is_per_volume: bool = False  # Its one link holds a matrix for each volume of the input.
    grid: Image | None = None  # This is the grid that it states for the output.
    source_grid: Image | None = None  # This is the one that it states for the input.
    needs_reference: bool = False  # It holds only for an output grid that it does not state.
    warnings: tuple[str, ...] = ()
    name: str = "the matrix"  # It is the argument as typed, with its prefixes.
    is_inverted: bool = False
    files: tuple[Path, ...] = ()  # These are all that it reads.
