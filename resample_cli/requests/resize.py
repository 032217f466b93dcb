"""The requests of `resize` and of `convert`, which is the same without interpolation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.resize import check_methods
from resample_cli.formats.base import HeldImage, Warn, WriteOptions
from resample_cli.formats.image import Image
from resample_cli.formats.spacing import placed
from resample_cli.planning.plan import Plan
from resample_cli.planning.planner import plan_sampling
from resample_cli.requests import parsing
from resample_cli.requests.base import Request
from resample_cli.requests.grids import GridOptions, warn_of_grid
from resample_cli.requests.methods import with_method_rules
from resample_cli.requests.partner_files import open_partner_image
from resample_cli.requests.selection import Selection
from resample_cli.requests.sizing import Spacing, check_axis_count
from resample_cli.requests.values import ValueOptions


class Regridding(Request):
    """A request that may take its grid from a reference."""

    def __init__(
        self,
        grid: GridOptions,
        like: str | None,
        selection: Selection | None,
        values: ValueOptions | None,
    ) -> None:
        super().__init__(selection, values)
        self.grid = grid
        self.reference: Image | None = None
        if like is not None:
            self.partners["--like"] = like

    def _open_partner(self, option: str, path: str | HeldImage, warn: Warn) -> Iterable[Path]:
        if option != "--like":
            return super()._open_partner(option, path, warn)
        with closing(open_partner_image(path, warn)) as reader:
            if placed(reader.image).affine is None:
                raise ResampleError("it has no position or voxel size; use --size instead.")
            self.like, self.reference = path, reader.image
            return reader.files


class Resize(Regridding):
    """Put an image on a new grid."""

    name = "resize"

    def __init__(
        self,
        grid: GridOptions,
        like: str | None = None,
        method: str | None = None,
        antialias: bool = True,
        selection: Selection | None = None,
        values: ValueOptions | None = None,
    ) -> None:
        super().__init__(grid, like, selection, values)
        turns = grid.orient is not None or grid.deoblique
        if like is not None and turns:
            raise UsageError(
                "--like takes the reference's axes, so leave out --orient and --deoblique."
            )
        if not (like is not None or turns or grid.sizing or grid.final_size):
            raise UsageError(
                "give one of --scale, --size, --spacing, --like, or --orient, --deoblique or "
                "--crop-or-pad; to keep the grid, use `resample convert`."
            )
        is_realigned = isinstance(grid.sizing, Spacing) and grid.sizing.align != "center"
        has_fill = grid.fill is not None or grid.repeats_edges
        if has_fill and not (like is not None or turns or grid.final_size or is_realigned):
            raise UsageError(
                "--fill only applies with --like, --deoblique or --crop-or-pad; leave it out."
            )
        self.methods = () if method is None else tuple(parsing.per_axis(method, "--method"))
        with parsing.blaming("--method"):
            check_methods(self.methods)
        self.antialias = antialias

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        check_axis_count(len(self.methods), image, "--method")
        named = self.methods or ("label" if image.is_labels else "linear",)
        unnamed = "nearest" if {"label", "max"} & set(named) else "linear"
        methods = (named * 3 if len(set(named)) == 1 else (*named, unnamed))[:3]
        plan = _planned(self.grid, image, self.reference, methods, self.antialias, warn)
        return [with_method_rules(plan, image, named, bool(self.methods), warn)]


class Convert(Request):
    """Select, turn, pad and store, with no value changed on the way."""

    name = "convert"

    def __init__(
        self,
        orient: str | None = None,
        crop_or_pad: str | None = None,
        fill: str | None = None,
        selection: Selection | None = None,
        values: ValueOptions | None = None,
    ) -> None:
        super().__init__(selection, values)
        self.grid = GridOptions(orient=orient, crop_or_pad=crop_or_pad, fill=fill)

    def plans(self, image: Image, output: WriteOptions, warn: Warn) -> list[Plan]:
        plan = _planned(self.grid, image, None, ["nearest"] * 3, False, warn)
        values = replace(plan.values, are_labels=image.is_labels)
        return [replace(plan, methods=("copy",), values=values)]


def _planned(
    options: GridOptions,
    image: Image,
    reference: Image | None,
    methods: Sequence[str],
    antialias: bool,
    warn: Warn,
) -> Plan:
    grid, mapping = options.build(image, reference, methods, warn)
    plan = plan_sampling(grid, mapping, methods, antialias)
    warn_of_grid(image, grid, mapping, methods, warn)
    return replace(plan, values=replace(plan.values, fill=options.fill))
