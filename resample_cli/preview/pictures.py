"""The pictures of `--preview`. Imported only then, as matplotlib is slow to load."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from resample_cli.core.curves import Floats
from resample_cli.formats.image import Image
from resample_cli.jobs.drafts import Drafts
from resample_cli.planning.orientation import BODY_SIDES, body_letters
from resample_cli.preview.drawn import Section
from resample_cli.preview.sections import Backdrop, Comparison

_MARK, _EDGES = "#f5a623", "#ff3b30"
_BODY_PLANES = {"XY": "axial", "XZ": "coronal", "YZ": "sagittal"}
_LETTER_PLACES = ((0.04, 0.5), (0.96, 0.5), (0.5, 0.04), (0.5, 0.95))
_LETTER_STYLE: dict[str, Any] = {"color": _MARK, "weight": "bold", "ha": "center", "va": "center"}
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_FLOOR_DECIBELS = -100


def save(figure: Figure, path: Path, replaces: bool, drafts: Drafts) -> None:
    drafts.publish_file(path, partial(figure.savefig, format="png", dpi=100), replaces)


def draw_comparison(comparison: Comparison) -> Figure:
    """A pair of panels, before and after, for each plane and for the detail; two pairs a row.

    Where there is a reference, a last row has the result's edges over it.
    """
    before, after = comparison.before, comparison.after
    proportions = [_proportion(before.image, section) for section in before.sections]
    heights = np.reshape(proportions, (-1, 2)).max(axis=1).clip(0.4, 1.3)
    if comparison.backdrop is not None:
        heights = np.append(heights, 1.3 * heights.max())
    figure = Figure(figsize=(11, 2.7 * heights.sum() + 0.3 * len(heights) + 0.4))
    figure.set_layout_engine("constrained")
    # A unit comes from a file, so a dollar sign in it must not start a formula.
    figure.suptitle(comparison.title, parse_math=False)
    rows = figure.add_gridspec(len(heights), 4, height_ratios=heights)
    pairs = np.reshape([figure.add_subplot(rows[n]) for n in range(2 * len(proportions))], (-1, 2))
    for panels, side, when in zip(pairs.T, (before, after), ("before", "after"), strict=True):
        # One window serves both sides where it can, so that a change of brightness shows.
        shown = side if comparison.is_rescaled else before
        window = _grey_window(shown.image, shown.planes)
        for axes, section in zip(panels, side.sections, strict=True):
            pixels = _pixels(section.values, before.image, comparison.are_labels, window)
            _show(axes, side.image, section, pixels)
            plane = _plane_name(side.image, section)
            axes.set_title(f"{'detail' if section is side.detail else plane} {when}", fontsize=10)
        left, right, low, high = _extent(side.image, side.detail)
        outline = Rectangle((left, low), right - left, high - low, fill=False, color=_MARK)
        panels[[plane.axes for plane in side.planes].index(side.detail.axes)].add_patch(outline)
        panels[-1].spines[:].set_color(_MARK)
    if comparison.backdrop is not None:
        row = rows[-1, :].subgridspec(1, len(after.planes))
        _draw_overlays(
            [figure.add_subplot(row[n]) for n in range(row.ncols)], comparison, comparison.backdrop
        )
    return figure


def _plane_name(image: Image, section: Section) -> str:
    plane = "".join("XYZ"[axis] for axis in section.axes)
    return _BODY_PLANES[plane] if body_letters(image) else plane


def _draw_overlays(panels: Sequence[Axes], comparison: Comparison, backdrop: Backdrop) -> None:
    like, after = backdrop.image, comparison.after
    window, own_window = (
        _grey_window(like, backdrop.planes),
        _grey_window(after.image, after.planes),
    )
    for axes, below, section in zip(panels, backdrop.planes, after.planes, strict=True):
        _show(axes, like, below, _pixels(below.values, like, like.is_labels, window))
        limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
        pixels = _pixels(section.values, after.image, comparison.are_labels, own_window)
        edges = np.dstack(
            [
                np.broadcast_to(to_rgb(_EDGES), pixels.shape),
                _edge_strength(pixels, comparison.are_labels),
            ]
        )
        axes.imshow(edges, extent=_extent(like, section, backdrop.matrix), origin="lower")
        axes.set(**limits)
        axes.set_title(f"{_plane_name(like, below)}: edges over the reference", fontsize=10)


def _edge_strength(pixels: NDArray[Any], are_labels: bool) -> NDArray[Any]:
    """It runs from 0 to 1. Only the steepest tenth or so of a grey picture shows."""
    padded = np.pad(pixels, [(1, 1), (1, 1), (0, 0)], mode="edge")
    slopes = np.hypot(padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2])
    slopes = slopes.max(axis=-1)
    low, high = (0, 1e-6) if are_labels else np.percentile(slopes, (88, 97))
    return np.asarray(((slopes - low) / max(high - low, 1e-6)).clip(0, 1))


def _show(axes: Axes, image: Image, section: Section, pixels: NDArray[Any]) -> None:
    is_coarse = max(pixels.shape) <= 200
    axes.imshow(
        pixels,
        extent=_extent(image, section),
        origin="lower",
        interpolation="nearest" if is_coarse else "antialiased",
    )
    if body_letters(image):
        letters = "".join(BODY_SIDES[axis] for axis in section.axes)
        for letter, place in zip(letters, _LETTER_PLACES, strict=True):
            axes.text(*place, letter, transform=axes.transAxes, **_LETTER_STYLE)
    else:
        # Photographs and microscopes put the first row on top.
        axes.invert_yaxis()
    axes.set(xticks=[], yticks=[])


def _extent(
    image: Image, section: Section, matrix: Floats | None = None
) -> tuple[float, float, float, float]:
    """In the image's own unit, so that proportions are true.

    The section may be of another image, whose indices the matrix takes to this one's.
    """
    edges: list[float] = []
    for axis in section.axes:
        picks, spacing = section.picks[axis], image.spacing[axis] or image.spacing[0] or 1
        step, offset = (1, 0) if matrix is None else matrix[axis, [axis, 3]]
        start = picks.start - picks.step // 2
        for edge in (start, start + len(picks) * picks.step):
            edges.append(((edge - 0.5) * step + offset + 0.5) * spacing)
    return edges[0], edges[1], edges[2], edges[3]


def _proportion(image: Image, section: Section) -> float:
    left, right, low, high = _extent(image, section)
    return (high - low) / (right - left)


def _grey_window(image: Image, planes: Sequence[Section]) -> tuple[float, float]:
    if image.is_rgb and image.dtype.kind == "u":
        return 0, np.iinfo(image.dtype).max
    values = np.concatenate([plane.values.ravel() for plane in planes])
    values = values[np.isfinite(values) & (values != image.nodata)].astype(np.float64)
    for percents in ((0.5, 99.5), (0, 100)) if values.size else ():
        low, high = np.percentile(values, percents)
        if high > low:
            return low, high
    return 0, 1


def _pixels(
    values: NDArray[Any], image: Image, are_labels: bool, window: tuple[float, float]
) -> NDArray[Any]:
    values = np.nan_to_num(values.astype(np.float64))
    if image.palette is not None:
        return image.palette.take(values[..., 0].astype(np.int64), axis=0, mode="clip")
    if are_labels and not image.is_rgb:
        labels = values[..., 0]
        # Neighbouring numbers get distant hues; 0 is background.
        hue = labels % 4093 * _GOLDEN_RATIO % 1
        return hsv_to_rgb(np.dstack([hue, 0.55 + labels % 3 * 0.15, labels != 0]))
    low, high = window
    channels = [0, 1, 2] if image.is_rgb else [0, 0, 0]
    return np.asarray((values[..., channels].clip(low, high) - low) / (high - low))


def draw_filter(taps: Floats, title: str, stretch: int) -> Figure:
    """`stretch` is the larger factor, so the ideal cut-off lies at 1 / (2 * stretch)."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle(f"{title}: {' x '.join(map(str, taps.shape[::-1]))} taps")
    left, right = figure.subplots(1, 2)
    if taps.ndim == 1:
        left.stem(np.arange(len(taps)) - (len(taps) - 1) / 2, taps, basefmt="k-")
        left.set(xlabel="distance, in upsampled pixels", ylabel="weight")
    else:
        peak = np.abs(taps).max()
        figure.colorbar(left.imshow(taps, cmap="RdBu_r", vmin=-peak, vmax=peak), label="weight")
        left.set(xlabel="x", ylabel="y")
    along_x = np.atleast_2d(taps).sum(axis=0)
    points = max(2048, 16 * len(along_x))
    gain = np.maximum(np.abs(np.fft.rfft(along_x, points)), 10 ** (_FLOOR_DECIBELS / 20))
    right.plot(np.fft.rfftfreq(points), 20 * np.log10(gain))
    right.axvline(0.5 / stretch, color=_MARK, linestyle="--", label="ideal cut-off")
    right.set(xlabel="cycles per upsampled pixel, along x", ylabel="gain, dB")
    right.set(xlim=(0, min(0.5, 4 / stretch)), ylim=(_FLOOR_DECIBELS, 5))
    right.grid(alpha=0.3)
    right.legend()
    return figure
