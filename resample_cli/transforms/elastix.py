"""elastix's TransformParameters files. Each names the stage before it, which acts first."""

import filecmp
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from resample_cli.core.errors import ResampleError, explain
from resample_cli.formats import disk
from resample_cli.formats.image import Image, Matrix
from resample_cli.transforms import geometry
from resample_cli.transforms.itk import HeldParameters, lps_grid, spline_on
from resample_cli.transforms.itk_matrices import ras_matrix
from resample_cli.transforms.links import Link
from resample_cli.transforms.stated_numbers import counted, numbers, shown
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import CUT_SHORT, read_text

_MOST_STAGES = 100
_MOST_LINES = 10_000
_ENTRY = re.compile(r'\(\s*(\w++)((?:[^")]++|"[^"]*+")*+)\)\s*(?://.*)?')
# These are ITK's names for elastix's classes, given the number of dimensions.
_MATRICES = {
    "TranslationTransform": "TranslationTransform",
    "EulerTransform": "Euler{}DTransform",
    "SimilarityTransform": "Similarity{}DTransform",
    "AffineTransform": "AffineTransform",
}
_SPLINES = ("BSplineTransform", "RecursiveBSplineTransform")
# Each has the one value that is read, which is also what its absence means.
_SETTINGS = {
    "HowToCombineTransforms": "Compose",
    "UseDirectionCosines": "true",
    "UseBinaryFormatForTransformationParameters": "false",
    "UseCyclicTransform": "false",
    "BSplineTransformSplineOrder": "3",
}
_EARLIER_KEYS = ("InitialTransformParameterFileName", "InitialTransformParametersFileName")
_NO_EARLIER = "NoInitialTransform"


class _ElastixStage:
    """One file's entries, and the link that they define."""

    def __init__(self, text: str) -> None:
        self._entries = _entries(text)
        kind = self._word("Transform")
        if kind not in (*_MATRICES, *_SPLINES):
            raise ResampleError(
                f"it holds elastix's class '{shown(kind)}', which is not read; convert it to a "
                "field with transformix -def all."
            )
        if "TransformParameters" not in self._entries:
            raise ResampleError(
                "it has no (TransformParameters), so it is cut short or holds a registration's "
                "settings; give the TransformParameters file that elastix wrote."
            )
        for key, value in _SETTINGS.items():
            if self._word(key, value) != value:
                raise ResampleError(
                    f"its {key} is {shown(self._word(key))}, and only {value} is read; convert it "
                    "to a field with transformix -def all."
                )
        if self._word("FixedImageDimension") not in ("2", "3"):
            raise ResampleError("it is neither 2-D nor 3-D, and only those are read.")
        self.rank = int(self._word("FixedImageDimension"))
        self.link = self._link(kind)
        names = (self._word(key) for key in _EARLIER_KEYS if key in self._entries)
        self.earlier = next(names, _NO_EARLIER)

    def output_grid(self) -> Image | None:
        return self._grid("") if "Size" in self._entries else None

    def _link(self, kind: str) -> Link:
        parameters = numbers(self._word("TransformParameters"), "its TransformParameters")
        if kind in _SPLINES:
            return spline_on(self._grid("Grid"), HeldParameters(parameters), degree=3)
        fixed = np.empty(0)
        if kind != "TranslationTransform":
            fixed = self._numbers("CenterOfRotationPoint", self.rank)
        if kind == "EulerTransform" and self.rank == 3:
            fixed = np.append(fixed, self._word("ComputeZYX", "false") == "true")
        name = _MATRICES[kind].format(self.rank)
        return geometry.linear(ras_matrix(name, self.rank, parameters, fixed))

    def _grid(self, start: str) -> Image:
        rank = self.rank
        size, origin, spacing = (
            self._numbers(start + key, rank) for key in ("Size", "Origin", "Spacing")
        )
        first = self._numbers(f"{start}Index", rank, np.zeros(rank))
        # elastix lists directions by columns, where ITK lists them by rows.
        directions = self._numbers(f"{start}Direction", rank * rank).reshape(rank, rank).T
        return lps_grid(size, origin + directions @ (spacing * first), spacing, directions)

    def _word(self, key: str, default: str | None = None) -> str:
        value = self._entries.get(key, default)
        if value is None:
            raise ResampleError(f"it has no ({key}), {CUT_SHORT}")
        return value.strip('"')

    def _numbers(self, key: str, count: int, default: Matrix | None = None) -> Matrix:
        if default is not None and key not in self._entries:
            return default
        return counted(numbers(self._word(key), f"its {key}"), count, f"its {key}")


def _entries(text: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    lines = re.finditer(r"^[^\S\n]*+(?!//)(\S.*)", text, re.MULTILINE)
    for line in islice(lines, _MOST_LINES):
        entry = _ENTRY.fullmatch(line[1])
        if not entry:
            raise ResampleError(f"its line '{shown(line[1])}' is no (Key value), {CUT_SHORT}")
        if entry[1] in entries:
            raise ResampleError(f"it has ({shown(entry[1])}) twice; keep the one that is meant.")
        entries[entry[1]] = entry[2].strip()
    if next(lines, None):
        raise ResampleError(f"it has more than the limit of {_MOST_LINES:,} entries.")
    return entries


def read_elastix(path: Path, text: str) -> Transform:
    stages, paths = [_ElastixStage(text)], [path]
    warnings = []
    while stages[-1].earlier != _NO_EARLIER:
        if len(stages) == _MOST_STAGES:
            raise ResampleError(f"it has more than the limit of {_MOST_STAGES} stages.")
        found, *others = _places_of(stages[-1].earlier, paths)
        try:
            stages.append(_ElastixStage(read_text(found)))
        except (ResampleError, OSError) as error:
            cause = explain(error, str(found))
            raise ResampleError(f"as for its earlier stage {found}, {cause}") from error
        paths.append(found)
        if rival := next((each for each in others if not filecmp.cmp(found, each, False)), None):
            warnings.append(
                f"its earlier stage is read from {found}, but {rival} differs from that; if that "
                f"one is meant, correct the path in {paths[-2]}."
            )
    if len({stage.rank for stage in stages}) > 1:
        raise ResampleError("its stages mix 2-D and 3-D; correct the path of the earlier one.")
    return Transform(
        tuple(stage.link for stage in reversed(stages)),
        "elastix",
        "itk",
        is_2d=stages[0].rank == 2,
        grid=stages[0].output_grid(),
        warnings=tuple(warnings),
        files=tuple(paths),
    )


def _places_of(typed: str, later: Sequence[Path]) -> list[Path]:
    """The files that a stage's path may mean, the likeliest first.

    The path is as it was typed at the registration, maybe on Windows, and its folder has often
    been moved since.
    """
    folder, parts = later[-1].absolute().parent, re.split(r"[/\\]", typed)
    places = (Path(typed), folder / typed, folder / parts[-1], folder.parent.joinpath(*parts[-2:]))
    present = [place for place in places if os.path.isfile(place)]  # noqa: PTH113
    taken = {disk.identity(path) for path in later}
    if fresh := [place for place in present if disk.identity(place) not in taken]:
        return fresh
    if present:
        raise ResampleError(
            f"its earlier stage, {shown(parts[-1])}, leads back to a later one, in a loop; correct "
            f"the path in {later[-1]}."
        )
    raise ResampleError(
        f"its earlier stage, {shown(parts[-1])}, is neither where it says nor beside it; put it "
        f"beside {later[-1]}."
    )
