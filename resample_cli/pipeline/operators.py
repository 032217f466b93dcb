"""The recipes of `up3d` and `upfirdn`."""

from functools import partial

import numpy as np

from resample_cli.core.curves import Floats
from resample_cli.core.errors import ResampleError
from resample_cli.core.filters import RADIAL_NAMES, brightness_gain, named_filter
from resample_cli.core.records import record
from resample_cli.core.up3d import as_sampled, up3d_operation
from resample_cli.core.upfirdn import Stage, upfirdn_operation
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.pipeline.recipe import Recipe, check_axis_count, regrid_of, separable_work
from resample_cli.pipeline.sizing import Scale, Size


@record
class Up3d:
    sizing: Scale | Size
    keeps_values = True

    def recipe(self, image: Image, warn: Warn) -> Recipe:
        grids = self.sizing.grids(image)
        return Recipe(
            regrid_of([as_sampled(grid) for grid in grids]),
            "nearest",
            partial(up3d_operation, grids[::-1]),
            are_labels=image.is_labels,
        )


@record
class Upfirdn:
    """Factors are for X and Y, or X, Y and Z."""

    filter: str | Floats
    up: tuple[int, ...] = (1, 1)
    down: tuple[int, ...] = (1, 1)
    pads: tuple[tuple[int, int], tuple[int, int]] | None = None  # X, Y; None is `same`
    gain: float | None = None  # None keeps brightness
    flip: bool = False
    edge: str = "zero"

    def filters(self) -> list[Floats]:
        """One 2-D filter, or a 1-D one for each of Z, Y and X."""
        (up_x, up_y, up_z), (down_x, down_y, down_z) = self._factors()
        filters_z = up_z > 1 or down_z > 1
        taps = self.filter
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
            return [taps]
        return [z if filters_z else np.ones(1), y, x]

    def recipe(self, image: Image, warn: Warn) -> Recipe:
        check_axis_count(len(self.up), image, "--up")
        check_axis_count(len(self.down), image, "--down")
        if image.is_labels:
            warn("it holds labels, which a filter blends; `resize --method label` keeps them.")
        filters = self.filters()
        stages = self._stages(image, filters)
        grids = [stage.grid for stage in stages]
        extended, index_maps = zip(*(stage.extended(self.edge) for stage in stages), strict=True)
        gain = brightness_gain(filters, self.up) if self.gain is None else self.gain
        taps = [stage.taps / stage.up for stage in stages]
        return Recipe(
            regrid_of(grids),
            "upfirdn",
            partial(upfirdn_operation, extended[::-1], filters, self.flip, gain),
            # A 2-D filter's sums stay in registers, and take a third as long as a table's.
            work=taps[0] * taps[1] / 3 if len(filters) == 1 else separable_work(grids, taps),
            index_maps=index_maps,
            keeps_constants=False,
        )

    @property
    def keeps_values(self) -> bool:
        filters = self.filters()
        sums = [taps.sum() for taps in filters]
        gain = brightness_gain(filters, self.up) if self.gain is None else self.gain
        return bool(np.isclose(gain * np.prod(sums), np.prod(self.up), rtol=1e-3))

    def _factors(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (*self.up, 1)[:3], (*self.down, 1)[:3]

    def _stages(self, image: Image, filters: list[Floats]) -> list[Stage]:
        tap_counts = (*filters[0].shape[::-1], 1) if len(filters) == 1 else map(len, filters[::-1])
        pads = (*(self.pads or (None, None)), None)
        return [
            Stage.padded_same(*axis) if pad is None else Stage(*axis, *pad)
            for pad, axis in zip(
                pads, zip(image.size_xyz, tap_counts, *self._factors(), strict=True), strict=True
            )
        ]
