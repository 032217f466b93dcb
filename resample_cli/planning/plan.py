"""What a command does to one image, worked out from its header alone."""

from __future__ import annotations

from dataclasses import field

from resample_cli.core.records import record
from resample_cli.core.taps import Indices
from resample_cli.formats.grid import OutputGrid
from resample_cli.planning.samplings import Sampling


@record
class Arrangement:
    """How the first sampling sees the input. Each entry is for the output's X, Y and Z."""

    source_axes: str = "XYZ"  # This is the input's axis that each runs along.
    # A map gives the input's index for each of the sampling's, to flip an axis or to extend it.
    index_maps: tuple[Indices | None, ...] = (None, None, None)


@record
class ValuePolicy:
    """What is done with values, and what is said about them, besides sampling."""

    fill: float = 0  # This is the real value past the input's edges.
    uses_fill: bool = False
    keeps_constants: bool = True  # Every output's weights add up to 1.
    keeps_range: bool = True  # Results stay near the input's range, so display windows still fit.
    are_labels: bool = False  # A label that does not fit the output's type is an error.
    reports_lost_labels: bool = False
    suspects_labels: bool = False  # Nobody chose the method, and it would blur labels.


@record
class Plan:
    """Everything that decides the voxels of one level of an output. It holds only data."""

    grid: OutputGrid
    method: str  # This is the name that reports give.
    samplings: tuple[Sampling, ...]  # Each works on the result of the one before.
    arrangement: Arrangement = field(default_factory=Arrangement)
    # The part of the grid along X, Y and Z that the samplings give, if the rest is filled.
    covered: tuple[range, ...] | None = None
    values: ValuePolicy = field(default_factory=ValuePolicy)

    @property
    def work(self) -> float:
        """About how many multiply-adds each output sample takes."""
        return sum(sampling.work for sampling in self.samplings)
