"""The pictures of `--preview`. Imported only then, as matplotlib is slow to load."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from resample_cli.core.curves import Floats
from resample_cli.formats.image import Image
from resample_cli.jobs.drafts import Drafts
from resample_cli.planning.orientation import BODY_SIDES, body_letters
from resample_cli.preview.drawn import Section
from resample_cli.preview.sections import Comparison, Side

_MARK = "#f5a623"
_BODY_PLANES = {"XY": "axial", "XZ": "coronal", "YZ": "sagittal"}
_LETTER_PLACES = ((0.04, 0.5), (0.96, 0.5), (0.5, 0.04), (0.5, 0.95))
_LETTER_STYLE: dict[str, Any] = {"color": _MARK, "weight": "bold", "ha": "center", "va": "center"}
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_FLOOR_DECIBELS = -100


def save(figure: Figure, path: Path, replaces: bool, drafts: Drafts) -> None:
    drafts.publish_file(path, partial(figure.savefig, format="png", dpi=100), replaces)


def draw_comparison(comparison: Comparison) -> Figure:
    """A pair of panels, before and after, for each plane and for the detail; two pairs a row."""
    before, after = comparison.before, comparison.after
    proportions = [_proportion(before.image, section) for section in before.sections]
    heights = np.reshape(proportions, (-1, 2)).max(axis=1).clip(0.4, 1.3)
    figure = Figure(figsize=(11, 2.7 * heights.sum() + 0.3 * len(heights) + 0.4))
    figure.set_layout_engine("constrained")
    # A unit comes from a file, so a dollar sign in it must not start a formula.
    figure.suptitle(comparison.title, parse_math=False)
    pairs = figure.subplots(len(heights), 4, squeeze=False, height_ratios=heights).reshape(-1, 2)
    for panels, side, when in zip(pairs.T, (before, after), ("before", "after"), strict=True):
        # One window serves both sides where it can, so that a change of brightness shows.
        window = _grey_window(side if comparison.is_rescaled else before)
        for axes, section in zip(panels, side.sections, strict=True):
            pixels = _pixels(section.values, before.image, comparison.are_labels, window)
            _show(axes, side.image, section, pixels)
            plane = "".join("XYZ"[axis] for axis in section.axes)
            plane = _BODY_PLANES[plane] if body_letters(side.image) else plane
            axes.set_title(f"{'detail' if section is side.detail else plane} {when}", fontsize=10)
        left, right, low, high = _extent(side.image, side.detail)
        outline = Rectangle((left, low), right - left, high - low, fill=False, color=_MARK)
        panels[[plane.axes for plane in side.planes].index(side.detail.axes)].add_patch(outline)
        panels[-1].spines[:].set_color(_MARK)
    return figure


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


def _extent(image: Image, section: Section) -> tuple[float, float, float, float]:
    """In the image's own unit, so that proportions are true."""
    edges = []
    for axis in section.axes:
        picks, spacing = section.picks[axis], image.spacing[axis] or image.spacing[0] or 1
        start = picks.start - picks.step // 2
        edges += [start * spacing, (start + len(picks) * picks.step) * spacing]
    return edges[0], edges[1], edges[2], edges[3]


def _proportion(image: Image, section: Section) -> float:
    left, right, low, high = _extent(image, section)
    return (high - low) / (right - left)


def _grey_window(side: Side) -> tuple[float, float]:
    image = side.image
    if image.is_rgb and image.dtype.kind == "u":
        return 0, np.iinfo(image.dtype).max
    values = np.concatenate([plane.values.ravel() for plane in side.planes])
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
