"""What a command does to one image, worked out from its header alone."""

from __future__ import annotations

import math
from dataclasses import field
from typing import Any

import numpy as np

from resample_cli.core.records import record
from resample_cli.core.taps import Indices
from resample_cli.core.values import Bounds
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Matrix
from resample_cli.formats.part import Part
from resample_cli.planning.samplings import Sampling


@record
class Arrangement:
    """How the first sampling sees the input. Each entry is for the output's X, Y and Z."""

    source_axes: str = "XYZ"  # This is the input's axis that each runs along.
    # A map gives the input's index for each of the sampling's, to flip an axis or to extend it.
    index_maps: tuple[range | Indices | None, ...] = (None, None, None)


@record
class ValuePolicy:
    """What is done with values, and what is said about them, besides sampling."""

    # This real value lies past the input's edges. None stands for its nodata, or else for 0.
    fill: float | None = None
    uses_fill: bool = False
    dtype: np.dtype[Any] | None = None  # Real values are stored in this type, unless one is given.
    ignores_nan: bool = False
    clip: Bounds | None = None
    # These are by channel and then by sample. Where there is only one, it serves all.
    rescale: tuple[tuple[Bounds, ...], ...] | None = None
    is_rescaled: bool = False  # The input has been, so floats must stay between 0 and 1.
    keeps_constants: bool = True  # Every output's weights add up to 1.
    keeps_range: bool = True  # Results stay near the input's range, so display windows still fit.
    are_labels: bool = False  # A label that does not fit the output's type is an error.
    blends: bool = False  # An output may be a mixture of several inputs.
    reports_lost_labels: bool = False
    suspects_labels: bool = False  # Nobody chose the method, and it would blur labels.


@record
class Motion:
    """What a chain of transforms does to an image, besides changing its grid."""

    told: tuple[str, ...]  # It has a line for each transform, as that was understood.
    # For all volumes or for each, a 3x3 matrix from directions along the input's axes to the same
    # along the output's. There is none under a field.
    turns: Matrix | None


@record
class Plan:
    """Everything that decides the voxels of one level of an output. It holds only data."""

    grid: OutputGrid
    methods: tuple[str, ...]  # These are the names that reports give: one, or one for each axis.
    samplings: tuple[Sampling, ...]  # Each works on the result of the one before.
    arrangement: Arrangement = field(default_factory=Arrangement)
    # The part of the grid along X, Y and Z that the samplings give, if the rest is filled.
    covered: tuple[range, ...] | None = None
    values: ValuePolicy = field(default_factory=ValuePolicy)
    part: Part = field(default_factory=Part)  # All of the above takes this for the whole input.
    motion: Motion | None = None

    @property
    def method(self) -> str:
        return ",".join(self.methods)

    @property
    def work(self) -> float:
        """About how many multiply-adds each output sample takes."""
        total = sum(sampling.work * math.prod(sampling.size) for sampling in self.samplings)
        return total / math.prod(self.samplings[-1].size)
