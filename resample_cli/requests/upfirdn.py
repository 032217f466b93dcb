"""The request of `upfirdn`."""

import numpy as np

from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError
from resample_cli.core.filters import RADIAL_NAMES, brightness_gain, named_filter
from resample_cli.core.units import parse_number
from resample_cli.core.upfirdn import EDGES, FilterAxis, check_pads, pads_xy
from resample_cli.formats.base import Warn, WriteOptions
from resample_cli.formats.image import Image
from resample_cli.planning.mappings import grid_of
from resample_cli.planning.plan import Arrangement, Plan, ValuePolicy
from resample_cli.planning.samplings import Filtering
from resample_cli.requests import parsing
from resample_cli.requests.base import Request
from resample_cli.requests.filters import read_filter
from resample_cli.requests.selection import Selection
from resample_cli.requests.sizing import check_axis_count


class Upfirdn(Request):
    """Upsample, filter and downsample. Factors are for X and Y, or for X, Y and Z."""

    name = "upfirdn"

    def __init__(
        self,
        filter: str | Floats,
        up: str = "1",
        down: str = "1",
        pad: str = "same",
        gain: str = "auto",
        flip_filter: bool = False,
        edge: str = "zero",
        selection: Selection | None = None,
    ) -> None:
        super().__init__(selection)
        taps = read_filter(filter)
        self.up, self.down = parsing.factors(up, "--up"), parsing.factors(down, "--down")
        self.pads = None if pad == "same" else _pads(pad)
        given_gain = None if gain == "auto" else float(parse_number(gain, "--gain"))
        self.flip = flip_filter
        self.edge = parsing.choice(edge, "--edge", EDGES)
        with parsing.blaming("--filter"):
            self.filters = self._filters(taps)
        self.gain = brightness_gain(self.filters, self.up) if given_gain is None else given_gain

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        check_axis_count(len(self.up), image, "--up")
        check_axis_count(len(self.down), image, "--down")
        if image.is_labels:
            warn("it holds labels, which a filter blends; `resize --method label` keeps them.")
        axes = self._axes(image)
        grid = grid_of([axis.grid for axis in axes])
        extended, index_maps = zip(*(axis.extended(self.edge) for axis in axes), strict=True)
        brightness = self.gain * np.prod([taps.sum() for taps in self.filters])
        keeps_range = bool(np.isclose(brightness, np.prod(self.up), rtol=1e-3))
        return [
            Plan(
                grid,
                ("upfirdn",),
                (Filtering(extended, self.filters, self.flip, self.gain),),
                Arrangement(index_maps=index_maps),
                values=ValuePolicy(keeps_constants=False, keeps_range=keeps_range, blends=True),
            )
        ]

    def _filters(self, taps: str | Floats) -> tuple[Floats, ...]:
        """One 2-D filter, or a 1-D one for each of Z, Y and X."""
        (up_x, up_y, up_z), (down_x, down_y, down_z) = self._factors()
        filters_z = up_z > 1 or down_z > 1
        if isinstance(taps, str) and taps in RADIAL_NAMES:
            taps = named_filter(taps, (up_y, up_x), (down_y, down_x))
        if isinstance(taps, str):
            factors = ((up_z, down_z), (up_y, down_y), (up_x, down_x))
            z, y, x = (named_filter(taps, [up], [down]) for up, down in factors)
        elif taps.ndim == 1:
            z = y = x = taps
        elif filters_z:
            raise ResampleError(
                "a 2-D filter cannot run along Z; use a 1-D filter, or no third factor."
            )
        else:
            return (taps,)
        return z if filters_z else np.ones(1), y, x

    def _factors(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (*self.up, 1)[:3], (*self.down, 1)[:3]

    def _axes(self, image: Image) -> list[FilterAxis]:
        filters = self.filters
        tap_counts = (*filters[0].shape[::-1], 1) if len(filters) == 1 else map(len, filters[::-1])
        pads = (*(self.pads or (None, None)), None)
        return [
            FilterAxis.padded_same(*axis) if pad is None else FilterAxis(*axis, *pad)
            for pad, axis in zip(
                pads, zip(image.size_xyz, tap_counts, *self._factors(), strict=True), strict=True
            )
        ]


def _pads(text: str) -> tuple[tuple[int, int], tuple[int, int]]:
    pads = [parsing.whole(word, "--pad") for word in parsing.split(text)]
    with parsing.blaming("--pad"):
        check_pads(pads)
        return pads_xy(pads)
