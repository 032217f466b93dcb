"""Watch tiles go by, for labels that vanish and for labels that nobody declared."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from resample_cli import native
from resample_cli.backends.voxels import Voxels
from resample_cli.core.values import cast, rescaled
from resample_cli.formats.base import Warn
from resample_cli.planning.plan import ValuePolicy
from resample_cli.streaming.watch import Watch

_MOST_LABELS = 200_000
_MOST_NAMED = 20
# `thin_out` keeps nearly every voxel of noise, so tiles go to it in parts of this size.
_PART_BYTES = 4 << 20
_ENOUGH_EVIDENCE = 1 << 17


def label_watch(values: ValuePolicy, voxels: Voxels) -> Watch:
    if values.reports_lost_labels and values.clip is None and values.rescale is None:
        return _VanishingLabels(voxels)
    is_plain = voxels.samples == 1 and voxels.source.dtype.kind in "iuf"
    return _UndeclaredLabels() if values.suspects_labels and is_plain else Watch()


class _VanishingLabels(Watch):
    """Lists the labels on both sides, to name those that the output lacks."""

    def __init__(self, voxels: Voxels) -> None:
        self.voxels = voxels
        self.before: set[tuple[Any, ...]] = set()
        self.after: set[tuple[Any, ...]] = set()

    def see_input(self, tile: NDArray[Any]) -> None:
        source, target = self.voxels.source, self.voxels.target
        if len(self.before) <= _MOST_LABELS:
            labels = cast(rescaled(_distinct(tile), source, target), target.dtype)
            self.before.update(map(tuple, labels[: _MOST_LABELS + 1].tolist()))

    def see_output(self, tile: NDArray[Any]) -> None:
        if len(self.after) <= _MOST_LABELS:
            self.after.update(map(tuple, _distinct(tile)[: _MOST_LABELS + 1].tolist()))

    def merge(self, other: Self) -> None:
        if len(self.before) <= _MOST_LABELS:
            self.before |= other.before
            self.after |= other.after

    def report(self, warn: Warn) -> None:
        if len(self.before) > _MOST_LABELS:
            warn(f"with over {_MOST_LABELS:,} labels, it was not checked whether any vanish.")
            return
        slope, intercept = self.voxels.target.scaling
        lost = [label for label in self.before - self.after if not np.isnan(label).any()]
        names = [
            ":".join(
                _spelled(v if (slope, intercept) == (1, 0) else v * slope + intercept)
                for v in label
            )
            for label in sorted(lost, key=lambda label: np.real(label).tolist())[:_MOST_NAMED]
        ]
        if lost:
            more = f" and {len(lost) - len(names):,} more" if len(lost) > len(names) else ""
            warn(f"labels vanish on the new grid: {', '.join(names)}{more}.")


def _on_host(tile: Any) -> NDArray[Any]:
    return tile if isinstance(tile, np.ndarray) else tile.get()


def _spelled(value: Any) -> str:
    return str(value + 0).removesuffix(".0")


def _distinct(tile: NDArray[Any]) -> NDArray[Any]:
    """The tile's voxels, each once. `thin_out` drops most repeats, so few are left to sort."""
    voxels = np.ascontiguousarray(_on_host(tile)).reshape(-1, tile.shape[-1])
    kept, found = np.empty_like(voxels[: _PART_BYTES // voxels[0].nbytes + 1]), []
    for start in range(0, len(voxels), len(kept)):
        part = voxels[start : start + len(kept)]
        count = native.load().thin_out(part.view(np.uint8), kept.view(np.uint8))
        found.append(_unique_rows(kept[:count]))
    return _unique_rows(np.concatenate(found))


def _unique_rows(voxels: NDArray[Any]) -> NDArray[Any]:
    return np.unique(voxels, axis=0) if voxels.shape[1] > 1 else np.unique(voxels)[:, None]


class _UndeclaredLabels(Watch):
    """Labels are whole numbers in flat patches, either few or with jumps between them."""

    def __init__(self) -> None:
        self.is_whole = True
        self.values: set[float] = set()
        self.foreground = self.flat = self.changes = self.jumps = 0

    def see_input(self, tile: NDArray[Any]) -> None:
        voxels = tile.reshape(-1)
        for start in range(0, len(voxels), _ENOUGH_EVIDENCE):
            if not self.is_whole or self.foreground > _ENOUGH_EVIDENCE:
                return
            self._weigh(_on_host(voxels[start : start + _ENOUGH_EVIDENCE]))

    def _weigh(self, part: NDArray[Any]) -> None:
        background = part.min()
        if background == part.max():
            return
        self.is_whole = part.dtype.kind != "f" or bool(
            (np.isfinite(part) & (part == np.rint(part))).all()
        )
        if not self.is_whole:
            return
        differs, foreground = part[1:] != part[:-1], part[1:] != background
        self.foreground += int(np.count_nonzero(foreground))
        self.flat += int(np.count_nonzero(foreground & ~differs))
        after, before = part[1:][differs], part[:-1][differs]
        self.changes += len(after)
        self.jumps += int(np.count_nonzero(np.abs(after.astype(np.float64) - before) > 2))
        self.values.update(np.unique(after[:4096]).tolist())

    def merge(self, other: Self) -> None:
        if self.is_whole and other.foreground >= self.foreground:
            vars(self).update(vars(other))

    def report(self, warn: Warn) -> None:
        is_patchy = self.flat > 0.55 * self.foreground
        if (
            self.is_whole
            and is_patchy
            and (len(self.values) <= 32 or self.jumps > self.changes / 2)
        ):
            warn("it looks like labels, which this method blends; if so, give --labels.")
