import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage, signal
from support import random_array

import resample_cli as rs

PILLOW_FILTERS = {"linear": "BILINEAR", "cubic": "BICUBIC", "lanczos": "LANCZOS"}
SIZES = [(46, 74), (50, 61), (11, 9), (7, 90), (23, 5), (1, 1)]


def pillow_resize(x, size, name):
    return np.asarray(Image.fromarray(x).resize(size[::-1], Image.Resampling[name]))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("method", PILLOW_FILTERS)
def test_pillow(method, size):
    x = random_array((23, 37), "float32")
    expected = pillow_resize(x, size, PILLOW_FILTERS[method])
    assert_allclose(rs.resize(x, size, method=method), expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("size", SIZES)
def test_pillow_in_colour(size):
    x = random_array((23, 37, 3), "uint8")
    # Pillow rounds to 8 bits between its two passes.
    assert_allclose(rs.resize(x, (*size, 3)), pillow_resize(x, size, "BILINEAR"), rtol=0, atol=1)


def test_pillow_reduce_is_area():
    x = random_array((24, 35), "float32")
    expected = np.asarray(Image.fromarray(x).reduce((5, 3)))
    assert_allclose(rs.resize(x, (8, 7), method="area"), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("up", "down"), [(1, 1), (2, 1), (1, 3), (3, 2), (4, 6), (7, 1)])
@pytest.mark.parametrize("taps", [1, 4, 11])
def test_scipy_upfirdn(taps, up, down):
    x, f = random_array((2, 9, 13), float), random_array(taps, float, 1)
    expected = signal.upfirdn(f, signal.upfirdn(f, x, up, down, axis=-1), up, down, axis=-2)
    full = (taps - 1, taps - up) * 2  # SciPy puts no zeros after the last sample
    for taps_or_plane in (f, np.outer(f, f)):
        assert_allclose(
            rs.upfirdn2d(x, taps_or_plane, up, down, full), expected, rtol=0, atol=1e-12
        )


def zoom(x, size, **options):
    return ndimage.zoom(x, np.divide(size, x.shape), mode="nearest", **options)


@pytest.mark.parametrize("size", [(18, 28, 40), (13, 9, 31), (4, 5, 7), (9, 14, 33)])
class TestZoom:
    x = np.random.default_rng(0).random((9, 14, 20))

    def test_spline(self, size):
        actual = rs.resize(self.x, size, method="spline", antialias=False)
        assert_allclose(actual, zoom(self.x, size, order=3, grid_mode=True), rtol=0, atol=1e-4)

    @pytest.mark.parametrize("align", ["center", "corners"])
    def test_linear(self, size, align):
        expected = zoom(self.x, size, order=1, grid_mode=align == "center")
        actual = rs.resize(self.x, size, align=align, antialias=False)
        assert_allclose(actual, expected, rtol=0, atol=1e-13)

    def test_label_is_the_argmax_of_one_hot_planes(self, size):
        labels = (self.x * 4).astype(np.uint8)
        scores = np.array(
            [zoom(1.0 * (labels == n), size, order=1, grid_mode=True) for n in range(4)]
        )
        second, best = np.sort(scores, axis=0)[-2:]
        clear = best - second > 1e-6
        assert clear.mean() > 0.8
        actual = rs.resize(labels, size, method="label", antialias=False)
        assert_array_equal(actual[clear], scores.argmax(axis=0)[clear])
