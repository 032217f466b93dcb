import nibabel as nib
import numpy as np
import pytest
import reference
import scipy.ndimage
import scipy.signal
import scipy.special
from files import load, nifti, resampled, save
from hypothesis import assume, given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, fail, random_array, run, succeed

NAMES = ["box", "linear", "cubic", "lanczos", "kaiser", "jinc"]
pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@given(
    taps=st.lists(st.integers(1, 6), min_size=1, max_size=2),
    up=pairs,
    down=pairs,
    pad=st.tuples(*[st.integers(-3, 12)] * 4),
    flip=st.booleans(),
    edge=st.sampled_from(["zero", "nearest", "reflect", "wrap"]),
)
def test_follows_the_definition(tmp_path_factory, device, taps, up, down, pad, flip, edge):
    assume(9 * up[0] + sum(pad[:2]) >= taps[-1] and 7 * up[1] + sum(pad[2:]) >= taps[0])
    folder = tmp_path_factory.mktemp("any")
    data, f = random_array((2, 7, 9), "float32"), random_array(taps, "float64")
    np.save(folder / "f.npy", f)
    result = resampled(
        *("upfirdn", save(folder / "a.nii", data), "--filter", folder / "f.npy", "--gain", 1.5),
        *("--up", *up, "--down", *down, "--pad", *pad, "--edge", edge, "--device", device),
        *["--flip-filter"] * flip,
    )
    exact = reference.upfirdn(data, f, up, down, pad, flip, 1.5, edge)
    reference.assert_rounds_to(result, exact, scale=4 * np.abs(f).sum() ** (3 - f.ndim))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_every_type(tmp_path, device, dtype):
    data = random_array((6, 9), dtype)
    source = save(tmp_path / "a.tif", data)
    result = resampled("upfirdn", source, "--filter", "-1,5,5,-1", "--up", 2, "--device", device)
    assert result.dtype == dtype
    exact = reference.upfirdn(data, [-1, 5, 5, -1], (2, 2), pad=(2, 1, 2, 1), gain=4 / 64)
    reference.assert_rounds_to(result, exact)


@pytest.mark.parametrize("edge", ["nearest", "reflect", "wrap"])
def test_edges_are_scipys(tmp_path, edge):
    data, f = random_array((4, 5), "float64"), random_array((7, 9), "float64", seed=1)
    np.save(tmp_path / "f.npy", f)
    options = "--filter", tmp_path / "f.npy", "--gain", 1, "--edge", edge
    result = resampled("upfirdn", save(tmp_path / "a.tif", data), *options)
    np.testing.assert_allclose(result, scipy.ndimage.convolve(data, f, mode=edge), atol=1e-12)


def test_a_third_factor_filters_z(tmp_path, device):
    data = random_array((6, 5, 4), "float64")
    source = save(tmp_path / "a.nii", data)
    result = resampled(
        "upfirdn", source, "--filter", 1, 3, 3, 1, "--up", 2, 2, 2, "--device", device
    )
    for axis in range(3):
        full = scipy.signal.upfirdn(np.array([1, 3, 3, 1]) / 4, data, up=2, axis=axis)
        data = full.take(range(1, 1 + 2 * data.shape[axis]), axis)
    np.testing.assert_allclose(result, data, atol=1e-12)
    assert "along Z" in fail("upfirdn", source, "--filter", "jinc", "--up", 2, 2, 2, code=2)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("up", "down"), [(2, 1), (1, 2), (3, 2), (1, 3), (4, 1)])
def test_named_filters_keep_brightness_and_the_centre(tmp_path, name, up, down):
    source = save(tmp_path / "a.nii", np.full((1, 12, 18), 1000, np.float32))
    options = "--filter", name, "--up", up, "--down", down, "--edge", "nearest"
    record = succeed("upfirdn", source, *options)
    assert record["shape"] == [18 * up // down, 12 * up // down, 1]
    np.testing.assert_allclose(load(record["output"]), 1000, rtol=1e-5)
    step = down / up
    expected = [[step, 0, 0, (step - 1) / 2], [0, step, 0, (step - 1) / 2], [0, 0, 1, 0]]
    np.testing.assert_allclose(nib.load(record["output"]).affine[:3], expected, atol=1e-6)


@pytest.mark.parametrize("pad", [["same"], [0], [5, -2], [-1, 4, 3, 0]])
def test_a_ramp_stays_where_it_was(tmp_path, pad):
    y, x = np.indices((20, 24), np.float64)
    source = save(tmp_path / "a.nii", (x + 100 * y)[None])
    output = succeed("upfirdn", source, "--filter", "1,3,3,1", "--up", 2, "--pad", *pad)["output"]
    world = nib.load(output).affine @ (15, 12, 0, 1)
    assert load(output)[0, 12, 15] == pytest.approx(world[0] + 100 * world[1])


def test_a_filter_that_sums_to_zero_is_not_normalised(tmp_path):
    source = save(tmp_path / "a.tif", np.outer(np.arange(4.0), np.arange(4.0)))
    result = resampled("upfirdn", source, "--filter", 1, -1, "--pad", 0)
    assert result.tolist() == [[1] * 3] * 3


def test_gain_acts_on_real_values(tmp_path, device):
    image = nifti(np.full((2, 2, 2), 1000, np.int16))
    image.header.set_slope_inter(2, -1024)
    nib.save(image, source := tmp_path / "a.nii")
    command = "upfirdn", source, "--filter", 1, "--device", device, "--force"
    for options, stored, real in [
        ((), 1000, 976),
        (("--gain", 3), 1976, 2928),
        (("--gain", 3, "--dtype", "float32"), 2928, 2928),
    ]:
        output = succeed(*command, *options)["output"]
        assert set(load(output).flat) == {stored}
        assert set(nib.load(output).get_fdata().flat) == {real}


def saved_filter(folder, *arguments):
    outcome = run("filter", *arguments, "-o", folder / "f.npy", "--force")
    assert outcome == (0, f"{folder / 'f.npy'}\n", "")
    return np.load(folder / "f.npy")


def test_filters_by_their_formulas(tmp_path):
    assert saved_filter(tmp_path, "box", "--up", 2).tolist() == [0.5, 0.5]
    assert saved_filter(tmp_path, "linear", "--up", 2).tolist() == [1 / 8, 3 / 8, 3 / 8, 1 / 8]
    x = (np.arange(12) - 5.5) / 2
    radius = np.hypot(*np.meshgrid(x, x))

    def window(r):
        return scipy.special.i0(6 * np.sqrt(np.maximum(1 - (r / 3) ** 2, 0))) * (np.abs(r) < 3)

    for name, taps in {
        "lanczos": np.sinc(x) * np.sinc(x / 3),
        "kaiser": np.sinc(x) * window(x),
        "jinc": scipy.special.j1(np.pi * radius) / radius * window(radius),
    }.items():
        np.testing.assert_allclose(saved_filter(tmp_path, name, "--down", 2), taps / taps.sum())


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_filter_is_the_named_one(tmp_path, name):
    factors = "--up", 3, 2, "--down", 2, 1
    saved_filter(tmp_path, name, *factors)
    source = save(tmp_path / "a.tif", random_array((8, 8), "float64"))
    by_file = resampled("upfirdn", source, "--filter", tmp_path / "f.npy", *factors)
    by_name = resampled("upfirdn", source, "--filter", name, *factors)
    np.testing.assert_allclose(by_file, by_name, atol=1e-12)


@pytest.mark.parametrize(
    ("taps", "cause"),
    [
        (np.zeros(0), "empty"),
        (np.array([1, np.inf]), "finite"),
        (np.array([1j]), "real numbers"),
        (np.array(["1"]), "real numbers"),
        (np.ones((2, 2, 2)), "1-D or 2-D"),
        (np.ones((1025, 1024), np.uint8), "limit"),
        (np.array([{}], object), "pickled"),
    ],
)
def test_bad_filter_files(tmp_path, taps, cause):
    np.save(tmp_path / "f.npy", taps)
    message = fail("upfirdn", "a.tif", "--filter", tmp_path / "f.npy", code=2)
    assert cause in message and "f.npy" in message


def test_an_input_smaller_than_the_filter(tmp_path):
    source = save(tmp_path / "a.tif", np.zeros((3, 8), np.uint8))
    assert "4 taps" in fail("upfirdn", source, "--filter", "1,3,3,1", "--pad", 0)
