"""The images that a file holds, as its pages and its description lay them out."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from tifffile import TiffPage

from resample_cli.core.records import record
from resample_cli.formats.base import Warn
from resample_cli.formats.tiff.damage import Misfit
from resample_cli.formats.tiff.directories import Directories, Page

# Neither OME's schema nor ImageJ counts further than this.
_MOST_PLANES = 2**31 - 1
ACCESSORY = "accessory"  # This is the kind of a thumbnail, a label or a macro photograph.


class LazyPages:
    """Pages whose directories are read when they are asked for, while their file is open."""

    def __init__(self, count: int, located: Callable[[int], Page]) -> None:
        self._count, self._located = count, located

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Page:
        return self._located(number)


Pages = list[Page] | LazyPages


@record
class Series:
    """One of the images that a file holds."""

    kind: str  # plain, imagej, ome, shaped, or a vendor's name
    axes: str  # as stored, in tifffile's letters
    shape: tuple[int, ...]
    keyframe: TiffPage
    pages: Pages  # A lone page of a longer series is followed in the file by the others' samples.
    xml: str = ""  # the OME metadata, of this image alone
    files: tuple[Path, ...] = ()  # These are the further files of a set.
    levels: Sequence[Series] | None = None  # The smaller ones, where a vendor's layout lists them.


@record
class Contents:
    """What a description says that a file holds."""

    # Each is laid out only when it is called, as an OME image's may open many files.
    images: Sequence[Callable[[], Series]]
    listed: Collection[int]  # These are the file's pages that the images account for.
    default: int = 0
    are_planes: bool = False  # The images are single pages that are stored alike.
    # A thumbnail, a label or a macro photograph is no image, but --series can name it after those.
    accessories: Sequence[Series] = ()
    shapes: Sequence[list[int]] | None = None  # They are the images', if the description has them.

    @classmethod
    def of(cls, found: Sequence[Series], listed: Collection[int]) -> Contents:
        are_planes = len(found) > 1 and all(
            series.keyframe.hash == found[0].keyframe.hash and series.shape == series.keyframe.shape
            for series in found
        )
        return cls([_given(series) for series in found], listed, are_planes=are_planes)


def _given(series: Series) -> Callable[[], Series]:
    return lambda: series


def series_of(kind: str, sizes: dict[str, int], keyframe: TiffPage, pages: Pages) -> Series:
    """`sizes` has the axes that count pages, slowest first. Those of length 1 are left out."""
    long = {axis: length for axis, length in sizes.items() if length != 1}
    axes, shape = "".join(long) + keyframe.axes, (*long.values(), *keyframe.shape)
    return Series(kind, axes, shape, keyframe, pages)


def plain_stacks(file: Directories, indices: Iterable[int]) -> list[Series]:
    """A stack for each group of these pages that are stored alike."""
    groups: dict[int, list[int]] = {}
    for index in indices:
        groups.setdefault(file.layouts[index], []).append(index)
    return [stack_of(file, group) for group in groups.values()]


def stack_of(file: Directories, indices: Sequence[int]) -> Series:
    keyframe = file.keyframe(indices[0])
    pages = LazyPages(len(indices), lambda number: file.page(indices[number], keyframe))
    return series_of("plain", {"I": len(indices)}, keyframe, pages)


def shortened(sizes: dict[str, int], held: int, warn: Warn) -> dict[str, int]:
    """The axes that the first `held` planes fill, as when an acquisition was stopped early."""
    planned = math.prod(sizes.values())
    if not 0 < held <= planned <= _MOST_PLANES:
        raise Misfit(f"it lists {planned} planes, and {held} can be found")
    filled, room = {}, held
    for axis, length in reversed(sizes.items()):
        filled[axis] = min(length, room)
        room = max(1, room // length)
    read = math.prod(filled.values())
    changes = (f"{axis} = {filled[axis]} of {n}" for axis, n in sizes.items() if filled[axis] != n)
    warn(
        f"its description plans {planned} planes, but they end after {held}, so "
        f"{'those' if read == held else f'the first {read}'} are read, as {' and '.join(changes)}; "
        "if there should be more, copy or export it again."
    )
    return {axis: filled[axis] for axis in sizes}
