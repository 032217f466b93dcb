"""The links of a chain. Each takes a point nearer the output to one nearer the input.

Points, vectors and matrices are in X Y Z order. A link is plain data, so it can be hashed and sent
to a worker.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from resample_cli.core.boxes import Box
from resample_cli.core.errors import ResampleError
from resample_cli.core.records import record
from resample_cli.formats.image import Matrix


class Nodes(Protocol):
    """The vectors on a field's grid. They may be too many to hold, so they come in blocks."""

    @property
    def size_xyz(self) -> tuple[int, int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """It is float32 or float64."""

    def blocks(self, most_bytes: int, threads: int) -> Iterator[tuple[Box, NDArray[Any]]]:
        """Each value once, in the file's order, in boxes of [component, z, y, x].

        An array may have any strides, and is reused for the next. A third component that never
        comes is zero. Damage is raised as a ResampleError that names the file.
        """


@record
class Linear:
    """One 4x4 matrix, or one for each volume of the input."""

    matrices: Matrix  # Its shape is [count, 4, 4].


@record
class Deformation:
    """Takes the point p to `base @ p + mix @ u`, where u is the nodes' value at `to_grid @ p`.

    For offsets, `base` is the identity. For positions, it is zero along the axes that u gives.
    """

    nodes: Nodes
    to_grid: Matrix  # It is 4x4, and gives a position among the nodes, by their indices.
    base: Matrix  # It is 4x4.
    mix: Matrix  # It is 3x3.
    # The nodes are the coefficients of a B-spline of this degree, which is 1 for a dense field.
    # Past the grid a dense field's edge repeats, and a smoother one's taps count as zero. Along an
    # axis of one node, that node is the only tap.
    degree: int
    # The field holds between these positions among the nodes, which may be infinite.
    low: tuple[float, float, float]
    high: tuple[float, float, float]
    fills_outside: bool  # Elsewhere, the output takes the fill. Otherwise u is zero there.


Link = Linear | Deformation


def merged(links: Iterable[Link]) -> tuple[Link, ...]:
    """The same map, with each run of matrices as one."""
    kept: list[Link] = []
    for link in links:
        if isinstance(link, Linear) and kept and isinstance(kept[-1], Linear):
            with np.errstate(all="ignore"):
                kept[-1] = product = Linear(link.matrices @ kept[-1].matrices)
            if not np.isfinite(product.matrices).all():
                raise ResampleError("the transforms' matrices overflow together; check each one.")
        else:
            kept.append(link)
    return tuple(kept)
