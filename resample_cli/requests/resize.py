"""The request of `resize`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.core.grid import ALIGNS, Align
from resample_cli.core.resize import check_methods
from resample_cli.core.units import parse_number
from resample_cli.formats.base import ReadOptions, Warn, ignore
from resample_cli.formats.grid import OutputGrid
from resample_cli.formats.image import Image
from resample_cli.formats.table import FormatSpec, open_image
from resample_cli.planning.mappings import AxisMapping, grid_of, mapping_of, reach
from resample_cli.planning.plan import Plan
from resample_cli.planning.planner import plan_sampling
from resample_cli.planning.world import index_matrix, placed
from resample_cli.requests import parsing
from resample_cli.requests.base import Request
from resample_cli.requests.sizing import Scale, Size, Spacing, check_axis_count


class Resize(Request):
    """Put an image on a new grid: by scale, size or voxel spacing, or like another image."""

    name = "resize"
    target: Scale | Size | Spacing | Image

    def __init__(
        self,
        scale: str | None = None,
        size: str | None = None,
        spacing: str | None = None,
        like: str | None = None,
        align: str | None = None,
        fill: str | None = None,
        method: str | None = None,
        antialias: bool = True,
    ) -> None:
        parsing.only_one({"--scale": scale, "--size": size, "--spacing": spacing, "--like": like})
        rule = cast(Align, "center" if align is None else parsing.choice(align, "--align", ALIGNS))
        if like is not None and align is not None:
            raise UsageError("--like places voxels by world coordinates, so leave out --align.")
        if spacing is not None and rule != "center":
            raise UsageError(f"--align {rule} does not go with --spacing; use --size or --scale.")
        if fill is not None and like is None:
            raise UsageError("--fill only applies with --like; leave it out.")
        self.methods = () if method is None else tuple(parsing.per_axis(method, "--method"))
        with parsing.blaming("--method"):
            check_methods(self.methods)
        self.antialias = antialias

        if like is not None:
            self.partners = {"--like": like}
        elif spacing is not None:
            self.target = Spacing(
                "iso" if spacing == "iso" else parsing.lengths(spacing, "--spacing")
            )
        elif size is not None:
            self.target = Size(parsing.sizes(size), rule)
        else:
            self.target = Scale(parsing.scales(scale or ""), rule)
        self.fill = _fill(fill)

    def _open_partner(self, option: str, path: str) -> Iterable[Path]:
        with closing(open_image(path, ReadOptions(), ignore)) as reader:
            if placed(reader.image).affine is None:
                raise ResampleError("it has no position or voxel size; use --size instead.")
            self.target = reader.image
            return reader.files

    def plans(self, image: Image, output: FormatSpec, warn: Warn) -> list[Plan]:
        check_axis_count(len(self.methods), image, "--method")
        named = self.methods or ("label" if image.is_labels else "linear",)
        if "spline" in named and image.dtype.kind in "fc":
            warn("with spline, a NaN in the input spreads 8 voxels each way; cubic spreads 2.")
        if image.is_labels and not set(named) <= {"label", "nearest"}:
            warn("it holds labels, which this method blends; --method label keeps them.")
        methods = (named * 3 if len(set(named)) == 1 else (*named, "linear"))[:3]
        if isinstance(self.target, Image):
            plan = self._like(image, self.target, methods, warn)
        else:
            grids = tuple(self.target.grids(image))
            plan = plan_sampling(grid_of(grids), AxisMapping(grids), methods, self.antialias)
        values = replace(
            plan.values,
            are_labels="label" in named or (image.is_labels and set(named) == {"nearest"}),
            reports_lost_labels="label" in named,
            suspects_labels=not self.methods and not image.is_labels and plan.work > 0,
        )
        return [replace(plan, method=",".join(named), values=values)]

    def _like(self, image: Image, reference: Image, methods: Sequence[str], warn: Warn) -> Plan:
        size, matrix = reference.size_xyz, index_matrix(image, reference, warn)
        mapping = mapping_of(matrix, image.size_xyz, size)
        keeps_axes = isinstance(mapping, AxisMapping) and mapping.source_axes == (0, 1, 2)
        if not keeps_axes or (np.diag(matrix) < 0).any():
            warn(
                "the axes turn, but vectors in the image and a .bvec beside it are not reoriented."
            )
        grid = OutputGrid(size, np.eye(4), matrix, reference)
        plan = plan_sampling(grid, mapping, methods, self.antialias)
        if mapping.misses_input:
            warn("the reference lies wholly outside it, so the output holds only --fill.")
        low, high = reach(matrix, size)
        uses_fill = not ((low >= 0) & (high < image.size_xyz)).all()
        return replace(plan, values=replace(plan.values, fill=self.fill, uses_fill=uses_fill))


def _fill(text: str | None) -> float:
    if text is not None and text.lower() == "nan":
        return float("nan")
    value = parse_number("0" if text is None else text, "--fill")
    # A label too large for a float stays exact.
    return int(value) if value.denominator == 1 and abs(value) < 1 << 64 else float(value)
