"""An alpha tells coverage, so what acts on intensities passes it by."""

import numpy as np
import pytest
import tifffile
from files import resampled


@pytest.fixture
def opaque(tmp_path):
    """Its left half is 50 in each colour, and its right half 200."""
    data = np.full((8, 8, 4), 255, np.uint8)
    data[:, :4, :3], data[:, 4:, :3] = 50, 200
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", extrasamples=["unassalpha"])
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    ("options", "ends"),
    [
        (["--clip", 0, 100], (50, 100)),
        (["--clip", "input", "--method", "lanczos"], (50, 200)),
        (["--clip", 0, 100, "--rescale", 0, 255, "--dtype", "uint8"], (50, 100)),
    ],
)
def test_clipping_leaves_it_opaque(opaque, device, options, ends):
    result = resampled("resize", opaque, "--scale", 2, *options, "--device", device)
    assert (result[..., :3].min(), result[..., :3].max()) == ends
    assert (result[..., 3] == 255).all()


def test_a_sum_keeps_the_total_of_each_colour(opaque, device):
    result = resampled("resize", opaque, "--scale", 0.5, "--method", "sum", "--device", device)
    np.testing.assert_array_equal(result[0, :, 0], [200, 200, 800, 800])


def test_modulating_multiplies_only_the_colours(tmp_path, opaque, device):
    np.savetxt(tmp_path / "m.txt", np.diag([0.5, 1, 1, 1]))
    chain = "-t", f"ras:{tmp_path / 'm.txt'}", "--modulate", "--device", device
    result = resampled("warp", opaque, "--input-spacing", "1mm", *chain)
    np.testing.assert_allclose(result[4, 2], [25, 25, 25, 255], rtol=1e-6)
