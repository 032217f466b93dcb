"""Every operator from its definition, slowly, in float64 and exact fractions.

Nothing here calls the product. Axes are named by their index in the array.
"""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)


def stored(values, dtype):
    """Round half to even and saturate."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    info = np.iinfo(dtype)
    whole = np.rint(np.nan_to_num(values)).ravel().tolist()
    clipped = [min(max(int(value), info.min), info.max) for value in whole]
    return np.array(clipped, dtype).reshape(values.shape)


def assert_rounds_to(actual, exact, scale=None):
    """`actual` is `exact` up to the noise of its sums and one rounding to its type."""
    assert actual.shape == exact.shape
    finite = np.abs(exact[np.isfinite(exact)])
    scale = finite.max(initial=0) if scale is None else scale
    is_wide = np.result_type(actual.dtype, np.float32) == np.float64
    noise = scale * (1e-13 if is_wide else 2e-6)
    if actual.dtype.kind in "iu":
        info = np.iinfo(actual.dtype)
        exact = np.clip(np.nan_to_num(exact), float(info.min), float(info.max))
        np.testing.assert_allclose(actual.astype(np.float64), exact, rtol=0, atol=0.5 + noise)
    else:
        ulp = np.finfo(actual.dtype).eps
        np.testing.assert_allclose(actual.astype(exact.dtype), exact, rtol=ulp, atol=noise + 1e-30)


def apply_matrix(x, matrix, axis):
    """matrix[output, input] along an axis. A weight of zero is no tap."""
    x = np.moveaxis(x.astype(np.result_type(x.dtype, np.float64)), axis, 0)
    with np.errstate(invalid="ignore"):
        rows = [np.tensordot(row[row != 0], x[row != 0], 1) for row in matrix]
    return np.moveaxis(np.array(rows), 0, axis)


def up3d_sources(n, m, step):
    if (1 / step).denominator == 1:
        return [min(o // int(1 / step), n - 1) for o in range(m)]
    return [min(int(np.float32(o) * np.float32(step)), n - 1) for o in range(m)]


def up3d(x, size=None, scale=None):
    """`size` or `scale` (exact numbers) name the last axes."""
    for axis, value in enumerate(size or scale, x.ndim - len(size or scale)):
        n = x.shape[axis]
        m = value if size else math.floor(np.float32(n * value))
        x = x.take(up3d_sources(n, m, Fraction(n, m) if size else 1 / Fraction(value)), axis)
    return x


def upfirdn(x, f, up=(1, 1), down=(1, 1), pad=(0, 0, 0, 0), flip=False, gain=1.0, edge="zero"):
    """On the last two axes. Pairs are (x, y), and `pad` is (x0, x1, y0, y1)."""
    f = np.asarray(f, np.float64)
    f = np.outer(f, f) if f.ndim == 1 else f
    f = f if flip else f[::-1, ::-1]
    x = x.astype(np.result_type(x.dtype, np.float64))
    for axis, factor, before, after in ((-1, up[0], *pad[:2]), (-2, up[1], *pad[2:])):
        n = x.shape[axis]
        spread = np.zeros((n * factor + before + after, n))
        for j in range(len(spread)):
            i, phase = divmod(j - before, factor)
            if phase == 0 and (edge != "zero" or 0 <= i < n):
                spread[j, extended_index(i, n, edge)] = 1
        x = apply_matrix(x, spread, axis)
    height, width = x.shape[-2] - f.shape[0] + 1, x.shape[-1] - f.shape[1] + 1
    total = np.zeros((*x.shape[:-2], height, width), x.dtype)
    with np.errstate(invalid="ignore"):
        for ky, kx in zip(*np.nonzero(f), strict=True):
            total += f[ky, kx] * x[..., ky : ky + height, kx : kx + width]
    return total[..., :: down[1], :: down[0]] * gain


def extended_index(i, n, edge):
    if edge == "wrap":
        return i % n
    if edge == "reflect":
        return min(i % (2 * n), 2 * n - 1 - i % (2 * n))
    return min(max(i, 0), n - 1)


def curve(method, t):
    t = abs(t)
    if t == int(t):
        return float(t == 0)
    if method == "linear":
        return max(1 - t, 0)
    if method == "cubic":
        a = -HALF
        if t < 1:
            return (a + 2) * t**3 - (a + 3) * t**2 + 1
        return a * t**3 - 5 * a * t**2 + 8 * a * t - 4 * a if t < 2 else 0
    t = float(t)
    if method == "lanczos":
        return np.sinc(t) * np.sinc(t / 3) if t < 3 else 0
    assert method == "spline"
    splines = ((k, abs(t - k)) for k in range(-2, 11))
    return (t < 8) * sum(
        3**0.5 * (3**0.5 - 2) ** abs(k) * (max(2 - d, 0) ** 3 - 4 * max(1 - d, 0) ** 3) / 6
        for k, d in splines
    )


def grid(n, m, step=None, align="center"):
    """The step, and every output's position."""
    step = Fraction(n, m) if step is None else Fraction(step)
    offset = 0 if align == "origin" else (step - 1) / 2
    if align == "corners" and min(n, m) > 1:
        step, offset = Fraction(n - 1, m - 1), 0
    return step, [offset + o * step for o in range(m)]


def nearest_index(position, n, align="center"):
    return min(max(math.floor(position + (0 if align == "origin" else HALF)), 0), n - 1)


def weights(n, position, step, method, antialias=True, align="center"):
    """{input index: weight}, not yet normalised."""
    if method == "nearest":
        return {nearest_index(position, n, align): 1}
    if method == "area":
        low, high = position - step / 2, position + step / 2
        overlaps = {i: min(i + HALF, high) - max(i - HALF, low) for i in range(n)}
        return {i: w for i, w in overlaps.items() if w > 0} or {n - 1: 1}
    width = max(step, 1) if antialias else 1
    reach = {"linear": 1, "cubic": 2, "lanczos": 3, "spline": 8}[method] * width
    taps = Counter()
    for i in range(math.ceil(position - reach), math.floor(position + reach) + 1):
        if method == "spline" or 0 <= i < n:
            taps[min(max(i, 0), n - 1)] += curve(method, (i - position) / width)
    return {i: w for i, w in taps.items() if w != 0}


def resize_matrix(n, step, positions, method, antialias=True, align="center"):
    matrix = np.zeros((len(positions), n))
    for row, position in zip(matrix, positions, strict=True):
        for i, weight in weights(n, position, step, method, antialias, align).items():
            row[i] = weight
    return matrix / matrix.sum(axis=1, keepdims=True)


def resize(x, size, method="linear", align="center", antialias=True, steps=None):
    """`size` names the last axes. `method` is one name, or one for each of them."""
    axes = range(x.ndim - len(size), x.ndim)
    steps = steps or [None] * len(size)
    grids = [grid(x.shape[a], m, s, align) for a, m, s in zip(axes, size, steps, strict=True)]
    if method == "label":
        return vote(x, grids, antialias, align)
    methods = [method] * len(size) if isinstance(method, str) else method
    for axis, (step, positions), name in zip(axes, grids, methods, strict=True):
        if set(methods) == {"nearest"}:
            x = x.take([nearest_index(p, x.shape[axis], align) for p in positions], axis)
        else:
            matrix = resize_matrix(x.shape[axis], step, positions, name, antialias, align)
            x = apply_matrix(x, matrix, axis)
    return x


def largest(x, size):
    """The greatest voxel that each output overlaps. `size` names the last axes."""
    for axis, m in enumerate(size, x.ndim - len(size)):
        n = x.shape[axis]
        spans = (range(o * n // m, math.ceil(Fraction((o + 1) * n, m))) for o in range(m))
        x = np.stack([x.take(span, axis).max(axis) for span in spans], axis)
    return x


def elect(scores, nearest_label):
    best = max(scores.values())
    tied = [label for label, score in scores.items() if score == best]
    return nearest_label if nearest_label in tied else min(tied)


def add_votes(scores, volume, taps_by_axis):
    for taps in itertools.product(*(axis.items() for axis in taps_by_axis)):
        scores[volume[tuple(i for i, _ in taps)].item()] += math.prod(w for _, w in taps)


def vote(x, grids, antialias=True, align="center"):
    lengths = x.shape[-len(grids) :]
    axes = []
    for n, (step, positions) in zip(lengths, grids, strict=True):
        rows = [weights(n, p, step, "linear", antialias) for p in positions]
        unit = math.lcm(*(Fraction(w).denominator for row in rows for w in row.values()))
        whole = [{i: int(w * unit) for i, w in row.items()} for row in rows]
        axes.append(list(zip(whole, (nearest_index(p, n, align) for p in positions), strict=True)))
    out = np.empty((*x.shape[: -len(grids)], *map(len, axes)), x.dtype)
    for index in np.ndindex(out.shape):
        volume = x[index[: -len(grids)]]
        taps, nearest = zip(*map(list.__getitem__, axes, index[-len(grids) :]), strict=True)
        scores = Counter()
        add_votes(scores, volume, taps)
        out[index] = elect(scores, volume[nearest].item())
    return out


def snapped(position):
    halves = np.rint(position * 2) / 2
    return np.where(np.abs(position - halves) <= 1e-4, halves, position)


def warp(volume, matrix, shape, method, subsamples=(1, 1, 1), fill=0):
    """`matrix` takes an output's (z, y, x, 1) to its position in `volume`."""
    lengths = np.array(volume.shape)
    out = np.full(shape, fill, volume.dtype if method in ("nearest", "label") else np.float64)
    for index in np.ndindex(*shape):
        centre = snapped(matrix[:3] @ (*index, 1))
        if (centre < -0.5).any() or (centre >= lengths - 0.5).any():
            continue
        nearest = volume[tuple(np.floor(centre + 0.5).astype(int))]
        scores, total = Counter(), 0.0
        for j in np.ndindex(*subsamples):
            shift = (np.array(j) + 0.5) / subsamples - 0.5
            position = snapped(matrix[:3] @ (*(index + shift), 1))
            if method == "label":
                add_votes(scores, volume, map(label_taps, np.clip(position, 0, lengths - 1)))
            elif method != "nearest":
                total += sample(volume, np.clip(position, -0.5, lengths - 0.5), method)
        if method == "label":
            out[index] = elect(scores, nearest.item())
        else:
            out[index] = nearest if method == "nearest" else total / math.prod(subsamples)
    return out


def label_taps(position):
    low = math.floor(position)
    upper = math.floor((position - low) * 4096 + 0.5)
    return {i: w for i, w in ((low, 4096 - upper), (low + 1, upper)) if w}


def sample(volume, position, method):
    axes = [weights(n, p, 1, method) for n, p in zip(volume.shape, position, strict=True)]
    block = volume[np.ix_(*map(list, axes))].astype(np.float64)
    z, y, x = (np.array(list(axis.values()), float) / sum(axis.values()) for axis in axes)
    with np.errstate(invalid="ignore"):
        return (block * z[:, None, None] * y[:, None] * x).sum()
